"""Any flat table as a study: which column is what, and which value means treated."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ...errors import UserError
from ...records.cells import find_column, flags, numbers, tidy_ids, typed_table
from ...records.source import column_name, read_text_table
from .study import Study

_TREATED_NAMES = {"treated", "treatment", "active", "intervention", "exposed"}
_CONTROL_NAMES = {"control", "untreated", "placebo", "unexposed", "none", "usual care"}
_PERSON = re.compile(r"(patient|pat|subject|person|participant)_?(id|no|nr|num|number)?|mrn")
_CODE = re.compile(r"(.*[_.])?id|(row|record|stay|encounter|case)_?(id|no|nr|num|number)?|index|unnamed:_\d+|__index.*")
_CAMEL_CODE = re.compile(r".*[a-z](Id|ID)")
_ROWS_PER_CATEGORY = 25
_MOST_CATEGORIES = 40
_MANY = 100


@dataclass(frozen=True)
class Roles:
    """Columns by name, in any case. `treated` and `event` are the values that count as 1, where that is not plain."""

    treatment: str
    outcome: str
    treated: str | None = None
    event: str | None = None
    group: str | None = None
    ignore: Sequence[str] = ()
    higher_is_better: bool = False


@dataclass(frozen=True)
class Flat:
    """`covariates` has every row of the file, and `study` those with a treatment and an outcome.

    `arms` names the control and the treated arm. `remarks` tell the user what was assumed or left out.
    """

    covariates: pd.DataFrame
    study: Study
    arms: tuple[str, str]
    remarks: list[str]


def read_flat(path: Path, roles: Roles, encoding: str | None = None) -> Flat:
    named = [roles.treatment, roles.outcome, *filter(None, [roles.group]), *roles.ignore]
    table = read_text_table(path, named, encoding, original_headers=True, keep_empty_rows=True)
    treatment, outcome, *left_out = (find_column(table, name) for name in named)
    if treatment == outcome:
        raise UserError("--treatment and --outcome name the same column: give two.")
    treated, arms = _treatment(table, treatment, roles.treated)
    result = _outcome(table, outcome, roles.event)
    others = [name for name in table if name not in {treatment, outcome, *left_out}]
    coded = [name for name in others if _is_code(name)]
    identifiers = [name for name in others if _identifies(table[name])]
    covariates = _as_floats(typed_table(table[[name for name in others if name not in identifiers]], as_text=coded))
    if covariates.columns.empty:
        raise UserError(f"{path.name} has no covariates: it needs columns that describe each row before treatment.")
    group = left_out[0] if roles.group else _repeated(table, identifiers)
    groups = tidy_ids(table[group]) if group else _copies(covariates)
    known = (treated.notna() & result.notna()).to_numpy()
    study = Study(
        covariates[known],
        treated[known],
        result[known],
        None if groups is None else groups[known],
        higher_is_better=roles.higher_is_better,
    )
    remarks = {
        f"Left out as identifiers: {', '.join(identifiers)}.": identifiers,
        f"Rows with the same {group} are taken to be one patient's.": group and not roles.group,
        f"Not learnt from, for want of a treatment or an outcome: {(~known).sum():,} of the rows.": not known.all(),
    }
    return Flat(covariates, study, arms, [remark for remark, applies in remarks.items() if applies])


def read_like(path: Path, covariates: pd.DataFrame, encoding: str | None = None) -> pd.DataFrame:
    """Another file's rows, with the names and types of `covariates`. Its other columns are not read."""
    names = list(covariates.columns)
    table = read_text_table(path, names, encoding, keep_empty_rows=True)
    table = table[[column_name(name) for name in names]].set_axis(names, axis=1)
    text = [name for name in names if covariates[name].dtype != float]
    typed = _as_floats(typed_table(table, as_text=text))
    for name in names:
        if name not in text and typed[name].dtype != float:
            typed[name] = numbers(table, name)  # Which refuses it, and names the row.
    return typed


