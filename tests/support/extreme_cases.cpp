#include "support/extreme_cases.h"

#include <cfloat>
#include <cmath>

namespace tenon::testing::cases {
namespace {

struct Distribution {
    float mean;
    float deviation;
};

constexpr Distribution extremes[] = {{3.3F, 0},  {-1e30F, 0}, {3e38F, 0},  {0, 0},         {1e4F, 0.01F}, {-70000, 1},
                                     {0, 1e20F}, {0, 3e37F},  {0, 1e-25F}, {1e-3F, 1e-7F}, {1e25F, 1e19F}};

ir::TensorId drawn(Trial& trial, Distribution distribution, const ir::Shape& shape, Type type = Type::f32) {
    Values values = trial.normal(ir::TensorType{type, shape}.elements());
    for (float& value : values) value = distribution.mean + distribution.deviation * value;
    return trial.tensor(type, shape, values, Spacing::dense);
}

ir::TensorId rows(Trial& trial, Distribution distribution) {
    return drawn(trial, distribution, {trial.one_of({7, 100, 1001, 4096}), 2, 1, 1});
}

struct AttentionCase {
    /// What the mask has for every key of even queries, and for the later half of the keys of the others.
    float masking;
    Type mask_type;
    Distribution values;
    /// Scores are whole multiples of this, so that they are exact.
    float score_step;
};

void attend(Trial& trial, const AttentionCase& inputs, int64_t queries, bool as_products) {
    constexpr int64_t length = 32;
    const int64_t keys = queries > 1 ? 40 : trial.one_of({40, 600});
    Values entries(keys * queries);
    for (int64_t i = 0; i < keys * queries; ++i)
        entries[i] = i / keys % 2 == 0 || i % keys > keys / 2 ? inputs.masking : 0;
    const auto whole_numbers = [&](int64_t count, float step) {
        Values values(length * count);
        for (float& value : values) value = step * static_cast<float>(trial.number(-1, 1));
        return trial.tensor(Type::f32, {length, count, 1, 1}, values, Spacing::dense);
    };
    const ir::TensorId q = whole_numbers(queries, inputs.score_step);
    const ir::TensorId k = whole_numbers(keys, 1);
    const ir::TensorId mask = trial.tensor(inputs.mask_type, {keys, queries, 1, 1}, entries, Spacing::dense);
    if (as_products) {
        const ir::TensorId weights = trial.apply(ir::SoftMax{1, 0}, {trial.apply(ir::MulMat{}, {k, q}), mask});
        trial.keep(trial.apply(ir::MulMat{}, {drawn(trial, inputs.values, {keys, length, 1, 1}), weights}));
    } else {
        trial.keep(
            trial.apply(ir::FlashAttention{1, 0, 0}, {q, k, drawn(trial, inputs.values, {length, keys, 1, 1}), mask}));
    }
}

}  // namespace

Builders extreme_norms() {
    Builders builders;
    for (const Distribution each : extremes) {
        for (const float epsilon : {0.0F, 1e-12F}) {
            if (epsilon == 0 && each.deviation == 0) continue;
            builders.emplace_back(
                [=](Trial& trial) { trial.keep(trial.apply(ir::Norm{epsilon}, {rows(trial, each)})); });
            builders.emplace_back(
                [=](Trial& trial) { trial.keep(trial.apply(ir::RmsNorm{epsilon}, {rows(trial, each)})); });
            builders.emplace_back(
                [=](Trial& trial) { trial.keep(trial.apply(ir::L2Norm{epsilon}, {rows(trial, each)})); });
        }
    }
    return builders;
}

Builders extreme_projections() {
    Builders builders;
    for (const Distribution each : {Distribution{0, 1e20F}, {0, 3e37F}, {0, 1e-25F}}) {
        for (const Type type : {Type::f16, Type::q8_0}) {
            for (const int64_t columns : {1, 3, 20}) {
                builders.emplace_back([=](Trial& trial) {
                    const ir::TensorId normed = trial.apply(ir::RmsNorm{0}, {drawn(trial, each, {256, columns, 1, 1})});
                    const ir::TensorId x = trial.apply(ir::Mul{}, {normed, trial.tensor(Type::f32, {256, 1, 1, 1})});
                    trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {256, 20, 1, 1}, Spacing::dense), x}));
                });
            }
        }
    }
    return builders;
}

Builders extreme_sums() {
    Builders builders;
    for (const int64_t length : {5, 300}) {
        builders.emplace_back([=](Trial& trial) {
            Values values = trial.normal(length);
            values.front() = 1e8F;
            values.back() = -1e8F;
            trial.keep(
                trial.apply(ir::SumRows{}, {trial.tensor(Type::f32, {length, 1, 1, 1}, values, Spacing::dense)}));
        });
        for (const float last : {3e38F, INFINITY}) {
            builders.emplace_back([=](Trial& trial) {
                Values values(2 * length + 1, 3e38F);
                std::fill_n(values.begin(), length, -3e38F);
                values.back() = last;
                trial.keep(trial.apply(ir::SumRows{},
                                       {trial.tensor(Type::f32, {2 * length + 1, 1, 1, 1}, values, Spacing::dense)}));
            });
        }
    }
    return builders;
}

Builders extreme_attention() {
    const AttentionCase all[] = {{-FLT_MAX, Type::f32, {0, 1}, 0.25F},     {FLT_MAX, Type::f32, {0, 1}, 0.25F},
                                 {-65504, Type::f16, {0, 1}, 0.25F},       {65504, Type::f16, {0, 1}, 0.25F},
                                 {-INFINITY, Type::f16, {0, 1}, 0x1p122F}, {0, Type::f16, {2e38F, 1e37F}, 0},
                                 {0, Type::f16, {0, 1e-30F}, 0.25F}};
    Builders builders;
    for (const AttentionCase& each : all) {
        for (const int64_t queries : {1, 21}) {
            builders.emplace_back([=](Trial& trial) { attend(trial, each, queries, true); });
            if (each.mask_type == Type::f16)
                builders.emplace_back([=](Trial& trial) { attend(trial, each, queries, false); });
        }
    }
    return builders;
}

}  // namespace tenon::testing::cases
