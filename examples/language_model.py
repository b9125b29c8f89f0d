"""A small word-level LSTM, plain and with the regularizers of AWD-LSTM (Merity et al., 2017).

Those are embedding dropout, variational dropout, DropConnect on the recurrent weights, and a
penalty on the size and the change of activations. Both models tie their embedding. The default text
is the Python language reference that ships with Python, by the Python Software Foundation.
The models share one seed and one untuned learning rate, so a gap between them proves little.
"""

import argparse
import collections
import re
from pathlib import Path
from pydoc_data.topics import topics

import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from matplotlib.figure import Figure
from tqdm import trange

import jaxreg
from jaxreg import nnx as reg
from jaxreg import select

WIDTH, LENGTH, BATCH = 128, 32, 16


class LanguageModel(nnx.Module):
    def __init__(self, words, strength, rngs):
        self.embed = reg.TiedEmbedding(words, WIDTH, rate=0.05 * strength, rngs=rngs)
        cell = nnx.OptimizedLSTMCell(WIDTH, WIDTH, rngs=rngs)
        lstm = reg.VariationalRNN(cell, input_rate=0.3 * strength, rngs=rngs)
        self.lstm = reg.DropConnect(
            lstm, 0.4 * strength, select.matching("*dense_h/kernel"), rngs=rngs
        )
        self.drop = reg.VariationalDropout(0.3 * strength, rngs=rngs)
        self.strength = strength

    def __call__(self, tokens):
        """The mean cross-entropy of each next word, and the penalty on activations."""
        states = self.lstm(self.embed(tokens[:, :-1]))
        dropped = self.drop(states)
        loss = jaxreg.smoothed_cross_entropy(self.embed.attend(dropped), tokens[:, 1:], 0.0).mean()
        return loss, self.strength * ((dropped**2).mean() + (jnp.diff(states, axis=1) ** 2).mean())


def load(text, limit):
    """Training and validation sequences from different paragraphs, and the vocabulary's size."""
    # Repeated paragraphs would leak into the validation text.
    paragraphs = sorted(
        {tuple(re.findall(r"[a-z]+|[.,;:]", part)) for part in text.lower().split("\n\n")}
    )
    order = np.random.default_rng(0).permutation(len(paragraphs))
    words = [word for index in order for word in paragraphs[index]][:limit]
    rows = len(words) // (LENGTH + 1)
    if rows < 2 * BATCH:
        raise SystemExit(f"The text has {len(words)} words; it needs {2 * BATCH * (LENGTH + 1)}.")
    cut = rows * 85 // 100
    counts = collections.Counter(words[: cut * (LENGTH + 1)])
    ids = {
        word: index for index, word in enumerate((w for w, n in counts.items() if n > 1), start=1)
    }
    tokens = np.array([ids.get(word, 0) for word in words[: rows * (LENGTH + 1)]]).reshape(rows, -1)
    return tokens[:cut], tokens[cut:], len(ids) + 1


@nnx.jit
def step(model, optimizer, tokens):
    optimizer.update(model, nnx.grad(lambda model: sum(model(tokens)))(model))


@nnx.jit
def perplexity(model, tokens):
    return jnp.exp(model(tokens)[0])


def train(training, validation, words, strength, epochs):
    model, rng = LanguageModel(words, strength, nnx.Rngs(0)), np.random.default_rng(0)
    batches = len(training) // BATCH
    schedule = optax.cosine_decay_schedule(1e-2, epochs * batches)
    optimizer = nnx.Optimizer(
        model, optax.chain(optax.clip_by_global_norm(0.25), optax.adam(schedule)), wrt=nnx.Param
    )
    curve = []
    for _ in trange(epochs, desc="regularized" if strength else "plain"):
        model.train()
        for rows in rng.permutation(len(training))[: batches * BATCH].reshape(batches, BATCH):
            step(model, optimizer, training[rows])
        model.eval()
        curve.append(
            [perplexity(model, tokens) for tokens in (training[: len(validation)], validation)]
        )
    return np.array(curve)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file of English text")
    parser.add_argument("--words", type=int, default=40_000, help="the most words to read")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--output", default="language_model.png")
    arguments = parser.parse_args(argv)
    text = arguments.text.read_text("utf-8") if arguments.text else "\n\n".join(topics.values())
    data = load(text, arguments.words)

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes, curves = figure.subplots(), {}
    for name, strength, colour in (("plain", 0.0, "tab:red"), ("regularized", 1.0, "tab:blue")):
        curves[name] = curve = train(*data, strength, arguments.epochs)
        print(
            f"{name}: best validation perplexity {curve[:, 1].min():.1f}, last {curve[-1, 1]:.1f}"
        )
        for values, split, style in zip(curve.T, ("train", "validation"), (":", "-"), strict=True):
            axes.semilogy(
                range(1, len(curve) + 1), values, style, color=colour, label=f"{name}, {split}"
            )
    axes.set(xlabel="epoch", ylabel="perplexity")
    axes.legend()
    figure.savefig(arguments.output, dpi=100)
    return curves


if __name__ == "__main__":
    main()
