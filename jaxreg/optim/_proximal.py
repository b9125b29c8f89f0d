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

from jaxreg._core import checks, dtypes, leaves
from jaxreg._core.units import squared
from jaxreg.optim import _common
from jaxreg.penalties import Penalty


class ProximalState(NamedTuple):
    """The state of a proximal optimizer.

    Attributes:
        step: The number of updates so far.
        moments: The gradient's moments, in at least float32: none, SGD's one or Adam's two.
        mass: The sum of the weights that SGD's momentum has given to the gradients, or None.
        references: The reference of each `tie`, laid out like the parameters.
    """

    step: Array
    moments: tuple[Any, ...]
    mass: Array | None
    references: tuple[Any, ...]


# (gradient, its moments, the leaf's penalty) -> (change of the weight, step size, new moments)
LeafRule = Callable[[Array, list[Array], Any], tuple[Array, Array, list[Array]]]


def proximal_sgd(
    learning_rate: optax.ScalarOrSchedule,
    penalty: Penalty,
    momentum: ArrayLike | None = None,
    nesterov: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Gradient descent on the loss followed by the penalty's proximal map, for exact zeros.

    Without momentum, the step is `w = penalty.prox(w - learning_rate * g, learning_rate)`. Momentum
    sums past gradients with weights that add up to `1 / (1 - momentum)`, and the proximal step
    grows to match. Leave the penalty out of the loss, and put this last in a chain. See Parikh and
    Boyd (2014), https://doi.org/10.1561/2400000003.

    Args:
        learning_rate: A number or a schedule.
        penalty: Any sum of penalties that has a proximal map.
        momentum: The decay of the sum of past gradients, or None for no sum.
        nesterov: Whether to use Nesterov's momentum.

    Returns:
        An optimizer whose `update` needs the parameters.

    >>> import jax.numpy as jnp, optax, jaxreg
    >>> from jaxreg import optim
    >>> tx = optim.proximal_sgd(0.5, jaxreg.l1(1.0))
    >>> w = jnp.array([2.0, -0.25])
    >>> print(optax.apply_updates(w, tx.update(jnp.zeros(2), tx.init(w), w)[0]))
    [1.5 0. ]
    """
    nesterov = checks.boolean("nesterov", nesterov)
    if momentum is not None:
        momentum = checks.probability("momentum", momentum)
    elif nesterov:
        raise ValueError("nesterov=True needs momentum, got None. Pass, for example, momentum=0.9.")

    def rule(state: ProximalState, rate: Array) -> tuple[LeafRule, Array | None]:
        if state.mass is None:
            return lambda g, *_: (g * _like(-rate, g), _like(rate, g), []), None
        decay = dtypes.cast(momentum, state.mass.dtype)
        mass = 1 + decay * state.mass
        step = rate * (1 + decay * mass if nesterov else mass)

        def leaf(g: Array, moments: list[Array], _: Any) -> tuple[Array, Array, list[Array]]:
            trace = g + moments[0] * _like(decay, g)
            direction = g + trace * _like(decay, g) if nesterov else trace
            return direction * _like(-rate, g), _like(step, g), [trace]

        return leaf, mass

    return _proximal(learning_rate, penalty, rule, num_moments=int(momentum is not None))


def proximal_adam(
    learning_rate: optax.ScalarOrSchedule,
    penalty: Penalty,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    eps: ArrayLike = 1e-8,
) -> optax.GradientTransformationExtraArgs:
    """Adam on the loss followed by the penalty's proximal map, for exact zeros.

    Each weight moves by `-step * m_hat`, and the map then uses the same
    `step = learning_rate / (max(sqrt(v_hat), |penalty's gradient|) + eps)`. So, unlike AdamW, this
    minimises loss plus penalty, and `l1` and `group_lasso` give exact zeros. The maximum keeps the
    penalty from moving a weight by more than the learning rate, even if the loss has given it no
    gradient yet. Leave the penalty out of the loss, and put this last in a chain. The method
    follows Yun et al. (2020), https://arxiv.org/abs/2007.07484.

    Args:
        learning_rate: A number or a schedule.
        penalty: Any sum of penalties that has a proximal map.
        b1: The decay of the mean of the gradients, `m_hat`.
        b2: The decay of the mean of their squares, `v_hat`.
        eps: A small number that keeps the denominator above 0.

    Returns:
        An optimizer whose `update` needs the parameters.

    >>> import jax.numpy as jnp, optax, jaxreg
    >>> from jaxreg import optim
    >>> tx = optim.proximal_adam(0.1, jaxreg.l1(1.0))
    >>> w = jnp.array([0.1, 0.05])
    >>> print(optax.apply_updates(w, tx.update(jnp.array([-2.0, -0.2]), tx.init(w), w)[0]).round(3))
    [0.15 0.  ]
    """
    b1, b2, eps = _decay("b1", b1), _decay("b2", b2), checks.number("eps", eps, 0, above=True)

    def rule(state: ProximalState, rate: Array) -> tuple[LeafRule, None]:
        steps = state.step.astype(rate.dtype) + 1
        # Python numbers are subtracted before they are rounded to float32.
        gains = [dtypes.cast(1 - decay, rate.dtype) for decay in (b1, b2)]
        # The total weight that each moment has taken in: 1 - decay ** steps, without cancellation.
        debias = [-1 / jnp.expm1(steps * jnp.log1p(-gain)) for gain in gains]

        def leaf(g: Array, moments: list[Array], part: Any) -> tuple[Array, Array, list[Array]]:
            first, second = (
                moment * _like(decay, g) + value * _like(gain, g)
                for moment, value, decay, gain in zip(
                    moments, (g, squared(g)), (b1, b2), gains, strict=True
                )
            )
            root = jnp.sqrt(second.real * _like(debias[1], g))
            root = jnp.maximum(root, part.steepness()) if part else root
            step = _like(rate, g) / (root + _like(eps, g))
            return first * _like(-debias[0], g) * step, step, [first, second]

        return leaf, None

    return _proximal(learning_rate, penalty, rule, num_moments=2)


def _proximal(
    learning_rate: optax.ScalarOrSchedule,
    penalty: Penalty,
    rule: Callable[[ProximalState, Array], tuple[LeafRule, Array | None]],
    num_moments: int,
) -> optax.GradientTransformationExtraArgs:
    """The optimizer that applies `rule(state, learning rate)` to each leaf, and then the map."""
    _common.check_penalty(penalty)
    if not callable(learning_rate):
        learning_rate = checks.number("learning_rate", learning_rate, 0)

    def init(params: Any) -> Any:
        step, references = jnp.zeros((), jnp.int32), _common.references(penalty, params)
        if jax.tree.leaves(params):
            # Tracing the map refuses a sum that has no exact one before training starts.
            jax.eval_shape(lambda p, r: penalty.at(step, r).prox(p, 1.0), params, references)
        moments = tuple(jax.tree.map(_wide_zeros, params) for _ in range(num_moments))
        mass = jnp.zeros((), jnp.result_type(float)) if num_moments == 1 else None
        return ProximalState(step, moments, mass, references)

    @jax.named_scope("proximal_step")
    def update(updates: Any, state: Any, params: Any = None, **_: Any) -> tuple[Any, Any]:
        columns = _common.columns(params, params, updates, *state.moments)
        rate = learning_rate
        if callable(rate):
            rate = checks.number("The schedule's learning_rate", rate(state.step), 0)
        leaf_rule, mass = rule(state, dtypes.cast(rate, jnp.result_type(float)))
        parts, results = penalty.at(state.step, state.references).by_leaf(params), []
        for part, w, g, *moments in zip(parts, *columns, strict=True):
            if g is not None:
                dtype = jnp.result_type(w)
                change, step, moments = leaf_rule(dtypes.cast(g, dtypes.wide(dtype)), moments, part)
                if part:
                    # Where the map gives 0 this is exactly -w, and `apply_updates` gives exactly 0.
                    change = part.prox(part.w + change, step) - part.w
                g = dtypes.cast(change, dtype)
            results.append((g, *moments))
        changes, *moments = (
            jax.tree.structure(params).unflatten(result[i] for result in results)
            for i in range(1 + num_moments)
        )
        step = dtypes.cast(optax.safe_increment(state.step), jnp.int32)
        return changes, ProximalState(step, tuple(moments), mass, state.references)

    return optax.GradientTransformationExtraArgs(init, update)


def _decay(name: str, value: Any) -> Any:
    """Checks the decay of one of Adam's moments, which must be in [0, 1)."""
    value = checks.probability(name, value)
    if checks.is_exactly(value, 1):
        raise ValueError(
            f"{name} must be below 1, got 1. If optax.inject_hyperparams rounded it to the "
            "parameters' dtype, give that hyperparam_dtype=jnp.float32."
        )
    return checks.poison(value, not checks.is_traced(value) or value < 1)


def _like(value: Any, g: Array) -> Array:
    return dtypes.real(value, g.dtype)


def _wide_zeros(leaf: Any) -> Array:
    return jnp.zeros_like(leaves.read(leaf), dtypes.wide(jnp.result_type(leaf)))
