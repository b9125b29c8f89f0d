"""A class-conditional GAN's training step and sampler."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core import bits, checks
from jaxreg.augment import _inputs
from jaxreg.augment.learned import _common, _gan_losses


class GANState(NamedTuple):
    """Both networks' parameters and optimizer states, and the generator's moving average.

    Attributes:
        step: The number of steps taken.
        generator: The generator's parameters.
        average: Their moving average, which samples are made with.
        discriminator: The discriminator's parameters.
        generator_optimizer: The optax state of the generator.
        discriminator_optimizer: The optax state of the discriminator.
    """

    step: Array
    generator: Any
    average: Any
    discriminator: Any
    generator_optimizer: Any
    discriminator_optimizer: Any


@dataclasses.dataclass(frozen=True, eq=False)
class ConditionalGAN:
    """Trains a generator to make examples of a given class. It holds no arrays: see `GANState`.

    Mirza and Osindero, [Conditional Generative Adversarial Nets](https://arxiv.org/abs/1411.1784)
    (2014).

    Attributes:
        generator: `(params, noise, labels) -> images`. The noise is float32, standard normal, and
            of shape [batch, latent_size].
        discriminator: `(params, images, labels) -> scores`, with the batch first.
        generator_optimizer: An optax optimizer.
        discriminator_optimizer: Another.
        latent_size: The length of an example's noise.
        kind: The pair of losses: see `discriminator_loss`.
        r1: The weight of the penalty on the discriminator's slope at real images. Mescheder et
            al., "Which Training Methods for GANs do actually Converge?" (2018).
        transform: A differentiable `(key, images) -> images`, applied to all that the
            discriminator sees, so that it cannot memorize a small set. Zhao et al.,
            "Differentiable Augmentation for Data-Efficient GAN Training" (2020).
        average_decay: The decay of the generator's moving average, which `sample` uses. The
            average gives no weight to the initial parameters. At 0 it is the latest generator.

    >>> gan = ConditionalGAN(
    ...     lambda w, noise, labels: w[labels] + noise,
    ...     lambda w, x, labels: (w[labels] * x).sum(1),
    ...     optax.sgd(0.1), optax.sgd(0.1), latent_size=3,
    ... )
    >>> key, labels = jax.random.key(0), jnp.arange(2)
    >>> state = gan.init(jnp.zeros((2, 3)), jnp.zeros((2, 3)))
    >>> state, losses = jax.jit(gan.update)(key, state, jnp.ones((2, 3)), labels)
    >>> sorted(losses), gan.sample(key, state, labels).shape
    (['discriminator', 'generator'], (2, 3))
    """

    generator: Callable[[Any, Array, Array], Array]
    discriminator: _gan_losses.Discriminator
    generator_optimizer: optax.GradientTransformation
    discriminator_optimizer: optax.GradientTransformation
    _: dataclasses.KW_ONLY
    latent_size: int
    kind: _gan_losses.Kind = "logistic"
    r1: ArrayLike = 0.0
    transform: Callable[[Array, Array], Array] | None = None
    average_decay: ArrayLike = 0.99

    def __post_init__(self) -> None:
        checks.function("generator", self.generator, "params, noise, labels")
        checks.function("discriminator", self.discriminator, "params, images, labels")
        _common.optimizer("generator_optimizer", self.generator_optimizer)
        _common.optimizer("discriminator_optimizer", self.discriminator_optimizer)
        checks.integer("latent_size", self.latent_size)
        checks.choice("kind", self.kind, _gan_losses.KINDS)
        object.__setattr__(self, "r1", checks.number("r1", self.r1, 0))
        decay = checks.probability("average_decay", self.average_decay)
        object.__setattr__(self, "average_decay", decay)
        if self.transform is not None:
            checks.function("transform", self.transform, "key, images")

    def init(self, generator_params: Any, discriminator_params: Any) -> GANState:
        """The state before training, with its own copy of the parameters."""
        generator, average, discriminator = _common.own(
            (generator_params, generator_params, discriminator_params)
        )
        return GANState(
            jnp.zeros((), np.int32),
            generator,
            average,
            discriminator,
            self.generator_optimizer.init(generator),
            self.discriminator_optimizer.init(discriminator),
        )

    def _generate(self, key: Array, params: Any, labels: Array) -> Array:
        # Made from the labels, so that the noise is sharded as they are.
        rows = labels.reshape(labels.shape[0], -1)[:, :1]
        like = jnp.broadcast_to(rows, (labels.shape[0], self.latent_size))
        return self.generator(params, bits.normal(bits.words(key, like)), labels)

    @jax.named_scope("gan_sample")
    def sample(self, key: Array, state: GANState, labels: ArrayLike) -> Array:
        """An example for each label, from the averaged generator."""
        checks.instance("state", state, GANState, "from gan.init")
        key, labels = checks.key(key), checks.array("labels", labels)
        if not (labels.ndim and labels.size):
            raise ValueError(
                f"labels must have an entry for each example to make, got {checks.show(labels)}. "
                "For n of one class, pass jnp.full(n, label)."
            )
        return self._generate(key, state.average, labels)

    @jax.named_scope("gan_update")
    def update(
        self, key: Array, state: GANState, images: ArrayLike, labels: ArrayLike
    ) -> tuple[GANState, dict[str, Array]]:
        """One step of the discriminator, then one of the generator against the new discriminator.

        Fakes get the batch's own labels. `images` are floats, on the scale of the generator's.

        Returns:
            The new state, and the "discriminator" and "generator" losses.
        """
        checks.instance("state", state, GANState, "from gan.init")
        noise_key, *view_keys = bits.split(checks.key(key), 3)
        real = _common.batch("images", images)
        classes = _inputs.labels(labels, _common.length("images", real))

        def view(key: Array, images: Array) -> Array:
            return images if self.transform is None else self.transform(key, images)

        def generate(params: Any) -> Array:
            made = _common.like("generator", self._generate(noise_key, params, classes), real)
            return view(view_keys[0], made)

        # Both steps use the same fakes, so the generator runs once.
        fake, pull = jax.vjp(generate, state.generator)
        judged, gradient = jax.value_and_grad(_gan_losses.discriminator_objective)(
            state.discriminator,
            self.discriminator,
            view(view_keys[1], real),
            fake,
            classes,
            self.kind,
            self.r1,
        )
        discriminator, discriminator_optimizer = _common.descend(
            self.discriminator_optimizer,
            gradient,
            state.discriminator_optimizer,
            state.discriminator,
        )

        def exposure(fake: Array) -> Array:
            scores = self.discriminator(discriminator, fake, classes)
            return _gan_losses.generator_loss(scores, kind=self.kind).mean()

        exposed, slope = jax.value_and_grad(exposure)(fake)
        generator, generator_optimizer = _common.descend(
            self.generator_optimizer, pull(slope)[0], state.generator_optimizer, state.generator
        )
        # A plain mean at first, until that would move more slowly than the decay asks.
        rate = jnp.maximum(
            1 - jnp.asarray(self.average_decay, np.float32), 1 / (state.step + 1).astype(np.float32)
        )
        average = jax.tree.map(
            lambda old, new: old + _common.weighted(rate, new - old), state.average, generator
        )
        state = GANState(
            state.step + 1,
            generator,
            average,
            discriminator,
            generator_optimizer,
            discriminator_optimizer,
        )
        return state, {"discriminator": judged, "generator": exposed}
