"""Choosing keys, and attending to a choice of them."""

import numpy as np

from differential.cases.attention import attention_tolerance, random_mask
from differential.registry import EXACT, LONG_SINGLE, case


@case(LONG_SINGLE, only="1.0", kind=["f32", "f16", "q8_0"], queries=[1, 19], heads=[1, 5], mask_sequences=[1, 2])
def lightning_indexer(g, kind, queries, heads, mask_sequences):
    q, k = g.random((64, heads, queries, 2)), g.random((64, 1, 70, 2), kind)
    mask = random_mask(g, (70, queries, 1, mask_sequences), "f16")
    return g.lightning_indexer(q, k, g.random((heads, queries, 1, 2)), mask)


@case(EXACT, only="1.0", kind=["f16", "f32"], scores=[False, True], blocks=[False, True], extra=[False, True])
def top_k_mask(g, kind, scores, blocks, extra):
    choices = 12 if blocks else 40
    return g.top_k_mask(
        random_mask(g, (40, 3, 1, 1), kind),
        g.indices((5, 3, 1, 2), choices, distinct=True),
        random_mask(g, (choices, 3, 1, 2), "f32") if scores else None,
        g.indices((3, choices), 40) if blocks else None,
        g.indices((2, 3, 1, 2), 40) if extra else None,
    )


@case(attention_tolerance, only="1.0", kind=["f32", "f16", "q8_0"], queries=[1, 3, 70], keys=[5, 150])
def attention_over_rows(g, kind, queries, keys):
    """Three sequences share one cache, and the last has fewer keys than the others."""
    rows = g.rng.random((3, 200)).argsort()[:, :keys]
    rows[2, keys // 2 :] = -1
    mask = g.rng.uniform(-1, 1, (3, 1, queries, keys))
    mask[2, ..., keys // 2 :] = -np.inf
    q, k, v = g.random((64, queries, 6, 3)), g.random((64, 200, 2), kind), g.random((64, 200, 2), kind)
    result = g.flash_attn_ext_rows(q, k, v, g.tensor(mask, "f16"), g.tensor(rows, "i32"), 0.125, 0, 0)
    g.flash_attn_ext_set_n_kv_max(result, keys)
    return result
