#pragma once

#include "backends/cpu/kernels.h"

namespace tenon::cpu {

/// Rows of floats, `stride` floats apart.
struct Matrix {
    float* data;
    int64_t stride;

    float* operator[](int64_t row) const { return data + row * stride; }
    Matrix from(int64_t row, int64_t element = 0) const { return {(*this)[row] + element, stride}; }
};

/// Products of F32 matrices that one thread does by itself. The result has `rows` rows of `length` elements, each a
/// sum of `terms` terms.
class SmallProduct {
public:
    struct Size {
        int64_t rows;
        int64_t length;
        int64_t terms;
    };
    enum Result { replaced, increased };

    /// How many floats `panel` must have room for.
    static int64_t panel_floats(const Kernels& kernels);
    SmallProduct(const Kernels& kernels, float* panel)
        : kernels_(kernels), panel_(reinterpret_cast<std::byte*>(panel)) {}

    /// out[i][j] = the sum over k of a[i][k] * b[k][j]. Rows of `b` are read up to a multiple of a panel's width.
    void multiply(Matrix a, Matrix b, Matrix out, Size size, Result result) const;
    /// out[i][j] = the sum over k of a[i][k] * b[j][k].
    void multiply_transposed(Matrix a, Matrix b, Matrix out, Size size) const;

    /// A multiple of any panel's width.
    static constexpr int64_t widest_panel = 32;
    /// Terms that are summed at a time, so that their panel stays in the nearest cache.
    static constexpr int64_t stretch = 192;

private:
    template <class Pack>
    void by_panels(Matrix a, Matrix out, Size size, Result result, Pack pack) const;

    const Kernels& kernels_;
    std::byte* panel_;
};

}  // namespace tenon::cpu
