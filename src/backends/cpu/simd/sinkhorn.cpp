// Sinkhorn's iteration for many small squares, one in each element of the vectors.

#include "backends/cpu/simd/functions.h"
#include "backends/cpu/simd/parts.h"

namespace tenon::cpu::TENON_ISA {
namespace {

/// Divides each line by its sum plus epsilon. A line's elements are `along` apart, and lines `across`.
void normalize_lines(F32* square, int64_t side, int64_t along, int64_t across, float epsilon) {
    for (int64_t line = 0; line < side; ++line, square += across) {
        F32 total = splat(epsilon);
        for (int64_t i = 0; i < side; ++i) total += square[i * along];
        const F32 factor = 1 / total;
        for (int64_t i = 0; i < side; ++i) square[i * along] *= factor;
    }
}

}  // namespace

void balance(const Sinkhorn& op, const float* x, int64_t x_stride, float* out, int64_t rows) {
    const int64_t side = op.side;
    F32 square[Sinkhorn::most_side * Sinkhorn::most_side];
    auto* const floats = reinterpret_cast<float*>(square);
    for (int64_t first = 0; first < rows; first += width) {
        const int64_t count = smaller(width, rows - first);
        for (int64_t i = 0; i < side * side; ++i) square[i] = F32{};
        transpose_rows(x + first * x_stride, x_stride, floats, width, side * side, count);
        for (int64_t line = 0; line < side * side; line += side) {
            F32 largest = splat(-infinity);
            for (int64_t i = line; i < line + side; ++i)
                largest = max(square[i] = square[i] * op.scale + op.base[i], largest);
            for (int64_t i = line; i < line + side; ++i) square[i] = exp(square[i] - largest);
        }
        normalize_lines(square, side, 1, side, 0);
        for (int64_t i = 0; i < side * side; ++i) square[i] += op.epsilon;
        for (int iteration = 0; iteration < op.iterations; ++iteration) {
            if (iteration > 0) normalize_lines(square, side, 1, side, op.epsilon);
            normalize_lines(square, side, side, 1, op.epsilon);
        }
        transpose_rows(floats, width, out + first * side * side, side * side, count, side * side);
    }
}

}  // namespace tenon::cpu::TENON_ISA
