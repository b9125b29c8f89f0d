"""Freezes, recomputes and folds the batch norms of an NNX model, Flax's as well as ours."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import jax
from flax import nnx
from jax import Array

from jaxreg import normalization
from jaxreg._core import checks
from jaxreg._layers.batch_norm import Globs, Path, Tally, bound, chosen, each
from jaxreg._layers.folding import Folding, is_linear
from jaxreg.nnx._mixing import extended, recast, snapshot, substituted
from jaxreg.nnx._normalization import BatchNorm

M = TypeVar("M", bound=nnx.Module)


def freeze_batch_norm(model: M, layers: Globs = "*", *, frozen: bool = True) -> M:
    """Makes batch norms use their running statistics, and never change them.

    Use it to fine-tune on batches that are too small for statistics of their own. It holds through
    `model.train()` and `nnx.view`, and whatever flags the model passes to the norms. Their `scale`
    and `bias` still have gradients. Each `flax.nnx.BatchNorm` among them is replaced by a
    `jaxreg.nnx.BatchNorm` with the same variables.

    Wu and Johnson, [Rethinking "Batch" in BatchNorm](https://arxiv.org/abs/2105.07576), 2021.

    Args:
        model: An NNX module, which is changed in place.
        layers: The norms to freeze, as globs of their paths, such as `"backbone/*"`.
        frozen: False thaws them.

    Returns:
        The model.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> model = jaxreg.nnx.freeze_batch_norm(nnx.Sequential(nnx.BatchNorm(1, rngs=nnx.Rngs(0))))
    >>> model.train()
    >>> print(model(jnp.array([[1.0], [3.0]])).round(2).ravel())
    [1. 3.]
    """
    frozen, norms = checks.boolean("frozen", frozen), _norms(model, layers)
    for path, layer in norms.items():
        if not isinstance(layer, BatchNorm):
            _check_plain(path, layer)
    return _set_frozen(model, norms.values(), frozen)


def _set_frozen(model: M, norms: Iterable[Any], frozen: bool) -> M:
    ours = {}
    for layer in norms:
        if not isinstance(layer, BatchNorm):
            ours[id(layer)] = recast(BatchNorm, layer)
        ours.get(id(layer), layer).frozen = frozen
    return substituted(model, ours)


class _Counting(nnx.Module):
    """A batch norm whose statistics are those of all that it has seen."""

    mean: nnx.Variable
    var: nnx.Variable
    count: nnx.Variable

    def __call__(self, x: Array, use_running_average: Any = None, *, mask: Any = None) -> Array:
        variables = self.mean, self.var, self.count
        self.axis_name, axis_name = bound(self.axis_name), self.axis_name
        tally = Tally(*(v[...] for v in variables)).add(self, checks.array("x", x), mask)
        y = super().__call__(x, False, mask=mask)  # pyright: ignore[reportAttributeAccessIssue]
        self.axis_name = axis_name
        for variable, value in zip(variables, tally, strict=True):
            variable.set_value(value)
        return y


def recompute_batch_stats(
    model: nnx.Module,
    batches: Iterable[Any],
    *args: Any,
    layers: Globs = "*",
    method: str | Callable[..., Any] = "__call__",
    **kwargs: Any,
) -> None:
    """Measures the batch norms' statistics afresh, as averaged weights or new data need.

    Each norm gets the mean and variance of all that it sees, so batches may differ in size. It
    normalizes by the batch meanwhile, whatever flag the model passes it. The rest of the model runs
    as after `model.eval()`, since dropout would inflate the variances.

    Wu and Johnson, [Rethinking "Batch" in BatchNorm](https://arxiv.org/abs/2105.07576), 2021.

    Args:
        model: An NNX module. Its norms' statistics are changed in place, and nothing else is.
        batches: The model is called as `model(batch, *args, **kwargs)` on each.
        *args: The model's other arguments.
        layers: The norms to measure, as globs of their paths. Frozen ones are left alone.
        method: The name of the method to call, or a function that takes the model first.
        **kwargs: The model's keywords.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> model = nnx.BatchNorm(1, rngs=nnx.Rngs(0))
    >>> jaxreg.nnx.recompute_batch_stats(model, [jnp.array([[1.0], [2.0]]), jnp.array([[6.0]])])
    >>> print(model.mean[...])
    [3.]
    """
    norms = {p: n for p, n in _norms(model, layers).items() if not getattr(n, "frozen", False)}
    call, copy, counting = _caller(model, method, kwargs), _for_evaluation(model), {}
    copies = dict(nnx.iter_modules(copy))
    for path, layer in norms.items():
        _check_plain(path, layer)
        counting[path] = new = extended(_Counting, copies[path])
        new.frozen = False
        new.mean, new.var, new.count = map(nnx.BatchStat, Tally.start(new.mean[...], new.var[...]))
    copy = substituted(copy, {id(copies[path]): new for path, new in counting.items()})

    @nnx.jit
    def step(copy: nnx.Module, batch: Any) -> None:
        call(copy, batch, *args)

    for batch in each(batches):
        step(copy, batch)
    for path, layer in norms.items():
        layer.mean.set_value(counting[path].mean[...])
        layer.var.set_value(counting[path].var[...])


class _Marked(nnx.Module):
    """A norm that marks its input, or a linear layer that marks its output."""

    mark: Callable[..., Array]

    def __call__(self, x: Array, *args: Any, **kwargs: Any) -> Array:
        call = super().__call__  # pyright: ignore[reportAttributeAccessIssue]
        if not isinstance(self, nnx.BatchNorm):
            return self.mark(call(x, *args, **kwargs), is_norm=False)
        on_last = checks.axes("axis", self.axis, x.ndim) == (x.ndim - 1,)
        return call(self.mark(x, is_norm=True) if on_last else x, *args, **kwargs)


class Folded(nnx.Module):
    """Stands where a batch norm was, and passes its input on."""

    def __call__(self, x: Array, use_running_average: Any = None, *, mask: Any = None) -> Array:
        return x


def fold_batch_norm(
    model: M,
    *args: Any,
    layers: Globs = "*",
    method: str | Callable[..., Any] = "__call__",
    **kwargs: Any,
) -> M:
    """Folds batch norms into the layers before them, for inference or export.

    A norm is folded if it directly follows a `Linear`, `Conv` or `ConvTranspose` whose output
    nothing else uses. The others stay, frozen. See `jaxreg.fold_batch_norm` for the formula.

    Jacob et al., [Quantization and Training of Neural Networks](https://arxiv.org/abs/1712.05877).

    Args:
        model: An NNX module, which is left as it is.
        *args: An example of the model's arguments, on which the result is also checked.
        layers: The norms to fold where they can be, as globs of their paths.
        method: The name of the method to call, or a function that takes the model first.
        **kwargs: The model's keywords, as for evaluation.

    Returns:
        A copy of the model in evaluation mode, without the folded norms.

    Raises:
        ValueError: If there is nothing to fold, or if folding would change the output.

    >>> from flax import nnx
    >>> import jax.numpy as jnp, jaxreg
    >>> rngs = nnx.Rngs(0)
    >>> model = nnx.Sequential(nnx.Linear(2, 3, rngs=rngs), nnx.BatchNorm(3, rngs=rngs))
    >>> folded = jaxreg.nnx.fold_batch_norm(model, jnp.ones((1, 2)))
    >>> [type(layer).__name__ for layer in folded.layers]
    ['Linear', 'Folded']
    """
    norms, folding = _norms(model, layers), Folding()
    call, original = _caller(model, method, kwargs), _for_evaluation(model)

    def marked() -> Any:
        copy, new = _for_evaluation(original), {}
        for path, layer in nnx.iter_modules(copy):
            if _is_plain(layer) or is_linear(layer, (nnx.Linear, nnx.Conv, nnx.ConvTranspose)):
                new[id(layer)] = extended(_Marked, layer)
                new[id(layer)].mark = functools.partial(folding.mark, path)
        return call(substituted(copy, new), *args)

    folded, gone = _for_evaluation(original), {}
    modules: dict[Path, Any] = dict(nnx.iter_modules(folded))
    for pair in folding.pairs(marked, norms).items():
        norm, layer = (modules[path] for path in pair)
        held = layer.bias, norm.scale, norm.bias
        kernel_bias, scale, bias = (None if param is None else param[...] for param in held)
        stats = normalization.BatchStats(norm.mean[...], norm.var[...])
        kernel, bias = normalization.fold_batch_norm(
            layer.kernel[...], kernel_bias, stats, scale, bias, epsilon=norm.epsilon
        )
        layer.kernel.set_value(kernel)
        layer.bias, layer.use_bias, gone[id(norm)] = nnx.data(nnx.Param(bias)), True, Folded()
    folded = substituted(folded, gone)
    with jax.default_matmul_precision("highest"):
        both = jax.jit(lambda *models: [call(_for_evaluation(m), *args) for m in models])
        folding.check(*both(folded, original))
    return folded


def _norms(model: nnx.Module, layers: Globs) -> dict[Path, Any]:
    checks.instance("model", model, nnx.Module, "an NNX module")
    norms = {path: m for path, m in nnx.iter_modules(model) if isinstance(m, nnx.BatchNorm)}
    paths = chosen(norms, layers)
    return {path: layer for path, layer in norms.items() if path in paths}


def _is_plain(layer: Any) -> bool:
    """Whether the layer is a batch norm that does no more than normalize."""
    return type(layer).__call__ in (nnx.BatchNorm.__call__, BatchNorm.__call__)


def _check_plain(path: Path, layer: Any) -> None:
    if not _is_plain(layer):
        raise TypeError(
            f"model has a {type(layer).__name__} at {'/'.join(map(str, path))!r}, with its own "
            "__call__. Leave it out of `layers`, or let it hold a BatchNorm and not inherit one."
        )


def _caller(model: nnx.Module, method: Any, kwargs: dict) -> Callable[..., Any]:
    """The function `(model, *args) -> method(model, *args, **kwargs)`."""
    function: Any = getattr(type(model), method, None) if isinstance(method, str) else method
    checks.function(f"method={method!r} of the model", function, "model, *args")
    if isinstance(method, str):
        # The name is looked up at each call, because a copy of the model may be of another class.
        return lambda model, *args: getattr(model, method)(*args, **kwargs)
    return lambda model, *args: function(model, *args, **kwargs)


def _for_evaluation(model: M) -> M:
    """A copy with variables of its own, in which dropout is off and the norms are frozen."""
    copy = nnx.merge(*snapshot(model), copy=True)
    copy.eval()
    return _set_frozen(copy, [m for _, m in nnx.iter_modules(copy) if _is_plain(m)], True)
