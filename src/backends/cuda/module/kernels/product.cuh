#pragma once

#include "backends/cuda/module/kernels/activations.cuh"
#include "backends/cuda/module/kernels/elementwise.cuh"
#include "backends/cuda/module/kernels/routing.cuh"

// Products that read the weights as the file has them. They go through rows in pieces: a Unit times a Rounded for
// quantised weights, and an Eight times an Eight for floats. Rows are taken in pairs, which are two neighbours or,
// with a gated unit, a row of the gate and the same row of the value.
namespace tenon::cuda {

using PairSums = std::array<float, 2>;

/// The products of a projection, and what is done with their sums.
struct Products {
    struct Product {
        Tensor weights;
        Tensor addend;
        Tensor out;
    };

    /// A pair of rows. A gated unit counts as product 0.
    struct Pair {
        int product;
        int index;
    };

    std::array<Product, ir::Projection::max_products> each;
    int count = 0;
    bool gated = false;
    ir::Glu glu{};

    constexpr int pairs_of(int product) const { return divide_up(each[product].weights.shape[1], gated ? 1 : 2); }

    /// How many blocks of `size` pairs cover all the products.
    int64_t blocks(int size) const {
        int64_t total = 0;
        for (int product = 0; product < count; ++product) total += divide_up(pairs_of(product), size);
        return total;
    }

    __device__ Pair first_of_block(int block, int size) const {
        int product = 0;
        while (block >= divide_up(pairs_of(product), size)) block -= divide_up(pairs_of(product++), size);
        return {product, block * size};
    }

    /// One of the pair's two rows. Rows past the last stand for the last.
    __device__ const std::byte* row(Pair pair, int which, int matrix) const {
        const Tensor& weights = each[gated ? which : pair.product].weights;
        const int index = std::min(gated ? pair.index : 2 * pair.index + which, weights.shape[1] - 1);
        return weights.row({0, index, matrix % weights.shape[2], matrix / weights.shape[2]});
    }

    __device__ __noinline__ void finish(Pair pair, int column, PairSums sums) const {
        const Tensor& out = each[pair.product].out;
        Place place = out.place_of_row(column);
#pragma unroll
        for (int which = 0; which < 2; ++which) {
            place[0] = gated ? pair.index : 2 * pair.index + which;
            if (place[0] >= out.shape[0]) return;
            const Tensor& addend = each[gated ? which : pair.product].addend;
            if (addend) sums[which] += addend.load(addend.repeated(place));
            if (!gated) put(out.address(place), sums[which]);
        }
        if (gated) put(out.address(place), apply(glu, sums[0], sums[1]));
    }
};

/// What both kernels are given.
struct Factors {
    Products products;
    Routing routing;
    /// Dense rows of `pieces` Rounded or Eight.
    const void* activations = nullptr;
    int pieces = 0;
    bool quantized = false;

    template <class Piece>
    __device__ const Piece* activations_of(const Tile& tile, int index) const {
        return static_cast<const Piece*>(activations) + int64_t{routing.input_of(routing.column(tile, index))} * pieces;
    }
};

/// For decode. A warp streams a pair of rows from memory, and uses each piece for all the tile's columns.
template <int Columns>
struct StreamRows : Factors {
    static constexpr int warps = 4;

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
        Products::Pair pair = products.first_of_block(block_index() / routing.tile_count, warps);
        pair.index += warp_index();
        if (tile.count == 0 || pair.index >= products.pairs_of(pair.product)) return;
        const Tensor& weights = products.each[pair.product].weights;
        const std::byte* const rows[] = {products.row(pair, 0, tile.matrix), products.row(pair, 1, tile.matrix)};

        Sums sums{};
        if (quantized) {
            visit_block(weights.type, [&]<class Block>(Block* /*block*/) {
                sums = multiply<Rounded>(tile, [&](int piece) {
                    return std::array<Unit, 2>{load_unit<Block>(rows[0], sizeof(Block), piece),
                                               load_unit<Block>(rows[1], sizeof(Block), piece)};
                });
            });
        } else {
            sums = multiply<Eight>(tile, [&](int piece) {
                return load_eights<2>(weights, [&](int which) { return RowPart{rows[which], 8 * piece}; });
            });
        }

        PairSums own{};
#pragma unroll
        for (int i = 0; i < Columns; ++i) {
            const PairSums total{across_lanes<Sum>(sums[i][0]), across_lanes<Sum>(sums[i][1])};
            if (lane_index() == i) own = total;
        }
        if (lane_index() < tile.count) products.finish(pair, routing.column(tile, lane_index()), own);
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
            return load_eight(weights, {row, 8 * piece});
        }
    }

    __device__ void operator()() const {
        __shared__ Weights of_rows[depth][2][pairs];
        __shared__ Piece of_columns[depth][width];
        const Tile tile = routing.tile(block_index() % routing.tile_count);
        if (tile.count == 0) return;
        const Products::Pair first = products.first_of_block(block_index() / routing.tile_count, pairs);
        const Tensor& weights = products.each[first.product].weights;

        const int level = thread_index() % depth;
        const int slot = thread_index() / depth % pairs;
        const int which = thread_index() / depth / pairs;
        const std::byte* const row = products.row({first.product, first.index + slot}, which, tile.matrix);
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
            products.finish({first.product, first.index + lane_index()}, routing.column(tile, first_column + j),
                            sums[j]);
        }
    }
};

}  // namespace tenon::cuda
