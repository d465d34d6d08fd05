#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "compile/compile.h"
#include "device/foreign_rules.h"
#include "ir/fusion.h"
#include "memplan/plan.h"

namespace tenon::compile {
namespace {

// ggml lets a run overwrite its inputs, yet clients often compute twice without refilling the small ones, such as
// positions. Keeping those costs next to nothing.
constexpr int64_t largest_kept_input = 64 << 10;

/// The buffer of the step's main input, if its result can take its place.
ir::BufferId buffer_to_overwrite(const ir::Program& program, int32_t index, std::span<const Lifetime> lifetimes) {
    const ir::Step step = program.step_at(index);
    const auto [input, result] = ir::read_in_place(step);
    if (result == ir::none) return ir::none;
    const ir::Tensor& output = program.tensors[result];
    const ir::BufferId source = program.tensors[input].buffer;
    const ir::Buffer& from = program.buffers[source];
    const ir::Buffer& to = program.buffers[output.buffer];
    if (from.storage != ir::Storage::transient || lifetimes[source].last != index || source == output.buffer ||
        !to.planned() || to.filled_by_client() || lifetimes[output.buffer].first != index || from.size != to.size ||
        from.arena != to.arena) {
        return ir::none;
    }
    const auto is_apart = [&](ir::TensorId id) { return id == ir::none || program.tensors[id].buffer != source; };
    const bool exactly_on_top = std::ranges::all_of(step, [&](const ir::Op& op) {
        return is_apart(op.output) && std::ranges::all_of(op.inputs, [&](ir::TensorId id) {
                   return is_apart(id) ||
                          (program.tensors[id].offset == output.offset && ir::can_overwrite(program, step, id));
               });
    });
    return exactly_on_top ? source : ir::none;
}

/// The bytes that each buffer of the arena takes.
std::vector<int64_t> padded_sizes(const ir::Program& program, int arena, const device::MemoryKind* kind) {
    const device::ForeignRules* const rules = kind != nullptr ? kind->foreign_rules() : nullptr;
    std::vector<int64_t> sizes(program.buffers.size());
    std::ranges::transform(program.buffers, sizes.begin(), &ir::Buffer::size);
    for (const ir::Op& op : std::span(program.ops).first(rules != nullptr ? program.ops.size() : 0)) {
        const auto pad = [&](ir::TensorId id) {
            if (id == ir::none) return;
            const ir::Tensor& tensor = program.tensors[id];
            const ir::Buffer& buffer = program.buffers[tensor.buffer];
            if (!buffer.planned() || buffer.arena != arena || tensor.empty()) return;
            sizes[tensor.buffer] = std::max(sizes[tensor.buffer], tensor.offset + rules->bytes_for(program, op, id));
        };
        std::ranges::for_each(op.inputs, pad);
        pad(op.output);
    }
    const int64_t alignment = std::max<int64_t>(arena_alignment, rules != nullptr ? kind->alignment() : 0);
    for (int64_t& size : sizes) size = round_up(size, alignment);
    return sizes;
}

/// For each op, and for the end of the run: the last that a plug-in could run in one kernel with it.
std::vector<int32_t> last_fused_with(const ir::Program& program) {
    const auto end = static_cast<int32_t>(program.ops.size());
    std::vector<int32_t> last(end + 1, end);
    for (int32_t index = end - 1, segment_last = end; index >= 0; --index) {
        const ir::Op& op = program.ops[index];
        const bool continues = index + 1 < end && op.transfer == ir::Transfer::no &&
                               program.ops[index + 1].transfer == ir::Transfer::no &&
                               program.ops[index + 1].device == op.device;
        if (!continues) segment_last = index;
        last[index] = std::min(segment_last, index + device::ForeignRules::longest_fusion - 1);
    }
    return last;
}

/// The blocks of inputs that no op reads, such as llama.cpp's embeddings when it is given tokens.
std::vector<int32_t> idle_blocks(const ir::Program& program, std::vector<int32_t> block_of) {
    const auto touch = [&](ir::TensorId tensor) {
        if (tensor != ir::none) block_of[program.tensors[tensor].buffer] = ir::none;
    };
    for (const ir::Op& op : program.ops) {
        std::ranges::for_each(op.inputs, touch);
        touch(op.output);
        touch(op.scratch);
    }
    std::erase(block_of, ir::none);
    return block_of;
}

/// Idle blocks live all the time, so they lose nothing by coming last, and there they commit no large page.
memplan::Plan pack_idle_last(std::vector<memplan::Block> blocks, std::span<const int32_t> idle, int64_t spare) {
    memplan::require_addressable(blocks);
    std::vector<int64_t> sizes;
    for (const int32_t block : idle) spare -= sizes.emplace_back(std::exchange(blocks[block].size, 0));
    memplan::Plan plan = memplan::pack(blocks, spare);
    for (size_t i = 0; i < idle.size(); ++i) plan.offsets[idle[i]] = std::exchange(plan.size, plan.size + sizes[i]);
    return plan;
}

}  // namespace

void add_scratch(ir::Program& program, Devices devices) {
    for (size_t index = 0; index < program.ops.size(); index += program.ops[index].step_size) {
        ir::Op& op = program.ops[index];
        if (op.transfer != ir::Transfer::no) continue;
        const int64_t bytes = devices[op.device]->scratch_bytes(program, program.step_at(index));
        if (bytes == 0) continue;
        op.scratch = static_cast<ir::TensorId>(program.tensors.size());
        program.tensors.push_back(
            {ir::Layout::dense({Type::i8, {bytes, 1, 1, 1}}), static_cast<ir::BufferId>(program.buffers.size())});
        program.buffers.push_back({bytes, ir::Storage::transient});
    }
}

bool outlasts_run(const ir::Buffer& buffer) {
    return buffer.read_by_client() || (buffer.filled_by_client() && buffer.size <= largest_kept_input);
}

std::vector<Lifetime> find_lifetimes(const ir::Program& program) {
    std::vector<Lifetime> lifetimes(program.buffers.size());
    const auto end = static_cast<int32_t>(program.ops.size());
    for (int32_t now = 0; now < end; now += program.ops[now].step_size) {
        const auto touch = [&](ir::TensorId tensor) {
            if (tensor == ir::none) return;
            Lifetime& lifetime = lifetimes[program.tensors[tensor].buffer];
            if (lifetime.first == ir::none) lifetime.first = now;
            lifetime.last = now;
        };
        for (const ir::Op& op : program.step_at(now)) {
            std::ranges::for_each(op.inputs, touch);
            touch(op.output);
            touch(op.scratch);
        }
    }
    for (size_t id = 0; id < lifetimes.size(); ++id) {
        const ir::Buffer& buffer = program.buffers[id];
        Lifetime& lifetime = lifetimes[id];
        const bool untouched = lifetime.first == ir::none;
        if (buffer.filled_by_client() || (buffer.read_by_client() && untouched)) lifetime.first = 0;
        if (outlasts_run(buffer) || (buffer.filled_by_client() && untouched)) lifetime.last = end;
    }
    return lifetimes;
}

int64_t plan_memory(ir::Program& program, int64_t spare, int arena, const device::MemoryKind* kind, int overflow) {
    const device::ForeignRules* const rules = kind != nullptr ? kind->foreign_rules() : nullptr;
    const std::vector<int64_t> sizes = padded_sizes(program, arena, kind);
    const std::vector<Lifetime> lifetimes = find_lifetimes(program);
    std::vector<memplan::Block> blocks;
    std::vector<int32_t> block_of(program.buffers.size(), ir::none);
    const auto give_block = [&](ir::BufferId id) {
        if (block_of[id] == ir::none) {
            block_of[id] = static_cast<int32_t>(blocks.size());
            blocks.push_back({sizes[id], lifetimes[id].first, lifetimes[id].last});
        }
        return block_of[id];
    };

    for (int32_t index = 0; index < std::ssize(program.ops); index += program.ops[index].step_size) {
        const ir::BufferId source = buffer_to_overwrite(program, index, lifetimes);
        if (source == ir::none || program.buffers[source].arena != arena) continue;
        const ir::BufferId heir = program.tensors[ir::read_in_place(program.step_at(index)).result].buffer;
        if (rules != nullptr && (!rules->works_in_place(program, program.ops[index]) || sizes[heir] > sizes[source]))
            continue;
        block_of[heir] = give_block(source);
        blocks[block_of[heir]].last = lifetimes[heir].last;
    }
    for (ir::BufferId id = 0; id < std::ssize(program.buffers); ++id) {
        ir::Buffer& buffer = program.buffers[id];
        if (buffer.planned() && lifetimes[id].first == ir::none) buffer.storage = ir::Storage::elided;
        if (buffer.planned() && buffer.arena == arena) give_block(id);
    }

    if (rules != nullptr) {
        const std::vector<int32_t> last = last_fused_with(program);
        for (memplan::Block& block : blocks) block.last = last[block.last];
    }

    const memplan::Plan plan = pack_idle_last(blocks, idle_blocks(program, block_of), spare);
    // A block that is too large by itself is for the allocator to refuse, and some take it all the same.
    size_t room = overflow != ir::none ? kind->max_size() : SIZE_MAX;
    for (const memplan::Block& block : blocks) room = std::max<size_t>(room, block.size);
    int64_t size = 0;
    for (size_t id = 0; id < block_of.size(); ++id) {
        if (block_of[id] == ir::none) continue;
        ir::Buffer& buffer = program.buffers[id];
        buffer.offset = plan.offsets[block_of[id]];
        const int64_t end = buffer.offset + blocks[block_of[id]].size;
        if (std::cmp_greater(end, room)) {
            buffer.arena = static_cast<int16_t>(overflow);
        } else {
            size = std::max(size, end);
        }
    }
    return size;
}

}  // namespace tenon::compile
