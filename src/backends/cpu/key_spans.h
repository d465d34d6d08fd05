#pragma once

#include <cstdint>

// Attention sums a query's keys in spans, which threads may share. Spans count only the keys that the query sees, so
// the keys of other sequences and the padding of a cache do not move them. They double in length after every eight,
// so that a long context has few.
namespace tenon::cpu {

[[gnu::always_inline]] constexpr int64_t span_length(int64_t span) {
    return int64_t{256} << span / 8;
}

/// How many keys the spans before this one have.
[[gnu::always_inline]] constexpr int64_t span_start(int64_t span) {
    return (8 + span % 8) * span_length(span) - 8 * span_length(0);
}

}  // namespace tenon::cpu
