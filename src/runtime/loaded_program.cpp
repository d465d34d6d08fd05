#include "runtime/loaded_program.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "device/foreign_rules.h"
#include "device/work.h"

namespace tenon::runtime {
namespace {

size_t first_segment_size(std::span<const ir::Op> ops) {
    if (ops[0].transfer != ir::Transfer::no) return 1;
    const auto ends_it = [&](const ir::Op& op) {
        return op.device != ops[0].device || op.transfer != ir::Transfer::no;
    };
    return std::ranges::find_if(ops, ends_it) - ops.begin();
}

/// Cuts a segment between steps, into pieces that take some milliseconds each.
std::vector<std::span<const ir::Op>> pieces_of(const ir::Program& program, std::span<const ir::Op> segment,
                                               const Stream& stream) {
    const device::DeviceKind kind = stream.device->kind();
    if (!stream.stoppable || kind == device::DeviceKind::cpu) return {segment};
    const double usual_work = kind == device::DeviceKind::gpu ? 20e9 : 4e9;
    // Starting a step takes time, however small it is.
    constexpr double most_steps = 1024;
    // Each piece holds some of the driver's resources, of which there may be only a few thousand.
    constexpr double most_pieces = 128;
    const auto work_of = [&](const ir::Op& op) { return device::work_of(program, op); };

    double total = 0;
    for (const ir::Op& op : segment) total += work_of(op);
    const double piece_work = std::max(usual_work, total / most_pieces);
    const double piece_steps = std::max(most_steps, static_cast<double>(segment.size()) / most_pieces);
    std::vector<std::span<const ir::Op>> pieces;
    while (!segment.empty()) {
        size_t size = 0;
        double work = 0;
        for (int steps = 0; size < segment.size() && work < piece_work && steps < piece_steps; ++steps) {
            for (const size_t end = size + segment[size].step_size; size < end; ++size) work += work_of(segment[size]);
        }
        pieces.push_back(segment.first(size));
        segment = segment.subspan(size);
    }
    return pieces;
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
            const Stream& stream = streams[op.device];
            for (const std::span<const ir::Op> piece : pieces_of(program, ops.first(size), stream)) {
                parts_.push_back({op.device, stream.backend->load(program, piece, addresses)});
                parts_.back().continues_segment = piece.data() != ops.data();
            }
        } else {
            const device::View to = device::view_of(program, op.output, addresses);
            parts_.push_back({op.device, nullptr, op.transfer, to.data,
                              device::view_of(program, op.inputs[0], addresses).data,
                              static_cast<size_t>(to.extent())});
            if (op.transfer == ir::Transfer::upload_experts) {
                const bool is_foreign = streams[op.device].device->memory().foreign_rules() != nullptr;
                parts_.back().experts = {device::view_of(program, op.inputs[1], addresses), to.shape[2],
                                         is_foreign ? device::ForeignRules::overread : 0};
            }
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

void LoadedProgram::Queue::pace() {
    if (const auto earlier = std::exchange(earlier_piece, backend->record())) backend->wait(*earlier);
}

void LoadedProgram::upload_experts(const Part& part, device::Backend& backend) {
    const auto& [choices, count, overread] = part.experts;
    std::vector<char> used(count);
    for (int64_t token = 0; token < choices.shape[1]; ++token) {
        for (int64_t slot = 0; slot < choices.shape[0]; ++slot) {
            const int32_t expert = *reinterpret_cast<const int32_t*>(choices.row(token) + slot * choices.strides[0]);
            // Any other number is for the product to refuse.
            if (expert >= 0 && expert < count) used[expert] = 1;
        }
    }
    const size_t each = part.bytes / count;
    for (auto first = std::ranges::find(used, 1); first != used.end();) {
        const auto end = std::find(first, used.end(), 0);
        const size_t offset = (first - used.begin()) * each;
        backend.upload(part.to + offset, part.from + offset,
                       std::min((end - first) * each + overread, part.bytes - offset));
        first = std::find(end, used.end(), 1);
    }
}

device::Outcome LoadedProgram::start(std::span<const device::RunOptions> options) {
    for (const Part& part : parts_) {
        Queue& queue = queues_[part.device];
        if (part.continues_segment) {
            queue.pace();
        } else {
            queue.earlier_piece.reset();
        }
        queue.busy = true;
        device::Outcome outcome = device::Outcome::finished;
        switch (part.transfer) {
            case ir::Transfer::no: outcome = part.executable->run(options[part.device]); break;
            case ir::Transfer::upload: queue.backend->upload(part.to, part.from, part.bytes); break;
            case ir::Transfer::upload_experts: upload_experts(part, *queue.backend); break;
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
