#include "compile/compile.h"

#include <gtest/gtest.h>

#include "backends/cpu/device.h"
#include "backends/reference/device.h"
#include "base/error.h"
#include "support/trial.h"

namespace tenon::testing {
namespace {

constexpr int64_t width = 64;

/// The fused steps, as op names joined by '+'.
std::string steps_of(const Trial& trial, const device::Device& device = cpu::device()) {
    const ir::Program program = trial.compiled(device, true);
    std::string text;
    for (size_t first = 0; first < program.ops.size(); first += program.ops[first].step_size) {
        for (const ir::Op& op : program.step_at(first)) {
            text += &op != &program.ops[first] ? "+" : text.empty() ? "" : " ";
            text += ir::info(op.operation.id()).name;
        }
    }
    return text;
}

struct Layer : Trial {
    explicit Layer(uint32_t seed = 1, int64_t tokens = 3)
        : Trial(seed), x(tensor(Type::f32, {width, tokens, 1, 1}, Spacing::dense)) {}

    ir::TensorId normed(ir::TensorId input) {
        return apply(ir::Mul{}, {apply(ir::RmsNorm{1e-5F}, {input}), tensor(Type::f32, {width, 1, 1, 1})});
    }
    ir::TensorId matrix(Type type = Type::f32) {
        return tensor(type, {width, width, 1, 1}, normal(width * width, 0.125F), Spacing::dense);
    }
    ir::TensorId product(ir::TensorId input) { return apply(ir::MulMat{}, {matrix(), input}); }

