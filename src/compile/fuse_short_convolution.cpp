// Finds the convolutions of recurrent layers, whose tokens are transposed only to be joined to the earlier ones.

#include <algorithm>
#include <utility>

#include "compile/compile.h"
#include "compile/regrouping.h"
#include "ir/fusion.h"

namespace tenon::compile {
namespace {

// Bounds the cost of the conflict checks.
constexpr int32_t max_distance = 64;

/// For each buffer that a Concat is the first to touch: that op, and all others that touch it.
std::vector<std::vector<int32_t>> users_of_concats(const ir::Program& program) {
    std::vector<std::vector<int32_t>> users;
    constexpr int32_t other = ir::none - 1;
    std::vector<int32_t> list_of(program.buffers.size(), ir::none);
    for (int32_t index = 0; index < std::ssize(program.ops); ++index) {
        const ir::Op& op = program.ops[index];
        const auto note_use = [&](ir::TensorId id, bool joins) {
            if (id == ir::none) return;
            int32_t& list = list_of[program.tensors[id].buffer];
            if (list == ir::none) list = joins ? static_cast<int32_t>(users.size()) : other;
            if (list == std::ssize(users)) users.emplace_back();
            if (list != other) users[list].push_back(index);
        };
        for (const ir::TensorId input : op.inputs) note_use(input, false);
        note_use(op.output, op.operation.is<ir::Concat>() && op.operation.as<ir::Concat>().axis == 0);
    }
    return users;
}

/// Whether the tensor has some consecutive tokens of every row of `joined`.
bool is_run_of_tokens(const ir::Tensor& part, const ir::Tensor& joined) {
    const int64_t start = part.offset - joined.offset;
    const auto is_whole = [&](int axis) {
        return part.shape[axis] == joined.shape[axis] &&
               (part.shape[axis] == 1 || part.strides[axis] == joined.strides[axis]);
    };
    return part.buffer == joined.buffer && part.type == joined.type && part.has_dense_rows() && start >= 0 &&
           start % joined.strides[0] == 0 && start / joined.strides[0] + part.shape[0] <= joined.shape[0] &&
           is_whole(1) && is_whole(2) && is_whole(3);
}

class ConvolutionFuser {
public:
    ConvolutionFuser(ir::Program& program, Devices devices)
        : program_(program), ops_(program.ops), devices_(devices), flow_(program), regrouping_(program) {}

    void run() {
        for (std::vector<int32_t>& members : users_of_concats(program_)) fuse(members);
        regrouping_.apply();
    }

private:
    void fuse(std::vector<int32_t>& members) {
        const int32_t convolution = sole_convolution(members);
        if (convolution == ir::none || !can_fuse(convolution, members)) return;
        std::vector<ir::TensorId> elided{ops_[members.front()].output};
        ir::TensorId result = ops_[convolution].output;
        const auto absorb = [&]<class Params>(std::type_identity<Params>) {
            const int32_t reader = flow_.sole_reader(result);
            if (reader == ir::none) return;
            std::vector<int32_t> more = members;
            more.insert(std::ranges::upper_bound(more, reader), reader);
            if (!ops_[reader].operation.is<Params>() || !can_fuse(convolution, more)) return;
            members = std::move(more);
            elided.push_back(std::exchange(result, ops_[reader].output));
        };
        absorb(std::type_identity<ir::Add>{});
        absorb(std::type_identity<ir::Unary>{});
        regrouping_.add(convolution, members, regrouping_.step_of(members, ir::Fusion::short_convolution));
        for (const ir::TensorId tensor : elided)
            program_.buffers[program_.tensors[tensor].buffer].storage = ir::Storage::elided;
    }

    /// The SsmConv among the users of a Concat's result, if the others are all Copies of runs of its tokens.
    int32_t sole_convolution(std::span<const int32_t> users) const {
        const ir::TensorId id = ops_[users.front()].output;
        const ir::Tensor& joined = program_.tensors[id];
        if (program_.buffers[joined.buffer].storage != ir::Storage::transient || joined.empty() ||
            std::ranges::adjacent_find(users) != users.end()) {
            return ir::none;
        }
        int32_t convolution = ir::none;
        for (const int32_t user : users.subspan(1)) {
            const ir::Op& op = ops_[user];
            if (op.operation.is<ir::SsmConv>() && op.inputs[0] == id && convolution == ir::none) {
                convolution = user;
            } else if (!op.operation.is<ir::Copy>() || !is_run_of_tokens(program_.tensors[op.inputs[0]], joined)) {
                return ir::none;
            }
        }
        return convolution;
    }

    bool can_fuse(int32_t place, std::span<const int32_t> members) const {
        const auto is_free = [&](int32_t index) {
            return std::abs(index - place) <= max_distance && ops_[index].device == ops_[place].device &&
                   !regrouping_.is_taken(index);
        };
        if (!std::ranges::all_of(members, is_free)) return false;
        const std::vector<ir::Op> step = regrouping_.step_of(members, ir::Fusion::short_convolution);
        // One kernel reads and writes in any order.
        const ir::ShortConvolution form = ir::read_short_convolution(step);
        std::vector<ir::TensorId> touched{form.earlier, form.fresh, form.taps, form.bias};
        const auto is_apart = [&](ir::TensorId written) {
            const bool apart =
                std::ranges::none_of(touched, [&](ir::TensorId id) { return flow_.overlap(id, written); });
            touched.push_back(written);
            return apart;
        };
        return is_apart(form.output) && std::ranges::all_of(form.copies, is_apart, &ir::Op::output) &&
               regrouping_.can_meet_at(place, members, flow_) &&
               devices_[step.front().device]->supports_fused(program_, step);
    }

    ir::Program& program_;
    const std::vector<ir::Op>& ops_;
    Devices devices_;
    Dataflow flow_;
    Regrouping regrouping_;
};

}  // namespace

void fuse_short_convolution(ir::Program& program, Devices devices) {
    if (std::ranges::any_of(program.ops, [](const ir::Op& op) { return op.operation.is<ir::SsmConv>(); }))
        ConvolutionFuser(program, devices).run();
}

}  // namespace tenon::compile
