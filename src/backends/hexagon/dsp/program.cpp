#include "backends/hexagon/dsp/program.h"

#include "backends/hexagon/dsp/hvx.h"
#include "backends/hexagon/dsp/qurt.h"

namespace tenon::hexagon::dsp {
namespace {

using wire::Fault;

struct Work {
    Kernel* kernel;
    uint32_t items;
};

Work work_of(wire::Code code, const Call& call) {
    using wire::Code;
    const View& out = *call.out;
    switch (code) {
        case Code::copy: return {copy, parts_of(out.elements(), piece_size)};
        case Code::repeat: return {repeat, out.pieces()};
        case Code::get_rows: return {get_rows, out.pieces()};
        case Code::set_rows: return {set_rows, call.in[0]->pieces()};
        case Code::add: return {add, out.pieces()};
        case Code::sub: return {sub, out.pieces()};
        case Code::mul: return {mul, out.pieces()};
        case Code::div: return {div, out.pieces()};
        case Code::scale: return {scale, out.pieces()};
        case Code::unary: return {unary, out.pieces()};
        case Code::gated: return {gated, out.pieces()};
        case Code::norm: return {norm, out.rows()};
        case Code::rms_norm: return {rms_norm, out.rows()};
        case Code::l2_norm: return {l2_norm, out.rows()};
        case Code::sum_rows: return {sum_rows, out.rows()};
        case Code::mul_mat: return {call.in[0]->quantized() ? quantized_product : float_product, product_bands(call)};
        case Code::soft_max: return {soft_max, out.rows()};
        case Code::flash_attention: return {flash_attention, out.rows()};
        case Code::rope: return {rope, out.shape[2] * out.shape[3]};
        case Code::ssm_conv: return {ssm_conv, out.pieces()};
        case Code::gated_delta_net: return {gated_delta_net, call.in[2]->shape[1] * call.in[2]->shape[3]};
        case Code::fill: return {fill, out.pieces()};
        case Code::restart: return {restart, out.pieces()};
        case Code::indices: return {indices, out.pieces()};
        case Code::mask: return {mask, out.pieces()};
        case Code::count: break;
    }
    __builtin_unreachable();
}

template <class T>
bool allocate(T*& array, uint64_t count) {
    array = static_cast<T*>(allocate_zeros(count * sizeof(T)));
    return array != nullptr;
}

}  // namespace

void* allocate_zeros(uint64_t bytes) {
    void* const memory = bytes < INT32_MAX ? memalign(vector_bytes, bytes + 1) : nullptr;
    return memory != nullptr ? __builtin_memset(memory, 0, bytes) : nullptr;
}

wire::Reply Program::load(const void* message, size_t size) {
    if (!allocate(message_, size)) return {Fault::no_memory, 0};
    __builtin_memcpy(message_, message, size);
    const auto& request = *reinterpret_cast<const wire::Request*>(message_);
    const uint64_t tables_end = sizeof request + uint64_t{request.buffers} * sizeof(wire::Buffer) +
                                uint64_t{request.tensors} * sizeof(wire::Tensor) +
                                uint64_t{request.ops} * sizeof(wire::Op);
    if (tables_end + request.constant_bytes != size) return {Fault::bad_message, 0};
    buffers_ = reinterpret_cast<const wire::Buffer*>(&request + 1);
    const auto* tensors = reinterpret_cast<const wire::Tensor*>(buffers_ + request.buffers);
    const auto* ops = reinterpret_cast<const wire::Op*>(tensors + request.tensors);
    if (!allocate(addresses_, request.buffers) || !allocate(views_, request.tensors) ||
        !allocate(phases_, 2 * request.ops)) {
        return {Fault::no_memory, 0};
    }

    for (; attached_ < request.buffers; ++attached_) {
        const wire::Buffer& buffer = buffers_[attached_];
        void* address = message_ + tables_end;
        const bool exists = buffer.descriptor == wire::own_constants
                                ? buffer.size == request.constant_bytes
                                : HAP_mmap_get(buffer.descriptor, &address, nullptr) == 0;
        if (!exists) return {Fault::bad_buffer, attached_};
        addresses_[attached_] = static_cast<char*>(address);
    }
    for (uint32_t i = 0; i < request.tensors; ++i) {
        const wire::Tensor& tensor = tensors[i];
        if (tensor.buffer >= request.buffers || !wire::is_sound(tensor, buffers_[tensor.buffer].size)) {
            return {Fault::bad_tensor, i};
        }
        views_[i] = {tensor, addresses_[tensor.buffer] + tensor.offset};
    }
    for (uint32_t i = 0; i < request.ops; ++i) {
        if (!wire::is_sound(ops[i], tensors, request.tensors)) return {Fault::bad_op, i};
        add_phases(ops[i], i);
    }
    return {};
}

void Program::add_phases(const wire::Op& op, uint32_t index) {
    Call call{op.parameters, &views_[op.output], {}};
    for (int i = 0; i < wire::max_inputs; ++i) {
        if (op.inputs[i] != wire::none) call.in[i] = &views_[op.inputs[i]];
    }
    const Work work = work_of(op.code, call);
    if (work.kernel == quantized_product) {
        phases_[phase_count_++] = {call, quantize_activations, call.in[1]->pieces(), index};
        workspace_bytes_ = max(workspace_bytes_, quantized_activation_bytes(*call.in[1]));
    }
    phases_[phase_count_++] = {call, work.kernel, work.items, index};
}

void Program::release() {
    for (uint32_t i = 0; i < attached_; ++i) {
        if (buffers_[i].descriptor != wire::own_constants) HAP_mmap_put(buffers_[i].descriptor);
    }
    free(phases_);
    free(views_);
    free(static_cast<void*>(addresses_));
    free(message_);
}

wire::Reply Program::run(Team& team, const Run& run) {
    run_ = run;
    failed_op_ = wire::none;
    team.run([](void* self, Team& all, uint32_t member) { static_cast<Program*>(self)->work(all, member); }, this);
    return {failed_op_ == wire::none ? Fault::ok : Fault::bad_index, failed_op_};
}

void Program::work(Team& team, uint32_t member) {
    // Member 0 takes a lone item, so a chain of such phases needs no meetings.
    bool alone = true;
    for (const Phase* phase = phases_; phase != phases_ + phase_count_; ++phase) {
        if (phase->kernel == restart && run_.position != 0) continue;
        if (!alone || phase->items > 1) team.meet();
        alone = phase->items == 1;
        if (__atomic_load_n(&failed_op_, __ATOMIC_RELAXED) != wire::none) continue;
        const uint32_t share = parts_of(phase->items, team.size());
        for (uint32_t item = member * share; item < min((member + 1) * share, phase->items); ++item) {
            if (!phase->kernel(phase->call, run_, item)) __atomic_store_n(&failed_op_, phase->op, __ATOMIC_RELAXED);
        }
    }
}

}  // namespace tenon::hexagon::dsp
