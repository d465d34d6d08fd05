#include <cmath>

#include "backends/cpu/device.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

enum class Masking { none, causal, window, speckled };

ir::TensorId add_mask(Trial& trial, Masking masking, const ir::Shape& shape, Type type = Type::f16) {
    if (masking == Masking::none) return ir::none;
    const int64_t past = trial.number(0, shape[0] - 1);
    Values entries = trial.normal(ir::TensorType{Type::f16, shape}.elements());
    for (int64_t i = 0; i < std::ssize(entries); ++i) {
        const int64_t age = past + i / shape[0] % shape[1] - i % shape[0];
        const bool hidden =
            masking == Masking::speckled ? trial.coin() : age < 0 || (masking == Masking::window && age > 40);
        entries[i] = hidden ? -INFINITY : masking == Masking::speckled ? entries[i] : 0;
    }
    return trial.tensor(type, shape, entries, Spacing::scattered);
}

void build_attention(Trial& trial, int64_t queries, int64_t keys) {
    const Type key_type = trial.one_of({Type::f16, Type::f16, Type::f32, Type::bf16, Type::q8_0, Type::q4_0});
    const Type value_type = trial.one_of({key_type, Type::f16});
    const auto head_length = [&](Type type) {
        return info(type).quantized ? 32 * trial.number(1, 3) : trial.one_of<int64_t>({64, 80, trial.number(1, 70)});
    };
    const int64_t length = head_length(key_type);
    const int64_t key_heads = trial.number(1, 2);
    const int64_t heads = key_heads * trial.one_of({1, 2, 3, 5, queries < 4 ? 18 : 4});
    const int64_t value_heads = trial.number(0, 7) == 0 ? 1 : key_heads;
    const int64_t sequences = trial.number(1, 2);

    const Masking masking = trial.one_of({Masking::none, Masking::causal, Masking::window, Masking::speckled});
    const ir::TensorId mask = add_mask(
        trial, masking, {keys, queries + 1, trial.number(0, 3) == 0 ? heads : 1, trial.coin() ? sequences : 1});
    const ir::FlashAttention op{0.2F, mask != ir::none && trial.coin() ? 8.0F : 0,
                                trial.one_of({0.0F, 0.0F, 3.0F, 50.0F})};
    trial.keep(trial.apply(op, {trial.tensor(Type::f32, {length, queries, heads, sequences}),
                                trial.tensor(key_type, {length, keys, key_heads, sequences}),
                                trial.tensor(value_type, {head_length(value_type), keys, value_heads, sequences}), mask,
                                trial.coin() ? trial.tensor(Type::f32, {heads, 1, 1, 1}) : ir::none}));
}

TEST(CpuAttention, FewQueries) {
    check_kernels(100, float_tolerance, [](Trial& trial) {
        const int64_t queries = trial.number(1, 3);
        build_attention(trial, queries, trial.one_of({trial.number(1, 70), trial.number(200, 700)}));
    });
}

TEST(CpuAttention, ManyQueries) {
    check_kernels(60, float_tolerance, [](Trial& trial) {
        const int64_t queries = trial.number(4, 50);
        build_attention(trial, queries, trial.one_of({trial.number(1, 70), trial.number(100, 300)}));
    });
}

