// Attention for the heads of one token. Each key and value is read once for all the heads that share it. In the product
// with the keys a vector has a lane for each query; in that with the values its elements run along a head.

#include "backends/cpu/simd/bytes.h"
#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/scores.h"
#include "base/arithmetic.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Keys whose scores are held at once.
constexpr int batch_keys = 64;
/// Keys that are widened and scored together.
constexpr int step_keys = many_registers ? 8 : 4;
constexpr int step_queries = 4;
/// The vectors of a value that so many queries take at once.
constexpr int step_vectors(int queries) {
    return many_registers || queries <= 2 ? 4 : 6 - queries;
}
/// Keys are fetched a batch ahead, and again when they are this near, since a busy core drops some requests.
[[maybe_unused]] constexpr int near_keys = 16;

/// A float for each key of a batch, and room for a vector that starts at the last.
using KeyFloats = float[batch_keys + width];

/// Unmasked keys, with their entries in the mask.
struct Batch {
    int32_t keys[batch_keys];
    KeyFloats biases;
    int count;
};

/// Lists the next unmasked keys from `next` on. `mask` may be null.
template <class Format>
[[gnu::flatten]] void find_keys(const std::byte* mask, int64_t& next, int64_t end, Batch& batch) {
    int count = 0;
    while (next < end && count < batch_keys) {
        const Part<false> part{next, smaller(smaller(width, end - next), batch_keys - count)};
        const F32 biases = mask == nullptr       ? F32{}
                           : part.count == width ? Part<true>{next, width}.load<Format>(mask)
                                                 : part.load<Format>(mask);
        const int seen = count_true(part.within(biases, -infinity) != -infinity);
        if (seen == width) {
            store(batch.biases + count, biases);
            store(batch.keys + count, generate<I32>([](int i) { return i; }) + static_cast<int32_t>(next));
            count += width;
        }
        for (int i = 0; seen % width != 0 && i < part.count; ++i) {
            batch.biases[count] = biases[i];
            batch.keys[count] = static_cast<int32_t>(next + i);
            count += biases[i] != -infinity ? 1 : 0;
        }
        next += part.count;
    }
    batch.count = count;
}

void fetch_row(const HeadRows& head, const std::byte* row) {
    for (int64_t at = 0; at < head.bytes; at += 64) prefetch(row + at);
}

/// The dot products of `step_keys` keys with `Blocks` vectors of queries. `keys` has a vector of each key in turn.
template <int Blocks>
void score(const F32 (*keys)[step_keys], const F32* queries, int64_t vectors, KeyFloats* scores, int first) {
    F32 sums[Blocks][step_keys] = {};
    for (int64_t v = 0; v < vectors; ++v) {
        unroll<lanes>([&](auto lane) {
            unroll<step_keys>([&](auto key) {
                const auto four =
                    as<F32>(gather_lanes(reinterpret_cast<const Lane*>(&keys[v][key]) + lane, [](int) { return 0; }));
                unroll<Blocks>(
                    [&](auto b) { sums[b][key] = fma(four, queries[(b * vectors + v) * lanes + lane], sums[b][key]); });
            });
        });
    }
    unroll<Blocks>([&](auto b) {
        unroll<step_keys / 4>([&](auto quad) {
            const F32 folded = fold_within_lanes(sums[b] + 4 * quad, Plus{});
            unroll<lanes>([&](auto q) {
                store(scores[b * lanes + q] + first + 4 * quad,
                      __builtin_shufflevector(folded, folded, 4 * q, 4 * q + 1, 4 * q + 2, 4 * q + 3));
            });
        });
    });
}

