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
/// The same with transposed values, whose rows are read in pieces of this length.
constexpr int run_keys = 256;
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
constexpr int vectors_in_line = sizeof(typename Format::Packed) < 64 ? 64 / sizeof(typename Format::Packed) : 1;

template <class Format>
void fetch_ahead(const Batch& batch, const std::byte* row, int64_t vector) {
    prefetch(row + batch.ahead + vector * sizeof(typename Format::Packed));
}

template <class Format>
F32 load_vector(const std::byte* row, int64_t vector) {
    return Part<true>{vector * width, width}.load<Format>(row);
}

/// The dot products of each row with each query. Queries follow each other, and their results are `stride` apart.
template <class Format, int Queries>
[[gnu::flatten]] void score(const Batch& keys, const F32* queries, float* scores, int64_t stride) {
    const int64_t vectors = keys.length / width;
    for (int first = 0; first < keys.count; first += width) {
        F32 quads[Queries][lanes];
        for (int quad = 0; quad < lanes; ++quad) {
            const std::byte* const* rows = keys.rows + first + 4 * quad;
            F32 sums[Queries][4] = {};
            for (int64_t v = 0; v < vectors; ++v) {
                if (v % vectors_in_line<Format> == 0) unroll<4>([&](auto r) { fetch_ahead<Format>(keys, rows[r], v); });
                unroll<4>([&](auto r) {
                    const F32 key = load_vector<Format>(rows[r], v);
                    unroll<Queries>([&](auto q) { sums[q][r] = fma(key, queries[q * vectors + v], sums[q][r]); });
                });
            }
            unroll<Queries>([&](auto q) { quads[q][quad] = fold_within_lanes(sums[q], Plus{}); });
        }
        unroll<Queries>([&](auto q) { store(scores + q * stride + first, fold_across_lanes(quads[q], Plus{})); });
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
            if (v % vectors_in_line<Format> == 0) fetch_ahead<Format>(values, values.rows[key], first + v);
            const F32 value = load_vector<Format>(values.rows[key], first + v);
            unroll<Queries>([&](auto q) { sums[q][v] = fma(value, splat(weights[q][key]), sums[q][v]); });
        });
    }
    unroll<Queries>([&](auto q) { unroll<Vectors>([&](auto v) { totals[q * vectors + first + v] = sums[q][v]; }); });
}

