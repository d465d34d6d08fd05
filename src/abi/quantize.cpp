// The functions of ggml.h and ggml-cpu.h that convert and check values.

#include "abi/boundary.h"
#include "abi/tensor.h"
#include "base/floating_point.h"
#include "ggml-cpu.h"
#include "types/half.h"
#include "types/rows.h"

using namespace tenon;
using namespace tenon::abi;

float ggml_fp16_to_fp32(ggml_fp16_t value) {
    return from_f16(value);
}

ggml_fp16_t ggml_fp32_to_fp16(float value) {
    return to_f16(value);
}

float ggml_bf16_to_fp32(ggml_bf16_t value) {
    return from_bf16(value.bits);
}

ggml_bf16_t ggml_fp32_to_bf16(float value) {
    return {to_bf16(value)};
}

void ggml_fp16_to_fp32_row(const ggml_fp16_t* from, float* to, int64_t count) {
    info(Type::f16).decode(from, to, count);
}

void ggml_bf16_to_fp32_row(const ggml_bf16_t* from, float* to, int64_t count) {
    info(Type::bf16).decode(from, to, count);
}

void ggml_cpu_fp16_to_fp32(const ggml_fp16_t* from, float* to, int64_t count) {
    info(Type::f16).decode(from, to, count);
}

void ggml_cpu_bf16_to_fp32(const ggml_bf16_t* from, float* to, int64_t count) {
    info(Type::bf16).decode(from, to, count);
}

void ggml_fp32_to_fp16_row(const float* from, ggml_fp16_t* to, int64_t count) {
    info(Type::f16).encode(from, to, count, nullptr);
}

void ggml_fp32_to_bf16_row(const float* from, ggml_bf16_t* to, int64_t count) {
    info(Type::bf16).encode(from, to, count, nullptr);
}

void ggml_fp32_to_bf16_row_ref(const float* from, ggml_bf16_t* to, int64_t count) {
    info(Type::bf16).encode(from, to, count, nullptr);
}

void ggml_cpu_fp32_to_fp16(const float* from, ggml_fp16_t* to, int64_t count) {
    info(Type::f16).encode(from, to, count, nullptr);
}

void ggml_cpu_fp32_to_bf16(const float* from, ggml_bf16_t* to, int64_t count) {
    info(Type::bf16).encode(from, to, count, nullptr);
}

void ggml_cpu_fp32_to_fp32(const float* from, float* to, int64_t count) {
    info(Type::f32).encode(from, to, count, nullptr);
}

void ggml_cpu_fp32_to_i32(const float* from, int32_t* to, int64_t count) {
    info(Type::i32).encode(from, to, count, nullptr);
}

// Encoders build their search tables on first use and keep them, so these two have nothing to do.
void ggml_quantize_init(ggml_type /*type*/) {}
void ggml_quantize_free() {}

bool ggml_quantize_requires_imatrix(ggml_type type) {
    // Every encoder works without one, but these types then ruin a model, and clients ask in order to refuse that.
    return type == GGML_TYPE_IQ2_XXS || type == GGML_TYPE_IQ2_XS || type == GGML_TYPE_IQ1_S;
}

size_t ggml_quantize_chunk(ggml_type type, const float* src, void* dst, int64_t start, int64_t nrows, int64_t n_per_row,
                           const float* imatrix) {
    return guard([&]() -> size_t {
        const TypeInfo& row = info(type_of(type));
        require(start >= 0 && nrows >= 0 && n_per_row >= 0,
                "ggml_quantize_chunk: start ({}), rows ({}) and row length ({}) must not be negative", start, nrows,
                n_per_row);
        if (nrows == 0 || n_per_row == 0) return 0;
        require(n_per_row % row.block_elements == 0,
                "ggml_quantize_chunk: rows of {} elements are not whole {} blocks of {}", n_per_row, row.type,
                row.block_elements);
        require(start % n_per_row == 0, "ggml_quantize_chunk: element {} does not start a row of {}", start, n_per_row);
        require(src != nullptr && dst != nullptr, "ggml_quantize_chunk: the source or the destination is NULL");

        const DefaultFloatingPoint mode;
        const int64_t stride = row_bytes(row.type, n_per_row);
        const int64_t first = start / n_per_row;
        for (int64_t i = first; i < first + nrows; ++i) {
            row.encode(src + i * n_per_row, static_cast<std::byte*>(dst) + i * stride, n_per_row, imatrix);
        }
        return nrows * stride;
    });
}

bool ggml_validate_row_data(ggml_type type, const void* data, size_t nbytes) {
    return guard_reporting(false, [&] {
        const TypeInfo& row = info(type_of(type));
        require(nbytes % row.block_bytes == 0, "{} bytes are not whole {} blocks of {} bytes", Grouped{nbytes},
                row.type, row.block_bytes);
        require(data != nullptr || nbytes == 0, "ggml_validate_row_data: the data is NULL");
        const auto count = static_cast<int64_t>(nbytes / row.block_bytes) * row.block_elements;
        if (const std::optional<int64_t> bad = find_non_finite_block(row.type, data, count)) {
            fail("{} {} {} holds a NaN or an infinity", row.type, row.quantized ? "block" : "element", *bad);
        }
        return true;
    });
}
