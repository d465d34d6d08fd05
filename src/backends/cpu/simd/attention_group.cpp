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
/// A row that is in the second-level cache is asked for this many keys before its turn.
constexpr int near_keys = 8;

/// A float for each key of a batch, and room for a vector that starts at the last.
using KeyFloats = float[batch_keys + width];

/// Unmasked keys, with their entries in the mask.
struct Batch {
    /// The last is repeated up to a multiple of eight.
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

void fetch_row(int64_t bytes, const std::byte* row) {
    for (int64_t at = 0; at < bytes; at += 64) prefetch(row + at);
}

/// Fetches the rows of a batch for all its heads, in the order in which they lie, at the pace at which others are read.
/// Memory gives half as much again in that order as it does head by head.
class RowFetcher {
public:
    RowFetcher() = default;
    RowFetcher(const HeadRows& first_head, int heads, const Batch& batch, int64_t later_by)
        : rows_(first_head.data + later_by * first_head.stride),
          stride_(first_head.stride),
          bytes_(heads * first_head.bytes),
          key_(batch.keys),
          last_key_(batch.keys + batch.count - 1),
          place_(rows_ + *key_ * stride_),
          end_(place_ + bytes_) {}

    template <int Bytes>
    void advance() {
        unroll<divide_up(Bytes, 64)>([&](auto line) { prefetch(place_ + 64 * line); });
        place_ += Bytes;
        if (place_ < end_) [[likely]]
            return;
        key_ += key_ != last_key_ ? 1 : 0;
        end_ = rows_ + *key_ * stride_ + bytes_;
        place_ = end_ - bytes_;
    }

    void advance(int64_t bytes) {
        for (int64_t at = 0; at < bytes; at += 64) advance<64>();
    }

private:
    const std::byte* rows_;
    int64_t stride_;
    int64_t bytes_;
    const int32_t* key_;
    const int32_t* last_key_;
    const std::byte* place_;
    const std::byte* end_;
};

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

template <class Format>
constexpr int bytes_of_four = sizeof(typename Format::Packed) / lanes;

#if defined(__AVX2__) && !defined(__AVX512F__)
/// `score` straight from F16 or F32 rows of whole vectors, for `Queries` queries from an even one. Here a vector has a
/// lane for each of two keys, which takes no spare query and no trip through memory.
template <class Format, int Queries, int Keys>
[[gnu::flatten, gnu::noinline]] void score_in_place(const HeadRows& head, const Batch& batch, const F32* queries,
                                                    KeyFloats* scores, RowFetcher& upcoming) {
    RowFetcher fetcher = upcoming;
    const int64_t bytes = head.bytes;
    for (int first = 0; first < batch.count; first += Keys) {
        const std::byte* rows[Keys];
        unroll<Keys>([&](auto i) { rows[i] = head.data + batch.keys[first + i] * head.stride; });
        for (int64_t at = 0; at < bytes; at += 64)
            unroll<Keys>([&](auto i) { prefetch(rows[i] + near_keys * head.stride + at); });
        F32 sums[Keys / 4][round_up(Queries, 2) * 2];
        unroll<Keys / 4>([&](auto quad) { unroll<round_up(Queries, 2) * 2>([&](auto i) { sums[quad][i] = F32{}; }); });
        const auto* own = reinterpret_cast<const Lane*>(queries);
        for (int64_t at = 0; at < bytes; at += bytes_of_four<Format>, own += 2) {
            fetcher.advance<bytes_of_four<Format> * Keys>();
            F32 fours[Queries];
            unroll<Queries>([&](auto q) {
                fours[q] = as<F32>(gather_lanes(own + q / 2 * (head.length / 2) + q % 2, [](int) { return 0; }));
            });
            unroll<Keys / 2>([&](auto pair) {
                constexpr int key = pair / 2 * 4 + pair % 2;
                F32 keys;
                if constexpr (std::is_same_v<Format, AsF16>) {
                    const __m128d two = _mm_set_pd(load<double>(rows[key + 2] + at), load<double>(rows[key] + at));
                    keys = _mm256_cvtph_ps(as<__m128i>(two));
                } else {
                    keys = as<F32>(lane_of_each(rows + key, 2, at));
                }
                unroll<Queries>([&](auto q) {
                    F32& sum = sums[pair / 2][2 * q + pair % 2];
                    sum = fma(keys, fours[q], sum);
                });
            });
        }
        unroll<Keys / 4>([&](auto quad) {
            unroll<divide_up(Queries, 2)>([&](auto b) {
                const auto folded = as<U64>(fold_within_lanes(sums[quad] + 4 * b, Plus{}));
                const auto by_query = as<U32>(__builtin_shufflevector(folded, folded, 0, 2, 1, 3));
                store(scores[2 * b] + first + 4 * quad, lane_of<0>(by_query));
                store(scores[2 * b + 1] + first + 4 * quad, lane_of<1>(by_query));
            });
        });
    }
    upcoming = fetcher;
}
#elif defined(__AVX512F__)
/// Four elements in each vector, with a lane for each row.
template <class Format>
void read_eight_of_four(const std::byte* const* rows, int64_t at, F32 (&keys)[2]) {
    if constexpr (std::is_same_v<Format, AsF16>) {
        const auto two_keys = [&](int key) {
            return _mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(rows[key] + at)),
                                           load<__m128i>(rows[key + 2] + at), 1);
        };
        keys[0] = _mm512_cvtph_ps(_mm256_unpacklo_epi64(two_keys(0), two_keys(1)));
        keys[1] = _mm512_cvtph_ps(_mm256_unpackhi_epi64(two_keys(0), two_keys(1)));
    } else {
        const auto two_keys = [&](int key) { return as<U64>(join_halves(rows[key] + at, rows[key + 1] + at)); };
        keys[0] = as<F32>(shuffle(two_keys(0), two_keys(2), [](int i) { return i / 2 * 4 + i % 2; }));
        keys[1] = as<F32>(shuffle(two_keys(0), two_keys(2), [](int i) { return i / 2 * 4 + 2 + i % 2; }));
    }
}