/// Turns scores into weights, and returns the factor by which the query's earlier weights shrink.
template <class Format>
[[gnu::flatten]] float weights_from_scores(const Attention& attention, Query& query, const std::byte* biases, int count,
                                           float* scores) {
    F32 largest = splat(query.max);
    for_parts(count, [&](auto part) {
        const F32 masked = fma(Part<true>{part.at, width}.load<Format>(biases), splat(query.slope),
                               cap_scores(attention, load(scores + part.at)));
        store(scores + part.at, part.within(masked, -infinity));
        largest = max(part.within(masked, -infinity), largest);
    });
    const float peak = reduce(largest, Larger{});
    const F32 shift = shift_for(splat(peak));
    const float headroom = attention.headroom;
    F32 sum{};
    for (int at = 0; at < count; at += width) {
        const F32 weights = weight_of(load(scores + at), shift, headroom);
        store(scores + at, weights);
        sum += weights;
    }
    const float decay = weight_of(splat(query.max), shift)[0];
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

class GroupAttention {
public:
    GroupAttention(const Attention& attention, Query* queries, int count, std::byte* workspace)
        : attention_(attention),
          queries_(queries),
          count_(count),
          key_vectors_(divide_up(attention.keys.length, width)),
          value_vectors_(divide_up(attention.value_length, width)),
          scaled_(reinterpret_cast<F32*>(workspace)),
          totals_(scaled_ + count * key_vectors_),
          spare_(reinterpret_cast<float*>(totals_ + count * value_vectors_)) {}

    void run() {
        for (int q = 0; q < count_; ++q) {
            for_parts(attention_.keys.length, [&](auto part) {
                scaled_[q * key_vectors_ + part.at / width] = part.load(queries_[q].row) * query_factor(attention_);
            });
            for (int64_t v = 0; v < value_vectors_; ++v) totals_[q * value_vectors_ + v] = F32{};
            queries_[q].max = -infinity;
            queries_[q].sum = 0;
        }
        if (attention_.transposed_values) {
            attend_to_runs();
        } else {
            attend_to_batches();
        }
        for (int q = 0; q < count_; ++q) {
            for_parts(attention_.value_length, [&](auto part) {
                part.store(queries_[q].weighted, totals_[q * value_vectors_ + part.at / width]);
            });
        }
    }

private:
    template <class Body>
    void for_query_steps(Body body) const {
        for (int q = 0; q < count_; q += step_queries)
            with_count<step_queries>(count_ - q, [&](auto n) { body(q, n); });
    }

    /// Multiplies some rows of a head with a vector for each query.
    void multiply(const HeadRows& head, const int32_t* rows, int count, int64_t ahead, float* widened,
                  const F32* vectors, float* results, int64_t stride) const {
        with_rows(head, rows, count, ahead, widened, [&](const Batch& batch, auto format) {
            for_query_steps([&](int q, auto n) {
                score<decltype(format), n>(batch, vectors + q * (batch.length / width), results + q * stride, stride);
            });
        });
    }

    void attend_to_batches() {
        const HeadRows& keys = attention_.keys;
        const auto* const mask = reinterpret_cast<const uint16_t*>(queries_[0].mask);
        int32_t rows[batch_keys];
        uint16_t biases[batch_keys] = {};
        float scores[max_group][batch_keys];
        float decays[max_group];
        int64_t next = attention_.first_key;
        const int64_t keys_to_values = attention_.values.data - keys.data;
        bool first_batch = true;
        while (const int found = find_keys(mask, next, attention_.end_key, rows, biases)) {
            for (int i = 0; attention_.key_rows != nullptr && i < found; ++i)
                rows[i] = static_cast<int32_t>(row_of_key(attention_, rows[i]));
            // Each pass fetches the rows of the next, which lie too far apart for the hardware to foresee.
            for (int i = 0; i < found && first_batch; ++i) fetch_row(keys, keys.data + rows[i] * keys.stride);
            first_batch = false;
            multiply(keys, rows, found, keys_to_values, spare_, scaled_, scores[0], batch_keys);
            for (int q = 0; q < count_; ++q) {
                decays[q] = weights_from_scores<AsF16>(attention_, queries_[q],
                                                       reinterpret_cast<const std::byte*>(biases), found, scores[q]);
            }
            with_rows(attention_.values, rows, found, batch_keys * keys.stride - keys_to_values, spare_,
                      [&](const Batch& batch, auto format) { weigh_batch<decltype(format)>(batch, scores, decays); });
        }
    }

    template <class Format>
    void weigh_batch(const Batch& values, const float (*weights)[batch_keys], const float* decays) {
        for_query_steps([&](int q, auto n) {
            F32* const own = totals_ + q * value_vectors_;
            int64_t v = 0;
            for (; v + step_vectors <= value_vectors_; v += step_vectors) {
                weigh<Format, n, step_vectors>(values, v, weights + q, decays + q, own);
            }
            for (; v < value_vectors_; ++v) weigh<Format, n, 1>(values, v, weights + q, decays + q, own);
        });
    }

    /// With transposed values, the weighted sums are dot products too: of the weights with a piece of each row.
    void attend_to_runs() {
        const std::byte* const mask = queries_[0].mask;
        float* const scores = spare_;
        float* const widened = scores + max_group * run_keys;
        for (int64_t key = attention_.first_key; key < attention_.end_key; key += run_keys) {
            const Visible run = visible_keys<run_keys>(attention_, &mask, mask != nullptr ? 1 : 0, key);
            if (run.count == 0) continue;
            const int64_t stride = round_up(run.count, width);
            for_batches(run.first, run.count, [&](const int32_t* rows, int count, int64_t at) {
                multiply(attention_.keys, rows, count, batch_keys * attention_.keys.stride, widened, scaled_,
                         scores + at, stride);
            });

            float biases[run_keys] = {};
            if (run.biased) {
                with_mask_format(attention_, [&]<class Format>(Format) {
                    const std::byte* const entries = mask + run.first * (sizeof(typename Format::Packed) / width);
                    for_parts(run.count,
                              [&](auto part) { store(biases + part.at, part.template load<Format>(entries)); });
                });
            }
            float decays[max_group];
            for (int q = 0; q < count_; ++q) {
                decays[q] =
                    weights_from_scores<AsF32>(attention_, queries_[q], reinterpret_cast<const std::byte*>(biases),
                                               run.count, scores + q * stride);
            }

            const HeadRows values = values_of(attention_, run);
            for_batches(0, attention_.value_length, [&](const int32_t* rows, int count, int64_t at) {
                float sums[max_group][batch_keys];
                multiply(values, rows, count, 8 * values.stride, widened, reinterpret_cast<const F32*>(scores), sums[0],
                         batch_keys);
                for (int q = 0; q < count_; ++q) {
                    F32* const own = totals_ + q * value_vectors_ + at / width;
                    for (int v = 0; v * width < count; ++v)
                        own[v] = fma(own[v], splat(decays[q]), load(sums[q] + v * width));
                }
            });
        }
    }

    /// Calls `body(rows, count, position)` for each batch of `count` consecutive rows.
    template <class Body>
    static void for_batches(int64_t first, int64_t count, Body body) {
        for (int64_t at = 0; at < count; at += batch_keys) {
            int32_t rows[batch_keys];
            for (int i = 0; i < batch_keys; ++i) rows[i] = static_cast<int32_t>(first + at + i);
            body(rows, static_cast<int>(smaller(batch_keys, count - at)), at);
        }
    }

    const Attention& attention_;
    Query* const queries_;
    const int count_;
    const int64_t key_vectors_;
    const int64_t value_vectors_;
    F32* const scaled_;
    F32* const totals_;
    /// The rest of the workspace.
    float* const spare_;
};

}  // namespace

int64_t group_workspace_bytes(int64_t key_length, int64_t value_length, bool transposed_values) {
    const int64_t lengths = round_up(key_length, width) + round_up(value_length, width);
    return (lengths + (transposed_values ? run_keys : 0)) * (max_group + batch_keys) * 4;
}

int32_t largest_row(const int32_t* key_rows, int64_t count) {
    I32 largest{};
    for_parts(count, [&](auto part) { largest = max(as<I32>(part.load(key_rows)), largest); });
    return reduce_runs<width>(largest, Larger{})[0];
}

void attend_group(const Attention& attention, Query* queries, int count, std::byte* workspace) {
    GroupAttention(attention, queries, count, workspace).run();
}

}  // namespace tenon::cpu::TENON_ISA
