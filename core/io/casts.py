"""SQL that turns a file's columns into ids, times, numbers and flags, for exports and for DataFrames alike.

Every row pays for these casts, so they read the usual forms alone. They leave the rest in `<name>_unread`, where
`numerals` and `dates` read each distinct text once.
DuckDB works out an expression once for each distinct text in a Parquet file, unless it holds a CASE or an IN.
"""

import re
from collections.abc import Mapping
from typing import Literal

from .database import literals
from .numerals import BLANKS, FLAGS
from .reader import Column

Kind = Literal["id", "text", "verbatim", "category", "time", "number", "flag"]
"""In `text`, a word such as None or NA is missing. In `verbatim`, only an empty cell is."""
TYPES = {"time": "TIMESTAMP", "number": "DOUBLE", "flag": "BOOLEAN"}
_NUMERIC = re.compile(r"DOUBLE|FLOAT|DECIMAL[\d(, )]*|[A-Z]*INT(EGER)?")
# Unicode's own classes take longer to compile than most queries take to run.
_SPACE = r"[\s\x{a0}\x{2000}-\x{200b}\x{202f}\x{3000}]"
_NOT_A_LETTER = r"[\x00-/:-@\[-`{-\x{bf}\x{2000}-\x{206f}\x{3000}\x{feff}]"
_BLANK = f"^{_SPACE}*({'|'.join(map(re.escape, BLANKS))}){_SPACE}*$"
_FLAGS = f"map([{literals(list(FLAGS))}, '1', '0'], {[*FLAGS.values(), True, False]})"

MACROS = rf"""
-- Trimming is slow, so it is tried only on text that starts or ends with something unusual.
CREATE MACRO stripped(x) AS CASE WHEN ascii(x) BETWEEN 33 AND 126 AND ascii(x[-1]) BETWEEN 33 AND 126 THEN x
    ELSE trim(x, e' \t\r\n' || chr(160) || chr(8203) || chr(65279)) END;
CREATE MACRO unless_blank(x) AS nullif(regexp_replace(x, '(?i){_BLANK}', ''), '');
CREATE MACRO filled(x) AS stripped(unless_blank(x));
CREATE MACRO spelling(x) AS nullif(regexp_replace(lower(x), '{_BLANK}|{_NOT_A_LETTER}', '', 'g'), '');
CREATE MACRO is_plain_id(x) AS regexp_full_match(x, '[\w-]*\d[\w-]*');
-- 123 comes back from other programs as 123.0, ="123" or '123.
CREATE MACRO bare_id(x) AS regexp_replace(x, '^(?:(-?\d+)[.,]0+|="(.*)"|''(\d+))$', '\1\2\3');
-- In a column that is known to hold ids, 100000 may also have become 100,000 or 1e+05.
CREATE MACRO tidy_id(x) AS CASE
    WHEN is_plain_id(x) THEN x
    WHEN regexp_full_match(x, '\d(\.\d+)?e\+[01]\d') THEN try_cast(x AS DECIMAL(38, 0))::VARCHAR
    WHEN regexp_full_match(x, '[1-9]\d{{0,2}}(,\d{{3}})+') THEN replace(x, ',', '')
    ELSE bare_id(filled(x)) END;
-- An infinite time has no epoch, and so becomes NULL.
CREATE MACRO utc(x) AS make_timestamp(epoch_us(x));
CREATE MACRO has_no_offset(x) AS NOT (contains(x, '+') OR contains(x, 'Z') OR x LIKE '__________%-%');
CREATE MACRO iso_time(x) AS CASE
    WHEN NOT regexp_full_match(x, '\d{{4}}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?)?') THEN NULL
    WHEN has_no_offset(x) THEN try_cast(x AS TIMESTAMP) ELSE utc(try_cast(x AS TIMESTAMPTZ)) END;
CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END;
-- DuckDB would read 1_2 as 12.
CREATE MACRO plain_number(x) AS finite(try_cast(replace(replace(x, ',', '.'), '_', '?') AS DOUBLE));
CREATE MACRO mark_in(x) AS CASE WHEN contains(x, '.') THEN '.' WHEN contains(x, ',') THEN ',' END;
CREATE MACRO may_be_grouped(x) AS strlen(x) > 4 AND regexp_full_match(x, '\s*[-+]?[1-9]\d{{0,2}}[.,]\d{{3}}\s*');
CREATE MACRO yes_or_no(x) AS {_FLAGS}[regexp_replace(lower(x), '{_SPACE}|[.,]0*$', '', 'g')];
-- Six places undo the error of 32-bit floats. round(x, 6) is five times slower.
CREATE MACRO rounded(x) AS round(x * 1e6) / 1e6;
"""


