#pragma once

#include "device/device.h"

namespace tenon::device {

/// The feature that says where a card is, by which clients tell that two back ends list the same one.
inline constexpr const char* bus_address_name = "PCI_BUS_ID";

inline Feature bus_address(unsigned domain, unsigned bus, unsigned slot, unsigned function) {
    return {bus_address_name, format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, slot, function)};
}

}  // namespace tenon::device
