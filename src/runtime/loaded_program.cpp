#include "runtime/loaded_program.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/log.h"
#include "base/trace.h"
#include "device/footprint.h"
#include "device/foreign_rules.h"
#include "device/work.h"
#include "runtime/collectives.h"
#include "runtime/traced_steps.h"

namespace tenon::runtime {
namespace {

size_t first_segment_size(std::span<const ir::Op> ops) {
    if (ops[0].transfer != ir::Transfer::no) return ops[0].step_size;
    const auto ends_it = [&](const ir::Op& op) {
        return op.device != ops[0].device || op.transfer != ir::Transfer::no;
    };
    return std::ranges::find_if(ops, ends_it) - ops.begin();
}

/// Cuts a segment between steps, into pieces that take some milliseconds each.
std::vector<std::span<const ir::Op>> pieces_of(const ir::Program& program, std::span<const ir::Op> segment,
                                               const Stream& stream) {
    const device::DeviceKind kind = stream.device->kind();
    if (!stream.stoppable || kind == device::DeviceKind::cpu || stream.device->is_remote()) return {segment};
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

/// An upload of weights that stands before steps that do not need it is put off until those have been queued.
class LoadedProgram::Loader {
public:
    Loader(const ir::Program& program, device::Addresses addresses, std::span<const Stream> streams)
        : program_(program), addresses_(addresses), streams_(streams) {}

    std::vector<Part> load(std::span<const ir::Op> ops) && {
        while (!ops.empty()) {
            const ir::Op& op = ops[0];
            // The host may reuse the bytes that name the experts.
            if (op.transfer == ir::Transfer::download || (!waiting_.empty() && waiting_[0].part.device != op.device))
                add_waiting([](const Waiting& /*upload*/) { return true; });
            const std::span<const ir::Op> segment = ops.first(first_segment_size(ops));
            if (ir::is_collective(op.transfer)) {
                add_collective(segment);
            } else {
                op.transfer == ir::Transfer::no ? add_segment(segment) : add_transfer(op);
            }
            ops = ops.subspan(segment.size());
        }
        add_waiting([](const Waiting& /*upload*/) { return true; });
        await_arrivals();
        return std::move(parts_);
    }

private:
    struct Waiting {
        ir::BufferId target;
        Part part;
        /// Whether steps have been queued that it can run beside.
        bool is_overtaken = false;
    };

    /// The host is about to use what ranks are sending it.
    void await_arrivals() {
        for (const int device : std::exchange(senders_, {})) parts_.push_back({device, nullptr});
        arriving_.clear();
    }

    void add_collective(ir::Step step) {
        const auto extent = [&](ir::TensorId id) {
            return id != ir::none ? static_cast<size_t>(program_.tensors[id].extent()) : 0;
        };
        device::Collective collective{step.front().transfer, extent(step.front().output), {}};
        for (const ir::Op& op : step) {
            collective.members.push_back({streams_[op.device].backend.get(),
                                          device::view_of(program_, op.inputs[0], addresses_).data,
                                          extent(op.inputs[0]), device::view_of(program_, op.output, addresses_).data});
        }
        parts_.push_back({step.front().device, nullptr, step.front().transfer});
        parts_.back().collective = std::move(collective);
    }

    void add_transfer(const ir::Op& op) {
        const device::Device& device = *streams_[op.device].device;
        const device::View to = device::view_of(program_, op.output, addresses_);
        Part part{op.device,
                  nullptr,
                  op.transfer,
                  to.data,
                  device::view_of(program_, op.inputs[0], addresses_).data,
                  static_cast<size_t>(to.extent())};
        part.peer = op.peer;
        device::Footprint on_host;
        if (op.transfer == ir::Transfer::download) {
            on_host.write(to);
        } else if (op.transfer != ir::Transfer::peer) {
            for (const ir::TensorId input : op.inputs) on_host.read(device::view_of(program_, input, addresses_));
        }
        if (on_host.conflicts_with(arriving_)) await_arrivals();
        if (op.transfer == ir::Transfer::download && device.is_remote()) {
            arriving_.merge(on_host);
            senders_.insert(op.device);
        }
        if (op.transfer == ir::Transfer::upload_experts) {
            part.experts = {device::view_of(program_, op.inputs[1], addresses_), to.shape[2],
                            device.memory().foreign_rules() != nullptr ? device::ForeignRules::overread : 0};
        }
        part.alongside = op.transfer != ir::Transfer::download && device.copies_while_computing() &&
                         buffer_of(op.inputs[0]).holds_weights && buffer_of(op.output).planned();
        if (!part.alongside) return parts_.push_back(std::move(part));
        add_waiting(&Waiting::is_overtaken);
        // Earlier steps may still use the target's bytes.
        parts_.push_back({op.device, nullptr});
        waiting_.push_back({program_.tensors[op.output].buffer, std::move(part)});
    }

    void add_segment(std::span<const ir::Op> segment) {
        const Stream& stream = streams_[segment[0].device];
        if (stream.device->can_access(device::host_memory()) || stream.device->pinned_memory() != nullptr)
            await_arrivals();
        // The CPU traces each of its threads itself.
        const bool is_traced = stream.device->kind() != device::DeviceKind::cpu && tracing();
        while (!segment.empty()) {
            const auto needs = [&](size_t step) {
                return [&, step](const Waiting& upload) { return reads(segment.subspan(step), upload.target); };
            };
            add_waiting(needs(0));
            size_t size = segment[0].step_size;
            while (size < segment.size() && std::ranges::none_of(waiting_, needs(size)))
                size += segment[size].step_size;
            for (const std::span<const ir::Op> piece : pieces_of(program_, segment.first(size), stream)) {
                parts_.push_back({piece[0].device, is_traced ? load_traced(stream, program_, piece, addresses_)
                                                             : stream.backend->load(program_, piece, addresses_)});
                parts_.back().continues_segment = piece.data() != segment.data();
            }
            segment = segment.subspan(size);
            for (Waiting& upload : waiting_) upload.is_overtaken = true;
        }
    }

    template <class Predicate>
    void add_waiting(Predicate is_due) {
        const auto later = std::ranges::stable_partition(waiting_, is_due);
        for (Waiting& upload : std::span(waiting_.begin(), later.begin())) parts_.push_back(std::move(upload.part));
        waiting_.erase(waiting_.begin(), later.begin());
    }

    /// Whether the first step of these does.
    bool reads(std::span<const ir::Op> ops, ir::BufferId buffer) const {
        const auto is_in_it = [&](ir::TensorId id) { return id != ir::none && program_.tensors[id].buffer == buffer; };
        return std::ranges::any_of(ops.first(ops[0].step_size),
                                   [&](const ir::Op& op) { return std::ranges::any_of(op.inputs, is_in_it); });
    }

    const ir::Buffer& buffer_of(ir::TensorId id) const { return program_.buffers[program_.tensors[id].buffer]; }

    const ir::Program& program_;
    device::Addresses addresses_;
    std::span<const Stream> streams_;
    std::vector<Part> parts_;
    /// All for one device.
    std::vector<Waiting> waiting_;
    /// Downloads from ranks that have not been waited for.
    device::Footprint arriving_;
    std::set<int> senders_;
};

LoadedProgram::LoadedProgram(const ir::Program& program, std::span<const ir::Op> ops, device::Addresses addresses,
                             std::span<const Stream> streams)
    : parts_(Loader(program, addresses, streams).load(ops)) {
    for (const Stream& stream : streams) {
        const device::MemoryKind& memory = stream.device->memory();
        const auto reaches = [&](const Stream& other) { return other.device->can_access(memory); };
        queues_.push_back({stream.backend, memory.is_host() || std::ranges::count_if(streams, reaches) > 1,
                           stream.device->is_remote()});
    }
}

LoadedProgram::~LoadedProgram() {
    for (Queue& queue : queues_) {
        try {
            if (!queue.is_remote) queue.drain();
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

void LoadedProgram::upload(const Part& part, device::Backend& backend, size_t offset, size_t bytes) {
    (backend.*(part.alongside ? &device::Backend::upload_alongside : &device::Backend::upload))(
        part.to + offset, part.from + offset, bytes);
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
        upload(part, backend, offset, std::min((end - first) * each + overread, part.bytes - offset));
        first = std::find(end, used.end(), 1);
    }
}

device::Outcome LoadedProgram::start(std::span<const device::RunOptions> options) {
    device::Outcome outcome = device::Outcome::stopped;
    const auto hand_over = [&] {
        for (Queue& queue : queues_) {
            if (!queue.busy || !queue.is_remote) continue;
            // After an early end, bytes may be on their way to memory that the caller is about to free.
            outcome == device::Outcome::finished ? queue.backend->submit() : queue.drain();
        }
    };
    try {
        outcome = queue_parts(options);
    } catch (...) {
        hand_over();
        throw;
    }
    hand_over();
    return outcome;
}

device::Outcome LoadedProgram::queue_parts(std::span<const device::RunOptions> options) {
    for (const Part& part : parts_) {
        Queue& queue = queues_[part.device];
        if (part.transfer == ir::Transfer::no && !part.executable) {
            queue.drain();
            continue;
        }
        if (part.continues_segment) {
            queue.pace();
        } else {
            queue.earlier_piece.reset();
        }
        queue.busy = true;
        device::Outcome outcome = device::Outcome::finished;
        switch (part.transfer) {
            case ir::Transfer::no: outcome = part.executable->run(options[part.device]); break;
            case ir::Transfer::upload: upload(part, *queue.backend, 0, part.bytes); break;
            case ir::Transfer::upload_experts: upload_experts(part, *queue.backend); break;
            case ir::Transfer::download: queue.backend->download_later(part.to, part.from, part.bytes); break;
            case ir::Transfer::peer:
                queues_[part.peer].busy = true;
                queue.backend->copy_from_peer(part.to, *queues_[part.peer].backend, part.from, part.bytes);
                break;
            case ir::Transfer::all_reduce:
            case ir::Transfer::all_gather:
                for (const device::Member& member : part.collective->members)
                    std::ranges::find(queues_, member.backend, [](auto& own) { return own.backend.get(); })->busy =
                        true;
                exchange(*part.collective);
                break;
        }
        if (queue.shares_memory) queue.drain();
        if (outcome == device::Outcome::stopped) return outcome;
    }
    return device::Outcome::finished;
}

void LoadedProgram::finish() {
    for (Queue& queue : queues_) queue.drain();
}

void LoadedProgram::release() {
    for (Queue& queue : queues_) {
        if (!queue.is_remote) queue.drain();
    }
}

int count_segments(std::span<const ir::Op> ops) {
    int count = 0;
    for (; !ops.empty(); ops = ops.subspan(first_segment_size(ops))) ++count;
    return count;
}

}  // namespace tenon::runtime
