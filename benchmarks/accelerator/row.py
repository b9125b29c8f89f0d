"""How an operation enters the table. Each file in `rows/` has a list named `ROWS`."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# Keys, scalars and per-channel sums differ between two programs that move the same arrays. A
# comparison with the peer forgives this share of the floor.
SLACK = 0.01


class Budget(NamedTuple):
    """The most that a row may cost. `None` sets no limit.

    Attributes:
        traffic: As a share of the peer's.
        temporaries: As a share of the peer's.
        floors: The traffic, as a multiple of the floor.
        mib: The temporaries, in MiB.
        kernels: Launches, with each trip of a loop counted.
        collectives: Launches that communicate between devices.
        why: The reason, if the budget allows more than the peer takes.
    """

    traffic: float | None = 1.0
    temporaries: float | None = 1.0
    floors: float | None = None
    mib: float | None = None
    kernels: int | None = None
    collectives: int | None = None
    why: str = ""

    def overruns(self, ours, peer):
        """Describes each limit that the cost `ours` passes."""
        limits = [
            ("kernels", self.kernels),
            ("collectives", self.collectives),
            ("temporaries", self.mib),
            ("traffic", self.floors and self.floors * ours.floor),
        ]
        for measure in ("traffic", "temporaries"):
            if peer and (share := getattr(self, measure)) is not None:
                limits.append((measure, share * getattr(peer, measure) + SLACK * ours.floor))
        return [
            f"{measure} {getattr(ours, measure):g} > {limit:g}"
            for measure, limit in limits
            if limit is not None and getattr(ours, measure) > limit
        ]


def _floats(tree):
    return [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.inexact)]


@dataclasses.dataclass(frozen=True)
class Program:
    """A function with a recipe for its arguments. `Row` explains the fields."""

    function: Callable
    arguments: Callable
    mesh: dict[str, int] = dataclasses.field(default_factory=dict)
    specs: tuple | None = None
    donate: tuple[int, ...] = ()
    forward: "Program | None" = None  # Of which this is the gradient.

    def with_gradient(self, wrt):
        """Also pulls a cotangent, a new last argument, back to the arguments at `wrt`."""

        def function(*arguments):
            *arguments, cotangents = arguments

            def forward(chosen):
                result = self.function(*(chosen.get(i, a) for i, a in enumerate(arguments)))
                return _floats(result), result

            _, pull, result = jax.vjp(forward, {i: arguments[i] for i in wrt}, has_aux=True)
            return result, pull(cotangents)

        def arguments():
            given = self.arguments()
            results = _floats(jax.eval_shape(self.function, *given))
            return *given, [normal(result.shape, result.dtype, seed=7) for result in results]

        specs = self.specs and (*self.specs, jax.P())
        return Program(function, arguments, self.mesh, specs, forward=self)

    def lower(self, devices):
        sizes = tuple(self.mesh.values())
        mesh = jax.sharding.Mesh(np.reshape(devices[: math.prod(sizes)], sizes), tuple(self.mesh))

        def placed(spec, tree):
            sharding = jax.NamedSharding(mesh, spec)
            return jax.tree.map(
                lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), tree
            )

        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            shapes = tuple(jax.eval_shape(self.arguments))
            shapes = jax.tree.map(placed, self.specs or jax.P(), shapes)
            if self.forward and self.mesh:  # A cotangent arrives laid out as its result is.
                shapes = *shapes[:-1], _floats(self.forward.lower(devices).compile().out_info)
            return jax.jit(self.function, donate_argnums=self.donate).trace(*shapes).lower()


@dataclasses.dataclass(frozen=True)
class Row:
    """One operation at one size, beside the best plain way to do the same work.

    Attributes:
        name: The path below `jaxreg`, such as "augment.rotate". A name may have several rows, told
            apart by a suffix in brackets: "drop_path[batch]".
        ours: Takes the arguments, and returns a pytree of arrays.
        peer: The same in JAX, Flax or optax alone. If there is none, the budget needs `floors`.
        arguments: Returns a tuple of pytrees of arrays. Counting only traces it, so make large
            arrays with JAX, as the helpers below do.
        wrt: The positions of the arguments to differentiate. If there are any, the row is also
            measured with its gradient: the result, and a cotangent pulled back through it.
        budget: The limits, by default the peer's traffic and temporaries.
        gradient_budget: The limits with the gradient, if they differ.
        against: What the peer is, for the table.
        peer_arguments: The peer's arguments, if they differ.
        covers: More public names that the row exercises.
        trips: The usual length of loops that the compiler cannot count, such as rejection sampling.
        cublas: Counts both sides with cuBLAS's products. With no card to tune on, XLA finds no
            tile sizes for some products of its own, and fails.
        mesh: The size of each Auto mesh axis, such as `{"data": 8}`. Costs are for one device.
        specs: With a mesh, a `PartitionSpec` or a tree of them for each argument.
        donate: The positions of the arguments that the leading results replace, as in a training
            step. It does not apply to the gradient.
    """

    name: str
    ours: Callable
    peer: Callable | None
    arguments: Callable
    wrt: tuple[int, ...] = ()
    budget: Budget = Budget()  # noqa: RUF009
    gradient_budget: Budget | None = None
    against: str = "plain JAX"
    peer_arguments: Callable | None = None
    covers: tuple[str, ...] = ()
    trips: int | None = None
    cublas: bool = False
    mesh: dict[str, int] = dataclasses.field(default_factory=dict)
    specs: tuple | None = None
    donate: tuple[int, ...] = ()

    def cases(self):
        """Yields the forward pass, and then the gradient if the row has one."""
        layout = self.mesh, self.specs, self.donate
        ours = Program(self.ours, self.arguments, *layout)
        peer = self.peer and Program(self.peer, self.peer_arguments or self.arguments, *layout)
        yield Case(self, "forward", ours, peer, self.budget)
        if self.wrt:
            ours, peer = (program and program.with_gradient(self.wrt) for program in (ours, peer))
            yield Case(self, "gradient", ours, peer, self.gradient_budget or self.budget)


class Case(NamedTuple):
    """One line of the table."""

    row: Row
    direction: str
    ours: Program
    peer: Program | None
    budget: Budget

    @property
    def label(self):
        return f"{self.row.name} {self.direction}"


def key(seed=0):
    return jax.random.key(seed)


def normal(shape, dtype=jnp.bfloat16, seed=1):
    return jax.random.normal(key(seed), shape, dtype)


def integers(shape, below, dtype=jnp.int32, seed=2):
    return jax.random.randint(key(seed), shape, 0, below).astype(dtype)


def images(shape=(128, 224, 224, 3), dtype=jnp.uint8, seed=3):
    """Noise over the whole range of the dtype: 0 to 255, or 0 to 1."""
    levels = integers(shape, 256, seed=seed)
    return (levels if dtype == jnp.uint8 else levels / 255).astype(dtype)
