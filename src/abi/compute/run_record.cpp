#include "abi/compute/run_record.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>

#include "abi/compute/allocation_files.h"
#include "abi/graph.h"
#include "abi/tensor.h"
#include "base/atomic_file.h"
#include "base/available_memory.h"
#include "base/log.h"

namespace tenon::abi {
namespace {

using Clock = std::chrono::steady_clock;

/// Measuring takes about a millisecond for each gigabyte, so it is not done for each token.
constexpr auto update_interval = std::chrono::seconds(1);

uint64_t resident_bytes(const device::Memory& memory) {
    const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
    const auto begin = reinterpret_cast<uintptr_t>(memory.base()) / page * page;
    const uintptr_t end = reinterpret_cast<uintptr_t>(memory.base()) + memory.size();
    uint64_t pages = 0;
    std::array<unsigned char, 4096> present{};
    for (uintptr_t at = begin; at < end; at += present.size() * page) {
        const uintptr_t length = std::min<uintptr_t>(end - at, present.size() * page);
        // A client may have unmapped a part of its file.
        if (mincore(reinterpret_cast<void*>(at), length, present.data()) != 0) continue;
        pages += std::count_if(present.begin(), present.begin() + (length + page - 1) / page,
                               [](unsigned char bits) { return (bits & 1) != 0; });
    }
    return std::min<uint64_t>(pages * page, memory.size());
}

std::string json_text(std::string_view text) {
    std::string quoted = "\"";
    for (const char c : text) quoted += c < ' ' || c > '~' || c == '"' || c == '\\' ? '?' : c;
    return quoted + '"';
}

class RunRecord {
public:
    void add(const ggml_cgraph& graph, std::optional<int> map_number) {
        const std::lock_guard lock(mutex_);
        // The child of a fork leaves the file to its parent.
        if (getpid() != process_) return;
        for (const ggml_tensor* leaf : leaves_of(graph)) note(*leaf, false);
        for (const ggml_tensor* node : nodes_of(graph))
            note(*node, runs(*node) && (owner_of(node)->flags & GGML_TENSOR_FLAG_PARAM) == 0);
        const bool is_first = map_number && ++runs_[*map_number] == 1;
        is_stale_ = true;
        if (is_first || Clock::now() >= next_update_) write();
    }

    void update() {
        if (getpid() != process_) return;
        const std::lock_guard lock(mutex_);
        if (is_stale_ && map_folder() != nullptr) write();
    }

private:
    struct Buffer {
        std::weak_ptr<device::Memory> memory;
        ggml_backend_buffer_type_t type;
        bool is_compute;
        /// By a graph, other than in training, which tells a cache from weights.
        bool is_written = false;
    };

    void note(const ggml_tensor& tensor, bool is_written) {
        const ggml_backend_buffer* const buffer = owner_of(&tensor)->buffer;
        if (buffer == nullptr || buffer->memory->size() == 0) return;
        const Buffer seen{buffer->memory, buffer->buft, buffer->usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE};
        buffers_.try_emplace(buffer->memory->serial, seen).first->second.is_written |= is_written;
    }

    /// Keeps the moment at which most was resident.
    void measure() {
        std::erase_if(buffers_, [](const auto& entry) { return entry.second.memory.expired(); });
        std::string rows;
        uint64_t total = 0;
        for (const auto& [serial, buffer] : buffers_) {
            const std::shared_ptr<device::Memory> memory = buffer.memory.lock();
            if (!memory) continue;
            const bool on_host = buffer.type->kind->is_host();
            const uint64_t resident = on_host ? resident_bytes(*memory) : memory->size();
            total += resident;
            rows += format("{}\n    {{\"device\": {}, \"holds\": \"{}\", \"reserved\": {}, \"resident\": {}}}",
                           rows.empty() ? "" : ",", json_text(on_host ? "CPU" : buffer.type->name),
                           buffer.is_compute   ? "compute"
                           : buffer.is_written ? "caches"
                                               : "weights",
                           memory->size(), resident);
        }
        if (total < most_resident_) return;
        most_resident_ = total;
        fullest_rows_ = rows;
    }

    std::string as_json() const {
        std::string plans;
        for (const auto& [number, count] : runs_)
            plans +=
                format("{}\n    {{\"file\": \"allocs{}.csv\", \"runs\": {}}}", plans.empty() ? "" : ",", number, count);
        return format(
            "{{\n  \"program\": {},\n  \"peak_resident\": {},\n  \"buffers\": [{}\n  ],\n  \"plans\": [{}\n  ]\n}}\n",
            json_text(program_invocation_short_name), peak_resident_memory(), fullest_rows_, plans);
    }

    void write() {
        is_stale_ = false;
        if (has_failed_) return;
        try {
            measure();
            if (path_.empty()) {
                path_ = format("{}/run{}.json", map_folder(), write_numbered_file("run", 0, "json", as_json()));
            } else {
                AtomicFile file(path_);
                file.write(as_json());
                file.commit();
            }
        } catch (const std::exception& error) {
            has_failed_ = true;
            log(LogLevel::warning, "TENON_MAP: {}", error.what());
        }
        next_update_ = Clock::now() + update_interval;
    }

    std::mutex mutex_;
    const pid_t process_ = getpid();
    std::map<uint64_t, Buffer> buffers_;
    std::map<int, uint64_t> runs_;
    uint64_t most_resident_ = 0;
    std::string fullest_rows_;
    std::string path_;
    Clock::time_point next_update_;
    bool is_stale_ = false;
    bool has_failed_ = false;
};

RunRecord& record() {
    static auto* const only = [] {
        std::atexit(update_run_record);
        return new RunRecord;
    }();
    return *only;
}

}  // namespace

void record_run(const ggml_cgraph& graph, std::optional<int> map_number) {
    if (map_folder() != nullptr) record().add(graph, map_number);
}

void update_run_record() {
    if (map_folder() != nullptr) record().update();
}

}  // namespace tenon::abi
