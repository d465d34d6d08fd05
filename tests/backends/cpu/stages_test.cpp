#include "backends/cpu/stages.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "backends/cpu/executable.h"

namespace tenon::cpu {
namespace {

constexpr int64_t heavy = 1 << 20;

class CpuStages : public ::testing::Test {
protected:
    /// Adds a phase that reads one range of floats and writes another.
    void add(std::pair<int, int> read, std::pair<int, int> written, int64_t item_cost = heavy) {
        const auto view = [&](std::pair<int, int> range) {
            return device::View{ir::Layout::dense({Type::f32, {range.second - range.first, 1, 1, 1}}),
                                reinterpret_cast<std::byte*>(&memory_[range.first])};
        };
        Footprint footprint;
        footprint.read(view(read));
        footprint.write(view(written));
        builder_.add(each_item(8, item_cost, 0, [](int64_t, Worker&) {}), footprint);
    }

    size_t stage_count() { return std::move(builder_).finish().size(); }

private:
    std::array<float, 100> memory_{};
    StageBuilder builder_;
};

TEST_F(CpuStages, PhasesThatOnlyShareInputsRunTogether) {
    add({0, 10}, {10, 20});
    add({0, 10}, {20, 30});
    EXPECT_EQ(stage_count(), 1);
}

TEST_F(CpuStages, OneSharedByteOrdersPhases) {
    add({0, 10}, {10, 20});
    add({19, 20}, {30, 40});  // reads what was written
    add({50, 60}, {19, 20});  // overwrites what was read
    add({50, 60}, {10, 20});  // overwrites what was written
    EXPECT_EQ(stage_count(), 4);
}

TEST_F(CpuStages, LightPhasesFollowEachOtherOnOneThread) {
    add({0, 10}, {10, 20}, 1);
    add({10, 20}, {20, 30}, 1);
    add({20, 30}, {30, 40});
    EXPECT_EQ(stage_count(), 2);
}

/// Stages of `items` items, each of which checks that the whole stage before it is done.
struct Relay {
    static constexpr int stage_count = 50;
    static constexpr int items = 37;
    std::array<std::atomic<int>, stage_count> done{};
    std::atomic<int> early_starts = 0;

    std::unique_ptr<device::Executable> load() {
        std::vector<Stage> stages(stage_count);
        for (int stage = 0; stage < stage_count; ++stage) {
            stages[stage].push_back(each_item(items, heavy, 0, [this, stage](int64_t, Worker&) {
                if (stage > 0 && done[stage - 1] % items != 0) ++early_starts;
                ++done[stage];
            }));
        }
        return make_executable(std::move(stages), std::make_shared<WorkerPool>());
    }
};

TEST(CpuExecutable, RunsEachItemOnceAndStagesInOrder) {
    Relay relay;
    const auto executable = relay.load();
    constexpr int runs = 200;
    device::RunOptions options;
    for (int run = 0; run < runs; ++run) {
        options.threads = 1 + run % 5;
        ASSERT_EQ(executable->run(options), device::Outcome::finished);
    }
    EXPECT_EQ(relay.early_starts, 0);
    for (const auto& count : relay.done) EXPECT_EQ(count, runs * Relay::items);
}

TEST(CpuExecutable, ManyTeamsRunEachItemOnceRunAfterRun) {
    for (const int threads : {9, 36, 128}) {
        Relay relay;
        const auto executable = relay.load();
        constexpr int runs = 5;
        device::RunOptions options;
        options.threads = threads;
        for (int run = 0; run < runs; ++run) ASSERT_EQ(executable->run(options), device::Outcome::finished);
        EXPECT_EQ(relay.early_starts, 0);
        for (const auto& count : relay.done) EXPECT_EQ(count, runs * Relay::items);
    }
}

TEST(CpuExecutable, OneThreadDoesTheWorkOfAllTeamsIfNoOtherComes) {
    Relay relay;
    ThreadPool busy;
    device::RunOptions options;
    options.threads = 128;
    options.pool = &busy;
    busy.run(2, [&](int thread) {
        if (thread == 0) {
            EXPECT_EQ(relay.load()->run(options), device::Outcome::finished);
        }
    });
    for (const auto& count : relay.done) EXPECT_EQ(count, Relay::items);
}

TEST(CpuExecutable, StopsWhenAskedAndRunsAgain) {
    Relay relay;
    const auto executable = relay.load();
    device::RunOptions options;
    options.should_stop = [&] { return relay.done[9] > 0; };
    EXPECT_EQ(executable->run(options), device::Outcome::stopped);
    EXPECT_EQ(relay.done[10], 0);

    options.should_stop = nullptr;
    EXPECT_EQ(executable->run(options), device::Outcome::finished);
    EXPECT_EQ(relay.done.back(), Relay::items);
}

TEST(CpuExecutable, TheCallerGoesOnPollingWhileOnlyAWorkerHasWork) {
    const auto caller = std::this_thread::get_id();
    std::atomic<bool> worker_began = false;
    std::atomic<bool> asked = false;
    std::vector<Stage> stages(1);
    stages[0].push_back(each_item(2, heavy, 0, [&](int64_t, Worker&) {
        const bool on_caller = std::this_thread::get_id() == caller;
        if (!on_caller) worker_began = true;
        while (!(on_caller ? worker_began : asked)) std::this_thread::yield();
    }));
    device::RunOptions options;
    options.threads = 2;
    int polls = 0;
    options.should_stop = [&] { return asked = ++polls == 3; };
    EXPECT_EQ(make_executable(std::move(stages), std::make_shared<WorkerPool>())->run(options),
              device::Outcome::stopped);
}

}  // namespace
}  // namespace tenon::cpu
