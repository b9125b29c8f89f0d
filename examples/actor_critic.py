"""Advantage actor-critic in a corridor, with and without the entropy bonus.

A small reward lies two steps to the left of the start, and a large one ten steps to the right.
Without the bonus, many runs commit to the small one before they have found the other.
"""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure

import jaxreg

CELLS, START, HORIZON, EPISODES = 13, 2, 30, 8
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


def train(key, bonus, steps):
    """The mean return at each update. The bonus fades to 0, so that the policy can settle."""
    tx = optax.adam(0.2)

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
    parser.add_argument("--output", default="actor_critic.png")
    arguments = parser.parse_args(argv)
    runs = jax.jit(jax.vmap(train, (0, None, None)), static_argnums=2)
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes, found = figure.subplots(), {}
    for bonus in (0.0, 0.05):
        returns = np.asarray(runs(jax.random.split(jax.random.key(0), 64), bonus, arguments.steps))
        found[bonus] = (returns[:, -10:].mean(1) > 0.6).mean()
        print(f"bonus {bonus}: {found[bonus]:.0%} of {len(returns)} runs end on the large reward")
        axes.plot(returns.mean(0), label=f"entropy bonus {bonus}")
    axes.set(xlabel="update", ylabel="return, mean of 64 runs")
    axes.legend()
    figure.savefig(arguments.output, dpi=100)
    return found


if __name__ == "__main__":
    main()
