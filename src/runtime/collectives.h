#pragma once

#include "device/device.h"

namespace tenon::runtime {

/// Leaves it to the devices if they can talk to each other, and else passes the bytes through the host.
void exchange(const device::Collective& collective);

}  // namespace tenon::runtime
