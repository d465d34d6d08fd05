#include "runtime/compile.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "base/log.h"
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

/// Finds the client's sharded tensors, and adds a buffer for each device's part of those that are used.
class ShardedTensors {
public:
    ShardedTensors(CompiledProgram& compiled, compile::Devices devices, const compile::TensorLabel& label)
        : compiled_(compiled), devices_(devices), label_(label), of_tensor_(compiled.program.tensors.size()) {
        for (const ir::Op& op : compiled.program.ops) {
            for (const ir::TensorId input : op.inputs) note(input);
            note(op.output);
        }
    }

    const compile::ShardedTensor* operator()(ir::TensorId id) const { return of_tensor_[id]; }

private:
    void note(ir::TensorId id) {
        if (id == ir::none || of_tensor_[id] != nullptr) return;
        const ir::Tensor tensor = compiled_.program.tensors[id];
        const device::ShardedMemoryKind* const kind = device::as_sharded(compiled_.homes[tensor.buffer]);
        if (kind == nullptr || tensor.empty()) return;
        const ir::Buffer buffer = compiled_.program.buffers[tensor.buffer];
        const auto measured = compiled_.measured_shares.find(tensor.buffer);
        const auto* memory = static_cast<const device::ShardedMemory*>(compiled_.allocations[tensor.buffer].memory);
        const auto* const stored = memory != nullptr ? memory->find(tensor.offset, tensor.extent()) : nullptr;
        if (stored == nullptr && measured == compiled_.measured_shares.end())
            fail("{} does not lie within one of the tensors of {}", label_(id), kind->name());

        const int64_t offset = stored != nullptr ? static_cast<int64_t>(stored->offset) : 0;
        const auto [entry, is_new] = tensors_.try_emplace({tensor.buffer, offset});
        compile::ShardedTensor& sharded = entry->second;
        of_tensor_[id] = &sharded;
        if (!is_new) return;
        sharded = {kind, offset, stored != nullptr ? static_cast<int64_t>(stored->bytes) : buffer.size,
                   stored != nullptr ? stored->ownership : measured->second,
                   std::vector<ir::BufferId>(devices_.size(), ir::none)};
        for (size_t index = 0; index < kind->members().size(); ++index) {
            const device::Device* const member = kind->members()[index];
            const int64_t bytes = sharded.ownership.is_mirrored() ? sharded.bytes : sharded.ownership.bytes_of(member);
            if (bytes == 0) continue;
            const auto place = std::ranges::find(devices_, member);
            if (place == devices_.end())
                fail("{} is split with {}, which the scheduler lacks", label_(id), member->name());
            sharded.parts[place - devices_.begin()] =
                compiled_.add_buffer({.size = bytes, .holds_weights = buffer.holds_weights}, &member->memory(),
                                     stored != nullptr ? stored->parts[index]->base() : nullptr);
        }
    }

    CompiledProgram& compiled_;
    compile::Devices devices_;
    const compile::TensorLabel& label_;
    /// By buffer and offset.
    std::map<std::pair<ir::BufferId, int64_t>, compile::ShardedTensor> tensors_;
    std::vector<const compile::ShardedTensor*> of_tensor_;
};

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
    if (target.spans_memories && std::ranges::any_of(compiled.homes, device::as_sharded)) {
        const ShardedTensors sharded(compiled, target.devices, label);
        compile::shard(program, target.devices, std::cref(sharded), target.observed, compiled.origins, label);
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
