"""Trains an augmentation by the gradient of validation loss through the classifier's update."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core import bits, checks, dtypes
from jaxreg.augment import _inputs
from jaxreg.augment.learned import _common, _gan_losses

Batch: TypeAlias = tuple[ArrayLike, ArrayLike]
Loss: TypeAlias = Callable[[Array, Any, Array, Array], Array]


class MetaState(NamedTuple):
    """The parameters and optimizer state of each part.

    Attributes:
        transform: The parameters of the transform.
        classifier: The parameters of the classifier.
        discriminator: The parameters of the discriminator, or None.
        transform_optimizer: The optax state of the transform.
        classifier_optimizer: The optax state of the classifier.
        discriminator_optimizer: The optax state of the discriminator, or None.
    """

    transform: Any
    classifier: Any
    discriminator: Any
    transform_optimizer: Any
    classifier_optimizer: Any
    discriminator_optimizer: Any


def _off_zero(gradient: Array) -> Array:
    """The gradient, moved by 1e-15 where its square would be 0, with its own derivative.

    Adam and its kin take the root of that square. The root's slope at 0 is infinite, so one dead
    unit would make the whole hypergradient NaN.
    """
    return gradient + jnp.where(jnp.abs(gradient) < 1e-15, 1e-15 - lax.stop_gradient(gradient), 0)


def _pair(name: str, batch: Batch) -> tuple[Array, Array]:
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise TypeError(f"{name} must be a pair (images, labels), got {checks.show(batch)}.")
    images = _common.batch(f"{name}[0]", batch[0])
    return images, _inputs.labels(batch[1], _common.length(name, images), f"{name}[1]")


@dataclasses.dataclass(frozen=True, eq=False)
class MetaLearner:
    """Trains a classifier and, with it, the transform that augments its batches.

    With `w'(a)` the classifier after its optimizer's step on `transform(key, a, images)`, the
    transform's parameters `a` descend `validation_loss(w'(a))`. The gradient is exact, through
    that step.

    It combines the learned transform of [Perez and Wang](https://arxiv.org/abs/1712.04621) (2017)
    with the one-step gradient of [Ren et al.](https://arxiv.org/abs/1803.09050) (2018).

    Attributes:
        transform: `(key, params, images) -> images`: a network, or `Magnitudes`.
        loss: The classifier's `(key, params, images, labels) -> scalar`. The key is for dropout.
        transform_optimizer: An optax optimizer.
        classifier_optimizer: Another, through whose update the gradient passes.
        lookahead: The number of steps on the batch, each with new draws, that the gradient passes
            through. The classifier keeps only the first. Time and memory grow in proportion.
        validation_loss: The same as `loss` by default. Give one that has no dropout or penalty.
        discriminator: An optional `(params, images, labels) -> scores`. It learns to tell real
            images from transformed ones, and the transform also learns to fool it.
        discriminator_optimizer: Needed with a discriminator.
        realism: The weight of fooling the discriminator, beside the validation loss.

    >>> learner = MetaLearner(
    ...     lambda key, shift, x: x + shift,
    ...     lambda key, w, x, y: ((x - w) ** 2).mean() / 2,
    ...     optax.sgd(1.0), optax.sgd(0.5),
    ... )
    >>> batch, validation = (jnp.zeros(4), jnp.zeros(4)), (jnp.ones(4), jnp.zeros(4))
    >>> state, losses = learner.update(jax.random.key(0), learner.init(0.0, 0.0), batch, validation)
    >>> state.transform.item()  # The training data move toward the validation data.
    0.5
    """

    transform: Callable[[Array, Any, Array], Array]
    loss: Loss
    transform_optimizer: optax.GradientTransformation
    classifier_optimizer: optax.GradientTransformation
    _: dataclasses.KW_ONLY
    lookahead: int = 1
    validation_loss: Loss | None = None
    discriminator: _gan_losses.Discriminator | None = None
    discriminator_optimizer: optax.GradientTransformation | None = None
    realism: ArrayLike = 0.01

    def __post_init__(self) -> None:
        checks.function("transform", self.transform, "key, params, images")
        checks.function("loss", self.loss, "key, params, images, labels")
        _common.optimizer("transform_optimizer", self.transform_optimizer)
        _common.optimizer("classifier_optimizer", self.classifier_optimizer)
        checks.integer("lookahead", self.lookahead)
        object.__setattr__(self, "realism", checks.number("realism", self.realism, 0))
        if self.validation_loss is not None:
            checks.function("validation_loss", self.validation_loss, "key, params, images, labels")
        if self.discriminator is not None or self.discriminator_optimizer is not None:
            checks.function("discriminator", self.discriminator, "params, images, labels")
            _common.optimizer("discriminator_optimizer", self.discriminator_optimizer)

    def init(
        self, transform_params: Any, classifier_params: Any, discriminator_params: Any = None
    ) -> MetaState:
        """The state before training, with its own copy of the parameters."""
        if (discriminator_params is None) != (self.discriminator is None):
            raise ValueError(
                "discriminator_params must be given if there is a discriminator, and only then, "
                f"got {checks.show(discriminator_params)} for {checks.show(self.discriminator)}."
            )
        params = _common.own((transform_params, classifier_params, discriminator_params))
        optimizers = (
            self.transform_optimizer,
            self.classifier_optimizer,
            self.discriminator_optimizer,
        )
        states = (tx and tx.init(p) for tx, p in zip(optimizers, params, strict=True))
        return MetaState(*params, *states)

    def _look_ahead(
        self, params: Any, key: Array, state: MetaState, batch: Batch, validation: Batch
    ) -> tuple[Array, tuple[dict[str, Array], Any, Array]]:
        """The transform's objective, then its terms, the classifier's gradient and the images."""
        transform_key, train_key, validation_key, further_key = bits.split(checks.key(key), 4)
        images, labels = _pair("batch", batch)
        made = _common.like("transform", self.transform(transform_key, params, images), images)
        train, gradient = jax.value_and_grad(self.loss, 1)(
            train_key, state.classifier, made, labels
        )

        def step(carry: tuple[Any, Any], gradient: Any) -> tuple[Any, Any]:
            gradient = jax.tree.map(_off_zero, gradient)
            return _common.descend(self.classifier_optimizer, gradient, carry[1], carry[0])

        def further(carry: tuple[Any, Any], keys: Array) -> tuple[tuple[Any, Any], None]:
            made = self.transform(keys[0], params, images).astype(images.dtype)
            return step(carry, jax.grad(self.loss, 1)(keys[1], carry[0], made, labels)), None

        ahead = step((state.classifier, state.classifier_optimizer), gradient)
        if self.lookahead > 1:
            keys = bits.split(further_key, 2 * self.lookahead - 2).reshape(-1, 2)
            ahead, _ = lax.scan(further, ahead, keys)
        judge = self.loss if self.validation_loss is None else self.validation_loss
        total = dtypes.widen(judge(validation_key, ahead[0], *_pair("validation", validation)))
        losses = {"train": train, "validation": total}
        if self.discriminator is not None:
            scores = self.discriminator(state.discriminator, made, labels)
            losses["realism"] = _gan_losses.generator_loss(scores).mean()
            total += _common.weighted(self.realism, losses["realism"].astype(total.dtype))
        return total, (losses, gradient, made)

    @jax.named_scope("hypergradient")
    def hypergradient(
        self, key: Array, state: MetaState, batch: Batch, validation: Batch
    ) -> tuple[Array, Any]:
        """The objective that `update` descends, and its gradient in `state.transform`."""
        checks.instance("state", state, MetaState, "from learner.init")
        (value, _), gradient = jax.value_and_grad(self._look_ahead, has_aux=True)(
            state.transform, key, state, batch, validation
        )
        return value, gradient

    @jax.named_scope("meta_update")
    def update(
        self, key: Array, state: MetaState, batch: Batch, validation: Batch
    ) -> tuple[MetaState, dict[str, Array]]:
        """One step of the classifier, of the transform and of any discriminator.

        Args:
            batch: (images, labels) for the classifier to train on. The images are floats.
            validation: Another pair, from rows that it never trains on. They are not augmented.

        Returns:
            The new state, and the losses: "train" before the step and "validation" after it, and
            with a discriminator, "realism" and "discriminator".
        """
        checks.instance("state", state, MetaState, "from learner.init")
        hypergradient, (losses, gradient, made) = jax.grad(self._look_ahead, has_aux=True)(
            state.transform, key, state, batch, validation
        )
        transform = _common.descend(
            self.transform_optimizer, hypergradient, state.transform_optimizer, state.transform
        )
        classifier = _common.descend(
            self.classifier_optimizer, gradient, state.classifier_optimizer, state.classifier
        )
        discriminator = None, None
        if self.discriminator is not None and self.discriminator_optimizer is not None:
            real, labels = _pair("batch", batch)
            losses["discriminator"], gradient = jax.value_and_grad(
                _gan_losses.discriminator_objective
            )(state.discriminator, self.discriminator, real, made, labels)
            discriminator = _common.descend(
                self.discriminator_optimizer,
                gradient,
                state.discriminator_optimizer,
                state.discriminator,
            )
        params, states = zip(transform, classifier, discriminator, strict=True)
        return MetaState(*params, *states), losses
