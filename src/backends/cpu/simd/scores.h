#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/functions.h"

// What the two attention kernels share.
namespace tenon::cpu::TENON_ISA {

inline constexpr uint16_t f16_minus_infinity = 0xfc00;

/// Calls `use` with the format of the mask's entries.
template <class Use>
inline auto with_mask_format(const Attention& attention, Use use) {
    return attention.mask_type == Type::f32 ? use(AsF32{}) : use(AsF16{});
}

/// Keys of which some are seen, and whether the mask adds anything to their scores.
struct Visible {
    int64_t first;
    int count;
    bool biased;
};

/// Trims, from both ends of `count` keys, those that all the mask rows hide. `count` is at most `Most`.
template <int Most, class Format>
inline Visible look_at_masks(const std::byte* const* masks, int mask_count, int64_t first, int count) {
    using Entries = std::conditional_t<std::is_same_v<Format, AsF32>, U32, U16>;
    using Entry = std::remove_cvref_t<decltype(Entries{}[0])>;
    constexpr Entry hidden = sizeof(Entry) == 2 ? f16_minus_infinity : __builtin_bit_cast(uint32_t, -infinity);
    constexpr int run = vector_bytes / sizeof(Entry);
    Entry seen[Most];
    Entries any_entry{};
    Entries any_seen{};
    for (int at = 0; at < count; at += run) {
        const int64_t bytes = sizeof(Entry) * smaller(run, count - at);
        Entries unmasked{};
        for (int m = 0; m < mask_count; ++m) {
            const std::byte* source = masks[m] + (first + at) * sizeof(Entry);
            const Entries entries = bytes == vector_bytes ? load<Entries>(source) : load_bytes<Entries>(source, bytes);
            any_entry |= entries;
            unmasked |= entries ^ hidden;
        }
        store(seen + at, unmasked);
        any_seen |= unmasked;
    }
    if (!any_bit(any_seen)) return {first, 0, false};
    int begin = 0;
    while (count > 0 && seen[count - 1] == 0) --count;
    while (begin < count && seen[begin] == 0) ++begin;
    return {first + begin, count - begin, any_bit(any_entry)};
}

template <int Most>
inline Visible visible_keys(const Attention& attention, const std::byte* const* masks, int mask_count, int64_t first) {
    const auto count = static_cast<int>(smaller(Most, attention.end_key - first));
    if (mask_count == 0) return {first, count, false};
    return with_mask_format(
        attention, [&](auto format) { return look_at_masks<Most, decltype(format)>(masks, mask_count, first, count); });
}

/// For transposed values: of each row, the part that belongs to these keys.
inline HeadRows values_of(const Attention& attention, const Visible& keys) {
    HeadRows part = attention.values;
    const int64_t element_bytes = part.bytes / part.length;
    part.data += keys.first * element_bytes;
    part.length = keys.count;
    part.bytes = keys.count * element_bytes;
    return part;
}

/// Padding stands for row 0, which the mask then hides.
inline int64_t row_of_key(const Attention& attention, int64_t key) {
    if (attention.key_rows == nullptr) return key;
    return attention.key_rows[key] < 0 ? 0 : attention.key_rows[key];
}

/// What queries are multiplied by, so that `cap_scores` of a dot product is a score.
inline float query_factor(const Attention& attention) {
    return attention.softcap != 0 ? attention.scale / attention.softcap : attention.scale;
}

inline F32 cap_scores(const Attention& attention, F32 products) {
    return attention.softcap != 0 ? tanh(products) * attention.softcap : products;
}

/// What to subtract from scores, given their maximum. While all are masked it is zero, which avoids a NaN.
inline F32 shift_for(F32 largest) {
    return largest == -infinity ? F32{} : largest;
}

/// The subtraction comes first, because the lowest mask entries would overflow in units of log 2.
inline F32 weight_of(F32 score, F32 shift, float headroom = 0) {
    return exp2((score - shift) * log2_e, headroom);
}

}  // namespace tenon::cpu::TENON_ISA
