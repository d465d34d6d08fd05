#include "models/integrity/weight_files.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/quoted.h"

namespace tenon::models {

std::optional<std::string> WeightFile::explain_cut() const {
    const auto cut = std::ranges::find_if(extents, [&](const Extent& tensor) { return tensor.end() > bytes.size(); });
    if (cut == extents.end()) return std::nullopt;
    const uint64_t expected = extents.back().offset + round_up(extents.back().bytes, alignment.value_or(1));
    return tenon::format("ends {} tensor {}: {} of {} bytes. Download it again.",
                         cut->offset < bytes.size() ? "inside" : "before", Quoted{cut->name}, Grouped{bytes.size()},
                         Grouped{expected});
}

std::optional<Damage> WeightFile::explain_excess() const {
    return alignment ? tenon::explain_excess(view(), *alignment) : std::nullopt;
}

std::vector<WeightFile> weight_files(Checkpoint& checkpoint) {
    if (checkpoint.files.empty()) {
        for (const std::string& path : checkpoint.sources) checkpoint.files.emplace_back(path);
    }
    // Only a GGUF file gives its tensors offsets.
    const bool is_gguf = checkpoint.tensors.empty() || checkpoint.tensors[0].offset != 0;
    std::vector<WeightFile> files(checkpoint.files.size());
    for (size_t i = 0; i < files.size(); ++i) {
        files[i].bytes = as_text(checkpoint.files[i].bytes());
        files[i].path = checkpoint.files[i].path();
        // Later parts have the first one's alignment or, as llama-gguf-split writes them, the default.
        const size_t least = i == 0 ? 1 : GGUF_DEFAULT_ALIGNMENT;
        if (is_gguf) files[i].alignment = std::max(gguf_get_alignment(checkpoint.metadata.get()), least);
    }

    std::vector<std::pair<uint64_t, const StoredTensor*>> by_offset;
    for (const StoredTensor& tensor : checkpoint.tensors) {
        const bool is_computed =
            !is_gguf && tensor.bytes.data() == std::as_bytes(std::span(checkpoint.rope_factors)).data();
        if (is_computed || tensor.size() == 0) continue;
        by_offset.emplace_back(is_gguf ? tensor.offset : as_text(tensor.bytes).data() - files[tensor.file].bytes.data(),
                               &tensor);
    }
    std::ranges::sort(by_offset);
    for (const auto& [offset, tensor] : by_offset) {
        WeightFile& file = files[tensor->file];
        file.extents.push_back(
            {tensor->name, offset, tensor->size(), ggml_row_size(tensor->type, tensor->shape.row_length())});
        file.types.push_back(tensor->type);
    }
    return files;
}

}  // namespace tenon::models
