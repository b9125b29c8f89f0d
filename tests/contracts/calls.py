"""A valid call of every public function and layer, with a value for each of its parameters."""

import importlib
import inspect
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

import jaxreg
from jaxreg import augment, ensemble, select, validation
from jaxreg import linen as L
from jaxreg import nnx as N


def floats(*shape):
    return np.random.default_rng(shape).uniform(0.05, 0.95, shape).astype(np.float32)


KEY, MAPS, IMAGES, ROWS = jax.random.key(0), floats(4, 6, 6, 4), floats(4, 6, 6, 3), floats(8, 4)
LABELS, CURVE = np.array([0, 2, 1, 2]), floats(5)
PARAMS = {"kernel": ROWS, "bias": floats(4)}
# A parameter takes the value under its name here, unless its call gives another. The remaining
# ones keep their defaults.
USUAL = {
    "key": KEY,
    "x": MAPS,
    "images": IMAGES,
    "labels": LABELS,
    "logits": floats(4, 3),
    "features": floats(4, 3),
    "neighbors": floats(4, 2, 3),
    "params": PARAMS,
    "penalty": jaxreg.l1(0.1),
    "selector": select.weights,
    "num_classes": 3,
    **dict.fromkeys(["rate", "stddev", "strength", "smoothing", "factor", "shift", "degrees"], 0.3),
    **dict.fromkeys(["max_rate", "limit", "learning_rate", "threshold", "max_gap"], 0.3),
    **dict.fromkeys(["patience", "depth", "num_samples", "num_groups", "chunk_size"], 2),
    **dict.fromkeys(["size", "bits"], 4),
}


class Call(NamedTuple):
    """`use(function(**arguments))` gives arrays. The first `positional` may go by position."""

    function: Callable
    arguments: dict
    use: Callable
    positional: int

    @property
    def masks(self):
        return self.arguments.keys() & {"mask", "where"}

    def run(self, **changes):
        return self.use(self.function(**self.arguments | changes))


CALLS = {}


def add(name, function=None, use=lambda result: result, **given):
    module, _, attribute = name.rpartition(".")
    function = function or getattr(
        importlib.import_module(f"jaxreg.{module}".rstrip(".")), attribute
    )
    arguments, positional = {}, 0
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            value = (USUAL | given).get(parameter.name, parameter.default)
            assert value is not parameter.empty, (name, parameter.name)
            arguments[parameter.name] = value
            positional += parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    CALLS[name] = Call(function, arguments, use, positional)


def plainly(module, names, **options):
    for name in names.split():
        add(f"{module}{name}", **options)


def evaluate(stopper):
    return stopper.update(stopper.init(PARAMS), 1.0, PARAMS, train_metric=0.5).best_params


def step(tx):
    return tx.update(PARAMS, tx.init(PARAMS), PARAMS)[0]


def fit(key, x, y):
    return (x * y).mean(0)


def predict(model, x):
    return x * model


def cross_validated():
    return CALLS["validation.cross_validate"].function(
        **CALLS["validation.cross_validate"].arguments
    )


plainly("", "dropout classic_dropout gaussian_dropout gaussian_noise alpha_dropout spatial_dropout")
plainly("", "variational_dropout drop_block drop_connect drop_path drop_path_rates")
add("standout", logits=MAPS)
add("embedding_dropout", table=ROWS, ids=LABELS)
add(
    "dropout_attention",
    query=MAPS,
    key_=MAPS,
    value=MAPS,
    bias=floats(6, 6),
    mask=floats(6, 6) > 0.2,
)
AFFINE = {"scale": floats(4), "bias": floats(4), "mask": floats(6, 1) > 0.2}
add("batch_norm", stats=jaxreg.BatchStats.init(4), **AFFINE)
add("tracked_group_norm", stats=jaxreg.BatchStats.init(2), **AFFINE)
add("group_norm", **AFFINE)
plainly("", "smoothed_cross_entropy entropy", where=np.ones(3, bool))
plainly("", "l1 l2 elastic_net group_lasso", use=lambda penalty: penalty(PARAMS))
add("tie", use=lambda penalty: penalty(PARAMS), reference=PARAMS)
add("Penalty", jaxreg.l1(0.1).prox, step_size=0.3)
add("sparsity", use=lambda report: report.fraction)
plainly("", "early_stopping stop_when_diverging", use=evaluate)
add("stop_after", use=evaluate, evaluations=2)
add("stop_when_converged", use=evaluate, tolerance=0.3)
STOPPER = jaxreg.early_stopping(2)
add(
    "Stopper",
    STOPPER.update,
    lambda state: state.best_params,
    state=STOPPER.init(PARAMS),
    metric=0.3,
)
add("retraining", use=evaluate, state=STOPPER.update(STOPPER.init(), 1.0))
plainly("", "fit_z_score fit_min_max fit_pca", x=ROWS, weights=floats(8), n=2)
for kind, scaler in {
    "ZScore": jaxreg.fit_z_score(ROWS),
    "MinMax": jaxreg.fit_min_max(ROWS),
    "PCA": jaxreg.fit_pca(ROWS, 4),
}.items():
    add(kind, scaler.transform, x=ROWS)
    add(f"{kind}[inverse]", scaler.inverse, y=ROWS)