def is_typed(column: Column, kind: Kind) -> bool:
    """Whether a time, number or flag is stored as one, so that no text has to be read."""
    if kind == "time":
        return column.stored.startswith(("TIMESTAMP", "DATE"))
    return bool(_NUMERIC.fullmatch(column.stored)) or (kind == "flag" and column.stored == "BOOLEAN")


def cast(rows: str, columns: Mapping[str, tuple[Column, Kind]]) -> tuple[str, dict[str, str]]:
    """Give SQL that reads a file's columns as the kinds wanted. It needs the `MACROS`.

    Args:
        rows: SQL for the file's rows.
        columns: The file's column and its kind, by the name that it is to have.

    Returns:
        A subquery, and SQL over it for each result. The value is under its name. If text may be left over,
        `<name>_unread` has it, and outranks the value. A number read from text has the point or comma that it holds in
        `<name>_mark`. A time that is not yet in UTC is marked in `<name>_is_local`.
    """
    read: dict[str, str] = {}
    for name, (column, kind) in columns.items():
        read |= _typed(column, name, kind) if kind in TYPES and is_typed(column, kind) else _text(column, name, kind)
    results = {name: f'"{name}"' for name in read}
    # In one SELECT, DuckDB would work out each value a second time.
    for name, (_, kind) in columns.items():
        if text := results.pop(f"{name}_text", None):
            is_unread = f"{name} IS NULL" + (f" OR may_be_grouped({text})" if kind == "number" else "")
            results[f"{name}_unread"] = f"CASE WHEN {text} IS NOT NULL AND ({is_unread}) THEN filled({text}) END"
    selected = ", ".join(f'{sql} AS "{name}"' for name, sql in read.items())
    return f"(SELECT {selected} FROM {rows})", results


def _text(column: Column, name: str, kind: Kind) -> dict[str, str]:
    sql, text = column.sql, f"({column.sql})::VARCHAR"
    if kind == "id" and column.stored in ("DOUBLE", "FLOAT"):
        return {name: f"coalesce(CASE WHEN {sql} % 1 = 0 THEN try_cast({sql} AS BIGINT) END::VARCHAR, {text})"}
    return {
        "time": {name: f"iso_time({text})", f"{name}_text": text, f"{name}_is_local": f"has_no_offset({text})"},
        "number": {name: f"plain_number({text})", f"{name}_text": text, f"{name}_mark": f"mark_in({text})"},
        "flag": {name: f"yes_or_no({text})", f"{name}_text": text},
    }.get(kind, {name: text})


def _typed(column: Column, name: str, kind: Kind) -> dict[str, str]:
    sql = column.sql
    if kind == "number":
        return {name: f"finite({sql}::DOUBLE)"}
    if kind == "flag":
        number = f"finite({sql}::DOUBLE)"
        value = f"CASE {number} WHEN 1 THEN true WHEN 0 THEN false END"
        return {name: value, f"{name}_unread": f"CASE WHEN {value} IS NULL THEN {number}::VARCHAR END"}
    if "TIME ZONE" in column.stored or column.stored.startswith("TIMESTAMPTZ"):
        return {name: f"utc({sql}::TIMESTAMPTZ)"}
    return {name: f"try_cast({sql} AS TIMESTAMP)", f"{name}_is_local": "true"}
