#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>

#include "backends/hexagon/encoder.h"
#include "backends/hexagon/transport.h"

namespace tenon::hexagon {

inline constexpr const char* device_name = "HTP0";

/// What is left of the DSP's 32-bit address space beside its own code and heap.
inline constexpr size_t addressable_bytes = size_t{3000} << 20;

struct Settings {
    /// 0 for one for each vector unit.
    uint32_t threads = 0;
    /// How long to wait for an answer, on top of the time that the arithmetic could take.
    Seconds patience{30};
};

/// The shared memory and the Programs of one DSP. If the DSP is lost, the call in progress throws, and the next one
/// starts a new DSP process and sends it what it needs. Threads take turns.
class Session {
public:
    Session(std::unique_ptr<Transport> transport, Settings settings)
        : transport_(std::move(transport)), settings_(settings) {}
    ~Session();

    /// Throws OutOfMemory. The DSP hears of it when a Program first uses it.
    std::shared_ptr<std::byte> allocate(size_t size);
    /// The allocation that holds an address, or null.
    std::shared_ptr<std::byte> owner_of(uintptr_t address);
    size_t allocated_bytes();

    void connect();

    /// A draft is known by its address, from `load` until `unload`. It must not change meanwhile.
    void load(const Draft& draft);
    void run(const Draft& draft, uint32_t token, uint32_t position);
    void unload(const Draft& draft) noexcept;

    device::Traffic traffic();

private:
    struct Region {
        SharedBytes bytes;
        std::weak_ptr<std::byte> owner;
        bool mapped = false;
    };

    struct Loaded {
        uint32_t number;
        std::vector<const Region*> regions;
    };

    // All but `release` expect the mutex to be held.
    void release(std::byte* base) noexcept;
    SharedBytes allocate_bytes(size_t size);
    Region* region_of(uintptr_t address);
    void require_own_process() const;
    void map(Region& region);
    void discard(Region& region) noexcept;
    void reserve(Region& mailbox, size_t size);
    void ensure_connected();
    uint32_t ensure_loaded(const Draft& draft);
    void forget(const Draft* draft) noexcept;
    wire::Reply send(const wire::Request& request, std::span<const std::byte> tables = {}, double work = 0);
    /// An Error from `use` drops the connection, and all that the DSP held.
    template <class Use>
    void use_connection(Use use);

    std::unique_ptr<Transport> transport_;
    Settings settings_;
    /// The one that connected. The child of a fork shares its connection and its memory, and must leave both alone.
    pid_t process_ = 0;
    std::mutex mutex_;
    std::map<uintptr_t, Region> regions_;
    size_t allocated_ = 0;
    device::Traffic traffic_;

    std::unique_ptr<Connection> connection_;
    Region descriptor_;
    Region acknowledgement_;
    std::map<const Draft*, Loaded> loaded_;
    uint32_t programs_sent_ = 0;
};

}  // namespace tenon::hexagon
