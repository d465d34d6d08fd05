#include "base/placement.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#include "base/thread_pool.h"

namespace tenon {
namespace {

cpu_set_t cpus_from(int first, int end) {
    cpu_set_t cpus{};
    for (int cpu = first; cpu < end; ++cpu) CPU_SET(cpu, &cpus);
    return cpus;
}

/// The groups of a machine that hwloc makes up from a variable.
std::vector<CoreGroup> groups_of(const char* variable, const std::string& value, const cpu_set_t& allowed) {
    setenv(variable, value.c_str(), 1);
    std::vector<CoreGroup> groups = core_groups(allowed);
    unsetenv(variable);
    return groups;
}

/// Two sockets of 64 cores with two hardware threads each, and two nodes in each socket.
std::vector<CoreGroup> server(const cpu_set_t& allowed = cpus_from(0, 256)) {
    return groups_of("HWLOC_SYNTHETIC", "pack:2 group:2 [numa] core:32 pu:2", allowed);
}

/// Four cores, of which hwloc knows that fact about the first two and the last two.
std::vector<CoreGroup> four_cores(const std::string& fact, const std::string& first, const std::string& last) {
    const auto object = [](const std::string& type, int index, int mask) {
        const std::string set = (std::ostringstream() << std::showbase << std::hex << mask).str();
        return "<object type=\"" + type + "\" os_index=\"" + std::to_string(index) + "\" cpuset=\"" + set +
               "\" complete_cpuset=\"" + set + R"(" nodeset="0x1" complete_nodeset="0x1">)";
    };
    const std::string path = ::testing::TempDir() + "topology-" + std::to_string(getpid()) + ".xml";
    std::ofstream file(path);
    file << "<?xml version=\"1.0\"?>\n<topology version=\"2.0\">" << object("Machine", 0, 15)
         << object("NUMANode", 0, 15) << "</object>";
    for (int i = 0; i < 4; ++i) file << object("Core", i, 1 << i) << object("PU", i, 1 << i) << "</object></object>";
    file << "</object>";
    for (const auto& [set, value] : {std::pair("0x3", first), std::pair("0xc", last)}) {
        file << "<cpukind cpuset=\"" << set << "\"><info name=\"" << fact << "\" value=\"" << value << "\"/></cpukind>";
    }
    file << "</topology>\n" << std::flush;
    std::vector<CoreGroup> groups = groups_of("HWLOC_XMLFILE", path, cpus_from(0, 4));
    unlink(path.c_str());
    return groups;
}

/// Each seat's lowest CPU.
std::vector<int> first_cpus(const std::vector<Seat>& seats) {
    std::vector<int> firsts;
    for (const Seat& seat : seats) {
        int cpu = 0;
        while (!CPU_ISSET(cpu, &seat.cpus)) ++cpu;
        firsts.push_back(cpu);
    }
    return firsts;
}

std::vector<int> runs_of(int length, std::initializer_list<int> values) {
    std::vector<int> all;
    for (const int value : values) all.insert(all.end(), length, value);
    return all;
}

TEST(Topology, CountsCoresAndNotHardwareThreads) {
    const std::vector<CoreGroup> groups = server();
    ASSERT_EQ(groups.size(), 4);
    for (int node = 0; node < 4; ++node) {
        const cpu_set_t expected = cpus_from(64 * node, 64 * node + 64);
        EXPECT_EQ(groups[node].node, node);
        EXPECT_EQ(groups[node].cores, 32);
        EXPECT_TRUE(CPU_EQUAL(&groups[node].cpus, &expected));
    }
}

TEST(Topology, HasOnlyTheAllowedCpus) {
    const std::vector<CoreGroup> groups = server(cpus_from(125, 132));
    ASSERT_EQ(groups.size(), 2);
    EXPECT_EQ(groups[0].node, 1);
    EXPECT_EQ(groups[0].cores, 2);
    EXPECT_EQ(CPU_COUNT(&groups[0].cpus), 3);
    EXPECT_EQ(groups[1].cores, 2);
}

TEST(Topology, TwoKindsOfMemoryBesideTheSameCoresAreOneNode) {
    const std::vector<CoreGroup> groups =
        groups_of("HWLOC_SYNTHETIC", "pack:2 [numa] [numa] core:4 pu:1", cpus_from(0, 8));
    ASSERT_EQ(groups.size(), 2);
    EXPECT_EQ(groups[1].node, 1);
}

TEST(Topology, FavouredCoresAreNoKindOfTheirOwn) {
    const std::vector<CoreGroup> groups = four_cores("FrequencyMaxMHz", "5200", "5000");
    ASSERT_EQ(groups.size(), 1);
    EXPECT_EQ(groups[0].cores, 4);
}

TEST(Placement, ThreadsThatFitOnOneNodeAreLeftToTheSystem) {
    EXPECT_TRUE(place_threads(server(), 32, NumaStrategy::automatic, 0).empty());
}

TEST(Placement, NeighboursShareANodeAndNodesGetAsMany) {
    for (const int each : {9, 32, 64}) {
        EXPECT_EQ(first_cpus(place_threads(server(), 4 * each, NumaStrategy::automatic, 0)),
                  runs_of(each, {0, 64, 128, 192}));
    }
}

TEST(Placement, AStrategySpreadsOrGathersEvenAFew) {
    EXPECT_EQ(first_cpus(place_threads(server(), 8, NumaStrategy::distribute, 2)), runs_of(2, {0, 64, 128, 192}));
    EXPECT_EQ(first_cpus(place_threads(server(), 8, NumaStrategy::isolate, 2)), runs_of(8, {128}));
}

TEST(Placement, SmallCoresComeLastAndGetLess) {
    for (const auto& groups :
         {four_cores("CoreType", "IntelAtom", "IntelCore"), four_cores("LinuxCapacity", "400", "1024")}) {
        EXPECT_TRUE(place_threads(groups, 2, NumaStrategy::automatic, 0).empty());
        const std::vector<Seat> seats = place_threads(groups, 3, NumaStrategy::automatic, 0);
        ASSERT_EQ(first_cpus(seats), (std::vector{2, 2, 0}));
        EXPECT_EQ(seats[0].weight, 2 * seats[2].weight);
    }
}

/// Runs `check` in a new process, which takes the first two CPUs for the machine described.
#define EXPECT_ON_MACHINE(description, check)                                                                     \
    GTEST_FLAG_SET(death_test_style, "threadsafe");                                                               \
    if (const cpu_set_t own = process_cpus(); !CPU_ISSET(0, &own) || !CPU_ISSET(1, &own) || available_cpus() < 2) \
        GTEST_SKIP() << "needs CPUs 0 and 1";                                                                     \
    EXPECT_EXIT((setenv("HWLOC_SYNTHETIC", description, 1), _exit((check) ? 0 : 1)), testing::ExitedWithCode(0), "")

TEST(Placement, TheDefaultIsOneThreadForEachCore) {
    EXPECT_ON_MACHINE("core:1 pu:2", default_threads() == 1);
}

bool only_the_worker_moves_to_the_second_node() {
    const cpu_set_t before = process_cpus();
    choose_numa_strategy(NumaStrategy::distribute);
    cpu_set_t cpus[2];
    std::atomic<int> present = 0;
    ThreadPool().run(2, [&](int thread) {
        sched_getaffinity(0, sizeof(cpu_set_t), &cpus[thread]);
        for (++present; present < 2;) std::this_thread::yield();
    });
    const cpu_set_t second = cpus_from(1, 2);
    return places_by_node() && CPU_EQUAL(&cpus[0], &before) && CPU_EQUAL(&cpus[1], &second);
}

TEST(Placement, WorkersTakeTheirSeats) {
    EXPECT_ON_MACHINE("pack:2 [numa] core:1 pu:1", only_the_worker_moves_to_the_second_node());
}

}  // namespace
}  // namespace tenon
