#pragma once

#include "backends/cuda/module/kernels/launch.cuh"

// Which columns of a product's result go with which matrix of its weights. A column is a row of the result's tensor.
namespace tenon::cuda {

/// Some columns with the same matrix.
struct Tile {
    int matrix;
    /// Positions, which `Routing::column` turns into columns.
    int first;
    int count;
};

struct Routing {
    /// The most columns in a tile.
    int width = 1;
    int tile_count = 0;

    /// For MulMat, a matrix serves `runs` runs of `run` columns, with those of `matrices` - 1 others between them.
    int run = 1;
    int runs = 1;
    int matrices = 1;

    /// For MulMatId, a tile is one column, unless SortByExpert has filled these two.
    Indices experts;
    int inputs_per_token = 1;
    Tile* tiles = nullptr;
    int* order = nullptr;

    __device__ int expert_of(int column) const {
        return experts(column % experts.tensor.shape[0], column / experts.tensor.shape[0]);
    }

    /// Whether the column's slot has no expert. It is computed with expert 0, and must then be dropped.
    __device__ bool is_unused(int column) const {
        return experts.tensor && experts.stored(column % experts.tensor.shape[0], column / experts.tensor.shape[0]) < 0;
    }

    __device__ Tile tile(int index) const {
        if (tiles != nullptr) return tiles[index];
        if (experts.tensor) {
            const int expert = expert_of(index);
            return {expert, index, expert < 0 ? 0 : 1};
        }
        const int which = index / divide_up(run, width);
        const int skipped = index % divide_up(run, width) * width;
        return {which / (matrices * runs) * matrices + which % matrices, which * run + skipped,
                std::min(width, run - skipped)};
    }

    /// Columns past the tile's last stand for its last.
    __device__ int column(const Tile& tile, int index) const {
        const int position = tile.first + std::min(index, tile.count - 1);
        return order != nullptr ? order[position] : position;
    }

    /// The row of the activations that a column is made from.
    __device__ int input_of(int column) const {
        if (!experts.tensor) return column;
        const int slots = experts.tensor.shape[0];
        return column / slots * inputs_per_token + column % slots % inputs_per_token;
    }
};

/// One block gathers the columns that chose each expert into tiles. Their order varies from run to run, and does
/// not matter: no sum crosses columns.
struct SortByExpert {
    static constexpr int most_experts = 4096;

    Routing routing;
    int columns;

    __device__ void operator()() const {
        // First each expert's count of columns, then where its next one goes.
        __shared__ int cursors[most_experts];
        __shared__ int positions_taken;
        __shared__ int tiles_taken;
        const auto share = [](int count, auto visit) {
            for (int i = thread_index(); i < count; i += thread_count()) visit(i);
            __syncthreads();
        };

        if (thread_index() == 0) positions_taken = tiles_taken = 0;
        share(routing.experts.limit, [&](int expert) { cursors[expert] = 0; });
        share(columns, [&](int column) {
            if (const int expert = routing.expert_of(column); expert >= 0) atomicAdd(&cursors[expert], 1);
        });
        share(routing.experts.limit, [&](int expert) {
            const int count = cursors[expert];
            const int first = cursors[expert] = atomicAdd(&positions_taken, count);
            for (int done = 0; done < count; done += routing.width) {
                routing.tiles[atomicAdd(&tiles_taken, 1)] = {expert, first + done,
                                                             std::min(routing.width, count - done)};
            }
        });
        share(columns, [&](int column) {
            const int expert = routing.expert_of(column);
            if (expert >= 0) routing.order[atomicAdd(&cursors[expert], 1)] = column;
        });
        share(routing.tile_count - tiles_taken, [&](int spare) { routing.tiles[tiles_taken + spare] = {}; });
    }
};

}  // namespace tenon::cuda
