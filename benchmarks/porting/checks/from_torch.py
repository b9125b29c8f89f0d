import flax.linen as nn
import jax
import numpy as np
import optax
import timm.layers
import torch
import torchvision
from torch.nn import functional

from benchmarks.porting import compare
from benchmarks.porting.compare import normal, same, same_noise, through_torch, training
from benchmarks.porting.pages import KEY, section

check = section("timm and PyTorch")


@check("DropPath")
def drop_path(row):
    x = np.ones((4000, 2, 2, 2), np.float32)
    same_noise(training(row.ours(rate=0.3), x), through_torch(row.theirs(timm.layers, p=0.3), x))
    same(row.ours(1, p=0.1, depth=12), row.theirs(torch, 1, p=0.1, depth=12).numpy())


@check("DropBlock2d")
def drop_block(row):
    for side, batch, least, most in ((56, 300, 0.09, 0.13), (7, 3000, 0.7, 1)):
        x = np.ones((batch, side, side, 2), np.float32)
        ours = training(row.ours(p=0.1, b=7), x)
        theirs = through_torch(row.theirs(timm.layers, p=0.1, b=7), x)
        assert 3 in compare.shared_axes(ours)
        assert 3 in compare.shared_axes(theirs)
        same([(ours == 0).mean(), ours.mean(), theirs.mean()], [0.1, 1, 1], 0.015)
        assert least < (theirs == 0).mean() < most, (theirs == 0).mean()


@check("Dropout2d")
def spatial_dropout(row):
    x = np.ones((64, 2, 2, 64), np.float32)
    same_noise(training(row.ours(p=0.3), x), through_torch(row.theirs(torch.nn, p=0.3), x))


@check("BatchNorm2d")
def batch_norm(row):
    x = 0.01 * normal(2, 2, 2, 4) + 0.01  # So narrow that epsilon matters.
    theirs, ours = row.theirs(torch.nn, c=4), row.ours().clone(use_running_average=False)
    y, updated = ours.apply(ours.init(KEY, x), x, mutable="batch_stats")
    same(y, through_torch(theirs, x), 1e-4)
    same(updated, [theirs.running_mean.numpy(), theirs.running_var.numpy()], 3e-7)


def trained_norm(theirs):
    """Gives a PyTorch norm random values, and returns them as Flax's variables."""
    names = ("weight", "bias", "running_mean", "running_var")
    scale, bias, mean, var = values = np.exp(normal(4, 4) / 2)
    theirs.load_state_dict(dict(zip(names, torch.tensor(values), strict=True)), strict=False)
    return {"params": {"scale": scale, "bias": bias}, "batch_stats": {"mean": mean, "var": var}}


@check("FrozenBatchNorm2d")
def frozen(row):
    x, theirs = normal(2, 3, 3, 4), row.theirs(torchvision.ops, c=4)
    variables, apply = trained_norm(theirs), row.ours(model=nn.BatchNorm(False))
    same(apply(variables, x), through_torch(theirs, x))
    assert jax.grad(lambda v: apply(v, x).sum())(variables)["params"]["scale"].all()
    assert not list(theirs.parameters())


@check("update_bn")
def recomputed(row):
    batches, model, theirs = normal(3, 8, 4), nn.BatchNorm(True), torch.nn.BatchNorm1d(4)
    ours = row.ours(model=model, variables=trained_norm(theirs), batches=list(batches))
    row.theirs(torch.optim.swa_utils, batches=torch.tensor(batches), model=theirs)
    same(ours["batch_stats"], [theirs.running_mean.numpy(), batches.var((0, 1))])
    same(theirs.running_var.numpy(), batches.var(1, ddof=1).mean(0))


@check("fuse_conv_bn_eval")
def folded(row):
    x = normal(2, 5, 5, 3)
    conv, norm = torch.nn.Conv2d(3, 4, 3, bias=False).eval(), torch.nn.BatchNorm2d(4).eval()
    variables = {name: {"layers_1": values} for name, values in trained_norm(norm).items()}
    variables["params"]["layers_0"] = {"kernel": conv.weight.detach().permute(2, 3, 1, 0).numpy()}
    model = nn.Sequential([nn.Conv(4, (3, 3), padding=0, use_bias=False), nn.BatchNorm(True)])
    apply, variables = row.ours(model=model, variables=variables, x=x)
    theirs = row.theirs(torch.nn.utils, conv=conv, norm=norm)
    same(apply(variables, x), through_torch(theirs, x))
    assert list(variables["params"]) == ["layers_0"]


@check("GroupNorm")
def group_norm(row):
    x = 0.01 * normal(2, 3, 3, 4)
    theirs = through_torch(row.theirs(torch.nn, g=2, c=4), x)
    same(row.ours(g=2).init_with_output(KEY, x)[0], theirs, 1e-4)


@check("scaled_dot_product_attention")
def attention(row):
    def both(p, **arrays):
        tensors = {name: torch.tensor(x).transpose(1, 2) for name, x in arrays.items()}
        theirs = row.theirs(functional, p=p, **tensors).transpose(1, 2).numpy()
        return np.asarray(row.ours(p=p, **arrays)), theirs

    same(*both(0.0, **{name: normal(2, 8, 3, 8, seed=ord(name)) for name in "qkv"}))
    # With equal scores and one-hot values, the output is the mask.
    values = np.tile(np.eye(16, dtype=np.float32)[:, None], (4, 1, 4, 1))
    same_noise(*both(0.3, q=0 * values, k=0 * values, v=values))


@check("cross_entropy")
def smoothing(row):
    arrays = {"logits": normal(8, 5), "labels": np.array([0, 1, -100, 3, 4, -100, 1, 2])}
    tensors = {name: torch.tensor(x) for name, x in arrays.items()}
    theirs = row.theirs(functional, e=0.1, i=-100, **tensors)
    same(row.ours(e=0.1, i=-100, **arrays), theirs.numpy())


@check("SGD")
def weight_decay(row):
    layer = torch.nn.Linear(4, 3)
    params = {name: x.detach().numpy().copy() for name, x in layer.named_parameters()}
    theirs = row.theirs(torch.optim, params=layer.parameters(), rate=0.1, m=0.9, s=0.5)
    ours = row.ours(rate=0.1, m=0.9, s=0.5)
    state = ours.init(params)
    for _ in range(3):
        for x in layer.parameters():
            x.grad = x.detach().cos()
        theirs.step()
        updates, state = ours.update({name: np.cos(x) for name, x in params.items()}, state, params)
        params = optax.apply_updates(params, updates)
    same(params, {name: x.detach().numpy() for name, x in layer.named_parameters()})
