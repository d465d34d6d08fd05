#include <algorithm>

#include "base/error.h"
#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::compile {
namespace {

[[noreturn]] void fail_unsupported(const ir::Op& op, Devices devices, const TensorLabel& label) {
    std::string names;
    for (const device::Device* device : devices) names += (names.empty() ? "" : " or ") + std::string(device->name());
    fail("{}", describe_refusal(op, names, label));
}

/// The device for an op that uses the client's weights or caches: the first that reaches them all, or else the one
/// that spares the largest copy. `ir::none` for other ops.
int anchor_of(const ir::Program& program, const ir::Op& op, Devices devices, Homes homes) {
    std::array<std::pair<const device::MemoryKind*, int64_t>, ir::max_inputs + 1> used;
    size_t count = 0;
    const auto note = [&](ir::TensorId id) {
        if (id == ir::none || homes[program.tensors[id].buffer] == nullptr) return;
        used[count++] = {homes[program.tensors[id].buffer], program.tensors[id].extent()};
    };
    note(op.output);
    // RoPE's few factors serve every layer, on whatever device.
    std::ranges::for_each(std::span(op.inputs).first(op.operation.is<ir::Rope>() ? 2 : ir::max_inputs), note);
    if (count == 0) return ir::none;

    const auto bytes_to_copy = [&](const device::Device* device) {
        int64_t sum = 0;
        for (const auto& [kind, bytes] : std::span(used).first(count)) sum += device->can_access(*kind) ? 0 : bytes + 1;
        return sum;
    };
    return static_cast<int>(std::ranges::min_element(devices, {}, bytes_to_copy) - devices.begin());
}

/// The first device before `anchor` that wants an op whose weights are in host memory, or else `anchor`.
int offload_target(const ir::Program& program, const ir::Op& op, Devices devices, Homes homes, int anchor) {
    const auto is_host_weights = [&](ir::TensorId id) {
        const ir::BufferId buffer = id != ir::none ? program.tensors[id].buffer : ir::none;
        return buffer != ir::none && program.buffers[buffer].holds_weights && homes[buffer]->is_host();
    };
    // Attention's only weights are its few sinks, and its cache is far larger.
    if (op.operation.is<ir::FlashAttention>() || op.operation.is<ir::SoftMax>() ||
        homes[program.tensors[op.output].buffer] != nullptr || std::ranges::none_of(op.inputs, is_host_weights))
        return anchor;
    for (int device = 0; device < anchor; ++device) {
        if (devices[device]->wants_op(program, op) && devices[device]->supports_op(program, op)) return device;
    }
    return anchor;
}

/// Whether `op` only prepares an input of `next`, and copying its own inputs costs no more than copying that.
bool may_follow(const ir::Program& program, const ir::Op& op, const ir::Op& next) {
    const ir::Tensor& output = program.tensors[op.output];
    int64_t read = 0;
    for (const ir::TensorId id : op.inputs) read += id != ir::none ? program.tensors[id].extent() : 0;
    return read <= output.extent() && std::ranges::any_of(next.inputs, [&](ir::TensorId id) {
               return id != ir::none && program.tensors[id].buffer == output.buffer;
           });
}

}  // namespace

std::string describe_refusal(const ir::Op& op, std::string_view device, const TensorLabel& label) {
    std::string inputs;
    for (const ir::TensorId input : op.inputs) {
        if (input != ir::none) inputs += (inputs.empty() ? "" : ", ") + label(input);
    }
    return format("{}: {} cannot compute {} from {}", ir::info(op.operation.id()).name, device, label(op.output),
                  inputs);
}

void place(ir::Program& program, Devices devices, const TensorLabel& label, Homes homes, const FallbackReport& report,
           bool offloads) {
    const auto count = static_cast<int>(devices.size());
    const auto supports = [&](int device, const ir::Op& op) { return devices[device]->supports_op(program, op); };
    // The device of the weights or caches that were last used. Ops that have none follow it, since changing devices
    // costs more than they do.
    int favourite = 0;
    // The ops from here on have only followed.
    ir::Op* loose = program.ops.data();
    for (ir::Op& op : program.ops) {
        if (ir::is_collective(op.transfer)) {
            loose = &op + 1;
            continue;
        }
        int anchor = count > 1 && !homes.empty() ? anchor_of(program, op, devices, homes) : ir::none;
        if (offloads && anchor != ir::none) anchor = offload_target(program, op, devices, homes, anchor);
        if (anchor != ir::none) favourite = anchor;
        if (op.device != ir::none && supports(op.device, op)) {
            loose = &op + 1;
            continue;
        }
        int tried = 0;
        while (tried < count && !supports((favourite + tried) % count, op)) ++tried;
        if (tried == count) fail_unsupported(op, devices, label);
        op.device = static_cast<int16_t>((favourite + tried) % count);
        if (tried > 0 && report) report(op, *devices[favourite]);
        if (anchor == ir::none) continue;

        // A norm belongs with its weight, and not with the layer before.
        for (ir::Op* next = &op; tried == 0 && next != loose; --next) {
            ir::Op& before = next[-1];
            if (before.device == op.device || !may_follow(program, before, *next) || !supports(op.device, before))
                break;
            before.device = op.device;
        }
        loose = &op + 1;
    }
}

}  // namespace tenon::compile