def _as_floats(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype(dict.fromkeys(table.select_dtypes("boolean"), float))


def _treatment(table: pd.DataFrame, name: str, chosen: str | None) -> tuple[pd.Series, tuple[str, str]]:
    values = _column(table, name)
    if (count := values.nunique()) != 2:
        raise UserError(f"The treatment, column {name}, must have two different values, and it has {count:,}.")
    one = _chosen(values, name, chosen, "--treated") if chosen else _plainly_treated(values)
    if one is None:
        raise UserError(f"Column {name} holds {_both(values)}: say which is the treatment, with --treated.")
    is_one = (values == one).astype(float).where(values.notna())
    control, treated = (table[name][is_one == arm].iloc[0].strip() for arm in (0, 1))
    return is_one, (control, treated)


def _plainly_treated(values: pd.Series) -> object:
    """1, yes or true; a name that says so itself; or NIV against HFNC, as everywhere in offvent."""
    if values.dtype == float:
        return 1 if set(values.dropna()) == {0, 1} else None
    first, second = values.dropna().unique()
    for one, other in ((first, second), (second, first)):
        pair = (one.lower(), other.lower())
        if pair == ("niv", "hfnc") or (pair[0] in _TREATED_NAMES and pair[1] in _CONTROL_NAMES):
            return one
    return None


def _outcome(table: pd.DataFrame, name: str, chosen: str | None) -> pd.Series:
    values = _column(table, name)
    if (count := values.nunique()) < 2:
        raise UserError(f"The outcome, column {name}, never varies: there is nothing to learn from.")
    if chosen:
        if count > 2:
            raise UserError(f"--event is for an outcome with two values, and column {name} has {count:,}.")
        return (values == _chosen(values, name, chosen, "--event")).astype(float).where(values.notna())
    if values.dtype != float and count == 2:
        raise UserError(f"Column {name} holds {_both(values)}: say which is the event, with --event.")
    return values if values.dtype == float else numbers(table, name)


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    """Mixed spellings of yes and no, such as 1 beside TRUE, are one value."""
    values = _as_floats(typed_table(table[[name]]))[name]
    if values.dtype != float:
        with suppress(UserError):
            return flags(table, name).astype(float)
    return values


def _chosen(values: pd.Series, name: str, chosen: str, option: str) -> object:
    if values.dtype == float:
        wanted = _column(pd.DataFrame({name: [chosen]}, dtype="str"), name).iloc[0]
        found = values[values == wanted]
    else:
        found = values[values.str.lower() == chosen.strip().lower()]
    if found.empty:
        raise UserError(f"{option} must be one of the values of column {name}, which are {_both(values)}.")
    return found.iloc[0]


def _both(values: pd.Series) -> str:
    """Two values that a whole column shares are labels, and no patient's data."""
    labels = (f"{value:g}" if isinstance(value, float) else repr(value[:40]) for value in values.dropna().unique())
    return " and ".join(sorted(labels))


def _is_code(name: str) -> bool:
    return bool(
        _PERSON.fullmatch(column_name(name)) or _CODE.fullmatch(column_name(name)) or _CAMEL_CODE.fullmatch(name)
    )


def _identifies(cells: pd.Series) -> bool:
    """A row counter, or codes that each stand for few rows. Codes for many, as of hospitals, are categories."""
    name, count = str(cells.name), cells.nunique()
    if count <= _MOST_CATEGORIES:
        return False
    if _is_code(name):
        return bool(_PERSON.fullmatch(column_name(name)) or count * _ROWS_PER_CATEGORY > len(cells))
    return bool((pd.to_numeric(cells, errors="coerce").diff().iloc[1:] == 1).all())


def _repeated(table: pd.DataFrame, identifiers: list[str]) -> str | None:
    """The identifier that repeats most. A patient on both sides of a split would flatter the model."""
    counts = {name: tidy_ids(table[name]).dropna() for name in identifiers}
    repeating = {name: ids.nunique() for name, ids in counts.items() if not ids.is_unique}
    return min(repeating, key=repeating.__getitem__, default=None)


def _copies(covariates: pd.DataFrame) -> pd.Series | None:
    """Rows that agree in everything, fine measurements included, are one patient's."""
    if covariates.nunique().max() < _MANY:
        return None
    return pd.util.hash_pandas_object(covariates, index=False)
