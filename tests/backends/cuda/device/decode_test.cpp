// The kernels and the fusion that are for a token at a time, and the cases that must do without them.

#include <cmath>

#include "backends/cuda/device/agreement.h"
#include "backends/cuda/shim/shim.h"
#include "support/cases.h"
#include "support/device_suite.h"

namespace tenon::testing {
namespace {

struct Launches {
    int all;
    int resident;
    bool operator==(const Launches&) const = default;
};

constexpr Launches one_resident_kernel{1, 1};
constexpr Launches two_ordinary_kernels{2, 0};

/// Expects agreement, and says what each device launched.
Launches launches_of(const Trial& trial, double tolerance) {
    const shim::Counts before = shim::counts();
    expect_agreement(trial, tolerance);
    return {(shim::counts().kernel_launches - before.kernel_launches) / 2,
            (shim::counts().launches_with_dynamic_memory - before.launches_with_dynamic_memory) / 2};
}

Trial one_column(Type type, int64_t length, int64_t rows, Spacing spacing = Spacing::dense) {
    Trial trial(length);
    trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, {length, rows, 1, 1}, spacing),
                                          cases::exact_activations(trial, {length, 1, 1, 1})}));
    return trial;
}

TEST(CudaColumn, EveryTypeGoesRoundItsStagesFromAnyAddress) {
    for (const Type type : weight_types) {
        const bool quantized = info(type).quantized;
        const Trial trial =
            one_column(type, quantized ? 8448 : 2312, 19, quantized ? Spacing::scattered : Spacing::dense);
        EXPECT_EQ(launches_of(trial, exact), one_resident_kernel) << trial.description();
    }
}

TEST(CudaColumn, AWarpTakesUpTo32Pairs) {
    for (const int64_t rows : {1, 16, 17, 512, 513, 2561}) {
        EXPECT_EQ(launches_of(one_column(Type::q8_0, 96, rows), exact), one_resident_kernel) << rows;
    }
}

TEST(CudaColumn, RowsThatAreTooLongOrMisalignedAreStreamed) {
    EXPECT_EQ(launches_of(one_column(Type::q4_0, 32768, 3), exact), two_ordinary_kernels);
    EXPECT_EQ(launches_of(one_column(Type::f16, 301, 9), exact), two_ordinary_kernels);
}

TEST(CudaColumn, OnlyAnRmsNormIsLeftToTheSums) {
    for (const Type type : {Type::f32, Type::q6_k}) {
        for (const bool centered : {false, true}) {
            Trial trial(0);
            const ir::Shape shape{8448, 1, 1, 1};
            ir::TensorId x = trial.tensor(Type::f32, shape, trial.normal(shape[0], 1e-3F), Spacing::dense);
            x = centered ? trial.apply(ir::Norm{1e-5F}, {x}) : trial.apply(ir::RmsNorm{1e-5F}, {x});
            x = trial.apply(ir::Mul{}, {x, trial.tensor(Type::f32, shape)});
            // Products of one step may differ in type.
            for (const Type each : {type, type == Type::f32 ? Type::bf16 : Type::q4_k}) {
                const ir::TensorId y =
                    trial.apply(ir::MulMat{}, {trial.tensor(each, {shape[0], 21, 1, 1}, Spacing::dense), x});
                trial.keep(trial.apply(ir::Add{}, {y, trial.tensor(Type::f32, {21, 1, 1, 1})}));
            }
            EXPECT_EQ(launches_of(trial, type == Type::f32 ? exact : rounded),
                      centered ? two_ordinary_kernels : one_resident_kernel);
        }
    }
}

TEST(CudaColumn, EachExpertHasItsOwnInput) {
    Trial trial(0);
    const ir::TensorId x = trial.tensor(Type::f32, {64, 2, 3, 1}, Spacing::dense);
    const ir::TensorId ids = trial.tensor(Type::i32, {2, 3, 1, 1}, {3, 0, 1, 3, 2, 0}, Spacing::scattered);
    trial.keep(trial.apply(ir::MulMatId{}, {trial.tensor(Type::f16, {64, 41, 4, 1}, Spacing::dense), x, ids}));
    EXPECT_EQ(launches_of(trial, exact), one_resident_kernel);
}

