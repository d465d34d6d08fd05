#include "runtime/compile.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/log.h"
#include "device/split_memory.h"
#include "ir/ops.h"
#include "ir/verify.h"
#include "runtime/loaded_program.h"
#include "runtime/switches.h"

namespace tenon::runtime {
namespace {

#ifdef NDEBUG
constexpr bool is_checked_build = false;
#else
constexpr bool is_checked_build = true;
#endif

/// Adds a tensor and a buffer for each device's rows of a product's weights, if those are in split memory.
compile::RowSplit slice_weights(CompiledProgram& compiled, const ir::Op& op, compile::Devices devices,
                                const compile::TensorLabel& label) {
    if (!op.operation.is<ir::MulMat>()) return {};
    const ir::Tensor whole = compiled.program.tensors[op.inputs[0]];
    const device::SplitMemoryKind* const kind = device::as_split(compiled.homes[whole.buffer]);
    if (kind == nullptr || !device::SplitMemoryKind::can_hold(whole)) return {};

    const auto index_of = [&](const device::Device& device) {
        const auto found = std::ranges::find(devices, &device);
        if (found == devices.end())
            fail("{} is split with {}, which the scheduler lacks", label(op.inputs[0]), device.name());
        return static_cast<int16_t>(found - devices.begin());
    };
    const auto* const memory = static_cast<const device::SplitMemory*>(compiled.allocations[whole.buffer].memory);
    compile::RowSplit split{index_of(kind->main()), {}};
    for (const auto& [device, first, count] : kind->divide(whole.shape[1])) {
        const ir::Layout rows = ir::Layout::dense({whole.type, {whole.shape[0], count, 1, 1}});
        std::byte* const address =
            memory != nullptr ? memory->slice_at(whole.offset + first * rows.strides[1], rows.extent()) : nullptr;
        const ir::BufferId buffer =
            compiled.add_buffer({rows.extent(), ir::Storage::external}, &device->memory(), address);
        split.slices.push_back(
            {compiled.origins.add(compiled.program, {rows, buffer}, op.inputs[0]), first, index_of(*device)});
    }
    return split;
}

/// Layers are alike, so it speaks once for each device, op and types.
void show_fallback(const ir::Program& program, const ir::Op& op, const device::Device& refuser, const char* taker,
                   const compile::TensorLabel& label) {
    std::string key = format("{} {} {}", refuser.name(), op.operation.id(), program.tensors[op.output].type);
    for (const ir::TensorId input : op.inputs) {
        if (input != ir::none) key += format(" {}", program.tensors[input].type);
    }
    static std::mutex mutex;
    static auto* const shown = new std::set<std::string>;
    if (const std::lock_guard lock(mutex); !shown->insert(key).second) return;
    log(LogLevel::warning, "{}, so {} does", compile::describe_refusal(op, refuser.name(), label), taker);
}

/// An observer reads an op's inputs where they were made, and not from their mirrors.
void keep_transferred(CompiledProgram& compiled) {
    ir::Program& program = compiled.program;
    for (const ir::Op& op : program.ops) {
        if (compiled.origins.of(op.output) == op.output) continue;
        for (const ir::TensorId input : op.inputs) {
            if (input != ir::none) keep_for_client(program.buffers[program.tensors[compiled.origins.of(input)].buffer]);
        }
    }
}

/// The passes know nothing of the lists beside the Program, and add only planned buffers.
void list_added_buffers(BoundProgram& bound) {
    bound.addresses.resize(bound.program.buffers.size());
    bound.homes.resize(bound.program.buffers.size());
    bound.allocations.resize(bound.program.buffers.size());
}

}  // namespace

ir::BufferId BoundProgram::add_buffer(const ir::Buffer& buffer, const device::MemoryKind* home, std::byte* address,
                                      Allocation allocation) {
    if (addresses.size() < program.buffers.size()) list_added_buffers(*this);
    program.buffers.push_back(buffer);
    addresses.push_back(address);
    homes.push_back(home);
    allocations.push_back(allocation);
    return static_cast<ir::BufferId>(program.buffers.size()) - 1;
}

Naming CompiledProgram::naming(const Naming& client) const {
    const auto of_origin = [this](const compile::TensorLabel& label) {
        return [this, &label](ir::TensorId id) {
            return origins.of(id) < client_tensors ? label(origins.of(id)) : "scratch memory";
        };
    };
    return {of_origin(client.tensor), of_origin(client.op)};
}

void keep_for_client(ir::Buffer& buffer) {
    if (buffer.storage == ir::Storage::transient) buffer.storage = ir::Storage::output;
    if (buffer.storage == ir::Storage::input) buffer.storage = ir::Storage::input_and_output;
}

CompiledProgram place(BoundProgram source, const Target& target, const Naming& naming) {
    CompiledProgram compiled{std::move(source)};
    ir::Program& program = compiled.program;
    compiled.client_tensors = static_cast<ir::TensorId>(program.tensors.size());
    compiled.writers.assign(program.tensors.size(), ir::none);
    if (target.devices.empty()) return compiled;

    const compile::TensorLabel label = compiled.naming(naming).tensor;
    if (target.spans_memories && std::ranges::any_of(compiled.homes, device::as_split)) {
        const auto slices_of = [&](const ir::Op& op) { return slice_weights(compiled, op, target.devices, label); };
        compile::split_rows(program, slices_of, compiled.origins);
        list_added_buffers(compiled);
    }
    const auto is_outer_product = [](const ir::Op& op) { return op.operation.is<ir::OutProd>(); };
    if (target.spans_memories && std::ranges::any_of(program.ops, is_outer_product)) {
        compile::transpose_outer_products(program, target.devices, compiled.homes, compiled.origins);
        list_added_buffers(compiled);
    }
    compile::place(
        program, target.devices, label, compiled.homes,
        [&](const ir::Op& op, const device::Device& refuser) {
            if (is_set("TENON_SHOW_FALLBACKS"))
                show_fallback(program, op, refuser, target.devices[op.device]->name(), label);
        },
        target.offloads);
    for (const ir::Op& op : program.ops) compiled.writers[compiled.origins.of(op.output)] = op.device;
    compiled.segments = count_segments(program.ops);
    return compiled;
}

CompiledProgram compile(BoundProgram source, const Target& target, const Sizes& spare, const Naming& naming) {
    CompiledProgram compiled = place(std::move(source), target, naming);
    ir::Program& program = compiled.program;
    const compile::TensorLabel label = compiled.naming(naming).tensor;
    if (!target.devices.empty()) {
        if (!target.observed) compile::fuse(program, target.devices);
        compile::add_scratch(program, target.devices);
    }
    if (target.spans_memories) {
        compile::add_transfers(program, target.devices, compiled.homes, target.arenas, compiled.origins, label);
        if (target.observed) keep_transferred(compiled);
    }
    list_added_buffers(compiled);

    const Checking checks = checking();
    const auto kinds = static_cast<int>(target.arenas.size());
    const auto has_buffers_from = [&](int arena) {
        return std::ranges::any_of(program.buffers,
                                   [&](const ir::Buffer& buffer) { return buffer.planned() && buffer.arena >= arena; });
    };
    for (int arena = 0; arena < kinds || (kinds > 0 && has_buffers_from(arena)); ++arena) {
        compiled.sizes.push_back(compile::plan_memory(program, arena < std::ssize(spare) ? spare[arena] : 0, arena,
                                                      target.arenas[arena % kinds], arena + kinds));
        if (checks != Checking::off) compile::validate_plan(program, compiled.sizes.back(), label, arena);
    }
    if (is_checked_build || checks == Checking::plans) ir::verify(program);
    return compiled;
}

}  // namespace tenon::runtime
