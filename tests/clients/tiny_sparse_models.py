"""Tiny models of the families that need ggml 1.0: latent and sparse attention, and hyper-connections."""

from clients.tiny_models import EXPERTS, HEAD, HEADS, HIDDEN, TOKENS, WIDTH

RANK, ROTATED = 96, 32
# Few enough picks that a short prompt has keys to pass over, and enough heads that no two keys both score 0.
INDEX_HEADS, INDEX_HEAD, PICKS = 32, 128, 8
STREAMS = 4


def shared_and_routed_experts(model):
    model.settings["expert_shared_count"] = 1
    model.experts()
    model.matrix("ffn_gate_shexp", WIDTH, HIDDEN)
    model.matrix("ffn_up_shexp", WIDTH, HIDDEN)
    model.matrix("ffn_down_shexp", HIDDEN, WIDTH)


def low_rank_queries(model, head):
    model.settings |= {"attention.q_lora_rank": RANK, "attention.head_count_kv": 1, "rope.dimension_count": ROTATED}
    model.matrix("attn_q_a", WIDTH, RANK)
    model.norms("attn_q_a_norm", shape=(RANK,))
    model.matrix("attn_q_b", RANK, HEADS * head)


def indexer_settings(model):
    for name, value in {"head_count": INDEX_HEADS, "key_length": INDEX_HEAD, "top_k": PICKS}.items():
        model.settings[f"attention.indexer.{name}"] = value


def indexer_queries(model):
    indexer_settings(model)
    model.matrix("indexer.proj", WIDTH, INDEX_HEADS)
    model.matrix("indexer.attn_q_b", RANK, INDEX_HEADS * INDEX_HEAD)


def deepseek2(model, *, indexer=False):
    """Latent attention, whose keys are rotated from an offset."""
    model.settings |= {
        "leading_dense_block_count": 0,
        "expert_gating_func": 2,
        "attention.kv_lora_rank": RANK,
        "attention.key_length": RANK + ROTATED,
        "attention.value_length": RANK,
        "attention.key_length_mla": HEAD + ROTATED,
        "attention.value_length_mla": HEAD,
    }
    for _ in model.layers():
        model.norms("attn_norm", "ffn_norm")
        low_rank_queries(model, HEAD + ROTATED)
        model.matrix("attn_kv_a_mqa", WIDTH, RANK + ROTATED)
        model.norms("attn_kv_a_norm", shape=(RANK,))
        model.matrix("attn_k_b", HEAD, RANK, HEADS)
        model.matrix("attn_v_b", RANK, HEAD, HEADS)
        model.matrix("attn_output", HEADS * HEAD, WIDTH)
        shared_and_routed_experts(model)
        if indexer:
            indexer_queries(model)
            model.matrix("indexer.attn_k", WIDTH, INDEX_HEAD)
            model.norms("indexer.k_norm", shape=(INDEX_HEAD,), bias=True)
    model.head()


def deepseek32(model):
    """The same, over the keys that an indexer picks."""
    deepseek2(model, indexer=True)


def deepseek4(model):
    """Four streams of residual, clamped gates, and compressed keys, which in the second layer an indexer picks."""
    groups, ratios = 2, [128, 4]
    model.settings |= {
        "attention.key_length": HEAD,
        "attention.value_length": HEAD,
        "attention.sliding_window": 8,
        "attention.output_group_count": groups,
        "attention.output_lora_rank": RANK,
        "attention.compress_ratios": ratios,
        "attention.compress_rope_freq_base": 160000.0,
        "expert_gating_func": 4,
        "expert_weights_scale": 1.5,
        "expert_weights_norm": True,
        "swiglu_clamp_exp": 1.0,
        "hash_layer_count": 0,
        "hyper_connection.count": STREAMS,
        "hyper_connection.sinkhorn_iterations": 5,
        "hyper_connection.epsilon": 1e-6,
    }

    def compressor(name, size, ratio):
        overlapping = 2 * size if ratio == 4 else size
        model.matrix(f"{name}_kv", WIDTH, overlapping)
        model.matrix(f"{name}_gate", WIDTH, overlapping)
        model.matrix(f"{name}_ape", overlapping, ratio)
        model.norms(f"{name}_norm", shape=(size,))

    def stream_weights(name, count, scales):
        model.matrix(f"{name}_fn", STREAMS * WIDTH, count)
        model.tensor(f"{name}_base.weight", count)
        model.tensor(f"{name}_scale.weight", scales, mean=1)

    for layer in model.layers():
        model.norms("attn_norm", "ffn_norm")
        low_rank_queries(model, HEAD)
        model.matrix("attn_kv", WIDTH, HEAD)
        model.norms("attn_kv_a_norm", shape=(HEAD,))
        model.tensor("attn_sinks.weight", HEADS)
        model.matrix("attn_output_a", HEADS * HEAD // groups, RANK, groups)
        model.matrix("attn_output_b", groups * RANK, WIDTH)
        shared_and_routed_experts(model)
        model.tensor("exp_probs_b.bias", EXPERTS)
        for name in ["hc_attn", "hc_ffn"]:
            stream_weights(name, (2 + STREAMS) * STREAMS, 3)
        compressor("attn_compressor", HEAD, ratios[layer])
        if layer == 1:
            indexer_queries(model)
            compressor("indexer_compressor", INDEX_HEAD, ratios[layer])
    stream_weights("output_hc", STREAMS, 1)
    model.head()


def qwen4exp(model):
    """Gated streams around a delta net, and around attention to picked blocks of keys."""
    rank = 8
    model.settings |= {
        "hyper_connection.count": STREAMS,
        "hyper_connection.low_rank": rank,
        "attention.compress_ratios": [4, 4],
    }

    def stream_gate(name):
        model.norms(f"{name}_norm", shape=(WIDTH, STREAMS))
        model.matrix(f"{name}_down", STREAMS * WIDTH, rank)
        model.matrix(f"{name}_up", rank, STREAMS * WIDTH)

    for layer in model.layers():
        model.delta_net_or_attention(layer)
        shared_and_routed_experts(model)
        model.matrix("ffn_gate_inp_shexp", WIDTH)
        for name in ["hc_attn", "hc_ffn"]:
            stream_gate(name)
            model.matrix(f"{name}_inject", STREAMS * WIDTH, STREAMS)
        if layer == 1:
            indexer_settings(model)
            model.matrix("indexer.q_proj", WIDTH, INDEX_HEADS * INDEX_HEAD)
            model.matrix("indexer.k_proj", WIDTH, INDEX_HEAD)
            model.norms("indexer.q_norm", "indexer.k_norm", shape=(INDEX_HEAD,))
    stream_gate("output_hc")
    model.matrix("output", WIDTH, len(TOKENS))


SPARSE_BUILDERS = {build.__name__: build for build in [deepseek2, deepseek32, deepseek4, qwen4exp]}
