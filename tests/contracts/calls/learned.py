import optax

from jaxreg import augment
from tests.contracts.calls.table import CALLS, CURVE, KEY, LABELS, ROWS, USUAL, add, plainly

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
