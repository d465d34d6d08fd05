#pragma once

#include "device/device.h"

namespace tenon::hexagon {

/// The DSP, real or emulated, or null if there is none. Looking starts nothing.
const device::Device* find_device();

class Transport;
struct Settings;

/// Its memory and back ends must not outlive it.
std::unique_ptr<device::Device> make_device(std::unique_ptr<Transport> transport, const Settings& settings);

}  // namespace tenon::hexagon
