#include <cmath>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

void rope(const ir::Rope& op, const Operands& o, Items rows) {
    const int64_t tokens = o.out.shape[2];
    RowReader in(o.in[0]);
    RowReader factor_rows(o.in[2]);
    RowWriter out(o.out);
    const float* factors = o.in[2] ? factor_rows({}).data() : nullptr;
    std::vector<float> cosines(op.pairs());
    std::vector<float> sines(op.pairs());
    int64_t token = -1;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        if (index.i2 != token) {
            token = index.i2;
            std::array<int32_t, 4> position{};
            for (int i = 0; i < op.coordinates(); ++i) position[i] = element<int32_t>(o.in[1], i * tokens + token);
            op.rotations(position, factors, cosines, sines);
        }
        const auto x = in(index);
        out.fill(index, [&](std::span<float> y) {
            for (int64_t i = 0; i < op.offset; ++i) y[i] = x[i];
            for (int64_t pair = 0; pair < op.pairs(); ++pair) {
                const int64_t first = op.offset + pair * op.pair_step();
                const int64_t second = first + op.partner_offset();
                const double a = x[first];
                const double b = x[second];
                y[first] = static_cast<float>(a * cosines[pair] - b * sines[pair]);
                y[second] = static_cast<float>(a * sines[pair] + b * cosines[pair]);
            }
            for (size_t i = op.offset + 2 * op.pairs(); i < y.size(); ++i) y[i] = x[i];
        });
    }
}

void timestep_embedding(const ir::TimestepEmbedding& op, const Operands& o, Items rows) {
    RowReader timesteps(o.in[0]);
    RowWriter out(o.out);
    const int64_t half = op.dims / 2;
    std::vector<double> frequencies(half);
    for (int64_t i = 0; i < half; ++i) frequencies[i] = std::pow(op.max_period, -static_cast<double>(i) / half);
    for (const int64_t row : rows) {
        const double timestep = timesteps({})[row];
        out.generate({row}, [&](int64_t i) {
            if (i >= 2 * half) return 0.0;
            const double angle = timestep * frequencies[i < half ? i : i - half];
            return i < half ? std::cos(angle) : std::sin(angle);
        });
    }
}

void arange(const ir::Arange& op, const Operands& o, Items /*all*/) {
    RowWriter(o.out).generate({}, [&](int64_t i) { return op.start + double{op.step} * i; });
}

void get_relative_positions(const ir::GetRelativePositions& /*op*/, const Operands& o, Items rows) {
    RowReader table(o.in[0]);
    RowWriter out(o.out);
    const int64_t same_place = o.out.shape[1] - 1;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const RowIndex chosen{same_place + index.i2 - index.i1};
        o.in[0].type == o.out.type ? copy_row(o.out, index, o.in[0], chosen) : out.store(index, table(chosen));
    }
}

void add_relative_positions(const ir::AddRelativePositions& /*op*/, const Operands& o, Items rows) {
    RowReader scores(o.in[0]);
    RowReader column_biases(o.in[1]);
    RowReader row_biases(o.in[2]);
    RowWriter out(o.out);
    const int64_t side = o.in[1].shape[0];
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto x = scores(index);
        const auto by_column = column_biases(row_index(o.in[1], row));
        const auto by_row = row_biases(row_index(o.in[2], row));
        out.fill(index, [&](std::span<float> y) {
            for (int64_t line = 0, key = 0; line < side; ++line) {
                for (int64_t i = 0; i < side; ++i, ++key) y[key] = x[key] + by_column[i] + by_row[line];
            }
        });
    }
}

}  // namespace

void add_position_kernels(KernelTable& table) {
    table.add<rope>();
    table.add<timestep_embedding>();
    table.add<arange>(one_item);
    table.add<get_relative_positions>();
    table.add<add_relative_positions>();
}

}  // namespace tenon::reference
