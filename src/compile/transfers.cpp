// Gives planned buffers their arenas, and brings each step the operands that its device cannot reach.

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::compile {
namespace {

struct Range {
    ir::BufferId buffer;
    int64_t begin;
    int64_t end;

    bool overlaps(const Range& other) const { return buffer == other.buffer && begin < other.end && other.begin < end; }
    bool contains(const Range& other) const { return overlaps(other) && begin <= other.begin && other.end <= end; }
};

/// A planned buffer that holds what `source` does.
struct Mirror {
    Range source;
    ir::BufferId buffer;
    /// All of it.
    ir::TensorId whole;
};

template <class Op, class Visit>
void for_each_operand(Op& op, Visit visit) {
    for (auto& input : op.inputs) {
        if (input != ir::none) visit(input);
    }
    visit(op.output);
}

int16_t last_host_arena(Homes arenas) {
    const auto found = std::ranges::find_if(arenas.rbegin(), arenas.rend(), &device::MemoryKind::is_host);
    require(found != arenas.rend(), "there is no host memory to copy through");
    return static_cast<int16_t>(arenas.rend() - found - 1);
}

class Router {
public:
    Router(ir::Program& program, Devices devices, Homes homes, Homes arenas, Origins& origins, const TensorLabel& label)
        : program_(program),
          devices_(devices),
          homes_(homes),
          arenas_(arenas),
          origins_(origins),
          label_(label),
          staging_(last_host_arena(arenas)),
          busy_(devices.size()) {}

    void run() {
        assign_arenas();
        done_.reserve(program_.ops.size() + 16);
        for (size_t index = 0; index < program_.ops.size(); index += program_.ops[index].step_size) {
            route(std::span(program_.ops).subspan(index, program_.ops[index].step_size));
        }
        end_segment();
        program_.ops = std::move(done_);
    }

private:
    int16_t own_arena(int device) const {
        const auto reached = [&](const device::MemoryKind* kind) { return devices_[device]->can_access(*kind); };
        const auto found = std::ranges::find_if(arenas_, reached);
        require(found != arenas_.end(), "{} can use none of the buffer types", devices_[device]->name());
        return static_cast<int16_t>(found - arenas_.begin());
    }

    /// A buffer goes in the first arena that all who touch it can reach, or else stays with its first writer.
    void assign_arenas() {
        const size_t count = arenas_.size();
        std::vector<char> barred(program_.buffers.size() * count);
        std::vector<int16_t> writer(program_.buffers.size(), ir::none);
        for (const ir::Op& op : program_.ops) {
            for (size_t arena = 0; arena < count; ++arena) {
                if (devices_[op.device]->can_access(*arenas_[arena])) continue;
                const auto bar = [&](ir::TensorId id) { barred[program_.tensors[id].buffer * count + arena] = 1; };
                for_each_operand(op, bar);
                if (op.scratch != ir::none) bar(op.scratch);
            }
            int16_t& first = writer[program_.tensors[op.output].buffer];
            if (first == ir::none) first = op.device;
            if (op.scratch != ir::none) writer[program_.tensors[op.scratch].buffer] = op.device;
        }
        for (size_t id = 0; id < writer.size(); ++id) {
            ir::Buffer& buffer = program_.buffers[id];
            // Clients fill their inputs through `data`. A rank sends its results unasked, which saves a message.
            const bool on_host = buffer.filled_by_client() || writer[id] == ir::none ||
                                 (buffer.read_by_client() && devices_[writer[id]]->is_remote());
            size_t arena = 0;
            while (arena < count && (barred[id * count + arena] != 0 || (on_host && !arenas_[arena]->is_host())))
                ++arena;
            buffer.arena = arena < count ? static_cast<int16_t>(arena) : on_host ? staging_ : own_arena(writer[id]);
        }
    }

    const device::MemoryKind& home_of(ir::TensorId id) const {
        const ir::BufferId buffer = program_.tensors[id].buffer;
        const bool is_external = program_.buffers[buffer].storage == ir::Storage::external;
        return is_external ? *homes_[buffer] : *arenas_[program_.buffers[buffer].arena];
    }

    int16_t keeper_of(ir::TensorId id) const {
        const auto reaches = [&](const device::Device* device) { return device->can_access(home_of(id)); };
        const auto found = std::ranges::find_if(devices_, reaches);
        if (found == devices_.end())
            fail("{} is in {}, which no back end can use here", label_(id), home_of(id).name());
        return static_cast<int16_t>(found - devices_.begin());
    }

    Range range_of(ir::TensorId id) const {
        const ir::Tensor& tensor = program_.tensors[id];
        return {tensor.buffer, tensor.offset, tensor.offset + tensor.extent()};
    }

    /// A tensor that covers the range: with the type and shape of `like` if they fit, or else of bytes.
    ir::TensorId cover(const Range& range, ir::TensorId like) {
        const int64_t bytes = range.end - range.begin;
        const ir::Layout& model = program_.tensors[like];
        const bool fits = model.is_dense() && model.extent() == bytes;
        return origins_.add(program_,
                            {fits ? model : ir::Layout::dense({Type::i8, {bytes, 1, 1, 1}}), range.buffer, range.begin},
                            like);
    }

    Mirror add_mirror(const Range& source, int16_t arena, ir::TensorId like) {
        const auto buffer = static_cast<ir::BufferId>(program_.buffers.size());
        program_.buffers.push_back({source.end - source.begin, ir::Storage::transient, 0, arena});
        return {source, buffer, cover({buffer, 0, source.end - source.begin}, like)};
    }

    ir::TensorId view_in(const Mirror& mirror, ir::TensorId id) {
        ir::Tensor view = program_.tensors[id];
        view.buffer = mirror.buffer;
        view.offset -= mirror.source.begin;
        return origins_.add(program_, view, id);
    }

    /// The transfer goes before the present segment, so that a device gets its ops in one piece.
    /// With `choices`, only those experts are uploaded.
    void transfer(ir::TensorId from, ir::TensorId to, ir::TensorId choices = ir::none) {
        const bool uploads = home_of(from).is_host();
        ir::Op op{ir::Operation::of(ir::Copy{program_.tensors[to]})};
        op.inputs[0] = from;
        op.output = to;
        op.inputs[1] = choices;
        op.transfer = choices != ir::none ? ir::Transfer::upload_experts
                      : uploads           ? ir::Transfer::upload
                                          : ir::Transfer::download;
        op.device = keeper_of(uploads ? to : from);
        // A download waits for its device, and the segment so far can run meanwhile.
        if (!uploads && !devices_[op.device]->is_remote() && std::exchange(busy_[op.device], 0) != 0) end_segment();
        done_.push_back(op);
    }

    /// Between two devices. Returns false, with nothing done, if the bytes must pass through the host.
    bool transfer_directly(ir::TensorId from, ir::TensorId to) {
        ir::Op op{ir::Operation::of(ir::Copy{program_.tensors[to]})};
        op.inputs[0] = from;
        op.output = to;
        op.transfer = ir::Transfer::peer;
        op.device = keeper_of(to);
        op.peer = keeper_of(from);
        if (!devices_[op.device]->reaches_peer(*devices_[op.peer])) return false;
        done_.push_back(op);
        return true;
    }

    /// A mirror in the arena that holds at least `range`. A new one is filled only if `needs_contents`.
    Mirror mirror_of(const Range& range, int16_t arena, ir::TensorId like, bool needs_contents) {
        for (const Mirror& mirror : mirrors_) {
            if (program_.buffers[mirror.buffer].arena == arena && mirror.source.contains(range)) return mirror;
        }
        const Mirror mirror = add_mirror(range, arena, like);
        if (!needs_contents) return mirror;
        ir::TensorId from = cover(range, like);
        if (!home_of(from).is_host() && !arenas_[arena]->is_host()) {
            if (transfer_directly(from, mirror.whole)) return mirrors_.emplace_back(mirror);
            from = view_in(mirror_of(range, staging_, like, true), from);
        }
        transfer(from, mirror.whole);
        return mirrors_.emplace_back(mirror);
    }

    void write_back(const Mirror& mirror, ir::TensorId output) {
        const ir::TensorId to = cover(range_of(output), output);
        ir::TensorId from = view_in(mirror, to);
        if (!home_of(from).is_host() && !home_of(to).is_host()) {
            if (transfer_directly(from, to)) return;
            const ir::TensorId staged = add_mirror(range_of(to), staging_, to).whole;
            transfer(std::exchange(from, staged), staged);
        }
        transfer(from, to);
    }

    /// Operands that overlap, as those of an op in place do, must overlap in their mirror too.
    struct Cluster {
        Range range;
        ir::TensorId like;
        bool needs_contents;
        int16_t device;
        Mirror mirror = {};
    };

    std::vector<Cluster> find_unreachable(ir::Step step) const {
        std::vector<Cluster> clusters;
        for (const ir::Op& op : step) {
            for_each_operand(op, [&](const ir::TensorId& id) {
                const ir::Tensor& tensor = program_.tensors[id];
                if (devices_[op.device]->can_access(home_of(id)) || tensor.empty()) return;
                if (program_.buffers[tensor.buffer].storage == ir::Storage::elided) return;
                // The gaps in an output belong to others, and travel with it.
                Cluster merged{range_of(id), id, &id != &op.output || !tensor.is_dense(), op.device};
                std::erase_if(clusters, [&](const Cluster& other) {
                    if (!other.range.overlaps(merged.range)) return false;
                    merged.range.begin = std::min(merged.range.begin, other.range.begin);
                    merged.range.end = std::max(merged.range.end, other.range.end);
                    merged.needs_contents = true;
                    return true;
                });
                clusters.push_back(merged);
            });
        }
        return clusters;
    }

    /// Whether these are weights that are only passing through the device.
    bool is_streamed(const Cluster& cluster) const {
        return program_.buffers[cluster.range.buffer].holds_weights && home_of(cluster.like).is_host();
    }

    /// The choices of an expert product that is the only user of these weights in the step, or `ir::none`.
    ir::TensorId choices_for(ir::Step step, const Cluster& cluster) const {
        const ir::Tensor& weights = program_.tensors[cluster.like];
        if (!weights.is_dense() || weights.shape[3] != 1 || weights.extent() != cluster.range.end - cluster.range.begin)
            return ir::none;
        const auto uses_them = [&](const ir::Op& op) { return op.inputs[0] == cluster.like; };
        const auto user = std::ranges::find_if(step, uses_them);
        const bool is_alone = std::ranges::count_if(step, uses_them) == 1;
        return is_alone && user->operation.is<ir::MulMatId>() ? user->inputs[2] : ir::none;
    }

    /// Large weights arrive just before their step, so that the arena need not hold a whole segment's. Where there is
    /// room, they come before the previous step that had any, and can be copied while that computes.
    void stream_weights(ir::Step step, std::span<Cluster> clusters) {
        constexpr int64_t largest_sent_ahead = 64 << 10;
        int64_t bytes = 0;
        int64_t largest = 0;
        for (const Cluster& cluster : clusters) {
            bytes += cluster.range.end - cluster.range.begin;
            largest = std::max(largest, cluster.range.end - cluster.range.begin);
        }
        const bool are_large = largest > largest_sent_ahead;
        if (are_large && bytes > room_to_send_ahead(step.front().device)) end_segment();
        for (Cluster& cluster : clusters) cluster.mirror = send_weights(step, cluster);
        if (are_large) end_segment();
    }

    /// Those who offload have filled their GPU, so a copy may take only a small share more.
    int64_t room_to_send_ahead(int device) {
        const auto [room, is_new] = room_ahead_.try_emplace(device);
        if (is_new && devices_[device]->copies_while_computing())
            room->second = static_cast<int64_t>(devices_[device]->memory_use().total / 32);
        return room->second;
    }

    Mirror send_weights(ir::Step step, const Cluster& cluster) {
        ir::TensorId choices = choices_for(step, cluster);
        if (choices != ir::none && !home_of(choices).is_host())
            choices = view_in(mirror_of(range_of(choices), staging_, choices, true), choices);
        const Mirror mirror = add_mirror(cluster.range, own_arena(step.front().device), cluster.like);
        transfer(cover(cluster.range, cluster.like), mirror.whole, choices);
        return mirror;
    }

    void route(std::span<ir::Op> step) {
        const int16_t device = step.front().device;
        const bool is_collective = ir::is_collective(step.front().transfer);
        if (!segment_.empty() && (segment_.back().device != device || is_collective)) end_segment();
        std::vector<Cluster> clusters = find_unreachable(step);
        const auto streamed = std::ranges::stable_partition(
            clusters, [&](const Cluster& cluster) { return !is_streamed(cluster) || !cluster.needs_contents; });
        for (Cluster& cluster : std::span(clusters.begin(), streamed.begin()))
            cluster.mirror = mirror_of(cluster.range, own_arena(cluster.device), cluster.like, cluster.needs_contents);
        stream_weights(step, streamed);

        // Fused steps tell their operands apart by id, so each gets only one stand-in.
        std::vector<std::pair<ir::TensorId, ir::TensorId>> stand_ins;
        std::vector<std::pair<Mirror, ir::TensorId>> written;
        for (ir::Op& op : step) {
            const Range changed = range_of(op.output);
            for_each_operand(op, [&](ir::TensorId& id) {
                const auto cluster = std::ranges::find_if(
                    clusters, [&](const Cluster& candidate) { return candidate.range.contains(range_of(id)); });
                if (cluster == clusters.end()) return;
                if (&id == &op.output) written.emplace_back(cluster->mirror, id);
                const auto known = std::ranges::find_if(stand_ins, [&](const auto& pair) { return pair.first == id; });
                id = known != stand_ins.end() ? known->second
                                              : stand_ins.emplace_back(id, view_in(cluster->mirror, id)).second;
            });
            // The client's own code may write anything.
            std::erase_if(mirrors_, [&](const Mirror& mirror) {
                return mirror.source.overlaps(changed) || op.operation.is<ir::HostCall>();
            });
        }
        segment_.insert(segment_.end(), step.begin(), step.end());
        for (const ir::Op& op : step) busy_[op.device] = 1;
        if (!written.empty() || is_collective || step.front().operation.is<ir::HostCall>()) end_segment();
        for (const auto& [mirror, output] : written) write_back(mirror, output);
        // The device can go on with it, and need not wait for the bytes to come back.
        if (written.size() == 1 && !step.front().operation.is<ir::HostCall>()) mirrors_.push_back(written[0].first);
    }

    void end_segment() {
        done_.insert(done_.end(), segment_.begin(), segment_.end());
        segment_.clear();
    }

    ir::Program& program_;
    Devices devices_;
    Homes homes_;
    Homes arenas_;
    Origins& origins_;
    const TensorLabel& label_;
    /// The arena that copies between two devices pass through.
    int16_t staging_;
    /// For each device: whether it has been given work since a download last waited for it.
    std::vector<char> busy_;
    std::map<int, int64_t> room_ahead_;
    /// Those whose source has not been written since.
    std::vector<Mirror> mirrors_;
    std::vector<ir::Op> done_;
    /// The latest steps, all on one device, which follow `done_`.
    std::vector<ir::Op> segment_;
};

}  // namespace

void add_transfers(ir::Program& program, Devices devices, Homes homes, Homes arenas, Origins& origins,
                   const TensorLabel& label) {
    const auto all_reach = [&](const device::MemoryKind* kind) {
        return kind == nullptr ||
               std::ranges::all_of(devices, [&](const device::Device* device) { return device->can_access(*kind); });
    };
    if (arenas.size() == 1 && std::ranges::all_of(homes, all_reach)) return;
    Router(program, devices, homes, arenas, origins, label).run();
}

}  // namespace tenon::compile
