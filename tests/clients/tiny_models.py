"""Two-layer models with random F32 weights, one for each family of graphs that llama.cpp builds."""

import string

import numpy as np

import gguf

WIDTH, HIDDEN, LAYERS = 256, 256, 2
HEADS, KV_HEADS, HEAD = 4, 2, 64
EXPERTS, EXPERTS_USED = 4, 2
CONV, INNER, STATE = 4, 2 * WIDTH, 16
CONTEXT = 512

# Each character is a token.
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *string.ascii_letters]


class Model:
    """Shapes are given in ggml's order, fastest axis first."""

    depth, heads, kv_heads, hidden = LAYERS, HEADS, KV_HEADS, HIDDEN
    # The size of a head, and the counts of key and value heads.
    delta_net = 32, 2, 4

    def __init__(self, architecture, path):
        self.writer = gguf.GGUFWriter(path, architecture)
        self.random = np.random.default_rng(1)
        self.prefix = ""
        self.settings = {
            "context_length": CONTEXT,
            "embedding_length": WIDTH,
            "feed_forward_length": self.hidden,
            "block_count": self.depth,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.kv_heads,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "attention.layer_norm_epsilon": 1e-5,
        }
        self.matrix("token_embd", WIDTH, len(TOKENS))

    def layers(self):
        for layer in range(self.depth):
            self.prefix = f"blk.{layer}."
            yield layer
        self.prefix = ""

    def tensor(self, name, *shape, mean=0.0, spread=0.2):
        self.writer.add_tensor(self.prefix + name, self.random.normal(mean, spread, shape[::-1]).astype(np.float32))

    def matrix(self, name, *shape, bias=False):
        self.tensor(f"{name}.weight", *shape, spread=shape[0] ** -0.5)
        if bias:
            self.tensor(f"{name}.bias", *shape[1:])

    def norms(self, *names, shape=(WIDTH,), bias=False):
        for name in names:
            self.tensor(f"{name}.weight", *shape, mean=1)
            if bias:
                self.tensor(f"{name}.bias", *shape)

    def attention(self, *, bias=False, gated=False, head_norms=False):
        self.matrix("attn_q", WIDTH, self.heads * HEAD * (2 if gated else 1), bias=bias)
        self.matrix("attn_k", WIDTH, self.kv_heads * HEAD, bias=bias)
        self.matrix("attn_v", WIDTH, self.kv_heads * HEAD, bias=bias)
        self.matrix("attn_output", self.heads * HEAD, WIDTH, bias=bias)
        if head_norms:
            self.norms("attn_q_norm", "attn_k_norm", shape=(HEAD,))

    def feed_forward(self, *, gated=True, bias=False):
        for name in ["ffn_gate", "ffn_up"] if gated else ["ffn_up"]:
            self.matrix(name, WIDTH, self.hidden, bias=bias)
        self.matrix("ffn_down", self.hidden, WIDTH, bias=bias)

    def experts(self, *, bias=False):
        self.settings |= {
            "expert_count": EXPERTS,
            "expert_used_count": EXPERTS_USED,
            "expert_feed_forward_length": self.hidden,
        }
        self.matrix("ffn_gate_inp", WIDTH, EXPERTS, bias=bias)
        for name in ["ffn_gate_exps", "ffn_up_exps"]:
            self.matrix(name, WIDTH, self.hidden, EXPERTS, bias=bias)
        self.matrix("ffn_down_exps", self.hidden, WIDTH, EXPERTS, bias=bias)

    def state_space(self, *, rank, groups=None, inner=INNER, state=STATE):
        self.settings |= {"ssm.conv_kernel": CONV, "ssm.inner_size": inner, "ssm.state_size": state}
        self.settings |= {"ssm.time_step_rank": rank} | ({"ssm.group_count": groups} if groups else {})
        self.matrix("ssm_out", inner, WIDTH)

    def decay(self, *shape):
        self.tensor("ssm_a", *shape, mean=-0.5, spread=0.1)

    def mamba(self):
        rank = 8
        self.state_space(rank=rank)
        self.matrix("ssm_in", WIDTH, 2 * INNER)
        self.matrix("ssm_conv1d", CONV, INNER, bias=True)
        self.matrix("ssm_x", INNER, rank + 2 * STATE)
        self.matrix("ssm_dt", rank, INNER, bias=True)
        self.decay(STATE, INNER)
        self.tensor("ssm_d", INNER)
        return rank

    def delta_net_or_attention(self, layer):
        size, key_heads, value_heads = self.delta_net
        values = size * value_heads
        convolved = 2 * size * key_heads + values
        self.settings |= {
            "full_attention_interval": 2,
            "rope.dimension_count": 32,
            "rope.dimension_sections": [6, 5, 5, 0],
        }
        if layer % 2 == 1:
            self.attention(gated=True, head_norms=True)
            return
        self.state_space(rank=value_heads, groups=key_heads, inner=values, state=size)
        self.matrix("attn_qkv", WIDTH, convolved)
        self.matrix("attn_gate", WIDTH, values)
        self.matrix("ssm_conv1d", CONV, convolved)
        self.matrix("ssm_alpha", WIDTH, value_heads)
        self.matrix("ssm_beta", WIDTH, value_heads)
        self.tensor("ssm_dt.bias", value_heads)
        self.decay(value_heads)
        self.norms("ssm_norm", shape=(size,))

    def head(self, *, bias=False):
        self.norms("output_norm", bias=bias)
        self.matrix("output", WIDTH, len(TOKENS))

    def write(self):
        writer = self.writer
        for key, value in self.settings.items():
            add = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
            add[type(value)](f"{writer.arch}.{key}", value)
        kind = gguf.TokenType
        kinds = [kind.UNKNOWN, kind.CONTROL, kind.CONTROL] + [kind.BYTE] * 256
        writer.add_tokenizer_model("llama")
        writer.add_token_list(TOKENS)
        writer.add_token_types(kinds + [kind.NORMAL] * (len(TOKENS) - len(kinds)))
        writer.add_token_type_count(2)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


