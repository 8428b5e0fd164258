"""Telling an export whose writer gave up from one that is smaller on purpose.

The tables of a smaller export shrink together, and those of a newer one move on together. An unfinished one has a table
that is out of step with the rest.
"""

from datetime import timedelta
from statistics import median

from .builds import seal_of
from .cohort.dataset import Dataset
from .records.quality import Inventory

_CHARTED = (
    *("hospitalization", "respiratory_support", "vitals", "labs", "adt", "patient_assessments"),
    *("medication_admin_continuous", "medication_admin_intermittent"),
    *("notes", "clinical_notes_facts", "clinical_notes_text"),
)
_FEWEST_ROWS = 100
_FEWEST_ROWS_DUE = 50
_FEWEST_ROWS_GAINED = 10
_WHOLE = 0.9
_NIGHT = timedelta(hours=12)
_LONG_HISTORY = timedelta(days=180)


def why_unfinished(earlier: Dataset, later: Dataset) -> str | None:
    """`earlier` is the export before it."""
    old, new = earlier.manifest.inventory, later.manifest.inventory
    old_stamps, new_stamps = seal_of(earlier).table_stamps, seal_of(later).table_stamps
    if old_stamps == new_stamps or old.simulated != new.simulated:
        return None
    untouched = {table for table, stamp in old_stamps.items() if stamp == new_stamps.get(table)}
    return _cut_short(old, new) or _left_behind(old, new, untouched)


def _cut_short(old: Inventory, new: Inventory) -> str | None:
    rows = {table: found.rows for table, found in old.tables.items() if found.rows >= _FEWEST_ROWS}
    kept = {table: new.tables[table].rows / count for table, count in rows.items() if table in new.tables}
    for table, share in kept.items():
        others = [kept[other] for other in _CHARTED if other in kept and other != table] or [1]
        usual, file, count = min(median(others), 1), new.tables[table].file, new.tables[table].rows
        if usual < _WHOLE and table not in _CHARTED:
            continue
        if not count and usual * rows[table] >= _FEWEST_ROWS:
            return f"{file} is empty"
        if usual >= _WHOLE and rows[table] - count >= _FEWEST_ROWS and share < usual * _least_share(old, new, others):
            return f"{file} has {count:,} rows where it had {rows[table]:,}"
    return None


def _least_share(old: Inventory, new: Inventory, others: list[float]) -> float:
    """An export of recent patients may shrink a good deal, and an edited one a little. A whole history only grows."""
    if new.start != old.start:
        return 1 / 2
    has_grown = new.end - old.end >= _NIGHT and min(others) >= 1
    return 0.99 if has_grown and old.end - old.start > _LONG_HISTORY else 2 / 3


def _left_behind(old: Inventory, new: Inventory, untouched: set[str]) -> str | None:
    """Only in a newer export: rows that someone added by hand are far fewer than the time that passed would bring."""
    if new.end - old.end < _NIGHT:
        return None
    growth = (new.end - old.end) / max(old.end - old.start, timedelta(days=1))
    due = {table: found.rows * growth for table, found in old.tables.items() if table in _CHARTED}
    gained = {table: new.tables[table].rows - old.tables[table].rows for table in due if table in new.tables}
    is_rolling = new.start - old.start >= _NIGHT
    if not (is_rolling or any(rows >= max(due[table] / 2, _FEWEST_ROWS_GAINED) for table, rows in gained.items())):
        return None
    # Any other table may be left out on purpose, but without this one no cohort has a patient.
    if old.has_rows("vitals") and "vitals" not in new.tables:
        return f"{old.tables['vitals'].file} is missing"
    for table, rows in due.items():
        if table in untouched and rows >= _FEWEST_ROWS_DUE:
            return f"{old.tables[table].file} has not been replaced, though other tables run later than before"
    return None
