"""Checks examples/fine_tune_resnet.py against timm, on scikit-learn's two photographs.

Run `python -m benchmarks.resnet_agreement`. It compares the logits in evaluation, with the norms
folded and in training, and the running statistics after a training step.
"""

import numpy as np
import timm
import torch
from flax import nnx
from PIL import Image
from sklearn.datasets import load_sample_images

import jaxreg
from examples.fine_tune_resnet import MEAN, MODEL, STD, ResNet18, pretrained

TOLERANCE = 1e-3


@torch.no_grad()
def main():
    peer, model = timm.create_model(f"hf_hub:{MODEL}", pretrained=True), pretrained()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(peer))
    inputs = torch.stack([prepare(Image.fromarray(photo)) for photo in load_sample_images().images])
    images, forward = inputs.permute(0, 2, 3, 1).numpy() * STD + MEAN, nnx.jit(ResNet18.__call__)

    model.eval()
    folded, expected = jaxreg.nnx.fold_batch_norm(model, images), peer.eval()(inputs)
    assert not nnx.state(folded, nnx.BatchStat), "a norm was not folded"
    pairs = {
        "evaluation": (forward(model, images), expected),
        "folded": (forward(folded, images), expected),
    }
    model.train()
    pairs["training"] = forward(model, images), peer.train()(inputs)
    pairs["running mean"] = model.layer4[1].bn2.mean[...], peer.layer4[1].bn2.running_mean
    pairs["running variance"] = model.layer4[1].bn2.var[...], peer.layer4[1].bn2.running_var
    gaps = {name: np.abs(ours - theirs.numpy()).max() for name, (ours, theirs) in pairs.items()}
    for name, gap in gaps.items():
        print(f"{name:17} differs from timm by at most {gap:.1e}")
    if not all(gap < TOLERANCE for gap in gaps.values()):
        raise SystemExit(f"That is over {TOLERANCE}.")


if __name__ == "__main__":
    main()