TEST(CudaHeads, ProductsAreTurnedAndStoredInTheirOwnStep) {
    for (int seed = 0; seed < 48; ++seed) {
        Trial trial(seed);
        const bool quantized = seed % 2 == 0;
        const auto tokens = trial.one_of<int64_t>({1, 1, 3, 8});
        cases::head_projection(trial, quantized ? Type::q8_0 : Type::f32, tokens);
        EXPECT_EQ(steps_in(trial), 1) << trial.description();
        const Launches launches = launches_of(trial, quantized ? rounded : halved);
        EXPECT_TRUE(launches == one_resident_kernel || !quantized || tokens > 1) << trial.description();
    }
}

TEST(CudaHeads, ABatchIsTurnedAndStoredAfterwards) {
    Trial trial(0);
    cases::head_projection(trial, Type::f32, 9);
    EXPECT_EQ(steps_in(trial), 5);
    expect_agreement(trial, halved);
}

TEST(CudaHeads, ANormedHeadIsTurnedAndStoredInOneStep) {
    for (int seed = 0; seed < 24; ++seed) {
        Trial trial(seed);
        cases::normed_heads(trial);
        EXPECT_EQ(steps_in(trial), 2) << trial.description();
        expect_agreement(trial, halved);
    }
}

/// The parts of a head projection of one token, to be put together wrongly.
struct Parts : Trial {
    static constexpr ir::Shape flat{32, 1, 1, 1};
    static constexpr ir::Shape heads{16, 2, 1, 1};

    Parts() : Trial(0) {}

    ir::TensorId product() { return apply(ir::MulMat{}, {tensor(Type::f32, {32, 32, 1, 1}, Spacing::dense), x}); }
    ir::TensorId reshaped(ir::TensorId y, const ir::Shape& shape) {
        return view(y, ir::Layout::dense({Type::f32, shape}));
    }
    ir::TensorId turned(ir::TensorId y, float base = 100) {
        return apply(ir::Rope{ir::RopeMode::halves, 16, base}, {y, place});
    }
    ir::TensorId stored(ir::TensorId y, ir::TensorId cache) {
        return keep(apply(ir::SetRows{}, {reshaped(y, flat), place, cache}, cache));
    }

    ir::TensorId x = tensor(Type::f32, flat);
    ir::TensorId place = tensor(Type::i32, {1, 1, 1, 1}, {2}, Spacing::dense);
};

