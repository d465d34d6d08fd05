#include "runtime/loaded_program.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace tenon::runtime {
namespace {

size_t first_segment_size(std::span<const ir::Op> ops) {
    if (ops[0].transfer != ir::Transfer::no) return 1;
    const auto ends_it = [&](const ir::Op& op) {
        return op.device != ops[0].device || op.transfer != ir::Transfer::no;
    };
    return std::ranges::find_if(ops, ends_it) - ops.begin();
}

}  // namespace

LoadedProgram::LoadedProgram(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                             std::span<const Stream> streams) {
    for (const Stream& stream : streams) {
        const device::MemoryKind& memory = stream.device->memory();
        const auto reaches = [&](const Stream& other) { return other.device->can_access(memory); };
        queues_.push_back({stream.backend, memory.is_host() || std::ranges::count_if(streams, reaches) > 1});
    }
    while (!ops.empty()) {
        const ir::Op& op = ops[0];
        const size_t size = first_segment_size(ops);
        if (op.transfer == ir::Transfer::no) {
            parts_.push_back({op.device, streams[op.device].backend->load(program, ops.first(size), addresses)});
        } else {
            const device::View to = device::view_of(program, op.output, addresses);
            parts_.push_back({op.device, nullptr, op.transfer, to.data,
                              device::view_of(program, op.inputs[0], addresses).data,
                              static_cast<size_t>(to.extent())});
        }
        ops = ops.subspan(size);
    }
}

LoadedProgram::~LoadedProgram() {
    for (Queue& queue : queues_) {
        try {
            queue.drain();
        } catch (const std::exception& error) {
            log_line(LogLevel::error, error.what());
        }
    }
}

void LoadedProgram::Queue::drain() {
    if (std::exchange(busy, false)) backend->wait(backend->record());
}

device::Outcome LoadedProgram::start(std::span<const device::RunOptions> options) {
    for (const Part& part : parts_) {
        Queue& queue = queues_[part.device];
        queue.busy = true;
        device::Outcome outcome = device::Outcome::finished;
        switch (part.transfer) {
            case ir::Transfer::no: outcome = part.executable->run(options[part.device]); break;
            case ir::Transfer::upload: queue.backend->upload(part.to, part.from, part.bytes); break;
            case ir::Transfer::download: queue.backend->download(part.to, part.from, part.bytes); break;
        }
        if (queue.shares_memory) queue.drain();
        if (outcome == device::Outcome::stopped) return outcome;
    }
    return device::Outcome::finished;
}

void LoadedProgram::finish() {
    for (Queue& queue : queues_) queue.drain();
}

int count_segments(std::span<const ir::Op> ops) {
    int count = 0;
    for (; !ops.empty(); ops = ops.subspan(first_segment_size(ops))) ++count;
    return count;
}

}  // namespace tenon::runtime
