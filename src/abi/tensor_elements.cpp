// ggml-cpu.h's access to single elements.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "abi/boundary.h"
#include "abi/handles.h"
#include "abi/tensor.h"
#include "ggml-cpu.h"

using namespace tenon;
using namespace tenon::abi;

namespace {

/// Truncates, and saturates where a plain conversion would be undefined.
template <class Integer>
Integer to_integer(double value) {
    using Limits = std::numeric_limits<Integer>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    return static_cast<Integer>(std::max(value, static_cast<double>(Limits::min())));
}

template <class T>
double load_as(const std::byte* address) {
    T value;
    std::memcpy(&value, address, sizeof value);
    return static_cast<double>(value);
}

template <class T>
void store_as(std::byte* address, T value) {
    std::memcpy(address, &value, sizeof value);
}

/// The elements of a tensor in host memory, as doubles, which hold every int32_t and float exactly.
class Elements {
public:
    explicit Elements(const ggml_tensor* tensor)
        : tensor_(deref(tensor, "the tensor")), layout_(layout_of(tensor_)), element_(info(layout_.type)) {
        if (element_.quantized) fail("{} is quantised, so its elements cannot be reached one by one", label(tensor_));
        if (layout_.empty()) return;
        if (tensor_.data == nullptr) fail("{} has no memory: allocate it first", label(tensor_));
        if (const ggml_backend_buffer* buffer = tensor_.buffer) {
            if (!buffer->buft->kind->is_host()) fail("{} is not in host memory", label(tensor_));
            offset_in(*buffer, tensor_, tensor_.data);
        }
    }

    std::byte* at(int64_t ordinal) const {
        if (ordinal < 0 || ordinal >= layout_.elements()) fail("{} has no element {}", label(tensor_), ordinal);
        return static_cast<std::byte*>(tensor_.data) + layout_.row_offset(ordinal / layout_.shape[0]) +
               ordinal % layout_.shape[0] * layout_.strides[0];
    }

    std::byte* at(const ir::Shape& index) const {
        auto* address = static_cast<std::byte*>(tensor_.data);
        for (int axis = 0; axis < ir::max_dims; ++axis) {
            if (index[axis] < 0 || index[axis] >= layout_.shape[axis]) {
                fail("{} has no element ({}, {}, {}, {})", label(tensor_), index[0], index[1], index[2], index[3]);
            }
            address += index[axis] * layout_.strides[axis];
        }
        return address;
    }

    double load(const std::byte* address) const {
        switch (layout_.type) {
            case Type::i8: return load_as<int8_t>(address);
            case Type::i16: return load_as<int16_t>(address);
            case Type::i32: return load_as<int32_t>(address);
            case Type::i64: return load_as<int64_t>(address);
            case Type::f64: return load_as<double>(address);
            default: break;
        }
        float value = 0;
        element_.decode(address, &value, 1);
        return value;
    }

    void store(std::byte* address, double value) const {
        switch (layout_.type) {
            case Type::i8: return store_as(address, to_integer<int8_t>(value));
            case Type::i16: return store_as(address, to_integer<int16_t>(value));
            case Type::i32: return store_as(address, to_integer<int32_t>(value));
            case Type::i64: return store_as(address, to_integer<int64_t>(value));
            case Type::f64: return store_as(address, value);
            default: break;
        }
        const auto narrow = static_cast<float>(value);
        element_.encode(&narrow, address, 1, nullptr);
    }

    void fill(double value) const {
        if (layout_.empty()) return;
        std::array<std::byte, sizeof(double)> encoded{};
        store(encoded.data(), value);
        for (int64_t row = 0; row < layout_.rows(); ++row) {
            std::byte* const start = at(row * layout_.shape[0]);
            for (int64_t i = 0; i < layout_.shape[0]; ++i) {
                std::memcpy(start + i * layout_.strides[0], encoded.data(), element_.block_bytes);
            }
        }
    }

private:
    const ggml_tensor& tensor_;
    ir::Layout layout_;
    const TypeInfo& element_;
};

template <class Index>
double get(const ggml_tensor* tensor, const Index& index) {
    return guard([&] {
        const Elements elements(tensor);
        return elements.load(elements.at(index));
    });
}

template <class Index>
void set(const ggml_tensor* tensor, const Index& index, double value) {
    guard([&] {
        const Elements elements(tensor);
        elements.store(elements.at(index), value);
    });
}

ggml_tensor* set_all(ggml_tensor* tensor, double value) {
    return guard([&] {
        Elements(tensor).fill(value);
        return tensor;
    });
}

ggml_tensor* new_scalar(ggml_context* context, Type type, double value) {
    return guard([&] {
        require(!deref(context, "the context").no_alloc, "a no_alloc context has nowhere to keep a scalar's value");
        ggml_tensor* const scalar = new_tensor(context, {type, {1, 1, 1, 1}});
        Elements(scalar).fill(value);
        return scalar;
    });
}

}  // namespace

ggml_tensor* ggml_new_i32(ggml_context* ctx, int32_t value) {
    return new_scalar(ctx, Type::i32, value);
}

ggml_tensor* ggml_new_f32(ggml_context* ctx, float value) {
    return new_scalar(ctx, Type::f32, value);
}

ggml_tensor* ggml_set_i32(ggml_tensor* tensor, int32_t value) {
    return set_all(tensor, value);
}

ggml_tensor* ggml_set_f32(ggml_tensor* tensor, float value) {
    return set_all(tensor, value);
}

int32_t ggml_get_i32_1d(const ggml_tensor* tensor, int i) {
    return to_integer<int32_t>(get(tensor, i));
}

float ggml_get_f32_1d(const ggml_tensor* tensor, int i) {
    return static_cast<float>(get(tensor, i));
}

void ggml_set_i32_1d(const ggml_tensor* tensor, int i, int32_t value) {
    set(tensor, i, value);
}

void ggml_set_f32_1d(const ggml_tensor* tensor, int i, float value) {
    set(tensor, i, value);
}

int32_t ggml_get_i32_nd(const ggml_tensor* tensor, int i0, int i1, int i2, int i3) {
    return to_integer<int32_t>(get(tensor, ir::Shape{i0, i1, i2, i3}));
}

float ggml_get_f32_nd(const ggml_tensor* tensor, int i0, int i1, int i2, int i3) {
    return static_cast<float>(get(tensor, ir::Shape{i0, i1, i2, i3}));
}

void ggml_set_i32_nd(const ggml_tensor* tensor, int i0, int i1, int i2, int i3, int32_t value) {
    set(tensor, ir::Shape{i0, i1, i2, i3}, value);
}

void ggml_set_f32_nd(const ggml_tensor* tensor, int i0, int i1, int i2, int i3, float value) {
    set(tensor, ir::Shape{i0, i1, i2, i3}, value);
}
