#include "cli/launch/llama_memory.h"

#include <algorithm>
#include <cstdlib>

#include "cli/launch/job.h"
#include "cli/session_flags.h"
#include "models/checkpoint/metadata.h"
#include "models/convert/convert.h"
#include "models/memory/plan.h"

namespace tenon::cli {
namespace {

using namespace models;

/// Layers stay off the GPU rather than leave less than this.
constexpr int64_t usual_context = 4096;
/// As many as llama-server takes at once by itself.
constexpr int64_t usual_requests = 4;
/// llama.cpp rounds a context up to a multiple of this.
constexpr int64_t context_step = 256;

const PassedFlags::Names context_flag = {"-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE"};
const PassedFlags::Names parallel_flag = {"-np", "--parallel", "LLAMA_ARG_N_PARALLEL"};

bool has_placement(const PassedFlags& flags) {
    return flags.has({"-ngl",
                      "--gpu-layers",
                      "--n-gpu-layers",
                      "LLAMA_ARG_N_GPU_LAYERS",
                      "-dev",
                      "--device",
                      "LLAMA_ARG_DEVICE",
                      "-sm",
                      "--split-mode",
                      "LLAMA_ARG_SPLIT_MODE",
                      "-ts",
                      "--tensor-split",
                      "LLAMA_ARG_TENSOR_SPLIT",
                      "-ot",
                      "--override-tensor",
                      "-nkvo",
                      "--no-kv-offload",
                      "-fit",
                      "--fit",
                      "-fitt",
                      "--fit-target",
                      "-md",
                      "--model-draft",
                      "-mm",
                      "--mmproj"});
}

int64_t number_in(const std::optional<std::string>& word) {
    return word ? std::clamp<int64_t>(std::strtoll(word->c_str(), nullptr, 10), 0, INT32_MAX) : 0;
}

SessionOptions options_in(const PassedFlags& flags) {
    SessionOptions options;
    options.key_type =
        find_cache_type(flags.value({"-ctk", "--cache-type-k", "LLAMA_ARG_CACHE_TYPE_K"}).value_or("f16"));
    options.value_type =
        find_cache_type(flags.value({"-ctv", "--cache-type-v", "LLAMA_ARG_CACHE_TYPE_V"}).value_or("f16"));
    if (const int64_t batch = number_in(flags.value({"-ub", "--ubatch-size", "LLAMA_ARG_UBATCH"})))
        options.batch = batch;
    return options;
}

/// llama.cpp reserves logits for every token of a batch, where a plan has them for one.
uint64_t logits_bytes(const Checkpoint& checkpoint, int64_t batch) {
    const auto embedding = std::ranges::find(checkpoint.tensors, "token_embd.weight", &StoredTensor::name);
    return embedding != checkpoint.tensors.end() ? sizeof(float) * batch * embedding->shape.extents[1] : 0;
}

int64_t trained_context(const Checkpoint& checkpoint) {
    return Metadata::of_architecture(checkpoint.metadata.get()).count("context_length", usual_context);
}

/// Nothing for a model that only llama.cpp knows, which is then the one to judge it.
std::optional<ModelFile> plannable(const std::string& path) try { return ModelFile(path); } catch (const Error&) {
    return std::nullopt;
}

/// How many requests have a cache of their own. In one that they share, a token's place depends on earlier requests,
/// and so do the last bits of its logits. But sharing lets one request have all the memory.
int64_t separate_caches(const PassedFlags& flags, const LlamaRun& run, int64_t fitting, int64_t longest) {
    constexpr int64_t ample_context = 32768;
    if (flags.has({"-kvu", "--kv-unified", "LLAMA_ARG_KV_UNIFIED"})) return 1;
    if (flags.has(parallel_flag)) return std::max<int64_t>(number_in(flags.value(parallel_flag)), 1);
    const bool has_room = fitting / usual_requests >= std::min(longest, ample_context);
    return run.is_server && !run.sees_gpu && has_room ? usual_requests : 1;
}

/// `fit` gives the most tokens that the memory holds, up to a number.
void set_context(PassedFlags& flags, const LlamaRun& run, int64_t longest, const std::function<int64_t(int64_t)>& fit) {
    const int64_t most_caches = std::max(usual_requests, number_in(flags.value(parallel_flag)));
    const int64_t tokens = fit(std::min<int64_t>(longest * most_caches, INT32_MAX));
    const int64_t caches = separate_caches(flags, run, tokens, longest);
    const int64_t fitting = tokens / caches;
    const int64_t least = std::min(longest, 2 * context_step);
    const int64_t context = fitting >= longest ? longest : std::max(least, fitting / context_step * context_step);
    flags.add_default(context_flag, {std::to_string(context * caches)});
    if (caches > 1) flags.add_default(parallel_flag, {std::to_string(caches)});

    std::string text = tenon::format("Context: {} tokens", Grouped{static_cast<uint64_t>(context)});
    if (caches > 1) text += tenon::format(" for each of {} requests", caches);
    if (fitting < least) text += ". The model seems not to fit in memory, and may be very slow";
    if (fitting >= least && fitting < longest) text += ", as many as fit in memory";
    note(text + ".");
}

}  // namespace

void fit_to_memory(PassedFlags& flags, const LlamaRun& run) {
    SessionOptions options = options_in(flags);
    const uint64_t spare = logits_bytes(run.checkpoint, options.batch);
    const std::optional<std::string> given = flags.value(context_flag);
    const std::optional<ModelFile> file = plannable(run.checkpoint.sources[0]);
    const int64_t trained = trained_context(run.checkpoint);
    const int64_t longest = file && run.is_converted ? file->hyperparameters.unwindowed_context() : trained;
    options.context = !given ? longest : number_in(given) > 0 ? number_in(given) : trained;
    if (file && run.is_converted) {
        Hyperparameters as_run = file->hyperparameters;
        as_run.context = options.context;
        refuse_what_llama_cpp_ignores(as_run, run.checkpoint.sources[0]);
    }

    Placement placement = run.sees_gpu ? SessionFlags().placement() : Placement{};
    const bool plans_gpus = file && !has_placement(flags) && std::ranges::any_of(placement.devices(), has_own_memory);
    // llama.cpp has Tenon measure its own graph, and so fits what Tenon has no model of.
    if (is_in_job() || flags.has({"--rpc", "LLAMA_ARG_RPC"}) || (run.sees_gpu && !plans_gpus)) {
        if (longest < trained) flags.add_default(context_flag, {std::to_string(longest)});
        return;
    }
    if (plans_gpus) {
        if (!given) options.context = std::min(longest, usual_context);
        placement.layers = fit_layers(*file, placement, options, spare);
        flags.add_default({"-ngl"}, {std::to_string(placement.layers)});
        note(tenon::format("On the GPU: {} of {} layers.", placement.layers, file->hyperparameters.layers + 1));
    }
    if (given) return;
    set_context(flags, run, longest, [&](int64_t most) {
        options.context = most;
        return file ? fit_context_to_machine(*file, placement, options, spare)
                    : estimate_context(run.checkpoint, options, spare);
    });
}

}  // namespace tenon::cli
