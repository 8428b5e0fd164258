"""Checks on the arrays that the statistics take. Messages never quote the values."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


def numbers(values: ArrayLike, name: str, *, allow_missing: bool = False) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers") from None
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not {array.ndim}")
    if np.isinf(array).any():
        raise ValueError(f"{name} has infinite values")
    if not allow_missing and np.isnan(array).any():
        raise ValueError(f"{name} has missing values")
    return array


def binary(values: ArrayLike, name: str) -> Flags:
    array = numbers(values, name)
    if not ((array == 0) | (array == 1)).all():
        raise ValueError(f"{name} must hold only 0 and 1")
    return array == 1


def check_probabilities(values: Floats, name: str) -> None:
    if ((values < 0) | (values > 1)).any():
        raise ValueError(f"{name} must lie between 0 and 1")


def check_lengths(**columns: Sized) -> None:
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise ValueError(f"the numbers of rows differ: {lengths}")


def patients(outcome: ArrayLike, **columns: ArrayLike) -> tuple[NDArray[Any], ...]:
    """The outcome and the named columns, checked, and sorted so that the order of the rows changes no interval."""
    failed = binary(outcome, "outcome")
    arrays = {name: numbers(values, name) for name, values in columns.items()}
    check_lengths(outcome=failed, **arrays)
    order = np.lexsort((*arrays.values(), failed))
    return (failed[order], *(array[order] for array in arrays.values()))
