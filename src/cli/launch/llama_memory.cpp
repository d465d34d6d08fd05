#include "cli/launch/llama_memory.h"

#include <algorithm>
#include <cstdlib>

#include "cli/session_flags.h"
#include "models/checkpoint/metadata.h"
#include "models/convert/convert.h"
#include "models/memory/plan.h"

namespace tenon::cli {
namespace {

using namespace models;

/// Layers stay off the GPU rather than leave less than this.
constexpr int64_t usual_context = 4096;
/// llama.cpp rounds a context up to a multiple of this.
constexpr int64_t context_step = 256;

const PassedFlags::Names context_flag = {"-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE"};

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

void set_context(PassedFlags& flags, int64_t fitting, int64_t longest) {
    const int64_t least = std::min(longest, 2 * context_step);
    const int64_t context = fitting >= longest ? longest : std::max(least, fitting / context_step * context_step);
    flags.add_default(context_flag, {std::to_string(context)});
    note(tenon::format("Context: {} tokens{}; -c sets it.", Grouped{static_cast<uint64_t>(context)},
                       fitting >= longest ? ""
                       : fitting >= least ? ", as many as fit in memory"
                                          : ". The model seems not to fit in memory, and may be very slow"));
}

}  // namespace

void fit_to_memory(PassedFlags& flags, const Program& program, const Checkpoint& checkpoint, bool converted) {
    SessionOptions options = options_in(flags);
    const uint64_t spare = logits_bytes(checkpoint, options.batch);
    const std::optional<std::string> given = flags.value(context_flag);
    const std::optional<ModelFile> file = plannable(checkpoint.sources[0]);
    int64_t longest = INT32_MAX;
    if (file) {
        Hyperparameters as_run = file->hyperparameters;
        longest = converted ? as_run.unwindowed_context() : as_run.context;
        if (!given) as_run.context = longest;
        if (number_in(given) > 0) as_run.context = number_in(given);
        if (converted) refuse_what_llama_cpp_ignores(as_run, checkpoint.sources[0]);
        options.context = as_run.context;
    }

    Placement placement = program.sees_gpu ? SessionFlags().placement() : Placement{};
    const bool plans_gpus = file && !has_placement(flags) && std::ranges::any_of(placement.devices(), has_own_memory);
    // llama.cpp has Tenon measure its own graph, and so fits what Tenon has no model of.
    if (flags.has({"--rpc", "LLAMA_ARG_RPC"}) || (program.sees_gpu && !plans_gpus)) {
        if (file && longest < file->hyperparameters.context) flags.add_default(context_flag, {std::to_string(longest)});
        return;
    }
    if (plans_gpus) {
        SessionOptions shortest = options;
        if (!given) shortest.context = std::min(longest, usual_context);
        placement.layers = fit_layers(*file, placement, shortest, spare);
        flags.add_default({"-ngl"}, {std::to_string(placement.layers)});
        note(tenon::format("On the GPU: {} of {} layers; -ngl sets it.", placement.layers,
                           file->hyperparameters.layers + 1));
    }
    if (given) return;
    if (file) return set_context(flags, fit_context_to_machine(*file, placement, options, spare), longest);
    options.context = trained_context(checkpoint);
    set_context(flags, estimate_context(checkpoint, options, spare), options.context);
}

}  // namespace tenon::cli
