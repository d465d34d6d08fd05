#include "support/device_suite.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/cases.h"
#include "support/extreme_cases.h"
#include "support/image_cases.h"

namespace tenon::testing {
namespace {

/// The multiply-adds behind each element of a product or of attention; 0 for other ops.
int64_t depth_of(const ir::Program& program, const ir::Op& op) {
    if (op.operation.is<ir::FlashAttention>()) return 2 * program.tensors[op.inputs[1]].shape[1];
    const bool is_product = op.operation.is<ir::MulMat>() || op.operation.is<ir::MulMatId>();
    return is_product ? program.tensors[op.inputs[0]].shape[0] : 0;
}

ir::TensorId indices(Trial& trial, Type type, const ir::Shape& shape, int64_t limit, int64_t lowest = 0) {
    Values values(ir::TensorType{type, shape}.elements());
    for (size_t i = 0; i < values.size(); ++i)
        values[i] = static_cast<float>(lowest + static_cast<int64_t>(i) * 7 % (limit - lowest));
    return trial.tensor(type, shape, values, Spacing::dense);
}

void attend_as_a_model(Trial& trial, int64_t queries, int64_t keys) {
    const int64_t length = trial.one_of({32, 64, 128, 256});
    const Type type = trial.one_of({Type::f16, Type::f16, Type::q8_0});
    Values mask(keys * queries);
    for (int64_t i = 0; i < keys * queries; ++i) mask[i] = i % keys > keys / 2 + i / keys ? -INFINITY : 0;
    trial.keep(trial.apply(ir::FlashAttention{0.1F, 0, 0},
                           {trial.tensor(Type::f32, {length, queries, 2 * trial.number(1, 4), 1}),
                            trial.tensor(type, {length, keys, 2, 1}), trial.tensor(type, {length, keys, 2, 1}),
                            trial.tensor(Type::f16, {keys, queries, 1, 1}, mask, Spacing::dense)}));
}

void selective_scan(Trial& trial) {
    const int64_t n = trial.one_of({16, 40, 256});
    const int64_t groups = trial.number(1, 2);
    const auto [d, heads, tokens, sequences] =
        ir::Shape{trial.number(1, 5), 2 * groups, trial.number(2, 7), trial.number(1, 2)};
    const ir::Shape rates{trial.coin() ? 1 : n, heads, 1, 1};
    const auto floats = [&](const ir::Shape& shape) { return trial.tensor(Type::f32, shape); };
    trial.keep(trial.apply(
        ir::SsmScan{trial.one_of({1, 2})},
        {floats({n, d, heads, 3}), floats({d, heads, tokens, sequences}), floats({heads, tokens, sequences, 1}),
         trial.tensor(Type::f32, rates, trial.normal(rates[0] * heads, 0.3F), Spacing::dense),
         floats({n, groups, tokens, sequences}), floats({n, groups, tokens, sequences}),
         indices(trial, Type::i32, {sequences, 1, 1, 1}, 3)}));
}

void mixing_weights(Trial& trial) {
    const int64_t streams = trial.one_of({1, 4, 7});
    const int64_t length = (2 + streams) * streams;
    trial.keep(trial.apply(ir::HyperConnectionWeights{1e-6F, trial.one_of({1, 20})},
                           {trial.tensor(Type::f32, {length, trial.number(1, 5), 1, 1}),
                            trial.tensor(Type::f32, {3, 1, 1, 1}), trial.tensor(Type::f32, {length, 1, 1, 1})}));
}

void top_k_mask(Trial& trial) {
    const int64_t cells = trial.number(20, 400);
    const int64_t rows = trial.number(1, 4);
    const int64_t picks = 30;
    Values scores = trial.normal(picks * rows);
    for (float& score : scores) score = score < -1 ? -INFINITY : score;
    const auto perhaps = [&](ir::TensorId tensor) { return trial.coin() ? tensor : ir::none; };
    trial.keep(
        trial.apply(ir::TopKMask{}, {trial.tensor(trial.one_of({Type::f16, Type::f32}), {cells, 1, 1, 1}),
                                     indices(trial, Type::i32, {9, rows, 1, 1}, picks + 2, -1),
                                     perhaps(trial.tensor(Type::f32, {picks, rows, 1, 1}, scores, Spacing::dense)),
                                     perhaps(indices(trial, Type::i32, {4, picks, 1, 1}, cells + 2, -1)),
                                     perhaps(indices(trial, Type::i32, {2, rows, 1, 1}, cells, 11))}));
}

/// The order of the indices is free, so what they choose is summed.
void sum_of_best(Trial& trial, const Values& scores, int64_t count) {
    const int64_t length = std::ssize(scores);
    const ir::TensorId best =
        trial.apply(ir::TopK{count}, {trial.tensor(Type::f32, {length, 1, 1, 1}, scores, Spacing::dense)});
    const ir::TensorId chosen = trial.apply(ir::GetRows{}, {trial.tensor(Type::f32, {1, length, 1, 1}), best});
    trial.keep(trial.apply(ir::SumRows{}, {trial.view(chosen, ir::Layout::dense({Type::f32, {count, 1, 1, 1}}))}));
}

}  // namespace

void DeviceSuite::check(const std::function<void(Trial&)>& build, Support support) {
    const DeviceUnderTest& settings = GetParam();
    const device::Device& device = *device_;
    int tried = 0;
    for (int drawn = 0; tried < settings.trials && drawn < 20 * settings.trials; ++drawn) {
        Trial trial(next_seed_++);
        build(trial);
        const ir::Program& program = trial.program();
        int64_t work = 0;
        bool rounds = false;
        bool supported = true;
        for (const ir::Op& op : program.ops) {
            const ir::Tensor& output = program.tensors[op.output];
            work += output.elements() * (depth_of(program, op) + 4);
            rounds |= depth_of(program, op) != 0 || info(output.type).quantized;
            supported &= device.supports(op.operation, program.inputs_of(op), output);
        }
        SCOPED_TRACE(trial.description());
        ASSERT_TRUE(supported || support == Support::optional) << device.name() << " lacks a kernel";
        if (!supported || work > settings.most_work) continue;
        ++tried;

        const Values expected = trial.expected();
        const double tolerance = rounds ? settings.product_tolerance : settings.tolerance;
        ASSERT_LE(relative_error(trial.run(device), expected), tolerance);
        if (std::ranges::max(trial.compiled(device, true).ops, {}, &ir::Op::step_size).step_size == 1) continue;
        ASSERT_LE(relative_error(trial.run(device, {.fused = true}), expected), tolerance) << "when fused";
    }
    EXPECT_GT(tried, 0) << "every trial was too large, or beyond the device";
}

void DeviceSuite::check_once(const std::function<void(Trial&)>& build, double tolerance) {
    Trial trial(next_seed_++);
    build(trial);
    const Values expected = trial.expected();
    for (const bool fused : {false, true}) {
        EXPECT_LE(relative_error(trial.run(*device_, {.fused = fused}), expected), tolerance)
            << trial.description() << (fused ? ", fused" : "");
    }
}

TEST_P(DeviceSuite, ExtremeValuesLoseNoRangeOrPrecision) {
    for (const auto& builders : {cases::extreme_norms(), cases::extreme_sums(), cases::extreme_attention()}) {
        for (const auto& build : builders) check_once(build, 1e-10);
    }
    for (const auto& build : cases::extreme_projections()) check_once(build, GetParam().product_tolerance);
    check_once(
        [](Trial& trial) {
            trial.keep(
                trial.apply(ir::Mean{}, {trial.tensor(Type::f32, {300, 1, 1, 1}, Values(300, 3e38F), Spacing::dense)}));
        },
        1e-10);
}

TEST_P(DeviceSuite, FunctionsAreAccurateAtEveryMagnitude) {
    Values inputs{0};
    for (int power = -240; power <= 240; ++power) {
        for (const float sign : {1.0F, -1.0F}) inputs.push_back(sign * std::pow(1.445F, static_cast<float>(power)));
    }
    std::erase_if(inputs, [](float x) { return std::fpclassify(x) == FP_SUBNORMAL; });
    for (int function = 0; function <= static_cast<int>(ir::UnaryFunction::hard_swish); ++function) {
        Trial trial(0);
        trial.keep(trial.apply(ir::Unary{ir::UnaryFunction(function), 0.1F, 0.8F, 0.5F, -1e-6F},
                               {trial.tensor(Type::f32, {std::ssize(inputs), 1, 1, 1}, inputs, Spacing::dense)}));
        const Values actual = trial.run(*device_);
        const Values expected = trial.expected();
        for (size_t i = 0; i < inputs.size(); ++i) {
            // Tails and zeros of a function need only be small beside its argument.
            const double allowed = 1e-4 * std::abs(expected[i]) + 1e-6 * std::min(std::abs(inputs[i]), 1.0F) +
                                   std::numeric_limits<float>::min();
            if (std::isnan(expected[i]) || actual[i] == expected[i]) continue;
            ASSERT_LE(std::abs(actual[i] - expected[i]), std::isfinite(allowed) ? allowed : 0)
                << format("function {} of {} is {}, not {}", function, inputs[i], expected[i], actual[i]);
        }
    }
}

TEST_P(DeviceSuite, MemoryAndTransfersKeepTheirOrder) {
    std::vector<uint32_t> sent(300'001);
    std::iota(sent.begin(), sent.end(), 1);
    const size_t bytes = sent.size() * sizeof sent[0];
    const auto memory = device_->memory().allocate(bytes);
    const auto backend = device_->open();
    std::vector<uint32_t> seen = sent;
    backend->upload(memory->base(), reinterpret_cast<const std::byte*>(seen.data()), bytes);
    std::ranges::fill(seen, 0);
    memory->fill(5, 0xab, 1001);
    std::memset(reinterpret_cast<std::byte*>(sent.data()) + 5, 0xab, 1001);
    memory->write(2001, &sent[3], 7);
    std::memcpy(reinterpret_cast<std::byte*>(sent.data()) + 2001, &sent[3], 7);
    backend->download(reinterpret_cast<std::byte*>(seen.data()), memory->base(), bytes);
    EXPECT_TRUE(seen == sent);
    memory->read(4000, seen.data(), 4);
    EXPECT_EQ(seen[0], sent[1000]);
}

TEST_P(DeviceSuite, CopiesWithinItsOwnMemoryStayOnTheDevice) {
    if (device_->memory().is_host()) GTEST_SKIP() << "its memory is the host's";
    const auto from = device_->memory().allocate(100);
    const auto to = device_->memory().allocate(100);
    from->write(10, "joint", 5);
    to->fill(0, '.', 100);
    ASSERT_TRUE(to->copy_on_device(21, *from, 10, 5));
    std::string seen(7, ' ');
    to->read(20, seen.data(), seen.size());
    EXPECT_EQ(seen, ".joint.");
    EXPECT_FALSE(to->copy_on_device(0, *device::host_memory().allocate(8), 0, 8));
}

TEST_P(DeviceSuite, Elementwise) {
    using F = ir::UnaryFunction;
    using G = ir::GluFunction;
    check(cases::arithmetic);
    check(cases::scale);
    check([](Trial& trial) {
        const ir::Shape shape{trial.number(1, 300), trial.number(1, 4), trial.number(1, 9), 1};
        const ir::TensorId x = trial.tensor(Type::f32, shape);
        trial.keep(trial.apply(ir::Clamp{-0.5F, 1}, {x}));
        trial.keep(trial.apply(ir::Fill{3}, {x}));
        trial.keep(trial.apply(ir::AddId{}, {x, trial.tensor(Type::f32, {shape[0], 5, 1, 1}),
                                             indices(trial, Type::i32, {shape[1], shape[2], 1, 1}, 5, ir::no_expert)}));
        for (const F function : {F::exp, F::negate, F::softplus, F::tanh, F::square}) {
            trial.keep(trial.apply(ir::Unary{function}, {x}));
        }
        trial.keep(trial.apply(ir::Glu{G::swiglu_oai, false, 1.702F, 1}, {x, trial.tensor(Type::f32, shape)}));
    });
    for (const F function : {F::relu, F::sigmoid, F::silu, F::gelu}) {
        check([&](Trial& trial) { cases::activation(trial, function); });
    }
    for (const G function : {G::swiglu, G::geglu, G::swiglu_clamp}) {
        check([&](Trial& trial) { cases::gated_unit(trial, function); });
    }
}

TEST_P(DeviceSuite, NormsSoftMaxAndRope) {
    for (const auto build : {cases::norms, cases::scaled_norm, cases::soft_max, cases::rope, cases::normed_heads})
        check(build);
}

TEST_P(DeviceSuite, SumsAndRanks) {
    check([](Trial& trial) {
        const ir::TensorId x = trial.tensor(Type::f32, {trial.one_of({4, 60, 128, 300}), trial.number(1, 9), 2, 1});
        trial.keep(trial.apply(ir::SumRows{}, {x}));
        trial.keep(trial.apply(ir::Argsort{trial.coin()}, {x}));
    });
    check([](Trial& trial) { sum_of_best(trial, trial.normal(trial.number(8, 300)), trial.number(1, 8)); });
}

TEST_P(DeviceSuite, Movement) {
    for (const auto build : {cases::transposing_copy, cases::concat}) check(build);
    for (const auto build : {cases::converting_copy, cases::set_rows}) check(build, Support::optional);
    check([](Trial& trial) {
        const ir::Shape shape{32 * trial.number(1, 9), trial.number(1, 20), 1, 1};
        const ir::TensorId x = trial.tensor(Type::f32, shape);
        trial.keep(trial.apply(ir::Repeat{{shape[0], 2 * shape[1], 3, 1}}, {x}));
        trial.keep(trial.apply(ir::Copy{{Type::f16, {32, shape[1], shape[0] / 32, 1}}}, {x}));
        const ir::TensorId cache = trial.tensor(trial.one_of({Type::f16, Type::f32}), {shape[0], 47, 1, 1});
        trial.keep(trial.apply(ir::SetRows{}, {x, indices(trial, Type::i64, {shape[1], 1, 1, 1}, 47), cache}, cache));
    });
    check(cases::get_rows);
    check([](Trial& trial) {
        for (const Type type : weight_types) {
            trial.keep(trial.apply(ir::GetRows{}, {trial.tensor(type, {256 * trial.number(1, 2), 5, 1, 1}),
                                                   indices(trial, Type::i32, {3, 1, 1, 1}, 5)}));
        }
    });
}

TEST_P(DeviceSuite, Products) {
    for (const Type type : weight_types) {
        SCOPED_TRACE(describe(type));
        check([&](Trial& trial) { cases::product(trial, type); });
    }
}

TEST_P(DeviceSuite, LargeSumsStayFinite) {
    for (const Type type : {Type::q4_1, Type::q4_k, Type::f16}) {
        for (const int64_t columns : {1, 40}) {
            Trial trial(next_seed_++);
            cases::large_sums(trial, type, columns);
            EXPECT_LE(relative_error(trial.run(*device_), trial.expected()), GetParam().product_tolerance)
                << trial.description();
        }
    }
}

TEST_P(DeviceSuite, BatchedAndExpertProducts) {
    for (const Type type : weight_types) {
        check([&](Trial& trial) { cases::expert_product(trial, type); });
    }
    for (const Type type : {Type::f32, Type::f16, Type::q8_0}) {
        check([&](Trial& trial) { cases::batched_product(trial, type); }, Support::optional);
    }
}

TEST_P(DeviceSuite, Projections) {
    check([](Trial& trial) { cases::projection(trial, {Type::f32, Type::f16, Type::bf16}); });
    check([](Trial& trial) { cases::projection(trial, {Type::q4_0, Type::q8_0, Type::q4_k, Type::q6_k}); });
    check([](Trial& trial) { cases::projection(trial, {Type::q8_0}); });
    check([](Trial& trial) {
        const Type type = trial.one_of({Type::f16, Type::q8_0});
        cases::head_projection(trial, type, trial.one_of({1, 1, 3}));
    });
}

TEST_P(DeviceSuite, Attention) {
    for (const int64_t queries : {1, 3, 21}) {
        const auto keys = [&](Trial& trial) { return trial.number(1, queries > 3 ? 60 : 600); };
        check([&](Trial& trial) { attend_as_a_model(trial, queries, keys(trial)); });
        check([&](Trial& trial) { cases::attention_from_products(trial, queries, keys(trial)); });
        check([&](Trial& trial) { cases::attention(trial, queries, keys(trial)); }, Support::optional);
    }
    check(cases::attention_over_masked_garbage);
    check(cases::attention_over_listed_rows);
}

TEST_P(DeviceSuite, RecurrentLayers) {
    for (const auto build : {cases::ssm_conv, cases::gated_delta_net}) check(build);
}

TEST_P(DeviceSuite, RarerTypes) {
    if (!GetParam().is_complete) GTEST_SKIP() << "it need not have them";
    for (const Type type : {Type::iq1_s, Type::iq1_m, Type::iq2_xxs, Type::iq2_xs, Type::iq2_s, Type::iq3_xxs,
                            Type::iq3_s, Type::tq1_0, Type::tq2_0, Type::q1_0, Type::q2_0, Type::nvfp4}) {
        for (const int64_t columns : {1, 3, 20}) {
            check_once(
                [&](Trial& trial) {
                    const ir::TensorId weights = trial.tensor(type, {1280, 5, 1, 1});
                    trial.keep(
                        trial.apply(ir::MulMat{}, {weights, cases::exact_activations(trial, {1280, columns, 1, 1})}));
                    trial.keep(trial.apply(ir::GetRows{}, {weights, indices(trial, Type::i32, {2, 1, 1, 1}, 5)}));
                },
                GetParam().tolerance);
        }
    }
}

TEST_P(DeviceSuite, SpeechAndVision) {
    if (!GetParam().is_complete) GTEST_SKIP() << "it need not have them";
    for (const auto build : {cases::conv_2d, cases::conv_3d, cases::conv_transpose_1d, cases::conv_transpose_2d,
                             cases::im2col, cases::col2im, cases::depthwise_conv_2d, cases::pool, cases::resize,
                             cases::group_norm, cases::pad_and_roll, cases::timestep_embedding}) {
        check(build);
    }
}

TEST_P(DeviceSuite, MambaHyperConnectionsAndSparseAttention) {
    if (!GetParam().is_complete) GTEST_SKIP() << "it need not have them";
    for (const auto build : {selective_scan, mixing_weights, cases::hyper_connection, top_k_mask}) check(build);
    check(cases::lightning_indexer, Support::optional);
    check([](Trial& trial) {
        // Many are equal, and a third are hidden.
        Values scores = trial.normal(5000, 3);
        for (float& score : scores) score = score < -1.5F ? -INFINITY : std::round(score);
        scores[7] = NAN;
        sum_of_best(trial, scores, trial.one_of({1, 2048, 4999}));
    });
}

TEST_P(DeviceSuite, SizesOfRealModels) {
    if (GetParam().most_work < 1'000'000'000) GTEST_SKIP() << "too slow for this device";
    for (const Type type : {Type::f16, Type::q8_0, Type::q4_k}) {
        check([&](Trial& trial) {
            const ir::Shape x{trial.one_of({2048, 8192}), trial.one_of({1, 1, 4, 150}), 1, 1};
            trial.keep(
                trial.apply(ir::MulMat{}, {trial.tensor(type, {x[0], trial.number(260, 520), 1, 1}, Spacing::dense),
                                           trial.tensor(Type::f32, x, Spacing::dense)}));
        });
    }
    // Every type with rows that take many turns through a GPU's shared memory, and with many rows for each warp.
    for (const Type type : weight_types) {
        for (const ir::Shape& shape : {ir::Shape{9216, 70, 1, 1}, ir::Shape{256, 20'001, 1, 1}}) {
            Trial trial(next_seed_++);
            trial.keep(trial.apply(ir::MulMat{}, {trial.tensor(type, shape, Spacing::dense),
                                                  cases::exact_activations(trial, {shape[0], 1, 1, 1})}));
            EXPECT_LE(relative_error(trial.run(*device_), trial.expected()), GetParam().product_tolerance)
                << trial.description();
        }
    }
    check([](Trial& trial) { attend_as_a_model(trial, 1, 4096); });
    check([](Trial& trial) { attend_as_a_model(trial, 130, 512); });
}

}  // namespace tenon::testing
