"""Principal component analysis."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, sharding
from jaxreg.scalers import _fitted, _sample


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

    columns = None
    remainder = None

    def transform(self, x: ArrayLike) -> Array:
        """`(x - mean) @ components.T / scale`."""
        return _fitted.transform(_projected, self, x)

    def inverse(self, y: ArrayLike) -> Array:
        """The point of the components' span that `transform` maps to `y`."""
        return _fitted.inverse(_restored, self, y, self.scale, None)


def _projected(pca: PCA, deviation: Array) -> Array:
    return jnp.matmul(deviation, pca.components.T, precision="highest") / pca.scale


def _restored(pca: PCA, y: Array) -> Array:
    return jnp.matmul(y * pca.scale, pca.components, precision="highest")


@jax.named_scope("fit_pca")
def fit_pca(x: ArrayLike, n: int, *, weights: ArrayLike | None = None, whiten: bool = False) -> PCA:
    """Fits `n` principal components, as scikit-learn's `PCA` does, signs included.

    Args:
        x: The training data, `[rows, features]`.
        n: The number of components to keep.
        weights: One for each row. Only their ratios matter, and a row of weight 0 has no effect.
        whiten: Whether to scale the projections to variance 1. One without variance is not scaled.

    Returns:
        The scaler, whose `transform` is `(x - mean) @ components.T / scale`.

    >>> import jaxreg
    >>> pca = jaxreg.fit_pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], 1)
    >>> print(pca.components.round(3), pca.transform([[6.0, 8.0]]).round(3))
    [[0.6 0.8]] [[5.]]
    """
    options = checks.integer("n", n), checks.boolean("whiten", whiten)
    return _sample.fit(_statistics, x, weights, 0, options=options, skip_nan=False)


def _statistics(sample: _sample.Sample, n: int, whiten: bool) -> PCA:
    shape = sample.values.shape
    if len(shape) != 2:
        raise ValueError(
            f"x must have shape [rows, features], got {shape}. Flatten it: x.reshape(len(x), -1)."
        )
    if n > min(shape):
        raise ValueError(f"n must be at most {min(shape)} for x of shape {shape}, got {n}.")

    rough = sample.mean(sample.values)
    mean = rough + sample.mean(sample.values - rough)
    shares = sample.weights / sample.weights.sum()
    # The root has no derivative at 0.
    roots = jnp.where(shares > 0, jnp.sqrt(jnp.where(shares > 0, shares, 1)), 0)
    centred = (sample.values - mean) * roots
    if any(sharding.spec(centred)):
        # JAX factorizes only a matrix that is whole on each device.
        centred = jax.sharding.reshard(centred, sharding.laid_out(centred))
    spreads, axes = _decompose(centred, n)

    components = axes[:n]
    largest = jnp.take_along_axis(components, jnp.abs(components).argmax(1, keepdims=True), 1)
    unbiased = 1 - (shares**2).sum()
    variances = spreads / jnp.where(unbiased > 0, unbiased, 1)
    total = variances.sum()
    # A component has no variance of its own if it is within the rounding of the decomposition,
    # or within that of the features along it.
    blur = ((components * sample.rounding / 4) ** 2 * sample.mean(sample.values**2)).sum(1)
    varies = spreads[:n] > jnp.maximum((8 * jnp.finfo(spreads.dtype).eps) ** 2 * spreads[0], blur)
    return PCA(
        mean[0],
        components * jnp.sign(largest),
        variances[:n],
        variances[:n] / jnp.where(total > 0, total, 1),
        jnp.sqrt(jnp.where((varies | (variances[:n] > 1)) & whiten, variances[:n], 1)),
    )


def _decompose(centred: Array, n: int) -> tuple[Array, Array]:
    """The squared singular values in falling order, and the right singular vectors as rows."""
    tall = centred.shape[0] > centred.shape[1]

    def by_svd() -> tuple[Array, Array]:
        factor = jnp.linalg.qr(centred, mode="r") if tall else centred
        _, singular, axes = jnp.linalg.svd(factor, full_matrices=False)
        return singular**2, axes

    if not tall:
        return by_svd()
    # The covariance matrix is several times faster, but its rounding swamps the small components.
    values, vectors = jnp.linalg.eigh(jnp.matmul(centred.T, centred, precision="highest"))
    return jax.lax.cond(
        values[-n] > 1e-3 * values[-1], lambda: (values[::-1], vectors.T[::-1]), by_svd
    )
