#pragma once

#include <cstdint>

// What rank 0 asks of a rank. A message is a list of commands, which the rank carries out in order. Its reply has a
// list of bytes for each command that answers, and is sent when the rank's devices are idle.
namespace tenon::mpi {

/// A name for a byte of a rank's memory. Rank 0 chooses them, and the rank looks them up.
using Address = uint64_t;
/// An index into the devices that a rank has offered.
using DeviceIndex = int32_t;

/// With their arguments, and after a colon their answer.
enum class Command : uint8_t {
    /// device, address, size: why it failed, or nothing
    allocate,
    /// address
    free,
    /// address
    expect_dense_use,
    /// address, bytes
    write,
    /// address, size: the bytes
    read,
    /// address, size, value
    fill,
    /// address, Share: whether it found the share in a file
    find_share,
    /// address, size, digest
    keep_share,
    /// number, device, Program, an address for each buffer
    load,
    /// number, the most threads
    run,
    /// number
    unload,
    /// address, size, rank
    send_tensor,
    /// address, size, rank
    receive_tensor,
    /// ir::Transfer, size of the result, list of Party
    exchange,
    /// device, operation, output and inputs: bool
    supports,
    /// device, a Program of one step: bool
    supports_fused,
    /// device, a Program of one step: int64_t
    scratch_bytes,
    /// device: device::MemoryUse
    memory_use,
    /// device: device::Limits
    measure,
    /// bytes, which are ignored
    ping,
    stop,
};

/// One device's part in a collective.
struct Party {
    int32_t rank;
    DeviceIndex device;
    Address input;
    uint64_t input_bytes;
    Address output;
};

}  // namespace tenon::mpi
