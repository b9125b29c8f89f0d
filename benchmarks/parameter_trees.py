"""Checks the tables of tests/contracts/trees.py against Haiku, Keras, PyTorch and Transformers.

The tests do not depend on those libraries. Run `python -m benchmarks.parameter_trees` with them.
"""

import haiku as hk
import jax
import jax.numpy as jnp
import keras
import torch
import transformers

from jaxreg._core import leaves
from tests.contracts.trees import table


def haiku():
    def forward(x, images):
        hk.Embed(11, 8)(jnp.zeros(2, int))
        hk.GRU(4)(hk.Linear(8)(hk.RMSNorm(-1)(x)), jnp.zeros((1, 4)))
        hk.Conv2DTranspose(4, 3)(hk.BatchNorm(True, True, 0.9)(images, True))
        hk.Conv2D(7, 3, data_format="NCHW")(images)

    inputs = jax.random.key(0), jnp.ones((1, 8)), jnp.ones((1, 6, 6, 4))
    return dict(leaves.flatten(jax.eval_shape(hk.transform_with_state(forward).init, *inputs)[0]))


def in_keras():
    sequence, images = (1, 3, 8), (1, 6, 6, 4)
    layers = {
        keras.layers.MultiHeadAttention(2, 4): (sequence, sequence),
        keras.layers.RMSNormalization(): (sequence,),
        keras.layers.BatchNormalization(): (sequence,),
        keras.layers.Conv2DTranspose(7, 3): (images,),
        keras.layers.DepthwiseConv2D(3, depth_multiplier=2): (images,),
        keras.layers.GRU(4): (sequence,),
        keras.layers.Dense(8, lora_rank=2): (sequence,),
        keras.layers.PReLU(): (sequence,),
    }
    for layer, shapes in layers.items():
        layer.build(*shapes)
    return {weight.path: weight for layer in layers for weight in layer.weights}


def in_torch():
    layers = {
        "block": torch.nn.TransformerEncoderLayer(8, 2, 12),
        "lstm": torch.nn.LSTM(3, 4),
        "conv": torch.nn.Conv2d(4, 6, 3, bias=False),
        "up": torch.nn.ConvTranspose2d(4, 6, 3),
        "tracked": torch.nn.BatchNorm2d(6),
        "gain": torch.nn.RMSNorm(8),
    }
    return torch.nn.ModuleDict(layers).state_dict()


def gpt2():
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=11)
    return transformers.GPT2Model(config).state_dict()


def llama():
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "vocab_size": 11}
    config = transformers.LlamaConfig(num_hidden_layers=1, **sizes)
    return transformers.LlamaForCausalLM(config).state_dict()


if __name__ == "__main__":
    builders = {"haiku": haiku, "keras": in_keras, "torch": in_torch, "gpt2": gpt2, "llama": llama}
    for name, build in builders.items():
        real = build()
        for path, entry in table(name).items():
            assert tuple(real[path].shape) == entry.shape, (name, path, real[path].shape)
        print(f"{name}: {len(table(name))} leaves agree")
