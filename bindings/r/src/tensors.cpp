#include "tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "console.h"

namespace tenon::r {
namespace {

/// Elements converted at once: whole blocks of every type, and little enough to look for interrupts in between.
constexpr size_t run_length = 1 << 14;

/// Calls `action` with a value of the C++ type that `type` is, if there is one.
template <class Action>
bool visit_plain(ggml_type type, Action action) {
    switch (type) {
        case GGML_TYPE_F32: return action(float{}), true;
        case GGML_TYPE_F64: return action(double{}), true;
        case GGML_TYPE_I8: return action(int8_t{}), true;
        case GGML_TYPE_I16: return action(int16_t{}), true;
        case GGML_TYPE_I32: return action(int32_t{}), true;
        case GGML_TYPE_I64: return action(int64_t{}), true;
        default: return false;
    }
}

void require_whole_blocks(ggml_type type, size_t count) {
    require(count % ggml_blck_size(type) == 0, "{} elements are not whole {} blocks of {}", count, ggml_type_name(type),
            ggml_blck_size(type));
}

void require_representable(ggml_type type, std::span<const double> values) {
    double limit = ggml_is_quantized(type) ? std::numeric_limits<float>::max() : 0;
    visit_plain(type, [&]<class T>(T) {
        if (std::is_integral_v<T>) limit = std::ldexp(1, std::numeric_limits<T>::digits);
    });
    if (limit == 0) return;
    const auto bad = std::ranges::find_if_not(values, [&](double x) { return x >= -limit && x < limit; });
    if (bad != values.end()) fail("{} cannot hold {}", ggml_type_name(type), *bad);
}

void encode(ggml_type type, std::span<const double> values, uint8_t* target, const float* importance) {
    const bool plain = visit_plain(type, [&]<class T>(T) {
        std::ranges::transform(values, reinterpret_cast<T*>(target), [](double x) { return static_cast<T>(x); });
    });
    if (plain) return;
    const std::vector<float> floats(values.begin(), values.end());
    ggml_quantize_chunk(type, floats.data(), target, 0, 1, std::ssize(floats), importance);
}

void decode(ggml_type type, const uint8_t* source, std::span<double> values) {
    const auto widen = [&]<class T>(T) {
        std::copy_n(reinterpret_cast<const T*>(source), values.size(), values.begin());
    };
    if (visit_plain(type, widen)) return;
    std::vector<float> floats(values.size());
    ggml_get_type_traits(type)->to_float(source, floats.data(), std::ssize(floats));
    std::ranges::copy(floats, values.begin());
}

/// Elements `first` to `first + count - 1`: `pieces` of `piece_bytes` each, `stride` apart from `offset` on.
struct Run {
    size_t first;
    size_t count;
    size_t offset;
    size_t pieces;
    size_t piece_bytes;
    size_t stride;
};

template <class Action>
void for_each_run(const ggml_tensor& tensor, Action action) {
    const bool one_row = ggml_is_contiguous(&tensor);
    const bool dense = one_row || tensor.nb[0] == ggml_type_size(tensor.type);
    require(dense || !ggml_is_quantized(tensor.type), "a quantised tensor has no values once axis 0 is permuted");
    const size_t total = ggml_nelements(&tensor);
    const size_t row_length = one_row ? total : tensor.ne[0];
    for (size_t first = 0; first < total;) {
        stop_if_interrupted();
        const size_t column = first % row_length;
        const size_t count = std::min(run_length, row_length - column);
        size_t offset = dense ? ggml_row_size(tensor.type, column) : column * tensor.nb[0];
        for (size_t axis = 1, row = first / row_length; axis < GGML_MAX_DIMS; row /= tensor.ne[axis++]) {
            offset += row % tensor.ne[axis] * tensor.nb[axis];
        }
        const size_t pieces = dense ? 1 : count;
        action(Run{first, count, offset, pieces, ggml_row_size(tensor.type, count) / pieces, tensor.nb[0]});
        first += count;
    }
}

}  // namespace

std::shared_ptr<Context> ggml_init(size_t bytes, bool no_alloc) {
    return std::make_shared<Context>(bytes, no_alloc);
}

void ggml_reset(Context& context) {
    context.reset();
}

std::vector<double> ggml_tensor_shape(const ggml_tensor* tensor) {
    return {std::begin(tensor->ne), std::end(tensor->ne)};
}

std::vector<double> ggml_tensor_nb(const ggml_tensor* tensor) {
    return {std::begin(tensor->nb), std::end(tensor->nb)};
}

ggml_type ggml_tensor_type(const ggml_tensor* tensor) {
    return tensor->type;
}

const char* ggml_get_name(const ggml_tensor* tensor) {
    return tensor->name[0] != '\0' ? tensor->name : nullptr;
}

Value ggml_get_op_params(const ggml_tensor* tensor) {
    Value params = new_vector(RAWSXP, GGML_MAX_OP_PARAMS);
    std::memcpy(RAW(params), tensor->op_params, GGML_MAX_OP_PARAMS);
    return params;
}

void ggml_set_op_params(ggml_tensor* tensor, Bytes params) {
    // Kernels trust the parameters, which were checked against the shapes when the op was made.
    require(tensor->op == GGML_OP_NONE, "the parameters of a {} cannot be changed: make the op again",
            ggml_op_desc(tensor));
    require(params.size() <= GGML_MAX_OP_PARAMS, "parameters take at most {} bytes, not {}", GGML_MAX_OP_PARAMS,
            params.size());
    std::ranges::fill(tensor->op_params, 0);
    std::ranges::copy(params, reinterpret_cast<uint8_t*>(tensor->op_params));
}

bool may_have_values(const ggml_tensor* tensor) {
    constexpr ggml_op views[] = {GGML_OP_NONE, GGML_OP_VIEW, GGML_OP_RESHAPE, GGML_OP_PERMUTE, GGML_OP_TRANSPOSE};
    if (std::ranges::count(views, tensor->op) == 0) return (tensor->flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
    return tensor->view_src == nullptr || may_have_values(tensor->view_src);
}

void require_memory(const ggml_tensor& tensor) {
    require(!is_lost(tensor.view_src), "the tensor is a view of one whose context has been freed or reset");
    require(!is_fused_away(tensor.view_src != nullptr ? *tensor.view_src : tensor),
            "'{}' was fused with the next op. To read it, call ggml_set_output() before its graph is allocated.",
            +tensor.name);
    require(tensor.data != nullptr || ggml_is_empty(&tensor),
            "the tensor has no memory: it has not been allocated, or its buffer has been freed");
}

Value ggml_get_f32(const ggml_tensor* tensor) {
    require_memory(*tensor);
    Value values = new_vector(REALSXP, ggml_nelements(tensor));
    std::vector<uint8_t> bytes;
    for_each_run(*tensor, [&](const Run& run) {
        bytes.resize(run.pieces * run.piece_bytes);
        ggml_backend_tensor_get_2d(tensor, bytes.data(), run.offset, run.piece_bytes, run.pieces, run.stride,
                                   run.piece_bytes);
        decode(tensor->type, bytes.data(), {REAL(values) + run.first, run.count});
    });
    return values;
}

void ggml_set_f32(ggml_tensor* tensor, const Numbers& values) {
    require_memory(*tensor);
    require(std::ssize(values) == ggml_nelements(tensor), "the data's length of {} does not match the tensor's {}",
            values.size(), ggml_nelements(tensor));
    require_representable(tensor->type, values);
    std::vector<uint8_t> bytes;
    for_each_run(*tensor, [&](const Run& run) {
        bytes.resize(run.pieces * run.piece_bytes);
        encode(tensor->type, values.subspan(run.first, run.count), bytes.data(), nullptr);
        ggml_backend_tensor_set_2d(tensor, bytes.data(), run.offset, run.piece_bytes, run.pieces, run.stride,
                                   run.piece_bytes);
    });
}

Value read_bytes(const ggml_tensor* tensor, size_t offset, size_t size) {
    require_memory(*tensor);
    require(size <= ggml_nbytes(tensor), "cannot read {} bytes of a tensor that has {}", size, ggml_nbytes(tensor));
    Value bytes = new_vector(RAWSXP, size);
    ggml_backend_tensor_get(tensor, RAW(bytes), offset, size);
    return bytes;
}

void write_bytes(ggml_tensor* tensor, Bytes bytes, size_t offset) {
    require_memory(*tensor);
    ggml_backend_tensor_set(tensor, bytes.data(), offset, bytes.size());
}

Value encode_rows(ggml_type type, const Numbers& values, size_t rows, size_t row_length,
                  const std::optional<Numbers>& importance) {
    require(static_cast<double>(rows) * static_cast<double>(row_length) <= static_cast<double>(values.size()),
            "{} rows of {} need more than the {} values given", rows, row_length, values.size());
    require_whole_blocks(type, row_length);
    const size_t total = rows * row_length;
    require_representable(type, values.first(total));
    std::vector<float> weights;
    if (importance) {
        weights.assign(importance->begin(), importance->end());
        require(weights.size() >= row_length && std::ranges::all_of(weights, [](float x) { return std::isfinite(x); }),
                "the importance matrix needs a finite weight for each of {} columns", row_length);
    }
    Value bytes = new_vector(RAWSXP, ggml_row_size(type, total));
    for (size_t first = 0; first < total;) {
        stop_if_interrupted();
        const size_t column = first % row_length;
        const size_t count = std::min(run_length, row_length - column);
        encode(type, values.subspan(first, count), RAW(bytes) + ggml_row_size(type, first),
               importance ? &weights[column] : nullptr);
        first += count;
    }
    return bytes;
}

Value decode_values(ggml_type type, Bytes bytes, size_t count) {
    require_whole_blocks(type, count);
    require(count / ggml_blck_size(type) <= bytes.size() / ggml_type_size(type),
            "{} bytes are too few for {} elements of {}", bytes.size(), count, ggml_type_name(type));
    Value values = new_vector(REALSXP, count);
    for (size_t first = 0; first < count; first += run_length) {
        stop_if_interrupted();
        decode(type, &bytes[ggml_row_size(type, first)], {REAL(values) + first, std::min(run_length, count - first)});
    }
    return values;
}

}  // namespace tenon::r
