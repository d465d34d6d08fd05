#pragma once

#include "backends/cuda/module/kernels/fragments.cuh"
#include "backends/cuda/module/kernels/product.cuh"

namespace tenon::cuda {

/// MultiplyTiles for quantised weights, on the tensor cores. Each warp takes eight pairs and all the tile's columns,
/// with a pair's first row in the upper half of the left matrix and its second in the lower.
struct MultiplyFragments : Factors {
    static constexpr int threads = most_threads;
    static constexpr int width = TileShape::width;
    static constexpr int pairs = 8 * most_threads / warp_size;
    static constexpr int depth = most_threads / pairs;

    /// By group of eight columns.
    using Totals = std::array<Accumulators<float>, width / 8>;

    /// Sums start as the bits of this float. A small integer added to those is added to the float, which spares a
    /// conversion that runs at a quarter of the speed.
    static constexpr float origin = 0x1.8p23F;
    static constexpr int origin_bits = 0x4b400000;

    /// Whether the halves of a unit may have different scales.
    __device__ static bool is_by_halves(Type type) {
        return type == Type::q2_k || type == Type::q3_k || type == Type::q6_k || type == Type::iq1_m ||
               type == Type::iq2_xs || type == Type::iq2_s || type == Type::nvfp4;
    }

    /// `Parts` is 2 to take the halves one by one.
    template <int Parts>
    __device__ static void add_units(const Unit& upper, const Unit& lower, const Rounded* columns, Totals& totals) {
        constexpr int words = 2 / Parts;
        const int t = lane_index() % 4;
#pragma unroll
        for (int part = 0; part < Parts; ++part) {
            // Any order along k will do if both sides have it, and in this one a lane's words are neighbours.
            const int first = 4 * part + words * t;
            Words<2 * words> left;
#pragma unroll
            for (int i = 0; i < 2 * words; ++i) left[i] = (i % 2 == 0 ? upper : lower).codes[first + i / 2];
#pragma unroll
            for (int group = 0; group < width / 8; ++group) {
                Words<words> right;
#pragma unroll
                for (int i = 0; i < words; ++i) right[i] = columns[8 * group + lane_index() / 4].codes[first + i];
                Accumulators<int> dots{origin_bits, origin_bits, origin_bits, origin_bits};
                multiply_bytes(left, right, dots);
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const Unit& row = i < 2 ? upper : lower;
                    const Rounded& x = columns[8 * group + 2 * t + i % 2];
                    const float x_sum = Parts == 2 ? x.sums[part] : x.sums[0] + x.sums[1];
                    totals[group][i] = fmaf(row.scales[part] * x.scale, __uint_as_float(dots[i]) - origin,
                                            fmaf(row.offsets[part], x_sum, totals[group][i]));
                }
            }
        }
    }

    __device__ void operator()() const {
        __shared__ Unit of_rows[depth][2][pairs];
        __shared__ Rounded of_columns[depth][width];
        const Tile tile = routing.tile(block_index() % routing.tile_count);
        if (tile.count == 0) return;
        const Pair first = products.first_of_block(block_index() / routing.tile_count, pairs);
        const Tensor& weights = products.each[first.product].weights;

        const int level = thread_index() % depth;
        const int slot = thread_index() / depth;
        const PairRows numbers = products.rows_of({first.product, first.index + slot});
        const std::byte* const rows[] = {products.row(numbers, 0, tile.matrix), products.row(numbers, 1, tile.matrix)};
        const Rounded* const column = activations_of<Rounded>(tile, slot);
        const int own_pair = 8 * warp_index() + lane_index() / 4;

        Totals totals{};
        for (int start = 0; start < pieces; start += depth) {
            if (start + level < pieces) {
#pragma unroll
                for (int which = 0; which < 2; ++which)
                    of_rows[level][which][slot] =
                        load_any_unit(weights.type, rows[which], weights.strides[0], start + level);
                if (slot < width) of_columns[level][slot] = column[start + level];
            }
            __syncthreads();
            for (int i = 0; i < std::min(+depth, pieces - start); ++i) {
                if (is_by_halves(weights.type)) {
                    add_units<2>(of_rows[i][0][own_pair], of_rows[i][1][own_pair], of_columns[i], totals);
                } else {
                    add_units<1>(of_rows[i][0][own_pair], of_rows[i][1][own_pair], of_columns[i], totals);
                }
            }
            __syncthreads();
        }
#pragma unroll
        for (int j = 0; j < 2 * width / 8; ++j) {
            const int index = j / 2 * 8 + lane_index() % 4 * 2 + j % 2;
            if (index >= tile.count) break;
            const int own = routing.column(tile, index);
            const PairSums sums{totals[j / 2][j % 2], totals[j / 2][2 + j % 2]};
            products.finish({first.product, first.index + own_pair}, own, routing.is_unused(own) ? PairSums{} : sums);
        }
    }
};

}  // namespace tenon::cuda