class WideModel(Model):
    """With enough of everything for llama.cpp to give each of four devices a share."""

    depth, heads, kv_heads, hidden = 4, 8, 4, 512
    delta_net = 128, 4, 8

    def __init__(self, architecture, path):
        super().__init__(architecture, path)
        self.settings |= {"attention.key_length": HEAD, "attention.value_length": HEAD, "rope.dimension_count": HEAD}


def llama(model):
    for _ in model.layers():
        model.norms("attn_norm", "ffn_norm")
        model.attention()
        model.feed_forward()
    model.head()


def bloom(model):
    """Dense, with ALiBi, layer norms and a joined QKV matrix."""
    model.norms("token_embd_norm", bias=True)
    for _ in model.layers():
        model.norms("attn_norm", "ffn_norm", bias=True)
        model.matrix("attn_qkv", WIDTH, (HEADS + 2 * KV_HEADS) * HEAD, bias=True)
        model.matrix("attn_output", WIDTH, WIDTH, bias=True)
        model.feed_forward(gated=False, bias=True)
    model.head(bias=True)


def gemma2(model):
    """A sliding window in every other layer, and soft-capping."""
    model.settings |= {"attention.sliding_window": 8, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0}
    for _ in model.layers():
        model.norms("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
        model.attention()
        model.feed_forward()
    model.norms("output_norm")


def qwen3moe(model):
    for _ in model.layers():
        model.norms("attn_norm", "ffn_norm")
        model.attention(head_norms=True)
        model.experts()
    model.head()


def gpt_oss(model):
    """Experts with biases, attention sinks and a sliding window."""
    model.settings["attention.sliding_window"] = 8
    for _ in model.layers():
        model.norms("attn_norm", "post_attention_norm")
        model.attention(bias=True)
        model.tensor("attn_sinks.weight", model.heads, spread=1)
        model.experts(bias=True)
    model.head()


def mamba(model):
    for _ in model.layers():
        model.norms("attn_norm")
        model.mamba()
    model.head()


def mamba2(model):
    heads, groups = HEADS, 2
    convolved = INNER + 2 * groups * STATE
    for _ in model.layers():
        model.norms("attn_norm")
        model.state_space(rank=heads, groups=groups)
        model.matrix("ssm_in", WIDTH, INNER + convolved + heads)
        model.matrix("ssm_conv1d", CONV, convolved, bias=True)
        model.tensor("ssm_dt.bias", heads)
        model.decay(1, heads)
        model.tensor("ssm_d", 1, heads)
        model.norms("ssm_norm", shape=(INNER // groups, groups))
    model.head()


def rwkv7(model):
    rank = 96
    model.settings |= {"wkv.head_size": HEAD, "attention.head_count": 0, "attention.head_count_kv": 0}
    for kind in ["decay", "iclr", "value_residual_mix", "gate"]:
        model.settings[f"attention.{kind}_lora_rank"] = rank
    model.norms("token_embd_norm", bias=True)
    for _ in model.layers():
        model.norms("attn_norm", "attn_norm_2", "time_mix_ln", bias=True)
        for name in "wavg":
            model.matrix(f"time_mix_{name}1", WIDTH, rank)
            model.matrix(f"time_mix_{name}2", rank, WIDTH)
        for name in ["w0", "a0", "v0", "k_k", "k_a", "r_k"]:
            model.tensor(f"time_mix_{name}.weight", WIDTH)
        for name in ["key", "value", "receptance", "output"]:
            model.matrix(f"time_mix_{name}", WIDTH, WIDTH)
        model.tensor("time_mix_lerp_fused.weight", WIDTH, 1, 1, 6, mean=0.5)
        model.tensor("channel_mix_lerp_k.weight", WIDTH, mean=0.5)
        model.matrix("channel_mix_key", WIDTH, model.hidden)
        model.matrix("channel_mix_value", model.hidden, WIDTH)
    model.head(bias=True)


def jamba(model):
    """A Mamba layer, then one of attention and experts."""
    model.settings["attention.head_count_kv"] = [0, KV_HEADS]
    for layer in model.layers():
        model.norms("attn_norm", "ffn_norm")
        if layer == 0:
            model.norms("ssm_dt_norm", shape=(model.mamba(),))
            model.norms("ssm_b_norm", "ssm_c_norm", shape=(STATE,))
            model.feed_forward()
        else:
            model.attention()
            model.experts()
    model.head()


def qwen35(model):
    """A gated delta-net layer, then gated attention with interleaved M-RoPE."""
    for layer in model.layers():
        model.norms("attn_norm", "post_attention_norm")
        model.feed_forward()
        model.delta_net_or_attention(layer)
    model.head()


def bert(model):
    model.settings |= {"attention.causal": False, "pooling_type": int(gguf.PoolingType.MEAN)}
    model.matrix("token_types", WIDTH, 2)
    model.matrix("position_embd", WIDTH, CONTEXT)
    model.norms("token_embd_norm", bias=True)
    for _ in model.layers():
        model.norms("attn_output_norm", "layer_output_norm", bias=True)
        model.attention(bias=True)
        model.feed_forward(gated=False, bias=True)


BUILDERS = {
    build.__name__.replace("_", "-"): build
    for build in [llama, bloom, gemma2, qwen3moe, gpt_oss, mamba, mamba2, rwkv7, jamba, qwen35, bert]
}


def write_model(architecture, path, builders=BUILDERS, sizes=Model):
    model = sizes(architecture, path)
    builders[architecture](model)
    model.write()
    return path
