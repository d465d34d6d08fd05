#pragma once

#include "backends/cpu/kernels.h"
#include "backends/cpu/key_spans.h"
#include "backends/cpu/simd/summation.h"

// What the two attention kernels share.
namespace tenon::cpu::TENON_ISA {

/// A mask's entries as integers.
template <class Format>
struct MaskBits {
    using Entries = std::conditional_t<std::is_same_v<Format, AsF32>, U32, U16>;
    using Entry = std::remove_cvref_t<decltype(Entries{}[0])>;
    /// Minus infinity.
    static constexpr Entry hidden = sizeof(Entry) == 2 ? 0xfc00 : __builtin_bit_cast(uint32_t, -infinity);
    static constexpr int run = vector_bytes / sizeof(Entry);
};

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
    using Entries = typename MaskBits<Format>::Entries;
    using Entry = typename MaskBits<Format>::Entry;
    constexpr Entry hidden = MaskBits<Format>::hidden;
    constexpr int run = MaskBits<Format>::run;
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
inline Visible visible_keys(const Attention& attention, const std::byte* const* masks, int mask_count, int64_t first,
                            int64_t end) {
    const auto count = static_cast<int>(smaller(Most, end - first));
    if (mask_count == 0) return {first, count, false};
    return with_mask_format(
        attention, [&](auto format) { return look_at_masks<Most, decltype(format)>(masks, mask_count, first, count); });
}

struct KeyRange {
    int64_t first;
    int64_t end;
};

/// Walks along a mask row, span by span.
class SpanFinder {
public:
    SpanFinder() = default;
    /// `mask` may be null.
    SpanFinder(const Attention& attention, const std::byte* mask) : mask_(mask) {
        take(attention, span_start(attention.first_span));
    }

    /// A range in which the row sees its next `count` keys and no others. It is empty if none are left.
    KeyRange take(const Attention& attention, int64_t count) {
        if (mask_ != nullptr)
            return with_mask_format(attention, [&](auto format) { return scan(format, attention.key_count, count); });
        const int64_t first = next_;
        next_ = smaller(first + count, attention.key_count);
        return {first, next_};
    }

private:
    template <class Format>
    KeyRange scan(Format /*format*/, int64_t end, int64_t count) {
        using Bits = MaskBits<Format>;
        const auto* const entries = reinterpret_cast<const typename Bits::Entry*>(mask_);
        KeyRange range{end, end};
        const auto pass = [&](int keys, int seen) {
            if (seen > 0) range = {smaller(range.first, next_), next_ + keys};
            next_ += keys;
            count -= seen;
        };
        while (count > 0 && next_ + Bits::run <= end) {
            const int seen = count_true(load<typename Bits::Entries>(entries + next_) != Bits::hidden);
            if (seen > count) break;
            pass(Bits::run, seen);
        }
        while (count > 0 && next_ < end) pass(1, entries[next_] != Bits::hidden ? 1 : 0);
        return range;
    }

    const std::byte* mask_ = nullptr;
    int64_t next_ = 0;
};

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

inline I32 is_not_finite(F32 values) {
    return (as<I32>(values) & 0x7f800000) == 0x7f800000;
}

}  // namespace tenon::cpu::TENON_ISA
