"""Fitting and applying a scaler to a million rows, beside the plain formulas."""

import jax.numpy as jnp

import jaxreg
from benchmarks.accelerator.row import Budget, Row, normal


def table():
    return (normal((1_000_000, 64), jnp.float32),)


def z_score(x):
    return (x - jnp.nanmean(x, 0)) / jnp.nanstd(x, 0)


def min_max(x):
    return (x - jnp.nanmin(x, 0)) / (jnp.nanmax(x, 0) - jnp.nanmin(x, 0))


def pca(x):
    centred = x - x.mean(0)
    vectors = jnp.linalg.eigh(jnp.matmul(centred.T, centred, precision="highest"))[1]
    return jnp.matmul(centred, vectors[:, -8:], precision="highest")


SVD = (
    "The count takes the costlier branch: 980 MiB are for the SVD that only ill-conditioned data "
    "needs. The peer has no such branch, and loses the small components of that data."
)
ROWS = [
    Row("fit_z_score", lambda x: jaxreg.fit_z_score(x).transform(x), z_score, table, (0,)),
    Row("fit_min_max", lambda x: jaxreg.fit_min_max(x).transform(x), min_max, table, (0,)),
    Row(
        "fit_pca",
        lambda x: jaxreg.fit_pca(x, 8).transform(x),
        pca,
        table,
        (0,),
        Budget(1.5, why=SVD),
        Budget(1.15, why=SVD),
    ),
]