add("BatchStats", jaxreg.BatchStats.init, shape=4)

plainly("select.", "as_selector describe mask", use=lambda _: ())
add("select.matching", lambda glob: select.mask(select.matching(glob), PARAMS), glob="kernel")
plainly("optim.", "add_penalty max_norm proximal_adam proximal_sgd", use=step, momentum=0.9)

plainly("augment.", "adjust_brightness adjust_contrast adjust_hue adjust_saturation")
plainly("augment.", "adjust_sharpness autocontrast equalize flip grayscale invert posterize")
plainly("augment.", "rotate solarize zoom cutmix cutout mixup mixup_or_cutmix random_erasing")
plainly("augment.", "random_flip random_resized_crop random_rotate class_neighbors random_crop")
plainly("augment.", "feature_extrapolate feature_interpolate feature_noise")
plainly("augment.", "translate shear", x=0.3, y=0.3)
plainly("augment.", "rand_augment trivial_augment", operations=["rotate"], magnitude=9.0)
add("augment.affine", matrix=floats(2, 3))
add("augment.resized_crop", box=np.float32([0, 1, 4, 5]))
add("augment.color_jitter", brightness=0.3, contrast=0.3, saturation=0.3, hue=0.3)
add("augment.random_affine", max_degrees=0.3, max_translate=0.3, scale=(1, 2), max_shear=0.3)
add("augment.random_apply", use=lambda f: f(KEY, IMAGES), transform=lambda key, x: 1 - x)
add(
    "augment.compose",
    lambda key, images, transform: augment.compose(transform)(key, images),
    transform=augment.random_flip,
)
add("augment.mix_generated", real=ROWS, generated=1 - ROWS)
plainly("augment.", "discriminator_loss generator_loss", real_scores=CURVE, fake_scores=CURVE)
add("augment.Magnitudes", augment.Magnitudes(rotate=30), params={"rotate": 0.3})
NETWORKS = {
    "generator": lambda w, noise, labels: w * noise,
    "discriminator": lambda w, x, labels: (w * x).sum(1),
    "latent_size": 3,
    "loss": lambda key, w, x, labels: ((x - w) ** 2).mean(),
    **{
        f"{part}_optimizer": optax.sgd(0.1)
        for part in ("generator", "discriminator", "transform", "classifier")
    },
}
BATCH = USUAL["features"], LABELS
add(
    "augment.ConditionalGAN",
    use=lambda gan: gan.update(KEY, gan.init(1.0, 1.0), *BATCH),
    **NETWORKS,
)
add(
    "augment.MetaLearner",
    use=lambda meta: meta.update(KEY, meta.init(1.0, 1.0, 1.0), BATCH, BATCH),
    transform=lambda key, w, x: w * x,
    **NETWORKS,
)
GAN, META = (CALLS[f"augment.{name}"] for name in ("ConditionalGAN", "MetaLearner"))
GAN, META = GAN.function(**GAN.arguments), META.function(**META.arguments)
add("augment.ConditionalGAN[update]", GAN.update, state=GAN.init(1.0, 1.0), images=BATCH[0])
add("augment.ConditionalGAN[sample]", GAN.sample, state=GAN.init(1.0, 1.0))
add(
    "augment.MetaLearner[update]",
    META.update,
    state=META.init(1.0, 1.0, 1.0),
    batch=BATCH,
    validation=BATCH,
)

MEMBERS = {"fit": fit, "predict": predict, "x": ROWS, "y": ROWS}
add("ensemble.bagging", use=lambda bag: bag.predict(ROWS), num_members=2, **MEMBERS)
add("ensemble.boosting", use=lambda model: model.predict(ROWS), num_stages=2, **MEMBERS)
add("ensemble.Bagging", ensemble.bagging(KEY, fit, predict, ROWS, ROWS, 2).predict, x=ROWS)
add("ensemble.Boosting", ensemble.boosting(KEY, fit, predict, ROWS, ROWS, 2).predict, x=ROWS)
add("ensemble.bootstrap", n=8)
add("ensemble.monte_carlo", f=jax.random.uniform)
add("ensemble.uncertainty", samples=ROWS, kind="logits")
add("validation.bias_variance", train=(ROWS, ROWS), test=(ROWS, ROWS), num_fits=2, **MEMBERS)
add("validation.k_fold", n=8, k=2, stratify=np.arange(8) % 2)
add("validation.grid", lambda rate: validation.grid(rate=rate), rate=CURVE)
add(
    "validation.cross_validate",
    use=lambda result: result.scores,
    fit=lambda scale, x, weights: scale * (weights @ x),
    score=lambda model, x: ((x - model) ** 2).sum(1),
    data=ROWS,
    candidates=CURVE,
    folds=validation.k_fold(None, 8, 2),
)
ON_HOST = {"use": lambda _: (), "train": CURVE, "validation": CURVE}
plainly("validation.", "diagnose plot_learning_curves", **ON_HOST)
add("validation.plot_coefficient_path", strengths=CURVE, coefficients=floats(5, 3), **ON_HOST)
add("validation.plot_validation_curve", result=cross_validated(), values=CURVE, **ON_HOST)


