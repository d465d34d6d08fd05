// The tensor cores' instructions, from the fragment layouts in the PTX manual.

#include <cstring>

#include "backends/cuda/module/kernels/fragments.cuh"
#include "types/half.h"

namespace tenon::cuda {
namespace {

/// What each lane of the warp has offered. Warps run one at a time.
struct Offer {
    Words<4> left;
    Words<2> right;
    const void* row;
};
std::array<Offer, 32> offers;

/// Calls `use(lane)` when all the lanes have made their offers, and returns when all have used them.
template <class Use>
void with_offers(const Offer& own, Use use) {
    const int lane = static_cast<int>(threadIdx.x % 32);
    offers[lane] = own;
    __syncwarp();
    use(lane);
    __syncwarp();
}

/// `PerWord` elements fill a word, and `decode(bits)` gives the one in the lowest bits.
template <int PerWord, class T, class Decode>
void multiply(const Offer& own, int depth, Accumulators<T>& sums, Decode decode) {
    ++shim::counts().tensor_core_products;
    with_offers(own, [&](int lane) {
        for (int i = 0; i < 4; ++i) {
            const int row = lane / 4 + 8 * (i / 2);
            const int column = lane % 4 * 2 + i % 2;
            double sum = sums[i];
            for (int k = 0; k < depth; ++k) {
                const int thread_in_group = k / PerWord % 4;
                const int half = k / PerWord / 4;
                const int shift = k % PerWord * (32 / PerWord);
                sum += decode(offers[row % 8 * 4 + thread_in_group].left[2 * half + row / 8] >> shift) *
                       decode(offers[4 * column + thread_in_group].right[half] >> shift);
            }
            if (!shim::faults().idle_tensor_cores) sums[i] = static_cast<T>(sum);
        }
    });
}

double signed_byte(uint32_t bits) {
    return static_cast<int8_t>(bits);
}

}  // namespace

void multiply_bytes(const Words<4>& left, const Words<2>& right, Accumulators<int>& sums) {
    multiply<4>({left, right, nullptr}, 32, sums, signed_byte);
}

void multiply_bytes(const Words<2>& left, const Words<1>& right, Accumulators<int>& sums) {
    multiply<4>({{left[0], left[1]}, {right[0]}, nullptr}, 16, sums, signed_byte);
}

void multiply_halves(const Words<4>& left, const Words<2>& right, Accumulators<float>& sums) {
    multiply<2>({left, right, nullptr}, 16, sums,
                [](uint32_t bits) { return double{from_f16(static_cast<uint16_t>(bits))}; });
}

// Lanes 8 * i to 8 * i + 7 name the rows of matrix i. Transposed, a lane gets two neighbouring rows of one column.
Words<4> load_right_halves(const void* row) {
    shim::expect(reinterpret_cast<uintptr_t>(row) % 16 == 0, "a row for ldmatrix is misaligned");
    Words<4> words{};
    with_offers({{}, {}, row}, [&](int lane) {
        for (int i = 0; i < 8; ++i) {
            uint16_t element = 0;
            std::memcpy(&element, static_cast<const uint16_t*>(offers[i / 2 * 8 + lane % 4 * 2 + i % 2].row) + lane / 4,
                        2);
            words[i / 2] |= uint32_t{element} << i % 2 * 16;
        }
    });
    return words;
}

}  // namespace tenon::cuda

shim::Faults& shim::faults() {
    static Faults chosen;
    return chosen;
}
