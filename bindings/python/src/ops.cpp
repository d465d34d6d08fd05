// ggml's ops, each without its context. Only the optimisers' steps write to an operand, which may be a caller's array.

#include "bindings.h"
#include "node.h"

namespace tenon::python {
namespace {

/// What Python passes for a parameter.
template <class Parameter>
using Argument = std::conditional_t<std::is_same_v<Parameter, ggml_tensor*>, std::optional<NodePointer>,
                                    std::conditional_t<std::is_same_v<Parameter, ggml_type>, std::string,
                                                       std::conditional_t<std::is_enum_v<Parameter>, int, Parameter>>>;

template <class Parameter>
Parameter convert(const Argument<Parameter>& argument, Node& result) {
    if constexpr (std::is_same_v<Parameter, ggml_tensor*>) {
        return argument ? result.sources.emplace_back(*argument)->tensor : nullptr;
    } else if constexpr (std::is_same_v<Parameter, ggml_type>) {
        return find_type(argument);
    } else {
        return static_cast<Parameter>(argument);
    }
}

template <class... Parameters>
nb::object as_function(ggml_tensor* (*op)(ggml_context*, Parameters...)) {
    return nb::cpp_function([op](const Argument<Parameters>&... arguments) {
        auto result = std::make_shared<Node>();
        result->tensor = op(result->context.get(), convert<Parameters>(arguments, *result)...);
        return settled(result);
    });
}

ggml_tensor* clamp_a_copy(ggml_context* context, ggml_tensor* x, float least, float most) {
    return ggml_clamp(context, ggml_cont(context, x), least, most);
}

/// Gives one element of the changed parameter, since a result is copied.
template <auto step, class... Tensors>
ggml_tensor* update(ggml_context* context, Tensors... operands) {
    return ggml_view_1d(context, step(context, operands...), 1, 0);
}

}  // namespace

void bind_ops(nb::module_& module) {
    const nb::dict ops;
    ops["clamp"] = as_function(clamp_a_copy);
    ops["add"] = as_function(ggml_add);
    ops["sub"] = as_function(ggml_sub);
    ops["mul"] = as_function(ggml_mul);
    ops["div"] = as_function(ggml_div);
    ops["sqr"] = as_function(ggml_sqr);
    ops["sqrt"] = as_function(ggml_sqrt);
    ops["log"] = as_function(ggml_log);
    ops["exp"] = as_function(ggml_exp);
    ops["sin"] = as_function(ggml_sin);
    ops["cos"] = as_function(ggml_cos);
    ops["abs"] = as_function(ggml_abs);
    ops["neg"] = as_function(ggml_neg);
    ops["sgn"] = as_function(ggml_sgn);
    ops["step"] = as_function(ggml_step);
    ops["tanh"] = as_function(ggml_tanh);
    ops["relu"] = as_function(ggml_relu);
    ops["elu"] = as_function(ggml_elu);
    ops["sigmoid"] = as_function(ggml_sigmoid);
    ops["gelu"] = as_function(ggml_gelu);
    ops["gelu_erf"] = as_function(ggml_gelu_erf);
    ops["gelu_quick"] = as_function(ggml_gelu_quick);
    ops["silu"] = as_function(ggml_silu);
    ops["hardswish"] = as_function(ggml_hardswish);
    ops["hardsigmoid"] = as_function(ggml_hardsigmoid);
    ops["softplus"] = as_function(ggml_softplus);
    ops["floor"] = as_function(ggml_floor);
    ops["ceil"] = as_function(ggml_ceil);
    ops["leaky_relu"] = as_function(ggml_leaky_relu);
    ops["sum"] = as_function(ggml_sum);
    ops["sum_rows"] = as_function(ggml_sum_rows);
    ops["mean"] = as_function(ggml_mean);
    ops["argmax"] = as_function(ggml_argmax);
    ops["cumsum"] = as_function(ggml_cumsum);
    ops["argsort"] = as_function(ggml_argsort);
    ops["top_k"] = as_function(ggml_top_k);
    ops["concat"] = as_function(ggml_concat);
    ops["repeat_4d"] = as_function(ggml_repeat_4d);
    ops["norm"] = as_function(ggml_norm);
    ops["rms_norm"] = as_function(ggml_rms_norm);
    ops["group_norm"] = as_function(ggml_group_norm);
    ops["l2_norm"] = as_function(ggml_l2_norm);
    ops["mul_mat"] = as_function(ggml_mul_mat);
    ops["mul_mat_id"] = as_function(ggml_mul_mat_id);
    ops["get_rows"] = as_function(ggml_get_rows);
    ops["diag_mask_inf"] = as_function(ggml_diag_mask_inf);
    ops["soft_max_ext"] = as_function(ggml_soft_max_ext);
    ops["rope_ext"] = as_function(ggml_rope_ext);
    ops["flash_attn_ext"] = as_function(ggml_flash_attn_ext);
    ops["swiglu_split"] = as_function(ggml_swiglu_split);
    ops["geglu_split"] = as_function(ggml_geglu_split);
    ops["conv_1d"] = as_function(ggml_conv_1d);
    ops["conv_2d"] = as_function(ggml_conv_2d);
    ops["conv_2d_dw_direct"] = as_function(ggml_conv_2d_dw_direct);
    ops["conv_transpose_2d_p0"] = as_function(ggml_conv_transpose_2d_p0);
    ops["pool_2d"] = as_function(ggml_pool_2d);
    ops["pad"] = as_function(ggml_pad);
    ops["interpolate"] = as_function(ggml_interpolate);
    ops["cast"] = as_function(ggml_cast);
    ops["cont"] = as_function(ggml_cont);
    ops["permute"] = as_function(ggml_permute);
    ops["reshape_4d"] = as_function(ggml_reshape_4d);
    ops["fill"] = as_function(ggml_fill);
    ops["cross_entropy_loss"] = as_function(ggml_cross_entropy_loss);
    using T = ggml_tensor*;
    ops["opt_step_adamw"] = as_function(update<ggml_opt_step_adamw, T, T, T, T, T>);
    ops["opt_step_sgd"] = as_function(update<ggml_opt_step_sgd, T, T, T>);
    module.attr("ops") = ops;
}

}  // namespace tenon::python
