"""Advantage actor-critic in a corridor, with and without the entropy bonus.

A small reward lies two steps to the left of the start, and a large one ten steps to the right.
At a high learning rate, many runs commit to the small one before they have found the other. The
bonus saves most of those runs, and so does a lower learning rate.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import jaxreg

CELLS, START, HORIZON, EPISODES = 13, 2, 30, 8
LEARNING_RATES = 0.01, 0.03, 0.1, 0.3
REWARDS = np.float32([0.2, *[0] * (CELLS - 2), 1])


def episode(key, logits):
    """The cell, action and reward of each step, and whether the episode was still going."""

    def move(cell, key):
        going = (cell > 0) & (cell < CELLS - 1)
        action = jax.random.categorical(key, logits[cell])
        after = jnp.where(going, cell + 2 * action - 1, cell)
        return after, (cell, action, going * jnp.asarray(REWARDS)[after], going)

    return jax.lax.scan(move, START, jax.random.split(key, HORIZON))[1]


def loss(params, key, bonus):
    cells, actions, rewards, going = jax.vmap(episode, (0, None))(
        jax.random.split(key, EPISODES), params["actor"]
    )
    logits = params["actor"][cells]
    advantage = jax.lax.cumsum(rewards, 1, reverse=True) - params["critic"][cells]
    actor = jaxreg.smoothed_cross_entropy(logits, actions, 0.0) * jax.lax.stop_gradient(advantage)
    total = actor + 0.5 * advantage**2 - bonus * jaxreg.entropy(logits)
    return total.sum(where=going) / EPISODES, rewards.sum(1).mean()


def train(key, bonus, learning_rate, steps):
    """The mean return at each update. The bonus fades to 0, so that the policy can settle."""
    tx = optax.adam(learning_rate)

    def update(carry, index):
        params, state = carry
        gradient, reward = jax.grad(loss, has_aux=True)(
            params, jax.random.fold_in(key, index), bonus * (1 - index / steps)
        )
        updates, state = tx.update(gradient, state)
        return (optax.apply_updates(params, updates), state), reward

    params = {"actor": jnp.zeros((CELLS, 2)), "critic": jnp.zeros(CELLS)}
    return jax.lax.scan(update, (params, tx.init(params)), jnp.arange(steps))[1]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--runs", type=int, default=256, help="at each setting")
    parser.add_argument("--output", default="actor_critic.png")
    arguments = parser.parse_args(argv)
    runs = jax.jit(jax.vmap(train, (0, None, None, None)), static_argnums=3)
    keys = jax.random.split(jax.random.key(0), arguments.runs)
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes, found = figure.subplots(), {}
    for bonus in (0.0, 0.05):
        returns = np.array([runs(keys, bonus, rate, arguments.steps) for rate in LEARNING_RATES])
        found[bonus] = (returns[..., -10:].mean(-1) > 0.6).mean(1)
        for rate, share in zip(LEARNING_RATES, found[bonus], strict=True):
            print(f"bonus {bonus}, learning rate {rate}: {share:.0%} end on the large reward")
        axes.semilogx(LEARNING_RATES, found[bonus], "o-", label=f"entropy bonus {bonus}")
    axes.set(xlabel="learning rate", ylabel="share of runs that end on the large reward")
    axes.set_xticks(LEARNING_RATES, map(str, LEARNING_RATES))
    axes.legend()
    figure.savefig(arguments.output, dpi=100)
    return found


if __name__ == "__main__":
    main()
