"""The train/eval flag and the RNG stream of an NNX layer."""

from typing import Any, TypeAlias, TypedDict

from flax import nnx
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks
from jaxreg._core.sharding import AxisName

Source: TypeAlias = nnx.Rngs | nnx.RngStream | None


def fork(rngs: Source, collection: str) -> Any:
    """Returns a stream of the layer's own, or None if it was given no source."""
    rule = "rngs must be nnx.Rngs(seed) or one of its streams"
    checks.require_type(isinstance(rngs, Source), rule, rngs)
    stream = rngs[collection] if isinstance(rngs, nnx.Rngs) else rngs
    return nnx.data(None if stream is None else stream.fork())


def resolve(layer: Any, name: str, given: ArrayLike | None) -> Any:
    """Returns the flag that the call was given, or else the layer's attribute of that name."""
    flag = getattr(layer, name) if given is None else given
    if flag is None:
        raise ValueError(
            f"No `{name}` argument was provided to {type(layer).__name__}. Give it in the call or "
            "the constructor, or set it with model.train(), model.eval() or nnx.view."
        )
    return flag


def draw(
    layer: Any, knobs: tuple, deterministic: ArrayLike | None, *sources: Source | Array
) -> tuple[Array | None, ArrayLike]:
    """Returns a key and the layer's `deterministic`. No key is drawn if all the knobs are off.

    The key comes from the first of the sources that is not None.
    """
    flag = resolve(layer, "deterministic", deterministic)
    if all(checks.is_off(knob, flag) for knob in knobs):
        return None, flag
    source = next((source for source in sources if source is not None), None)
    if source is None:
        raise ValueError(
            f"`deterministic` is False, but no `rngs` argument was provided to "
            f"{type(layer).__name__}. Pass rngs=nnx.Rngs(seed) to the constructor or the call."
        )
    if isinstance(source, nnx.Rngs):
        source = source[layer.rng_collection]
    return source() if isinstance(source, nnx.RngStream) else checks.key(source, "rngs"), flag


class Traceable(nnx.Module):
    """A layer whose settings may be traced. NNX would hold a tracer as static, and leak it."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, nnx.data(value) if checks.is_traced(value) else value)


class Switchable(Traceable):
    """A layer that `model.train()`, `model.eval()`, `nnx.view` and `mc_dropout` switch."""

    def set_view(self, deterministic: bool | None = None) -> None:
        if deterministic is not None:
            self.deterministic = deterministic


class Options(TypedDict, total=False):
    """The keywords that every layer of the dropout family takes."""

    deterministic: bool | Array | None
    rng_collection: str
    axis_name: AxisName
    rngs: Source


class Stochastic(Switchable):
    """Holds the `Options`: those of `nnx.Dropout`, and `axis_name` as in `jaxreg.dropout`."""

    def __init__(
        self,
        *,
        deterministic: bool | Array | None = False,
        rng_collection: str = "dropout",
        axis_name: AxisName = None,
        rngs: Source = None,
    ) -> None:
        self.deterministic = deterministic
        self.rng_collection = rng_collection
        self.axis_name = axis_name
        self.rngs = fork(rngs, rng_collection)
