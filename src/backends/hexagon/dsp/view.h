#pragma once

#include "backends/hexagon/dsp/functions.h"
#include "backends/hexagon/wire/rules.h"

namespace tenon::hexagon::dsp {

struct RowIndex {
    uint32_t i1 = 0;
    uint32_t i2 = 0;
    uint32_t i3 = 0;
};

/// Elements at any distance from each other.
template <class T>
struct Strided {
    char* data;
    uint32_t stride;

    T& operator[](uint32_t i) const { return *reinterpret_cast<T*>(data + i * stride); }
    Strided from(uint32_t i) const { return {data + i * stride, stride}; }
};

using Floats = Strided<float>;

/// Long rows are shared out, and staged on the stack, this many elements at a time.
inline constexpr uint32_t piece_size = 1024;

/// Part of a row.
struct Piece {
    RowIndex row;
    uint32_t first;
    uint32_t count;
};

/// A tensor at its address on the DSP.
struct View : wire::Tensor {
    char* data;

    char* address(RowIndex row) const { return data + row.i1 * strides[1] + row.i2 * strides[2] + row.i3 * strides[3]; }

    template <class T = float>
    Strided<T> row(RowIndex index = {}) const {
        return {address(index), strides[0]};
    }

    Floats floats(const Piece& part) const { return row(part.row).from(part.first); }

    /// Counts rows through axes 1, 2 and 3.
    RowIndex row_index(uint32_t number) const {
        if (number < shape[1]) return {number};
        const uint32_t matrix = number / shape[1];
        return {number % shape[1], matrix % shape[2], matrix / shape[2]};
    }

    /// The row that lies at `index` when this tensor is tiled.
    RowIndex repeated(RowIndex index) const { return {index.i1 % shape[1], index.i2 % shape[2], index.i3 % shape[3]}; }

    uint32_t pieces() const { return rows() * parts_of(shape[0], piece_size); }

    Piece piece(uint32_t number) const {
        const uint32_t in_row = parts_of(shape[0], piece_size);
        const uint32_t first = number % in_row * piece_size;
        return {row_index(number / in_row), first, min(piece_size, shape[0] - first)};
    }

    /// An element of an integer tensor. What is negative becomes too large for any axis.
    uint64_t index(RowIndex at, uint32_t i) const {
        return element == wire::Element::i64 ? row<uint64_t>(at)[i] : row<uint32_t>(at)[i];
    }

    /// An element of a float tensor.
    float value(RowIndex at, uint32_t i) const {
        float result = 0;
        load({at, i, 1}, &result);
        return result;
    }

    /// From floats or blocks. A piece of blocks starts at a multiple of 256 elements.
    void load(const Piece& part, float* values) const;
    /// To floats.
    void store(const Piece& part, const float* values) const;
};

}  // namespace tenon::hexagon::dsp
