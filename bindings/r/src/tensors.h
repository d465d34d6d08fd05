#pragma once

#include <optional>

#include "context.h"
#include "r_values.h"

// Contexts, and tensors' fields and values. A function with a name of the library's takes its place: see call.cpp.
namespace tenon::r {

std::shared_ptr<Context> ggml_init(size_t bytes, bool no_alloc);
constexpr auto ggml_free = free_object<Context>;
void ggml_reset(Context& context);

std::vector<double> ggml_tensor_shape(const ggml_tensor* tensor);
std::vector<double> ggml_tensor_nb(const ggml_tensor* tensor);
ggml_type ggml_tensor_type(const ggml_tensor* tensor);
const char* ggml_get_name(const ggml_tensor* tensor);
Value ggml_get_op_params(const ggml_tensor* tensor);
void ggml_set_op_params(ggml_tensor* tensor, Bytes params);

/// False for the result of an op that is in no graph yet.
bool may_have_values(const ggml_tensor* tensor);

/// Throws, saying why, if the tensor cannot be read or written.
void require_memory(const ggml_tensor& tensor);

/// All the elements, axis 0 fastest, whatever the type and strides.
Value ggml_get_f32(const ggml_tensor* tensor);
void ggml_set_f32(ggml_tensor* tensor, const Numbers& values);

Value read_bytes(const ggml_tensor* tensor, size_t offset, size_t size);
void write_bytes(ggml_tensor* tensor, Bytes bytes, size_t offset);

Value encode_rows(ggml_type type, const Numbers& values, size_t rows, size_t row_length,
                  const std::optional<Numbers>& importance);
Value decode_values(ggml_type type, Bytes bytes, size_t count);

}  // namespace tenon::r
