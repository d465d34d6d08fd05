#include <algorithm>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

/// Row `row` of the matrix of `shared` that serves matrix (i2, i3) of `out`.
RowIndex shared_row(const View& shared, const View& out, int64_t row, int64_t i2, int64_t i3) {
    return {row, i2 / (out.shape[2] / shared.shape[2]), i3 / (out.shape[3] / shared.shape[3])};
}

/// An item is one column of one matrix of the output.
struct Column {
    Column(const View& out, int64_t item)
        : i0(item % out.shape[0]), i2(item / out.shape[0] % out.shape[2]), i3(item / out.shape[0] / out.shape[2]) {}

    int64_t i0;
    int64_t i2;
    int64_t i3;
};

int64_t output_columns(const ir::Operation&, const Operands& o) {
    return o.out.shape[0] * o.out.shape[2] * o.out.shape[3];
}

void mul_mat(const ir::MulMat& /*op*/, const Operands& o, Items columns) {
    RowReader weights(o.in[0]);
    RowReader x(o.in[1]);
    for (const int64_t item : columns) {
        const Column column(o.out, item);
        const auto weight = weights(shared_row(o.in[0], o.out, column.i0, column.i2, column.i3));
        for (int64_t i1 = 0; i1 < o.out.shape[1]; ++i1) {
            const RowIndex index{i1, column.i2, column.i3};
            element<float>(o.out, column.i0, index) = static_cast<float>(dot(weight, x(index)));
        }
    }
}

void mul_mat_id(const ir::MulMatId& /*op*/, const Operands& o, Items columns) {
    RowReader experts(o.in[0]);
    RowReader x(o.in[1]);
    for (const int64_t item : columns) {
        const Column column(o.out, item);
        const int64_t token = column.i2;
        for (int64_t slot = 0; slot < o.out.shape[1]; ++slot) {
            float& result = element<float>(o.out, column.i0, {slot, token});
            if (element<int32_t>(o.in[2], slot, {token}) == ir::no_expert) {
                result = 0;
                continue;
            }
            const int64_t expert = checked_index(o.in[2], slot, {token}, o.in[0].shape[2], "mul_mat_id: expert");
            result = static_cast<float>(dot(experts({column.i0, expert}), x({slot % o.in[1].shape[1], token})));
        }
    }
}

void out_prod(const ir::OutProd& /*op*/, const Operands& o, Items rows) {
    RowReader a(o.in[0]);
    RowWriter out(o.out);
    // With its first two axes exchanged, `b` has a row of factors for each row of the output.
    View b_transposed = o.in[1];
    std::swap(b_transposed.shape[0], b_transposed.shape[1]);
    std::swap(b_transposed.strides[0], b_transposed.strides[1]);
    RowReader b(b_transposed);
    std::vector<double> sums;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto factors = b(index);
        sums.assign(o.out.shape[0], 0);
        for (int64_t k = 0; k < std::ssize(factors); ++k) {
            add_scaled(sums, a(shared_row(o.in[0], o.out, k, index.i2, index.i3)), factors[k]);
        }
        out.generate(index, [&](int64_t i) { return sums[i]; });
    }
}

bool unquantized_factors(const ir::Operation& operation, const ir::Inputs& inputs, const ir::Layout& output) {
    return float_result(operation, inputs, output) && !info(inputs.layouts[1]->type).quantized;
}

void solve_triangular(const ir::SolveTriangular& /*op*/, const Operands& o, Items matrices) {
    RowReader a(o.in[0]);
    RowReader b(o.in[1]);
    RowReader solved(o.out);
    RowWriter out(o.out);
    std::vector<double> rest;
    for (const int64_t matrix : matrices) {
        const int64_t i2 = matrix % o.out.shape[2];
        const int64_t i3 = matrix / o.out.shape[2];
        for (int64_t row = 0; row < o.out.shape[1]; ++row) {
            const auto coefficients = a({row, i2, i3});
            const auto target = b({row, i2, i3});
            rest.assign(target.begin(), target.end());
            for (int64_t known = 0; known < row; ++known)
                add_scaled(rest, solved({known, i2, i3}), -coefficients[known]);
            out.generate({row, i2, i3}, [&](int64_t i) { return rest[i] / coefficients[row]; });
        }
    }
}

void diagonal(const ir::Diagonal& /*op*/, const Operands& o, Items rows) {
    const int64_t bytes = info(o.out.type).block_bytes;
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        copy_strided(address(o.out, 0, index), o.out.strides[0], zero_element.data(), 0, o.out.shape[0], bytes);
        std::memmove(address(o.out, index.i1, index), address(o.in[0], index.i1, {0, index.i2, index.i3}), bytes);
    }
}

void triangle(const ir::Triangle& op, const Operands& o, Items rows) {
    RowReader in(o.in[0]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto x = in(index);
        const int64_t edge = index.i1 + op.offset;
        out.generate(index, [&](int64_t i) { return (op.upper ? i >= edge : i <= edge) ? x[i] : op.fill; });
    }
}

}  // namespace

void add_matrix_kernels(KernelTable& table) {
    table.add<mul_mat>(output_columns);
    table.add<mul_mat_id>(output_columns);
    table.add<out_prod>(output_rows, unquantized_factors);
    table.add<solve_triangular>(output_matrices);
    table.add<diagonal>(output_rows, unquantized);
    table.add<triangle>();
}

}  // namespace tenon::reference
