"""CLIF's categories and measurements, under one name each whatever the version."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ..io.database import literals
from ..io.reader import spelling
from ..resources import asset_table
from .quality import Checks, Severity


@dataclass(frozen=True)
class Measure:
    """A charted number. `scale` turns the stored value into the one said on rounds (FiO2 0.4 is 40%).

    With no `decimals`, three significant digits are shown.
    """

    label: str
    unit: str
    table: str = "derived"
    range: tuple[float, float] = (float("-inf"), float("inf"))
    decimals: int | None = 0
    scale: float = 1
    also: tuple[str, ...] = ()

    def amount(self, value: float) -> str:
        space = "" if self.unit[:1] in ("", "%", "/") else " "
        shown, unit = value * self.scale, self.unit.replace("10^3", "× 10³")
        if self.decimals is None and abs(shown) < 100:
            return f"{shown:z.3g}{space}{unit}"
        return f"{shown:z,.{self.decimals or 0}f}{space}{unit}"


def _measures(tables: dict[str, Any]) -> dict[str, Measure]:
    return {name: Measure(table=table, **fields) for table, listed in tables.items() for name, fields in listed.items()}


_LISTED = dict(asset_table("measurements"))
_SUPPORT_MEASURES = _measures(_LISTED.pop("support"))
EXTUBATION_MEASURES = _measures(_LISTED)
MEASURES = EXTUBATION_MEASURES | _SUPPORT_MEASURES


def category_names(kind: str) -> dict[str, str]:
    """Our name for each spelling of a category."""
    listed = asset_table("categories")[kind]
    return {spelling(written): name for name, others in listed.items() for written in (name, *others)}


def category(kind: str, column: str) -> str:
    """SQL for our name of a staged category: NULL if it is missing or unknown."""
    names = category_names(kind)
    return f"map([{literals(list(names))}], [{literals(list(names.values()))}])[{column}]"


def count_impossible(checks: Checks, table: str, rows: Mapping[str, int]) -> None:
    """Report the `rows` of each measure whose value was impossible."""
    labelled: Counter[str] = Counter()
    for name, count in rows.items():
        labelled[MEASURES[name].label] += count
    checks.add_named(table, "impossible values", "Taken as missing.", labelled)


def count_unused(checks: Checks, table: str, found: list[tuple[str, int, int]]) -> None:
    """Report categories that were left out, each with its numbers of rows and ids. CLIF's own are named in words."""
    clif = asset_table("clif")
    names = chain(clif["lab_units"], *clif["assessments"].values(), clif["choices"]["patient_assessments"])
    titles = {spelling(name): name.replace("_", " ").capitalize() for name in names}
    titles |= {spelling(name): title for name, title in clif["titles"].items()}
    unused: Counter[str] = Counter()
    for name, rows, _ in found:
        if name in titles:
            unused[titles[name]] += rows
    checks.add_named(table, "measurements that no model uses", "Left out.", unused)
    unknown = [each for each in found if each[0] not in titles]
    checks.add_found(table, "unknown categories", "Left out. They are shown without spaces or punctuation.", unknown)


def count_unknown(checks: Checks, table: str, column: str, kind: str, effect: str, severity: Severity) -> None:
    known = {None, *category_names(kind)}
    unknown = [found for found in checks.values(table, f"raw_{table}", column) if found[0] not in known]
    checks.add_found(table, f"unknown {column}", effect, unknown, severity)
