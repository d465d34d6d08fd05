// The backward ops that need nothing from their forward op's kernel. The others stand beside that.

#include <algorithm>
#include <cmath>
#include <map>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

/// Calls `map(gradient, x, out)` with each of these rows of the two inputs and the output.
template <class Map>
void map_row_pairs(const Operands& o, Items rows, Map map) {
    RowReader gradients(o.in[0]);
    RowReader in(o.in[1]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        out.fill(index, [&](std::span<float> y) { map(gradients(index), in(index), y); });
    }
}

/// Sets each of these rows of the output to what `add(index, sums)` adds to zeros.
template <class Add>
void sum_into_rows(const Operands& o, Items rows, Add add) {
    RowWriter out(o.out);
    std::vector<double> sums;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        sums.assign(o.out.shape[0], 0);
        add(index, std::span(sums));
        out.generate(index, [&](int64_t i) { return sums[i]; });
    }
}

void repeat_back(const ir::RepeatBack& op, const Operands& o, Items rows) {
    const ir::Shape& whole = o.in[0].shape;
    RowReader gradients(o.in[0]);
    sum_into_rows(o, rows, [&](RowIndex index, std::span<double> sums) {
        for (int64_t i3 = index.i3; i3 < whole[3]; i3 += op.shape[3]) {
            for (int64_t i2 = index.i2; i2 < whole[2]; i2 += op.shape[2]) {
                for (int64_t i1 = index.i1; i1 < whole[1]; i1 += op.shape[1]) {
                    for (auto rest = gradients({i1, i2, i3}); !rest.empty(); rest = rest.subspan(sums.size()))
                        add_scaled(sums, rest.first(sums.size()), 1);
                }
            }
        }
    });
}

void unary_back(const ir::UnaryBack& op, const Operands& o, Items rows) {
    map_row_pairs(o, rows, [&](auto gradient, auto x, auto y) {
        for (size_t i = 0; i < y.size(); ++i) y[i] = gradient[i] * op.forward.slope(x[i]);
    });
}

void norm_back(const ir::NormBack& op, const Operands& o, Items rows) {
    map_row_pairs(o, rows, [&](auto gradient, auto x, auto y) {
        const auto length = static_cast<double>(x.size());
        const double mean = op.centered ? sum(x) / length : 0;
        const double mean_gradient = op.centered ? sum(gradient) / length : 0;
        double variance = op.epsilon;
        double along = 0;
        for (size_t i = 0; i < x.size(); ++i) {
            variance += (x[i] - mean) * (x[i] - mean) / length;
            along += (x[i] - mean) * gradient[i] / length;
        }
        const double factor = 1 / std::sqrt(variance);
        for (size_t i = 0; i < y.size(); ++i)
            y[i] = static_cast<float>((gradient[i] - mean_gradient - (x[i] - mean) * along / variance) * factor);
    });
}

void soft_max_back(const ir::SoftMaxBack& op, const Operands& o, Items rows) {
    map_row_pairs(o, rows, [&](auto gradient, auto chances, auto y) {
        const double mean = dot(gradient, chances);
        for (size_t i = 0; i < y.size(); ++i) y[i] = static_cast<float>((gradient[i] - mean) * chances[i] * op.scale);
    });
}

void get_rows_back(const ir::GetRowsBack& op, const Operands& o, Items rows) {
    // For those of these rows of the table that were read, the look-ups that did, in order.
    std::map<int64_t, std::vector<int64_t>> readers;
    for (int64_t row = 0; row < o.in[0].rows(); ++row) {
        const RowIndex index = row_index(o.in[0], row);
        // As in ggml, rows past the last index are left out.
        if (index.i1 >= o.in[1].shape[0]) continue;
        const int64_t read =
            checked_index(o.in[1], index.i1, {index.i2, index.i3}, op.table_rows, "get_rows_back: row") +
            row / o.in[0].shape[1] * op.table_rows;
        if (read >= rows.first && read < rows.limit) readers[read].push_back(row);
    }
    RowReader gradients(o.in[0]);
    fill_rows(o.out, rows.first, rows.limit, 0);
    for (const auto& table_row : readers) {
        sum_into_rows(o, {table_row.first, table_row.first + 1}, [&](RowIndex /*index*/, std::span<double> sums) {
            for (const int64_t row : table_row.second) add_scaled(sums, gradients(row_index(o.in[0], row)), 1);
        });
    }
}

