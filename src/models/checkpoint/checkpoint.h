#pragma once

#include <ggml-cpp.h>

#include <array>
#include <string>
#include <vector>

#include "base/mapped_file.h"

namespace tenon::models {

/// Extents in ggml's order, the row length first.
struct Shape {
    std::array<int64_t, GGML_MAX_DIMS> extents = {1, 1, 1, 1};

    int64_t row_length() const { return extents[0]; }
    int64_t elements() const { return extents[0] * extents[1] * extents[2] * extents[3]; }
    int rank() const;
    bool operator==(const Shape&) const = default;
};

/// "[576, 1536]"
std::string describe(const Shape& shape);

/// What turns a tensor of a Hugging Face folder into GGUF's.
struct Rewrite {
    enum class Function { none, plus_one, negated_exp };

    /// From `first` on, `groups` runs of `length` units each are interleaved: a0 a1 b0 b1 becomes a0 b0 a1 b1.
    struct Interleave {
        int64_t groups = 1;
        int64_t length = 1;
        int64_t unit = 1;
        int64_t first = 0;

        bool moves() const { return groups > 1 && length > 1; }
        /// Where what belongs at `index` comes from.
        int64_t source(int64_t index) const;
    };

    Function function = Function::none;
    /// Of a matrix's rows, or a vector's elements.
    Interleave outputs = {};
    /// Of a matrix's columns.
    Interleave inputs = {};
};

struct StoredTensor {
    std::string name;
    ggml_type type = GGML_TYPE_F32;
    Shape shape;
    std::span<const std::byte> bytes;  ///< aligned only in a GGUF file
    size_t file = 0;                   ///< index into Checkpoint::files
    size_t offset = 0;                 ///< in a GGUF file
    Rewrite rewrite = {};              ///< still to be done

    size_t size() const;
    /// Whether the ops that read it take no other type.
    bool needs_f32() const;

    /// A ggml tensor of the same name and shape.
    ggml_tensor* declare(ggml_context* context, ggml_type as) const;
};

/// A model's metadata and tensors, under GGUF's names, left in the mapped files that they came in.
struct Checkpoint {
    gguf_context_ptr metadata;
    std::vector<StoredTensor> tensors;
    std::vector<MappedFile> files;
    /// Every file that the model is read from, mapped or not.
    std::vector<std::string> sources;
    /// The data of a tensor that no file holds.
    std::vector<float> rope_factors;
};

/// Opens a GGUF file of any architecture. Any part of a split model opens the whole of it.
Checkpoint open_gguf(const std::string& path);

/// The first half of `open_gguf`, which maps nothing and gives the tensors no bytes. The files may be cut short.
Checkpoint read_gguf_headers(const std::string& path);

/// The second half.
void map_gguf_data(Checkpoint& checkpoint);

/// Opens a Hugging Face folder of a supported architecture.
Checkpoint open_folder(const std::string& folder);

/// Whichever of the two `path` is.
Checkpoint open_checkpoint(const std::string& path);

/// The files in a Hugging Face folder that can affect the model, in order of name.
std::vector<std::string> folder_sources(const std::string& folder);

/// Throws if writing to `output` would destroy one of `inputs`, under whatever name.
void refuse_overwrite(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace tenon::models
