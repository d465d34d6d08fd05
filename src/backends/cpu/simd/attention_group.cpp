// Attention for the heads of one token. Vector elements run along a head, and each key and value is read once for
// all the heads that share it.

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/scores.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Keys whose scores are held at once.
constexpr int batch_keys = 64;
constexpr int step_queries = many_registers ? 4 : 3;
constexpr int step_vectors = 4;

/// Unmasked keys, or their values. The list is filled up to a multiple of `width` with repeats.
struct Batch {
    const std::byte* rows[batch_keys];
    int count;
    /// Elements in a row, rounded up to whole vectors.
    int64_t length;
    /// From each row to one that will be needed soon.
    int64_t ahead;
};

template <class Format>
F32 load_vector(const Batch& batch, const std::byte* row, int64_t vector) {
    prefetch(row + batch.ahead + vector * sizeof(typename Format::Packed));
    return Part<true>{vector * width, width}.load<Format>(row);
}

template <class Format, int Queries>
[[gnu::flatten]] void score(const Batch& keys, const F32* queries, float (*scores)[batch_keys]) {
    const int64_t vectors = keys.length / width;
    for (int first = 0; first < keys.count; first += width) {
        F32 quads[Queries][lanes];
        for (int quad = 0; quad < lanes; ++quad) {
            const std::byte* const* rows = keys.rows + first + 4 * quad;
            F32 sums[Queries][4] = {};
            for (int64_t v = 0; v < vectors; ++v) {
                unroll<4>([&](auto r) {
                    const F32 key = load_vector<Format>(keys, rows[r], v);
                    unroll<Queries>([&](auto q) { sums[q][r] = fma(key, queries[q * vectors + v], sums[q][r]); });
                });
            }
            unroll<Queries>([&](auto q) { quads[q][quad] = fold_within_lanes(sums[q], Plus{}); });
        }
        unroll<Queries>([&](auto q) { store(scores[q] + first, fold_across_lanes(quads[q], Plus{})); });
    }
}

template <class Format, int Queries, int Vectors>
[[gnu::flatten]] void weigh(const Batch& values, int64_t first, const float (*weights)[batch_keys], const float* decays,
                            F32* totals) {
    const int64_t vectors = values.length / width;
    F32 sums[Queries][Vectors];
    unroll<Queries>(
        [&](auto q) { unroll<Vectors>([&](auto v) { sums[q][v] = totals[q * vectors + first + v] * decays[q]; }); });
    for (int key = 0; key < values.count; ++key) {
        unroll<Vectors>([&](auto v) {
            const F32 value = load_vector<Format>(values, values.rows[key], first + v);
            unroll<Queries>([&](auto q) { sums[q][v] = fma(value, splat(weights[q][key]), sums[q][v]); });
        });
    }
    unroll<Queries>([&](auto q) { unroll<Vectors>([&](auto v) { totals[q * vectors + first + v] = sums[q][v]; }); });
}

/// Turns scores into weights, and returns the factor by which the query's earlier weights shrink.
[[gnu::flatten]] float weights_from_scores(const Attention& attention, Query& query, const uint16_t* biases, int count,
                                           float* scores) {
    F32 largest = splat(query.max);
    for_parts(count, [&](auto part) {
        const F32 masked = fma(AsF16::widen(load<Halves>(biases + part.at)), splat(query.slope * log2_e),
                               cap_scores(attention, load(scores + part.at)));
        store(scores + part.at, part.within(masked, -infinity));
        largest = max(part.within(masked, -infinity), largest);
    });
    const float peak = reduce(largest, Larger{});
    const F32 shift = shift_for(splat(peak));
    F32 sum{};
    for (int at = 0; at < count; at += width) {
        const F32 weights = exp2(load(scores + at) - shift);
        store(scores + at, weights);
        sum += weights;
    }
    const float decay = exp2(query.max - shift)[0];
    query.sum = query.sum * decay + reduce(sum, Plus{});
    query.max = peak;
    return decay;
}

void fetch_row(const HeadRows& head, const std::byte* row) {
    for (int64_t at = 0; at < head.bytes; at += 64) prefetch(row + at);
}

/// Lists the rows of the given keys, and calls `use` with their format. Any but F16 rows of whole vectors are widened.
template <class Use>
void with_rows(const HeadRows& head, const int32_t* keys, int count, int64_t ahead, float* widened, Use use) {
    Batch batch;
    batch.count = count;
    batch.length = round_up(head.length, width);
    const bool in_place = head.type == Type::f16 && batch.length == head.length;
    batch.ahead = in_place ? ahead : 0;
    for (int i = 0; i < count; ++i) {
        batch.rows[i] = head.data + keys[i] * head.stride;
        if (in_place) continue;
        fetch_row(head, batch.rows[i] + ahead);
        float* const row = widened + i * batch.length;
        store(row + batch.length - width, F32{});
        head.widen(batch.rows[i], row, head.length);
        batch.rows[i] = reinterpret_cast<const std::byte*>(row);
    }
    for (int i = count; i % width != 0; ++i) batch.rows[i] = batch.rows[0];
    if (in_place) {
        use(batch, AsF16{});
    } else {
        use(batch, AsF32{});
    }
}

