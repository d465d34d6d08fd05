#include <gtest/gtest.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/thread_pool.h"

namespace tenon {
namespace {

/// Returns the set of thread indices that took part in a job that waits for them all.
unsigned gather(ThreadPool& pool, int threads) {
    std::atomic<unsigned> present = 0;
    pool.run(threads, [&](int thread) {
        present |= 1U << thread;
        while (present != (1U << threads) - 1) std::this_thread::yield();
    });
    return present;
}

TEST(ThreadPool, GrowsShrinksAndWakesFromSleep) {
    ThreadPool pool;
    for (const int threads : {1, 4, 2, 6, 3}) {
        EXPECT_EQ(gather(pool, threads), (1U << threads) - 1);
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
}

TEST(ThreadPool, NoWorkerIsInAJobAfterItReturns) {
    ThreadPool pool;
    std::atomic<int> inside = 0;
    for (int run = 0; run < 3000; ++run) {
        pool.run(3, [&](int /*thread*/) {
            ++inside;
            std::this_thread::yield();
            --inside;
        });
        ASSERT_EQ(inside, 0);
    }
}

TEST(ThreadPool, ANestedJobRunsOnItsCaller) {
    ThreadPool pool;
    std::vector<int> inner;
    pool.run(2, [&](int thread) {
        if (thread == 0) pool.run(2, [&](int nested) { inner.push_back(nested); });
    });
    EXPECT_EQ(inner, std::vector{0});
}

TEST(ThreadPool, WorksInTheChildOfAFork) {
    ThreadPool pool;
    gather(pool, 3);
    const pid_t child = fork();
    if (child == 0) {
        alarm(20);
        _exit(gather(pool, 3) == 0b111 ? 0 : 1);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

int own_cpu_count() {
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    return CPU_COUNT(&cpus);
}

TEST(ThreadPool, TheWorkersOfAPinnedCallerHaveTheProcesssCpus) {
    std::thread([all = own_cpu_count(), available = available_cpus()] {
        cpu_set_t one{};
        CPU_SET(sched_getcpu(), &one);
        ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
        EXPECT_EQ(available_cpus(), available);
        std::atomic<int> workers_cpus = 0;
        ThreadPool().run(2, [&](int thread) {
            if (thread == 1) workers_cpus = own_cpu_count();
            while (workers_cpus == 0) std::this_thread::yield();
        });
        EXPECT_EQ(workers_cpus, all);
        EXPECT_EQ(own_cpu_count(), 1);
    }).join();
}

TEST(ThreadPool, AWorkerLeavesAPinnedCallersCpuBeforeItFirstRuns) {
    if (own_cpu_count() < 2) GTEST_SKIP() << "there is no other CPU";
    std::thread([] {
        cpu_set_t one{};
        CPU_SET(sched_getcpu(), &one);
        ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
        for (int run = 0; run < 20; ++run) {
            ThreadPool pool;
            pool.run(2, [](int) {});
            for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
                const pid_t id = std::stoi(task.path().filename());
                cpu_set_t cpus;
                if (id == gettid() || sched_getaffinity(id, sizeof cpus, &cpus) != 0) continue;
                EXPECT_FALSE(CPU_EQUAL(&cpus, &one));
            }
        }
    }).join();
}

TEST(ThreadPool, AWorkerHasAllItsCpusAgainAfterSleeping) {
    ThreadPool pool;
    for (int run = 0; run < 5; ++run) {
        std::atomic<int> workers_cpus = 0;
        pool.run(2, [&](int thread) {
            if (thread == 1) workers_cpus = own_cpu_count();
            while (workers_cpus == 0) std::this_thread::yield();
        });
        EXPECT_EQ(workers_cpus, own_cpu_count());
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
}

TEST(ThreadPool, EveryThreadRoundsToNearestWhateverTheCallerDoes) {
    std::fesetround(FE_UPWARD);
    std::atomic<int> present = 0;
    ThreadPool().run(2, [&](int /*thread*/) {
        EXPECT_EQ(std::fegetround(), FE_TONEAREST);
        for (++present; present < 2;) std::this_thread::yield();
    });
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    std::fesetround(FE_TONEAREST);
}

TEST(AvailableCpus, TheTightestQuotaOfAnyAncestorCounts) {
    std::string root = ::testing::TempDir() + "cgroup-XXXXXX";
    ASSERT_NE(mkdtemp(root.data()), nullptr);
    for (const char* folder : {"/pod", "/pod/job", "/cpu", "/cpu/old"}) mkdir((root + folder).c_str(), 0700);
    std::ofstream(root + "/pod/cpu.max") << "150000 100000\n";
    std::ofstream(root + "/pod/job/cpu.max") << "max 100000\n";
    std::ofstream(root + "/cpu/cpu.cfs_quota_us") << "-1\n";
    std::ofstream(root + "/cpu/cpu.cfs_period_us") << "100000\n";
    std::ofstream(root + "/cpu/old/cpu.cfs_quota_us") << "300000\n";
    std::ofstream(root + "/cpu/old/cpu.cfs_period_us") << "100000\n";

    EXPECT_EQ(cpu_quota(root, "/pod/job"), 1.5);
    EXPECT_EQ(cpu_quota(root, "/old"), 3.0);
    EXPECT_EQ(cpu_quota(root, "/"), std::nullopt);
}

}  // namespace
}  // namespace tenon
