from ctypes import c_int64

from differential.registry import LONG_SINGLE, case

LENGTHS = {"tokens": [1, 9], "sequences": [1, 3]}


@case(taps=[3, 4], **LENGTHS)
def ssm_conv(g, taps, tokens, sequences):
    return g.ssm_conv(g.random((taps - 1 + tokens, 37, sequences)), g.random((taps, 37)))


@case(LONG_SINGLE, mamba=[1, 2], state=[5, 64], **LENGTHS)
@case(LONG_SINGLE, only="1.0", mamba=[2], state=[64], tokens=[3, 9], sequences=[1, 3], snapshots=[3])
def ssm_scan(g, mamba, state, tokens, sequences, snapshots=1):
    d, groups, rates = (1, 1, state) if mamba == 1 else (7, 2, 1)

    def projection(length, count):
        """Part of each token's longer row, as models have it."""
        whole = g.random((length, count + 1, tokens, sequences))
        return g.view_4d(whole, length, count, tokens, sequences, *whole.contents.nb[1:], 0)

    return g.ssm_scan(
        g.random((state, d, 6, 4)),
        projection(d, 6),
        g.random((6, tokens, sequences), low=-3, high=3),
        g.random((rates, 6), low=-2, high=0),
        projection(state, groups),
        projection(state, groups),
        g.indices((sequences,), 4),
        *([c_int64(snapshots)] if g.library.release == "1.0" else []),
    )


@case(LONG_SINGLE, op=["rwkv_wkv6", "gated_linear_attn", "rwkv_wkv7"], d=[64], **LENGTHS)
@case(LONG_SINGLE, op=["rwkv_wkv6", "gated_linear_attn"], d=[7], **LENGTHS)
def linear_attention(g, op, d, tokens, sequences):
    def each_token(low=-1.0, high=1.0):
        return g.random((d, 3, tokens * sequences), low=low, high=high)

    k, v, q, decay, state = each_token(), each_token(), each_token(), each_token(0.5), g.random((d * d * 3, sequences))
    if op == "rwkv_wkv6":
        return g.rwkv_wkv6(k, v, q, g.random((d, 3)), decay, state)
    if op == "gated_linear_attn":
        return g.gated_linear_attn(k, v, q, decay, state, 0.3)
    return g.rwkv_wkv7(q, decay, k, v, each_token(-0.2, 0.2), each_token(-0.2, 0.2), state)


def delta_net(g, inputs, snapshots, new_state):
    """Calls it as the library's release does."""
    d, heads, _, sequences = inputs[2].contents.ne
    if g.library.release == "1.0":
        return g.gated_delta_net(*inputs, new_state(d, d, heads, sequences), c_int64(snapshots))
    return g.gated_delta_net(*inputs, new_state(d * d * heads, snapshots, sequences))


@case(LONG_SINGLE, d=[7, 64], gate_each_channel=[False, True], snapshots=[1, 3], key_heads=[2, 4], **LENGTHS)
@case(
    LONG_SINGLE,
    d=[16],
    gate_each_channel=[False],
    snapshots=[1],
    key_heads=[2],
    layout=["spaced", "permuted"],
    **LENGTHS,
)
def gated_delta_net(g, d, gate_each_channel, snapshots, key_heads, tokens, sequences, layout="dense"):
    q, k = (g.random((d, key_heads, tokens, sequences), layout=layout, low=-0.2, high=0.2) for _ in range(2))
    v = g.random((d, 4, tokens, sequences), layout=layout)
    gate = g.random((d if gate_each_channel else 1, 4, tokens, sequences), high=0)
    beta = g.random((1, 4, tokens, sequences), low=0)
    return delta_net(g, [q, k, v, gate, beta], snapshots, lambda *shape: g.random(shape))
