#include "ir/verify.h"

#include <algorithm>

#include "base/error.h"
#include "ir/ops.h"
#include "ir/ops/lengths.h"

namespace tenon::ir {
namespace {

template <class Table>
bool is_in(int32_t id, const Table& table) {
    return id >= 0 && static_cast<size_t>(id) < table.size();
}

void require_known(Type type) {
    require(type_from_id(static_cast<int>(type)).has_value(), "there is no type {}", static_cast<int>(type));
}

void verify_tensor(const Program& program, const Tensor& tensor) {
    require_known(tensor.type);
    const TensorType& described = tensor;
    const TypeInfo& type = info(tensor.type);
    int64_t dense_bytes = type.block_bytes;
    for (int axis = 0; axis < max_dims; ++axis) {
        require(tensor.shape[axis] >= 0, "{} has a negative length", described);
        require(tensor.strides[axis] >= 0, "{} has the stride {}", described, tensor.strides[axis]);
        dense_bytes = product(dense_bytes, std::max<int64_t>(tensor.shape[axis], 1));
    }
    require(tensor.shape[0] % type.block_elements == 0, "rows of {} are not whole blocks", described);
    require(is_in(tensor.buffer, program.buffers), "there is no buffer {}", tensor.buffer);
    require(tensor.offset >= 0, "{} starts at byte {}", described, tensor.offset);

    const Buffer& buffer = program.buffers[tensor.buffer];
    if (tensor.empty() || buffer.storage == Storage::elided) return;
    int64_t end = sum(tensor.offset, type.block_bytes);
    for (int axis = 0; axis < max_dims; ++axis) {
        const int64_t count = axis == 0 ? tensor.shape[0] / type.block_elements : tensor.shape[axis];
        end = sum(end, product(count - 1, tensor.strides[axis]));
    }
    require(end <= buffer.size, "{} ends at byte {} of buffer {}, which has {}", described, end, tensor.buffer,
            buffer.size);
}

void verify_op(const Program& program, const Op& op) {
    require(op.operation.id() < op_count(), "there is no operation {}", op.operation.id());
    const auto require_tensor = [&](TensorId id) { require(is_in(id, program.tensors), "there is no tensor {}", id); };
    require_tensor(op.output);
    if (op.scratch != none) require_tensor(op.scratch);
    for (const TensorId input : op.inputs) {
        if (input != none) require_tensor(input);
    }

    require(op.fusion <= Fusion::weighted_sum && op.transfer <= Transfer::all_gather, "it is of no known kind");
    if (is_collective(op.transfer)) return;

    const OpInfo& row = info(op.operation.id());
    Inputs inputs = program.inputs_of(op);
    if (op.transfer == Transfer::upload_experts) inputs.layouts[1] = nullptr;
    const TensorType expected = row.result(op.operation, inputs);
    require_known(expected.type);
    const TensorType& actual = program.tensors[op.output];
    require(expected.shape == actual.shape && expected.type == actual.type, "{} gives {}, but its output is {}",
            row.name, expected, actual);
}

/// A tensor without bytes can only pass from one op of a step to a later one.
void verify_elided(const Program& program, Step step) {
    const auto elided_buffer = [&](TensorId id) {
        const BufferId buffer = id != none ? program.tensors[id].buffer : none;
        return buffer != none && program.buffers[buffer].storage == Storage::elided ? buffer : none;
    };
    for (auto op = step.begin(); op != step.end(); ++op) {
        for (const TensorId input : op->inputs) {
            const BufferId buffer = elided_buffer(input);
            const auto writes_it = [&](const Op& earlier) { return elided_buffer(earlier.output) == buffer; };
            require(buffer == none || std::any_of(step.begin(), op, writes_it),
                    "its step reads the elided tensor {} without making it", input);
        }
    }
    require(elided_buffer(step.back().output) == none, "its step ends in the elided tensor {}", step.back().output);
}

void verify_collective(const Program& program, Step step) {
    const Tensor& result = program.tensors[step.front().output];
    const bool reduces = step.front().transfer == Transfer::all_reduce;
    require(!reduces || result.type == Type::f32, "it adds up {}", describe(result));
    int64_t gathered = 0;
    for (const Op& op : step) {
        const Tensor& output = program.tensors[op.output];
        require(op.transfer == step.front().transfer && output.is_dense() && output.extent() == result.extent(),
                "the members of its collective have different results");
        if (op.inputs[0] == none) continue;
        const Tensor& input = program.tensors[op.inputs[0]];
        require(input.is_dense() && (!reduces || input.extent() == result.extent()), "its collective cannot take {}",
                describe(input));
        gathered = sum(gathered, input.extent());
    }
    require(reduces || gathered == result.extent(), "it gathers {} bytes into {}", gathered, result.extent());
}

/// `check(index)` returns how many entries it covered. Errors gain the entry that failed.
template <class Check>
void verify_each(const char* kind, size_t count, Check check) {
    size_t index = 0;
    try {
        while (index < count) index += check(index);
    } catch (const Error& error) {
        fail("invalid program: {} {}: {}", kind, index, error.what());
    }
}

}  // namespace

void verify(const Program& program) {
    verify_each("buffer", program.buffers.size(), [&](size_t index) {
        const Buffer& buffer = program.buffers[index];
        require(buffer.size >= 0, "its size is {}", buffer.size);
        require(buffer.storage <= Storage::elided, "there is no storage class {}", static_cast<int>(buffer.storage));
        return 1;
    });
    verify_each("tensor", program.tensors.size(), [&](size_t index) {
        verify_tensor(program, program.tensors[index]);
        return 1;
    });
    verify_each("op", program.ops.size(), [&](size_t index) {
        verify_op(program, program.ops[index]);
        return 1;
    });
    verify_each("op", program.ops.size(), [&](size_t index) {
        const Op& first = program.ops[index];
        const size_t left = program.ops.size() - index;
        require(first.step_size >= 1 && first.step_size <= left, "its step has {} ops, with {} left in the program",
                first.step_size, left);
        if (is_collective(first.transfer)) {
            verify_collective(program, program.step_at(index));
        } else {
            require(first.fusion != Fusion::unfused || first.step_size == 1, "its step has {} ops but is not fused",
                    first.step_size);
        }
        verify_elided(program, program.step_at(index));
        return first.step_size;
    });
}

}  // namespace tenon::ir