def layers(name, options, linen_only=None, nnx_only=None, x=MAPS, sizes=(), nnx_sizes=()):
    """A layer as a function of its input and options, in each API. Flax checks its own sizes."""

    def in_linen(x, **options):
        return getattr(L, name)(*sizes, **options).init_with_output(KEY, x)[0]

    def in_nnx(x, **options):
        # A layer inside is copied, so that no state outlives a trace.
        options = jax.tree.map(lambda leaf: leaf, options)
        return getattr(N, name)(*sizes, *nnx_sizes, **options, rngs=nnx.Rngs(0))(x)

    for api, function, own in (("linen", in_linen, linen_only), ("nnx", in_nnx, nnx_only)):
        CALLS[f"{api}.{name}"] = Call(function, {"x": x} | options | (own or {}), lambda y: y, 0)


ON = {"deterministic": False}
ELEMENTWISE = ON | {"rate": 0.3, "axis_name": None}
NORM = {"use_running_average": False, "momentum": 0.9, "epsilon": 1e-5}
DENSE = {"layer": nn.Dense(4)}, {"layer": nnx.Linear(4, 4, rngs=nnx.Rngs(0))}
for name in ("AlphaDropout", "GaussianDropout", "SpatialDropout"):
    layers(name, ELEMENTWISE)
layers("Dropout", ELEMENTWISE | {"broadcast_dims": (), "classic": False})
layers("GaussianNoise", ON | {"stddev": 0.3, "axis_name": None})
layers("VariationalDropout", ELEMENTWISE | {"time_axis": 1})
layers("DropBlock", ELEMENTWISE | {"block_size": 3})
layers("DropPath", ELEMENTWISE | {"mode": "sample"})
layers("BatchNorm", NORM | {"axis": -1}, nnx_sizes=[4])
layers("GroupNorm", NORM | {"num_groups": 2, "track_stats": True}, nnx_sizes=[4])
layers("Standout", ON | {"activation": jnp.tanh, "alpha": 1.0, "beta": 0.0}, *DENSE)
layers("DropConnect", ON | {"rate": 0.3, "select": select.weights}, *DENSE)
for name in ("EmbeddingDropout", "TiedEmbedding"):
    layers(name, ON | {"rate": 0.3}, x=LABELS, sizes=[4, 2])
layers(
    "VariationalRNN",
    ON | {"input_rate": 0.3, "recurrent_rate": 0.3, "output_rate": 0.3},
    {"cell": nn.SimpleCell(4)},
    {"cell": nnx.SimpleCell(4, 4, rngs=nnx.Rngs(0))},
    x=floats(4, 3, 4),
)
for api in ("linen", "nnx"):
    add(f"{api}.attention_fn", query=MAPS, key=MAPS, value=MAPS, dropout_rng=KEY, dropout_rate=0.3)
    # Flax's layer alone passes these, and passes all by keyword.
    for name in ("module", "qk_attn_weights_einsum", "attn_weights_value_einsum"):
        del CALLS[f"{api}.attention_fn"].arguments[name]
    CALLS[f"{api}.attention_fn"] = CALLS[f"{api}.attention_fn"]._replace(positional=0)


def linen_mc(key, model, variables, *, num_samples, chunk_size, summarize=None):
    options = {"num_samples": num_samples, "chunk_size": chunk_size, "summarize": summarize}
    return L.mc_dropout(key, model, variables, ROWS, **options)


def nnx_mc(key, model, *, num_samples, chunk_size, summarize=None, method="__call__"):
    options = {"num_samples": num_samples, "chunk_size": chunk_size, "summarize": summarize}
    return N.mc_dropout(key, model, ROWS, method=method, **options)


add("linen.mc_dropout", linen_mc, model=L.Dropout(0.3, deterministic=True), variables={})
add("nnx.mc_dropout", nnx_mc, model=N.Dropout(0.3, rngs=nnx.Rngs(0)))
