"""Telling a new export that is finished from one that is still being written, or whose writer gave up."""

import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from .builds import seal_of
from .cohort.dataset import Dataset
from .errors import UserError
from .jobs import OnStep
from .records.export import Export, find_export
from .records.quality import Inventory

SETTLE_SECONDS = 2.0
_LONGEST_WAIT_SECONDS = 1800
_CHARTED = (
    *("hospitalization", "respiratory_support", "vitals", "labs", "adt", "patient_assessments"),
    *("medication_admin_continuous", "medication_admin_intermittent"),
    *("notes", "clinical_notes_facts", "clinical_notes_text"),
)
_FEWEST_ROWS = 100
_FEWEST_ROWS_TO_COMPARE = 1000
_FEWEST_ROWS_DUE = 50
_LONG_HISTORY = timedelta(days=180)


class StillChangingError(UserError):
    def __init__(self, folder: Path) -> None:
        super().__init__(f"The export in {folder} is still being written: try again when it is finished.")


def table_stamps(export: Export) -> dict[str, str]:
    return {table: replace(export, files={table: path}).stamp() for table, path in export.files.items()}


def stamps_now(folder: Path) -> dict[str, str] | None:
    """None while the folder holds no whole export."""
    try:
        return table_stamps(find_export(folder))
    except (UserError, FileNotFoundError):
        return None


def wait_until_still(folder: Path, on_step: OnStep) -> None:
    on_step("Waiting for the export to be finished", 0, 0)
    deadline, before = time.monotonic() + _LONGEST_WAIT_SECONDS, stamps_now(folder)
    while time.monotonic() < deadline:
        time.sleep(SETTLE_SECONDS)
        if before == (before := stamps_now(folder)):
            return
    raise StillChangingError(folder)


def why_unfinished(earlier: Dataset, later: Dataset) -> str | None:
    """Judged against the export before it: a table that is gone, cut short, or left as it was while time moved on."""
    old, new = earlier.manifest.inventory, later.manifest.inventory
    old_stamps, new_stamps = seal_of(earlier).table_stamps, seal_of(later).table_stamps
    if old_stamps == new_stamps or old.simulated != new.simulated:
        return None
    rows = {table: found.rows for table, found in old.tables.items() if found.rows >= _FEWEST_ROWS}
    kept = {table: new.tables[table].rows / count if table in new.tables else 0 for table, count in rows.items()}
    most_kept = min(max((kept[table] for table in _CHARTED if table in kept), default=0), 1)
    growth = (new.end - old.end) / max(old.end - old.start, timedelta(days=1))
    for table, count in rows.items():
        file = old.tables[table].file
        if not kept[table] and (table in _CHARTED or most_kept > 0.9):
            return f"{file} is {'empty' if table in new.tables else 'missing'}"
        if count >= _FEWEST_ROWS_TO_COMPARE and most_kept > 0.9 and kept[table] < most_kept * _least_share(old, new):
            return f"{file} has {new.tables[table].rows:,} rows where it had {count:,}"
        if table in _CHARTED and count * growth >= _FEWEST_ROWS_DUE and old_stamps[table] == new_stamps.get(table):
            return f"{file} has not been replaced, though other tables run later than before"
    return None


def _least_share(old: Inventory, new: Inventory) -> float:
    """An export of the whole history only grows, while one of recent patients may shrink by a good deal."""
    return 0.99 if new.start == old.start and old.end - old.start > _LONG_HISTORY else 0.5
