#include <algorithm>
#include <chrono>
#include <functional>
#include <thread>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

template <class Op, class Combine>
void broadcast(const Op& /*op*/, const Operands& o, Items rows) {
    RowReader a(o.in[0]);
    RowReader b(o.in[1]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto left = a(index);
        const auto right = b(repeated(o.in[1], index));
        out.fill(index, [&](std::span<float> y) {
            for (size_t start = 0; start < y.size(); start += right.size()) {
                for (size_t i = 0; i < right.size(); ++i) y[start + i] = Combine()(left[start + i], right[i]);
            }
        });
    }
}

void add_id(const ir::AddId& /*op*/, const Operands& o, Items rows) {
    RowReader x(o.in[0]);
    RowReader biases(o.in[1]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto values = x(index);
        if (element<int32_t>(o.in[2], index.i1, {index.i2}) == ir::no_expert) {
            out.store(index, values);
            continue;
        }
        const auto bias = biases({checked_index(o.in[2], index.i1, {index.i2}, o.in[1].shape[1], "add_id: expert")});
        out.generate(index, [&](int64_t i) { return values[i] + bias[i]; });
    }
}

void scale(const ir::Scale& op, const Operands& o, Items rows) {
    map_rows(o, rows, [&](auto x, auto y) {
        for (size_t i = 0; i < y.size(); ++i) y[i] = x[i] * op.scale + op.bias;
    });
}

void clamp(const ir::Clamp& op, const Operands& o, Items rows) {
    map_rows(o, rows, [&](auto x, auto y) {
        for (size_t i = 0; i < y.size(); ++i) y[i] = std::max(std::min(x[i], op.high), op.low);
    });
}

void fill(const ir::Fill& op, const Operands& o, Items rows) {
    fill_rows(o.out, rows.first, rows.limit, op.value);
}

void unary(const ir::Unary& op, const Operands& o, Items rows) {
    map_rows(o, rows, [&](auto x, auto y) { op.apply(x, y); });
}

void glu(const ir::Glu& op, const Operands& o, Items rows) {
    if (!o.in[1]) {
        map_rows(o, rows, [&](auto x, auto y) {
            const auto first = x.first(y.size());
            const auto second = x.subspan(y.size(), y.size());
            op.apply(op.swapped ? second : first, op.swapped ? first : second, y);
        });
        return;
    }
    RowReader gate(o.in[0]);
    RowReader value(o.in[1]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        out.fill(index, [&](std::span<float> y) { op.apply(gate(index), value(index), y); });
    }
}

void pass_time(const ir::Sleep& op, const Operands& o, Items /*all*/) {
    std::this_thread::sleep_for(std::chrono::microseconds(op.microseconds));
    if (o.out.data == o.in[0].data) return;
    for (int64_t row = 0; row < o.out.rows(); ++row)
        copy_row(o.out, row_index(o.out, row), o.in[0], row_index(o.out, row));
}

}  // namespace

void add_elementwise_kernels(KernelTable& table) {
    table.add<broadcast<ir::Add, std::plus<>>>();
    table.add<broadcast<ir::Sub, std::minus<>>>();
    table.add<broadcast<ir::Mul, std::multiplies<>>>();
    table.add<broadcast<ir::Div, std::divides<>>>();
    table.add<add_id>();
    table.add<scale>();
    table.add<clamp>();
    table.add<fill>(output_rows, any_types);
    table.add<unary>();
    table.add<glu>();
    table.add<pass_time>(one_item, any_types);
}

}  // namespace tenon::reference
