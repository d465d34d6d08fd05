#pragma once

#include <cuda_pipeline_primitives.h>

#include "backends/cuda/module/kernels/launch.cuh"

namespace tenon::cuda {

/// A warp's way through up to 32 pairs of rows, a stretch of both rows at a time. Stretches are copied to shared memory
/// ahead of their use, as whole aligned vectors whatever the rows' type, and with no registers tied up meanwhile.
/// The whole warp must make every call.
class StagedRows {
public:
    /// Holds 32 units of any type, and 64 of Q4_0 or Q4_K.
    static constexpr int longest_stretch = 1152;
    static constexpr int stages = 3;
    static constexpr int vector_bytes = 16;
    /// A stretch keeps its distance from the last multiple of `vector_bytes`.
    static constexpr int slot_bytes = longest_stretch + vector_bytes;
    static constexpr int shared_bytes = stages * 2 * slot_bytes;

    using Addresses = std::array<const std::byte*, 2>;

    /// Lane i gives the rows of pair i. The first copies are under way on return.
    __device__ StagedRows(std::byte* shared, const Addresses& own_rows, int pairs, int row_bytes, int stretch_bytes)
        : shared_(shared), own_rows_(own_rows), pairs_(pairs), row_bytes_(row_bytes), stretch_bytes_(stretch_bytes) {
#pragma unroll 1
        for (int i = 0; i < stages; ++i) refill();
    }

    /// Calls `use` with the next stretch of both rows, in shared memory.
    template <class Use>
    __device__ void take(Use use) {
        __pipeline_wait_prior(stages - 1);
        // A lane has waited for its own copies only.
        __syncwarp();
        use(Addresses{slot(0) + skipped_ % vector_bytes, slot(1) + skipped_ / vector_bytes % vector_bytes});
        __syncwarp();
        refill();
    }

private:
    __device__ std::byte* slot(int which) const {
        return shared_ + (2 * stage_ + which) * slot_bytes;
    }

    /// Starts to copy the next stretch into the present stage, and moves on to the stage that was filled longest ago.
    __device__ void refill() {
        skipped_ >>= 8;
        if (bytes_left_ <= 0 && next_pair_ < pairs_) {
#pragma unroll
            for (int which = 0; which < 2; ++which) {
                next_[which] = __shfl_sync(0xffffffffU, reinterpret_cast<uintptr_t>(own_rows_[which]), next_pair_);
            }
            bytes_left_ = row_bytes_;
            ++next_pair_;
        }
        if (bytes_left_ > 0) {
#pragma unroll
            for (int which = 0; which < 2; ++which) {
                const auto skipped = static_cast<int>(next_[which] % vector_bytes);
                copy(slot(which), next_[which] - skipped, skipped + std::min(stretch_bytes_, bytes_left_));
                skipped_ |= skipped << (8 * (stages - 1) + 4 * which);
                next_[which] += stretch_bytes_;
            }
            bytes_left_ -= stretch_bytes_;
        }
        // Even if it is empty, since waiting counts groups.
        __pipeline_commit();
        stage_ = stage_ + 1 < stages ? stage_ + 1 : 0;
    }

    /// Every vector holds a byte of the row, and so lies within the allocation.
    __device__ static void copy(std::byte* to, uintptr_t from, int bytes) {
        constexpr int round_bytes = warp_size * vector_bytes;
        const int own = lane_index() * vector_bytes;
        std::byte* const target = to + own;
        const auto* const source = reinterpret_cast<const std::byte*>(from) + own;
#pragma unroll
        for (int done = 0; done < slot_bytes; done += round_bytes) {
            if (done < bytes - own) __pipeline_memcpy_async(target + done, source + done, vector_bytes);
        }
    }

    std::byte* shared_;
    Addresses own_rows_;
    int pairs_;
    int row_bytes_;
    int stretch_bytes_;

    int stage_ = 0;
    /// What has not been asked for yet: the rest of one pair, and the pairs from `next_pair_` on.
    std::array<uintptr_t, 2> next_{};
    int bytes_left_ = 0;
    int next_pair_ = 0;
    /// The bytes before the stretch in each slot: four bits for each, with the stage that is taken next lowest.
    uint32_t skipped_ = 0;
    static_assert(stages <= 4);
};

}  // namespace tenon::cuda
