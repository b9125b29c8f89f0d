import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from jaxreg import optim, select


def depths(shapes, *arguments, **options):
    """The power of the decay in each leaf's factor, for each of its layers."""
    ones = {path: np.ones(shape, np.float32) for path, shape in shapes.items()}
    tx = optim.layerwise_decay(0.5, *arguments, **options)
    # With the same shapes each time, eager operations are compiled once for all the cases.
    update = tx.update if set(shapes.values()) == {(2, 2)} else jax.jit(tx.update)
    scaled, _ = update(ones, tx.init(ones))
    return [[*dict.fromkeys(-np.log2(np.ravel(scaled[path])).round(4))] for path in shapes]


@pytest.mark.parametrize(
    ("bottom", "block", "top"),
    [
        ("transformer.wpe.weight", "transformer.h.{}.ln_1.weight", "transformer.ln_f.weight"),
        ("model.embed_tokens.weight", "model.layers.{}.mlp.up_proj.weight", "lm_head.weight"),
        ("embeddings.LayerNorm.bias", "encoder.layer.{}.output.dense.bias", "pooler.dense.bias"),
        ("cls_token", "blocks.{}.norm1.weight", "fc_norm.weight"),
        ("pre_layrnorm.weight", "resblocks.{}.ln_1.weight", "output_layer/kernel"),
        ("Embed_0/embedding", "EncoderBlock_{}/Dense_1/kernel", "LayerNorm_0/scale"),
    ],
)
def test_numbered_blocks_as_real_models_name_them(bottom, block, top):
    paths = [bottom, *(block.format(number) for number in (0, 2, 10)), top]
    assert depths(dict.fromkeys(paths, (2, 2))) == [[4], [3], [2], [1], [0]]


def test_a_stack_gets_what_its_layers_would():
    shapes = {"wte": (3, 3), "h/ln_1/scale": (3, 3), "h/mlp/kernel": (3, 3, 3), "head": (3, 3)}
    assert depths(shapes) == [[4], [3, 2, 1], [3, 2, 1], [0]]


def test_several_runs_another_axis_and_chosen_embeddings():
    shapes = {"a": (), "enc/layers/w": (1, 2, 1), "dec/layers_0/w": (2,), "embed": ()}
    options = {"embeddings": select.matching("a"), "stack_axis": 1}
    assert depths(shapes, ["enc.layers", "dec/layers"], **options) == [[4], [3, 2], [1], [0]]
    assert depths({"a": (), "Dense_1/w": ()}, "Dense", embeddings=False) == [[0], [1]]


def test_frozen_blocks_still_count():
    ones = {"blocks": [{"w": 1.0}] * 3}
    tx = optax.masked(optim.layerwise_decay(0.5), {"blocks": [True, False, False]})
    assert jax.jit(tx.update)(ones, tx.init(ones))[0]["blocks"][0]["w"] == 0.125


def test_after_adam_on_a_scanned_bfloat16_nnx_model():
    kernel = nnx.Param(jnp.zeros((2, 1, 1), jnp.bfloat16))
    model = nnx.Dict(blocks=nnx.Dict(kernel=kernel))
    tx = optax.chain(optax.adam(1.0), optim.layerwise_decay(0.5))
    gradient = nnx.grad(lambda m: m.blocks.kernel[...].sum())
    nnx.jit(lambda m, o: o.update(m, gradient(m)))(model, nnx.Optimizer(model, tx, wrt=nnx.Param))
    np.testing.assert_allclose(np.float32(kernel[...]).ravel(), [-0.25, -0.5], rtol=0.02)


@pytest.mark.parametrize(
    ("shapes", "layers", "message"),
    [
        ({"Dense_0/w": ()}, None, r"layers=None .* finds \[\]"),
        ({"enc/h_0/w": (), "dec/h_0/w": ()}, None, "finds .*dec/h.*enc/h"),
        ({"h_0/w": ()}, ["h", "typo"], "must name one run"),
        ({"layer/kernel": (4, 4), "layer/bias": (4,)}, "layer", "must name one run"),
        ({"h/a": (2, 2, 2), "h/b": (3, 2)}, "h", "must name one run"),
        ({"h_0/w": (), "conv1/w": ()}, None, "'conv1/w'.*Pass embeddings="),
    ],
)
def test_a_tree_that_it_cannot_read_is_refused(shapes, layers, message):
    with pytest.raises(ValueError, match=message):
        optim.layerwise_decay(0.5, layers).init({p: np.ones(shape) for p, shape in shapes.items()})