void build_attention_from_products(Trial& trial, int64_t queries, int64_t keys) {
    const Type key_type = trial.one_of({Type::f16, Type::f32, Type::q8_0});
    const int64_t length = info(key_type).quantized ? 64 : trial.number(1, 70);
    const int64_t key_heads = trial.number(1, 2);
    const int64_t heads = key_heads * trial.one_of({1, 3, 4});
    const int64_t sequences = trial.number(1, 2);
    const int64_t cached_sequences = trial.coin() ? sequences : 1;

    ir::TensorId scores =
        trial.apply(ir::MulMat{}, {trial.tensor(key_type, {length, keys, key_heads, cached_sequences}),
                                   trial.tensor(Type::f32, {length, queries, heads, sequences})});
    const auto then = [&](const auto& op, ir::TensorId mask = ir::none, ir::TensorId sinks = ir::none) {
        scores = trial.apply(op, {scores, mask, sinks}, trial.coin() ? scores : ir::none);
    };
    if (trial.coin()) then(ir::Scale{0.25F, 0});
    if (trial.number(0, 3) == 0) {
        then(ir::Unary{ir::UnaryFunction::tanh});
        then(ir::Scale{5, 0});
    }
    const bool added = trial.number(0, 3) == 0;
    const ir::TensorId mask = add_mask(
        trial, trial.one_of({Masking::none, Masking::causal, Masking::window, Masking::speckled}),
        {keys, added ? queries : queries + 1, trial.coin() ? heads : 1, 1}, trial.one_of({Type::f16, Type::f32}));
    if (added && mask != ir::none) then(ir::Add{}, mask);
    then(ir::SoftMax{0.3F, !added && mask != ir::none && trial.coin() ? 8.0F : 0}, added ? ir::none : mask,
         trial.coin() ? trial.tensor(Type::f32, {heads, 1, 1, 1}) : ir::none);
    const ir::Shape values{keys, trial.one_of<int64_t>({64, trial.number(1, 90)}), key_heads, cached_sequences};
    trial.keep(
        trial.apply(ir::MulMat{}, {trial.tensor(trial.one_of({Type::f16, Type::f32, Type::bf16}), values), scores}));
    EXPECT_EQ(trial.compiled(cpu::device(), true).ops.front().step_size, trial.program().ops.size());
}

TEST(CpuAttention, WrittenAsProductsForFewQueries) {
    check_kernels(80, float_tolerance, [](Trial& trial) {
        const int64_t queries = trial.number(1, 3);
        build_attention_from_products(trial, queries, trial.one_of({trial.number(1, 70), trial.number(200, 700)}));
    });
}

TEST(CpuAttention, WrittenAsProductsForManyQueries) {
    check_kernels(40, float_tolerance, [](Trial& trial) {
        const int64_t queries = trial.number(4, 40);
        build_attention_from_products(trial, queries, trial.one_of({trial.number(1, 70), trial.number(100, 300)}));
    });
}

TEST(CpuAttention, MaskedKeysAndValuesMayBeAnything) {
    check_kernels(12, float_tolerance, [](Trial& trial) {
        const int64_t queries = trial.one_of({1, 24});
        const int64_t keys = 90;
        Values rows = trial.normal(64 * keys);
        Values mask(keys * queries);
        for (int64_t key = 5; key < keys; key += 7) {
            std::fill_n(&rows[64 * key], 64, trial.one_of({NAN, INFINITY}));
            for (int64_t query = 0; query < queries; ++query) mask[query * keys + key] = -INFINITY;
        }
        const ir::TensorId cache = trial.tensor(Type::f16, {64, keys, 1, 1}, rows, Spacing::dense);
        trial.keep(trial.apply(ir::FlashAttention{0.1F, 0, 0},
                               {trial.tensor(Type::f32, {64, queries, 2, 1}), cache, cache,
                                trial.tensor(Type::f16, {keys, queries, 1, 1}, mask, Spacing::dense)}));
    });
}

TEST(CpuAttention, OneQueryOverManyKeysHasTheSameBitsAtAnyThreadCount) {
    Trial trial(7);
    trial.keep(trial.apply(ir::FlashAttention{0.125F, 0, 0},
                           {trial.tensor(Type::f32, {64, 1, 4, 1}), trial.tensor(Type::f16, {64, 1000, 2, 1}),
                            trial.tensor(Type::f16, {64, 1000, 2, 1})}));
    const Values alone = trial.run(cpu::device());
    for (const int threads : {2, 3, 16}) EXPECT_TRUE(same_bits(alone, trial.run(cpu::device(), {.threads = threads})));
}

}  // namespace
}  // namespace tenon::testing
