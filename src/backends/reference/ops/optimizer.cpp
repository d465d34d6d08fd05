#include <bit>
#include <cmath>

#include "backends/reference/kernel_table.h"

namespace tenon::reference {
namespace {

template <class Settings>
Settings settings_in(const View& view) {
    std::array<float, sizeof(Settings) / sizeof(float)> values;
    load_elements(view, 0, values);
    return std::bit_cast<Settings>(values);
}

/// Sets each element x of input 0 to `change(x, a, b)`, with those of inputs 1 and `other`.
template <class Change>
void update(const Operands& o, Items rows, int other, Change change) {
    RowReader target(o.in[0]);
    RowReader first(o.in[1]);
    RowReader second(o.in[other]);
    RowWriter out(o.out);
    for (const int64_t row : rows) {
        const RowIndex index = row_index(o.out, row);
        const auto x = target(index);
        const auto a = first(index);
        const auto b = second(index);
        out.generate(index, [&](int64_t i) { return change(double{x[i]}, double{a[i]}, double{b[i]}); });
    }
}

void moment(const ir::Moment& op, const Operands& o, Items rows) {
    const auto settings = settings_in<ir::AdamWSettings>(o.in[2]);
    const double beta = op.second ? settings.beta2 : settings.beta1;
    update(o, rows, 1, [&](double mean, double gradient, double) {
        return mean * beta + (op.second ? gradient * gradient : gradient) * (1 - beta);
    });
}

void adamw(const ir::AdamW& /*op*/, const Operands& o, Items rows) {
    const auto s = settings_in<ir::AdamWSettings>(o.in[3]);
    update(o, rows, 2, [&](double weight, double first, double second) {
        return weight * (1 - s.rate * s.decay) -
               first * s.correction1 * s.rate / (std::sqrt(second * s.correction2) + s.epsilon);
    });
}

void sgd(const ir::Sgd& /*op*/, const Operands& o, Items rows) {
    const auto s = settings_in<ir::SgdSettings>(o.in[2]);
    update(o, rows, 1,
           [&](double weight, double gradient, double) { return weight * (1 - s.rate * s.decay) - gradient * s.rate; });
}

}  // namespace

void add_optimizer_kernels(KernelTable& table) {
    table.add<moment>();
    table.add<adamw>();
    table.add<sgd>();
}

}  // namespace tenon::reference
