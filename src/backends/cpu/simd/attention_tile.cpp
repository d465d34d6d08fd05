// Attention for many queries. Each vector element is a query, so both products broadcast single elements of keys
// and values as they lie, and the softmax needs no horizontal step.

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/scores.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

constexpr int max_vectors = 3;
/// Keys, or elements of the values, that one pass of a product covers.
constexpr int step = many_registers ? 8 : 4;
/// Keys whose scores are held at once: few enough that all the work stays in the first-level cache.
constexpr int batch_keys = 32;

/// sums[i] += factors[i * across + k * along] * vectors[k], for k below `depth`.
template <int Vectors>
void multiply(const float* factors, int64_t across, int64_t along, const F32 (*vectors)[Vectors], int64_t depth,
              F32 (&sums)[step][Vectors]) {
    for (int64_t k = 0; k < depth; ++k, factors += along) {
        unroll<step>([&](auto i) {
            const F32 factor = splat(factors[i * across]);
            unroll<Vectors>([&](auto v) { sums[i][v] = fma(factor, vectors[k][v], sums[i][v]); });
        });
    }
}

template <int Vectors>
class TileAttention {
public:
    TileAttention(const Attention& attention, Query* queries, int count, std::byte* workspace)
        : attention_(attention),
          queries_(queries),
          count_(count),
          key_length_(round_up(attention.keys.length, width)),
          value_length_(round_up(attention.value_length, width)),
          scaled_(reinterpret_cast<Row*>(workspace)),
          totals_(scaled_ + key_length_),
          scores_(totals_ + value_length_),
          widened_(reinterpret_cast<float*>(scores_ + batch_keys)) {}

    bool run() {
        load_queries();
        for (int64_t key = attention_.first_key; key < attention_.end_key; key += batch_keys) {
            const Visible visible = visible_keys<batch_keys>(attention_, masks_, mask_count_, key);
            if (visible.count == 0) continue;
            widen_rows_of(attention_.keys, key_length_, visible);
            score(visible.count);
            if (visible.biased) with_mask_format(attention_, [&](auto format) { add_mask<decltype(format)>(visible); });
            weights_from_scores(visible.count);
            if (attention_.transposed_values) {
                const HeadRows values = values_of(attention_, visible);
                widen(values, attention_.value_length, batch_keys, 2 * values.bytes, [](int64_t i) { return i; });
                weigh<true>(visible.count);
            } else {
                widen_rows_of(attention_.values, value_length_, visible);
                weigh<false>(visible.count);
            }
        }
        return store_results();
    }

private:
    using Row = F32[Vectors];

    /// Spare elements repeat the last query.
    const Query& query(int vector, int element) const {
        return queries_[smaller(vector * width + element, count_ - 1)];
    }

    [[gnu::flatten]] void load_queries() {
        for (int v = 0; v < Vectors; ++v) {
            for_parts(attention_.keys.length, [&](auto part) {
                F32 square[width];
                unroll<width>([&](auto i) { square[i] = part.load(query(v, i).row) * query_factor(attention_); });
                transpose(square);
                unroll<width>([&](auto i) { scaled_[part.at + i][v] = square[i]; });
            });
            for (int i = 0; i < width; ++i) slopes_[v][i] = query(v, i).slope;
            for (int64_t i = 0; i < value_length_; ++i) totals_[i][v] = F32{};
            largest_[v] = splat(-infinity);
            sums_[v] = F32{};
        }
        for (int q = 0; q < count_ && queries_[0].mask != nullptr; ++q) {
            if (q == 0 || queries_[q].mask != queries_[q - 1].mask) masks_[mask_count_++] = queries_[q].mask;
        }
    }

    void widen_rows_of(const HeadRows& head, int64_t length, const Visible& keys) {
        widen(head, keys.count, length, batch_keys * head.stride,
              [&](int64_t i) { return row_of_key(attention_, keys.first + i); });
    }

    /// Makes rows of `length` floats from the head's rows `row_of(i)`, and fetches what lies `ahead` bytes after each.
    template <class RowOf>
    [[gnu::flatten]] void widen(const HeadRows& head, int64_t rows, int64_t length, int64_t ahead, RowOf row_of) {
        for (int64_t i = 0; i < rows; ++i) {
            const std::byte* const source = head.data + row_of(i) * head.stride;
            float* const row = widened_ + i * length;
            if (head.type == Type::f16) {
                for_parts(head.length, [&](auto part) {
                    prefetch(source + ahead + 2 * part.at);
                    store(row + part.at, part.template load<AsF16>(source));
                });
            } else {
                store(row + length - width, F32{});
                head.widen(source, row, head.length);
            }
        }
        for (int64_t at = rows * length; at < round_up(rows, step) * length; at += width) store(widened_ + at, F32{});
    }

