"""On real parameter trees, each default is right, or refuses and names what settles it."""

import functools

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx, traverse_util

import jaxreg
from jaxreg import optim, select
from jaxreg._core import leaves, units
from jaxreg._core.anatomy import Tree
from tests.contracts.trees import TABLES, table

KEY, LAYERS = jax.random.key(0), 5


class Linen(nn.Module):
    @nn.compact
    def __call__(self):
        images = nn.Conv(6, (3, 3), use_bias=False)(jnp.ones((1, 4, 4, 4)))
        nn.ConvTranspose(6, (3, 3))(nn.BatchNorm(False)(images))
        x = nn.RMSNorm()(nn.Embed(11, 8)(jnp.zeros((1, 3), int)))
        x = nn.Dense(8, use_bias=False)(nn.MultiHeadAttention(2, name="attention")(x))
        return nn.Dense(1)(x)


def in_nnx():
    rngs = nnx.Rngs(0)
    return nnx.Dict(
        norm=nnx.RMSNorm(8, rngs=rngs),
        tracked=nnx.BatchNorm(8, rngs=rngs),
        up=nnx.LoRALinear(8, 6, lora_rank=2, rngs=rngs),
        cell=nnx.GRUCell(3, 4, rngs=rngs),
        heads=nnx.LinearGeneral(8, (2, 4), use_bias=False, rngs=rngs),
    )


def in_equinox():
    return {
        "first": eqx.nn.LayerNorm((2, 3, 3)),
        "second": eqx.nn.RMSNorm((2, 4), use_bias=False),
        "conv": eqx.nn.Conv2d(4, 4, 3, key=KEY),
        "square": eqx.nn.Linear(8, 8, key=KEY),
        "plain": eqx.nn.Linear(8, 6, use_bias=False, key=KEY),
        "table": eqx.nn.Embedding(11, 8, key=KEY),
        "cell": eqx.nn.GRUCell(3, 4, key=KEY),
    }


@functools.cache
def skeleton(name):
    """The library's own pytree, or else a flat dictionary as it would give."""
    if name == "linen":
        return jax.eval_shape(Linen().init, KEY)["params"]
    if name == "nnx":
        return nnx.state(nnx.eval_shape(in_nnx), (nnx.Param, nnx.BatchStat))
    return jax.eval_shape(in_equinox) if name == "equinox" else dict.fromkeys(table(name), 0.0)


def real(name, stacked=False, dtype=np.float32):
    """A tree of random values, and the table's entry for each leaf."""
    entries = [table(name)[leaf.path] for leaf in leaves.flatten(skeleton(name))]
    entries = [entry.stacked(LAYERS) if stacked else entry for entry in entries]
    rng = np.random.default_rng(0)
    values = [rng.normal(size=entry.shape).astype(dtype) for entry in entries]
    return jax.tree.structure(skeleton(name)).unflatten(values), entries


@pytest.mark.parametrize("name", ["linen", "nnx", "equinox"])
def test_the_tables_are_what_the_libraries_make(name):
    shapes = {leaf.path: leaf.shape for leaf in leaves.flatten(skeleton(name))}
    assert shapes == {path: entry.shape for path, entry in table(name).items()}


def by_names(params):
    return {leaf.names: leaf.value for leaf in leaves.flatten(params)}


FORMS = {
    "as it comes": lambda params: params,
    "nested": lambda params: traverse_util.unflatten_dict(by_names(params)),
    "tuple keys": by_names,
    "dotted": lambda params: {".".join(names): w for names, w in by_names(params).items()},
    "flat state": lambda params: nnx.to_flat_state(nnx.State(FORMS["nested"](params))),
    "in NNX boxes": lambda params: jax.tree.map(nnx.Param, FORMS["nested"](params)),
    "in Linen boxes": lambda params: jax.tree.map(lambda w: nn.Partitioned(w, ()), params),
}


def units_or_refusal(tree, leaf):
    try:
        spanned = units.within(tree, leaf, None)
    except ValueError as error:
        return None if "Pass axis" in str(error) else error
    return tuple(axis for axis in range(len(leaf.shape)) if axis not in spanned)


