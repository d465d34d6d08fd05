#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compile/compile.h"

namespace tenon::compile::sharding {

/// A buffer for each device, or `ir::none`. Empty for a form that a value does not have.
using PerDevice = std::vector<ir::BufferId>;

/// The contents of one of the client's buffers or sharded tensors, in the forms that are up to date.
struct Value {
    /// Where it begins in the client's buffer.
    int64_t offset;
    int64_t bytes;
    /// The client's tensor that last wrote it.
    ir::TensorId origin;
    /// The group that has the forms below.
    const device::ShardedMemoryKind* group = nullptr;
    /// Whether the client keeps it in sharded memory, as `copies` or else as `shares`.
    bool is_stored = false;

    /// All of it in one buffer, which is the client's own unless it is stored.
    ir::BufferId gathered = ir::none;
    PerDevice copies = {};
    PerDevice summands = {};
    PerDevice shares = {};
    device::Ownership ownership = {};

    /// For when it has been written. The caller then sets the form that is new.
    void forget_forms();
};

/// Turns values from one form into another, and collects the ops of the new Program.
class Values {
public:
    Values(ir::Program& program, Devices devices, const FindSharded& find, Origins& origins, const TensorLabel& label);

    Value& of(ir::TensorId id);
    int16_t index_of(const device::Device* device) const;
    PerDevice no_buffers() const {
        PerDevice buffers(devices_.size(), ir::none);
        return buffers;
    }
    ir::BufferId add_buffer(int64_t bytes);

    /// The client's tensor as it lies in another buffer. Fusion tells tensors apart by id, so it is the same each time.
    ir::TensorId view_in(ir::BufferId buffer, ir::TensorId id);
    ir::TensorId view_in(ir::BufferId buffer, ir::TensorId id, const ir::Layout& layout, int64_t offset);

    /// Nothing unless its value has shares, of which it forms a tensor on each device.
    std::optional<device::DividedView> divided(ir::TensorId id);
    /// All of a tensor, for an op on that device.
    ir::TensorId whole(ir::TensorId id, int16_t device);
    /// That device's part of it, under any division.
    ir::TensorId part(ir::TensorId id, const device::Division& division, int16_t device);
    /// For an op that has no device yet.
    ir::TensorId gathered(ir::TensorId id);

    void make_copies(Value& value);
    void make_gathered(Value& value, ir::BufferId client_buffer);
    /// Brings the shares up to date with the copies.
    void scatter(const Value& value, const PerDevice& copies);

    /// Each device's ops stay together until the devices next meet.
    void add_on_device(const ir::Op& op) { pending_[op.device].push_back(op); }
    void add_after_all(const ir::Op& op);
    std::vector<ir::Op> finish() &&;

private:
    ir::TensorId add_tensor(const ir::Layout& layout, ir::BufferId buffer, int64_t offset, ir::TensorId origin);
    ir::TensorId cover(const Value& value, ir::BufferId buffer);
    ir::Op copy(ir::TensorId from, ir::TensorId to, int16_t device) const;
    /// Adds the ops that copy an owner's share to its places in the whole, or back.
    void copy_share(const Value& value, const device::Device* owner, ir::BufferId share, int64_t share_offset,
                    ir::BufferId whole, bool to_whole, int16_t device, std::vector<ir::Op>& ops);
    PerDevice exchange(ir::Transfer kind, const Value& value, const PerDevice& inputs);
    void meet(int16_t last = ir::none);

    ir::Program& program_;
    Devices devices_;
    const FindSharded& find_;
    Origins& origins_;
    const TensorLabel& label_;
    /// By the client's buffer, and the offset in it.
    std::map<std::pair<ir::BufferId, int64_t>, Value> values_;
    std::map<std::pair<ir::BufferId, ir::TensorId>, ir::TensorId> views_;
    std::vector<std::vector<ir::Op>> pending_;
    std::vector<ir::Op> done_;
};

}  // namespace tenon::compile::sharding
