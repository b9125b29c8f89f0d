"""Freezes, recomputes and folds the batch norms of a Linen model, Flax's as well as ours."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import flax.linen as nn
import jax
from flax.core import unfreeze
from flax.core.meta import replace_boxed
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from jaxreg._core import checks
from jaxreg._layers.batch_norm import Globs, Path, Tally, bound, chosen, each, tracing_for
from jaxreg._layers.folding import Folding, is_linear
from jaxreg.linen._normalization import BatchNorm
from jaxreg.normalization import BatchStats
from jaxreg.normalization import fold_batch_norm as fold_arrays

_NORM_CALLS = tuple(inspect.unwrap(kind.__call__) for kind in (nn.BatchNorm, BatchNorm))


def freeze_batch_norm(model: nn.Module, layers: Globs = "*") -> Callable[..., Any]:
    """A `model.apply` in which batch norms use their running statistics, and never change them.

    Use it to fine-tune on batches that are too small for statistics of their own. It holds whatever
    flags the model passes to the norms. Their `scale` and `bias` still have gradients.

    Wu and Johnson, [Rethinking "Batch" in BatchNorm](https://arxiv.org/abs/2105.07576), 2021.

    Args:
        model: A Linen module.
        layers: The norms to freeze, as globs of their paths, such as `"backbone/*"`.

    Returns:
        A function with the arguments and results of `model.apply`.

    >>> import flax.linen as nn, jax, jax.numpy as jnp, jaxreg
    >>> model, x = nn.BatchNorm(use_running_average=False), jnp.array([[1.0], [3.0]])
    >>> variables = model.init(jax.random.key(0), x)
    >>> print(jaxreg.linen.freeze_batch_norm(model)(variables, x).round(2).ravel())
    [1. 3.]
    """
    checks.instance("model", model, nn.Module, "a Linen module")

    def apply(variables: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        frozen = _norms(variables, layers)

        def norm(layer: Any, call: Callable, x: Array, mask: Array | None) -> Array:
            return call(x, True if layer.path in frozen else None)

        return _applying(model, ("frozen", frozen), norm)(variables, *args, **kwargs)

    return apply


def recompute_batch_stats(
    model: nn.Module,
    variables: Mapping[str, Any],
    batches: Iterable[Any],
    *args: Any,
    layers: Globs = "*",
    **kwargs: Any,
) -> dict[str, Any]:
    """Measures the batch norms' statistics afresh, as averaged weights or new data need.

    Each norm gets the mean and variance of all that it sees, so batches may differ in size. It
    normalizes by the batch meanwhile, whatever flag the model passes it. Call the model as for
    evaluation, since dropout would inflate the variances.

    Wu and Johnson, [Rethinking "Batch" in BatchNorm](https://arxiv.org/abs/2105.07576), 2021.

    Args:
        model: A Linen module.
        variables: Its variables, with the weights to measure.
        batches: The model is called as `model.apply(variables, batch, *args, **kwargs)` on each.
        *args: The model's other arguments.
        layers: The norms to measure, as globs of their paths. The others use their statistics.
        **kwargs: The model's keywords, or those of `apply`, such as `method`.

    Returns:
        The variables, with new `batch_stats`.

    >>> import flax.linen as nn, jax, jax.numpy as jnp, jaxreg
    >>> model, batches = nn.BatchNorm(True), [jnp.array([[1.0], [2.0]]), jnp.array([[6.0]])]
    >>> variables = model.init(jax.random.key(0), batches[0])
    >>> print(jaxreg.linen.recompute_batch_stats(model, variables, batches)["batch_stats"]["mean"])
    [3.]
    """
    checks.instance("model", model, nn.Module, "a Linen module")
    measured = _norms(variables, layers)

    def norm(layer: Any, call: Callable, x: Array, mask: Array | None) -> Array:
        if layer.path not in measured or getattr(layer, "frozen", False):
            return call(x, True)
        object.__setattr__(layer, "axis_name", bound(layer.axis_name))
        tally = Tally(*(layer.get_variable("batch_stats", name) for name in Tally._fields))
        y = call(x, False)
        for name, value in tally.add(layer, checks.array("x", x), mask)._asdict().items():
            layer.put_variable("batch_stats", name, value)
        return y

    @jax.jit
    def step(variables: dict, tallies: dict[Path, Tally], batch: Any) -> dict[Path, Tally]:
        # The tallies travel among the statistics, which `nn.scan` and the like already carry.
        stats = _flat(variables["batch_stats"])
        stats |= {(*path, k): v for path, t in tallies.items() for k, v in t._asdict().items()}
        variables = variables | {"batch_stats": unflatten_dict(stats)}
        apply, options = _applying(model, object(), norm), kwargs | {"mutable": ["batch_stats"]}
        _, updated = apply(variables, batch, *args, **options)
        stats = _flat(updated["batch_stats"])
        return {path: Tally(*(stats[*path, name] for name in Tally._fields)) for path in tallies}

    stats = _flat(variables["batch_stats"])
    tallies = {path: Tally.start(stats[*path, "mean"], stats[*path, "var"]) for path in measured}
    for batch in each(batches):
        tallies = step(dict(variables), tallies, batch)
    for path, tally in tallies.items():
        stats[*path, "mean"], stats[*path, "var"] = tally.mean, tally.var
    return {**variables, "batch_stats": unflatten_dict(stats)}


def fold_batch_norm(
    model: nn.Module, variables: Mapping[str, Any], *args: Any, layers: Globs = "*", **kwargs: Any
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """Folds batch norms into the layers before them, for inference or export.

    A norm is folded if it directly follows a `Dense`, `Conv` or `ConvTranspose` whose output
    nothing else uses. The others stay, frozen. See `jaxreg.fold_batch_norm` for the formula.

    Jacob et al., [Quantization and Training of Neural Networks](https://arxiv.org/abs/1712.05877).

    Args:
        model: A Linen module.
        variables: Its variables.
        *args: An example of the model's arguments, on which the result is also checked.
        layers: The norms to fold where they can be, as globs of their paths.
        **kwargs: The model's keywords, as for evaluation.

    Returns:
        A function to use as `model.apply`, and its variables. In those the folded norms are gone,
        and each layer before one has a bias.

    Raises:
        ValueError: If there is nothing to fold, or if folding would change the output.

    >>> import flax.linen as nn, jax, jax.numpy as jnp, jaxreg
    >>> model, x = nn.Sequential([nn.Dense(3), nn.BatchNorm(True)]), jnp.ones((1, 2))
    >>> apply, folded = jaxreg.linen.fold_batch_norm(model, model.init(jax.random.key(0), x), x)
    >>> list(folded), list(folded["params"]), apply(folded, x).shape
    (['params'], ['layers_0'], (1, 3))
    """
    frozen, folding, epsilons = freeze_batch_norm(model), Folding(), {}
    norms = _norms(variables, layers)

    def marked_norm(layer: Any, call: Callable, x: Array, mask: Array | None) -> Array:
        if checks.axes("axis", layer.axis, x.ndim) == (x.ndim - 1,):
            epsilons[layer.path], x = layer.epsilon, folding.mark(layer.path, x, is_norm=True)
        return call(x, True)

    def marked_linear(layer: Any, call: Callable) -> Array:
        return folding.mark(layer.path, call(), is_norm=False)

    marked = _applying(model, object(), marked_norm, marked_linear)
    pairs = folding.pairs(lambda: marked(variables, *args, **kwargs), norms)
    flat = _flat(variables)
    for norm, layer in pairs.items():
        stats = BatchStats(*(flat.pop(("batch_stats", *norm, name)) for name in ("mean", "var")))
        affine = [flat.pop(("params", *norm, name), None) for name in ("scale", "bias")]
        old = {name: flat.get(("params", *layer, name)) for name in ("kernel", "bias")}
        kernel, kernel_bias, scale, bias = nn.unbox([*old.values(), *affine])
        new = fold_arrays(kernel, kernel_bias, stats, scale, bias, epsilon=epsilons[norm])
        for (name, box), value in zip(old.items(), new, strict=True):
            flat["params", *layer, name] = value if box is None else replace_boxed(box, value)

    def skipped(layer: Any, call: Callable, x: Array, mask: Array | None) -> Array:
        return x if layer.path in pairs else call(x, True)

    def with_bias(layer: Any, call: Callable) -> Array:
        object.__setattr__(layer, "use_bias", layer.use_bias or layer.path in pairs.values())
        return call()

    apply = _applying(model, frozenset(pairs.items()), skipped, with_bias)
    folded = unflatten_dict(flat)
    with jax.default_matmul_precision("highest"):
        both = jax.jit(lambda new, old: (apply(new, *args, **kwargs), frozen(old, *args, **kwargs)))
        folding.check(*both(folded, variables))
    return apply, folded


def _flat(tree: Any) -> dict[Path, Any]:
    return flatten_dict(unfreeze(dict(tree)))


def _norms(variables: Mapping[str, Any], layers: Globs) -> frozenset[Path]:
    checks.instance("variables", variables, Mapping, "the dict that model.init returns")
    stats = _flat(variables.get("batch_stats", {}))
    return chosen((path[:-1] for path in stats if path[-1] == "var"), layers)


def _applying(
    model: nn.Module, purpose: Any, norm: Callable, linear: Callable = lambda layer, call: call()
) -> Callable[..., Any]:
    """`model.apply`, with these two functions around the calls of norms and of linear layers.

    A norm's `call` takes the input and `use_running_average`, or None to leave that to the model.
    A `jit` inside the model is traced again for each new `purpose`.
    """

    def intercept(method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        layer = context.module
        if context.method_name != "__call__":
            return method(*args, **kwargs)
        if is_linear(layer, (nn.Dense, nn.Conv, nn.ConvTranspose)):
            return linear(layer, functools.partial(method, *args, **kwargs))
        if inspect.unwrap(context.orig_method.func) in _NORM_CALLS:
            return call_norm(layer, method, *args, **kwargs)
        return method(*args, **kwargs)

    def call_norm(
        layer: Any, method: Callable, x: Array, use_running_average: Any = None, *, mask: Any = None
    ) -> Array:
        def call(x: Array, forced: bool | None) -> Array:
            if forced is None:
                return method(x, use_running_average, mask=mask)
            # `apply` works on a copy, so this does not reach the caller's model.
            object.__setattr__(layer, "use_running_average", forced)
            return method(x, mask=mask)

        return norm(layer, call, x, mask)

    def apply(*args: Any, **kwargs: Any) -> Any:
        with tracing_for(purpose), nn.intercept_methods(intercept):
            return model.apply(*args, **kwargs)

    return apply
