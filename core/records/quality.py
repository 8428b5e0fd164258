"""What an export held, and what was wrong with it."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from .database import Connection, scalar

Severity = Literal["warning", "note"]


class Problem(BaseModel):
    """A warning can change who is in the cohort or what a model sees; a note is ordinary charting noise."""

    table: str
    what: str
    effect: str
    rows: int | None = None
    severity: Severity = "note"

    def __str__(self) -> str:
        count = "" if self.rows is None else f" ({self.rows:,} {'row' if self.rows == 1 else 'rows'})"
        return f"{self.table}: {self.what}{count}. {self.effect}"


class TableFound(BaseModel):
    file: str
    rows: int


class Inventory(BaseModel):
    """`end` is the end of the data: its latest respiratory row, vital sign or discharge. Times are UTC.

    Before a `first_` time the site charted nothing of that kind, so silence then does not mean "none".
    """

    tables: dict[str, TableFound]
    problems: list[Problem]
    simulated: bool
    stays: int
    start: datetime
    end: datetime
    first_charted_trial: datetime | None
    first_note: datetime | None
    first_infusion: datetime | None
    first_bolus: datetime | None

    @property
    def has_notes(self) -> bool:
        return self.first_note is not None

    def has_rows(self, table: str) -> bool:
        return table in self.tables and self.tables[table].rows > 0


class Checks:
    """Counts problems in the tables of one connection."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.problems: list[Problem] = []

    def add(self, table: str, what: str, effect: str, rows: int | None, severity: Severity = "note") -> None:
        if rows != 0:
            self.problems.append(Problem(table=table, what=what, effect=effect, rows=rows, severity=severity))

    def count(self, table: str, rows: str, what: str, effect: str, severity: Severity = "note") -> None:
        """Report the number of `rows`, an SQL FROM clause, unless there are none."""
        self.add(table, what, effect, scalar(self.connection, f"SELECT count(*) FROM {rows}"), severity)

    def count_by(self, table: str, rows: str, label: str, what: str, effect: str, severity: Severity = "note") -> None:
        """Like `count`, naming the commonest values of the expression `label`."""
        counts = self.connection.execute(
            f"SELECT left({label}, 40), count(*) FROM {rows} GROUP BY 1 ORDER BY 2 DESC, 1"
        ).fetchall()
        names = ", ".join(name or "blank" for name, _ in counts[:6])
        more = f" and {len(counts) - 6} more" if len(counts) > 6 else ""
        self.add(table, f"{what}: {names}{more}", effect, sum(count for _, count in counts), severity)