@pytest.mark.parametrize("stacked", [False, True], ids=["plain", "stacked"])
@pytest.mark.parametrize("name", TABLES)
def test_weights_and_units_in_every_form(name, stacked):
    params, entries = real(name, stacked)
    expected = dict(zip(by_names(params), entries, strict=True))
    for form, change in FORMS.items():
        if name == "equinox" and form not in ("as it comes", "in Linen boxes"):
            continue  # Its classes say what its names do not.
        if name == "nnx" and form == "in Linen boxes":
            continue
        tree = Tree(change(params))
        picks = jax.tree.leaves(select.mask(select.weights, change(params)))
        assert len(picks) == len(entries)
        for leaf, pick in zip(tree.leaves, picks, strict=True):
            entry = expected[leaf.names]
            assert pick == entry.is_weight, (form, leaf.path)
            # A `weight` is known to be PyTorch's only by the dots in its path.
            lost = leaf.path.endswith("/weight") and name != "equinox"
            allowed = {entry.units, None} if lost else {entry.units}
            assert not pick or units_or_refusal(tree, leaf) in allowed, (form, leaf.path)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([(5, 8, 6), (5, 6)], (0, 2)),
        ({"kernel": (2, 5, 8, 6), "bias": (2, 5, 6)}, (0, 1, 3)),
        ({"W1": (5, 8, 6), "b1": (5, 6)}, (0, 2)),
        ({"W": (6, 8), "b": (6,)}, (0,)),
        ({"kernel": (1, 7, 4, 6)}, (3,)),
        ({"Conv_0/kernel": (3, 4, 6)}, (2,)),
        ({"conv/kernel": (3, 3, 3, 4, 6), "norm/scale": (6,)}, (4,)),
        ({"pos_embed": (1, 9, 6)}, (2,)),
        ({"kernel": (9, 4, 4)}, None),
        ({"kernel": (4, 4, 4), "bias": (4, 4)}, None),
        ({"kernel": (5, 8, 2, 4)}, None),
        ({"query/kernel": (8, 8, 2, 4)}, None),
        ({"conv/kernel": (3, 3, 3, 4, 6)}, None),
        ({"weight": (4, 4), "bias": (4,)}, None),
    ],
    ids=str,
)
def test_units_are_found_or_refused(shapes, expected):
    params = jax.tree.map(np.ones, shapes, is_leaf=lambda node: isinstance(node, tuple))
    tree, picks = Tree(params), jax.tree.leaves(select.mask(select.weights, params))
    [leaf] = [leaf for leaf, pick in zip(tree.leaves, picks, strict=True) if pick]
    assert units_or_refusal(tree, leaf) == expected


def test_a_square_kernel_of_gpt2_follows_its_neighbour():
    shapes = {"c_attn/kernel": (24, 8), "c_attn/bias": (24,), "c_proj/kernel": (8, 8)}
    tree = Tree({path: np.ones(shape) for path, shape in (shapes | {"c_proj/bias": (8,)}).items()})
    assert units_or_refusal(tree, tree.leaves[-1]) == (0,)


def test_every_user_of_units_refuses_alike():
    params = {"kernel": np.ones((9, 4, 4))}
    for use in (jaxreg.group_lasso(1.0), jaxreg.sparsity, lambda p: step(optim.max_norm(1.0), p)):
        with pytest.raises(ValueError, match=r"'kernel'.*\(9, 4, 4\). Pass axis"):
            use(params)


def step(tx, params):
    """The parameters after a step on a gradient of 0."""
    zeros = jax.tree.map(jnp.zeros_like, params)
    return optax.apply_updates(params, tx.update(zeros, tx.init(params), params)[0])


def everything(params, wrap):
    """Each function that takes a parameter tree, under its defaults."""
    stopper, halved = jaxreg.early_stopping(1), jax.tree.map(lambda w: w / 2, params)
    trees = {
        "prox": jaxreg.l2(1.0).prox(params, 1.0),
        "optax": step(wrap(optax.add_decayed_weights(-0.5, select.mask(select.weights))), params),
        "add_penalty": step(wrap(optim.add_penalty(jaxreg.l1(0.5))), params),
        "tie": step(wrap(optim.proximal_sgd(1.0, jaxreg.tie(1.0, halved))), params),
        "proximal_adam": step(wrap(optim.proximal_adam(0.25, jaxreg.l1(1e-3))), params),
        "max_norm": step(wrap(optim.max_norm(0.25)), params),
        "drop_connect": jaxreg.drop_connect(KEY, params, 0.5),
        "mixout": jaxreg.mixout(KEY, params, halved, 0.5),
        "snapshot": stopper.update(stopper.init(halved), 1.0, params).best_params,
    }
    dead = [layer.dead_units for layer in jaxreg.sparsity(trees["proximal_adam"]).layers.values()]
    return trees, jaxreg.elastic_net(2.0)(params), jaxreg.group_lasso(1.0)(params), sum(dead)


