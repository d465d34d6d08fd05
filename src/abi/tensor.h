#pragma once

#include <array>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "abi/context.h"
#include "abi/release.h"
#include "base/error.h"
#include "ggml.h"
#include "ir/layout.h"

namespace tenon::abi {

[[noreturn]] void fail_null(const char* what);

/// What a pointer from the client points to. NULL, usually the result of an earlier failure, is an error.
template <class T>
T& deref(T* pointer, const char* what) {
    if (pointer == nullptr) [[unlikely]]
        fail_null(what);
    return *pointer;
}

/// Throws for a retired or unknown number.
Type type_of(ggml_type type);

inline ggml_type to_ggml(Type type) {
    return static_cast<ggml_type>(type);
}

inline ir::Layout layout_of(const ggml_tensor& tensor) {
    const auto stride = [&](int axis) { return static_cast<int64_t>(tensor.nb[axis]); };
    return {{type_of(tensor.type), {tensor.ne[0], tensor.ne[1], tensor.ne[2], tensor.ne[3]}},
            {stride(0), stride(1), stride(2), stride(3)}};
}

/// As ggml_nbytes: from the first element to the end of the last.
inline size_t bytes_of(const ggml_tensor& tensor) {
    return layout_of(tensor).extent();
}

/// The tensor whose bytes these are.
inline const ggml_tensor* owner_of(const ggml_tensor* tensor) {
    return tensor->view_src != nullptr ? tensor->view_src : tensor;
}

/// A tensor in the context with all the same fields. Throws if there is no room.
ggml_tensor* new_twin(ggml_context* context, const ggml_tensor& original);

// The four below throw, leaving the context as it was, for a NULL argument, a negative length, a row of partial
// blocks, a size that overflows, a view that leaves its source, or a full context.

/// A dense tensor, with data unless the context is no_alloc.
ggml_tensor* new_tensor(ggml_context* context, const ir::TensorType& type);

/// A dense view, `offset` bytes into `source`. It has no name, op or sources.
ggml_tensor* new_view(ggml_context* context, ggml_tensor* source, const ir::TensorType& type, size_t offset);

/// The same, with the layout's strides.
ggml_tensor* new_strided_view(ggml_context* context, ggml_tensor* source, const ir::Layout& layout, size_t offset);

/// All of `source` with its strides, named "SOURCE (view)": what an in-place op returns.
ggml_tensor* new_alias(ggml_context* context, ggml_tensor* source);

// A client's names may be longer than this library's ggml_tensor says, which moves the fields after them. So `name` is
// reached through these functions, `extra` likewise, and a whole tensor is held as a LooseTensor.

inline size_t tensor_struct_bytes() {
    return sizeof(ggml_tensor) - GGML_MAX_NAME + max_name();
}

inline std::string_view name_of(const ggml_tensor& tensor) {
    const char* const name = reinterpret_cast<const char*>(&tensor) + offsetof(ggml_tensor, name);
    return {name, strnlen(name, max_name())};
}

inline void*& extra_of(const ggml_tensor& tensor) {
    auto* const bytes = reinterpret_cast<std::byte*>(const_cast<ggml_tensor*>(&tensor));
    return *reinterpret_cast<void**>(bytes + offsetof(ggml_tensor, name) + max_name());
}

/// A tensor outside any context.
struct LooseTensor : ggml_tensor {
    LooseTensor() : ggml_tensor{} {}
    explicit LooseTensor(const ggml_tensor& original) : ggml_tensor{} {
        std::memcpy(static_cast<void*>(this), &original, tensor_struct_bytes());
    }

    std::array<char, releases::long_max_name - GGML_MAX_NAME> rest{};
};

/// Sets the name to `stem` and then `suffix`, cut to fit. `stem` may be the tensor's present name.
void set_name(ggml_tensor& tensor, std::string_view stem, std::string_view suffix = {});

/// For messages: "'ffn_up' f32[576, 12]", or only the latter for a tensor without a name.
std::string label(const ggml_tensor& tensor);

}  // namespace tenon::abi
