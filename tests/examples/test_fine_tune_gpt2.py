import json

import numpy as np
import pytest
import tokenizers
from safetensors import numpy as safetensors

from examples import fine_tune_gpt2

WORDS = ["the", "cat", "dog", "saw", "ate", "a", "fish", "."]
MATRICES = {
    "attn.c_attn": (8, 24),
    "attn.c_proj": (8, 8),
    "mlp.c_fc": (8, 32),
    "mlp.c_proj": (32, 8),
}


def publish(folder):
    """A tiny random GPT-2 and a text, in the files that Hugging Face uses."""
    rng = np.random.default_rng(0)
    shapes = {f"h.{i}.{name}": shape for i in range(2) for name, shape in MATRICES.items()}
    shapes |= {name: (8,) for name in ("h.0.ln_1", "h.0.ln_2", "h.1.ln_1", "h.1.ln_2", "ln_f")}
    arrays = {f"{name}.weight": shape for name, shape in shapes.items()}
    arrays |= {f"{name}.bias": shape[-1:] for name, shape in shapes.items()}
    arrays |= {"wte.weight": (8, 8), "wpe.weight": (8, 8)}
    arrays = {name: np.float32(rng.normal(0, 0.5, shape)) for name, shape in arrays.items()}
    safetensors.save_file(arrays, folder / "model.safetensors")
    config = dict.fromkeys(["n_embd", "vocab_size", "n_positions"], 8)
    config |= {"n_head": 2, "n_layer": 2, "layer_norm_epsilon": 1e-5}
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)})
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    sentences = (" ".join(["the", *rng.choice(WORDS[1:5], 4), "a fish ."]) for _ in range(99))
    (folder / "text").write_text("\n\n".join(sentences))


@pytest.mark.slow
def test_it_learns_and_a_resumed_run_is_the_same_run(tmp_path):
    publish(tmp_path)

    def run(epochs, checkpoints):
        options = {"model": tmp_path, "text": tmp_path / "text", "output": tmp_path / "curves.png"}
        options |= {"rows": 16, "length": 7, "learning-rate": 0.03, "epochs": epochs}
        options["checkpoints"] = tmp_path / checkpoints
        return fine_tune_gpt2.main([f"--{name}={value}" for name, value in options.items()])

    whole = run(3, "whole")
    run(1, "parts")
    assert run(3, "parts") == whole
    assert whole["plain"] != whole["regularized"]
    assert all(test < 0.7 * curve[0] for curve, test in whole.values())
    assert (tmp_path / "curves.png").stat().st_size


def test_the_texts_share_no_paragraph(tmp_path):
    publish(tmp_path)
    text = (tmp_path / "text").read_text()
    rows = np.concatenate(fine_tune_gpt2.load_text(tmp_path, f"{text}\n\n{text}", 16, 7))
    assert len(np.unique(rows.reshape(-1, 8), axis=0)) == 40
    with pytest.raises(SystemExit, match="Lower --rows"):
        fine_tune_gpt2.load_text(tmp_path, text, 800, 7)
