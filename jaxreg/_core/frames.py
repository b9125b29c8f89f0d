"""Data frames. They are recognized by their `columns`, so that pandas need not be imported."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np

from jaxreg._core import checks

Columns: TypeAlias = tuple[Hashable, ...] | None


def columns_of(value: Any) -> Columns:
    """The names of a frame's columns, and None for anything else."""
    return tuple(value.columns) if hasattr(value, "columns") else None


def values(name: str, frame: Any) -> np.ndarray:
    """The frame as one array, which is float64 if the columns are of different kinds."""
    if (array := np.asarray(frame)).dtype.kind in "biuf":
        return array

    def column(label: Hashable) -> np.ndarray:
        series = frame[label]
        if getattr(series.dtype, "kind", "O") in "biuf":
            # This turns the NA of a nullable dtype into NaN.
            series = series.astype(np.float64)
        if (numbers := np.asarray(series)).dtype.kind not in "biuf":
            raise TypeError(
                f"{name}[{label!r}] must hold real numbers, got dtype {series.dtype}. Drop the "
                "column, or encode it first, as pandas.get_dummies does."
            )
        return numbers.astype(np.float64)

    return np.column_stack([column(label) for label in frame.columns])


def order_of(name: str, value: Any, columns: Columns, owner: str) -> list[int] | None:
    """The position of each of `columns` in a frame, or in one row of a frame.

    The result is None if the columns are in order already, or if there are no names to go by.
    """
    labels = getattr(value, "columns", getattr(value, "index", None))
    if columns is None or labels is None or callable(labels) or (given := tuple(labels)) == columns:
        return None
    places = {label: place for place, label in enumerate(given)}
    if len(places) == len(given) == len(columns) and places.keys() == set(columns):
        return [places[label] for label in columns]
    if tuple(range(len(columns))) in (given, columns):
        # Such a frame was made from an array, and has no names to go by.
        return None
    raise ValueError(
        f"{name} has the columns {checks.show(list(given))}, but the {owner} was fitted to "
        f"{checks.show(list(columns))}. Select those from {name}."
    )
