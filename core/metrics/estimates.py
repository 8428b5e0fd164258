"""The records in which results are returned."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Estimate:
    """A value, its 95% interval, and the number of patients that it rests on."""

    value: float
    low: float
    high: float
    n: int
