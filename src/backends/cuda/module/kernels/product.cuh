#pragma once

#include "backends/cuda/module/kernels/activations.cuh"
#include "backends/cuda/module/kernels/pairs.cuh"
#include "backends/cuda/module/kernels/routing.cuh"

// Products that read the weights as the file has them. They go through rows in pieces: a Unit times a Rounded for
// quantised weights, and a FloatVector times a FloatVector for floats.
namespace tenon::cuda {

/// What each such kernel is given.
struct Factors {
    Products products;
    Routing routing;
    /// Dense rows of `pieces` Rounded or FloatVector.
    const void* activations = nullptr;
    int pieces = 0;
    bool quantized = false;

    template <class Piece>
    __device__ const Piece* activations_of(const Tile& tile, int index) const {
        return static_cast<const Piece*>(activations) + int64_t{routing.input_of(routing.column(tile, index))} * pieces;
    }
};

/// For a few columns. A warp streams a pair of rows from memory, and uses each piece for all the tile's columns.
template <int Columns>
struct StreamRows : Factors {
    static constexpr int warps = 4;

    Heads heads;

    using Sums = std::array<PairSums, Columns>;

    /// `load(piece)` gives that piece of both rows.
    template <class Piece, class Load>
    __device__ Sums multiply(const Tile& tile, Load load) const {
        const Piece* columns[Columns];
#pragma unroll
        for (int i = 0; i < Columns; ++i) columns[i] = activations_of<Piece>(tile, i);
        Sums sums{};
#pragma unroll 1
        for (int piece = lane_index(); piece < pieces; piece += warp_size) {
            const auto weights = load(piece);
#pragma unroll
            for (int i = 0; i < Columns; ++i) {
                const Piece x = columns[i][piece];
                sums[i] = {dot(weights[0], x, sums[i][0]), dot(weights[1], x, sums[i][1])};
            }
        }
        return sums;
    }

    __device__ void operator()() const {
        // Tiles come fastest, so that blocks which read the same weights run at the same time.
        const Tile tile = routing.tile(block_index() % routing.tile_count);
        Pair pair = products.first_of_block(block_index() / routing.tile_count, warps);
        pair.index += warp_index();
        if (tile.count == 0 || pair.index >= products.pairs_of(pair.product)) return;
        const Tensor& weights = products.each[pair.product].weights;
        const PairRows numbers = heads.rows_of(products, pair);
        const std::byte* const rows[] = {products.row(numbers, 0, tile.matrix), products.row(numbers, 1, tile.matrix)};

        Sums sums{};
        if (quantized) {
            with_unit_loader(weights, [&](auto load) {
                sums = multiply<Rounded>(tile, [&](int piece) {
                    return std::array<Unit, 2>{load(rows[0], piece), load(rows[1], piece)};
                });
            });
        } else {
            sums = multiply<FloatVector>(tile, [&](int piece) {
                return load_vectors<2>(weights, [&](int which) { return RowPart{rows[which], 8 * piece}; });
            });
        }

        PairSums own{};
#pragma unroll
        for (int i = 0; i < Columns; ++i) {
            const PairSums total{across_lanes<Sum>(sums[i][0]), across_lanes<Sum>(sums[i][1])};
            if (lane_index() == i) own = total;
        }
        if (lane_index() >= tile.count) return;
        const int column = routing.column(tile, lane_index());
        products.finish(heads.ending(products, pair, column), routing.is_unused(column) ? PairSums{} : own);
    }
};

/// For more columns. A block unpacks a few pieces of 32 pairs and of 32 columns into shared memory at a time.
/// Each lane takes a pair, and each warp four columns.
struct TileShape {
    static constexpr int width = 32;
    static constexpr int pairs = warp_size;
    static constexpr int depth = most_threads / (2 * pairs);
    static constexpr int per_warp = width / (most_threads / warp_size);
};

template <class Weights, class Piece>
struct MultiplyTiles : Factors, TileShape {
    __device__ static Weights load(const Tensor& weights, const std::byte* row, int piece) {
        if constexpr (std::is_same_v<Weights, Unit>) {
            return load_any_unit(weights.type, row, weights.strides[0], piece);
        } else {
            return load_vector(weights, {row, 8 * piece});
        }
    }

    __device__ void operator()() const {
        __shared__ Weights of_rows[depth][2][pairs];
        __shared__ Piece of_columns[depth][width];
        const Tile tile = routing.tile(block_index() % routing.tile_count);
        if (tile.count == 0) return;
        const Pair first = products.first_of_block(block_index() / routing.tile_count, pairs);
        const Tensor& weights = products.each[first.product].weights;

        const int level = thread_index() % depth;
        const int slot = thread_index() / depth % pairs;
        const int which = thread_index() / depth / pairs;
        const std::byte* const row =
            products.row(products.rows_of({first.product, first.index + slot}), which, tile.matrix);
        const Piece* const column = activations_of<Piece>(tile, slot);
        const int first_column = warp_index() * per_warp;

        std::array<PairSums, per_warp> sums{};
        for (int start = 0; start < pieces; start += depth) {
            if (start + level < pieces) {
                of_rows[level][which][slot] = load(weights, row, start + level);
                if (which == 0) of_columns[level][slot] = column[start + level];
            }
            __syncthreads();
            const int levels = first_column < tile.count ? std::min(+depth, pieces - start) : 0;
            for (int i = 0; i < levels; ++i) {
                const Weights pair[] = {of_rows[i][0][lane_index()], of_rows[i][1][lane_index()]};
#pragma unroll
                for (int j = 0; j < per_warp; ++j) {
                    const Piece x = of_columns[i][first_column + j];
                    sums[j] = {dot(pair[0], x, sums[j][0]), dot(pair[1], x, sums[j][1])};
                }
            }
            __syncthreads();
        }
#pragma unroll
        for (int j = 0; j < per_warp; ++j) {
            if (first_column + j >= tile.count) break;
            const int own = routing.column(tile, first_column + j);
            products.finish({first.product, first.index + lane_index()}, own,
                            routing.is_unused(own) ? PairSums{} : sums[j]);
        }
    }
};

}  // namespace tenon::cuda
