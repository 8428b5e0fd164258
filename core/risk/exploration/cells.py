"""Tables whose cells keep their counts apart from their text, so that any of them can be made safe to export.

The safe form rounds every count to the nearest ten and works percentages out from the rounded counts. Hiding small
cells alone would not do: neighbouring cohorts differ by a few patients, whom subtraction would give away.
"""

from dataclasses import astuple, dataclass, replace
from math import nan
from typing import Self

import pandas as pd

from ...metrics import Estimate
from ...metrics.proportions import wilson

SMALL = 10
HIDDEN, TOO_FEW = "hidden", "not enough data"
ROUNDING_NOTE = (
    f"Counts are rounded to the nearest {SMALL}, and percentages are of the rounded counts. "
    f"A figure that rests on under {SMALL} patients is hidden."
)


def _rounded(count: int) -> int:
    return (count + SMALL // 2) // SMALL * SMALL


@dataclass(frozen=True)
class Count:
    """None stands for any count under ten."""

    value: int | None

    def safe(self) -> "Count":
        return Count(_rounded(self.value) if self.value and self.value >= SMALL else None)

    def numbers(self) -> dict[str, float]:
        return {"": nan if self.value is None else self.value}

    def __str__(self) -> str:
        return f"<{SMALL}" if self.value is None else f"{self.value:,}"


@dataclass(frozen=True)
class Share:
    """`count` out of `n`, said as a rate with Wilson's interval or as the count and its percentage."""

    count: int
    n: int
    as_rate: bool = False
    hidden: bool = False

    def safe(self) -> "Share":
        if min(self.count, self.n - self.count) < SMALL:
            return Share(0, 0, self.as_rate, hidden=True)
        return Share(_rounded(self.count), _rounded(self.n), self.as_rate)

    def numbers(self) -> dict[str, float]:
        value, low, high, _ = astuple(wilson(self.count, self.n)) if self.n else (nan,) * 4
        count = nan if self.hidden else self.count
        return {"": value, "low": low, "high": high, "count": count} if self.as_rate else {"": count, "share": value}

    def __str__(self) -> str:
        if self.hidden:
            return HIDDEN
        if not self.as_rate:
            return f"{self.count:,} ({self.count / self.n:.1%})" if self.n else "–"
        if self.n < SMALL:
            return f"{self.count} of {self.n}" if self.n else "–"
        rate = wilson(self.count, self.n, per=100)
        return f"{rate.value:.1f}% ({rate.low:.1f} to {rate.high:.1f})"


@dataclass(frozen=True)
class _Statistic:
    """`support` is the smallest count that the values could give away. There are no `values` if it is undefined."""

    values: tuple[float, ...]
    support: int = SMALL
    decimals: int = 3
    hidden: bool = False

    def safe(self) -> Self:
        if self.values and self.support < SMALL:
            return replace(self, values=(), support=0, hidden=True)
        return replace(self, values=tuple(round(value, self.decimals) for value in self.values), support=SMALL)

    def _named(self, *names: str) -> dict[str, float]:
        return dict(zip(names, self.values or (nan,) * len(names), strict=True))

    def _said(self, pattern: str, otherwise: str = "–") -> str:
        if self.values:
            return pattern.format(*(f"{value:z,.{self.decimals}f}" for value in self.values))
        return HIDDEN if self.hidden else otherwise


class Score(_Statistic):
    """An estimate and its interval."""

    @classmethod
    def of(cls, estimate: Estimate | None, support: int = SMALL, decimals: int = 3) -> Self:
        return cls((estimate.value, estimate.low, estimate.high) if estimate else (), support, decimals)

    def numbers(self) -> dict[str, float]:
        return self._named("", "low", "high")

    def __str__(self) -> str:
        return self._said("{} ({} to {})", TOO_FEW)


class Mean(_Statistic):
    """A mean and its standard deviation."""

    def numbers(self) -> dict[str, float]:
        return self._named("", "SD")

    def __str__(self) -> str:
        return self._said("{} ({})")


class Number(_Statistic):
    def numbers(self) -> dict[str, float]:
        return self._named("")

    def __str__(self) -> str:
        return self._said("{}")


class PValue(Number):
    def __str__(self) -> str:
        return "<0.001" if self.values and self.values[0] < 0.001 else super().__str__()


Counted = Count | Share | Score | Mean | Number
Cell = Counted | str | float


@dataclass(frozen=True)
class Table:
    """Plain text and numbers in `rows` are labels and settings; whatever comes from patients is a `Counted` cell."""

    title: str
    note: str
    rows: list[dict[str, Cell]]

    @property
    def intervals(self) -> int:
        """How many of the columns hold an estimate with its interval."""
        cells = self.rows[0].values() if self.rows else ()
        return sum(isinstance(cell, Score) or (isinstance(cell, Share) and cell.as_rate) for cell in cells)

    def safe(self) -> "Table":
        """The form that may leave the hospital. A figure drawn from it is as safe."""
        rows: list[dict[str, Cell]] = [
            {name: cell.safe() if isinstance(cell, Counted) else cell for name, cell in row.items()}
            for row in self.rows
        ]
        return replace(self, rows=rows)

    def text(self) -> pd.DataFrame:
        """To read: every cell is a string."""
        return pd.DataFrame(
            {name: f"{cell:g}" if isinstance(cell, float) else str(cell) for name, cell in row.items()}
            for row in self.rows
        ).fillna("")

    def numbers(self) -> pd.DataFrame:
        """To plot or save: a column for each part of a cell, such as `AUROC`, `AUROC low` and `AUROC high`."""
        return pd.DataFrame(
            {
                f"{name} {part}".strip(): value
                for name, cell in row.items()
                for part, value in (cell.numbers() if isinstance(cell, Counted) else {"": cell}).items()
            }
            for row in self.rows
        )
