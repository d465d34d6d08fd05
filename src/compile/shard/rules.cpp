#include "compile/shard/rules.h"

#include "ir/ops.h"

namespace tenon::compile::sharding {
namespace {

using namespace ir;

template <class... Ops>
bool is_any(const Operation& operation) {
    return (operation.is<Ops>() || ...);
}

constexpr Cut whole{};
constexpr Cut summed{};

constexpr Cut tiled(int axis) {
    return {axis, true};
}

/// For the ops whose output is cut as their first input is.
std::optional<Way> along(int axis, const Op& op, const Shape& result) {
    const Operation& operation = op.operation;
    Way way{result[axis], {axis}, {{{axis}}}};
    if (is_any<Add, Sub, Mul, Div>(operation)) {
        way.inputs[1] = tiled(axis);
    } else if (operation.is<Glu>()) {
        way.inputs = {{tiled(axis), {axis}}};
    } else if (operation.is<Repeat>()) {
        way.inputs[0] = tiled(axis);
    } else if (operation.is<Concat>() && operation.as<Concat>().axis != axis) {
        way.inputs[1] = {axis};
    } else {
        const bool is_independent =
            is_any<Unary, Scale, Clamp, Fill>(operation) ||
            (axis > 0 && is_any<Norm, RmsNorm, L2Norm, SumRows, Mean, CumSum, Argsort, TopK>(operation)) ||
            (axis > 1 && is_any<Triangle, Diagonal>(operation)) || (axis == 1 && operation.is<Rope>()) ||
            (operation.is<Pad>() && operation.as<Pad>().before[axis] == 0 && operation.as<Pad>().after[axis] == 0);
        if (!is_independent) return {};
    }
    return way;
}

}  // namespace

std::vector<Way> ways_to_cut(const Program& program, const Op& op) {
    const Operation& operation = op.operation;
    const Shape& result = program.tensors[op.output].shape;
    const auto length = [&](int input, int axis) { return program.tensors[op.inputs[input]].shape[axis]; };
    if (is_any<MulMat, MulMatId>(operation)) {
        std::vector<Way> ways{{result[0], {0}, {{{1}}}}, {length(0, 0), summed, {{{0}, {0}}}}};
        if (operation.is<MulMatId>()) return ways;
        ways.push_back({result[1], {1}, {{whole, {1}}}});
        for (const int axis : {2, 3}) ways.push_back({result[axis], {axis}, {{{axis}, {axis}}}});
        return ways;
    }
    // ALiBi's slopes depend on a head's number among all heads.
    if (operation.is<FlashAttention>() && !(operation.as<FlashAttention>().max_bias > 0))
        return {{result[1], {1}, {{{2}, {2}, {2}, tiled(2), {0}}}}};
    if (operation.is<SoftMax>() && !(operation.as<SoftMax>().max_bias > 0))
        return {{result[2], {2}, {{{2}, tiled(2), {0}}}}};
    if (operation.is<GetRows>()) return {{result[0], {0}, {{{0}}}}};
    if (operation.is<SetRows>()) return {{result[0], {0}, {{{0}, whole, {0}}}}};
    if (operation.is<AddId>()) return {{result[0], {0}, {{{0}, {0}}}}};
    if (operation.is<SsmConv>()) return {{result[0], {0}, {{{1}, {1}}}}};
    if (operation.is<SolveTriangular>()) return {{result[2], {2}, {{{2}, {2}}}}};
    if (operation.is<GatedDeltaNet>()) {
        const Cut state{operation.as<GatedDeltaNet>().state_by_heads ? 2 : 0};
        return {{length(2, 1), {0}, {{tiled(1), tiled(1), {1}, {1}, {1}, state}}}};
    }
    std::vector<Way> ways;
    for (int axis = 0; axis < max_dims; ++axis) {
        if (const std::optional<Way> way = along(axis, op, result)) ways.push_back(*way);
    }
    return ways;
}

std::optional<device::Runs> rescale(const device::Runs& runs, int64_t length, bool tiled) {
    const int64_t total = runs.total();
    if (std::max(total, length) % std::min(total, length) != 0) return {};
    device::Runs scaled;
    if (tiled && length >= total) {
        for (int64_t done = 0; done < length; done += total) scaled.add(runs);
    } else if (tiled) {
        for (const auto& [owner, count] : runs.list()) scaled.add(owner, std::min(count, length - scaled.total()));
        if (rescale(scaled, total, true) != runs) return {};
    } else {
        for (const auto& [owner, count] : runs.list()) {
            if (length < total && count % (total / length) != 0) return {};
            scaled.add(owner, length < total ? count / (total / length) : count * (length / total));
        }
    }
    return scaled;
}

bool is_linear_in(const Operation& operation, int input) {
    if (operation.is<Mul>()) return true;
    return input == 0 && (is_any<Div, GetRows, Copy, SumRows>(operation) ||
                          (operation.is<Scale>() && operation.as<Scale>().bias == 0));
}

}  // namespace tenon::compile::sharding