/// Lists the next unmasked keys from `next` on, with their entries in the mask, and returns how many.
int find_keys(const uint16_t* mask, int64_t& next, int64_t end, int32_t* keys, uint16_t* biases) {
    constexpr int run = vector_bytes / 2;
    int count = 0;
    while (next < end && count < batch_keys) {
        if (next + run <= end && count + run <= batch_keys) {
            const U16 entries = mask != nullptr ? load<U16>(mask + next) : U16{};
            const auto masked = entries == f16_minus_infinity;
            if (!any_bit(~masked)) {
                next += run;
                continue;
            }
            if (!any_bit(masked)) {
                store(biases + count, entries);
                for (int i = 0; i < run; i += width) {
                    store(keys + count + i, generate<I32>([](int j) { return j; }) + static_cast<int32_t>(next + i));
                }
                count += run;
                next += run;
                continue;
            }
        }
        for (const int64_t stop = smaller(next + run, end); next < stop && count < batch_keys; ++next) {
            biases[count] = mask != nullptr ? mask[next] : 0;
            keys[count] = static_cast<int32_t>(next);
            count += biases[count] != f16_minus_infinity ? 1 : 0;
        }
    }
    return count;
}

}  // namespace

int64_t group_workspace_bytes(int64_t key_length, int64_t value_length) {
    return (round_up(key_length, width) + round_up(value_length, width)) * (max_group + batch_keys) * 4;
}

void attend_group(const Attention& attention, Query* queries, int count, std::byte* workspace) {
    const int64_t key_vectors = divide_up(attention.keys.length, width);
    const int64_t value_vectors = divide_up(attention.values.length, width);
    F32* const scaled = reinterpret_cast<F32*>(workspace);
    F32* const totals = scaled + count * key_vectors;
    auto* const widened = reinterpret_cast<float*>(totals + count * value_vectors);

    for (int q = 0; q < count; ++q) {
        for_parts(attention.keys.length, [&](auto part) {
            scaled[q * key_vectors + part.at / width] = part.load(queries[q].row) * query_factor(attention);
        });
        for (int64_t v = 0; v < value_vectors; ++v) totals[q * value_vectors + v] = F32{};
        queries[q].max = -infinity;
        queries[q].sum = 0;
    }
    const auto for_query_steps = [&](auto body) {
        for (int q = 0; q < count; q += step_queries) with_count<step_queries>(count - q, [&](auto n) { body(q, n); });
    };

    int32_t keys[batch_keys];
    uint16_t biases[batch_keys] = {};
    float scores[max_group][batch_keys];
    float decays[max_group];
    int64_t next = attention.first_key;
    const int64_t keys_to_values = attention.values.data - attention.keys.data;
    bool first_batch = true;
    while (const int found = find_keys(queries[0].mask, next, attention.end_key, keys, biases)) {
        // Each pass fetches the rows of the next, which lie too far apart for the hardware to foresee.
        for (int i = 0; i < found && first_batch; ++i)
            fetch_row(attention.keys, attention.keys.data + keys[i] * attention.keys.stride);
        first_batch = false;
        with_rows(attention.keys, keys, found, keys_to_values, widened, [&](const Batch& batch, auto format) {
            for_query_steps(
                [&](int q, auto n) { score<decltype(format), n>(batch, scaled + q * key_vectors, scores + q); });
        });
        for (int q = 0; q < count; ++q)
            decays[q] = weights_from_scores(attention, queries[q], biases, found, scores[q]);
        with_rows(attention.values, keys, found, batch_keys * attention.keys.stride - keys_to_values, widened,
                  [&](const Batch& batch, auto format) {
                      for_query_steps([&](int q, auto n) {
                          F32* const own = totals + q * value_vectors;
                          int64_t v = 0;
                          for (; v + step_vectors <= value_vectors; v += step_vectors) {
                              weigh<decltype(format), n, step_vectors>(batch, v, scores + q, decays + q, own);
                          }
                          for (; v < value_vectors; ++v)
                              weigh<decltype(format), n, 1>(batch, v, scores + q, decays + q, own);
                      });
                  });
    }

    for (int q = 0; q < count; ++q) {
        for_parts(attention.values.length,
                  [&](auto part) { part.store(queries[q].weighted, totals[q * value_vectors + part.at / width]); });
    }
}

}  // namespace tenon::cpu::TENON_ISA
