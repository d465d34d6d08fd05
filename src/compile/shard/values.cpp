#include "compile/shard/values.h"

#include <algorithm>

#include "ir/ops.h"

namespace tenon::compile::sharding {
namespace {

using ir::none;

/// A type in which to copy runs of bytes, all multiples of `unit`. GPUs have copies for floats, and fewer for the rest.
Type carrier_of(Type type, int64_t unit) {
    if ((type == Type::f32 || type == Type::f16) && unit % info(type).block_bytes == 0) return type;
    return unit % 4 == 0 ? Type::i32 : Type::i8;
}

ir::Layout rows_of(Type type, int64_t bytes, int64_t rows, int64_t stride) {
    ir::Layout layout = ir::Layout::dense({type, {bytes / info(type).block_bytes, rows, 1, 1}});
    if (rows > 1) layout.strides = {layout.strides[0], stride, stride * rows, stride * rows};
    return layout;
}

}  // namespace

void Value::forget_forms() {
    gathered = none;
    copies.clear();
    summands.clear();
    shares.clear();
}

Values::Values(ir::Program& program, Devices devices, const FindSharded& find, Origins& origins,
               const TensorLabel& label)
    : program_(program), devices_(devices), find_(find), origins_(origins), label_(label), pending_(devices.size()) {}

Value& Values::of(ir::TensorId id) {
    const ir::BufferId buffer = program_.tensors[id].buffer;
    const ShardedTensor* const stored = find_(id);
    const int64_t offset = stored != nullptr ? stored->offset : program_.tensors[id].empty() ? none : 0;
    const auto [entry, is_new] = values_.try_emplace({buffer, offset}, Value{0, program_.buffers[buffer].size, id});
    Value& value = entry->second;
    if (is_new && stored == nullptr) value.gathered = buffer;
    if (is_new && stored != nullptr) {
        value = {stored->offset, stored->bytes, id, stored->kind, true};
        value.ownership = stored->ownership;
        (value.ownership.is_mirrored() ? value.copies : value.shares) = stored->parts;
    }
    return value;
}

int16_t Values::index_of(const device::Device* device) const {
    const auto found = std::ranges::find(devices_, device);
    require(found != devices_.end(), "tensors are shared with {}, which the scheduler lacks", device->name());
    return static_cast<int16_t>(found - devices_.begin());
}

ir::BufferId Values::add_buffer(int64_t bytes) {
    program_.buffers.push_back({bytes, ir::Storage::transient});
    return static_cast<ir::BufferId>(program_.buffers.size()) - 1;
}

ir::TensorId Values::add_tensor(const ir::Layout& layout, ir::BufferId buffer, int64_t offset, ir::TensorId origin) {
    return origins_.add(program_, {layout, buffer, offset}, origin);
}

ir::TensorId Values::view_in(ir::BufferId buffer, ir::TensorId id) {
    const ir::Tensor tensor = program_.tensors[id];
    return buffer == tensor.buffer ? id : view_in(buffer, id, tensor, tensor.offset - of(id).offset);
}

ir::TensorId Values::view_in(ir::BufferId buffer, ir::TensorId id, const ir::Layout& layout, int64_t offset) {
    const auto [entry, is_new] = views_.try_emplace({buffer, id});
    if (is_new) entry->second = add_tensor(layout, buffer, offset, id);
    return entry->second;
}

ir::TensorId Values::cover(const Value& value, ir::BufferId buffer) {
    const ir::Layout& model = program_.tensors[value.origin];
    const int64_t bytes = program_.buffers[buffer].size;
    const bool fits = model.is_dense() && model.extent() == bytes && !info(model.type).quantized;
    return add_tensor(fits ? model : rows_of(carrier_of(model.type, bytes), bytes, 1, 0), buffer, 0, value.origin);
}

ir::Op Values::copy(ir::TensorId from, ir::TensorId to, int16_t device) const {
    ir::Op op{ir::Operation::of(ir::Copy{program_.tensors[to]})};
    op.inputs[0] = from;
    op.output = to;
    op.device = device;
    return op;
}

std::optional<device::DividedView> Values::divided(ir::TensorId id) {
    const Value& value = of(id);
    if (value.shares.empty()) return {};
    return value.ownership.divide(program_.tensors[id], program_.tensors[id].offset - value.offset);
}

ir::TensorId Values::whole(ir::TensorId id, int16_t device) {
    Value& value = of(id);
    if (value.gathered == none) make_copies(value);
    const bool has_copy = !value.copies.empty() && value.copies[device] != none;
    return has_copy ? view_in(value.copies[device], id) : gathered(id);
}

ir::TensorId Values::gathered(ir::TensorId id) {
    Value& value = of(id);
    make_gathered(value, program_.tensors[id].buffer);
    return view_in(value.gathered, id);
}

ir::TensorId Values::part(ir::TensorId id, const device::Division& division, int16_t device) {
    const device::Device* const owner = devices_[device];
    if (const auto present = divided(id); present && present->division == division) {
        const device::LocalView& local = *present->part_of(owner);
        return view_in(of(id).shares[device], id, local.layout, local.offset);
    }
    const ir::TensorId all = whole(id, device);
    if (division.runs.sole_owner() != nullptr) return all;

    const int axis = division.axis;
    const auto window = [&](ir::TensorId within, int64_t first, int64_t length) {
        ir::Tensor tensor = program_.tensors[within];
        tensor.shape[axis] = length;
        tensor.offset += first / (axis == 0 ? info(tensor.type).block_elements : 1) * tensor.strides[axis];
        return origins_.add(program_, tensor, id);
    };
    ir::TensorType type = program_.tensors[id];
    type.shape[axis] = division.runs.length_of(owner);
    ir::TensorId joined = none;
    int64_t first = 0;
    int64_t filled = 0;
    for (const device::Run& run : division.runs.list()) {
        if (run.owner == owner) {
            if (run.length == type.shape[axis]) return window(all, first, run.length);
            const ir::Layout dense = ir::Layout::dense(type);
            if (joined == none) joined = add_tensor(dense, add_buffer(dense.extent()), 0, id);
            const ir::TensorId from = window(all, first, run.length);
            add_on_device(copy(from, window(joined, filled, run.length), device));
            filled += run.length;
        }
        first += run.length;
    }
    return joined;
}

void Values::copy_share(const Value& value, const device::Device* owner, ir::BufferId share, int64_t share_offset,
                        ir::BufferId whole, bool to_whole, int16_t device, std::vector<ir::Op>& ops) {
    int64_t start = 0;
    for (const device::Ownership::Region& region : value.ownership.regions()) {
        const int64_t own_period = region.runs.length_of(owner);
        int64_t own_offset = share_offset;
        for (const auto& [offset, bytes] : region.selection_of(owner).pieces) {
            const Type type = carrier_of(program_.tensors[value.origin].type,
                                         bytes | (start + offset) | own_offset | own_period | region.period);
            const ir::TensorId part =
                add_tensor(rows_of(type, bytes, region.repeats, own_period), share, own_offset, value.origin);
            const ir::TensorId place =
                add_tensor(rows_of(type, bytes, region.repeats, region.period), whole, start + offset, value.origin);
            ops.push_back(to_whole ? copy(part, place, device) : copy(place, part, device));
            own_offset += bytes;
        }
        start += region.bytes();
        share_offset += own_period * region.repeats;
    }
}

PerDevice Values::exchange(ir::Transfer kind, const Value& value, const PerDevice& inputs) {
    meet();
    PerDevice outputs = no_buffers();
    const size_t first = done_.size();
    for (const device::Device* member : value.group->members()) {
        const int16_t device = index_of(member);
        outputs[device] = add_buffer(value.bytes);
        const ir::TensorId input = inputs[device] != none ? cover(value, inputs[device]) : none;
        done_.push_back(copy(input, cover(value, outputs[device]), device));
        done_.back().transfer = kind;
    }
    done_[first].step_size = static_cast<uint16_t>(done_.size() - first);
    return outputs;
}

void Values::make_copies(Value& value) {
    if (!value.copies.empty()) return;
    if (!value.summands.empty()) {
        value.copies = exchange(ir::Transfer::all_reduce, value, value.summands);
        return value.summands.clear();
    }
    require(value.group->main() == nullptr, "{} is in {}, which holds only the weights of products",
            label_(value.origin), value.group->name());
    const PerDevice end_to_end = exchange(ir::Transfer::all_gather, value, value.shares);
    value.copies = no_buffers();
    for (const device::Device* member : value.group->members()) {
        const int16_t device = index_of(member);
        value.copies[device] = add_buffer(value.bytes);
        int64_t offset = 0;
        for (const device::Device* owner : value.group->members()) {
            copy_share(value, owner, end_to_end[device], offset, value.copies[device], true, device, pending_[device]);
            offset += value.ownership.bytes_of(owner);
        }
    }
}

void Values::make_gathered(Value& value, ir::BufferId client_buffer) {
    if (value.gathered != none) return;
    if (!value.summands.empty() || value.is_stored) make_copies(value);
    const ir::BufferId first_copy = value.copies.empty() ? none : value.copies[index_of(value.group->members()[0])];
    value.gathered = value.is_stored ? first_copy : client_buffer;
    if (value.is_stored) return;

    const device::Device* const main = value.group->main();
    const auto host = std::ranges::find_if(devices_, [](auto* device) { return device->memory().is_host(); });
    const int16_t device = index_of(main != nullptr ? main : host != devices_.end() ? *host : devices_.front());
    // The others start first, and the one that gathers takes their parts after it has done its own.
    meet(device);
    if (first_copy != none) {
        const ir::TensorId from = cover(value, first_copy);
        return done_.push_back(copy(from, cover(value, client_buffer), device));
    }
    for (size_t step = 0; step < devices_.size(); ++step) {
        const size_t owner = (device + step) % devices_.size();
        copy_share(value, devices_[owner], value.shares[owner], 0, client_buffer, true, device, done_);
    }
}

void Values::scatter(const Value& value, const PerDevice& copies) {
    for (const device::Device* owner : value.group->members()) {
        const int16_t device = index_of(owner);
        copy_share(value, owner, value.shares[device], 0, copies[device], false, device, pending_[device]);
    }
}

void Values::meet(int16_t last) {
    const auto take = [&](std::vector<ir::Op>& ops) {
        done_.insert(done_.end(), ops.begin(), ops.end());
        ops.clear();
    };
    for (int64_t device = 0; device < std::ssize(pending_); ++device) {
        if (device != last) take(pending_[device]);
    }
    if (last != none) take(pending_[last]);
}

void Values::add_after_all(const ir::Op& op) {
    meet();
    done_.push_back(op);
}

std::vector<ir::Op> Values::finish() && {
    for (auto& [place, value] : values_) {
        if (program_.buffers[place.first].read_by_client()) make_gathered(value, place.first);
    }
    meet();
    return std::move(done_);
}

}  // namespace tenon::compile::sharding
