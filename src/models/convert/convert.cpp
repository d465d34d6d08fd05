#include "models/convert/convert.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/atomic_file.h"
#include "models/architecture.h"
#include "models/convert/recipe.h"
#include "models/convert/tensor_encoder.h"
#include "models/integrity/quick_checks.h"
#include "models/integrity/source_watch.h"
#include "models/library.h"

namespace tenon::models {
namespace {

gguf_context_ptr make_header(Checkpoint& source, const std::vector<ggml_type>& types) {
    // These describe the layout of the files that are read.
    for (const char* key : {"split.no", "split.count", "split.tensors.count", "general.alignment"}) {
        gguf_remove_key(source.metadata.get(), key);
    }
    gguf_context_ptr header(gguf_init_empty());
    gguf_set_kv(header.get(), source.metadata.get());

    const ggml_context_ptr context(checked(ggml_init({types.size() * ggml_tensor_overhead(), nullptr, true})));
    for (size_t i = 0; i < types.size(); ++i) {
        gguf_add_tensor(header.get(), source.tensors[i].declare(context.get(), types[i]));
    }
    return header;
}

uint64_t write_file(const gguf_context* header, const std::vector<StoredTensor>& tensors, AtomicFile& file,
                    const ConvertOptions& options) {
    std::vector<std::byte> start(gguf_get_meta_size(header));
    gguf_get_meta_data(header, start.data());
    file.write(start.data(), start.size());

    const size_t alignment = gguf_get_alignment(header);
    const int64_t last = std::ssize(tensors) - 1;
    const uint64_t total =
        round_up(gguf_get_tensor_offset(header, last) + gguf_get_tensor_size(header, last), alignment);
    uint64_t done = 0;
    const auto write = [&](std::span<const std::byte> bytes) {
        if (options.cancelled && options.cancelled()) throw Cancelled();
        if (bytes.empty()) return;
        file.write(bytes.data(), bytes.size());
        done += bytes.size();
        if (options.progress) options.progress(done, total);
    };

    TensorEncoder encoder(options.threads);
    const std::vector<std::byte> zeros(alignment);
    for (int64_t id = 0; id <= last; ++id) {
        encoder.encode(tensors[id], gguf_get_tensor_type(header, id), write);
        write(std::span(zeros).first(round_up(done, alignment) - done));
    }
    return start.size() + total;
}

}  // namespace

void refuse_what_llama_cpp_ignores(const Hyperparameters& model, const std::string& path) {
    require(
        model.unwindowed_context() == model.context,
        "{0}: llama.cpp would ignore the sliding_window of {1} tokens. Run the folder itself with tenon run, or lower "
        "max_position_embeddings in config.json to {1}, within which the window changes nothing.",
        path, model.window);
    require(model.rope.beta_fast == Rope().beta_fast && model.rope.beta_slow == Rope().beta_slow,
            "{}: llama.cpp would ignore YaRN's beta_fast and beta_slow. Run the folder itself with tenon run.", path);
}

Converted convert(const LocatedModel& model, const std::string& output, const ConvertOptions& options) {
    const Recipe* recipe = options.type.empty() ? nullptr : &find_recipe(options.type);
    Checkpoint source = read_checkpoint(model.path);
    const SourceWatch watch(source.sources);
    require_weights(source, model.path);
    map_whole(source);
    const Hyperparameters hyperparameters = check_model(source, model.path);
    if (model.kind == LocatedModel::Kind::folder && !options.for_cache)
        refuse_what_llama_cpp_ignores(hyperparameters, model.path);
    refuse_overwrite(output, source.sources);
    AtomicFile file(output);

    gguf_context* metadata = source.metadata.get();
    if (model.kind == LocatedModel::Kind::folder) {
        if (recipe == nullptr) recipe = &lossless_recipe(source.tensors);
        if (!model.repository.empty()) gguf_set_val_str(metadata, "general.name", model.repository.c_str());
    }

    Converted result;
    std::vector<ggml_type> types;
    if (recipe != nullptr) {
        result.type = recipe->name;
        types = choose_types(*recipe, hyperparameters, source.tensors);
        gguf_set_val_u32(metadata, "general.file_type", recipe->file_type);
        gguf_set_val_u32(metadata, "general.quantization_version", GGML_QNT_VERSION);
    } else {
        for (const StoredTensor& tensor : source.tensors)
            types.push_back(tensor.needs_f32() ? GGML_TYPE_F32 : tensor.type);
    }
    for (size_t i = 0; i < types.size(); ++i) {
        const ggml_type from = source.tensors[i].type;
        result.requantised |= from != types[i] && ggml_is_quantized(from) && ggml_is_quantized(types[i]);
    }
    result.tensors = types.size();
    try {
        result.bytes = write_file(make_header(source, types).get(), source.tensors, file, options);
    } catch (const Error&) {
        watch.require_unchanged();
        throw;
    }
    watch.require_unchanged();
    file.commit();
    return result;
}

}  // namespace tenon::models