#if defined(__AVX2__) && !defined(__AVX512F__)
/// `score` straight from four F16 rows of whole vectors, for `Queries` queries from an even one. Here a vector has a
/// lane for each of two keys, which takes no spare query and no trip through memory.
template <int Queries>
void score_halves(const std::byte* const* rows, const F32* queries, int64_t vectors, KeyFloats* scores, int first) {
    F32 sums[round_up(Queries, 2) * 2] = {};
    for (int64_t v = 0; v < vectors; ++v) {
        F32 keys[2][2];
        unroll<2>([&](auto pair) {
            const auto even = load<__m128i>(rows[pair] + 16 * v);
            const auto odd = load<__m128i>(rows[pair + 2] + 16 * v);
            keys[0][pair] = _mm256_cvtph_ps(_mm_unpacklo_epi64(even, odd));
            keys[1][pair] = _mm256_cvtph_ps(_mm_unpackhi_epi64(even, odd));
        });
        unroll<2>([&](auto half) {
            unroll<Queries>([&](auto q) {
                const Lane* const own = reinterpret_cast<const Lane*>(queries + (q / 2 * vectors + v) * 2 + half);
                const auto four = as<F32>(gather_lanes(own + q % 2, [](int) { return 0; }));
                unroll<2>([&](auto pair) { sums[2 * q + pair] = fma(keys[half][pair], four, sums[2 * q + pair]); });
            });
        });
    }
    unroll<divide_up(Queries, 2)>([&](auto b) {
        const F32 folded = fold_within_lanes(sums + 4 * b, Plus{});
        store(scores[2 * b] + first, __builtin_shufflevector(folded, folded, 0, 1, 4, 5));
        store(scores[2 * b + 1] + first, __builtin_shufflevector(folded, folded, 2, 3, 6, 7));
    });
}
#endif

/// The values of a batch, as rows of whole vectors.
struct ValueRows {
    const std::byte* rows[batch_keys];
    /// From each row to one that will be needed soon.
    int64_t ahead;
};

