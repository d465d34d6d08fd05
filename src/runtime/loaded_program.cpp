#include "runtime/loaded_program.h"

#include <algorithm>

namespace tenon::runtime {
namespace {

size_t first_segment_size(std::span<const ir::Op> ops) {
    return std::ranges::find_if(ops, [&](const ir::Op& op) { return op.device != ops[0].device; }) - ops.begin();
}

}  // namespace

LoadedProgram::LoadedProgram(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                             std::span<device::Backend* const> backends) {
    while (!ops.empty()) {
        const size_t size = first_segment_size(ops);
        segments_.push_back({ops[0].device, backends[ops[0].device]->load(program, ops.first(size), addresses)});
        ops = ops.subspan(size);
    }
}

device::Outcome LoadedProgram::run(std::span<const device::RunOptions> options) const {
    for (const Segment& segment : segments_) {
        if (segment.executable->run(options[segment.device]) == device::Outcome::stopped) {
            return device::Outcome::stopped;
        }
    }
    return device::Outcome::finished;
}

int count_segments(std::span<const ir::Op> ops) {
    int count = 0;
    for (; !ops.empty(); ops = ops.subspan(first_segment_size(ops))) ++count;
    return count;
}

}  // namespace tenon::runtime
