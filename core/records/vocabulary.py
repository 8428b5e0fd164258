"""CLIF's categories and measurements, under one name each whatever the version."""

from dataclasses import dataclass
from typing import Any

from ..resources import asset_table
from .database import literals
from .quality import Checks, Severity
from .source import spelling


@dataclass(frozen=True)
class Measure:
    """A charted number. `scale` turns the stored value into the one said on rounds (FiO2 0.4 is 40%)."""

    label: str
    unit: str
    table: str = "derived"
    range: tuple[float, float] = (float("-inf"), float("inf"))
    decimals: int = 0
    scale: float = 1
    also: tuple[str, ...] = ()

    def amount(self, value: float) -> str:
        space = "" if self.unit[:1] in ("", "%", "/") else " "
        return f"{value * self.scale:z,.{self.decimals}f}{space}{self.unit}"


def _measures(tables: dict[str, Any]) -> dict[str, Measure]:
    return {name: Measure(table=table, **fields) for table, listed in tables.items() for name, fields in listed.items()}


_LISTED = dict(asset_table("measurements"))
_SUPPORT_MEASURES = _measures(_LISTED.pop("support"))
EXTUBATION_MEASURES = _measures(_LISTED)
MEASURES = EXTUBATION_MEASURES | _SUPPORT_MEASURES


def category(kind: str, column: str) -> str:
    """SQL for our name of a staged category: NULL if it is missing or unknown."""
    listed = asset_table("categories")[kind]
    names = {spelling(written): name for name, others in listed.items() for written in (name, *others)}
    return f"map([{literals(list(names))}], [{literals(list(names.values()))}])[{column}]"


def count_unknown(checks: Checks, table: str, column: str, kind: str, effect: str, severity: Severity) -> None:
    rows = f"raw_{table} WHERE {column} IS NOT NULL AND {category(kind, column)} IS NULL"
    checks.count_by(table, rows, column, f"unknown {column}", effect, severity)
