#pragma once

#include "backends/hexagon/wire/protocol.h"

namespace tenon::hexagon::wire {

/// A packet to the emulator, which stands where FastRPC's driver would. It answers each with an int32_t, 0 if all
/// went well.
struct Doorbell {
    enum class Action : uint32_t {
        /// The packet carries the file itself.
        map,
        unmap,
        /// `buffer` starts with a message, and `reply` is for the answer. Both are mapped.
        invoke,
    };

    Action action;
    Buffer buffer;
    Buffer reply;
};

}  // namespace tenon::hexagon::wire
