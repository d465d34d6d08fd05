#include "backends/reference/rows.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace tenon::reference {
namespace {

/// Scattered blocks pass through this on their way to or from a codec, which wants them dense.
struct Staging {
    alignas(8) std::array<std::byte, 2048> bytes;

    /// Calls `convert(first block, blocks)` with pieces of `elements` that fit.
    template <class Convert>
    void in_pieces(const TypeInfo& type, size_t elements, Convert convert) {
        const int64_t blocks = static_cast<int64_t>(elements) / type.block_elements;
        const int64_t most = std::ssize(bytes) / type.block_bytes;
        for (int64_t block = 0; block < blocks; block += most) convert(block, std::min(most, blocks - block));
    }
};

void decode_run(const View& view, const std::byte* from, std::span<float> values) {
    const TypeInfo& type = info(view.type);
    if (view.strides[0] == type.block_bytes) return type.decode(from, values.data(), std::ssize(values));
    Staging staging;
    staging.in_pieces(type, values.size(), [&](int64_t block, int64_t count) {
        copy_strided(staging.bytes.data(), type.block_bytes, from + block * view.strides[0], view.strides[0], count,
                     type.block_bytes);
        type.decode(staging.bytes.data(), &values[block * type.block_elements], count * type.block_elements);
    });
}

void encode_run(const View& view, std::byte* to, std::span<const float> values) {
    const TypeInfo& type = info(view.type);
    if (view.strides[0] == type.block_bytes) return type.encode(values.data(), to, std::ssize(values), nullptr);
    Staging staging;
    staging.in_pieces(type, values.size(), [&](int64_t block, int64_t count) {
        type.encode(&values[block * type.block_elements], staging.bytes.data(), count * type.block_elements, nullptr);
        copy_strided(to + block * view.strides[0], view.strides[0], staging.bytes.data(), type.block_bytes, count,
                     type.block_bytes);
    });
}

/// Cuts `values` where the rows of `view` end.
template <class Value, class Convert>
void each_run(const View& view, int64_t first, std::span<Value> values, Convert convert) {
    const int64_t block_elements = info(view.type).block_elements;
    while (!values.empty()) {
        const int64_t column = first % view.shape[0];
        const int64_t count = std::min<int64_t>(std::ssize(values), view.shape[0] - column);
        convert(view, view.row(first / view.shape[0]) + column / block_elements * view.strides[0], values.first(count));
        values = values.subspan(count);
        first += count;
    }
}

bool has_float_rows(const View& view) {
    return view.type == Type::f32 && view.has_dense_rows();
}

}  // namespace

int64_t checked_index(const View& indices, int64_t i0, RowIndex index, int64_t limit, const char* what) {
    const int64_t value =
        indices.type == Type::i64 ? element<int64_t>(indices, i0, index) : element<int32_t>(indices, i0, index);
    require(value >= 0 && value < limit, "{} {} is out of range: there are {}", what, value, limit);
    return value;
}

void copy_strided(std::byte* to, int64_t to_stride, const std::byte* from, int64_t from_stride, int64_t count,
                  int64_t bytes) {
    if (count == 0) return;
    if (to_stride == bytes && from_stride == bytes) {
        std::memmove(to, from, count * bytes);
        return;
    }
    if (to_stride == bytes && from == zero_element.data()) {
        std::memset(to, 0, count * bytes);
        return;
    }
    if (to_stride == bytes && from_stride == 0 && count > 16) {
        // Each copy doubles what is there, up to what the nearest cache holds.
        std::memmove(to, from, bytes);
        for (int64_t done = 1, piece = 1; done < count; done += piece) {
            piece = std::min({done, count - done, int64_t{2048}});
            std::memcpy(to + done * bytes, to, piece * bytes);
        }
        return;
    }
    // A size that is a constant makes each copy one instruction.
    const auto copy = [&](auto size) {
        for (int64_t i = 0; i < count; ++i) std::memmove(to + i * to_stride, from + i * from_stride, size);
    };
    switch (bytes) {
        case 1: return copy(std::integral_constant<size_t, 1>());
        case 2: return copy(std::integral_constant<size_t, 2>());
        case 4: return copy(std::integral_constant<size_t, 4>());
        case 8: return copy(std::integral_constant<size_t, 8>());
        default: return copy(bytes);
    }
}

void copy_row(const View& to, RowIndex to_row, const View& from, RowIndex from_row, int64_t first) {
    const TypeInfo& type = info(to.type);
    copy_strided(address(to, first / type.block_elements, to_row), to.strides[0], address(from, 0, from_row),
                 from.strides[0], from.shape[0] / type.block_elements, type.block_bytes);
}

void load_elements(const View& view, int64_t first, std::span<float> values) {
    each_run(view, first, values, decode_run);
}

void store_elements(const View& view, int64_t first, std::span<const float> values) {
    each_run(view, first, values, encode_run);
}

void fill_rows(const View& view, int64_t first, int64_t limit, float value) {
    const TypeInfo& type = info(view.type);
    const int64_t blocks = view.shape[0] / type.block_elements;
    if (blocks == 0 || first == limit) return;
    store_elements(view, first * view.shape[0], std::vector<float>(type.block_elements, value));
    const std::byte* const block = view.row(first);
    const int64_t joined = view.is_dense() ? limit - first : 1;
    const int64_t stride = view.is_dense() ? type.block_bytes : view.strides[0];
    for (int64_t row = first; row < limit; row += joined)
        copy_strided(view.row(row), stride, block, 0, blocks * joined, type.block_bytes);
}

RowReader::RowReader(const View& view)
    : view_(view), direct_(!view || has_float_rows(view)), decoded_(direct_ ? 0 : view.shape[0]) {}

void RowReader::decode(const std::byte* row) {
    decode_run(view_, row, decoded_);
    decoded_row_ = row;
}

RowWriter::RowWriter(const View& view)
    : view_(view), direct_(has_float_rows(view)), staged_(direct_ ? 0 : view.shape[0]) {}

void RowWriter::encode(std::span<const float> values, std::byte* row) const {
    encode_run(view_, row, values);
}

double sum(std::span<const float> x) {
    // Four sums, so that each addition need not wait for the last.
    std::array<double, 4> sums{};
    size_t i = 0;
    for (; i + sums.size() <= x.size(); i += sums.size()) {
        for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += x[i + lane];
    }
    for (; i < x.size(); ++i) sums[0] += x[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

double dot(std::span<const float> a, std::span<const float> b) {
    std::array<double, 4> sums{};
    size_t i = 0;
    for (; i + sums.size() <= a.size(); i += sums.size()) {
        for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += double{a[i + lane]} * b[i + lane];
    }
    for (; i < a.size(); ++i) sums[0] += double{a[i]} * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void add_scaled(std::span<double> sums, std::span<const float> x, double factor) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += x[i] * factor;
}

}  // namespace tenon::reference
