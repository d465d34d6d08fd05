#include "models/integrity/quick_checks.h"

#include "base/error.h"
#include "base/file_clues.h"
#include "base/folders.h"
#include "base/log.h"
#include "models/integrity/folder_checks.h"
#include "models/integrity/weight_files.h"

namespace tenon::models {
namespace {

struct Companion {
    const char* key;
    const char* value;
    const char* what;
    const char* use;
};

constexpr const char* projector = "a projector for images or sound (mmproj)";
constexpr Companion companions[] = {
    {"general.type", "adapter", "a LoRA adapter", "llama.cpp applies it to its base model with --lora"},
    {"general.type", "imatrix", "an importance matrix", "llama-quantize takes it with --imatrix"},
    {"general.type", "mmproj", projector, "llama.cpp takes it with --mmproj"},
    {"general.architecture", "clip", projector, "llama.cpp takes it with --mmproj"},
    {"general.architecture", "controlvector", "a control vector", "llama.cpp takes it with --control-vector"},
};

void require_whole(const WeightFile& file) {
    const auto complaint = [&](const std::string& fault) { return with_clues(file.path + " " + fault, file.path); };
    if (const auto cut = file.explain_cut()) fail("{}", complaint(*cut));
    for (const std::optional<Damage>& damage : {file.explain_excess(), explain_zero_tail(file.view())}) {
        if (!damage) continue;
        if (damage->spoils_tensors) fail("{}", complaint(damage->explanation));
        log(LogLevel::warning, "warning: {}", complaint(damage->explanation));
    }
    // aria2 fetches pieces in any order, and removes this file when it has them all.
    if (size_of_file(file.path + ".aria2")) log(LogLevel::warning, "warning: {}", complaint("may have gaps."));
}

}  // namespace

void refuse_companion(const gguf_context* metadata, const std::string& path) {
    for (const Companion& companion : companions) {
        const int64_t key = gguf_find_key(metadata, companion.key);
        if (key < 0 || gguf_get_kv_type(metadata, key) != GGUF_TYPE_STRING) continue;
        require(std::string_view(gguf_get_val_str(metadata, key)) != companion.value,
                "{} is {}, not a language model; {}. Name the model's own GGUF file.", path, companion.what,
                companion.use);
    }
}

void require_weights(const Checkpoint& checkpoint, const std::string& path) {
    const gguf_context* metadata = checkpoint.metadata.get();
    refuse_companion(metadata, path);
    require(!checkpoint.tensors.empty(), "{} has {}. Name a GGUF file with weights.", path,
            gguf_find_key(metadata, "tokenizer.ggml.tokens") < 0 ? "no tensors"
                                                                 : "only a vocabulary, which serves tenon tokenize");
}

Checkpoint read_checkpoint(const std::string& path) {
    if (!is_folder(path)) return read_gguf_headers(path);
    check_settings_files(path, /*need_weights=*/true);
    try {
        return open_folder(path);
    } catch (const Error&) {
        check_weight_files(path);
        throw;
    }
}

void map_whole(Checkpoint& checkpoint) {
    const bool has_only_headers = checkpoint.files.empty();
    for (const WeightFile& file : weight_files(checkpoint)) require_whole(file);
    if (!has_only_headers) return;
    checkpoint.files.clear();
    map_gguf_data(checkpoint);
}

void warn_unless_whole(Checkpoint& checkpoint) {
    std::vector<WeightFile> files;
    try {
        files = weight_files(checkpoint);
    } catch (const Error&) {
        return;  // A header can be read where there is no address space for the rest.
    }
    try {
        for (const WeightFile& file : files) require_whole(file);
    } catch (const Error& error) {
        log(LogLevel::warning, "warning: {}", error.what());
    }
}

}  // namespace tenon::models
