#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file_damage.h"
#include "models/checkpoint/checkpoint.h"

namespace tenon::models {

/// One of a checkpoint's files, with the tensors that belong in it. They may reach beyond its end.
struct WeightFile {
    std::string path;
    std::string_view bytes;
    std::vector<Extent> extents;
    std::vector<ggml_type> types;  ///< of each extent
    /// Absent for safetensors, where tensors that the model does not use may follow the last of these.
    std::optional<uint64_t> alignment;

    TensorFile view() const { return {bytes, extents}; }

    // Each of these continues a sentence that the path begins.
    std::optional<std::string> explain_cut() const;
    std::optional<Damage> explain_excess() const;
};

/// Maps the files if only their headers have been read. The result refers to the checkpoint.
std::vector<WeightFile> weight_files(Checkpoint& checkpoint);

}  // namespace tenon::models
