import flax.linen as nn
import jax.numpy as jnp
from flax import nnx

from jaxreg import linen as L
from jaxreg import nnx as N
from jaxreg import select
from tests.contracts.calls.table import LABELS, ROWS, add, floats, layers

ON = {"deterministic": False}
ELEMENTWISE = ON | {"rate": 0.3, "axis_name": None}
DENSE = {"layer": nn.Dense(4)}, {"layer": nnx.Linear(4, 4, rngs=nnx.Rngs(0))}
for name in ("AlphaDropout", "GaussianDropout", "SpatialDropout"):
    layers(name, ELEMENTWISE)
layers("Dropout", ELEMENTWISE | {"broadcast_dims": (), "classic": False})
layers("GaussianNoise", ON | {"stddev": 0.3, "axis_name": None})
layers("NEFTune", ON | {"alpha": 5.0, "axis_name": None})
layers("VariationalDropout", ELEMENTWISE | {"time_axis": 1})
layers("DropBlock", ELEMENTWISE | {"block_size": 3, "shared_channels": False})
layers("DropPath", ELEMENTWISE | {"mode": "sample"})
layers("Standout", ON | {"activation": jnp.tanh, "alpha": 1.0, "beta": 0.0}, *DENSE)
layers("DropConnect", ON | {"rate": 0.3, "select": select.weights, "axis_name": None}, *DENSE)
for name in ("EmbeddingDropout", "TiedEmbedding"):
    layers(name, ON | {"rate": 0.3}, x=LABELS, sizes=[4, 2])
layers(
    "VariationalRNN",
    ON | {"input_rate": 0.3, "recurrent_rate": 0.3, "output_rate": 0.3, "axis_name": None},
    {"cell": nn.SimpleCell(4)},
    {"cell": nnx.SimpleCell(4, 4, rngs=nnx.Rngs(0))},
    x=floats(4, 3, 4),
)


def linen_mc(key, model, variables, *, num_samples, chunk_size, summarize=None):
    options = {"num_samples": num_samples, "chunk_size": chunk_size, "summarize": summarize}
    return L.mc_dropout(key, model, variables, ROWS, **options)


def nnx_mc(key, model, *, num_samples, chunk_size, summarize=None, method="__call__"):
    options = {"num_samples": num_samples, "chunk_size": chunk_size, "summarize": summarize}
    return N.mc_dropout(key, model, ROWS, method=method, **options)


add("linen.mc_dropout", linen_mc, model=L.Dropout(0.3, deterministic=True), variables={})
add("nnx.mc_dropout", nnx_mc, model=N.Dropout(0.3, rngs=nnx.Rngs(0)))
