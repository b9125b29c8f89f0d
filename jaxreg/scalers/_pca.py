"""Principal component analysis."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg.scalers import _sample


class PCA(NamedTuple):
    """A projection onto the leading principal components.

    Attributes:
        mean: The mean row, `[features]`.
        components: Orthonormal rows, `[n, features]`, each with its largest entry positive.
        explained_variance: The unbiased variance along each component, in falling order.
        explained_variance_ratio: Its share of the total variance.
        scale: What the projections are divided by: 1, or their standard deviation if whitened.
    """

    mean: Array
    components: Array
    explained_variance: Array
    explained_variance_ratio: Array
    scale: Array

    def transform(self, x: ArrayLike) -> Array:
        """`(x - mean) @ components.T / scale`."""

        def project(x: Array) -> Array:
            return jnp.matmul(x - self.mean, self.components.T, precision="highest") / self.scale

        return _sample.apply("x", x, self.mean, project)

    def inverse(self, y: ArrayLike) -> Array:
        """The point of the components' span that `transform` maps to `y`."""

        def rebuild(y: Array) -> Array:
            return jnp.matmul(y * self.scale, self.components, precision="highest") + self.mean

        return _sample.apply("y", y, self.scale, rebuild)


@jax.named_scope("fit_pca")
def fit_pca(x: ArrayLike, n: int, *, weights: ArrayLike | None = None, whiten: bool = False) -> PCA:
    """Fits `n` principal components, as scikit-learn's `PCA` does, signs included.

    Args:
        x: The training data, `[rows, features]`.
        n: The number of components to keep.
        weights: One for each row. Only their ratios matter, and a row of weight 0 has no effect.
        whiten: Whether to scale the projections to variance 1. One without variance is not scaled.

    >>> import jaxreg
    >>> pca = jaxreg.fit_pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], 1)
    >>> print(pca.components.round(3), pca.transform([[6.0, 8.0]]).round(3))
    [[0.6 0.8]] [[5.]]
    """
    sample = _sample.read(x, weights, 0, skip_nan=False)
    shape = sample.values.shape
    if len(shape) != 2:
        raise ValueError(
            f"x must have shape [rows, features], got {shape}. Flatten it: x.reshape(len(x), -1)."
        )
    if (n := checks.integer("n", n)) > min(shape):
        raise ValueError(f"n must be at most {min(shape)} for x of shape {shape}, got {n}.")

    mean = sample.centre()
    shares = sample.weights[:, :1] / sample.weights[:, :1].sum()
    centred = (sample.values - mean) * jnp.sqrt(shares)
    if any((sharding := jax.typeof(centred).sharding).spec):
        # JAX factorizes only a matrix that is whole on each device.
        centred = jax.sharding.reshard(centred, sharding.update(spec=jax.P()))
    # Not the covariance matrix: it squares the condition number, and loses the small components.
    factor = jnp.linalg.qr(centred, mode="r") if shape[0] > shape[1] else centred
    _, singular, axes = jnp.linalg.svd(factor, full_matrices=False)

    components = axes[:n]
    largest = jnp.take_along_axis(components, jnp.abs(components).argmax(1, keepdims=True), 1)
    unbiased = 1 - (shares**2).sum()
    variances = singular**2 / jnp.where(unbiased > 0, unbiased, 1)
    total = variances.sum()
    varies = singular[:n] > 8 * jnp.finfo(singular.dtype).eps * singular[0]
    return PCA(
        mean[0],
        components * jnp.sign(largest),
        variances[:n],
        variances[:n] / jnp.where(total > 0, total, 1),
        jnp.sqrt(jnp.where(varies & checks.flag("whiten", whiten), variances[:n], 1)),
    )
