#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/available_memory.h"

namespace tenon::models {
namespace {

class AvailableMemory : public testing::Test {
protected:
    void TearDown() override { std::filesystem::remove_all(root); }

    void write(const std::string& path, const char* text) const {
        std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
        std::ofstream(root + path) << text;
    }

    const std::string root = testing::TempDir() + "tenon-limits-" + std::to_string(getpid());
};

TEST_F(AvailableMemory, IsWhatTheKernelCouldFree) {
    EXPECT_EQ(free_system_memory(root), std::nullopt);
    write("/proc/meminfo", "MemTotal:  900 kB\nMemFree:  10 kB\nMemAvailable:  500 kB\n");
    EXPECT_EQ(free_system_memory(root), 512000U);
}

TEST_F(AvailableMemory, IsTheLeastThatAnyAncestorLeavesInVersion2) {
    write("/proc/self/cgroup", "0::/a/b\n");
    write("/sys/fs/cgroup/a/b/memory.max", "max\n");
    EXPECT_EQ(free_cgroup_memory(root), std::nullopt);

    write("/sys/fs/cgroup/memory.max", "5000\n");
    write("/sys/fs/cgroup/a/memory.max", "1000\n");
    write("/sys/fs/cgroup/a/memory.current", "900\n");
    write("/sys/fs/cgroup/a/memory.stat", "anon 600\ninactive_file 200\nactive_file 100\n");
    EXPECT_EQ(free_cgroup_memory(root), 400U);
}

TEST_F(AvailableMemory, IsFoundInAVersion1ContainerThatSeesOnlyItsOwnGroup) {
    write("/proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/\n");
    write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
    write("/sys/fs/cgroup/memory/memory.usage_in_bytes", "700\n");
    write("/sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n");
    EXPECT_EQ(free_cgroup_memory(root), 350U);
}

}  // namespace
}  // namespace tenon::models
