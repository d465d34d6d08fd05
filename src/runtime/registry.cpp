#include "runtime/registry.h"

#include "backends/cpu/device.h"
#include "backends/reference/device.h"

namespace tenon::runtime {

std::span<const Family> families() {
    // Never destroyed, because clients free their back ends from static destructors.
    static const auto* const found = new std::vector<Family>{{"CPU", {&cpu_device()}}};
    return *found;
}

const device::Device& cpu_device() {
    return cpu::device();
}

const device::Device& reference_device() {
    return reference::device();
}

}  // namespace tenon::runtime
