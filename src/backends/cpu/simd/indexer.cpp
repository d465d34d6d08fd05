// The scores of the lightning indexer. Each vector element is a key, so neither sum needs a horizontal step.

#include "backends/cpu/simd/parts.h"
#include "backends/cpu/simd/vector.h"

namespace tenon::cpu::TENON_ISA {
namespace {

constexpr int vectors = 3;
constexpr int step_heads = many_registers ? 8 : 4;

template <int Heads>
void add_heads(const IndexQuery& query, int64_t first, const float* keys, float* scores) {
    F32 sums[Heads][vectors] = {};
    const float* const rows = query.rows + first * query.stride;
    for (int64_t i = 0; i < query.length; ++i, keys += vectors * width) {
        unroll<Heads>([&](auto head) {
            const F32 factor = splat(rows[head * query.stride + i]);
            unroll<vectors>([&](auto v) { sums[head][v] = fma(factor, load(keys + v * width), sums[head][v]); });
        });
    }
    unroll<vectors>([&](auto v) {
        F32 total = first == 0 ? F32{} : load(scores + v * width);
        unroll<Heads>(
            [&](auto head) { total = fma(max(F32{}, sums[head][v]), splat(query.weights[first + head]), total); });
        store(scores + v * width, total);
    });
}

}  // namespace

const int index_keys = vectors * width;

[[gnu::flatten]] void score_for_index(const IndexQuery& query, const float* keys, float* scores) {
    int64_t head = 0;
    for (; head + step_heads <= query.heads; head += step_heads) add_heads<step_heads>(query, head, keys, scores);
    for (; head + 2 <= query.heads; head += 2) add_heads<2>(query, head, keys, scores);
    if (head < query.heads) add_heads<1>(query, head, keys, scores);
}

}  // namespace tenon::cpu::TENON_ISA
