"""The networks. Each takes `knobs`, a dict of traced strengths in which 0 means off."""

import itertools
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxreg
from jaxreg import linen as reg


def when(knobs, name, f, x):
    """`f(x, strength)` if that knob is on. One compiled program then serves many arms."""
    if name not in knobs:
        return x
    return jax.lax.cond(knobs[name] > 0, f, lambda x, _: x, x, knobs[name])


class Conv(nn.Module):
    """A padded convolution as one matmul of patches, as XLA's own is slow in a scan on a CPU."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x):
        sides, margin = x.shape[1:-1], (self.size - 1) // 2
        x = jnp.pad(x, [(0, 0), *[(margin, margin)] * len(sides), (0, 0)])
        windows = [
            [slice(start, start + side, self.stride) for start in range(self.size)]
            for side in sides
        ]
        patches = jnp.concatenate([x[:, *at] for at in itertools.product(*windows)], -1)
        rows = nn.Dense(self.features)(patches.reshape(-1, patches.shape[-1]))
        return rows.reshape(*patches.shape[:-1], -1)


NOISES = {
    "dropout": jaxreg.dropout,
    "mc_dropout": jaxreg.dropout,
    "gaussian_dropout": jaxreg.gaussian_dropout,
    "spatial_dropout": jaxreg.spatial_dropout,
    "variational_dropout": jaxreg.variational_dropout,
    "drop_block": partial(jaxreg.drop_block, block_size=3),
    "drop_path": jaxreg.drop_path,
}
DENSE_NOISES = "dropout", "gaussian_dropout", "mc_dropout"


class Network(nn.Module):
    width: int
    norm: str = "none"

    def normalize(self, x, train):
        if self.norm == "batch":
            return reg.BatchNorm(use_running_average=not train, momentum=0.95)(x)
        return reg.GroupNorm(4)(x) if self.norm == "group" else x

    def noise(self, x, knobs, *names):
        for name in names:
            if name in knobs:
                x = when(knobs, name, partial(NOISES[name], self.make_rng("dropout")), x)
        return x


class MLP(Network):
    @nn.compact
    def __call__(self, x, knobs, train):
        def standout(key, x, alpha):
            return jaxreg.standout(key, x, x, alpha=alpha, deterministic=not train)

        x = x[..., 0]
        for _ in range(3):
            x = self.normalize(nn.Dense(self.width)(x), train)
            x = nn.relu(when(knobs, "standout", partial(standout, self.make_rng("dropout")), x))
            x = self.noise(x, knobs, *DENSE_NOISES)
        return nn.Dense(10)(x)


class CNN(Network):
    """Three strided convolutions, then the maximum over positions."""

    @nn.compact
    def __call__(self, x, knobs, train):
        for layer, size in enumerate((5, 3, 3)):
            x = nn.relu(self.normalize(Conv(self.width, size, 2)(x), train))
            if layer == 1:
                x = self.noise(x, knobs, "spatial_dropout", "drop_block")
        x = self.noise(x.max(1), knobs, *DENSE_NOISES)
        return nn.Dense(10)(x)


class GRU(Network):
    """One GRU layer that reads two samples a step, then the maximum over time."""

    @nn.compact
    def __call__(self, x, knobs, train):
        # The input's share of the gates is one matmul outside the loop.
        inputs = nn.Dense(3 * self.width)(x.reshape(len(x), -1, 2).swapaxes(0, 1))
        kernel = self.param("kernel", nn.initializers.orthogonal(), (self.width, 3 * self.width))
        start = jnp.zeros((len(x), self.width))
        mask = self.noise(jnp.ones_like(start)[:, None], knobs, "variational_dropout")[:, 0]

        def step(state, inputs):
            reset, keep, new = jnp.split(inputs, 3, -1)
            h_reset, h_keep, h_new = jnp.split((state * mask) @ kernel, 3, -1)
            keep = nn.sigmoid(keep + h_keep)
            new = jnp.tanh(new + nn.sigmoid(reset + h_reset) * h_new)
            state = keep * state + (1 - keep) * new
            return state, state

        x = self.normalize(jax.lax.scan(step, start, inputs)[1].max(0), train)
        return nn.Dense(10)(self.noise(x, knobs, *DENSE_NOISES))


class ResNet(Network):
    """A strided stem, then one residual block at 7 x 7 and one at 4 x 4."""

    @nn.compact
    def __call__(self, x, knobs, train):
        def layer(x, features, size=3, stride=1):
            return self.normalize(Conv(features, size, stride)(x), train)

        x = nn.relu(layer(x, self.width // 2, 5, 2))
        for features in (self.width, 2 * self.width):
            x = nn.relu(layer(x, features, stride=2))
            branch = layer(nn.relu(layer(x, features)), features)
            x = nn.relu(x + self.noise(branch, knobs, "drop_path"))
        return nn.Dense(10)(self.noise(x.reshape(len(x), -1), knobs, "dropout"))
