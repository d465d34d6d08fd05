"""Types and layouts that stock ggml aborts on. Tuned kernels must compute them too, or leave them to the reference."""

from differential.cases.attention import NEOX
from differential.cases.elementwise import ODD
from differential.cases.recurrent import delta_net
from differential.ggml_api import TYPES
from differential.registry import EIGHT_BIT, HALF, LONG_SINGLE, ROUNDING, case

ARGUMENTS = {
    **dict.fromkeys(["silu", "gelu_erf", "swiglu", "soft_max", "sum_rows", "cumsum"], ()),
    **dict.fromkeys(["norm", "rms_norm", "l2_norm", "scale", "scale_inplace", "rms_norm_inplace"], (0.1,)),
}


@case(same_nodes=False, op=ARGUMENTS, kind=ROUNDING, layout=["spaced", "permuted", "transposed"])
def any_layout_of_one_input(g, op, kind, layout):
    return getattr(g, op)(g.unusual(ODD, kind, layout), *ARGUMENTS[op])


@case(
    same_nodes=False,
    op=["add", "mul_inplace", "swiglu_split", "mul_mat"],
    kind=["f32", "f16"],
    layouts=["transposed dense", "dense transposed", "channels permuted"],
)
def any_layout_of_two_inputs(g, op, kind, layouts):
    return getattr(g, op)(*(g.unusual(ODD, kind, layout) for layout in layouts.split()))


@case(
    EIGHT_BIT,
    same_nodes=False,
    kind=["q4_0", "q6_k"],
    x=["f32 transposed", "f16 dense", "bf16 spaced", "q8_0 dense"],
    tokens=[1, 9],
    experts=[False, True],
)
def any_activations(g, kind, x, tokens, experts):
    weights, activations = g.random((256, 19, 2), kind), g.unusual((256, tokens, 2), *x.split())
    return g.mul_mat_id(weights, activations, g.indices((tokens, 2), 2)) if experts else g.mul_mat(weights, activations)


@case(same_nodes=False, kind=ROUNDING, op=["rope", "rope_inplace"])
def rope_of_any_layout(g, op, kind):
    return getattr(g, op)(g.unusual((38, 3, 5, 2), kind, "transposed"), g.indices((5,), 100), 20, NEOX)


@case(3 * HALF, same_nodes=False, transposed=range(4), queries=[1, 20])
def flash_attention_of_any_layout(g, transposed, queries):
    inputs = [((32, queries, 4), "f32"), ((32, 70, 2), "f16"), ((32, 70, 2), "f16"), ((70, queries), "f16")]
    tensors = (g.unusual(*each, "transposed" if i == transposed else "dense", each[1]) for i, each in enumerate(inputs))
    return g.flash_attn_ext(*tensors, 0.2, 0, 0)


@case(
    LONG_SINGLE,
    same_nodes=False,
    op=["get_rows", "set_rows", "im2col", "ssm_conv", "gated_delta_net"],
    layout=["transposed", "spaced"],
)
def other_ops_of_any_layout(g, op, layout):
    def strided(*shape):
        return g.unusual(shape, layout=layout, low=-0.3, high=0.3)

    if op == "get_rows":
        return g.get_rows(strided(37, 5), g.indices((7,), 5))
    if op == "set_rows":
        return g.set_rows(strided(37, 9), strided(37, 5), g.indices((5,), 9, distinct=True))
    if op == "im2col":
        return g.im2col(strided(3, 2, 4), strided(13, 9, 4), 2, 1, 1, 1, 1, 1, True, TYPES["f32"])
    if op == "ssm_conv":
        return g.ssm_conv(strided(12, 37, 2), strided(4, 37))
    return delta_net(g, [strided(d, 3, 5, 2) for d in (16, 16, 16, 1, 1)], 2, strided)
