"""Each file cast to typed columns in a table `raw_<name>`, counting what cannot be read."""

import re
from pathlib import Path

import pandas as pd

from ..errors import UserError
from . import dates
from .database import Connection, literals, scalar
from .quality import Checks
from .schema import TABLES, Kind
from .source import Source

_BLANKS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", ".", "-")
_TYPES = {"time": "TIMESTAMP", "number": "DOUBLE", "flag": "BOOLEAN"}
# Past these shares a column is in a form that we do not know, rather than dirty.
_MOST_UNREADABLE = {"time": 0.05, "number": 0.5, "flag": 0.5}
_EXPECTED = {"time": "a time such as 2024-03-01 07:00+00:00", "number": "a number", "flag": "0 or 1"}

_MACROS = rf"""
-- Trimming is slow, so it is tried only on text that starts or ends with something unusual.
CREATE MACRO stripped(x) AS CASE WHEN ascii(x) BETWEEN 33 AND 126 AND ascii(x[-1]) BETWEEN 33 AND 126 THEN x
    ELSE trim(x, e' \t\r\n' || chr(160)) END;
CREATE MACRO is_blank(x) AS lower(stripped(x)) IN ({literals(_BLANKS)});
CREATE MACRO filled(x) AS CASE WHEN NOT is_blank(x) THEN stripped(x) END;
CREATE MACRO spelling(x) AS CASE WHEN NOT is_blank(x) THEN regexp_replace(lower(x), '[^\pL\pN]', '', 'g') END;
CREATE MACRO utc(x) AS make_timestamp(epoch_us(x));
CREATE MACRO iso_time(x) AS CASE
    WHEN regexp_full_match(x, '\d{{4}}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?)?')
    THEN utc(try_cast(x AS TIMESTAMPTZ)) END;
CREATE MACRO without_grouping(x, comma_is_decimal) AS CASE
    WHEN regexp_full_match(x, '-?\d{{1,3}}(\.\d{{3}})+,\d+') THEN replace(replace(x, '.', ''), ',', '.')
    WHEN regexp_full_match(x, '-?[1-9]\d{{0,2}}(,\d{{3}})+(\.\d+)?') AND (contains(x, '.') OR NOT comma_is_decimal)
    THEN replace(x, ',', '')
    ELSE replace(x, ',', '.') END;
CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END;
CREATE MACRO written_number(x, comma_is_decimal) AS finite(try_cast(without_grouping(
    regexp_replace(replace(x, '−', '-'), '\pZ*%$|[\x{{a0}}\x{{202f}}]', '', 'g'), comma_is_decimal) AS DOUBLE));
CREATE MACRO yes_or_no(x) AS coalesce(
    try_cast(x AS BOOLEAN), try_cast(regexp_replace(trim(x), '[.,]0*$', '') AS BOOLEAN));
"""


def spelling(text: str) -> str:
    """A category without its case, spacing and punctuation, as staged columns hold it."""
    return re.sub(r"[\W_]", "", text.lower())


def stage(
    checks: Checks, sources: dict[str, Source], date_order: dates.DateOrder | None, scratch: Path
) -> dict[str, int]:
    """Create every `raw_` table, empty if the export lacks it, and return the row counts of those it has.

    Times without an offset are taken to be in the connection's zone.
    """
    connection = checks.connection
    connection.execute(_MACROS)
    for table in TABLES:
        _load(connection, table, sources.get(table), scratch)
    _read_other_times(connection, sources, date_order)
    return {table: _finish(checks, table, source) for table, source in sources.items()}


def _cast(source: Source, name: str, kind: Kind) -> str:
    """Every row pays for this, so it reads the usual forms alone. The rest are read later, from `<name>_unread`."""
    column, stored = source.columns[name]
    text = f"({column}::VARCHAR)"
    if kind == "id" and stored.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return rf"regexp_replace(nullif({text}, 'nan'), '\.0*$', '')"
    if kind == "time" and stored.startswith(("TIMESTAMP", "DATE")):
        return f"utc(finite({column}::TIMESTAMPTZ))"
    if kind == "number" and re.fullmatch(r"DOUBLE|FLOAT|DECIMAL[\d(, )]*|[A-Z]*INT(EGER)?", stored):
        return f"finite({column}::DOUBLE)"
    return {
        "id": f"nullif(stripped({text}), '')",
        "text": text,
        "category": f"spelling({text})",
        "time": f"iso_time({text})",
        "number": f"finite(try_cast({text} AS DOUBLE))",
        "flag": f"yes_or_no({text})" if stored != "BOOLEAN" else column,
    }[kind]


