"""Each file cast to typed columns in a table `raw_<name>`, counting what cannot be read."""

import re

import pandas as pd

from ..errors import UserError
from . import dates
from .database import Connection, literals, scalar
from .quality import Checks
from .schema import TABLES, Kind
from .source import Source, reading

_BLANKS = ("", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", ".", "-")
_TYPES = {"time": "TIMESTAMP", "number": "DOUBLE", "flag": "BOOLEAN"}
# Past these shares a column is in a form that we do not know, rather than dirty.
_MOST_UNREADABLE = {"time": 0.05, "number": 0.5, "flag": 0.5}
_EXPECTED = {"time": "a time such as 2024-03-01 07:00+00:00", "number": "a number", "flag": "0 or 1"}

_MACROS = rf"""
CREATE MACRO stripped(x) AS trim(x::VARCHAR, e' \t\r\n' || chr(160));
CREATE MACRO is_blank(x) AS lower(stripped(x)) IN ({literals(_BLANKS)});
CREATE MACRO spelling(x) AS CASE WHEN NOT is_blank(x) THEN regexp_replace(lower(x::VARCHAR), '[^\pL\pN]', '', 'g') END;
CREATE MACRO utc(x) AS make_timestamp(epoch_us(x));
CREATE MACRO iso_time(x) AS CASE
    WHEN regexp_full_match(x, '\d{{4}}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?)?')
    THEN utc(try_cast(x AS TIMESTAMPTZ)) END;
CREATE MACRO without_grouping(x, comma_is_decimal) AS CASE
    WHEN regexp_full_match(x, '-?\d{{1,3}}(\.\d{{3}})+,\d+') THEN replace(replace(x, '.', ''), ',', '.')
    WHEN regexp_full_match(x, '-?[1-9]\d{{0,2}}(,\d{{3}})+(\.\d+)?') AND (contains(x, '.') OR NOT comma_is_decimal)
    THEN replace(x, ',', '')
    ELSE replace(x, ',', '.') END;
CREATE MACRO text_number(x, comma_is_decimal) AS coalesce(
    try_cast(x AS DOUBLE),
    try_cast(without_grouping(replace(stripped(rtrim(stripped(x), '%')), '−', '-'), comma_is_decimal) AS DOUBLE));
CREATE MACRO finite(x) AS CASE WHEN isfinite(x) THEN x END;
CREATE MACRO yes_or_no(x) AS CASE
    WHEN spelling(x) IN ('1', 'true', 't', 'yes', 'y') OR try_cast(x AS DOUBLE) = 1 THEN true
    WHEN spelling(x) IN ('0', 'false', 'f', 'no', 'n') OR try_cast(x AS DOUBLE) = 0 THEN false END;
"""


def spelling(text: str) -> str:
    """A category without its case, spacing and punctuation, as staged columns hold it."""
    return re.sub(r"[\W_]", "", text.lower())


def stage(checks: Checks, sources: dict[str, Source], date_order: dates.DateOrder | None) -> dict[str, int]:
    """Create every `raw_` table, empty if the export lacks it, and return the row counts of those it has.

    Times without an offset are taken to be in the connection's zone.
    """
    connection = checks.connection
    connection.execute(_MACROS)
    for table in TABLES:
        _load(connection, table, sources.get(table))
    _read_other_times(connection, sources, date_order)
    for table, source in sources.items():
        _count_unreadable(checks, table, source)
    return {table: scalar(connection, f"SELECT count(*) FROM raw_{table}") for table in sources}


def number_expression(column: str, source: Source) -> str:
    return f"finite(text_number({column}, {source.separator == ';'}))"


def _cast(source: Source, name: str, kind: Kind) -> str:
    column, stored = source.columns[name]
    if kind == "id" and stored.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
        return rf"regexp_replace(nullif({column}::VARCHAR, 'nan'), '\.0*$', '')"
    if kind == "time" and stored.startswith(("TIMESTAMP", "DATE")):
        return f"utc(finite({column}::TIMESTAMPTZ))"
    if kind == "number" and re.match("DOUBLE|FLOAT|DECIMAL|U?[A-Z]*INT", stored):
        return f"finite({column}::DOUBLE)"
    return {
        "id": f"nullif(stripped({column}), '')",
        "text": f"{column}::VARCHAR",
        "category": f"spelling({column})",
        "time": f"iso_time({column}::VARCHAR)",
        "number": number_expression(f"{column}::VARCHAR", source),
        "flag": f"yes_or_no({column})" if stored != "BOOLEAN" else column,
    }[kind]


def _load(connection: Connection, table: str, source: Source | None) -> None:
    """Beside each time, number or flag, `<name>_unread` keeps any text that did not cast."""
    selected = []
    for name, kind in TABLES[table].columns.items():
        if source is None or name not in source.columns:
            value, unread = f"NULL::{_TYPES.get(kind, 'VARCHAR')}", "NULL::VARCHAR"
        else:
            column = source.columns[name][0]
            value = _cast(source, name, kind)
            unread = f"CASE WHEN {value} IS NULL AND NOT is_blank({column}) THEN stripped({column}) END"
        selected += [f'{value} AS "{name}"'] + [f"{unread} AS {name}_unread"] * (kind in _TYPES)
    create = f"CREATE TABLE raw_{table} AS SELECT {', '.join(selected)}"
    if source is None:
        connection.execute(f"{create} WHERE false")
        return
    key = next(iter(TABLES[table].needed))
    needed = ", ".join(source.columns[name][0] for name in TABLES[table].needed)
    is_data = (
        f"trim(concat({needed})) <> '' AND lower({source.columns[key][0]}) IS DISTINCT FROM '{key}'"
        if source.separator
        else f"{source.columns[key][0]} IS NOT NULL OR concat({needed}) <> ''"
    )
    with reading(source.path):
        connection.execute(f"{create} FROM {source.scan} WHERE {is_data}")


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


def _count_unreadable(checks: Checks, table: str, source: Source) -> None:
    for name, kind in TABLES[table].columns.items():
        if kind not in _TYPES or name not in source.columns:
            continue
        read, unread = checks.connection.execute(
            f"SELECT count({name}), count({name}_unread) FILTER ({name} IS NULL) FROM raw_{table}"
        ).fetchall()[0]
        # Billing has its own codes for "unknown" and "exempt".
        if unread > _MOST_UNREADABLE[kind] * (read + unread) and name != "poa_present":
            raise UserError(
                f"{source.path.name}, column {name}: {unread:,} of {read + unread:,} values are not {_EXPECTED[kind]}."
            )
        checks.add(table, f"{name} is not {_EXPECTED[kind]}", "Taken as missing.", unread, "warning")
        if kind == "time":
            outside = f"{name} NOT BETWEEN '1890-01-01' AND '2260-01-01'"
            cleared = scalar(checks.connection, f"UPDATE raw_{table} SET {name} = NULL WHERE {outside}")
            checks.add(table, f"{name} is a placeholder, before 1890 or after 2259", "Taken as missing.", cleared)
