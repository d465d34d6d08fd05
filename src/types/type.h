#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace tenon {

/// An element type. The numbers are those stored in GGUF files; the gaps are retired types.
enum class Type : int32_t {
    f32 = 0,
    f16 = 1,
    q4_0 = 2,
    q4_1 = 3,
    q5_0 = 6,
    q5_1 = 7,
    q8_0 = 8,
    q8_1 = 9,
    q2_k = 10,
    q3_k = 11,
    q4_k = 12,
    q5_k = 13,
    q6_k = 14,
    q8_k = 15,
    iq2_xxs = 16,
    iq2_xs = 17,
    iq3_xxs = 18,
    iq1_s = 19,
    iq4_nl = 20,
    iq3_s = 21,
    iq2_s = 22,
    iq4_xs = 23,
    i8 = 24,
    i16 = 25,
    i32 = 26,
    i64 = 27,
    f64 = 28,
    iq1_m = 29,
    bf16 = 30,
    tq1_0 = 34,
    tq2_0 = 35,
    mxfp4 = 39,
    nvfp4 = 40,
    q1_0 = 41,
    q2_0 = 42,
    f8_e4m3 = 43,
};

inline constexpr int type_id_limit = 44;

/// How many consecutive elements share a scale and an offset after `TypeInfo::unpack`.
inline constexpr int unpack_group = 16;

/// A row of the type table. Counts are in elements, and are whole blocks.
struct TypeInfo {
    Type type;
    const char* name;
    int64_t block_elements;
    int64_t block_bytes;
    bool quantized;
    void (*decode)(const void* blocks, float* values, int64_t count);
    /// `importance` is null, or a weight for each value's squared error. Quantised and integer types store NaN as
    /// zero, and a value beyond their range as the nearest that they have.
    void (*encode)(const float* values, void* blocks, int64_t count, const float* importance);
    /// Element i is exactly `scales[i / 16] * values[i] + offsets[i / 16]`. Null unless `quantized`.
    /// Without `has_offsets`, `offsets` is not touched and may be null.
    void (*unpack)(const void* blocks, int64_t count, int8_t* values, float* scales, float* offsets);
    bool has_offsets;
};

namespace detail {
/// Indexed by number. The rows of retired types have no name.
extern const std::array<TypeInfo, type_id_limit> type_table;
}  // namespace detail

inline const TypeInfo& info(Type type) {
    return detail::type_table[static_cast<size_t>(type)];
}

std::span<const TypeInfo> all_types();

/// Empty for a retired or unknown number.
std::optional<Type> type_from_id(int64_t id);

/// The name of the type that once had this number, or null if there was none.
const char* retired_type_name(int64_t id);

inline int64_t row_bytes(Type type, int64_t elements) {
    const TypeInfo& row = info(type);
    return row.block_elements == 1 ? elements * row.block_bytes : elements / row.block_elements * row.block_bytes;
}

/// Whether every value of the type is a float, so that computing in floats loses nothing.
inline bool holds_floats(Type type) {
    return type == Type::f32 || type == Type::f16 || type == Type::bf16 || type == Type::f8_e4m3 ||
           info(type).quantized;
}

inline std::string_view describe(Type type) {
    return info(type).name;
}

}  // namespace tenon
