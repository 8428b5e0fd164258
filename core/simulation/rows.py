"""Building and summarising chart rows without a loop over patients.

Until it is exported, a row has a `stay` (an index into its batch) and an `hour`, counted from the midnight before
that stay's admission. Stays are put on the calendar last, once their whole course is known.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.Generator


def rows(stay: Array, hour: Array, **columns: Any) -> pa.Table:
    """A table whose other columns are arrays or one repeated value. NaN is missing; a row with no hour is dropped."""
    table = pa.table(
        {
            name: pa.repeat(values, len(stay)) if np.isscalar(values) else pa.array(values, from_pandas=True)
            for name, values in {"stay": stay, "hour": hour, **columns}.items()
        }
    )
    return table.filter(~np.isnan(hour)) if np.isnan(hour).any() else table


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """The tables end to end; a column that one lacks is missing in its rows."""
    return pa.concat_tables(tables, promote_options="default")


def words(choices: Sequence[str | None], index: Array) -> pa.Array:
    return pa.array(choices, pa.string()).take(index.astype(int))


def pick(random: Random, shares: dict[str, float], size: int) -> pa.Array:
    return words(list(shares), random.choice(len(shares), size, p=list(shares.values())))


def every(step: float | Array, start: Array, stop: Array) -> tuple[Array, Array]:
    """Stays and hours from `start`, in steps of either sign, short of `stop`. A NaN at either end gives none."""
    step = np.broadcast_to(step, start.shape)
    counts = np.nan_to_num(np.ceil((stop - start) / step)).clip(0).astype(int)
    stay = np.repeat(np.arange(len(start)), counts)
    position = np.arange(len(stay)) - np.repeat(counts.cumsum() - counts, counts)
    return stay, start[stay] + position * step[stay]


def merge(*times: tuple[Array, Array]) -> tuple[Array, Array]:
    """Several sets of stays and hours as one, in order, to the minute, without repeats or NaN."""
    stay, hour = (np.concatenate(part) for part in zip(*times, strict=True))
    known = ~np.isnan(hour)
    keys = np.sort((stay[known].astype(np.int64) << 32) + np.round(hour[known] * 60).astype(np.int64))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return keys >> 32, (keys & 0xFFFFFFFF) / 60


def each(hour: Array) -> tuple[Array, Array]:
    """One hour for each stay."""
    return np.arange(len(hour)), hour


def only(mask: Array, hour: Array) -> Array:
    return np.where(mask, hour, np.nan)


def latest(stay: Array, hour: Array, value: Array, cutoff: Array, max_age_hours: float) -> Array:
    """Each stay's last known value before its cutoff."""
    age = cutoff[stay] - hour
    usable = (age > 0) & (age <= max_age_hours) & ~np.isnan(value)
    youngest = np.full(len(cutoff), np.inf)
    np.minimum.at(youngest, stay[usable], age[usable])
    usable &= age == youngest[stay]
    result = np.full(len(cutoff), np.nan)
    result[stay[usable]] = value[usable]
    return result


def recent(table: pa.Table, column: str, cutoff: Array) -> Array:
    """Each stay's mean over the 4 h before its cutoff, or failing that its last value within 24 h."""
    stay, hour, value = (table[name].to_numpy() for name in ("stay", "hour", column))
    age = cutoff[stay] - hour
    inside = (age > 0) & (age <= 4) & ~np.isnan(value)
    count = np.bincount(stay[inside], minlength=len(cutoff))
    total = np.bincount(stay[inside], value[inside], minlength=len(cutoff))
    return np.where(count > 0, total / count.clip(1), latest(stay, hour, value, cutoff, 24))


def sigmoid(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(-log_odds))
