#include "runtime/self_check.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "compile/compile.h"
#include "ir/ops.h"

namespace tenon::runtime {
namespace {

/// One op, with its operands in one block of the client's memory. The output comes last.
class Probe {
public:
    Probe(const ir::Operation& operation, std::initializer_list<ir::TensorType> inputs) {
        ir::Op op{operation};
        op.device = 0;
        std::ranges::transform(inputs, op.inputs.begin(), [&](const ir::TensorType& type) { return add(type); });
        op.output = add(ir::info(operation.id()).result(operation, program_.inputs_of(op)));
        program_.ops.push_back(op);
        program_.buffers.push_back({std::ssize(bytes_), ir::Storage::external});
    }

    void check(const device::Device& device, const device::Device& oracle) const {
        const ir::Op& op = program_.ops.front();
        if (!device.supports(op.operation, program_.inputs_of(op), program_.tensors.back())) return;
        const std::vector<float> actual = run(device);
        const std::vector<float> expected = run(oracle);
        double error = 0;
        double size = 0;
        for (size_t i = 0; i < expected.size(); ++i) {
            error += std::pow(actual[i] - expected[i], 2);
            size += std::pow(expected[i], 2);
        }
        // Rounding activations to 8 bits leaves under a hundredth.
        require(std::sqrt(error / size) < 0.03, "its {} of {} is off by {:.0f}%", ir::info(op.operation.id()).name,
                describe(program_.tensors.front()), 100 * std::sqrt(error / size));
    }

private:
    ir::TensorId add(const ir::TensorType& type) {
        const ir::Tensor tensor{ir::Layout::dense(type), 0, std::ssize(bytes_)};
        std::vector<float> values(type.elements());
        for (float& value : values) {
            state_ = state_ * 1664525 + 1013904223;
            value = static_cast<float>(state_ >> 16) / 32768 - 1;
        }
        bytes_.resize(round_up(tensor.offset + tensor.extent(), compile::arena_alignment));
        info(type.type).encode(values.data(), &bytes_[tensor.offset], type.elements(), nullptr);
        program_.tensors.push_back(tensor);
        return static_cast<ir::TensorId>(program_.tensors.size()) - 1;
    }

    std::vector<float> run(const device::Device& device) const {
        ir::Program program = program_;
        compile::add_scratch(program, std::array{&device});
        const auto memory = device.memory().allocate(bytes_.size() + compile::plan_memory(program));
        memory->write(0, bytes_.data(), bytes_.size());
        const std::array addresses{memory->base(), memory->base() + bytes_.size()};
        const auto backend = device.open();
        const auto executable = backend->load(program, program.ops, addresses);
        executable->run({});
        backend->wait(backend->record());

        const ir::Tensor& output = program_.tensors.back();
        std::vector<float> values(output.elements());
        memory->read(output.offset, values.data(), output.extent());
        return values;
    }

    ir::Program program_;
    std::vector<std::byte> bytes_;
    uint32_t state_ = 1;
};

}  // namespace

void check_device(const device::Device& device, const device::Device& oracle) {
    const auto check = [&](const auto& op, std::initializer_list<ir::TensorType> inputs) {
        Probe(ir::Operation::of(op), inputs).check(device, oracle);
    };
    // Sums across a subgroup, unpacking of rows that are too long to be read in one go, tiles in shared memory, and
    // attention for one token.
    check(ir::RmsNorm{1e-5F}, {{Type::f32, {300, 2, 1, 1}}});
    check(ir::MulMat{}, {{Type::q8_0, {4352, 8, 1, 1}}, {Type::f32, {4352, 1, 1, 1}}});
    check(ir::MulMat{}, {{Type::f16, {64, 16, 1, 1}}, {Type::f32, {64, 20, 1, 1}}});
    const ir::TensorType cache{Type::f16, {64, 48, 1, 1}};
    check(ir::FlashAttention{0.5F, 0, 0}, {{Type::f32, {64, 1, 2, 1}}, cache, cache});
}

}  // namespace tenon::runtime