def check_everything(params, entries, wrap=lambda tx: tx):
    trees, elastic, groups, dead = jax.jit(everything, static_argnums=1)(params, wrap)
    assert {jax.tree.structure(tree) for tree in trees.values()} == {jax.tree.structure(params)}
    totals = np.zeros(3)
    for index, (held, entry) in enumerate(zip(jax.tree.leaves(params), entries, strict=True)):
        got = {name: jax.tree.leaves(tree)[index] for name, tree in trees.items()}
        w = np.asarray(held, np.float64)
        expected = dict.fromkeys(got, w) | {"tie": 0.75 * w}
        if entry.is_weight:
            spanned = tuple(axis for axis in range(w.ndim) if axis not in entry.units)
            sizes = np.sqrt((w**2).sum(spanned, keepdims=True))
            emptied = (np.abs(w) < 0.25).all(spanned).sum()
            totals += np.abs(w).sum() + (w**2).sum() / 2, sizes.sum(), emptied
            kept = np.asarray(got["drop_connect"]) != 0
            assert w.size < 30 or 0.1 < kept.mean() < 0.9
            expected |= {
                "prox": w / 2,
                "optax": w / 2,
                "add_penalty": w + 0.5 * np.sign(w),
                "proximal_adam": w - np.clip(w, -0.25, 0.25),
                "max_norm": w * np.minimum(0.25 / sizes, 1),
                "drop_connect": 2 * w * kept,
                "mixout": w / 2 + w * kept,
            }
        for name, value in got.items():
            assert value.dtype == held.dtype
            tolerance = 1e-5 + 4 * float(jnp.finfo(held.dtype).eps)
            np.testing.assert_allclose(
                np.float64(value), expected[name], atol=tolerance, err_msg=name
            )
            if isinstance(held, jax.Array) and "tie" not in name:
                assert value.sharding.is_equivalent_to(held.sharding, w.ndim), name
    np.testing.assert_allclose([elastic, groups, dead], totals, rtol=1e-5)


def block(name, start, stacked=True, dtype=np.float32):
    """The leaves of a table whose paths start so, since each leaf adds to the compile time."""
    params, entries = real(name, stacked, dtype)
    rows = zip(leaves.flatten(params), entries, strict=True)
    kept = {leaf.path: (leaf.value, entry) for leaf, entry in rows if leaf.path.startswith(start)}
    return {path: kept[path][0] for path in kept}, [kept[path][1] for path in sorted(kept)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in TABLES if name != "nnx"])
def test_everything_on_each_whole_tree(name):
    check_everything(*real(name))


def test_everything_on_stacked_and_boxed_bfloat16_with_lora():
    params, entries = block("nnx", ("norm", "up"), dtype=jnp.bfloat16)
    check_everything(FORMS["in NNX boxes"](params), entries)


def test_everything_in_a_partition():
    params, entries = block("gpt2", ("h.0.ln_1", "h.0.attn"))
    labels = {path: "attn" in path for path in params}
    check_everything(params, entries, lambda tx: optax.partition({True: tx, False: tx}, labels))


@pytest.mark.parametrize("kind", [pytest.param("Auto", marks=pytest.mark.slow), "Explicit"])
def test_everything_on_sharded_leaves(kind):
    params, entries = block("linen", ("RMSNorm", "attention/query"))
    mesh = jax.make_mesh((2,), ("d",), (getattr(jax.sharding.AxisType, kind),))
    with jax.set_mesh(mesh):
        check_everything(jax.device_put(params, jax.P(None, "d")), entries)


@pytest.mark.slow
def test_everything_reads_nnx_references():
    def results(ref):
        model = nnx.Dict(kernel=nnx.Param(jnp.full((2, 2), 3.0), ref=ref))
        state, stopper = nnx.state(model), jaxreg.early_stopping(1)
        penalty = jaxreg.l1(1.0) + jaxreg.tie(1.0, state)
        stops = [each.update(each.init(state), 1.0, state) for each in (stopper, stopper.on_host())]
        found = [
            penalty.prox(state, 1.0),
            jaxreg.sparsity(state),
            jaxreg.drop_connect(KEY, state, 0.5),
            jaxreg.mixout(KEY, state, state, 0.5),
        ]
        model.kernel[...] += 1
        found += [penalty(model), *(stop.best_params for stop in stops)]
        nnx.update(model, stops[0].best_params)
        return [np.asarray(leaf).tolist() for leaf in jax.tree.leaves([found, model.kernel[...]])]

    assert results(True) == results(False)