/// `score` straight from F16 or F32 rows of whole vectors, for `Queries` queries from a multiple of four. Here a vector
/// has a lane for each of four keys, which takes no spare query and no trip through memory. `repeated` has room for a
/// vector for each four elements of those queries.
template <class Format, int Queries>
[[gnu::flatten, gnu::noinline]] void score_in_place(const HeadRows& head, const Batch& batch, const F32* queries,
                                                    F32* repeated, KeyFloats* scores, RowFetcher& upcoming) {
    constexpr int quads = 2;
    RowFetcher fetcher = upcoming;
    const int64_t bytes = head.bytes;
    // Once for all keys, since repeating a lane takes a port from the multiplier.
    for (int64_t four = 0; four < head.length / 4; ++four) {
        unroll<Queries>([&](auto q) {
            repeated[four * Queries + q] =
                as<F32>(gather_lanes(reinterpret_cast<const Lane*>(queries + four) + q, [](int) { return 0; }));
        });
    }
    for (int first = 0; first < batch.count; first += 4 * quads) {
        const std::byte* rows[4 * quads];
        unroll<4 * quads>([&](auto i) { rows[i] = head.data + batch.keys[first + i] * head.stride; });
        for (int64_t at = 0; at < bytes; at += 64)
            unroll<4 * quads>([&](auto i) { prefetch(rows[i] + near_keys * head.stride + at); });
        F32 sums[quads][4] = {};
        const F32* own = repeated;
        for (int64_t at = 0; at < bytes; at += 2 * bytes_of_four<Format>, own += 2 * Queries) {
            fetcher.advance<8 * bytes_of_four<Format> * quads>();
            unroll<quads>([&](auto quad) {
                F32 keys[2];
                read_eight_of_four<Format>(rows + 4 * quad, at, keys);
                unroll<2 * Queries>(
                    [&](auto i) { sums[quad][i % Queries] = fma(keys[i / Queries], own[i], sums[quad][i % Queries]); });
            });
        }
        unroll<quads>([&](auto quad) {
            const auto by_query =
                as<U32>(shuffle(fold_within_lanes(sums[quad], Plus{}), [](int i) { return i % 4 * 4 + i / 4; }));
            unroll<Queries>([&](auto q) { store(scores[q] + first + 4 * quad, lane_of<q>(by_query)); });
        });
    }
    upcoming = fetcher;
}
#endif

