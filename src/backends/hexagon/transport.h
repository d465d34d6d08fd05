#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>

namespace tenon::hexagon {

/// Memory that the DSP can map.
struct SharedBytes {
    std::byte* base = nullptr;
    size_t size = 0;
    int descriptor = -1;
};

using Seconds = std::chrono::duration<double>;

/// Time limits are counted in waits of this length, so that a process that was suspended does not blame the DSP.
inline constexpr std::chrono::milliseconds tick(100);

/// A running DSP process. After any Error it is good only for destroying, which ends the process and its mappings.
class Connection {
public:
    virtual ~Connection() = default;

    virtual void map(const SharedBytes& bytes) = 0;
    virtual void unmap(const SharedBytes& bytes) = 0;

    /// Delivers the first `size` bytes of `descriptor` as one message, and waits for the Reply in `acknowledgement`.
    /// Both are mapped. Throws if the DSP dies, or has not answered within `limit`.
    virtual void send(const SharedBytes& descriptor, size_t size, const SharedBytes& acknowledgement,
                      Seconds limit) = 0;
};

/// A way to reach a DSP.
class Transport {
public:
    virtual ~Transport() = default;

    virtual const char* description() const = 0;
    /// Multiplications a second. A DSP that is slower than this has hung.
    virtual double slowest_rate() const = 0;

    /// Zeros, or no `base` if there is no room. The memory outlives any connection.
    virtual SharedBytes allocate(size_t size) = 0;
    virtual void release(const SharedBytes& bytes) = 0;

    /// `limit` is for each step that is not a message.
    virtual std::unique_ptr<Connection> connect(Seconds limit) = 0;
};

/// Runs `program` under qemu-hexagon.
std::unique_ptr<Transport> emulator_transport(std::string program);

/// Null unless libcdsprpc.so loads, has FastRPC's functions, and reports a compute DSP with HVX.
std::unique_ptr<Transport> fastrpc_transport();

}  // namespace tenon::hexagon
