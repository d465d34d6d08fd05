#include "backends/cpu/device.h"
#include "base/error.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

TEST(CpuMovement, CopiesConvertAndReshape) {
    check_kernels(100, 0, cases::converting_copy);
}

TEST(CpuMovement, CopiesTranspose) {
    check_kernels(60, 0, cases::transposing_copy);
}

TEST(CpuMovement, CopiesTransposeFromHalvesAndIntoViews) {
    check_kernels(60, 0, [](Trial& trial) {
        const ir::Shape shape{trial.number(2, 70), trial.number(2, 40), trial.number(2, 20), 2};
        const Type from = trial.one_of({Type::f32, Type::f16, Type::bf16});
        const Type to = from == Type::f16 ? Type::f32 : trial.one_of({Type::f32, Type::f16});
        const auto spacing = [&] { return trial.one_of({Spacing::scattered, Spacing::transposed}); };
        trial.keep(trial.apply(ir::Copy{{to, shape}}, {trial.tensor(from, shape, spacing())},
                               trial.tensor(to, shape, spacing())));
    });
}

TEST(CpuMovement, RoundsToQ8_0AsItsCodecDoes) {
    check_kernels(30, 0, [](Trial& trial) {
        const ir::Shape shape{32 * trial.number(1, 11), 5, 1, 1};
        Values x = trial.normal(shape[0] * shape[1], trial.one_of({1e-38F, 1e-6F, 1.0F, 1e7F}));
        std::fill_n(x.end() - 32, 32, 0.0F);
        // Ties, with a scale of one.
        for (int i = 0; i < 32; ++i) x[i] = i == 0 ? 127 : static_cast<float>(i - 16) / 2;
        trial.keep(trial.apply(ir::Copy{{Type::q8_0, shape}}, {trial.tensor(Type::f32, shape, x, Spacing::scattered)}));
    });
}

TEST(CpuMovement, ConcatenatesAlongEachAxis) {
    check_kernels(40, 0, cases::concat);
}

TEST(CpuMovement, GetsRows) {
    check_kernels(40, 0, cases::get_rows);
}

TEST(CpuMovement, WidensEveryTypeOfCacheExactly) {
    for (const Type type : {Type::q4_0, Type::q4_1, Type::q5_0, Type::q5_1, Type::iq4_nl, Type::q8_0}) {
        check_kernels(2, 0, [&](Trial& trial) {
            const ir::Shape shape{32 * trial.number(1, 9), 7, 1, 1};
            trial.keep(trial.apply(ir::Copy{{Type::f32, shape}}, {trial.tensor(type, shape)}));
        });
    }
}

TEST(CpuMovement, ConcatenatesQuantisedRows) {
    check_kernels(12, 0, [](Trial& trial) {
        const auto axis = static_cast<int32_t>(trial.number(0, 3));
        const Type type = trial.one_of({Type::q4_0, Type::q8_0});
        ir::Shape shape{64, 3, 2, 2};
        const ir::TensorId a = trial.tensor(type, shape);
        shape[axis] = 96;
        trial.keep(trial.apply(ir::Concat{axis}, {a, trial.tensor(type, shape)}));
    });
}

TEST(CpuMovement, StoresOrAddsAPatchInAWindow) {
    check_kernels(20, 0, [](Trial& trial) {
        const ir::TensorId base = trial.tensor(Type::f32, {100, 60, 4, 2}, Spacing::dense);
        const ir::Shape patch{trial.number(1, 90), trial.number(1, 25), trial.number(1, 3), trial.number(1, 2)};
        const ir::Insert op{{trial.one_of({400, 800}), 24000, 96000}, 4 * trial.number(0, 700), trial.coin()};
        trial.keep(trial.apply(op, {base, trial.tensor(Type::f32, patch)}));
    });
}

TEST(CpuMovement, SetsRowsAndLeavesTheOthers) {
    check_kernels(40, 0, cases::set_rows);
}

TEST(CpuMovement, AnIndexOutOfRangeIsAnErrorOnAnyThread) {
    Trial trial(1);
    Values indices(4000);
    indices.back() = 5;
    trial.keep(trial.apply(ir::GetRows{}, {trial.tensor(Type::f32, {64, 5, 1, 1}),
                                           trial.tensor(Type::i32, {4000, 1, 1, 1}, indices, Spacing::dense)}));
    for (const int threads : {1, 4}) EXPECT_THROW(trial.run(cpu::device(), {.threads = threads}), Error);
}

}  // namespace
}  // namespace tenon::testing
