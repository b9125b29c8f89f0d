"""The networks. Each is called with its inputs, the `knobs` in use, and whether it is training."""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jaxreg
from jaxreg import linen as reg


class Network(nn.Module):
    widths: tuple[int, ...]

    def batch_norm(self, x, train):
        return reg.BatchNorm(use_running_average=not train, momentum=0.9)(x)

    def dropout(self, x, knobs, train):
        if train and "dropout" in knobs:
            return jaxreg.dropout(self.make_rng("dropout"), x, knobs["dropout"])
        return x


def max_pool(x):
    """2 x 2 pooling by a reshape, whose gradient is faster on a CPU than that of `nn.max_pool`."""
    batch, side, channels = len(x), x.shape[1] // 2, x.shape[3]
    return x[:, : 2 * side, : 2 * side].reshape(batch, side, 2, side, 2, channels).max((2, 4))


class ImageCNN(Network):
    """For each width, a 3 x 3 convolution, pooling and batch norm. Then one dense layer."""

    @nn.compact
    def __call__(self, x, knobs, train):
        x = (x - 0.29) / 0.35  # Fashion-MNIST's mean and standard deviation.
        for width in self.widths:
            x = max_pool(nn.Conv(width, (3, 3), use_bias=False)(x))
            x = nn.relu(self.batch_norm(x, train))
        x = self.dropout(x.reshape(len(x), -1), knobs, train)
        return nn.Dense(10, kernel_init=nn.initializers.zeros)(x)


class SignalCNN(Network):
    """Circular convolutions with batch norm, then the maximum over positions."""

    @nn.compact
    def __call__(self, x, knobs, train):
        for layer, width in enumerate(self.widths):
            size, stride = 5 if layer == 0 else 3, 2 if layer == 1 else 1
            x = nn.Conv(width, (size,), stride, padding="CIRCULAR", use_bias=False)(x)
            x = nn.relu(self.batch_norm(x, train))
        return nn.Dense(10)(self.dropout(x.max(1), knobs, train))


class GRU(Network):
    """One GRU layer, the maximum over time, and batch norm."""

    @nn.compact
    def __call__(self, x, knobs, train):
        [width] = self.widths
        # A digit may wrap around the signal's end, so the start is read a second time.
        x = jnp.concatenate([x, x[:, :10]], 1)
        # The input's share of the gates is one matmul outside the loop.
        inputs = nn.Dense(3 * width)(x.swapaxes(0, 1))
        kernel = self.param("kernel", nn.initializers.orthogonal(), (width, 3 * width))

        def step(state, inputs):
            reset, keep, new = jnp.split(inputs, 3, -1)
            h_reset, h_keep, h_new = jnp.split(state @ kernel, 3, -1)
            keep = nn.sigmoid(keep + h_keep)
            new = jnp.tanh(new + nn.sigmoid(reset + h_reset) * h_new)
            state = keep * state + (1 - keep) * new
            return state, state

        x = jax.lax.scan(step, jnp.zeros((len(x), width)), inputs)[1].max(0)
        return nn.Dense(10)(self.dropout(self.batch_norm(x, train), knobs, train))


class MLP(Network):
    """The one network here that has no batch norm unless `knobs` asks for it."""

    @nn.compact
    def __call__(self, x, knobs, train):
        x = x.reshape(len(x), -1)
        for width in self.widths:
            x = nn.Dense(width)(x)
            x = self.batch_norm(x, train) if "batch_norm" in knobs else x
            x = self.dropout(nn.relu(x), knobs, train)
        return nn.Dense(10)(x)
