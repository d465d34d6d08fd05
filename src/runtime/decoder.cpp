#include "runtime/decoder.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/floating_point.h"
#include "compile/compile.h"

namespace tenon::runtime {
namespace {

std::vector<bool> buffers_in_use(const TokenGraph& graph) {
    const ir::Program& program = graph.program;
    std::vector<bool> used(program.buffers.size());
    const auto use = [&](ir::TensorId id) {
        if (id != ir::none) used[program.tensors[id].buffer] = true;
    };
    for (const ir::Op& op : program.ops) {
        std::ranges::for_each(op.inputs, use);
        use(op.output);
    }
    return used;
}

}  // namespace

Decoder::Decoder(TokenGraph graph, const device::Device& device, device::SteppingBackend& backend) {
    const DefaultFloatingPoint mode;
    const Feeds feeds = find_feeds(graph);
    tokens_ = feeds.tokens;
    positions_ = feeds.positions;

    ir::Program& program = graph.program;
    const ir::Tensor logits = program.tensors[graph.logits];
    if (program.buffers[logits.buffer].planned()) program.buffers[logits.buffer].storage = ir::Storage::output;

    // One allocation holds the plan's arena, and then the leaves that the device cannot use where they are.
    int64_t size = compile::plan_memory(program);
    const std::vector<bool> used = buffers_in_use(graph);
    const auto moves = [&](size_t id) {
        return used[id] && !program.buffers[id].planned() && !graph.origins[id].stays;
    };
    for (size_t id = 0; id < used.size(); ++id) {
        if (!moves(id)) continue;
        program.buffers[id].offset = size;
        size += round_up(program.buffers[id].size, compile::arena_alignment);
    }
    memory_ = device.memory().allocate(size);

    std::vector<std::byte*> addresses;
    for (size_t id = 0; id < used.size(); ++id) {
        const ir::Buffer& buffer = program.buffers[id];
        std::byte* const data = graph.origins[id].data;
        addresses.push_back(buffer.planned() || moves(id) ? memory_->base() + buffer.offset : data);
        if (moves(id) && data != nullptr) memory_->write(buffer.offset, data, buffer.size);
    }
    for (const ir::Tensor& state : feeds.recurrent) {
        constexpr int64_t sample_bytes = 256;
        state_samples_.emplace_back(addresses[state.buffer] + state.offset, std::min(state.extent(), sample_bytes));
    }
    stepper_ = backend.load_stepper(program, feeds.feeds, addresses);
    logits_ = {reinterpret_cast<const float*>(addresses[logits.buffer] + logits.offset),
               static_cast<size_t>(logits.elements())};
}

void Decoder::step(uint32_t token, int32_t position, std::span<float> logits) {
    require(logits.size() >= logits_.size(), "there are {} logits, and room for {}", logits_.size(), logits.size());
    require(token < tokens_, "token {} is outside the vocabulary of {}", token, tokens_);
    require(position >= 0 && position < positions_, "position {} is outside the graph's {}", position, positions_);
    require(position == 0 || !interrupted_, "the last step failed, and its state is lost. Start again at position 0.");
    if (!state_samples_.empty()) rewind_to(position);
    run({token, position});
    std::ranges::copy(logits_, logits.begin());
}

void Decoder::run(Step step) {
    interrupted_ = true;
    stepper_->step(step.token, step.position);
    interrupted_ = false;
    if (state_samples_.empty()) return;
    history_.push_back(step);
    state_as_left_ = sample_state();
}

std::vector<std::byte> Decoder::sample_state() const {
    std::vector<std::byte> bytes;
    for (const std::span<const std::byte> sample : state_samples_)
        bytes.insert(bytes.end(), sample.begin(), sample.end());
    return bytes;
}

void Decoder::rewind_to(int32_t position) {
    // A client that has written the state itself, as by a batch for its prompt, knows what position that is for.
    if (position == 0 || sample_state() != state_as_left_) history_.clear();
    if (history_.empty() || history_.back().position < position) return;
    require(history_.front().position == 0,
            "cannot go back to position {}: the graph has recurrent state, and its steps began at {}. Restore the "
            "state, or start again at position 0.",
            position, history_.front().position);
    for (const Step earlier : std::exchange(history_, {})) {
        if (earlier.position < position) run(earlier);
    }
}

}  // namespace tenon::runtime
