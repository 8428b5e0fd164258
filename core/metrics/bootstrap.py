"""The percentile bootstrap, by reweighting.

A sample is a column of weights: how often each patient was drawn. A statistic sorts its patients once, and is then a
function from a (patients, samples) matrix of weights to an array whose last axis is the samples. The value itself is
the same function of a column of ones.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .estimates import Estimate
from .inputs import Flags, Floats, Indices

Weights = NDArray[np.float32]
Statistic = Callable[[Weights], Floats]

SAMPLES = 1000
MIN_PER_CLASS = 10
_CHUNK_CELLS = 4_000_000


def enough(failed: Flags) -> bool:
    """Whether both outcomes are common enough for resampling to say anything."""
    return min(failed.sum(), (~failed).sum()) >= MIN_PER_CLASS


def unweighted(n: int) -> Weights:
    return np.ones((n, 1), dtype=np.float32)


@lru_cache(maxsize=3)
def _draw(n: int, samples: int, seed: int, first: int) -> Weights:
    rng = np.random.default_rng([seed, first])
    counts = np.empty((samples, n), dtype=np.uint8)
    for sample, drawn in enumerate(rng.integers(n, size=(samples, n), dtype=np.uint32)):
        counts[sample] = np.bincount(drawn, minlength=n)
    weights = np.ascontiguousarray(counts.T).astype(np.float32)
    weights.flags.writeable = False
    return weights


def weight_chunks(n: int, samples: int, seed: int) -> Iterator[Weights]:
    """The samples' weights, a bounded number of columns at a time."""
    if samples < 2:
        raise ValueError(f"samples must be at least 2, not {samples}")
    step = max(1, _CHUNK_CELLS // n)
    for first in range(0, samples, step):
        yield _draw(n, min(step, samples - first), seed, first)


def tally(cell: Indices, cells: int, values: Floats | None = None) -> Statistic:
    """The statistic that counts the patients in each cell, or sums their `values`."""
    from scipy.sparse import csc_array

    n = len(cell)
    entries = np.ones(n, dtype=np.float32) if values is None else values
    membership = csc_array((entries, cell, np.arange(n + 1)), shape=(cells, n))
    return lambda weights: (membership @ weights).astype(float, copy=False)


def ratio(top: ArrayLike, bottom: ArrayLike) -> Floats:
    """Division in which 0 / 0 is quietly NaN."""
    with np.errstate(invalid="ignore"):
        return np.divide(top, bottom)


def resample(statistic: Statistic, n: int, samples: int, seed: int) -> Floats:
    """The statistic's value and its 2.5th and 97.5th percentiles, stacked on a new first axis.

    Samples in which it is undefined are left out.
    """
    draws = np.concatenate([statistic(weights) for weights in weight_chunks(n, samples, seed)], axis=-1)
    draws.sort(axis=-1)
    last = np.maximum((~np.isnan(draws)).sum(axis=-1, keepdims=True) - 1, 0)
    position = last * np.array([0.025, 0.975])
    below, above = (np.take_along_axis(draws, near(position).astype(int), axis=-1) for near in (np.floor, np.ceil))
    limits = below + (above - below) * (position % 1)
    return np.moveaxis(np.concatenate([statistic(unweighted(n)), limits], axis=-1), -1, 0)


def as_estimate(value_and_limits: Floats, n: int) -> Estimate | None:
    """None if undefined, or if the samples agree: an interval without width would claim certainty."""
    value, low, high = map(float, value_and_limits)
    return Estimate(value, low, high, n) if np.isfinite(value) and high - low > 1e-12 else None


def estimate(statistic: Statistic, n: int, samples: int, seed: int) -> Estimate | None:
    return as_estimate(resample(statistic, n, samples, seed), n)
