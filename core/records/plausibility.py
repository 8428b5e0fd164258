"""Measures whose values, taken together, are not in the unit that they are read in."""

from .database import scalar
from .quality import Checks
from .schema import TABLES, UNIT_COLUMNS
from .units import likely_unit
from .vocabulary import MEASURES

# Fewer patients than these may all be unusual by chance.
_FEWEST_TO_WARN = 3
_FEWEST_TO_LEAVE_OUT = 10


def is_in_another_unit(checks: Checks, name: str, values: str, rows: int, is_stated: bool) -> bool:
    """Report a measure whose middle stay fits another unit, and return whether to leave it out.

    `values` is SQL for its `stay` and `value`. They are kept if they are possible, and the unit is stated or stays few.
    """
    stays, middle = checks.connection.execute(
        f"SELECT count(*), median(middle) FROM (SELECT median(value) AS middle FROM {values} GROUP BY stay)"
    ).fetchall()[0]
    low, high = MEASURES[name].range
    if stays < _FEWEST_TO_WARN or not (unit := likely_unit(name, middle)):
        return False
    is_left_out = not low <= middle <= high or (stays >= _FEWEST_TO_LEAVE_OUT and not is_stated)
    _warn(checks, name, f"{name} looks like {unit}", middle, "Left out." if is_left_out else "Used as they are.", rows)
    return is_left_out


def report_impossible(checks: Checks, name: str, values: str, impossible: int, rows: int) -> None:
    """Warn of impossible values that are too many for slips of the finger."""
    if impossible <= rows / 20:
        return
    outside = "{} WHERE value NOT BETWEEN {} AND {}".format(values, *MEASURES[name].range)
    middle = scalar(checks.connection, f"SELECT quantile_disc(value, 0.5) FROM {outside}")
    if (unit := likely_unit(name, middle)) and (impossible >= _FEWEST_TO_WARN or impossible == rows):
        _warn(checks, name, f"{name} looks like {unit}", middle, "Taken as missing.", impossible)
    elif impossible >= _FEWEST_TO_LEAVE_OUT and impossible > rows / 2:
        _warn(checks, name, f"{name} looks like another unit", middle, "Taken as missing.", impossible)


def _warn(checks: Checks, name: str, what: str, middle: float, effect: str, rows: int) -> None:
    measure = MEASURES[name]
    column = next((UNIT_COLUMNS[value] for value in TABLES[measure.table].columns if value in UNIT_COLUMNS), None)
    place = f"in a column {column}" if column else "in brackets after the column's name"
    what = f"{what}, not {measure.unit or 'its own scale'}: a typical value is {middle:.3g}"
    checks.add(measure.table, what, f"{effect} Convert them, or state their unit {place}.", rows, "warning")
