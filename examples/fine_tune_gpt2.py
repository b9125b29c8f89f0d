"""Fine-tunes distilgpt2 on a few thousand tokens, plain and regularized, each stopped at its best.

The regularized arm has dropout on the attention weights and the residuals, NEFTune, Mixout and
layer-wise learning-rate decay. Both arms freeze the embeddings. Run it again to resume.
The arms share one seed and one untuned learning rate, so a gap between them proves nothing.

The model is by Hugging Face, distilled from OpenAI's GPT-2. The default text is the Python language
reference that ships with Python, by the Python Software Foundation.
"""

import argparse
import functools
import json
import zlib
from pathlib import Path
from pydoc_data.topics import topics

import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx
from huggingface_hub import hf_hub_download
from matplotlib.figure import Figure
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from tqdm import tqdm

import jaxreg
from jaxreg import nnx as reg
from jaxreg import optim

BATCH = 4
ARMS = {
    "plain": {"dropout": 0.0, "neftune": 0.0, "mixout": 0.0, "layer_decay": 1.0},
    "regularized": {"dropout": 0.1, "neftune": 5.0, "mixout": 0.3, "layer_decay": 0.9},
}


class Frozen(nnx.Variable):
    """A pretrained array that is not trained."""


class Block(nnx.Module):
    def __init__(self, config, rate, rngs):
        width, self.rate = config["n_embd"], rate
        norm = functools.partial(nnx.LayerNorm, width, epsilon=config["layer_norm_epsilon"])
        self.ln_1, self.ln_2 = norm(rngs=rngs), norm(rngs=rngs)
        self.attention = nnx.MultiHeadAttention(
            config["n_head"],
            width,
            dropout_rate=rate,
            broadcast_dropout=False,
            attention_fn=reg.attention_fn,
            decode=False,
            keep_rngs=False,
            rngs=rngs,
        )
        self.c_fc = nnx.Linear(width, 4 * width, rngs=rngs)
        self.c_proj = nnx.Linear(4 * width, width, rngs=rngs)

    def __call__(self, x, key, deterministic):
        rngs = nnx.Rngs(dropout=key)
        drop = functools.partial(jaxreg.dropout, rate=self.rate, deterministic=deterministic)
        y = self.attention(self.ln_1(x), is_causal=True, deterministic=deterministic, rngs=rngs)
        x += drop(rngs.dropout(), y)
        return x + drop(rngs.dropout(), self.c_proj(nnx.gelu(self.c_fc(self.ln_2(x)))))


class GPT2(nnx.Module):
    def __init__(self, config, rate, alpha, rngs):
        width, self.depth, self.alpha = config["n_embd"], config["n_layer"], alpha
        self.wte = Frozen(jnp.zeros((config["vocab_size"], width)))
        self.wpe = Frozen(jnp.zeros((config["n_positions"], width)))
        keys = jax.random.split(rngs(), self.depth)
        self.h = nnx.vmap(lambda key: Block(config, rate, nnx.Rngs(key)))(keys)
        self.ln_f = nnx.LayerNorm(width, epsilon=config["layer_norm_epsilon"], rngs=rngs)

    def __call__(self, tokens, key=None):
        """The last hidden states, whose product with `wte.T` is the logits. A key adds noise."""
        deterministic = key is None
        keys = jax.random.split(jax.random.key(0) if deterministic else key, self.depth + 1)

        @nnx.scan(in_axes=(nnx.Carry, 0, 0), out_axes=nnx.Carry)
        def blocks(x, block, key):
            return block(x, key, deterministic)

        x = jaxreg.neftune(keys[0], self.wte[tokens], self.alpha, deterministic=deterministic)
        return self.ln_f(blocks(x + self.wpe[: tokens.shape[1]], self.h, keys[1:]))

    def loss(self, rows, key=None):
        hidden = self(rows[:, :-1], key)
        return jaxreg.linear_cross_entropy(hidden, self.wte[...].T, rows[:, 1:])


def fetch(name, file):
    return str(Path(name, file)) if Path(name).is_dir() else hf_hub_download(name, file)


def load_model(name, rate=0.0, alpha=0.0):
    """A GPT-2 from Hugging Face or a folder, with the arrays of its blocks stacked for `scan`."""
    config = json.loads(Path(fetch(name, "config.json")).read_text("utf-8"))
    published = load_file(fetch(name, "model.safetensors"))
    published = {path.removeprefix("transformer."): x for path, x in published.items()}
    graph, state = nnx.split(nnx.eval_shape(lambda: GPT2(config, rate, alpha, nnx.Rngs(0))))
    modules = {"out": "attn.c_proj", "c_fc": "mlp.c_fc", "c_proj": "mlp.c_proj"}
    joined = ["query", "key", "value"]
    modules |= dict.fromkeys(joined, "attn.c_attn")

    def find(path, like):
        names = [entry.key for entry in path]
        leaf = "bias" if names[-1] == "bias" else "weight"
        if names[0] != "h":
            return jnp.asarray(published[f"{names[0]}.{leaf}"])
        module = modules.get(names[-2], names[-2])
        stack = np.stack([published[f"h.{i}.{module}.{leaf}"] for i in range(config["n_layer"])])
        if names[-2] in joined:
            stack = np.split(stack, 3, -1)[joined.index(names[-2])]
        return jnp.asarray(stack.reshape(like.shape))

    nnx.replace_by_pure_dict(state, jax.tree.map_with_path(find, nnx.to_pure_dict(state)))
    return nnx.merge(graph, state)


