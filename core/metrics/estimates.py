"""The records in which results are returned."""

from dataclasses import dataclass

from .inputs import Floats


@dataclass(frozen=True)
class Estimate:
    """A value, its 95% interval, and the number of patients that it rests on."""

    value: float
    low: float
    high: float
    n: int


@dataclass(frozen=True, eq=False)
class Curve:
    """Points to draw, with a 95% band that holds at each `x` on its own. A limit that is undefined is NaN."""

    x: Floats
    y: Floats
    low: Floats
    high: Floats
    n: int
