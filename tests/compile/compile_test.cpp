#include "compile/compile.h"

#include <gmock/gmock.h>

#include "backends/cpu/device.h"
#include "backends/reference/device.h"
#include "base/error.h"
#include "support/seeds.h"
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

/// Cached states, and a delta rule that takes some and gives new ones.
struct CachedRecurrence : Trial {
    static constexpr int64_t length = 40;
    static constexpr int64_t heads = 3;
    static constexpr int64_t state = length * length * heads;
    static constexpr ir::Shape cache_shape{state, 4, 1, 1};

    explicit CachedRecurrence(int64_t token_count = 1)
        : Trial(1), tokens(token_count), cache(keep(tensor(Type::f32, cache_shape, Spacing::dense))) {}

    ir::TensorId cached(int64_t first_float, int64_t sequences) {
        return view(cache, ir::Layout::dense({Type::f32, {state, 1, sequences, 1}}), 4 * first_float);
    }
    ir::TensorId gathered(const Values& rows) {
        const auto count = std::ssize(rows);
        const ir::TensorId states =
            apply(ir::GetRows{}, {cache, tensor(Type::i32, {count, 1, 1, 1}, rows, Spacing::dense)});
        return view(states, ir::Layout::dense({Type::f32, {state, 1, count, 1}}));
    }
    /// Keeps the outputs, and returns the new states.
    ir::TensorId advance(ir::TensorId states) {
        const int64_t sequences = layout(states).shape[2];
        const auto drawn = [&](int64_t row) {
            return tensor(Type::f32, {row, heads, tokens, sequences}, normal(row * heads * tokens * sequences, 0.1F),
                          Spacing::dense);
        };
        const ir::TensorId result =
            apply(ir::GatedDeltaNet{}, {drawn(length), drawn(length), drawn(length), drawn(1), drawn(1), states});
        const int64_t outputs = length * heads * tokens * sequences;
        keep(apply(ir::Scale{2, 0}, {view(result, ir::Layout::dense({Type::f32, {outputs, 1, 1, 1}}))}));
        return view(result, ir::Layout::dense({Type::f32, {state, 1, sequences, 1}}), 4 * outputs);
    }
    void store(ir::TensorId states, int64_t first_float) {
        apply(ir::Copy{layout(states)}, {states}, cached(first_float, layout(states).shape[2]));
    }
    void expect_steps(const char* steps) const {
        EXPECT_EQ(steps_of(*this), steps);
        EXPECT_LE(relative_error(run(cpu::device(), {.threads = 3, .fused = true}), expected()), 1e-11) << steps;
    }

    int64_t tokens;
    ir::TensorId cache;
};

TEST(Fusion, ADeltaRuleWorksOnItsCache) {
    for (const int64_t tokens : {1, 5}) {
        for (const float row : {1.0F, 3.0F}) {
            CachedRecurrence one(tokens);
            one.store(one.advance(one.gathered({row})), CachedRecurrence::state);
            one.expect_steps("get_rows+gated_delta_net+copy scale");
        }
        CachedRecurrence direct(tokens);
        direct.store(direct.advance(direct.cached(CachedRecurrence::state, 2)), CachedRecurrence::state);
        direct.expect_steps("gated_delta_net+copy scale");
    }
}

TEST(Fusion, NewStatesDoNotReplaceOldOnesThatAreStillToBeRead) {
    CachedRecurrence swapped;
    swapped.store(swapped.advance(swapped.gathered({1, 0})), 0);
    swapped.expect_steps("get_rows gated_delta_net+copy scale");

    CachedRecurrence between_rows;
    between_rows.store(between_rows.advance(between_rows.gathered({0})), 200);
    between_rows.expect_steps("get_rows gated_delta_net+copy scale");

    CachedRecurrence shifted;
    shifted.store(shifted.advance(shifted.cached(0, 2)), CachedRecurrence::state);
    shifted.expect_steps("gated_delta_net scale copy");
}

TEST(Fusion, ADeltaRuleKeepsTheOrderOfOtherUsesOfItsCache) {
    CachedRecurrence written;
    const ir::TensorId old_state = written.gathered({2});
    written.apply(ir::Scale{3, 0}, {written.cache}, written.cache);
    written.store(written.advance(old_state), 0);
    written.expect_steps("get_rows scale gated_delta_net+copy scale");

    CachedRecurrence read;
    const ir::TensorId new_state = read.advance(read.gathered({2}));
    read.keep(read.apply(ir::Scale{3, 0}, {read.cache}));
    read.store(new_state, 0);
    read.expect_steps("get_rows gated_delta_net scale scale copy");
}

TEST(Fusion, StatesThatOthersReadAreStored) {
    CachedRecurrence old_read;
    old_read.store(old_read.advance(old_read.keep(old_read.gathered({2}))), 0);
    old_read.expect_steps("get_rows gated_delta_net+copy scale");

    CachedRecurrence new_read;
    const ir::TensorId new_state = new_read.advance(new_read.gathered({2}));
    new_read.store(new_state, 0);
    new_read.keep(new_read.apply(ir::Scale{3, 0}, {new_state}));
    new_read.expect_steps("get_rows gated_delta_net scale copy scale");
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
