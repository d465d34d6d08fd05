// Attention for many queries. Each vector element is a query, so both products broadcast single elements of keys
// and values as they lie, and the softmax needs no horizontal step.

#include "backends/cpu/simd/butterfly.h"
#include "backends/cpu/simd/bytes.h"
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

/// sums[i] += factors[i * across + k * along] * vectors[k], for each `Every`-th k from `first` to `end`.
template <int Every, int Vectors>
void multiply(const float* factors, int64_t across, int64_t along, const F32 (*vectors)[Vectors], int64_t first,
              int64_t end, F32 (&sums)[step][Vectors]) {
    factors += first * along;
    for (int64_t k = first; k < end; k += Every, factors += Every * along) {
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
          joined_(totals_ + value_length_),
          scores_(joined_ + value_length_),
          widened_(reinterpret_cast<float*>(scores_ + batch_keys)) {}

    bool run() {
        load_queries();
        for (int64_t span = attention_.first_span; span < attention_.end_span; ++span) {
            const KeyRange range = start_span(span);
            if (range.first >= range.end) break;
            for (int64_t key = range.first; key < range.end; key += batch_keys) attend_to_batch(key, range.end);
            join_span();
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
            for (int64_t i = 0; i < value_length_; ++i) totals_[i][v] = joined_[i][v] = F32{};
            joined_references_[v] = splat(lowest_reference);
            joined_sums_[v] = F32{};
        }
        for (int q = 0; q < count_; ++q) {
            if (!has_new_mask(q)) continue;
            finders_[q] = SpanFinder(attention_, queries_[q].mask);
            if (queries_[q].mask != nullptr) masks_[mask_count_++] = queries_[q].mask;
        }
    }

    bool has_new_mask(int q) const { return q == 0 || (q < count_ && queries_[q].mask != queries_[q - 1].mask); }

    /// Finds each query's keys, and returns a range that has them all.
    KeyRange start_span(int64_t span) {
        KeyRange all{attention_.key_count, 0};
        KeyRange own{};
        for (int q = 0; q < Vectors * width; ++q) {
            if (has_new_mask(q)) own = finders_[q].take(attention_, span_length(span));
            first_keys_[q / width][q % width] = static_cast<int32_t>(own.first);
            end_keys_[q / width][q % width] = static_cast<int32_t>(own.end);
            if (own.first < own.end) all = {smaller(all.first, own.first), max(all.end, own.end)};
        }
        unroll<Vectors>([&](auto v) {
            references_[v] = splat(lowest_reference);
            sums_[v] = F32{};
        });
        return all;
    }

    [[gnu::flatten]] void join_span() {
        for (int v = 0; v < Vectors; ++v) {
            const SpanJoin join(joined_references_[v], references_[v]);
            joined_references_[v] = join.reference;
            joined_sums_[v] = join(joined_sums_[v], sums_[v]);
            for (int64_t i = 0; i < value_length_; ++i) {
                joined_[i][v] = join(joined_[i][v], totals_[i][v]);
                totals_[i][v] = F32{};
            }
        }
    }

    /// The queries whose spans have keys between those two.
    I32 reaching(int v, int64_t first, int64_t last) const {
        return (first_keys_[v] <= static_cast<int32_t>(last)) & (end_keys_[v] > static_cast<int32_t>(first));
    }

    void attend_to_batch(int64_t first, int64_t end) {
        const int64_t last = smaller(first + batch_keys, end) - 1;
        I32 any_within{};
        I32 any_outside{};
        unroll<Vectors>([&](auto v) {
            any_within |= reaching(v, first, last);
            any_outside |= ~reaching(v, last, first);
        });
        if (!any_bit(any_within)) return;
        const Visible visible = visible_keys<batch_keys>(attention_, masks_, mask_count_, first, end);
        if (visible.count == 0) return;

        widen_rows_of(attention_.keys, key_length_, visible);
        score(visible.count);
        if (visible.biased) with_mask_format(attention_, [&](auto format) { add_mask<decltype(format)>(visible); });
        if (any_bit(any_outside)) hide_other_spans(visible);

        if (attention_.transposed_values) {
            const HeadRows values = values_of(attention_, visible);
            widen(values, attention_.value_length, batch_keys, 2 * values.bytes, [](int64_t i) { return i; });
        } else {
            widen_rows_of(attention_.values, value_length_, visible);
        }
        for (int key = 0; key < visible.count;) {
            const int stop = weights_from_scores(key, visible.count);
            attention_.transposed_values ? weigh<true>(key, stop) : weigh<false>(key, stop);
            key = stop;
        }
    }

    void hide_other_spans(const Visible& visible) {
        for (int i = 0; i < visible.count; ++i) {
            const int64_t key = visible.first + i;
            unroll<Vectors>([&](auto v) { scores_[i][v] = reaching(v, key, key) ? scores_[i][v] : splat(-infinity); });
        }
    }

    void widen_rows_of(const HeadRows& head, int64_t length, const Visible& keys) {
        widen(head, keys.count, length, batch_keys * head.stride,
              [&](int64_t i) { return row_of_key(attention_, keys.first + i); });
    }

    /// Makes rows of `length` floats from the head's rows `row_of(i)`, and fetches what lies `ahead` bytes after each.
    template <class RowOf>
    [[gnu::flatten]] void widen(const HeadRows head, int64_t rows, int64_t length, int64_t ahead, RowOf row_of) {
        for (int64_t i = 0; i < rows; ++i) {
            const std::byte* const source = head.data + row_of(i) * head.stride;
            float* const row = widened_ + i * length;
            if (head.type == Type::f16) {
                int64_t at = 0;
                for (; at + 32 <= head.length; at += 32) {
                    prefetch(source + ahead + 2 * at);
                    unroll<32 / width>([&](auto v) {
                        store(row + at + v * width, Part<true>{at + v * width, width}.load<AsF16>(source));
                    });
                }
                if (at < head.length) prefetch(source + ahead + 2 * at);
                for_parts(at, head.length, [&](auto part) { store(row + part.at, part.template load<AsF16>(source)); });
            } else {
                store(row + length - width, F32{});
                head.widen(source, row, head.length);
            }
        }
        for (int64_t at = rows * length; at < round_up(rows, step) * length; at += width) store(widened_ + at, F32{});
    }

    [[gnu::flatten, gnu::noinline]] void score(int count) {
        for (int key = 0; key < count; key += step) {
            Row* const out = scores_ + key;
            Row second_pair[step];
#pragma GCC unroll 4
            for (int turn = 0; turn < 4; ++turn) {
                F32 sums[step][Vectors] = {};
                multiply<4>(widened_ + key * key_length_, key_length_, 1, scaled_, partial_sum_in_turn(turn),
                            attention_.keys.length, sums);
                unroll<step * Vectors>([&](auto i) {
                    const F32 sum = sums[i / Vectors][i % Vectors];
                    F32& first = out[i / Vectors][i % Vectors];
                    F32& second = second_pair[i / Vectors][i % Vectors];
                    if (turn == 2) {
                        second = sum;
                    } else {
                        first = turn == 0 ? sum : turn == 1 ? first + sum : first + (second + sum);
                    }
                });
                keep_in_memory(second_pair);
            }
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

    /// Raises the references to the scores of key `first` where they must, and turns scores into weights up to the next
    /// key that raises one. Returns that key, or `end`.
    [[gnu::flatten]] int weights_from_scores(int first, int end) {
        Row* const scores = scores_;
        const float headroom = attention_.headroom;
        const float slack = attention_.slack;
        F32 references[Vectors];
        F32 sums[Vectors];
        unroll<Vectors>([&](auto v) {
            references[v] = scores[first][v] - references_[v] > slack ? scores[first][v] : references_[v];
            decays_[v] = weight_of(references_[v], references[v]);
            references_[v] = references[v];
            sums[v] = sums_[v] * decays_[v];
        });
        int key = first;
        const auto take = [&]<int Keys>(Index<Keys>) {
            for (; key + Keys <= end; key += Keys) {
                F32 weights[Keys * Vectors];
                unroll<Keys * Vectors>(
                    [&](auto i) { weights[i] = scores[key + i / Vectors][i % Vectors] - references[i % Vectors]; });
                // A NaN may hide another query's rise, but then the whole tile is done again.
                F32 rise = weights[0];
                unroll<Keys * Vectors - 1>([&](auto i) { rise = max(rise, weights[i + 1]); });
                if (any_bit(rise > slack)) break;
                to_weights(weights, headroom);
                unroll<Keys * Vectors>(
                    [&](auto i) { sums[i % Vectors] += scores[key + i / Vectors][i % Vectors] = weights[i]; });
            }
        };
        take(Index<6 / Vectors>{});
        take(Index<1>{});
        unroll<Vectors>([&](auto v) { sums_[v] = sums[v]; });
        return key;
    }

    template <bool Transposed>
    [[gnu::flatten, gnu::noinline]] void weigh(int first, int end) {
        for (int64_t element = 0; element < attention_.value_length; element += step) {
            Row* const totals = totals_ + element;
            F32 sums[step][Vectors];
            unroll<step>([&](auto i) { unroll<Vectors>([&](auto v) { sums[i][v] = totals[i][v] * decays_[v]; }); });
            if constexpr (Transposed) {
                multiply<1>(widened_ + element * batch_keys, batch_keys, 1, scores_, first, end, sums);
            } else {
                multiply<1>(widened_ + element, 1, value_length_, scores_, first, end, sums);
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
                    square[i] = joined_[part.at + i][v];
                    not_finite |= is_not_finite(square[i]);
                });
                transpose(square);
                unroll<width>([&](auto i) {
                    if (i < count) part.store(queries[i].weighted, square[i]);
                });
            });
            for (int i = 0; i < count; ++i) {
                queries[i].reference = joined_references_[v][i];
                queries[i].sum = joined_sums_[v][i];
            }
        }
        return !any_bit(not_finite);
    }

    const Attention attention_;
    Query* const queries_;
    const int count_;
    const int64_t key_length_;
    const int64_t value_length_;
    /// A Row for each element of a query.
    Row* const scaled_;
    /// A Row for each element of a result: over this span, and over those before it.
    Row* const totals_;
    Row* const joined_;
    /// A Row for each key of the batch.
    Row* const scores_;
    /// The batch's keys, and later its values.
    float* const widened_;

    Row slopes_;
    Row references_;
    Row sums_;
    Row decays_;
    Row joined_references_;
    Row joined_sums_;
    I32 first_keys_[Vectors];
    I32 end_keys_[Vectors];
    SpanFinder finders_[Vectors * width];
    /// The queries' mask rows, without repeats.
    const std::byte* masks_[Vectors * width];
    int mask_count_ = 0;
};

}  // namespace

const int tile_queries = max_vectors * width;
static_assert(max_vectors * width <= max_tile_queries);

int64_t tile_workspace_bytes(int64_t key_length, int64_t value_length) {
    const int64_t lengths = round_up(key_length, width) + round_up(value_length, width);
    return (lengths + round_up(value_length, width) + batch_keys) * max_vectors * vector_bytes +
           batch_keys * lengths * 4;
}

bool attend_tile(const Attention& attention, Query* queries, int count, std::byte* workspace) {
    bool finite = true;
    with_count<max_vectors>(divide_up(count, width), [&](auto vectors) {
        finite = TileAttention<vectors>(attention, queries, count, workspace).run();
    });
    return finite;
}

}  // namespace tenon::cpu::TENON_ISA
