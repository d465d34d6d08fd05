#pragma once

#include <stddef.h>

#include <cstdint>

// How FastRPC passes a call to a library on the DSP.
namespace tenon::hexagon::wire {

/// FastRPC's `remote_arg`. Each side sees it with its own pointers.
union Argument {
    struct {
        void* data;
        size_t size;
    } buffer;
    uint64_t handle;
};

/// The word that names a method and counts its arguments, which come in this order.
constexpr uint32_t scalars(uint32_t method, uint32_t buffers_in, uint32_t buffers_out, uint32_t handles_in = 0,
                           uint32_t handles_out = 0) {
    return method << 24 | buffers_in << 16 | buffers_out << 8 | handles_in << 4 | handles_out;
}

// FastRPC fixes the first two, and calls them itself.
inline constexpr uint32_t open_method = scalars(0, 2, 0, 0, 1);
inline constexpr uint32_t close_method = scalars(1, 0, 0, 1, 0);
/// A Request in, a Reply out.
inline constexpr uint32_t message_method = scalars(2, 1, 1);

}  // namespace tenon::hexagon::wire
