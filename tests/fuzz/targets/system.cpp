// What is read from the system: the programs and libraries that `tenon exec` inspects, and control groups.

#include "base/available_memory.h"
#include "base/thread_pool.h"
#include "exec/installation.h"
#include "fuzz/harness.h"

namespace tenon::fuzz {
namespace {

void inspect_library(std::string_view input) {
    const std::string path = put_file("libggml-base.so", input);
    const exec::ElfFile file(path.c_str());
    file.is_fully_static();
    expect(input.find(file.constants()) != input.npos, "the constants are a part of the file");
    expect(input.find(file.needed("lib")) != input.npos, "a needed library is named in the file");
    exec::report_built_in_ggml(file, "the input");
    if (const auto release = exec::release_of(path.c_str())) expect(release->major >= 0, "a release is not negative");
}

void read_limits(std::string_view input) {
    put_files(input,
              {"proc/meminfo", "proc/self/cgroup", "sys/fs/cgroup/a/memory.max", "sys/fs/cgroup/a/memory.current",
               "sys/fs/cgroup/a/memory.stat", "sys/fs/cgroup/memory/memory.limit_in_bytes", "a/cpu.max",
               "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"});
    free_system_memory(scratch_folder());
    free_cgroup_memory(scratch_folder());
    expect(cpu_quota(scratch_folder(), "/a/b").value_or(1) >= 0, "a quota is a number, and not negative");
}

}  // namespace

void attempt(std::string_view input) {
    input.starts_with('\n') ? read_limits(input) : inspect_library(input);
}

}  // namespace tenon::fuzz