/// The values of a batch, as rows of whole vectors.
using ValueRows = const std::byte* [batch_keys];

/// Adds the weighted values of some keys to vectors `first` and on of each query's totals, which are `stride` apart.
/// With the first vector, it also adds the weights to `sums`. Values that are read `InPlace` set the pace of fetching.
template <class Format, bool InPlace, int Queries, int Vectors>
[[gnu::flatten, gnu::noinline]] void weigh(const ValueRows& values, int first_key, int end_key, int64_t first,
                                           const KeyFloats* weights, F32* totals, int64_t stride, float* sums,
                                           RowFetcher& upcoming) {
    RowFetcher fetcher = upcoming;
    constexpr int bytes = sizeof(typename Format::Packed);
    F32 weighted[Queries][Vectors];
    float added[Queries];
    unroll<Queries>([&](auto q) {
        unroll<Vectors>([&](auto v) { weighted[q][v] = totals[q * stride + first + v]; });
        added[q] = sums[q];
    });
    const auto pass = [&](auto adds_weights) {
        for (int key = first_key; key < end_key; ++key) {
            const std::byte* const row = values[key] + first * bytes;
            if constexpr (InPlace) fetcher.advance<Vectors * bytes>();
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
    upcoming = fetcher;
}

class GroupAttention {
public:
    GroupAttention(const Attention& attention, Query* queries, int count, std::byte* workspace)
        : attention_(attention),
          queries_(queries),
          count_(count),
          each_(count / attention.heads),
          key_vectors_(divide_up(attention.keys.length, width)),
          value_vectors_(divide_up(attention.value_length, width)),
          scaled_(reinterpret_cast<F32*>(workspace)),
          totals_(scaled_ + attention.heads * round_up(each_, lanes) * key_vectors_),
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
    F32* scaled_of(int head) const { return scaled_ + head * round_up(each_, lanes) * key_vectors_; }

    static HeadRows rows_of(HeadRows first, int head) {
        first.data += head * first.bytes;
        return first;
    }

    /// Each `lanes` queries of a head become a vector for every four of their elements. Spare lanes repeat its last.
    [[gnu::flatten]] void load_queries() {
        for (int slot = 0; slot < attention_.heads * round_up(each_, lanes); ++slot) {
            const int head = slot / round_up(each_, lanes);
            const int q = slot % round_up(each_, lanes);
            const float* const row = queries_[head * each_ + smaller(q, each_ - 1)].row;
            auto* const own = reinterpret_cast<Lane*>(scaled_of(head) + q / lanes * lanes * key_vectors_) + q % lanes;
            for_parts(attention_.keys.length, [&](auto part) {
                const F32 scaled = part.load(row) * query_factor(attention_);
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

    // The pass over the keys fetches the values, and that over the values the next keys.
    void attend_to_batch(bool is_first) {
        const HeadRows& keys = attention_.keys;
        const int heads = attention_.heads;
        for (int i = 0; attention_.key_rows != nullptr && i < batch_.count; ++i)
            batch_.keys[i] = static_cast<int32_t>(row_of_key(attention_, batch_.keys[i]));
        for (int i = batch_.count; i % 8 != 0; ++i) batch_.keys[i] = batch_.keys[i - 1];
        for (int i = 0; i < batch_.count && is_first; ++i)
            fetch_row(heads * keys.bytes, keys.data + batch_.keys[i] * keys.stride);

        const bool transposed = attention_.transposed_values;
        upcoming_ = {transposed ? keys : attention_.values, heads, batch_, transposed ? batch_keys : 0};
        for (int head = 0; head < heads; ++head) score_batch(head);
        upcoming_ = {keys, heads, batch_, batch_keys};
        for (int head = 0; head < heads; ++head) weigh_values(head);
    }

    void weigh_values(int head) {
        const HeadRows values = rows_of(attention_.values, head);
        ValueRows rows;
        if (attention_.transposed_values) {
            transpose_values(rows);
        } else if ((values.type == Type::f16 || values.type == Type::f32) && values.length % width == 0) {
            for (int i = 0; i < batch_.count; ++i) rows[i] = values.data + batch_.keys[i] * values.stride;
            return values.type == Type::f16 ? weigh_batch<AsF16, true>(head, rows)
                                            : weigh_batch<AsF32, true>(head, rows);
        } else {
            for (int i = 0; i < batch_.count; ++i) {
                F32* const row = spare_ + i * value_vectors_;
                upcoming_.advance(attention_.keys.bytes);
                widen_row(values, values.data + batch_.keys[i] * values.stride, row);
                rows[i] = reinterpret_cast<const std::byte*>(row);
            }
        }
        weigh_batch<AsF32, false>(head, rows);
    }

    static void widen_row(const HeadRows& head, const std::byte* row, F32* out) {
        out[(head.length - 1) / width] = F32{};
        head.widen(row, reinterpret_cast<float*>(out), head.length);
    }

    [[gnu::flatten, gnu::noinline]] void score_batch(int head) {
        const HeadRows keys = rows_of(attention_.keys, head);
        const int64_t vectors = key_vectors_;
        const F32* const queries = scaled_of(head);
        KeyFloats* const scores = scores_ + head * each_;
#if defined(__AVX2__)
        const auto score_directly = [&]<class Format>(Format) {
            for (int q = 0; q < each_; q += step_queries) {
                with_count<step_queries>(each_ - q, [&]<int Queries>(Index<Queries>) {
#if defined(__AVX512F__)
                    score_in_place<Format, Queries>(keys, batch_, queries + q * vectors, spare_, scores + q, upcoming_);
#else
                    // As many sums as there are registers for, since each waits for its last product.
                    score_in_place<Format, Queries, (Queries < 4 ? 8 : 4)>(keys, batch_, queries + q * vectors, scores + q,
                                                                 upcoming_);
#endif
                });
            }
            finish_scores(head);
        };
        if (keys.type == Type::f16 && keys.length % width == 0) return score_directly(AsF16{});
        if (keys.type == Type::f32 && keys.length % width == 0) return score_directly(AsF32{});
#endif
        auto* const widened = reinterpret_cast<F32(*)[step_keys]>(spare_);
        F32* const one_row = spare_ + step_keys * vectors;
        for (int first = 0; first < batch_.count; first += step_keys) {
            const std::byte* rows[step_keys];
            unroll<step_keys>([&](auto i) {
                rows[i] = keys.data + batch_.keys[first + i] * keys.stride;
                fetch_row(keys.bytes, rows[i] + near_keys * keys.stride);
            });
            upcoming_.advance(step_keys * keys.bytes);
            if (keys.type == Type::f16) {
                for_parts(keys.length, [&](auto part) {
                    unroll<step_keys>(
                        [&](auto i) { widened[part.at / width][i] = part.template load<AsF16>(rows[i]); });
                });
            } else {
                for (int i = 0; i < step_keys; ++i) {
                    widen_row(keys, rows[i], one_row);
                    for (int64_t v = 0; v < vectors; ++v) widened[v][i] = one_row[v];
                }
            }
            for (int q = 0; q < each_; q += 2 * lanes) {
                with_count<2>(divide_up(each_ - q, lanes), [&](auto blocks) {
                    score<blocks>(widened, queries + q * vectors, vectors, scores + q, first);
                });
            }
        }
        finish_scores(head);
    }

    void finish_scores(int head) {
        for (int q = head * each_; q < (head + 1) * each_; ++q) {
            const F32 slope = splat(queries_[q].slope);
            for_parts(batch_.count, [&](auto part) {
                const F32 capped = cap_scores(attention_, part.load(scores_[q]));
                store(scores_[q] + part.at, fma(part.load(batch_.biases), slope, capped));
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
            rows[i] = reinterpret_cast<const std::byte*>(spare_ + (batch_.keys[i] - first) * value_vectors_);
    }

    /// Raises a query's reference to the score of key `first` if it must, and makes weights of the scores up to the
    /// next key that raises it. Returns that key, or `end`.
    [[gnu::flatten]] int weights_from_scores(int q, int first, int end, float* weights) {
        const float* const scores = scores_[q];
        const float slack = attention_.slack;
        if (scores[first] - references_[q] > slack) {
            const F32 decay = weight_of(splat(references_[q]), splat(scores[first]));
            for (int64_t v = 0; v < value_vectors_; ++v) totals_[q * value_vectors_ + v] *= decay;
            sums_[q] *= decay[0];
            references_[q] = scores[first];
        }
        const F32 reference = splat(references_[q]);
        int key = first;
        constexpr int at_once = 4;
        for (; key + at_once * width <= end; key += at_once * width) {
            F32 several[at_once];
            I32 rises{};
            unroll<at_once>([&](auto i) {
                several[i] = load(scores + key + i * width) - reference;
                rises |= several[i] > slack;
            });
            if (any_bit(rises)) break;
            to_weights(several, attention_.headroom);
            unroll<at_once>([&](auto i) { store(weights + key + i * width, several[i]); });
        }
        for (; key < end; key += width) {
            store(weights + key, weight_of(load(scores + key), reference, attention_.headroom));
            if (!any_bit(load(scores + key) - reference > slack)) continue;
            while (!(scores[key] - reference[0] > slack)) ++key;
            return static_cast<int>(smaller(key, end));
        }
        return end;
    }

    template <class Format, bool InPlace>
    void weigh_batch(int head, const ValueRows& values) {
        const int end_query = (head + 1) * each_;
        for (int q = head * each_; q < end_query; q += step_queries) {
            const auto queries = static_cast<int>(smaller(step_queries, end_query - q));
            for (int first = 0, end = 0; first < batch_.count; first = end) {
                end = batch_.count;
                for (int i = 0; i < queries; ++i) end = weights_from_scores(q + i, first, end, weights_[i]);
                with_count<step_queries>(queries, [&]<int Queries>(Index<Queries>) {
                    for (int64_t v = 0; v < value_vectors_; v += step_vectors(Queries)) {
                        with_count<step_vectors(Queries)>(value_vectors_ - v, [&](auto vectors) {
                            weigh<Format, InPlace, Queries, vectors>(values, first, end, v, weights_,
                                                                     totals_ + q * value_vectors_, value_vectors_,
                                                                     sums_ + q, upcoming_);
                        });
                    }
                });
            }
        }
    }

    const Attention& attention_;
    Query* const queries_;
    const int count_;
    /// Queries for each head.
    const int each_;
    const int64_t key_vectors_;
    const int64_t value_vectors_;
    F32* const scaled_;
    /// The weighted values of the span.
    F32* const totals_;
    /// The rest of the workspace.
    F32* const spare_;

    Batch batch_;
    RowFetcher upcoming_;
    /// A head's spare lanes write past its own.
    KeyFloats scores_[max_group + lanes];
    KeyFloats weights_[step_queries];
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
