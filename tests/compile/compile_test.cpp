#include "compile/compile.h"

#include <gmock/gmock.h>

#include "backends/cpu/device.h"
#include "backends/reference/device.h"
#include "base/error.h"
#include "steps.h"
#include "support/seeds.h"
#include "support/trial.h"

namespace tenon::testing {
namespace {

constexpr int64_t width = 64;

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

TEST(Fusion, AGateMayBeAnActivationAndAMultiplication) {
    for (const bool gate_first : {true, false}) {
        Layer layer;
        const ir::TensorId first = layer.product(layer.x);
        const ir::TensorId gate =
            layer.apply(ir::Unary{ir::UnaryFunction::gelu}, {gate_first ? first : layer.product(layer.x)});
        layer.keep(layer.apply(ir::Mul{}, {gate_first ? layer.product(layer.x) : first, gate}));
        EXPECT_EQ(steps_of(layer), "mul_mat+mul_mat+unary+mul");
        EXPECT_LE(relative_error(layer.run(cpu::device(), {.fused = true}), layer.expected()), 1e-9);
    }
}

TEST(Fusion, ExpertsShareAStepOnlyIfTheSameOnesAreChosen) {
    for (const bool same : {true, false}) {
        Trial trial(1);
        const ir::TensorId x = trial.tensor(Type::f32, {width, 1, 2, 1});
        const auto choices = [&](const Values& ids) {
            return trial.tensor(Type::i32, {2, 2, 1, 1}, ids, Spacing::dense);
        };
        const auto experts = [&](ir::TensorId ids) {
            return trial.apply(ir::MulMatId{}, {trial.tensor(Type::f32, {width, 40, 3, 1}), x, ids});
        };
        const ir::TensorId ids = choices({0, 2, 2, 1});
        trial.keep(
            trial.apply(ir::Glu{ir::GluFunction::swiglu}, {experts(ids), experts(same ? ids : choices({1, 0, 0, 2}))}));
        EXPECT_EQ(steps_of(trial), same ? "mul_mat_id+mul_mat_id+glu" : "mul_mat_id mul_mat_id glu");
        EXPECT_LE(relative_error(trial.run(cpu::device(), {.threads = 2, .fused = true}), trial.expected()), 1e-9);
    }
}

TEST(Fusion, AttentionWaitsForItsValues) {
    Layer layer;
    const ir::TensorId weights = layer.apply(ir::SoftMax{1, 0}, {layer.product(layer.x)});
    const ir::TensorId values = layer.apply(ir::Scale{2, 0}, {layer.matrix()});
    layer.keep(layer.apply(ir::MulMat{}, {values, weights}));
    EXPECT_EQ(steps_of(layer), "scale mul_mat+soft_max+mul_mat");
}

TEST(Fusion, AttentionDoesNotWaitPastAWriteToItsKeys) {
    Layer layer;
    const ir::TensorId keys = layer.matrix();
    const ir::TensorId weights = layer.apply(ir::SoftMax{1, 0}, {layer.apply(ir::MulMat{}, {keys, layer.x})});
    layer.apply(ir::Scale{2, 0}, {keys}, keys);
    layer.keep(layer.product(weights));
    EXPECT_EQ(steps_of(layer), "mul_mat soft_max scale mul_mat");
}

TEST(Fusion, AttentionWeightsThatTheClientReadsAreStored) {
    Layer layer;
    layer.keep(layer.product(layer.keep(layer.apply(ir::SoftMax{1, 0}, {layer.product(layer.x)}))));
    EXPECT_EQ(steps_of(layer), "mul_mat soft_max mul_mat");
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

TEST(Planning, AnInputThatNothingReadsLiesAboveAllThatIsUsed) {
    Layer layer;
    const ir::TensorId y = layer.keep(layer.product(layer.product(layer.x)));
    ir::Program program = layer.program();
    const int64_t used = compile::plan_memory(program);

    program = layer.program();
    program.buffers.insert(program.buffers.end(), 2, {1 << 20, ir::Storage::input});
    EXPECT_EQ(compile::plan_memory(program), used + (2 << 20));
    EXPECT_LT(program.buffers[program.tensors[y].buffer].offset, used);
    EXPECT_EQ(program.buffers.end()[-2].offset, used);
    EXPECT_EQ(program.buffers.back().offset, used + (1 << 20));
}

/// Why the validator refuses a plan in which `moved` has been put `shift` bytes into `victim`.
std::string verdict(const Trial& trial, ir::TensorId moved, ir::TensorId victim, int64_t shift = 0) {
    ir::Program program = trial.program();
    int64_t end = 0;
    for (ir::Buffer& buffer : program.buffers) buffer.offset = std::exchange(end, end + 2 * buffer.size);
    const auto offset_of = [&](ir::TensorId id) -> int64_t& {
        return program.buffers[program.tensors[id].buffer].offset;
    };
    offset_of(moved) = offset_of(victim) + shift;
    try {
        compile::validate_plan(program, end, [](ir::TensorId id) { return std::to_string(id); });
        return "valid";
    } catch (const Error& error) {
        return error.what();
    }
}

TEST(PlanValidator, RefusesTensorsThatAreAliveTogetherAndOverlap) {
    Layer layer;
    const ir::TensorId output = layer.keep(layer.product(layer.x));
    const ir::TensorId early = layer.product(layer.x);
    const ir::TensorId middle = layer.product(layer.x);
    const ir::TensorId sum = layer.apply(ir::Add{}, {early, middle});
    const ir::TensorId last = layer.keep(layer.product(sum));
    const auto refusal = [](ir::TensorId writer, ir::TensorId victim) {
        return format("invalid memory plan: {} overwrites {}, which is still needed", writer, victim);
    };
    EXPECT_EQ(verdict(layer, last, early), "valid");
    EXPECT_EQ(verdict(layer, sum, early), "valid");
    EXPECT_EQ(verdict(layer, sum, early, 64), refusal(sum, early));
    EXPECT_EQ(verdict(layer, middle, early, layer.layout(early).extent() - 1), refusal(middle, early));
    EXPECT_EQ(verdict(layer, last, sum), refusal(last, sum));
    EXPECT_EQ(verdict(layer, middle, output), refusal(middle, output));
    EXPECT_THAT(verdict(layer, last, last, 1 << 20), ::testing::HasSubstr("takes bytes"));
}

TEST(Placement, OpsGoWithTheirWeightsOrElseWithTheirNeighbours) {
    struct Remote final : device::HostDevice, device::MemoryKind {
        const char* name() const override { return "Remote"; }
        const char* description() const override { return ""; }
        bool can_access(const device::MemoryKind& kind) const override { return &kind == this; }
        bool supports(const ir::Operation& operation, const ir::Inputs&, const ir::Layout&) const override {
            return !operation.is<ir::Unary>();
        }
        std::unique_ptr<device::Backend> open() const override { return nullptr; }
        size_t alignment() const override { return 64; }
        size_t max_size() const override { return 0; }
        bool is_host() const override { return true; }
        std::unique_ptr<device::Memory> allocate(size_t) const override { return nullptr; }
    } const remote;

    Layer layer;
    const auto scaled = [&](ir::TensorId x) { return layer.apply(ir::Scale{2, 0}, {x}); };
    const ir::TensorId host_weights = layer.matrix();
    const ir::TensorId y = layer.product(scaled(layer.apply(ir::MulMat{}, {host_weights, layer.x})));
    layer.keep(scaled(layer.apply(ir::Unary{ir::UnaryFunction::relu}, {y})));
    ir::Program program = layer.program();
    std::vector<const device::MemoryKind*> homes;
    homes.reserve(program.buffers.size());
    for (const ir::Buffer& buffer : program.buffers) homes.push_back(buffer.planned() ? nullptr : &remote);
    homes[program.tensors[host_weights].buffer] = &device::host_memory();
    compile::place(program, std::array<const device::Device*, 2>{&remote, &cpu::device()}, nullptr, homes);

    std::vector<int> devices;
    devices.reserve(program.ops.size());
    for (const ir::Op& op : program.ops) devices.push_back(op.device);
    EXPECT_THAT(devices, ::testing::ElementsAre(1, 0, 0, 1, 0));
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
        switch (layer.number(0, 9)) {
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
            case 8: {
                const ir::TensorId input = layer.normed(a);
                const ir::TensorId gate = layer.apply(ir::Unary{ir::UnaryFunction::silu}, {layer.product(input)});
                results.push_back(layer.apply(ir::Mul{}, {gate, layer.coin() ? layer.product(input) : b}));
                break;
            }
            default: layer.keep(layer.view(a, ir::Layout::dense({Type::f32, {8, 1, 1, 1}}), 32)); break;
        }
    }
    layer.keep(results.back());
}

TEST(Compile, RandomGraphsKeepTheirMeaningWhenFusedPlannedAndThreaded) {
    for (const uint32_t seed : seeds(200)) {
        SCOPED_TRACE(format("TENON_FIRST_SEED={}", seed));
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
