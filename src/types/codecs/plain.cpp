// The float and integer types.

#include <cmath>
#include <concepts>
#include <cstring>
#include <limits>

#include "types/codec.h"
#include "types/half.h"

namespace tenon {
namespace {

template <class Element>
float widen(Element element) {
    if constexpr (std::same_as<Element, F16>) {
        return from_f16(static_cast<uint16_t>(element));
    } else if constexpr (std::same_as<Element, Bf16>) {
        return from_bf16(static_cast<uint16_t>(element));
    } else if constexpr (std::same_as<Element, F8E4M3>) {
        return from_f8(static_cast<uint8_t>(element));
    } else {
        return static_cast<float>(element);
    }
}

template <class Element>
Element narrow(float value) {
    if constexpr (std::same_as<Element, F16>) {
        return F16{to_f16(value)};
    } else if constexpr (std::same_as<Element, Bf16>) {
        return Bf16{to_bf16(value)};
    } else if constexpr (std::same_as<Element, F8E4M3>) {
        return F8E4M3{to_f8(value)};
    } else if constexpr (std::integral<Element>) {
        // Rounds towards zero like a cast, which would be undefined outside the range.
        using Limits = std::numeric_limits<Element>;
        if (std::isnan(value)) return 0;
        if (value <= static_cast<float>(Limits::min())) return Limits::min();
        if (value >= static_cast<float>(Limits::max())) return Limits::max();
        return static_cast<Element>(value);
    } else {
        return value;
    }
}

}  // namespace

template <class Element>
void PlainCodec<Element>::decode(const void* elements, float* values, int64_t count) {
    if constexpr (std::same_as<Element, float>) {
        if (count > 0) std::memmove(values, elements, count * sizeof(float));
    } else {
        for (int64_t i = 0; i < count; ++i) values[i] = widen(static_cast<const Element*>(elements)[i]);
    }
}

template <class Element>
void PlainCodec<Element>::encode(const float* values, void* elements, int64_t count, const float* /*importance*/) {
    if constexpr (std::same_as<Element, float>) {
        if (count > 0) std::memmove(elements, values, count * sizeof(float));
    } else {
        for (int64_t i = 0; i < count; ++i) static_cast<Element*>(elements)[i] = narrow<Element>(values[i]);
    }
}

template struct PlainCodec<float>;
template struct PlainCodec<double>;
template struct PlainCodec<F16>;
template struct PlainCodec<Bf16>;
template struct PlainCodec<F8E4M3>;
template struct PlainCodec<int8_t>;
template struct PlainCodec<int16_t>;
template struct PlainCodec<int32_t>;
template struct PlainCodec<int64_t>;

}  // namespace tenon