    [[gnu::flatten, gnu::noinline]] void score(int count) {
        for (int key = 0; key < count; key += step) {
            F32 sums[step][Vectors] = {};
            multiply(widened_ + key * key_length_, key_length_, 1, scaled_, attention_.keys.length, sums);
            Row* const out = scores_ + key;
            unroll<step>([&](auto i) { unroll<Vectors>([&](auto v) { out[i][v] = sums[i][v]; }); });
        }
        if (attention_.softcap == 0) return;
        for (int key = 0; key < count; ++key) {
            for (F32& scores : scores_[key]) scores = cap_scores(attention_, scores);
        }
    }

    template <class Format>
    [[gnu::flatten]] void add_mask(const Visible& visible) {
        for (int v = 0; v < Vectors; ++v) {
            for_parts(visible.count, [&](auto part) {
                F32 square[width];
                unroll<width>([&](auto i) {
                    square[i] = part.template load<Format>(query(v, i).mask +
                                                           visible.first * (sizeof(typename Format::Packed) / width));
                });
                transpose(square);
                unroll<width>([&](auto i) {
                    F32& scores = scores_[part.at + i][v];
                    scores = square[i] == -infinity ? square[i] : fma(square[i], slopes_[v], scores);
                });
            });
        }
    }

    [[gnu::flatten]] void weights_from_scores(int count) {
        Row* const scores = scores_;
        const float headroom = attention_.headroom;
        F32 largest[Vectors];
        F32 shifts[Vectors];
        F32 sums[Vectors];
        unroll<Vectors>([&](auto v) { largest[v] = largest_[v]; });
        for (int key = 0; key < count; ++key) {
            unroll<Vectors>([&](auto v) { largest[v] = max(scores[key][v], largest[v]); });
        }
        unroll<Vectors>([&](auto v) {
            shifts[v] = shift_for(largest[v]);
            decays_[v] = weight_of(largest_[v], shifts[v]);
            largest_[v] = largest[v];
            sums[v] = F32{};
        });
        for (int key = 0; key < count; ++key) {
            unroll<Vectors>(
                [&](auto v) { sums[v] += scores[key][v] = weight_of(scores[key][v], shifts[v], headroom); });
        }
        unroll<Vectors>([&](auto v) { sums_[v] = fma(sums_[v], decays_[v], sums[v]); });
    }

    template <bool Transposed>
    [[gnu::flatten, gnu::noinline]] void weigh(int count) {
        for (int64_t element = 0; element < attention_.value_length; element += step) {
            Row* const totals = totals_ + element;
            F32 sums[step][Vectors];
            unroll<step>([&](auto i) { unroll<Vectors>([&](auto v) { sums[i][v] = totals[i][v] * decays_[v]; }); });
            if constexpr (Transposed) {
                multiply(widened_ + element * batch_keys, batch_keys, 1, scores_, count, sums);
            } else {
                multiply(widened_ + element, 1, value_length_, scores_, count, sums);
            }
            unroll<step>([&](auto i) { unroll<Vectors>([&](auto v) { totals[i][v] = sums[i][v]; }); });
        }
    }

    [[gnu::flatten]] bool store_results() {
        I32 not_finite{};
        for (int v = 0; v < Vectors; ++v) {
            Query* const queries = queries_ + v * width;
            const int64_t count = smaller(width, count_ - v * width);
            for_parts(attention_.value_length, [&](auto part) {
                F32 square[width];
                unroll<width>([&](auto i) {
                    square[i] = totals_[part.at + i][v];
                    not_finite |= (as<I32>(square[i]) & 0x7f800000) == 0x7f800000;
                });
                transpose(square);
                unroll<width>([&](auto i) {
                    if (i < count) part.store(queries[i].weighted, square[i]);
                });
            });
            for (int i = 0; i < count; ++i) {
                queries[i].max = largest_[v][i];
                queries[i].sum = sums_[v][i];
            }
        }
        return !any_bit(not_finite);
    }

    const Attention attention_;
    Query* const queries_;
    const int count_;
    const int64_t key_length_;
    const int64_t value_length_;
    /// These three have a Row for each element of a query, each element of a result, and each key of the batch.
    Row* const scaled_;
    Row* const totals_;
    Row* const scores_;
    /// The batch's keys, and later its values.
    float* const widened_;

    Row slopes_;
    Row largest_;
    Row sums_;
    Row decays_;
    /// The queries' mask rows, without repeats.
    const std::byte* masks_[Vectors * width];
    int mask_count_ = 0;
};

}  // namespace

const int tile_queries = max_vectors * width;
static_assert(max_vectors * width <= max_tile_queries);

int64_t tile_workspace_bytes(int64_t key_length, int64_t value_length) {
    const int64_t lengths = round_up(key_length, width) + round_up(value_length, width);
    return (lengths + batch_keys) * max_vectors * vector_bytes + batch_keys * lengths * 4;
}

bool attend_tile(const Attention& attention, Query* queries, int count, std::byte* workspace) {
    bool finite = true;
    with_count<max_vectors>(divide_up(count, width), [&](auto vectors) {
        finite = TileAttention<vectors>(attention, queries, count, workspace).run();
    });
    return finite;
}

}  // namespace tenon::cpu::TENON_ISA
