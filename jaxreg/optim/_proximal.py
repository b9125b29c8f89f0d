"""Optimizers that follow each gradient step with the penalty's proximal map.

Each moves a weight by `-step * average`, where `average` is a weighted mean of the loss's
gradients, and then applies the map with that same `step`. So whatever the step, a point stays fixed
exactly when it minimises loss plus penalty.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import checks, dtypes
from jaxreg.optim import _carry
from jaxreg.penalties import Penalty, _prox
from jaxreg.penalties._penalty import by_leaf
from jaxreg.penalties._pieces import squared
from jaxreg.penalties._term import scalar_like


class ProximalState(NamedTuple):
    """The number of steps, the gradient's moments in at least float32, and each `tie`'s reference.

    `mass` is the sum of the weights of the gradients in SGD's momentum.
    """

    step: Array
    moments: tuple[Any, ...]
    mass: Array | None
    references: tuple[Any, ...]


# (gradient, its moments) -> (change of the weight, step size, new moments)
LeafRule = Callable[[Array, list[Array]], tuple[Array, Any, list[Array]]]


def proximal_sgd(
    learning_rate: optax.ScalarOrSchedule,
    penalty: Penalty,
    momentum: ArrayLike | None = None,
    nesterov: bool = False,
) -> optax.GradientTransformation:
    """`optax.sgd` on the loss, then `penalty.prox`, for exact zeros (Parikh and Boyd, 2014).

    Momentum sums past gradients with weights that add up to `1 / (1 - momentum)`, and the proximal
    step grows to match. Leave the penalty out of the loss, and put this last in a chain.

    >>> import jax.numpy as jnp, optax, jaxreg
    >>> from jaxreg import optim
    >>> tx = optim.proximal_sgd(0.5, jaxreg.l1(1.0))
    >>> w = jnp.array([2.0, -0.25])
    >>> print(optax.apply_updates(w, tx.update(jnp.zeros(2), tx.init(w), w)[0]))
    [1.5 0. ]
    """
    nesterov = checks.boolean("nesterov", nesterov)
    if momentum is not None:
        checks.probability("momentum", momentum)
    elif nesterov:
        raise ValueError("nesterov=True needs momentum, got None. Pass, for example, momentum=0.9.")

    def rule(state: ProximalState, rate: Array) -> tuple[LeafRule, Array | None]:
        if state.mass is None:
            return lambda g, _: (g * scalar_like(-rate, g), scalar_like(rate, g), []), None
        decay = dtypes.cast(momentum, state.mass.dtype)
        mass = 1 + decay * state.mass
        step = rate * (1 + decay * mass if nesterov else mass)

        def leaf(g: Array, moments: list[Array]) -> tuple[Array, Any, list[Array]]:
            trace = g + moments[0] * scalar_like(decay, g)
            direction = g + trace * scalar_like(decay, g) if nesterov else trace
            return direction * scalar_like(-rate, g), scalar_like(step, g), [trace]

        return leaf, mass

    return _proximal(learning_rate, penalty, rule, num_moments=int(momentum is not None))


def proximal_adam(
    learning_rate: optax.ScalarOrSchedule,
    penalty: Penalty,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
) -> optax.GradientTransformation:
    """`optax.adam` on the loss, then the proximal map in Adam's own metric (Yun et al., 2021).

    Each weight's proximal step is `learning_rate / (sqrt(v_hat) + eps)`. So unlike AdamW it
    minimises loss plus penalty, and `l1` and `group_lasso` give exact zeros. Leave the penalty out
    of the loss, and put this last in a chain.

    >>> import jax.numpy as jnp, optax, jaxreg
    >>> from jaxreg import optim
    >>> tx = optim.proximal_adam(0.1, jaxreg.l1(1.0))
    >>> w = jnp.array([0.1, 0.1])
    >>> print(optax.apply_updates(w, tx.update(jnp.array([-2.0, -0.2]), tx.init(w), w)[0]).round(3))
    [0.15 0.  ]
    """
    for name, decay in (("b1", b1), ("b2", b2)):
        checks.probability(name, decay)
        if not checks.is_traced(decay) and decay == 1:
            raise ValueError(
                f"{name} must be below 1, got 1. If optax.inject_hyperparams rounded it to the "
                "parameters' dtype, give that hyperparam_dtype=jnp.float32."
            )
    checks.number("eps", eps, 0, above=True)

    def rule(state: ProximalState, rate: Array) -> tuple[LeafRule, None]:
        steps = state.step.astype(rate.dtype) + 1
        # Python numbers are subtracted before they are rounded to float32.
        gains = [dtypes.cast(1 - decay, rate.dtype) for decay in (b1, b2)]
        # The total weight that each moment has taken in: 1 - decay ** steps, without cancellation.
        debias = [-1 / jnp.expm1(steps * jnp.log1p(-gain)) for gain in gains]

        def leaf(g: Array, moments: list[Array]) -> tuple[Array, Any, list[Array]]:
            first, second = (
                moment * scalar_like(decay, g) + value * scalar_like(gain, g)
                for moment, value, decay, gain in zip(
                    moments, (g, squared(g)), (b1, b2), gains, strict=True
                )
            )
            root = jnp.sqrt(second.real * scalar_like(debias[1], g))
            step = scalar_like(rate, g) / (root + scalar_like(eps, g))
            return first * scalar_like(-debias[0], g) * step, step, [first, second]

        return leaf, None

    return _proximal(learning_rate, penalty, rule, num_moments=2)


def _proximal(
    learning_rate: optax.ScalarOrSchedule,
    penalty: Penalty,
    rule: Callable[[ProximalState, Array], tuple[LeafRule, Array | None]],
    num_moments: int,
) -> optax.GradientTransformation:
    _carry.check_penalty(penalty)
    if not callable(learning_rate):
        checks.number("learning_rate", learning_rate, 0)

    def init(params: Any) -> Any:
        if jax.tree.leaves(params):
            # Traced only, so that a sum with no exact map is refused before training starts.
            jax.eval_shape(lambda: _check_exact(penalty, params))
        moments = (jax.tree.map(_wide_zeros, params) for _ in range(num_moments))
        mass = jnp.zeros((), jnp.result_type(float)) if num_moments == 1 else None
        references = _carry.references(penalty, params)
        return ProximalState(jnp.zeros((), jnp.int32), tuple(moments), mass, references)

    @jax.named_scope("proximal_step")
    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        _carry.check_params(params)
        rate = learning_rate(state.step) if callable(learning_rate) else learning_rate
        leaf_rule, mass = rule(state, dtypes.cast(rate, jnp.result_type(float)))
        rows = by_leaf(_carry.current(penalty, state.step, state.references), params)
        structure, results = jax.tree.structure(params), []
        columns = (structure.flatten_up_to(tree) for tree in (updates, *state.moments))
        for (leaf, w, pieces), g, *moments in zip(rows, *columns, strict=True):
            if g is not None:
                dtype = jnp.result_type(leaf.value)
                change, step, moments = leaf_rule(dtypes.cast(g, dtypes.wide(dtype)), moments)
                if pieces:
                    # Where the map gives 0 this is exactly -w, and `apply_updates` gives exactly 0.
                    change = _prox.prox(pieces, w + change, step, start=w) - w
                g = dtypes.cast(change, dtype)
            results.append((g, *moments))
        changes, *moments = (
            structure.unflatten([result[i] for result in results]) for i in range(1 + num_moments)
        )
        step = dtypes.cast(optax.safe_increment(state.step), jnp.int32)
        return changes, ProximalState(step, tuple(moments), mass, state.references)

    return optax.GradientTransformation(init, update)


def _check_exact(penalty: Penalty, params: Any) -> None:
    for leaf, _, pieces in by_leaf(penalty.at(jnp.zeros((), jnp.int32)), params):
        _prox.check_exact(leaf.path, pieces)


def _wide_zeros(leaf: Any) -> Array:
    return jnp.zeros_like(leaf, dtypes.wide(jnp.result_type(leaf)))
