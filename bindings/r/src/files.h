#pragma once

#include <ggml-cpp.h>

#include "base/descriptor.h"
#include "context.h"
#include "r_values.h"

// GGUF files.
namespace tenon::r {

/// An open file. Tensors' data is read when asked for, so a model need not fit in memory.
struct Gguf : Object {
    static constexpr Kind kind{"gguf_context", "a GGUF file"};

    explicit Gguf(const char* path);
    void release() override;

    gguf_context_ptr header;
    /// Without data.
    ggml_context_ptr tensors;
    Descriptor file;
};

std::shared_ptr<Gguf> open_gguf(const char* path);
constexpr auto close_gguf = free_object<Gguf>;

/// The version, the keys' types, and the table of tensors by columns.
Value read_gguf_header(Gguf& gguf);
Value read_gguf_metadata(Gguf& gguf);
/// A copy, in a context of its own.
std::shared_ptr<Tensor> read_gguf_tensor(Gguf& gguf, const char* name);

void write_gguf(const char* path, const std::vector<const char*>& keys, const Argument& values,
                const std::vector<const char*>& names, const std::vector<Tensor*>& tensors);

}  // namespace tenon::r