void experts_back(const ir::ExpertsBack& op, const Operands& o, Items rows) {
    const View& ids = o.in[2];
    RowReader gradients(o.in[0]);
    RowReader in(o.in[1]);
    sum_into_rows(o, rows, [&](RowIndex index, std::span<double> sums) {
        for (int64_t token = 0; token < ids.shape[1]; ++token) {
            for (int64_t slot = 0; slot < ids.shape[0]; ++slot) {
                if (element<int32_t>(ids, slot, {token}) == ir::no_expert) continue;
                if (checked_index(ids, slot, {token}, op.experts, "mul_mat_id_back: expert") != index.i2) continue;
                add_scaled(sums, in({slot % o.in[1].shape[1], token}), gradients({slot, token})[index.i1]);
            }
        }
    });
}

/// One for each channel of each image.
int64_t channels_of_images(const ir::Operation& operation, const Operands& o) {
    int64_t count = 1;
    for (int axis = operation.as<ir::Im2ColBack>().axes; axis < ir::max_dims; ++axis) count *= o.out.shape[axis];
    return count;
}

void im2col_back(const ir::Im2ColBack& op, const Operands& o, Items planes) {
    const View& patches = o.in[0];
    // All is seen as three-dimensional.
    std::array<int64_t, 3> size{1, 1, 1};
    std::array<int64_t, 3> taps{1, 1, 1};
    std::array<int64_t, 3> places{1, 1, 1};
    std::array<ir::Slide, 3> slides{};
    for (int axis = 0; axis < op.axes; ++axis) {
        size[axis] = op.shape[axis];
        taps[axis] = o.in[1].shape[axis];
        slides[axis] = op.slides[axis];
        places[axis] = patches.shape[axis + 1];
    }
    const int64_t tap_count = taps[0] * taps[1] * taps[2];
    const int64_t channels = patches.shape[0] / tap_count;
    if (op.axes == 3) places[2] /= op.shape[3] / channels;
    const int64_t place_count = places[0] * places[1] * places[2];

    RowReader gradients(patches);
    std::vector<float> sums;
    for (const int64_t plane : planes) {
        sums.assign(size[0] * size[1] * size[2], 0);
        for (int64_t place = 0; place < place_count; ++place) {
            const auto patch = gradients(row_index(patches, plane / channels * place_count + place));
            const float* value = &patch[plane % channels * tap_count];
            for (int64_t line = 0; line < taps[1] * taps[2]; ++line, value += taps[0]) {
                const int64_t y = slides[1].source(place / places[0] % places[1], line % taps[1]);
                const int64_t z = slides[2].source(place / places[0] / places[1], line / taps[1]);
                if (y < 0 || y >= size[1] || z < 0 || z >= size[2]) continue;
                for (int64_t tap = 0; tap < taps[0]; ++tap) {
                    const int64_t x = slides[0].source(place % places[0], tap);
                    if (x >= 0 && x < size[0]) sums[(z * size[1] + y) * size[0] + x] += value[tap];
                }
            }
        }
        store_elements(o.out, plane * std::ssize(sums), sums);
    }
}

}  // namespace

void add_gradient_kernels(KernelTable& table) {
    table.add<repeat_back>();
    table.add<unary_back>();
    table.add<norm_back>();
    table.add<soft_max_back>();
    table.add<get_rows_back>();
    table.add<experts_back>();
    table.add<im2col_back>(channels_of_images);
}

}  // namespace tenon::reference
