#include "backends/reference/kernels.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "backends/reference/examples.h"
#include "ir/error_of.h"
#include "ir/ops.h"

namespace tenon::reference {
namespace {

enum class Arrangement { dense, scattered };

/// Calls `visit(number, address)` for each element.
template <class Visit>
void each_element(const device::View& view, Visit visit) {
    for (int64_t i = 0; i < view.elements(); ++i) {
        visit(i, view.row(i / view.shape[0]) + i % view.shape[0] * view.strides[0]);
    }
}

/// An example's tensors in memory.
class Bench {
public:
    Bench(const Example& example, Arrangement arrangement) : operation_(example.operation) {
        for (size_t i = 0; i < example.inputs.size(); ++i) {
            const Values& input = example.inputs[i];
            const device::View& view = operands.in[i] = allocate(input.type, arrangement);
            inputs_.layouts[i] = &view;
            each_element(
                view, [&](int64_t n, std::byte* at) { info(view.type).encode(&input.values.at(n), at, 1, nullptr); });
        }
        const ir::TensorType result = ir::info(operation_.id()).result(operation_, inputs_);
        operands.out = operation_.is<ir::SetRows>() ? operands.in[2] : allocate(result, arrangement);
        // Some ops address their result as one dense array.
        if (!supported()) operands.out = allocate(result, Arrangement::dense);
    }

    bool supported() const { return supports(operation_, inputs_, operands.out); }

    std::vector<float> run_at_once() {
        run(operation_, operands, 0, work_items(operation_, operands));
        return output();
    }

    std::vector<float> run_backwards() {
        for (int64_t item = work_items(operation_, operands); item > 0; --item)
            run(operation_, operands, item - 1, item);
        return output();
    }

    device::Operands operands;

private:
    /// Scattered, axis 3 is the fastest and there is a gap after each element.
    device::View allocate(const ir::TensorType& type, Arrangement arrangement) {
        ir::Layout layout = ir::Layout::dense(type);
        if (arrangement == Arrangement::scattered) {
            int64_t stride = 2 * info(type.type).block_bytes;
            for (int axis = ir::max_dims - 1; axis >= 0; --axis) {
                layout.strides[axis] = stride;
                stride *= type.shape[axis];
            }
        }
        return {layout, memory_.emplace_back(std::max<int64_t>(layout.extent(), 1), std::byte{0x55}).data()};
    }

    std::vector<float> output() const {
        std::vector<float> values(operands.out.elements());
        each_element(operands.out,
                     [&](int64_t n, std::byte* at) { info(operands.out.type).decode(at, &values[n], 1); });
        return values;
    }

