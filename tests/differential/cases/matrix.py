import numpy as np

from differential.cases.elementwise import expert_ids, with_in_place
from differential.ggml_api import enum
from differential.registry import EXACT, HALF, LONG_SINGLE, QUANTIZED, case

COMMON = ["f32", "f16", "q8_0", "q4_0", "q4_k"]


@case(kind=["f32", "f16", "bf16", *QUANTIZED], n=[1, 5, 35], k=[512])
@case(only="1.0", kind=["q2_0", "f8_e4m3"], n=[1, 5, 35], k=[512])
@case(kind=["f32", "f16", "bf16"], n=[1, 9], k=[1, 7, 67])
@case(kind=["q4_0", "q5_1", "q8_0", "iq4_nl", "mxfp4"], n=[1, 9], k=[32, 96, 288])
@case(
    kind=COMMON,
    n=[1, 6],
    layouts=["spaced dense", "permuted dense", "dense spaced", "dense permuted"],
    batch=[(3, 2)],
    shares=[(1, 1), (2, 1), (2, 3)],
)
@case(HALF, kind=["f16"], n=[1, 9], k=[67, 256], x_kind=["f16"])
def mul_mat(g, kind, n, k=256, layouts="dense dense", batch=(1, 1), shares=(1, 1), x_kind="f32"):
    weights_layout, x_layout = layouts.split()
    weights = g.random((k, 19, *batch), kind, weights_layout)
    return g.mul_mat(weights, g.random((k, n, batch[0] * shares[0], batch[1] * shares[1]), x_kind, x_layout))


@case(n=[1, 5])
def mul_mat_with_options(g, n):
    hadamard = np.ones((1, 1))
    while len(hadamard) < 64:
        hadamard = np.kron(hadamard, [[1, 1], [1, -1]])
    product = g.mul_mat(g.tensor(hadamard / 8), g.random((64, n)))
    (g.prec_set_acc if g.library.release == "1.0" else g.mul_mat_set_prec)(product, enum("prec")["GGML_PREC_F32"])
    g.mul_mat_set_hint(product, enum("op_hint")["GGML_HINT_SRC0_IS_HADAMARD"])
    return product


@case(HALF, only="1.0", n=[1, 5])
def mul_mat_with_precisions(g, n):
    product = g.mul_mat(g.random((64, 7), "f16"), g.random((64, n)))
    single, half = (enum("prec")[f"GGML_PREC_{name}"] for name in ["F32", "F16"])
    assert g.prec_set_acc(product, single) and g.prec_set_src(product, half, 1)
    assert (g.prec_get_acc(product), g.prec_get_src(product, 1)) == (single, half)
    assert not g.prec_set_src(product, half, 0)
    return product


@case(kind=[*COMMON, "bf16", "q6_k", "mxfp4", "iq3_s"], tokens=[1, 13], shared_input=[False, True])
@case(only="1.0", kind=["f32", "q4_k", "q2_0"], tokens=[1, 13], shared_input=[False, True], skips=[True])
def mul_mat_id(g, kind, tokens, shared_input, skips=False):
    ids = expert_ids(g, 6, 3, tokens, skips)
    return g.mul_mat_id(g.random((256, 11, 6), kind), g.random((256, 1 if shared_input else 3, tokens)), ids)


@case(LONG_SINGLE, kind=["f32"], layout=["dense", "transposed"], shares=[1, 2])
@case(LONG_SINGLE, kind=["q4_0", "q8_0"], layout=["dense"], shares=[1])
def out_prod(g, kind, layout, shares):
    return g.out_prod(g.random((64, 7, 3, 2), kind), g.random((5, 7, 3 * shares, 2 * shares), layout=layout))


@case(LONG_SINGLE, n=[1, 11, 64], columns=[1, 7])
def solve_tri(g, n, columns):
    a = g.rng.uniform(-0.2, 0.2, (2, 3, n, n)) + np.eye(n)
    return g.solve_tri(g.tensor(a), g.random((columns, n, 3, 2)), True, True, False)


@case(EXACT, n=[1, 9])
def diag(g, n):
    return g.diag(g.random((n, 1, 3, 2)))


@case(EXACT, part=list(enum("tri_type")))
def tri(g, part):
    return g.tri(g.random((9, 9, 3, 2)), enum("tri_type")[part])


@case(EXACT, op=with_in_place("diag_mask_inf", "diag_mask_zero"), only="0.12", past=[0, 3, 20])
def diag_mask(g, op, past):
    return getattr(g, op)(g.random((11, 7, 3, 2)), past)
