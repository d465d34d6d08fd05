#include <cmath>

#include "kernel_check.h"

namespace tenon::testing {
namespace {

TEST(CpuRecurrent, ConvolvesEachChannel) {
    check_kernels(30, float_tolerance, [](Trial& trial) {
        const auto taps = trial.one_of<int64_t>({4, trial.number(1, 9)});
        const Spacing spacing = trial.one_of({Spacing::dense, Spacing::scattered});
        const auto tokens = trial.one_of<int64_t>({1, trial.number(2, 40), 600});
        const int64_t channels = trial.number(1, 200);
        trial.keep(trial.apply(ir::SsmConv{},
                               {trial.tensor(Type::f32, {taps - 1 + tokens, channels, trial.number(1, 2), 1}, spacing),
                                trial.tensor(Type::f32, {taps, channels, 1, 1}, spacing)}));
    });
}

TEST(CpuRecurrent, GatedDeltaRuleWithSlowAndSuddenDecay) {
    check_kernels(60, float_tolerance, [](Trial& trial) {
        const auto length = trial.one_of<int64_t>({128, trial.number(2, 100)});
        const ir::Shape values{length, 2 * trial.number(1, 2), trial.one_of<int64_t>({1, trial.number(2, 60)}),
                               trial.number(1, 2)};
        const ir::Shape keys{length, trial.number(1, 2), values[2], trial.one_of({int64_t{1}, values[3]})};
        const auto drawn = [&](const ir::Shape& shape, const std::function<float(float)>& transform) {
            Values numbers = trial.normal(shape[0] * shape[1] * shape[2] * shape[3]);
            for (float& number : numbers) number = transform(number);
            return trial.tensor(Type::f32, shape, numbers, Spacing::scattered);
        };
        const auto unit = [&](float x) { return x / std::sqrt(static_cast<float>(length)); };
        const float steepness = trial.one_of({0.05F, 3.0F});
        const int64_t snapshots = trial.number(1, std::min<int64_t>(3, values[2]));
        trial.keep(
            trial.apply(ir::GatedDeltaNet{},
                        {drawn(keys, unit), drawn(keys, unit), trial.tensor(Type::f32, values),
                         drawn({trial.coin() ? 1 : length, values[1], values[2], values[3]},
                               [&](float x) { return x > 2 ? -200 : -steepness * std::abs(x); }),
                         drawn({1, values[1], values[2], values[3]}, [](float x) { return 1 / (1 + std::exp(x)); }),
                         trial.tensor(Type::f32, {length * length * values[1], snapshots, values[3], 1})}));
    });
}

}  // namespace
}  // namespace tenon::testing