def load_text(name, text, rows, length):
    """Rows of tokens to train on, half as many to stop by, and as many to test on."""
    # Repeated paragraphs would leak into the held-out text.
    paragraphs = sorted({" ".join(part.split()) for part in text.split("\n\n")})
    paragraphs = np.random.default_rng(0).permutation([p for p in paragraphs if p.endswith(".")])
    tokens = Tokenizer.from_file(fetch(name, "tokenizer.json")).encode("\n".join(paragraphs)).ids
    needed = rows * 5 // 2 * (length + 1)
    if len(tokens) < needed:
        raise SystemExit(f"The text has {len(tokens)} tokens; it needs {needed}. Lower --rows.")
    batches = np.reshape(tokens[:needed], (-1, BATCH, length + 1))
    return np.split(batches, [rows // BATCH, rows * 3 // 2 // BATCH])


def fine_tune(arm, data, options, folder):
    """The validation perplexity after each epoch, and the test perplexity of the best epoch."""
    (training, validation, test), knobs = data, ARMS[arm]
    model = load_model(options.model, knobs["dropout"], knobs["neftune"])
    graph, pretrained, frozen = nnx.split(model, nnx.Param, Frozen)
    tx = optax.chain(
        optax.clip_by_global_norm(1.0),
        optax.adam(options.learning_rate),
        optim.layerwise_decay(knobs["layer_decay"]),
    )

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params, moments, pretrained, frozen, rows, key):
        def loss(params):
            mixing, noise = jax.random.split(key)
            params = jaxreg.mixout(mixing, params, pretrained, knobs["mixout"])
            return nnx.merge(graph, params, frozen).loss(rows, noise)

        updates, moments = tx.update(jax.grad(loss)(params), moments, params)
        return optax.apply_updates(params, updates), moments

    evaluate = jax.jit(lambda params, frozen, rows: nnx.merge(graph, params, frozen).loss(rows))

    def perplexity(params, batches):
        return float(np.exp(np.mean([evaluate(params, frozen, rows) for rows in batches])))

    stopper = jaxreg.early_stopping(patience=2).on_host()
    params = jax.tree.map(jnp.copy, pretrained)
    moments, stop = tx.init(params), stopper.init(params)
    with ocp.CheckpointManager(
        folder / arm, options=ocp.CheckpointManagerOptions(max_to_keep=1)
    ) as manager:
        if manager.latest_step() is None:
            curve = [perplexity(params, validation)]
            stop = stopper.update(stop, curve[0], params)
        else:
            state = ocp.args.StandardRestore((params, moments, stop))
            like = ocp.args.Composite(state=state, curve=ocp.args.JsonRestore())
            saved = manager.restore(manager.latest_step(), args=like)
            (params, moments, stop), curve = saved.state, saved.curve

        steps = len(training)
        with tqdm(desc=arm, initial=(len(curve) - 1) * steps, total=options.epochs * steps) as bar:
            while (epoch := len(curve)) <= options.epochs and not stop.should_stop:
                # The order and the keys follow from the epoch, so a resumed run is the same run.
                rows = np.random.default_rng(epoch).permutation(np.concatenate(training))
                keys = jax.random.split(jax.random.key(epoch), steps)
                for batch, key in zip(rows.reshape(training.shape), keys, strict=True):
                    params, moments = step(params, moments, pretrained, frozen, batch, key)
                    jax.block_until_ready(params)
                    bar.update()
                curve.append(perplexity(params, validation))
                bar.set_postfix(perplexity=curve[-1])
                stop = stopper.update(stop, curve[-1], params)
                state = ocp.args.StandardSave((params, moments, stop))
                manager.save(
                    epoch, args=ocp.args.Composite(state=state, curve=ocp.args.JsonSave(curve))
                )
    return curve, perplexity(jax.device_put(stop.best_params), test)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a GPT-2's name or folder")
    parser.add_argument(
        "--text", type=Path, help="a UTF-8 file, with blank lines between paragraphs"
    )
    parser.add_argument("--rows", type=int, default=32, help="to train on; a multiple of 8")
    parser.add_argument("--length", type=int, default=128, help="the tokens in a row")
    parser.add_argument("--epochs", type=int, default=10, help="the most for each arm")
    parser.add_argument("--learning-rate", type=float, default=2e-4)
    parser.add_argument("--checkpoints", type=Path, default="checkpoints")
    parser.add_argument("--output", default="fine_tune_gpt2.png")
    options = parser.parse_args(argv)
    if options.rows < 1 or options.rows % (2 * BATCH):
        parser.error(f"--rows must be a positive multiple of {2 * BATCH}, got {options.rows}")
    text = options.text.read_text("utf-8") if options.text else "\n\n".join(topics.values())
    data = load_text(options.model, text, options.rows, options.length)
    # A run with other data or settings must not resume from this one.
    settings = repr((options.model, options.learning_rate, ARMS, data[0].tolist()))
    folder = options.checkpoints.resolve() / f"gpt2-{zlib.crc32(settings.encode()):08x}"

    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes, results = figure.subplots(), {}
    for arm, colour in zip(ARMS, ("tab:red", "tab:blue"), strict=True):
        curve, test = results[arm] = fine_tune(arm, data, options, folder)
        best = int(np.argmin(curve))
        print(
            f"{arm}: validation perplexity {curve[0]:.1f} at first and {curve[best]:.1f} at epoch "
            f"{best}, where the test perplexity is {test:.1f}"
        )
        axes.plot(curve, color=colour, label=f"{arm}: {test:.1f} on the test text, at the dot")
        axes.plot(best, curve[best], "o", color=colour)
    axes.set(xlabel="epoch", ylabel="validation perplexity")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend()
    figure.savefig(options.output, dpi=100)
    return results


if __name__ == "__main__":
    main()
