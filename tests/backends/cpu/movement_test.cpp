#include "backends/cpu/device.h"
#include "base/error.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

Type storable_type(Trial& trial) {
    return trial.one_of({Type::f32, Type::f16, Type::bf16, Type::q8_0, Type::q4_0, Type::q5_1});
}

TEST(CpuMovement, CopiesConvertAndReshape) {
    check_kernels(100, 0, [](Trial& trial) {
        const Type from = storable_type(trial);
        const Type to = storable_type(trial);
        ir::Shape shape = random_shape(trial);
        if (info(from).quantized || info(to).quantized) shape[0] = 32 * trial.number(1, 9);
        const ir::TensorId x = trial.tensor(from, shape, trial.one_of({Spacing::dense, Spacing::scattered}));
        trial.keep(trial.apply(ir::Copy{{to, shape}}, {x}, trial.tensor(to, shape)));
        trial.keep(trial.apply(ir::Copy{{to, {shape[0] * shape[1], shape[3], shape[2], 1}}}, {x}));
    });
}

TEST(CpuMovement, CopiesTranspose) {
    check_kernels(60, 0, [](Trial& trial) {
        const ir::Shape shape{trial.number(1, 70), trial.number(2, 70), trial.number(2, 20), trial.number(2, 3)};
        const Type to = trial.one_of({Type::f32, Type::f16});
        const ir::TensorId x = trial.tensor(Type::f32, shape, Spacing::transposed);
        trial.keep(trial.apply(ir::Copy{{to, shape}}, {x}, trial.tensor(to, shape)));
    });
}

TEST(CpuMovement, ConcatenatesAlongEachAxis) {
    check_kernels(40, 0, [](Trial& trial) {
        const auto axis = static_cast<int32_t>(trial.number(0, 3));
        ir::Shape shape{trial.number(1, 70), trial.number(2, 40), trial.number(2, 4), trial.number(2, 3)};
        const ir::TensorId a = trial.tensor(Type::f32, shape);
        shape[axis] = trial.number(2, 20);
        const ir::TensorId b = trial.tensor(Type::f32, shape, trial.one_of({Spacing::dense, Spacing::transposed}));
        trial.keep(trial.apply(ir::Concat{axis}, {a, b}));
    });
}

TEST(CpuMovement, GetsRows) {
    check_kernels(40, 0, [](Trial& trial) {
        const ir::Shape table{32 * trial.one_of<int64_t>({trial.number(1, 20), 300}), trial.number(1, 30),
                              trial.number(1, 3), trial.number(1, 2)};
        const ir::Shape list{trial.number(1, 40), table[2], table[3], 1};
        Values indices(list[0] * list[1] * list[2]);
        for (float& index : indices) index = static_cast<float>(trial.number(0, table[1] - 1));
        trial.keep(trial.apply(ir::GetRows{}, {trial.tensor(storable_type(trial), table),
                                               trial.tensor(Type::i32, list, indices, Spacing::scattered)}));
    });
}

TEST(CpuMovement, SetsRowsAndLeavesTheOthers) {
    check_kernels(40, 0, [](Trial& trial) {
        const Type type = storable_type(trial);
        const ir::Shape rows{info(type).block_elements * trial.number(1, 20), trial.number(1, 40), trial.number(1, 3),
                             trial.number(1, 2)};
        Values indices(rows[1]);
        for (size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<float>(i * 7 % 47);
        const ir::TensorId list =
            trial.tensor(trial.one_of({Type::i32, Type::i64}), {rows[1], 1, 1, 1}, indices, Spacing::dense);
        const ir::TensorId table = trial.tensor(type, {rows[0], 47, rows[2], rows[3]});
        trial.keep(trial.apply(ir::SetRows{}, {trial.tensor(Type::f32, rows), list, table}, table));
    });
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