    ir::TensorId x;
};

TEST(Fusion, AFeedForwardBlockIsTwoSteps) {
    Layer layer;
    const ir::TensorId input = layer.normed(layer.x);
    const ir::TensorId hidden =
        layer.apply(ir::Glu{ir::GluFunction::swiglu}, {layer.product(input), layer.product(input)});
    layer.keep(layer.apply(ir::Add{}, {layer.product(hidden), layer.x}));
    EXPECT_EQ(steps_of(layer), "rms_norm+mul+mul_mat+mul_mat+glu mul_mat+add");
    EXPECT_EQ(steps_of(layer, reference::device()), "rms_norm mul mul_mat mul_mat glu mul_mat add");
}

TEST(Fusion, ProductsOfOneInputAreGatheredFromAmongOtherOps) {
    Layer layer;
    const ir::TensorId input = layer.normed(layer.x);
    for (int i = 0; i < 3; ++i) layer.keep(layer.apply(ir::Scale{2, 0}, {layer.product(input)}));
    EXPECT_EQ(steps_of(layer), "rms_norm+mul+mul_mat+mul_mat+mul_mat scale scale scale");
}

TEST(Fusion, AResultThatTheClientReadsIsStored) {
    Layer layer;
    layer.keep(layer.product(layer.keep(layer.normed(layer.x))));
    EXPECT_EQ(steps_of(layer), "rms_norm+mul mul_mat");
}

TEST(Fusion, AResultThatAViewReadsIsStored) {
    Layer layer;
    const ir::TensorId y = layer.product(layer.x);
    layer.keep(layer.apply(ir::Add{}, {y, layer.x}));
    layer.keep(layer.apply(ir::Scale{2, 0}, {layer.view(y, ir::Layout::dense({Type::f32, {8, 1, 1, 1}}), 16)}));
    EXPECT_EQ(steps_of(layer), "mul_mat add scale");
}

TEST(Fusion, AProductDoesNotMovePastAWriteToItsWeights) {
    Layer layer;
    const ir::TensorId cache = layer.matrix();
    layer.keep(layer.product(layer.x));
    layer.apply(ir::Scale{2, 0}, {cache}, cache);
    layer.keep(layer.apply(ir::MulMat{}, {cache, layer.x}));
    EXPECT_EQ(steps_of(layer), "mul_mat scale mul_mat");
}

TEST(Fusion, FloatAndQuantizedWeightsDoNotShareAStep) {
    Layer layer;
    const ir::TensorId input = layer.normed(layer.x);
    for (const Type type : {Type::q8_0, Type::f16, Type::q4_0})
        layer.keep(layer.apply(ir::MulMat{}, {layer.matrix(type), input}));
    EXPECT_EQ(steps_of(layer), "rms_norm+mul mul_mat+mul_mat mul_mat");
}

TEST(Planning, AChainOfElementwiseOpsUsesOneBuffer) {
    Layer layer;
    ir::TensorId y = layer.x;
    for (int i = 0; i < 5; ++i) y = layer.apply(ir::Scale{2, 1}, {y});
    layer.keep(y);
    ir::Program program = layer.program();
    EXPECT_EQ(compile::plan_memory(program), layer.layout(y).extent());
}

TEST(Placement, AnOpThatNoDeviceSupportsIsNamed) {
    Trial trial(1);
    trial.keep(
        trial.apply(ir::MulMat{}, {trial.tensor(Type::i32, {4, 2, 1, 1}), trial.tensor(Type::f32, {4, 3, 1, 1})}));
    struct Picky : device::HostDevice {
        const char* name() const override { return "Picky"; }
        const char* description() const override { return ""; }
        bool supports(const ir::Operation&, const ir::Inputs&, const ir::Layout&) const override { return false; }
        std::unique_ptr<device::Backend> open() const override { return nullptr; }
    };
    try {
        trial.compiled(Picky(), false);
        FAIL() << "it compiled";
    } catch (const Error& error) {
        EXPECT_STREQ(error.what(), "mul_mat: Picky cannot compute f32[2, 3] from i32[4, 2], f32[4, 3]");
    }
}

/// Ops on random earlier results, with views, writes in place, and some results kept.
void build_random_graph(Layer& layer) {
    std::vector<ir::TensorId> results{layer.x, layer.product(layer.x)};
    const auto pick = [&] {
        return results[layer.number(std::max<int64_t>(0, std::ssize(results) - 4), std::ssize(results) - 1)];
    };
    for (int i = 0; i < 25; ++i) {
        const ir::TensorId a = pick();
        const ir::TensorId b = pick();
        switch (layer.number(0, 8)) {
            case 0: results.push_back(layer.normed(a)); break;
            case 1:
            case 2: results.push_back(layer.product(a)); break;
            case 3: results.push_back(layer.apply(ir::Add{}, {a, b})); break;
            case 4:
                results.push_back(layer.apply(ir::Add{}, {layer.product(a), b}, layer.coin() ? ir::none : b));
                break;
            case 5: results.push_back(layer.apply(ir::Scale{0.5F, 0.1F}, {a}, layer.coin() ? a : ir::none)); break;
            case 6: {
                const ir::TensorId input = layer.normed(a);
                results.push_back(
                    layer.apply(ir::Glu{ir::GluFunction::swiglu}, {layer.product(input), layer.product(input)}));
                break;
            }
            case 7: {
                const ir::TensorId row = layer.view(b, ir::Layout::dense({Type::f32, {width, 1, 1, 1}}));
                results.push_back(layer.apply(ir::Sub{}, {a, row}));
                break;
            }
            default: layer.keep(layer.view(a, ir::Layout::dense({Type::f32, {8, 1, 1, 1}}), 32)); break;
        }
    }
    layer.keep(results.back());
}

TEST(Compile, RandomGraphsKeepTheirMeaningWhenFusedPlannedAndThreaded) {
    for (uint32_t seed = 0; seed < 200; ++seed) {
        SCOPED_TRACE(seed);
        Layer layer(seed, seed % 4 == 0 ? 150 : seed % 4);
        build_random_graph(layer);
        const Values expected = layer.expected();
        ASSERT_TRUE(same_bits(layer.run(reference::device()), expected));
        const Values fused = layer.run(cpu::device(), {.threads = 3, .fused = true});
        ASSERT_LE(relative_error(fused, expected), 1e-9);
        ASSERT_TRUE(same_bits(fused, layer.run(cpu::device(), {.threads = 1, .fused = false})));
    }
}

}  // namespace
}  // namespace tenon::testing
