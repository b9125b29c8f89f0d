"""Parameter trees with the names and shapes that real libraries give them.

Each line is a path, a shape and the axes that index the units. `-` marks a leaf that is not a
weight, and `?` a weight whose units the tree does not show. `test_trees.py` checks the Flax and
Equinox tables against those libraries, and `benchmarks/parameter_trees.py` checks the others.
"""

from typing import NamedTuple

TABLES = {
    "linen": """
        Embed_0/embedding 11,8 1
        Conv_0/kernel 3,3,4,6 3
        BatchNorm_0/scale 6 -
        BatchNorm_0/bias 6 -
        ConvTranspose_0/kernel 3,3,6,6 3
        ConvTranspose_0/bias 6 -
        RMSNorm_0/scale 8 -
        attention/query/kernel 8,2,4 1,2
        attention/query/bias 2,4 -
        attention/key/kernel 8,2,4 1,2
        attention/key/bias 2,4 -
        attention/value/kernel 8,2,4 1,2
        attention/value/bias 2,4 -
        attention/out/kernel 2,4,8 2
        attention/out/bias 8 -
        Dense_0/kernel 8,8 1
        Dense_1/kernel 8,1 1
        Dense_1/bias 1 -
    """,
    "nnx": """
        norm/scale 8 -
        tracked/scale 8 -
        tracked/bias 8 -
        tracked/mean 8 -
        tracked/var 8 -
        up/kernel 8,6 1
        up/bias 6 -
        up/lora/lora_a 8,2 1
        up/lora/lora_b 2,6 1
        cell/dense_i/kernel 3,12 1
        cell/dense_i/bias 12 -
        cell/dense_h/kernel 4,12 1
        heads/kernel 8,2,4 ?
    """,
    "equinox": """
        first/weight 2,3,3 -
        first/bias 2,3,3 -
        second/weight 2,4 -
        conv/weight 4,4,3,3 0
        conv/bias 4,1,1 -
        square/weight 8,8 0
        square/bias 8 -
        plain/weight 6,8 0
        table/weight 11,8 1
        cell/weight_ih 12,3 0
        cell/weight_hh 12,4 0
        cell/bias 12 -
        cell/bias_n 4 -
    """,
    "haiku": """
        embed/embeddings 11,8 1
        rms_norm/scale 8 -
        linear/w 8,8 1
        linear/b 8 -
        batch_norm/scale 1,1,1,4 -
        batch_norm/offset 1,1,1,4 -
        conv2_d/w 3,3,6,7 3
        conv2_d/b 7,1,1 -
        conv2_d_transpose/w 3,3,4,4 2
        conv2_d_transpose/b 4 -
        gru/w_i 8,12 1
        gru/w_h 4,12 1
        gru/b 12 -
    """,
    "keras": """
        multi_head_attention/query/kernel 8,2,4 1,2
        multi_head_attention/query/bias 2,4 -
        multi_head_attention/attention_output/kernel 2,4,8 2
        multi_head_attention/attention_output/bias 8 -
        rms_normalization/scale 8 -
        batch_normalization/gamma 8 -
        batch_normalization/beta 8 -
        batch_normalization/moving_mean 8 -
        batch_normalization/moving_variance 8 -
        conv2d_transpose/kernel 3,3,7,4 2
        conv2d_transpose/bias 7 -
        depthwise_conv2d/kernel 3,3,4,2 2,3
        depthwise_conv2d/bias 8 -
        gru/gru_cell/kernel 8,12 1
        gru/gru_cell/recurrent_kernel 4,12 1
        gru/gru_cell/bias 2,12 -
        dense/kernel 8,8 1
        dense/bias 8 -
        dense/lora_kernel_a 8,2 1
        dense/lora_kernel_b 2,8 1
        p_re_lu/alpha 3,8 -
    """,
    "torch": """
        block.self_attn.in_proj_weight 24,8 0
        block.self_attn.in_proj_bias 24 -
        block.self_attn.out_proj.weight 8,8 0
        block.self_attn.out_proj.bias 8 -
        block.norm1.weight 8 -
        block.norm1.bias 8 -
        lstm.weight_ih_l0 16,3 0
        lstm.bias_ih_l0 16 -
        conv.weight 6,4,3,3 0
        up.weight 4,6,3,3 1
        up.bias 6 -
        tracked.weight 6 -
        tracked.bias 6 -
        tracked.running_mean 6 -
        tracked.running_var 6 -
        gain.weight 8 -
    """,
    "gpt2": """
        wte.weight 11,8 1
        h.0.ln_1.weight 8 -
        h.0.ln_1.bias 8 -
        h.0.attn.c_attn.weight 8,24 1
        h.0.attn.c_attn.bias 24 -
        h.0.attn.c_proj.weight 8,8 1
        h.0.attn.c_proj.bias 8 -
        h.0.mlp.c_proj.weight 32,8 1
        h.0.mlp.c_proj.bias 8 -
        ln_f.weight 8 -
    """,
    "llama": """
        model.embed_tokens.weight 11,8 1
        model.layers.0.self_attn.q_proj.weight 8,8 0
        model.layers.0.mlp.down_proj.weight 8,12 0
        model.layers.0.input_layernorm.weight 8 -
        model.layers.0.post_attention_layernorm.weight 8 -
        model.norm.weight 8 -
        lm_head.weight 11,8 0
    """,
}


class Entry(NamedTuple):
    shape: tuple[int, ...]
    is_weight: bool
    units: tuple[int, ...] | None

    def stacked(self, layers):
        units = self.units and (0, *(axis + 1 for axis in self.units))
        return Entry((layers, *self.shape), self.is_weight, units)


def table(name):
    def numbers(text):
        return None if text in "-?" else tuple(map(int, text.split(",")))

    lines = (line.split() for line in TABLES[name].strip().splitlines())
    return {
        path: Entry(numbers(shape), units != "-", numbers(units)) for path, shape, units in lines
    }
