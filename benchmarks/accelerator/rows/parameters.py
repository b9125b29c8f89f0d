"""Penalties, optimizer steps and stoppers, on twelve stacked feed-forward blocks."""

import jax
import jax.numpy as jnp
import optax

import jaxreg
from benchmarks.accelerator.row import Budget, Row, normal
from jaxreg import optim

S, RATE, LAYERS = 1e-3, 1e-2, 12
SHAPES = {"up": (768, 3072), "down": (3072, 768)}
KERNELS = {"blocks": {name: {"kernel": True, "bias": False} for name in SHAPES}}


def parameters(seed=1, dtype=jnp.float32):
    def dense(shape):
        shapes = {"kernel": (LAYERS, *shape), "bias": (LAYERS, shape[1])}
        return {name: normal(each, dtype, seed) for name, each in shapes.items()}

    return {"blocks": {name: dense(shape) for name, shape in SHAPES.items()}}


def on_kernels(f, params, *rest):
    return jax.tree.map(lambda pick, w, *r: f(w, *r) if pick else w, KERNELS, params, *rest)


def lengths(w):
    return jnp.sqrt((w * w).sum(1, keepdims=True))


def soft_threshold(w, t=RATE * S):
    return jnp.sign(w) * jnp.maximum(jnp.abs(w) - t, 0)


def shrink_groups(w):
    return w * jnp.maximum(1 - RATE * S / lengths(w), 0)


def clip_lengths(w):
    return w * jnp.minimum(3.0 / lengths(w), 1)


def onto_the_ball(updates, params):
    return on_kernels(lambda u, w: clip_lengths(w + u) - w, updates, params)


def adam_with_groups():
    """Adam, then the group lasso's proximal map in Adam's metric, by one Newton step."""

    def shrink(change, w, nu):
        v, r, threshold = w + change, lengths(w), RATE * S / (jnp.sqrt(nu) + 1e-8)
        ratios = (v / (r + threshold)) ** 2
        total, slope = (t.sum(1, keepdims=True) for t in (ratios, ratios / (r + threshold)))
        r = jnp.maximum(r + total / slope * (jnp.sqrt(total) - 1), 0)
        return v * r / (r + threshold) - w

    def update(grads, state, params):
        updates, state = ADAM.update(grads, state)
        nu = optax.tree.bias_correction(state[0].nu, 0.999, state[0].count)
        return on_kernels(shrink, updates, params, nu), state

    return optax.GradientTransformation(ADAM.init, update)


def in_a_loss(name, formula):
    def peer(params):
        return S * sum(formula(w["kernel"].astype(jnp.float32)) for w in params["blocks"].values())

    return Row(
        name, getattr(jaxreg, name)(S), peer, lambda: (parameters(dtype=jnp.bfloat16),), (0,)
    )


def step(name, ours, peer, then=lambda w: w, **options):
    """A whole step, with parameters and state donated. The peer applies `then` to each kernel."""

    def stepper(tx, then):
        def function(params, state, grads):
            updates, state = tx.update(grads, state, params)
            return on_kernels(then, optax.apply_updates(params, updates)), state

        return function

    def arguments(tx):
        return lambda: (parameters(), tx.init(parameters()), parameters(2))

    functions = stepper(ours, lambda w: w), stepper(peer, then)
    options |= {"peer_arguments": arguments(peer), "donate": (0, 1), "against": "optax"}
    return Row(f"optim.{name}", *functions, arguments(ours), **options)


def by_depth(updates, params):
    factors = 0.8 ** jnp.arange(LAYERS, 0, -1)
    return jax.tree.map(lambda u: u * factors.reshape(-1, *[1] * (u.ndim - 1)), updates)


def tie(params, reference):
    pairs = zip(jax.tree.leaves(params), jax.tree.leaves(reference), strict=True)
    return S / 2 * sum(((w - start) ** 2).sum() for w, start in pairs)


def sparsity(params):
    zeros = [layer["kernel"] == 0 for layer in params["blocks"].values()]
    return [(zero.sum(), zero.all(1).sum()) for zero in zeros]


def keep_the_best(best, params, loss):
    new = (loss, params)
    return (jax.tree.map(lambda a, b: jnp.where(loss < best[0], a, b), new, best),)


STOPPER, SGD, ADAM = jaxreg.early_stopping(5), optax.sgd(RATE, 0.9), optax.adam(RATE)
ADAMW = optax.adamw(RATE, mask=KERNELS)
GROUP_ADAM = optim.proximal_adam(RATE, jaxreg.group_lasso(S))
MAX_NORM = optax.chain(ADAM, optim.max_norm(3.0))
RETURNS_UPDATES = (
    "The peer is no optax transformation. One that is returns updates, and adding them reads the "
    "weights once more."
)
ROWS = [
    in_a_loss("l1", lambda w: jnp.abs(w).sum()),
    in_a_loss("l2", lambda w: (w * w).sum() / 2),
    in_a_loss("elastic_net", lambda w: (jnp.abs(w) / 2 + w * w / 4).sum()),
    in_a_loss("group_lasso", lambda w: lengths(w).sum()),
    Row("tie", lambda p, r: jaxreg.tie(S, r)(p), tie, lambda: (parameters(), parameters(2)), (0,)),
    Row(
        "Penalty[prox]",
        lambda params: (jaxreg.l1(S) + jaxreg.group_lasso(S)).prox(params, RATE),
        lambda params: on_kernels(lambda w: shrink_groups(soft_threshold(w)), params),
        lambda: (parameters(),),
        wrt=(0,),
    ),
    Row("sparsity", jaxreg.sparsity, sparsity, lambda: (parameters(),)),
    step(
        "add_penalty",
        optax.chain(optim.add_penalty(jaxreg.l2(S)), SGD),
        optax.chain(optax.add_decayed_weights(S, KERNELS), SGD),
    ),
    step("proximal_sgd", optim.proximal_sgd(RATE, jaxreg.l1(S), 0.9), SGD, soft_threshold),
    step("proximal_adam", optim.proximal_adam(RATE, jaxreg.elastic_net(S)), ADAMW),
    step("proximal_adam[groups]", GROUP_ADAM, adam_with_groups()),
    step(
        "proximal_adam[groups, uniform peer]",
        GROUP_ADAM,
        ADAM,
        shrink_groups,
        budget=Budget(1.23, why="The peer ignores Adam's metric, and so misses the minimiser."),
    ),
    step("max_norm", MAX_NORM, optax.chain(ADAM, optax.stateless(onto_the_ball))),
    step(
        "max_norm[after the step]",
        MAX_NORM,
        ADAM,
        clip_lengths,
        budget=Budget(1.12, None, mib=110, why=RETURNS_UPDATES),
    ),
    step(
        "layerwise_decay",
        optax.chain(ADAMW, optim.layerwise_decay(0.8)),
        optax.chain(ADAMW, optax.stateless(by_depth)),
    ),
    Row(
        "early_stopping",
        lambda state, params, loss: (STOPPER.update(state, loss, params),),
        keep_the_best,
        lambda: (STOPPER.init(parameters()), parameters(2), jnp.float32(1)),
        peer_arguments=lambda: ((jnp.float32(2), parameters()), parameters(2), jnp.float32(1)),
        covers=(
            "Stopper",
            "stop_after",
            "stop_when_converged",
            "stop_when_diverging",
            "retraining",
        ),
        donate=(0,),
    ),
]
