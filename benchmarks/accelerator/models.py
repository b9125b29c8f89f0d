"""Two ImageNet models in training mode. Each takes the layer that jaxreg would replace."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

Conv = functools.partial(nn.Conv, dtype=jnp.bfloat16)
Dense = functools.partial(nn.Dense, dtype=jnp.bfloat16)
LayerNorm = functools.partial(nn.LayerNorm, dtype=jnp.bfloat16)


class ResNet50(nn.Module):
    batch_norm: Callable

    @nn.compact
    def __call__(self, x):
        def unit(x, width, side, stride=1):
            x = Conv(width, (side, side), stride, use_bias=False)(x)
            return self.batch_norm(use_running_average=False, momentum=0.9, dtype=x.dtype)(x)

        x = nn.max_pool(nn.relu(unit(x, 64, 7, 2)), (3, 3), (2, 2), "SAME")
        for width, depth in ((64, 3), (128, 4), (256, 6), (512, 3)):
            for block in range(depth):
                stride = 2 if block == 0 and width > 64 else 1
                y = nn.relu(unit(nn.relu(unit(x, width, 1)), width, 3, stride))
                shortcut = x if block else unit(x, 4 * width, 1, stride)
                x = nn.relu(shortcut + unit(y, 4 * width, 1))
        return Dense(1000)(x.mean((1, 2)))


class DeiTSmall(nn.Module):
    drop_path: Callable

    @nn.compact
    def __call__(self, images):
        width, start = 384, nn.initializers.normal(0.02)
        x = Conv(width, (16, 16), 16)(images).reshape(len(images), -1, width)
        token = self.param("cls_token", start, (1, 1, width))
        x = jnp.concatenate([token.astype(x.dtype).repeat(len(x), 0), x], 1)
        x += self.param("pos_embed", start, (1, *x.shape[1:])).astype(x.dtype)
        for rate in np.linspace(0, 0.1, 12).tolist():
            drop = self.drop_path(rate, deterministic=False)
            x += drop(nn.MultiHeadAttention(6, dtype=x.dtype)(LayerNorm()(x)))
            x += drop(Dense(width)(nn.gelu(Dense(4 * width)(LayerNorm()(x)))))
        return Dense(1000)(LayerNorm()(x[:, 0]))
