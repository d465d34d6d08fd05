// FlashAttention, and attention that is written as products.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/vulkan/ops/ops.h"
#include "base/arithmetic.h"

namespace tenon::vulkan {
namespace {

// Those of attention.comp. A block has a key for each thread, and queries take 16 KiB of shared memory at most.
constexpr int64_t workgroup = 64;
constexpr int64_t longest_query = 1024;
constexpr int64_t longest_value = workgroup * 8;

// Keys are cut into spans until there are about this many workgroups: a few for each core of a large GPU.
constexpr int64_t enough_workgroups = 1024;

template <class Tensor>
Tensor with_axes_swapped(Tensor tensor, int a, int b) {
    std::swap(tensor.shape[a], tensor.shape[b]);
    std::swap(tensor.strides[a], tensor.strides[b]);
    return tensor;
}

bool accepts_operands(const ir::Layout& q, const ir::Layout& k, const ir::Layout& v) {
    return is_float(q.type) && is_readable(k.type) && is_readable(v.type) && q.shape[0] <= longest_query &&
           v.shape[0] <= longest_value;
}

bool accepts(const ir::Operation& /*operation*/, const ir::Inputs& inputs, const ir::Layout& /*output*/) {
    return accepts_operands(*inputs.layouts[0], *inputs.layouts[1], *inputs.layouts[2]);
}

/// How the work is shared among workgroups.
struct Plan {
    ir::Attention form;
    int64_t keys;
    int64_t sharing_heads;
    int64_t query_room;
    int64_t quads = 1;
    int64_t span_keys;
    int64_t spans;
    int64_t workgroups;

    Scratch scratch;
    /// With several spans, what attention_merge.comp reads.
    View parts{};
    View totals{};

    explicit Plan(const BoundStep& step) : form(*ir::read_attention(step.ops)), scratch(step) {
        const auto [d, queries, heads, sequences] = step.layout(form.queries).shape;
        const ir::Shape& k = step.layout(form.keys).shape;
        const ir::Shape& v = step.layout(form.values).shape;
        const int64_t dv = v[form.from_products ? 1 : 0];
        keys = form.key_count(step.program);
        sharing_heads = std::gcd(heads / k[2], heads / v[2]);
        query_room = std::bit_ceil<uint64_t>(std::max<int64_t>(d, 128));

        const int64_t rows = queries * sharing_heads;
        const int64_t most_quads = std::min({int64_t{4}, longest_query / query_room, longest_value / round_up(dv, 8)});
        while (2 * quads <= most_quads && 4 * quads < rows) quads *= 2;

        workgroups = divide_up(rows, 4 * quads) * (heads / sharing_heads) * sequences;
        const int64_t wanted_spans = std::clamp<int64_t>(enough_workgroups / workgroups, 1, 64);
        span_keys = std::max(round_up(divide_up(keys, wanted_spans), workgroup), workgroup);
        spans = std::max<int64_t>(divide_up(keys, span_keys), 1);
        workgroups *= spans;
        if (spans == 1) return;
        parts = scratch.take({Type::f32, {dv, heads, queries, spans * sequences}});
        totals = scratch.take({Type::f32, {2, heads, queries, spans * sequences}});
    }
};

int64_t scratch_for(const BoundStep& step) {
    return Plan(step).scratch.bytes();
}

void add_attention(const BoundStep& step, Dispatches& dispatches) {
    const Plan plan(step);
    const ir::Attention& form = plan.form;
    const View q = step.view(form.queries);
    const View k = step.view(form.keys);
    const View v = with_axes_swapped(step.view(form.values), 0, form.from_products ? 1 : 0);
    const View y = with_axes_swapped(step.view(form.output), 1, form.from_products ? 2 : 1);
    const View mask = step.view(form.mask);
    dispatches
        .emplace_back(shaders::attention, plan.workgroups, plan.quads, plan.query_room, q.type, format_of(k),
                      format_of(v), mask ? mask.type : Type::f16)
        .reads(q)
        .reads(k)
        .reads(v)
        .reads(mask)
        .reads(step.view(form.sinks))
        .reads(step.view(form.key_rows))
        .writes(plan.spans > 1 ? plan.parts : y)
        .writes(plan.totals)
        .with(plan.keys, plan.sharing_heads, plan.spans, plan.span_keys)
        .with(form.parameters.scale, form.parameters.softcap, form.parameters.max_bias, form.mask_scale)
        .with(std::ldexp(1.0F, -form.headroom(step.program)))
        .work = q.rows() * plan.keys * (k.shape[0] + v.shape[0]);
    if (plan.spans == 1) return;
    dispatches.emplace_back(shaders::attention_merge, divide_up(y.elements(), workgroup))
        .reads(plan.parts)
        .reads(plan.totals)
        .writes(y);
}

}  // namespace

bool accepts_fused_attention(const BoundStep& step) {
    const std::optional<ir::Attention> form = ir::read_attention(step.ops);
    // Blocks of quantised values would run along the keys.
    return form && is_float(step.layout(form->values).type) &&
           accepts_operands(step.layout(form->queries), step.layout(form->keys),
                            with_axes_swapped(step.layout(form->values), 0, 1));
}

const Kernel attention_kernel{accepts, add_attention, scratch_for};

}  // namespace tenon::vulkan
