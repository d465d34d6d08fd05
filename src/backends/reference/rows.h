#pragma once

#include <array>
#include <span>
#include <vector>

#include "device/view.h"

// Access to tensors of any type and strides, so that kernels can be written over rows of floats.
namespace tenon::reference {

using device::View;

/// A row's place along axes 1, 2 and 3.
struct RowIndex {
    int64_t i1 = 0;
    int64_t i2 = 0;
    int64_t i3 = 0;
};

/// The place of the row with this number, counting through axes 1, 2 and 3.
inline RowIndex row_index(const View& view, int64_t row) {
    const int64_t matrix = row / view.shape[1];
    return {row % view.shape[1], matrix % view.shape[2], matrix / view.shape[2]};
}

/// Where `index` falls in a tensor that is repeated along each axis.
inline RowIndex repeated(const View& view, RowIndex index) {
    return {index.i1 % view.shape[1], index.i2 % view.shape[2], index.i3 % view.shape[3]};
}

/// `i0` counts blocks, which for a type that is not quantised are elements.
inline std::byte* address(const View& view, int64_t i0, RowIndex index) {
    return view.row(index.i1, index.i2, index.i3) + i0 * view.strides[0];
}

template <class T>
T& element(const View& view, int64_t i0, RowIndex index = {}) {
    return *reinterpret_cast<T*>(address(view, i0, index));
}

/// The i32 or i64 at this place. Throws an Error that starts with `what` unless it is in [0, limit).
int64_t checked_index(const View& indices, int64_t i0, RowIndex index, int64_t limit, const char* what);

/// Of any type that is not quantised.
inline constexpr std::array<std::byte, sizeof(int64_t)> zero_element{};

/// Copies `count` items of `bytes` bytes.
void copy_strided(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t count,
                  int64_t bytes);

/// Copies a row of `from` into a row of `to`, which has the same type, starting at element `first`.
void copy_row(const View& to, RowIndex to_row, const View& from, RowIndex from_row, int64_t first = 0);

/// Convert the elements from number `first` on, counting through all four axes. Both ends are on block boundaries.
void load_elements(const View& view, int64_t first, std::span<float> values);
void store_elements(const View& view, int64_t first, std::span<const float> values);

/// Sets all the elements of the rows from `first` to `limit`.
void fill_rows(const View& view, int64_t first, int64_t limit, float value);

/// Gives rows as floats. Each is valid until the next is asked for.
class RowReader {
public:
    explicit RowReader(const View& view);

    std::span<const float> operator()(RowIndex index) {
        const std::byte* row = address(view_, 0, index);
        if (direct_) return {reinterpret_cast<const float*>(row), static_cast<size_t>(view_.shape[0])};
        if (row != decoded_row_) decode(row);
        return decoded_;
    }

private:
    void decode(const std::byte* row);

    const View& view_;
    bool direct_;
    const std::byte* decoded_row_ = nullptr;
    std::vector<float> decoded_;
};

/// Takes rows as floats. Where an op runs in place, the row to fill may be the one that a RowReader gave.
class RowWriter {
public:
    explicit RowWriter(const View& view);

    /// Calls `fill` with a span of floats, all of which it must set.
    template <class Fill>
    void fill(RowIndex index, Fill fill) {
        std::byte* row = address(view_, 0, index);
        if (direct_) return fill(std::span(reinterpret_cast<float*>(row), static_cast<size_t>(view_.shape[0])));
        fill(std::span(staged_));
        encode(staged_, row);
    }

    /// Sets element i to `value(i)`, in order.
    template <class Value>
    void generate(RowIndex index, Value value) {
        fill(index, [&](std::span<float> y) {
            for (int64_t i = 0; i < view_.shape[0]; ++i) y[i] = static_cast<float>(value(i));
        });
    }

    void store(RowIndex index, std::span<const float> values) { encode(values, address(view_, 0, index)); }

private:
    void encode(std::span<const float> values, std::byte* row) const;

    const View& view_;
    bool direct_;
    std::vector<float> staged_;
};

double sum(std::span<const float> x);
double dot(std::span<const float> a, std::span<const float> b);

/// sums += x * factor.
void add_scaled(std::span<double> sums, std::span<const float> x, double factor);

}  // namespace tenon::reference
