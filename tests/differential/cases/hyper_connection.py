from differential.registry import LONG_SINGLE, case


@case(LONG_SINGLE, only="1.0", tokens=[1, 17], rounds=[1, 20])
def stream_mixing_weights(g, tokens, rounds):
    return g.dsv4_hc_comb(g.random((24, tokens), low=-4, high=4), g.random((3,)), g.random((24,)), 1e-6, rounds)


@case(only="1.0", width=[7, 131], streams=[1, 4], tokens=[1, 9], gated=[False, True])
def read_streams(g, width, streams, tokens, gated):
    x = g.random((width, streams, tokens))
    if gated:
        return g.dsv4_hc_pre_gated(x, g.random((width, streams, tokens), low=-6, high=6), 0.25)
    return g.dsv4_hc_pre(x, g.random((streams, tokens)))


@case(only="1.0", width=[7, 131], streams=[1, 4], tokens=[1, 9], mixed=[False, True])
def write_streams(g, width, streams, tokens, mixed):
    x, residual, post = g.random((width, tokens)), g.random((width, streams, tokens)), g.random((streams, tokens))
    return g.dsv4_hc_post(x, residual, post, g.random((streams, streams, tokens)) if mixed else None)