TEST(CudaHeads, WhatOthersCanSeeOrWouldMissStaysAStep) {
    const auto expect_steps = [](size_t steps, const char* reason, const std::function<void(Parts&)>& build) {
        SCOPED_TRACE(reason);
        Parts parts;
        build(parts);
        EXPECT_EQ(steps_in(parts), steps);
        expect_agreement(parts, halved);
    };
    const ir::Shape cache{32, 4, 1, 1};
    expect_steps(1, "nothing", [&](Parts& p) {
        p.stored(p.turned(p.reshaped(p.product(), Parts::heads)), p.tensor(Type::bf16, cache));
    });
    expect_steps(2, "the client reads the product",
                 [](Parts& p) { p.keep(p.turned(p.reshaped(p.keep(p.product()), Parts::heads))); });
    expect_steps(2, "only a part is turned", [](Parts& p) {
        p.keep(p.turned(p.reshaped(p.product(), {16, 1, 1, 1})));
    });
    expect_steps(2, "the heads are interleaved", [](Parts& p) {
        p.keep(p.turned(p.view(p.product(), {{Type::f32, Parts::heads}, {8, 4, 128, 128}})));
    });
    expect_steps(2, "the rotations differ", [](Parts& p) {
        for (const float base : {100.0F, 200.0F}) p.keep(p.turned(p.reshaped(p.product(), Parts::heads), base));
    });
    expect_steps(2, "the cache is quantised", [&](Parts& p) { p.stored(p.product(), p.tensor(Type::q8_0, cache)); });
    expect_steps(3, "the cache is read first", [&](Parts& p) {
        const ir::TensorId table = p.tensor(Type::f32, cache);
        const ir::TensorId y = p.product();
        p.keep(p.apply(ir::Scale{2, 0}, {table}));
        p.stored(y, table);
    });
    expect_steps(2, "the cache holds the weights", [](Parts& p) {
        const ir::TensorId table = p.tensor(Type::f32, {32, 32, 1, 1});
        p.stored(p.apply(ir::MulMat{}, {table, p.x}), table);
    });
    expect_steps(2, "the norm is over all the heads", [](Parts& p) {
        const ir::TensorId normed = p.apply(ir::Mul{}, {p.apply(ir::RmsNorm{1e-5F}, {p.x}), p.x});
        p.keep(p.turned(p.reshaped(normed, Parts::heads)));
    });
    expect_steps(2, "a gate follows", [](Parts& p) {
        const ir::TensorId gate = p.turned(p.reshaped(p.product(), Parts::heads));
        p.keep(p.apply(ir::Glu{ir::GluFunction::swiglu}, {gate, p.turned(p.reshaped(p.product(), Parts::heads))}));
    });
}

TEST(CudaAttendRow, MatchesWithEveryOptionAndSkipsWhatIsMasked) {
    for (int seed = 0; seed < 32; ++seed) {
        Trial trial(seed);
        const auto head_length = [&] { return trial.one_of<int64_t>({8, 64, 80, 256}); };
        const ir::Shape q{head_length(), trial.number(1, 2), 4, trial.number(1, 2)};
        const int64_t keys = trial.one_of({trial.number(1, 40), trial.number(250, 600)});
        const bool masks = seed % 4 != 0;
        const int64_t first_seen = masks ? trial.number(0, keys) : 0;
        const auto cache = [&](int64_t length, int64_t heads) {
            Values values = trial.normal(length * keys * heads * q[3]);
            for (int64_t row = 0; row < keys * heads * q[3]; ++row) {
                if (row % keys < first_seen) values[row * length] = NAN;
            }
            return trial.tensor(Type::f16, {length, keys, heads, q[3]}, values, Spacing::dense);
        };
        Values mask = trial.normal(keys * q[1]);
        for (int64_t query = 0; query < q[1]; ++query) std::fill_n(mask.begin() + query * keys, first_seen, -INFINITY);
        const ir::FlashAttention op{0.2F, masks && trial.coin() ? 8.0F : 0, trial.one_of({0.0F, 3.0F})};
        trial.keep(
            trial.apply(op, {trial.tensor(Type::f32, q), cache(q[0], 2), cache(head_length(), trial.number(1, 2)),
                             masks ? trial.tensor(Type::f16, {keys, q[1], 1, 1}, mask, Spacing::scattered) : ir::none,
                             trial.coin() ? trial.tensor(Type::f32, {q[2], 1, 1, 1}) : ir::none}));
        expect_agreement(trial, exact);
    }
}

TEST(CudaAttendRow, AShortContextNeedsNoMerge) {
    for (const int64_t keys : {512, 513}) {
        Trial trial(0);
        const auto cache = [&] { return trial.tensor(Type::f16, {64, keys, 1, 1}, Spacing::dense); };
        trial.keep(
            trial.apply(ir::FlashAttention{0.1F, 0, 0}, {trial.tensor(Type::f32, {64, 1, 2, 1}), cache(), cache()}));
        EXPECT_EQ(launches_of(trial, exact).all, keys == 512 ? 1 : 2);
    }
}

}  // namespace
}  // namespace tenon::testing
