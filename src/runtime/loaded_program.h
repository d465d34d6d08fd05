#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/device.h"

namespace tenon::runtime {

/// Placed ops, cut into runs on one device each and loaded there.
class LoadedProgram {
public:
    /// `backends` has one entry for each device that the Program was placed on.
    LoadedProgram(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                  std::span<device::Backend* const> backends);

    /// `options` has one entry for each device too.
    device::Outcome run(std::span<const device::RunOptions> options) const;

private:
    struct Segment {
        int device;
        std::unique_ptr<device::Executable> executable;
    };
    std::vector<Segment> segments_;
};

/// How many runs of consecutive ops on one device there are.
int count_segments(std::span<const ir::Op> ops);

}  // namespace tenon::runtime
