"""Checks on the arrays that the statistics take. Messages never quote the values."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


def finite(values: ArrayLike, name: str) -> Floats:
    """One finite number per patient."""
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, with none missing") from None
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not {array.ndim}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has missing or infinite values")
    return array


def binary(values: ArrayLike, name: str) -> Flags:
    array = finite(values, name)
    if not ((array == 0) | (array == 1)).all():
        raise ValueError(f"{name} must hold only 0 and 1")
    return array == 1


def check_probabilities(values: Floats, name: str) -> None:
    if ((values < 0) | (values > 1)).any():
        raise ValueError(f"{name} must lie between 0 and 1")


def patients(outcome: ArrayLike, **columns: ArrayLike) -> tuple[Flags, *tuple[Floats, ...]]:
    """The outcome and the named columns, checked, and sorted so that the order of the rows changes no interval."""
    failed = binary(outcome, "outcome")
    arrays = [finite(values, name) for name, values in columns.items()]
    for name, array in zip(columns, arrays, strict=True):
        if len(array) != len(failed):
            raise ValueError(f"outcome has {len(failed)} rows but {name} has {len(array)}")
    order = np.lexsort((*arrays, failed))
    return (failed[order], *(array[order] for array in arrays))
