import jax
import numpy as np
import optax

from benchmarks.porting.compare import normal, same
from benchmarks.porting.pages import section

check = section("optax")
PARAMS = {"dense": {"kernel": normal(4, 3), "bias": normal(3)}, "norm": {"scale": normal(3)}}
KERNEL = {"dense": {"kernel": True, "bias": False}, "norm": {"scale": False}}


def update(transformation):
    gradient = jax.tree.map(np.cos, PARAMS)
    return transformation.update(gradient, transformation.init(PARAMS), PARAMS)[0]


@check("add_decayed_weights(s, mask)")
def masked_decay(row):
    for mask in (KERNEL, {"dense": False, "norm": True}, lambda params: KERNEL):
        same(update(row.ours(s=0.1, mask=mask)), update(row.theirs(optax, s=0.1, mask=mask)))


@check("add_decayed_weights(s),")
def decay(row):
    same(update(row.ours(s=0.1)), update(row.theirs(optax, s=0.1)))


@check("adamw")
def adamw(row):
    ours = optax.adamw(0.1, weight_decay=0.5, **row.options())
    same(update(ours), update(optax.adamw(0.1, weight_decay=0.5, mask=KERNEL)))


@check("softmax_cross_entropy")
def smoothing(row):
    names = {"logits": normal(8, 5), "labels": np.arange(8) % 5, "e": 0.1}
    same(row.ours(**names), row.theirs(optax, one_hot=np.eye(5)[names["labels"]], **names))


@check("L1 in the loss")
def lasso(row):
    """Both minimize one objective, whose minimum is the target shrunk by `s`."""
    target, s = normal(6, 5), 0.5
    rate = optax.cosine_decay_schedule(0.05, 2000)

    def train(optimizer, strength):
        def loss(params):
            w = params["kernel"]
            return ((w - target) ** 2).sum() / 2 + strength * abs(w).sum()

        def step(_, carry):
            updates, state = optimizer.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
            return optax.apply_updates(carry[0], updates), state

        params = {"kernel": normal(6, 5, seed=1)}
        return jax.lax.fori_loop(0, 2000, step, (params, optimizer.init(params)))[0]["kernel"]

    ours, theirs = train(row.ours(rate=rate, s=s), 0), train(optax.adam(rate), s)
    same(ours, theirs, 1e-2)
    assert ((ours == 0) == (abs(target) < s)).all()
    assert (theirs != 0).all()
