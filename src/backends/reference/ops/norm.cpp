#include <algorithm>
#include <cmath>

#include "backends/reference/kernel_table.h"
#include "base/arithmetic.h"

namespace tenon::reference {
namespace {

double squared_distance(std::span<const float> x, double centre) {
    double total = 0;
    for (const float value : x) total += (value - centre) * (value - centre);
    return total;
}

void normalize(std::span<const float> x, double centre, double spread, std::span<float> y) {
    const double factor = 1 / spread;
    for (size_t i = 0; i < y.size(); ++i) y[i] = static_cast<float>((x[i] - centre) * factor);
}

void norm(const ir::Norm& op, const Operands& o, Items rows) {
    map_rows(o, rows, [&](auto x, auto y) {
        const double mean = sum(x) / x.size();
        normalize(x, mean, std::sqrt(squared_distance(x, mean) / x.size() + op.epsilon), y);
    });
}

void rms_norm(const ir::RmsNorm& op, const Operands& o, Items rows) {
    map_rows(o, rows, [&](auto x, auto y) { normalize(x, 0, std::sqrt(dot(x, x) / x.size() + op.epsilon), y); });
}

void l2_norm(const ir::L2Norm& op, const Operands& o, Items rows) {
    map_rows(o, rows, [&](auto x, auto y) { normalize(x, 0, std::max<double>(std::sqrt(dot(x, x)), op.epsilon), y); });
}

/// Any beyond the number of channels would be empty.
int64_t group_count(const ir::GroupNorm& op, const Operands& o) {
    return std::min<int64_t>(op.groups, o.out.shape[2]);
}

int64_t groups_of_images(const ir::Operation& operation, const Operands& o) {
    return group_count(operation.as<ir::GroupNorm>(), o) * o.out.shape[3];
}

void group_norm(const ir::GroupNorm& op, const Operands& o, Items groups) {
    const auto [width, height, channels, images] = o.out.shape;
    const int64_t group_size = divide_up(channels, op.groups);
    RowReader in(o.in[0]);
    for (const int64_t group : groups) {
        const int64_t image_start = group / group_count(op, o) * channels;
        const int64_t first = std::min(group % group_count(op, o) * group_size, channels);
        const int64_t limit = std::min(first + group_size, channels);
        const Items rows{(image_start + first) * height, (image_start + limit) * height};
        const auto count = static_cast<double>((limit - first) * height * width);

        double mean = 0;
        for (const int64_t row : rows) mean += sum(in(row_index(o.out, row))) / count;
        double variance = 0;
        for (const int64_t row : rows) variance += squared_distance(in(row_index(o.out, row)), mean) / count;
        map_rows(o, rows, [&](auto x, auto y) { normalize(x, mean, std::sqrt(variance + op.epsilon), y); });
    }
}

}  // namespace

void add_norm_kernels(KernelTable& table) {
    table.add<norm>();
    table.add<rms_norm>();
    table.add<l2_norm>();
    table.add<group_norm>(groups_of_images);
}

}  // namespace tenon::reference
