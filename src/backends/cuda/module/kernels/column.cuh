#pragma once

#include "backends/cuda/module/kernels/product.cuh"
#include "backends/cuda/module/kernels/staged_rows.cuh"

// A whole projection of one column in one kernel. In decode, a launch or a wait for memory takes about as long as
// reading a small matrix. So there are only as many blocks as the GPU can hold, each prepares the activations for
// itself, and all that does not need the weights is done while the first of them are on their way.
namespace tenon::cuda {

/// A block's copy of the activations. The factor of an RMS norm is left to the sums, which saves a pass: it does not
/// change what rounding to 8 bits makes of a unit.
template <class Piece>
struct SharedColumn {
    static constexpr int warps = most_threads / warp_size;
    /// How many FloatVectors a thread loads at once.
    static constexpr int batch = 4;
    static constexpr int batch_elements = batch * most_threads * 8;

    static int64_t shared_bytes(int pieces) { return int64_t{pieces} * sizeof(Piece) + warps * sizeof(float); }

    static bool can_read(const NormedRows& in) {
        const auto is_plain = [](const Tensor& tensor) { return tensor.type == Type::f32 && tensor.has_vectors; };
        const bool is_scaled = in.kind == NormedRows::Kind::rms && in.weight && is_plain(in.weight) && !in.bias;
        return is_plain(in.x) && (in.kind == NormedRows::Kind::none || is_scaled);
    }

    /// The first loads are under way on return.
    __device__ SharedColumn(const NormedRows& in, int row, std::byte* shared, int piece_count)
        : pieces(reinterpret_cast<Piece*>(shared)), of_warps_(reinterpret_cast<float*>(pieces + piece_count)), in_(in) {
        const Place place = in.x.place_of_row(row);
        x_ = in.x.row(place);
        if (in.weight) weight_ = in.weight.row(in.weight.repeated(place));
        load(0);
    }

    /// The whole block must call, and then meet, before `pieces` or `factor` is used.
    __device__ void fill() {
        float squares = 0;
        for (int start = 0;;) {
#pragma unroll
            for (int i = 0; i < batch; ++i) {
                if (start + 8 * i * most_threads >= length()) break;
                FloatVector values = values_[i];
                if (weight_ != nullptr) {
                    squares = dot(values, values, squares);
                    for (int j = 0; j < 8; ++j) values[j] *= weights_[i][j];
                }
                store(values, first_of(start, i));
            }
            start += batch_elements;
            if (start >= length()) break;
            load(start);
        }
        share<Sum>(squares);
    }

    /// The whole block must call.
    __device__ float factor() {
        if (weight_ == nullptr) return 1;
        float spread = sqrtf(across_warps<Sum>() / length() + in_.epsilon);
        if (!ir::is_well_conditioned(0, spread)) spread = refill_prescaled();
        return 1 / spread;
    }

    Piece* pieces;

private:
    __device__ int length() const {
        return in_.x.shape[0];
    }
    __device__ static int first_of(int start, int i) {
        return start + 8 * (i * most_threads + thread_index());
    }

    template <class Combine>
    __device__ void share(float value) {
        value = across_lanes<Combine>(value);
        if (lane_index() == 0) of_warps_[warp_index()] = value;
    }

    template <class Combine>
    __device__ float across_warps() const {
        float total = 0;
        for (int warp = 0; warp < warps; ++warp) total = Combine()(total, of_warps_[warp]);
        return total;
    }

    template <class Combine>
    __device__ float across_threads(float value) {
        __syncthreads();
        share<Combine>(value);
        __syncthreads();
        return across_warps<Combine>();
    }

    /// For a row whose squares overflow or vanish. Returns the spread of the row as it is then stored.
    __device__ float refill_prescaled() {
        float largest = 0;
#pragma unroll 1
        for (int i = thread_index(); i < length(); i += most_threads)
            largest = fmaxf(largest, fabsf(at<float>(x_ + i * sizeof(float))));
        const float prescale = in_.prescale_for(across_threads<Largest>(largest));
        float squares = 0;
#pragma unroll 1
        for (int start = 0; start < length(); start += 8 * most_threads) {
            const int first = first_of(start, 0);
            FloatVector values = vector_at(x_, first);
            const FloatVector weights = vector_at(weight_, first);
            for (float& value : values) value *= prescale;
            squares = dot(values, values, squares);
            for (int j = 0; j < 8; ++j) values[j] *= weights[j];
            store(values, first);
        }
        return sqrtf(across_threads<Sum>(squares) / length() + in_.epsilon * prescale * prescale);
    }

    __device__ FloatVector vector_at(const std::byte* row, int first) const {
        return first < length() ? at<FloatVector>(row + first * sizeof(float)) : FloatVector{};
    }

    __device__ void load(int start) {
#pragma unroll
        for (int i = 0; i < batch; ++i) {
            const int first = first_of(start, i);
            values_[i] = vector_at(x_, first);
            weights_[i] = weight_ != nullptr ? vector_at(weight_, first) : FloatVector{};
        }
    }

    __device__ void store(const FloatVector& values, int first) {
        if constexpr (std::is_same_v<Piece, Rounded>) {
            round_vector(values, first, length(), pieces);
        } else if (first < length()) {
            pieces[first / 8] = values;
        }
    }

    float* of_warps_;
    const NormedRows& in_;
    const std::byte* x_ = nullptr;
    const std::byte* weight_ = nullptr;
    FloatVector values_[batch];
    FloatVector weights_[batch];
};

/// A warp sums a run of pairs, one after another. Each lane sees to the addresses and the ending of one of them.
template <class Piece>
struct ProjectColumn {
    static constexpr int warps = SharedColumn<Piece>::warps;
    static constexpr int staging_bytes = warps * StagedRows::shared_bytes;

