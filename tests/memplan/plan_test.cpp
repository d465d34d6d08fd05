#include "memplan/plan.h"

#include <gtest/gtest.h>

#include <random>

namespace tenon::memplan {
namespace {

std::vector<Block> random_blocks(uint32_t seed, int count) {
    std::mt19937 random(seed);
    std::vector<Block> blocks;
    for (int i = 0; i < count; ++i) {
        const auto first = static_cast<int32_t>(random() % count);
        const auto lifetime = static_cast<int32_t>(random() % (random() % 10 == 0 ? count : 6));
        blocks.push_back({64 * static_cast<int64_t>(random() % 200), first, first + lifetime});
    }
    return blocks;
}

void expect_valid(const std::vector<Block>& blocks, const Plan& plan) {
    for (size_t a = 0; a < blocks.size(); ++a) {
        ASSERT_EQ(plan.offsets[a] % 64, 0);
        ASSERT_GE(plan.offsets[a], 0);
        ASSERT_LE(plan.offsets[a] + blocks[a].size, plan.size);
        for (size_t b = 0; b < a; ++b) {
            const bool together = blocks[a].first <= blocks[b].last && blocks[b].first <= blocks[a].last;
            const int64_t shared = std::min(plan.offsets[a] + blocks[a].size, plan.offsets[b] + blocks[b].size) -
                                   std::max(plan.offsets[a], plan.offsets[b]);
            ASSERT_FALSE(together && shared > 0) << "blocks " << a << " and " << b;
        }
    }
}

TEST(MemoryPlan, BlocksAliveTogetherNeverOverlap) {
    for (uint32_t seed = 0; seed < 100; ++seed) {
        const std::vector<Block> blocks = random_blocks(seed, 1 + static_cast<int>(seed) * 3);
        expect_valid(blocks, pack(blocks));
        expect_valid(blocks, pack(blocks, INT64_MAX));
    }
}

// Cubic work would take days.
TEST(MemoryPlan, VeryManyLongLivedBlocksArePackedTightly) {
    constexpr int32_t steps = 200'000;
    std::mt19937 random(1);
    std::vector<Block> blocks;
    for (int32_t step = 0; step < steps; ++step) {
        const int64_t size = 64 * static_cast<int64_t>(1 + random() % 200);
        blocks.push_back({size, step, step % 2 == 0 ? step + 1 : steps});
    }
    EXPECT_LT(pack(blocks).size, peak_live_bytes(blocks) / 10 * 11);
}

TEST(MemoryPlan, PeakCountsBothEndsOfALifetime) {
    EXPECT_EQ(peak_live_bytes(std::vector<Block>{{10, 0, 2}, {20, 2, 3}, {25, 4, 4}}), 30);
}

TEST(MemoryPlan, ALateLargeBlockIsNotStrandedByAnEarlySmallOne) {
    // In order of birth, the small block would sit at 640 and push the large one above itself.
    const std::vector<Block> blocks{{640, 0, 1}, {64, 1, 3}, {6400, 2, 3}};
    EXPECT_EQ(pack(blocks).size, 6464);
}

TEST(MemoryPlan, NothingNeedsNoBytes) {
    EXPECT_EQ(pack({}).size, 0);
}

}  // namespace
}  // namespace tenon::memplan