/// Adds the weighted values of some keys to vectors `first` and on of each query's totals, which are `stride` apart.
/// With the first vector, it also adds the weights to `sums`.
template <class Format, int Queries, int Vectors>
[[gnu::flatten, gnu::noinline]] void weigh(const ValueRows& values, int first_key, int end_key, int64_t first,
                                           const KeyFloats* weights, F32* totals, int64_t stride, float* sums) {
    constexpr int bytes = sizeof(typename Format::Packed);
    F32 weighted[Queries][Vectors];
    float added[Queries];
    unroll<Queries>([&](auto q) {
        unroll<Vectors>([&](auto v) { weighted[q][v] = totals[q * stride + first + v]; });
        added[q] = sums[q];
    });
    const auto pass = [&, ahead = values.ahead](auto adds_weights) {
        for (int key = first_key; key < end_key; ++key) {
            const std::byte* const row = values.rows[key] + first * bytes;
            unroll<divide_up(Vectors * bytes, 64)>([&](auto line) { prefetch(row + ahead + 64 * line); });
            F32 each[Queries];
            unroll<Queries>([&](auto q) {
                each[q] = splat(weights[q][key]);
                if (adds_weights) added[q] += each[q][0];
            });
            unroll<Vectors>([&](auto v) {
                const F32 value = Part<true>{v * width, width}.load<Format>(row);
                unroll<Queries>([&](auto q) { weighted[q][v] = fma(value, each[q], weighted[q][v]); });
            });
        }
    };
    first == 0 ? pass(std::true_type{}) : pass(std::false_type{});
    unroll<Queries>([&](auto q) {
        unroll<Vectors>([&](auto v) { totals[q * stride + first + v] = weighted[q][v]; });
        sums[q] = added[q];
    });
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
          totals_(scaled_ + round_up(count, lanes) * key_vectors_),
          spare_(totals_ + count * value_vectors_) {}

    bool run() {
        load_queries();
        SpanFinder finder(attention_, queries_[0].mask);
        for (int64_t span = attention_.first_span; span < attention_.end_span; ++span) {
            const KeyRange range = finder.take(attention_, span_length(span));
            if (range.first == range.end) break;
            attend_to_span(range);
        }
        I32 not_finite{};
        for (int q = 0; q < count_; ++q) {
            for_parts(attention_.value_length,
                      [&](auto part) { not_finite |= is_not_finite(part.load(queries_[q].weighted)); });
        }
        return !any_bit(not_finite);
    }

private:
    /// Each `lanes` queries become a vector for every four of their elements. Spare lanes repeat the last query.
    [[gnu::flatten]] void load_queries() {
        for (int q = 0; q < round_up(count_, lanes); ++q) {
            auto* const own = reinterpret_cast<Lane*>(scaled_ + q / lanes * lanes * key_vectors_) + q % lanes;
            for_parts(attention_.keys.length, [&](auto part) {
                const F32 scaled = part.load(queries_[smaller(q, count_ - 1)].row) * query_factor(attention_);
                unroll<lanes>([&](auto i) {
                    store(own + (part.at / 4 + i) * lanes,
                          __builtin_shufflevector(scaled, scaled, 4 * i, 4 * i + 1, 4 * i + 2, 4 * i + 3));
                });
            });
        }
        for (int q = 0; q < count_; ++q) {
            for_parts(attention_.value_length, [&](auto part) { part.store(queries_[q].weighted, F32{}); });
            queries_[q].reference = lowest_reference;
            queries_[q].sum = 0;
        }
    }

    void attend_to_span(KeyRange range) {
        for (int64_t v = 0; v < count_ * value_vectors_; ++v) totals_[v] = F32{};
        for (int q = 0; q < count_; ++q) {
            references_[q] = lowest_reference;
            sums_[q] = 0;
        }
        for (int64_t next = range.first; next < range.end;) {
            const int64_t first = next;
            // Transposed values are read in one piece from each row.
            const int64_t end = attention_.transposed_values ? smaller(first + batch_keys, range.end) : range.end;
            with_mask_format(attention_,
                             [&]<class Format>(Format) { find_keys<Format>(queries_[0].mask, next, end, batch_); });
            if (batch_.count > 0) attend_to_batch(first == range.first);
        }
        for (int q = 0; q < count_; ++q) {
            auto* const weighted = reinterpret_cast<float*>(totals_ + q * value_vectors_);
            join_span(queries_[q], {nullptr, nullptr, 0, weighted, references_[q], sums_[q]}, attention_.value_length);
        }
    }

    // Each pass fetches the rows of the next, which lie too far apart for the hardware to foresee.
    void attend_to_batch(bool is_first) {
        const HeadRows& keys = attention_.keys;
        const HeadRows& values = attention_.values;
        for (int i = 0; attention_.key_rows != nullptr && i < batch_.count; ++i)
            batch_.keys[i] = static_cast<int32_t>(row_of_key(attention_, batch_.keys[i]));
        for (int i = 0; i < batch_.count && is_first; ++i) fetch_row(keys, keys.data + batch_.keys[i] * keys.stride);
        const int64_t to_next_keys = batch_keys * keys.stride;
        score_batch(attention_.transposed_values ? to_next_keys : values.data - keys.data);

        ValueRows rows;
        rows.ahead = 0;
        if (attention_.transposed_values) {
            transpose_values(rows);
        } else if (values.type == Type::f16 && values.length % width == 0) {
            rows.ahead = keys.data + to_next_keys - values.data;
            for (int i = 0; i < batch_.count; ++i) rows.rows[i] = values.data + batch_.keys[i] * values.stride;
            return weigh_batch<AsF16>(rows);
        } else {
            for (int i = 0; i < batch_.count; ++i) {
                F32* const row = spare_ + i * value_vectors_;
                fetch_row(keys, keys.data + to_next_keys + batch_.keys[i] * keys.stride);
                widen_row(values, values.data + batch_.keys[i] * values.stride, row);
                rows.rows[i] = reinterpret_cast<const std::byte*>(row);
            }
        }
        weigh_batch<AsF32>(rows);
    }

    static void widen_row(const HeadRows& head, const std::byte* row, F32* out) {
        out[(head.length - 1) / width] = F32{};
        head.widen(row, reinterpret_cast<float*>(out), head.length);
    }

    [[gnu::flatten, gnu::noinline]] void score_batch(int64_t ahead) {
        const HeadRows head = attention_.keys;
        const int64_t vectors = key_vectors_;
        auto* const widened = reinterpret_cast<F32(*)[step_keys]>(spare_);
        F32* const one_row = spare_ + step_keys * vectors;
        for (int first = 0; first < batch_.count; first += step_keys) {
            const std::byte* rows[step_keys];
            unroll<step_keys>(
                [&](auto i) { rows[i] = head.data + batch_.keys[smaller(first + i, batch_.count - 1)] * head.stride; });
#if defined(__AVX2__) && !defined(__AVX512F__)
            if (head.type == Type::f16 && head.length % width == 0) {
                for (int64_t at = 0; at < head.bytes; at += 64) {
                    for (const int64_t distance : {near_keys * head.stride, ahead})
                        unroll<step_keys>([&](auto i) { prefetch(rows[i] + at + distance); });
                }
                for (int q = 0; q < count_; q += step_queries) {
                    with_count<step_queries>(count_ - q, [&](auto n) {
                        score_halves<n>(rows, scaled_ + q * vectors, vectors, scores_ + q, first);
                    });
                }
                continue;
            }
#endif
            if (head.type == Type::f16) {
                for_parts(head.length, [&](auto part) {
                    if (part.at % 32 == 0) unroll<step_keys>([&](auto i) { prefetch(rows[i] + ahead + 2 * part.at); });
                    unroll<step_keys>(
                        [&](auto i) { widened[part.at / width][i] = part.template load<AsF16>(rows[i]); });
                });
            } else {
                for (int i = 0; i < step_keys; ++i) {
                    fetch_row(head, rows[i] + ahead);
                    widen_row(head, rows[i], one_row);
                    for (int64_t v = 0; v < vectors; ++v) widened[v][i] = one_row[v];
                }
            }
            for (int q = 0; q < count_; q += 2 * lanes) {
                with_count<2>(divide_up(count_ - q, lanes), [&](auto blocks) {
                    score<blocks>(widened, scaled_ + q * vectors, vectors, scores_ + q, first);
                });
            }
        }
        for (int q = 0; q < count_; ++q) {
            for_parts(batch_.count, [&](auto part) {
                const F32 capped = cap_scores(attention_, part.load(scores_[q]));
                store(scores_[q] + part.at, fma(part.load(batch_.biases), splat(queries_[q].slope), capped));
            });
            store(scores_[q] + batch_.count, splat(-infinity));
        }
    }

    /// Makes rows of the transposed values from the batch's first key to its last.
    [[gnu::flatten, gnu::noinline]] void transpose_values(ValueRows& rows) {
        const int32_t first = batch_.keys[0];
        const HeadRows piece = values_of(attention_, {first, batch_.keys[batch_.count - 1] - first + 1, false});
        F32* const widened = spare_ + batch_keys * value_vectors_;
        for (int64_t v = 0; v < value_vectors_; ++v) {
            const std::byte* sources[width];
            for (int i = 0; i < width; ++i) {
                sources[i] = piece.data + smaller(v * width + i, attention_.value_length - 1) * piece.stride;
                for (int64_t at = 0; at < piece.bytes; at += 64) prefetch<Cache::second>(sources[i] + piece.bytes + at);
                if (piece.type != Type::f16) widen_row(piece, sources[i], widened + i * (batch_keys / width));
            }
            for_parts(piece.length, [&](auto part) {
                F32 square[width];
                if (piece.type == Type::f16) {
                    unroll<width>([&](auto i) { square[i] = part.template load<AsF16>(sources[i]); });
                } else {
                    unroll<width>([&](auto i) { square[i] = widened[(i * batch_keys + part.at) / width]; });
                }
                transpose(square);
                unroll<width>([&](auto i) { spare_[(part.at + i) * value_vectors_ + v] = square[i]; });
            });
        }
        for (int i = 0; i < batch_.count; ++i)
            rows.rows[i] = reinterpret_cast<const std::byte*>(spare_ + (batch_.keys[i] - first) * value_vectors_);
    }

    /// Raises a query's reference to the score of key `first` if it must, and makes weights of the scores up to the
    /// next key that raises it. Returns that key, or `end`.
    [[gnu::flatten]] int weights_from_scores(int q, int first, int end) {
        const float* const scores = scores_[q];
        const float slack = attention_.slack;
        if (scores[first] - references_[q] > slack) {
            const F32 decay = weight_of(splat(references_[q]), splat(scores[first]));
            for (int64_t v = 0; v < value_vectors_; ++v) totals_[q * value_vectors_ + v] *= decay;
            sums_[q] *= decay[0];
            references_[q] = scores[first];
        }
        const F32 reference = splat(references_[q]);
        for (int key = first; key < end; key += width) {
            store(weights_[q] + key, weight_of(load(scores + key), reference, attention_.headroom));
            if (!any_bit(load(scores + key) - reference > slack)) continue;
            while (!(scores[key] - reference[0] > slack)) ++key;
            return static_cast<int>(smaller(key, end));
        }
        return end;
    }

    template <class Format>
    void weigh_batch(const ValueRows& values) {
        for (int q = 0; q < count_; q += step_queries) {
            const auto queries = static_cast<int>(smaller(step_queries, count_ - q));
            for (int first = 0, end = 0; first < batch_.count; first = end) {
                end = batch_.count;
                for (int i = 0; i < queries; ++i) end = weights_from_scores(q + i, first, end);
                with_count<step_queries>(queries, [&]<int Queries>(Index<Queries>) {
                    for (int64_t v = 0; v < value_vectors_; v += step_vectors(Queries)) {
                        with_count<step_vectors(Queries)>(value_vectors_ - v, [&](auto vectors) {
                            weigh<Format, Queries, vectors>(values, first, end, v, weights_ + q,
                                                            totals_ + q * value_vectors_, value_vectors_, sums_ + q);
                        });
                    }
                });
            }
        }
    }

    const Attention& attention_;
    Query* const queries_;
    const int count_;
    const int64_t key_vectors_;
    const int64_t value_vectors_;
    F32* const scaled_;
    /// The weighted values of the span.
    F32* const totals_;
    /// The rest of the workspace.
    F32* const spare_;

    Batch batch_;
    KeyFloats scores_[max_group];
    KeyFloats weights_[max_group];
    float references_[max_group];
    float sums_[max_group];
};

}  // namespace

int64_t group_workspace_bytes(int64_t key_length, int64_t value_length) {
    const int64_t lengths = round_up(key_length, width) + round_up(value_length, width);
    return (lengths * (max_group + batch_keys) + int64_t{width} * batch_keys) * 4;
}

int32_t largest_row(const int32_t* key_rows, int64_t count) {
    I32 largest{};
    for_parts(count, [&](auto part) { largest = max(as<I32>(part.load(key_rows)), largest); });
    return reduce_runs<width>(largest, Larger{})[0];
}

[[gnu::flatten]] void join_span(Query& query, const Query& next, int64_t value_length) {
    const SpanJoin join(splat(query.reference), splat(next.reference));
    query.reference = join.reference[0];
    query.sum = join(splat(query.sum), splat(next.sum))[0];
    for_parts(value_length, [&](auto part) {
        part.store(query.weighted, join(part.load(query.weighted), part.load(next.weighted)));
    });
}

bool attend_group(const Attention& attention, Query* queries, int count, std::byte* workspace) {
    return GroupAttention(attention, queries, count, workspace).run();
}

}  // namespace tenon::cpu::TENON_ISA