    /// How a product's rows are cut.
    struct Stretches {
        int row_bytes;
        int bytes;
        /// As many for each lane.
        int pieces;
    };

    Factors factors;
    Heads heads;
    NormedRows input;
    std::array<Stretches, ir::Projection::max_products> stretches{};
    int pairs_per_warp = 1;

    __device__ static PairSums add_stretch(const Tensor& weights, StagedRows::Addresses rows, const Piece* column,
                                           int pieces, PairSums sums) {
        const auto add_pieces = [&](auto load) {
#pragma unroll 1
            for (int piece = lane_index(); piece < pieces; piece += warp_size) {
                const Piece x = column[piece];
                sums = {dot(load(rows[0], piece), x, sums[0]), dot(load(rows[1], piece), x, sums[1])};
            }
        };
        if constexpr (std::is_same_v<Piece, Rounded>) {
            with_unit_loader(weights, add_pieces);
        } else if (weights.type == Type::f32) {
            add_pieces(
                [](const std::byte* row, int piece) { return at<FloatVector>(row + piece * sizeof(FloatVector)); });
        } else {
            add_pieces([type = weights.type](const std::byte* row, int piece) {
                return widen_vector(type, at<uint4>(row + piece * sizeof(uint4)));
            });
        }
        return sums;
    }

    __device__ void operator()(std::byte* shared) const {
        const Products& products = factors.products;
        const Routing& routing = factors.routing;
        // Divisions here would hold up the first loads.
        const bool is_alone = routing.tile_count == 1 && !routing.experts.tensor;
        const Tile tile = is_alone ? Tile{0, 0, 1} : routing.tile(block_index() % routing.tile_count);
        if (tile.count == 0) return;
        const bool is_unused = routing.is_unused(tile.first);
        SharedColumn<Piece> column(input, routing.input_of(tile.first), shared + staging_bytes, factors.pieces);

        const int block = is_alone ? block_index() : block_index() / routing.tile_count;
        Pair own = products.first_of_block(block, warps * pairs_per_warp);
        own.index += warp_index() * pairs_per_warp;
        const int pairs = std::min(pairs_per_warp, products.pairs_of(own.product) - own.index);
        own.index += lane_index();
        const PairRows numbers = heads.rows_of(products, own);
        const Stretches cut = stretches[own.product];
        StagedRows rows(shared + warp_index() * StagedRows::shared_bytes,
                        {products.row(numbers, 0, tile.matrix), products.row(numbers, 1, tile.matrix)}, pairs,
                        cut.row_bytes, cut.bytes);

        column.fill();
        const Ending ending = lane_index() < pairs ? heads.ending(products, own, tile.first) : Ending{};
        __syncthreads();
        const float factor = column.factor();

        const Tensor& weights = products.each[own.product].weights;
        PairSums own_sums{};
        for (int pair = 0; pair < pairs; ++pair) {
            PairSums sums{};
            for (int first = 0; first < factors.pieces; first += cut.pieces) {
                rows.take([&](StagedRows::Addresses stretch) {
                    sums = add_stretch(weights, stretch, column.pieces + first,
                                       std::min(cut.pieces, factors.pieces - first), sums);
                });
            }
            sums = {across_lanes<Sum>(sums[0]), across_lanes<Sum>(sums[1])};
            if (lane_index() == pair) own_sums = sums;
        }
        own_sums = is_unused ? PairSums{} : PairSums{own_sums[0] * factor, own_sums[1] * factor};
        if (lane_index() < pairs) products.finish(ending, own_sums);
    }
};

/// For tiles of one column. False, with nothing queued, if the GPU or the operands do not suit the kernel.
template <class Piece>
bool try_project_column(const Stream& stream, const Factors& factors, const Heads& heads, const NormedRows& input) {
    using Kernel = ProjectColumn<Piece>;
    const Hardware& hardware = stream.hardware;
    const int64_t shared_bytes = Kernel::staging_bytes + SharedColumn<Piece>::shared_bytes(factors.pieces);
    if (!hardware.copies_asynchronously || shared_bytes > hardware.shared_bytes_of_block ||
        !SharedColumn<Piece>::can_read(input)) {
        return false;
    }

    Kernel kernel{factors, heads, input};
    const Products& products = factors.products;
    for (int i = 0; i < products.count; ++i) {
        const Tensor& weights = products.each[i].weights;
        if (!factors.quantized && !weights.has_vectors) return false;
        const auto round_bytes =
            static_cast<int>(row_bytes(weights.type, warp_size * (factors.quantized ? unit_elements : 8)));
        const int rounds = StagedRows::longest_stretch / round_bytes;
        kernel.stretches[i] = {static_cast<int>(row_bytes(weights.type, weights.shape[0])), rounds * round_bytes,
                               rounds * warp_size};
    }

    // The fewest pairs for each warp that need no more waves of blocks than the most would.
    const int64_t fitting = hardware.shared_bytes_of_multiprocessor / (shared_bytes + hardware.reserved_bytes_of_block);
    const int64_t wave = hardware.multiprocessors * std::clamp<int64_t>(fitting, 1, +resident_blocks);
    const auto blocks = [&](int pairs) { return products.blocks(Kernel::warps * pairs) * factors.routing.tile_count; };
    while (blocks(kernel.pairs_per_warp) > round_up(blocks(warp_size), wave)) ++kernel.pairs_per_warp;
    launch_resident(stream, blocks(kernel.pairs_per_warp), static_cast<int>(shared_bytes), kernel);
    return true;
}

}  // namespace tenon::cuda