    ir::Operation operation_;
    ir::Inputs inputs_;
    std::vector<std::vector<std::byte>> memory_;
};

std::string title(const Example& example) {
    return format("example {}, of {}", &example - examples().data(), ir::info(example.operation.id()).name);
}

std::vector<float> computed(const Example& example) {
    return Bench(example, Arrangement::dense).run_at_once();
}

TEST(ReferenceKernels, EveryOpHasAnExample) {
    std::set<ir::OpId> ids{ir::OpIdOf<ir::HostCall>::value};
    for (const Example& example : examples()) ids.insert(example.operation.id());
    for (ir::OpId id = 0; id < ir::op_count(); ++id) EXPECT_TRUE(ids.contains(id)) << ir::info(id).name;
}

TEST(ReferenceKernels, GiveTheValuesWorkedOutByHand) {
    for (const Example& example : examples()) {
        SCOPED_TRACE(title(example));
        Bench bench(example, Arrangement::dense);
        ASSERT_TRUE(bench.supported());
        const std::vector<float> actual = bench.run_at_once();
        ASSERT_EQ(actual.size(), example.expected.size());
        for (size_t i = 0; i < actual.size(); ++i) {
            const float expected = example.expected[i];
            const bool close =
                std::isfinite(expected) && std::abs(actual[i] - expected) <= 1e-6f * (1 + std::abs(expected));
            EXPECT_TRUE(close || actual[i] == expected)
                << "element " << i << " is " << actual[i] << ", not " << expected;
        }
    }
}

TEST(ReferenceKernels, StridesAndTheOrderOfItemsChangeNothing) {
    for (const Example& example : examples()) {
        EXPECT_EQ(Bench(example, Arrangement::scattered).run_backwards(), computed(example)) << title(example);
    }
}

TEST(ReferenceKernels, OpsThatMayOverwriteTheirInputGiveTheSameInPlace) {
    for (const Example& example : examples()) {
        if (!ir::info(example.operation.id()).may_overwrite_input) continue;
        for (const Arrangement arrangement : {Arrangement::dense, Arrangement::scattered}) {
            Bench bench(example, arrangement);
            bench.operands.out = bench.operands.in[0];
            EXPECT_EQ(bench.run_backwards(), computed(example)) << title(example);
        }
    }
}

TEST(ReferenceKernels, IndicesOutOfRangeAreErrors) {
    const Values rows{{1, 2}, {1, 2}};
    const Values one{{1}, {1}};
    const auto error = [](const Example& example) { return error_of([&] { computed(example); }); };
    const auto index = [](float value) { return Values{{1}, {value}, Type::i32}; };
    EXPECT_EQ(error({ir::GetRows{}, {rows, index(2)}, {}}), "get_rows: row 2 is out of range: there are 2");
    EXPECT_EQ(error({ir::SetRows{}, {one, index(-1), rows}, {}}), "set_rows: row -1 is out of range: there are 2");
    EXPECT_EQ(error({ir::AddId{}, {one, rows, index(9)}, {}}), "add_id: expert 9 is out of range: there are 2");
    EXPECT_EQ(error({ir::MulMatId{}, {rows, one, index(1)}, {}}), "mul_mat_id: expert 1 is out of range: there are 1");
    EXPECT_EQ(error({ir::SsmScan{}, {one, one, one, one, one, one, index(1)}, {}}),
              "ssm_scan: state 1 is out of range: there are 1");
}

TEST(ReferenceKernels, RefuseArithmeticThatWouldRoundIntegers) {
    const Values integer{{1}, {1}, Type::i32};
    EXPECT_FALSE(Bench({ir::Add{}, {integer, integer}, {}}, Arrangement::dense).supported());
    EXPECT_FALSE(Bench({ir::Copy{{Type::i64, {1, 1, 1, 1}}}, {integer}, {}}, Arrangement::dense).supported());
}

TEST(ReferenceKernels, RefuseQuantizedTensorsThatAreTransposed) {
    const ir::Layout out = ir::Layout::dense({Type::f32, {32, 64, 1, 1}});
    ir::Layout weights = ir::Layout::dense({Type::q4_0, out.shape});
    const ir::Operation copy = ir::Operation::of(ir::Copy{out});
    EXPECT_TRUE(supports(copy, {{&weights}}, out));
    weights.strides = {36, 18, 1152, 1152};
    EXPECT_FALSE(supports(copy, {{&weights}}, out));
}

TEST(ReferenceKernels, ABonusOfTheWrongSizeIsAnErrorOnlyWhenRun) {
    const Values one{{1}, {1}};
    Bench bench({ir::RwkvWkv6{}, {one, one, one, {{2}, {1, 2}}, one, one}, {}}, Arrangement::dense);
    EXPECT_TRUE(bench.supported());
    EXPECT_EQ(error_of([&] { bench.run_at_once(); }),
              "rwkv_wkv6: the bonus f32[2] must be as large as one token of f32[1]");
}

TEST(ReferenceKernels, AnEmptyResultIsNoWork) {
    const Example example{ir::MulMat{}, {{{2}, {1, 2}}, {{2, 0}, {}}}, {}};
    EXPECT_EQ(work_items(example.operation, Bench(example, Arrangement::dense).operands), 0);
}

}  // namespace
}  // namespace tenon::reference
