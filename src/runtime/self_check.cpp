#include "runtime/self_check.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/log.h"
#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::runtime {
namespace {

using device::KernelFamily;

/// A few ops, with their random operands in one block of the client's memory. The last one's result is compared.
class Probe {
public:
    Probe() { program_.buffers.emplace_back(); }

    ir::TensorId operand(const ir::TensorType& type) {
        const ir::Tensor tensor{ir::Layout::dense(type), 0, std::ssize(bytes_)};
        std::vector<float> values(type.elements());
        for (float& value : values) {
            state_ = state_ * 1664525 + 1013904223;
            value = static_cast<float>(state_ >> 16) / 32768 - 1;
        }
        info(type.type).encode(values.data(), make_room(tensor), type.elements(), nullptr);
        return add(tensor);
    }

    ir::TensorId indices(const ir::Shape& shape, int32_t limit) {
        const ir::Tensor tensor{ir::Layout::dense({Type::i32, shape}), 0, std::ssize(bytes_)};
        auto* const values = reinterpret_cast<int32_t*>(make_room(tensor));
        for (int32_t i = 0; i < tensor.elements(); ++i) values[i] = i % limit;
        return add(tensor);
    }

    template <class Op>
    ir::TensorId apply(const Op& parameters, std::initializer_list<ir::TensorId> inputs) {
        ir::Op op{ir::Operation::of(parameters)};
        op.device = 0;
        std::ranges::copy(inputs, op.inputs.begin());
        const ir::Layout result =
            ir::Layout::dense(ir::info(op.operation.id()).result(op.operation, program_.inputs_of(op)));
        op.output = add({result, static_cast<ir::BufferId>(program_.buffers.size())});
        program_.buffers.push_back({result.extent(), ir::Storage::transient});
        program_.ops.push_back(op);
        return op.output;
    }

    void check(const device::Device& device, const device::Device& oracle) const {
        const auto is_supported = [&](const ir::Op& op) { return device.supports_op(program_, op); };
        if (!std::ranges::all_of(program_.ops, is_supported)) return;
        const std::vector<float> actual = run(device);
        const std::vector<float> expected = run(oracle);
        double error = 0;
        double size = 0;
        for (size_t i = 0; i < expected.size(); ++i) {
            error += std::pow(actual[i] - expected[i], 2);
            size += std::pow(expected[i], 2);
        }
        // Rounding activations to 8 bits leaves under a hundredth.
        const ir::Op& op = program_.ops.back();
        require(std::sqrt(error / size) < 0.03, "its {} of {} is off by {:.0f}%", ir::info(op.operation.id()).name,
                describe(program_.tensors[op.inputs[0]]), 100 * std::sqrt(error / size));
    }

private:
    std::byte* make_room(const ir::Tensor& tensor) {
        bytes_.resize(round_up(tensor.offset + tensor.extent(), compile::arena_alignment));
        program_.buffers.front().size = std::ssize(bytes_);
        return &bytes_[tensor.offset];
    }

    ir::TensorId add(const ir::Tensor& tensor) {
        program_.tensors.push_back(tensor);
        return static_cast<ir::TensorId>(program_.tensors.size()) - 1;
    }

    std::vector<float> run(const device::Device& device) const {
        ir::Program program = program_;
        const ir::Tensor output = program.tensors[program.ops.back().output];
        program.buffers[output.buffer].storage = ir::Storage::output;
        compile::fuse(program, std::array{&device});
        compile::add_scratch(program, std::array{&device});
        const auto memory = device.memory().allocate(bytes_.size() + compile::plan_memory(program));
        memory->fill(0, 0, memory->size());
        memory->write(0, bytes_.data(), bytes_.size());
        std::vector<std::byte*> addresses;
        for (const ir::Buffer& buffer : program.buffers) {
            const bool is_elided = buffer.storage == ir::Storage::elided;
            addresses.push_back(is_elided ? nullptr
                                          : memory->base() + (buffer.planned() ? bytes_.size() + buffer.offset : 0));
        }
        const auto backend = device.open();
        const auto executable = backend->load(program, program.ops, addresses);
        executable->run({});
        backend->wait(backend->record());

        std::vector<float> values(output.elements());
        memory->read(addresses[output.buffer] - memory->base(), values.data(), output.extent());
        return values;
    }

