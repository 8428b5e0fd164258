"""A table of text, from `read_text_table`, as numbers, yes or no, and categories."""

from collections.abc import Collection
from typing import NoReturn

import pandas as pd

from ..errors import UserError
from .examples import example
from .numerals import BLANKS, FLAGS, Numeral, ambiguous, decimal_mark, marks_shown, numeral
from .source import column_name


def typed_table(table: pd.DataFrame, as_text: Collection[str] = ()) -> pd.DataFrame:
    """Each column as floats, nullable booleans or text. One that is mostly numbers must be wholly so."""
    return pd.DataFrame(
        {name: _categories(table[name]) if name in as_text else _typed(table, name) for name in table}, table.index
    )


def numbers(table: pd.DataFrame, name: str) -> pd.Series:
    """NaN where missing. `<0.01` is 0.01 and `40%` is 40."""
    cells = _filled(table[name])
    found = _numerals(cells)
    if len(found) < cells.nunique():
        _refuse(table, name, cells.notna() & ~cells.isin(found), "{} is not a number: correct it, or leave it empty")
    if len({number.unit for number in found.values()}) > 1:
        _refuse(table, name, cells.str.endswith("%"), "{} has a % sign and others do not: write them all one way")
    unclear = [text for text, number in found.items() if number.is_ambiguous]
    in_column = marks_shown(found.values())
    others = (_numerals(_filled(table[other].head(1000))).values() for other in table if unclear and not in_column)
    in_file = set().union(*map(marks_shown, others))
    marks = {text: decimal_mark(text, in_column, in_file, table.attrs.get("separator")) for text in unclear}
    if undecided := [text for text, mark in marks.items() if mark is None]:
        _refuse(table, name, cells.isin(undecided), ambiguous("{}"))
    return cells.map({text: number.value(marks.get(text) or ".") for text, number in found.items()}).astype(float)


def flags(table: pd.DataFrame, name: str) -> pd.Series:
    """Nullable booleans from 0 and 1, yes and no, or true and false."""
    cells = _filled(table[name]).str.lower().str.replace(r"[.,]0*$", "", regex=True)
    values = cells.map(FLAGS | {"1": True, "0": False}).astype("boolean")
    if (unread := cells.notna() & values.isna()).any():
        _refuse(table, name, unread, "{} is not yes or no: write 1 or 0")
    return values


def find_column(table: pd.DataFrame, name: str) -> str:
    """The table's own header for a name given in any case and spacing."""
    for header in table.columns:
        if column_name(header) == column_name(name):
            return str(header)
    raise UserError(f"{table.attrs.get('file', 'The table')} has no column {name}: add it to the file.")


def tidy_ids(ids: pd.Series) -> pd.Series:
    """Whole-number ids come back from other programs as 123.0, ="123" or '123."""
    return ids.str.strip().str.replace(r"""^(?:(\d+)[.,]0+|="(.*)"|'(\d+))$""", r"\1\2\3", regex=True)


def _typed(table: pd.DataFrame, name: str) -> pd.Series:
    cells = _filled(table[name])
    if cells.count() and cells.dropna().str.lower().isin(FLAGS).all():
        return flags(table, name)
    return numbers(table, name) if _is_numeric(cells) else _categories(table[name])


def _is_numeric(cells: pd.Series) -> bool:
    """Grades such as 0, 1, 2 and "3+" are categories. A stray word among many different numbers is a mistake."""
    found = _numerals(cells)
    return len(found) == cells.nunique() or (len(found) > 10 and cells.isin(found).sum() > cells.count() / 2)


def _filled(cells: pd.Series) -> pd.Series:
    if not cells.str.isascii().all():
        cells = cells.str.normalize("NFKC")
    cells = cells.str.strip()
    return cells.mask(cells.str.lower().isin(BLANKS))


def _numerals(cells: pd.Series) -> dict[str, Numeral]:
    found = {text: numeral(text) for text in cells.dropna().unique().tolist()}
    return {text: number for text, number in found.items() if number and number.unit in ("", "%")}


def _categories(cells: pd.Series) -> pd.Series:
    """Spellings that differ only in case become the commonest. "None" is a category, as in "no support"."""
    cells = _filled(cells).fillna(cells.str.strip().where(cells.str.strip().str.lower() == "none"))
    commonest = {text.lower(): text for text in cells.value_counts().sort_index().sort_values(kind="stable").index}
    return cells.str.lower().map(commonest).astype("str")


def _refuse(table: pd.DataFrame, name: str, rows: pd.Series, problem: str) -> NoReturn:
    first = int(rows.to_numpy().argmax())
    where = f"{table.attrs.get('file', 'The table')}, column {name}, data row {first + 1:,}"
    more = f" ({rows.sum():,} rows are like it)" if rows.sum() > 1 else ""
    raise UserError(f"{where}: {problem.format(example(table[name].iloc[first].strip()))}{more}.")
