#include "backends/cpu/device.h"
#include "kernel_check.h"

namespace tenon::testing {
namespace {

TEST(CpuAttention, FewQueries) {
    check_kernels(100, float_tolerance, [](Trial& trial) {
        const int64_t queries = trial.number(1, 3);
        cases::attention(trial, queries, trial.one_of({trial.number(1, 70), trial.number(200, 700)}));
    });
}

TEST(CpuAttention, ManyQueries) {
    check_kernels(60, float_tolerance, [](Trial& trial) {
        const int64_t queries = trial.number(4, 50);
        cases::attention(trial, queries, trial.one_of({trial.number(1, 70), trial.number(100, 300)}));
    });
}

void build_attention_from_products(Trial& trial, int64_t queries, int64_t keys) {
    cases::attention_from_products(trial, queries, keys);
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
    check_kernels(12, float_tolerance, cases::attention_over_masked_garbage);
}

TEST(CpuAttention, SequencesListTheirRowsOfASharedCache) {
    check_kernels(30, float_tolerance, cases::attention_over_listed_rows);
}

TEST(CpuAttention, LightningIndexer) {
    check_kernels(40, float_tolerance, cases::lightning_indexer);
}

TEST(CpuAttention, OneQueryOverManyKeysHasTheSameBitsAtAnyThreadCount) {
    Trial trial(7);
    trial.keep(trial.apply(ir::FlashAttention{0.125F, 0, 0},
                           {trial.tensor(Type::f32, {64, 1, 4, 1}), trial.tensor(Type::f16, {64, 1000, 2, 1}),
                            trial.tensor(Type::f16, {64, 1000, 2, 1})}));
    cases::attention_from_products(trial, 1, 1000);
    for (const bool fused : {false, true}) {
        const Values alone = trial.run(cpu::device(), {.fused = fused});
        for (const int threads : {2, 3, 16}) EXPECT_TRUE(same_bits(alone, trial.run(cpu::device(), {threads, fused})));
    }
}

// How many heads are read together depends on the thread count, and the bits must not.
TEST(CpuAttention, OverACacheWhoseHeadsLieSideBySide) {
    check_kernels(60, float_tolerance, [](Trial& trial) {
        const Type type = trial.one_of({Type::f16, Type::f16, Type::f32, Type::f32, Type::q8_0});
        const int64_t length = type == Type::q8_0 ? 32 : trial.one_of({16, 20, 64});
        const int64_t heads = trial.one_of({2, 3, 12});
        const int64_t keys = trial.one_of({trial.number(1, 70), trial.number(500, 900)});
        const int64_t tokens = trial.number(1, 3);
        const auto cache = [&] {
            const ir::TensorId rows = trial.tensor(type, {length, heads, keys, 1}, Spacing::dense);
            ir::Layout by_head = trial.layout(rows);
            std::swap(by_head.shape[1], by_head.shape[2]);
            std::swap(by_head.strides[1], by_head.strides[2]);
            return trial.view(rows, by_head);
        };
        // Work for several threads, beside which attention over few keys is left to one.
        trial.keep(trial.apply(ir::Scale{2, 0}, {trial.tensor(Type::f32, {256, 256, 1, 1}, Spacing::dense)}));
        Values mask = trial.normal(keys * tokens);
        for (float& entry : mask) entry = entry < -1 ? -INFINITY : entry;
        trial.keep(
            trial.apply(ir::FlashAttention{0.2F, 0, 0},
                        {trial.tensor(Type::f32, {length, tokens, heads * trial.one_of({1, 1, 2, 3, 7}), 1}), cache(),
                         cache(), trial.tensor(Type::f16, {keys, tokens, 1, 1}, mask, Spacing::dense)}));
    });
}

}  // namespace
}  // namespace tenon::testing