def _load(connection: Connection, table: str, source: Source | None, scratch: Path) -> None:
    """Beside each time, number or flag, `<name>_unread` keeps any text that did not cast."""
    cast, unread = [], []
    for name, kind in TABLES[table].columns.items():
        if source is None or name not in source.columns:
            value, text = f"NULL::{_TYPES.get(kind, 'VARCHAR')}", "NULL::VARCHAR"
        else:
            value, text = _cast(source, name, kind), f"{source.columns[name][0]}::VARCHAR"
        cast.append(f'{value} AS "{name}"')
        if kind in _TYPES:
            cast.append(f"CASE WHEN {value} IS NULL THEN {text} END AS {name}_unread")
            unread.append(f"filled({name}_unread) AS {name}_unread")
    if source is None:
        connection.execute(f"CREATE TABLE raw_{table} AS SELECT {', '.join(cast)} WHERE false")
        return
    key = next(iter(TABLES[table].needed))
    needed = ", ".join(source.columns[name][0] for name in TABLES[table].needed)
    first = f"({source.columns[key][0]}::VARCHAR)"
    # Empty rows go, and so do the headers of files that were joined end to end.
    is_data = f"CASE WHEN ascii({first}) > 32 THEN lower({first}) <> '{key}' ELSE trim(concat({needed})) <> '' END"
    selected = f"* REPLACE ({', '.join(unread)})" if unread else "*"
    with source.scanning(scratch) as scan:
        connection.execute(
            f"CREATE TABLE raw_{table} AS SELECT {selected} FROM (SELECT {', '.join(cast)} FROM {scan} WHERE {is_data})"
        )


def _read_other_times(connection: Connection, sources: dict[str, Source], given: dates.DateOrder | None) -> None:
    """Dates and clock times repeat, so each distinct one is parsed once.

    A file whose dates could be read either way follows the export's other files.
    """
    date, clock = (f"regexp_extract({{}}_unread, '{dates.DATE_THEN_CLOCK}', {group})" for group in (1, 2))

    def distinct(part: str, table: str, name: str) -> list[str]:
        query = f"SELECT DISTINCT {part.replace('{}', name)} FROM raw_{table} WHERE {name}_unread IS NOT NULL"
        return [text for (text,) in connection.execute(query).fetchall()]

    unread = {
        (table, name): distinct(date, table, name)
        for table in sources
        for name, kind in TABLES[table].columns.items()
        if kind == "time"
    }
    shown = {column: dates.orders_shown(texts) for column, texts in unread.items()}
    for (table, name), texts in unread.items():
        if not texts:
            continue
        orders = shown[table, name] or ({given} if given else set().union(*shown.values()))
        if len(orders) != 1 and any(map(dates.needs_order, texts)):
            fix = (
                "mixes day-first and month-first dates: write them as 2024-03-01"
                if len(shown[table, name]) > 1
                else "has dates that could be day-first or month-first: say which with --date-order or on the Data page"
            )
            raise UserError(f"{sources[table].path.name}, column {name}, {fix}.")
        order = next(iter(orders), None)
        clocks = distinct(clock, table, name)
        connection.register("days", _lookup(texts, [dates.iso_date(text, order) for text in texts]))
        connection.register("clocks", _lookup(clocks, list(map(dates.iso_clock, clocks))))
        connection.execute(f"""
            UPDATE raw_{table} SET {name} = utc(try_cast(days.iso || ' ' || clocks.iso AS TIMESTAMPTZ))
            FROM days, clocks
            WHERE days.written = {date.replace("{}", name)} AND clocks.written = {clock.replace("{}", name)}""")


def _lookup(written: list[str], iso: list[str | None]) -> pd.DataFrame:
    return pd.DataFrame({"written": written, "iso": iso}, dtype="str")


def _finish(checks: Checks, table: str, source: Source) -> int:
    """Read the numbers written in other ways, count what is still unread, and return the number of rows."""
    connection = checks.connection
    columns = {name: kind for name, kind in TABLES[table].columns.items() if name in source.columns}
    tallies = (
        f"[count({name}), {f'count({name}_unread) FILTER ({name} IS NULL)' if kind in _TYPES else 0}]"
        for name, kind in columns.items()
    )
    rows, *counts = connection.execute(f"SELECT count(*), {', '.join(tallies)} FROM raw_{table}").fetchall()[0]
    if not rows:
        checks.add(table, "the table has no rows", TABLES[table].cost or "Nothing is taken from it.", None, "warning")
    for (name, kind), (read, unread) in zip(columns.items(), counts, strict=True):
        given = read + unread
        if rows and not given and name in TABLES[table].needed:
            checks.add(table, f"{name} is empty in every row", "Taken as missing.", None, "warning")
        if unread and kind == "number":
            number = f"written_number({name}_unread, {source.separator == ';'})"
            unread -= scalar(connection, f"UPDATE raw_{table} SET {name} = {number} WHERE {number} IS NOT NULL")
        # Billing has its own codes for "unknown" and "exempt".
        if unread and unread > _MOST_UNREADABLE[kind] * given and name != "poa_present":
            raise UserError(
                f"{source.path.name}, column {name}: {unread:,} of {given:,} values are not {_EXPECTED[kind]}."
            )
        if unread:
            checks.add(table, f"{name} is not {_EXPECTED[kind]}", "Taken as missing.", unread, "warning")
        if kind == "time":
            outside = f"{name} NOT BETWEEN '1890-01-01' AND '2260-01-01'"
            cleared = scalar(connection, f"UPDATE raw_{table} SET {name} = NULL WHERE {outside}")
            checks.add(table, f"{name} is a placeholder, before 1890 or after 2259", "Taken as missing.", cleared)
    return rows
