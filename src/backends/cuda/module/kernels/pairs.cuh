#pragma once

#include "backends/cuda/module/kernels/elementwise.cuh"
#include "backends/cuda/module/kernels/movement.cuh"
#include "backends/cuda/module/kernels/rope.cuh"
#include "ir/fusion.h"

// The rows of a projection's weights, and what is done with their sums. Rows are taken in pairs: two neighbours, a row
// of the gate and the same row of the value, or the two that a Rope turns together.
namespace tenon::cuda {

using PairSums = std::array<float, 2>;

/// A gated unit counts as product 0.
struct Pair {
    int product;
    int index;
};

/// The numbers of a pair's rows. They may lie past the last row.
struct PairRows {
    int product;
    std::array<int, 2> rows;
};

/// All that happens to a pair's sums for one column. It does not depend on them, and so can be worked out early.
struct Ending {
    /// Minus zero changes nothing.
    PairSums addends{-0.0F, -0.0F};
    bool turns = false;
    Turn turn{};
    Type type = Type::f32;
    /// Null drops the value.
    std::array<std::byte*, 2> targets{};
};

struct Products {
    struct Product {
        Tensor weights;
        Tensor addend;
        Tensor out;
    };

    std::array<Product, ir::Projection::max_products> each;
    int count = 0;
    bool gated = false;
    ir::Glu glu{};

    constexpr int pairs_of(int product) const {
        const int rows = each[product].weights.shape[1];
        return gated ? rows : divide_up(rows, 2);
    }

    /// How many blocks of `size` pairs cover all the products.
    int64_t blocks(int size) const {
        int64_t total = 0;
        for (int product = 0; product < count; ++product) total += divide_up(pairs_of(product), size);
        return total;
    }

    __device__ Pair first_of_block(int block, int size) const {
        int product = 0;
        while (block * int64_t{size} >= pairs_of(product)) block -= divide_up(pairs_of(product++), size);
        return {product, block * size};
    }

    __device__ PairRows rows_of(Pair pair) const {
        if (gated) return {0, {pair.index, pair.index}};
        return {pair.product, {2 * pair.index, 2 * pair.index + 1}};
    }

    /// One of the pair's two rows. Rows past the last stand for the last.
    __device__ const std::byte* row(const PairRows& pair, int which, int matrix) const {
        const Tensor& weights = each[gated ? which : pair.product].weights;
        const int index = std::min(which == 0 ? pair.rows[0] : pair.rows[1], weights.shape[1] - 1);
        if (matrix == 0) return weights.row({0, index, 0, 0});
        return weights.row({0, index, matrix % weights.shape[2], matrix / weights.shape[2]});
    }

    __device__ Ending ending(const PairRows& pair, int column) const {
        const Tensor& out = each[pair.product].out;
        Place place = out.place_of_row(column);
        Ending result;
#pragma unroll
        for (int which = 0; which < 2; ++which) {
            place[0] = pair.rows[which];
            if (place[0] >= out.shape[0]) break;
            const Tensor& addend = each[gated ? which : pair.product].addend;
            if (addend) result.addends[which] = addend.load(addend.repeated(place));
            if (out && !(gated && which == 1)) result.targets[which] = out.address(place);
        }
        return result;
    }

    __device__ void finish(const Ending& ending, PairSums sums) const {
        sums = {sums[0] + ending.addends[0], sums[1] + ending.addends[1]};
        if (gated) sums[0] = apply(glu, sums[0], sums[1]);
        if (ending.turns) sums = ending.turn(sums[0], sums[1]);
#pragma unroll
        for (int which = 0; which < 2; ++which) {
            if (ending.targets[which] != nullptr) store_scalar(ending.type, ending.targets[which], sums[which]);
        }
    }

    __device__ __noinline__ void finish(Pair pair, int column, PairSums sums) const {
        finish(ending(rows_of(pair), column), sums);
    }
};

/// What a head projection adds to its products. With nothing set, they end as they would alone.
struct Heads {
    struct Product {
        bool turns = false;
        /// With a table here, the product's own `out` has no bytes.
        FusedStore store;
    };

    /// The same for all the products that turn.
    Rotation rotation;
    std::array<Product, ir::Projection::max_products> each;

    __device__ PairRows rows_of(const Products& products, Pair pair) const {
        if (!each[pair.product].turns || rotation.pair_step == 2) return products.rows_of(pair);
        const int within = pair.index % rotation.pairs_per_row;
        const std::array<int, 2> elements = rotation.elements_of(within);
        const int head_start = 2 * (pair.index - within);
        return {pair.product, {head_start + elements[0], head_start + elements[1]}};
    }

    /// For a pair that exists.
    __device__ Ending ending(const Products& products, Pair pair, int column) const {
        const Product& product = each[pair.product];
        const PairRows rows = rows_of(products, pair);
        Ending result = products.ending(rows, column);
        Rotation::Source angle{};
        if (product.turns) {
            const int within = pair.index % rotation.pairs_per_row;
            result.turns = within < rotation.turned_pairs;
            if (result.turns) angle = rotation.read(within, wrapped(column, rotation.tokens));
        }
        if (product.store.table) {
            const int height = products.each[pair.product].out.shape[0];
            result.type = product.store.table.type;
#pragma unroll
            for (int which = 0; which < 2; ++which) {
                if (rows.rows[which] >= height) break;
                result.targets[which] = product.store.address_of(column * height + rows.rows[which]);
            }
        }
        if (result.turns) result.turn = rotation.turn(angle);
        return result;
    }
};

}  // namespace tenon::cuda
