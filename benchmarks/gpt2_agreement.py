"""Checks the logits and the loss of the fine-tuning example's model against transformers."""

from pydoc_data.topics import topics

import numpy as np
import torch
import transformers
from flax import nnx

from examples import fine_tune_gpt2

NAME = "distilbert/distilgpt2"


def main():
    # The second length is long enough to be tiled.
    rows = fine_tune_gpt2.load_text(NAME, "\n\n".join(topics.values()), 8, 400)[0][0, :1]
    model = fine_tune_gpt2.load_model(NAME)
    published = transformers.AutoModelForCausalLM.from_pretrained(NAME).eval()
    run = nnx.jit(lambda model, rows: (model(rows) @ model.wte[...].T, model.loss(rows)))
    for tokens in (rows[:, :32], rows):
        logits, loss = run(model, tokens)
        with torch.no_grad():
            expected = published(torch.tensor(tokens), labels=torch.tensor(tokens))
        error, largest = np.abs(logits - expected.logits.numpy()).max(), np.abs(logits).max()
        print(
            f"{tokens.size} tokens: logits of up to {largest:.0f} differ by at most {error:.1e}; "
            f"the loss is {loss:.5f} against {expected.loss:.5f}"
        )
        assert error < 1e-4 * largest
        assert abs(loss - expected.loss.item()) < 1e-4


if __name__ == "__main__":
    main()
