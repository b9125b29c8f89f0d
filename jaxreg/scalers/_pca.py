"""Principal component analysis."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, sharding
from jaxreg.scalers import _fitted, _sample

_matmul = functools.partial(jnp.matmul, precision="highest")


class PCA(NamedTuple):
    """A projection onto the leading principal components, from `fit_pca`.

    Attributes:
        mean: The mean row, `[features]`.
        components: Orthonormal rows, `[n, features]`, each with its largest entry positive.
        explained_variance: The unbiased variance along each component, in falling order.
        explained_variance_ratio: Its share of the total variance.
        scale: What the projections are divided by: 1, or their standard deviation if whitened.
        columns: The names of the features if it was fitted to a data frame, or else None.
        remainder: What `mean` loses to rounding if a feature is as far from 0 as a timestamp is,
            or else None.
    """

    mean: Array
    components: Array
    explained_variance: Array
    explained_variance_ratio: Array
    scale: Array

    columns = None
    remainder = None

    def transform(self, x: ArrayLike) -> Array:
        """Projects an array or a data frame, giving `(x - mean) @ components.T / scale`."""
        return _fitted.transform(_projected, self, x)

    def inverse(self, y: ArrayLike) -> Array:
        """Finds the point in the components' span that `transform` maps to `y`."""
        return _fitted.inverse(_restored, self, y, self.scale, None)


def _projected(pca: PCA, deviation: Array) -> Array:
    return _matmul(deviation, pca.components.T) / pca.scale


def _restored(pca: PCA, y: Array) -> Array:
    return _matmul(y * pca.scale, pca.components)


@jax.named_scope("fit_pca")
def fit_pca(x: ArrayLike, n: int, *, weights: ArrayLike | None = None, whiten: bool = False) -> PCA:
    """Fits `n` principal components, as scikit-learn's `PCA` does, signs included.

    The components are the directions in which the rows vary most: the leading eigenvectors of their
    covariance matrix (Pearson, 1901, https://doi.org/10.1080/14786440109462720).

    Args:
        x: The training data, as an array or a data frame of shape `[rows, features]`.
        n: The number of components to keep.
        weights: A weight for each row. Only the ratios matter, and a row of weight 0 has no effect.
        whiten: Whether to scale the projections to variance 1. One without variance is not scaled.

    Returns:
        A `PCA`, whose `transform` is `(x - mean) @ components.T / scale`.

    >>> import jaxreg
    >>> pca = jaxreg.fit_pca([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]], 1)
    >>> print(pca.components.round(3), pca.transform([[6.0, 8.0]]).round(3))
    [[0.6 0.8]] [[5.]]
    """
    options = checks.integer("n", n), checks.boolean("whiten", whiten)
    return _sample.fit(_statistics, x, weights, 0, options=options, skip_nan=False)


def _statistics(sample: _sample.Sample, n: int, whiten: bool) -> PCA:
    shape = sample.values.shape
    fix = "Flatten it: x.reshape(len(x), -1)."
    checks.require(len(shape) == 2, "x must have shape [rows, features]", shape, fix)
    checks.require(n <= min(shape), f"n must be at most {min(shape)} for x of shape {shape}", n)

    shares = sample.weights / sample.weights.sum()
    whole = sharding.laid_out(sample.values)
    decompose = sharding.inferred(functools.partial(_decompose, n), (whole,) * 3)
    mean, spreads, axes = decompose(sample.values, shares)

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


def _decompose(n: int, x: Array, shares: Array) -> tuple[Array, Array, Array]:
    """The mean row, the variances in falling order, and the principal axes as rows."""
    # The root has no derivative at 0.
    roots = jnp.where(shares > 0, jnp.sqrt(jnp.where(shares > 0, shares, 1)), 0)
    rough = jax.lax.stop_gradient((shares * x).sum(0, keepdims=True))
    if x.shape[0] <= x.shape[1]:
        mean = rough + (shares * (x - rough)).sum(0, keepdims=True)
        return mean, *_by_svd((x - mean) * roots)
    # With a column of ones, the same product also gives the rounding error of the rough mean.
    rows = jnp.pad(x - rough, ((0, 0), (0, 1)), constant_values=1) * roots
    moments = _gram(rows)
    error = moments[-1:, :-1]
    mean = rough + error
    return mean, *_eigen(n, moments[:-1, :-1] - error.T * error, (x, mean, error, roots))


@jax.custom_jvp
def _gram(rows: Array) -> Array:
    return _matmul(rows.T, rows)


# The two halves of the derivative are transposes of each other, so one product gives both.
_gram.defjvps(lambda tangent, _, rows: (half := _matmul(rows.T, tangent)) + half.T)


def _by_svd(centred: Array) -> tuple[Array, Array]:
    _, singular, axes = jnp.linalg.svd(centred, full_matrices=False)
    return singular**2, axes


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _eigen(n: int, covariance: Array, data: tuple[Array, ...]) -> tuple[Array, Array]:
    """The eigenvalues of the data's covariance matrix in falling order, and its eigenvectors.

    Decomposing the matrix is several times faster than an SVD of the data, but its rounding swamps
    the components that are much smaller than the first, or than the error that was taken out of it.
    The SVD is used if any of the first `n` is that small.
    """
    x, mean, error, roots = data
    values, vectors = jnp.linalg.eigh(covariance)
    return jax.lax.cond(
        values[-n] > 1e-3 * (values[-1] + (error**2).sum()),
        lambda: (values[::-1], vectors.T[::-1]),
        lambda: _by_svd(jnp.linalg.qr((x - mean) * roots, mode="r")),
    )


@_eigen.defjvp
def _perturbed(n: int, primals: Any, tangents: Any) -> Any:
    # However they were found, they depend on the data only through the covariance matrix.
    values, axes = _eigen(n, *primals)
    pulls = _matmul(axes, tangents[0])
    gaps = values[:, None] - values[None]
    turns = _matmul(pulls, axes.T) / jnp.where(gaps == 0, jnp.inf, gaps)
    return (values, axes), ((pulls * axes).sum(1), _matmul(turns, axes))