    ir::Program program_;
    std::vector<std::byte> bytes_;
    uint32_t state_ = 1;
};

Probe product(Type type, int64_t length, int64_t rows, int64_t columns) {
    Probe probe;
    probe.apply(ir::MulMat{},
                {probe.operand({type, {length, rows, 1, 1}}), probe.operand({Type::f32, {length, columns, 1, 1}})});
    return probe;
}

Probe expert_product(Type type) {
    Probe probe;
    probe.apply(ir::MulMatId{}, {probe.operand({type, {256, 8, 3, 1}}), probe.operand({Type::f32, {256, 1, 12, 1}}),
                                 probe.indices({2, 12, 1, 1}, 3)});
    return probe;
}

Probe attention(int64_t length, int64_t queries) {
    Probe probe;
    const ir::TensorType cache{Type::f16, {length, 48, 1, 1}};
    probe.apply(ir::FlashAttention{0.5F, 0, 0},
                {probe.operand({Type::f32, {length, queries, 2, 1}}), probe.operand(cache), probe.operand(cache)});
    return probe;
}

/// A norm, two products and their gate, which a device may run as one step.
Probe gated_projection(Type type, int64_t columns) {
    Probe probe;
    const ir::TensorId normed = probe.apply(ir::RmsNorm{1e-5F}, {probe.operand({Type::f32, {256, columns, 1, 1}})});
    const ir::TensorId x = probe.apply(ir::Mul{}, {normed, probe.operand({Type::f32, {256, 1, 1, 1}})});
    const auto project = [&] { return probe.apply(ir::MulMat{}, {probe.operand({type, {256, 48, 1, 1}}), x}); };
    probe.apply(ir::Glu{ir::GluFunction::swiglu}, {project(), project()});
    return probe;
}

/// Sums across a subgroup, unpacking of rows that are too long to be read in one go, tiles in shared memory, and
/// attention for one token.
std::vector<Probe> general_probes() {
    Probe norm;
    norm.apply(ir::RmsNorm{1e-5F}, {norm.operand({Type::f32, {300, 2, 1, 1}})});
    Probe convolution;
    convolution.apply(ir::Conv2d{},
                      {convolution.operand({Type::f16, {3, 3, 4, 5}}), convolution.operand({Type::f32, {9, 8, 4, 1}})});
    return {norm, convolution, product(Type::q8_0, 4352, 8, 1), product(Type::f16, 64, 16, 20), attention(64, 1)};
}

struct Family {
    const char* name;
    std::vector<Probe> probes;
};

Family family_of(KernelFamily family) {
    switch (family) {
        case KernelFamily::decode:
            return {"single tokens",
                    {product(Type::q8_0, 4352, 8, 1), gated_projection(Type::q4_k, 1), gated_projection(Type::f16, 1),
                     attention(64, 1)}};
        case KernelFamily::batch_products:
            return {"products of batches",
                    {product(Type::q6_k, 256, 130, 20), gated_projection(Type::q4_k, 20), expert_product(Type::q4_k)}};
        case KernelFamily::integer_products:
            return {"integer products", {product(Type::mxfp4, 64, 20, 20), expert_product(Type::mxfp4)}};
        case KernelFamily::batch_attention: break;
    }
    return {"attention of batches", {attention(64, 16), attention(128, 16)}};
}

}  // namespace

void check_device(const device::Device& device, const device::Device& oracle) {
    const auto check = [&](const std::vector<Probe>& probes) {
        for (const Probe& probe : probes) probe.check(device, oracle);
    };
    for (const KernelFamily family : device.kernel_families()) {
        const auto [name, probes] = family_of(family);
        try {
            check(probes);
        } catch (const Error& error) {
            device.give_up(family);
            check(probes);
            log(LogLevel::warning, "{} takes slower kernels for {}, because the usual ones failed a check: {}",
                device.name(), name, error.what());
        }
    }
    check(general_probes());
}

}  // namespace tenon::runtime
