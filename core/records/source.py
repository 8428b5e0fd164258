"""One Parquet or delimited file as people save it, opened as text for DuckDB to read."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd

from ..errors import UserError
from .database import connect, file_literal, literal

MAX_FILE_BYTES = 100 * 10**9
MAX_ROW_BYTES = 8 * 10**6
_HEAD_CHARACTERS = 64_000
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Source:
    """`columns` maps each lower-case column name to its SQL expression and type in `scan`."""

    path: Path
    scan: str
    columns: dict[str, tuple[str, str]]
    separator: str | None = None


def open_source(path: Path, needed: Collection[str]) -> Source:
    """Read the file's header, and refuse it unless it has every `needed` column, once."""
    if not path.is_file():
        raise UserError(f"{path} is not a file.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**9} GB: export ventilated stays only.")
    with reading(path):
        source = _parquet(path) if path.suffix.lower() == ".parquet" else _delimited(path, needed)
    if missing := [name for name in needed if name not in source.columns]:
        raise UserError(f"{path.name} has no column {' or '.join(missing)}: add it to the file's header row.")
    return source


def read_text_table(path: Path, needed: Collection[str]) -> pd.DataFrame:
    """Every column of a file as text, in the file's order, without its empty rows."""
    source = open_source(path, needed)
    expressions = [f"{expression}::VARCHAR" for expression, _ in source.columns.values()]
    with connect() as connection, reading(path):
        rows = connection.execute(
            f"SELECT {', '.join(expressions)} FROM {source.scan} WHERE trim(concat({', '.join(expressions)})) <> ''"
        ).df()
    return rows.set_axis(list(source.columns), axis="columns").astype("str")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path` into a message. DuckDB's own would quote the patient's row."""
    not_utf8 = f"{path.name} is not UTF-8 text: save it as CSV UTF-8 or as Parquet."
    try:
        yield
    except UnicodeError:
        raise UserError(not_utf8) from None
    except (duckdb.OutOfMemoryException, duckdb.BinderException, duckdb.ParserException):
        raise
    except (duckdb.Error, gzip.BadGzipFile, zlib.error, EOFError, csv.Error) as error:
        if "Invalid unicode" in str(error):
            raise UserError(not_utf8) from None
        if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
            raise UserError(
                f"{path.name}, row {line[1]}: the row has more fields than the header, a quote that is never closed, "
                f"or over {MAX_ROW_BYTES // 10**6} MB. Put quotes around text that holds the separator."
            ) from None
        raise UserError(f"{path.name} is damaged, or is not the kind of file its name says: save it again.") from None


def _column_name(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _by_name(path: Path, headers: list[str], columns: list[tuple[str, str]]) -> dict[str, tuple[str, str]]:
    named: dict[str, tuple[str, str]] = {}
    for name, column in zip(map(_column_name, headers), columns, strict=True):
        if name in named:
            raise UserError(f"{path.name} has two columns named {name}: remove or rename one.")
        if name:
            named[name] = column
    return named


def _parquet(path: Path) -> Source:
    scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    with connect() as connection:
        described = connection.execute(f"DESCRIBE FROM {scan}").fetchall()
    columns = [('"' + name.replace('"', '""') + '"', kind) for name, kind, *_ in described]
    return Source(path, scan, _by_name(path, [name for name, *_ in described], columns))


def _delimited(path: Path, needed: Collection[str]) -> Source:
    """The header is the first line that names most of the needed columns, under any usual separator."""
    zipped = path.suffix.lower() == ".gz"
    with (gzip.open if zipped else open)(path, "rt", encoding="utf-8-sig") as file:
        lines = file.read(_HEAD_CHARACTERS).split("\n")[:50]
    candidates = [
        (skip, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for skip, line in enumerate(lines)
        for separator in _SEPARATORS
    ]
    skip, separator, headers = max(candidates, key=lambda found: len(set(map(_column_name, found[2])) & set(needed)))
    types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(headers)))
    scan = (
        f"read_csv({file_literal(path)}, auto_detect = false, header = false, skip = {skip + 1}, "
        f"delim = {literal(separator)}, quote = '\"', escape = '\"', columns = {{{types}}}, null_padding = true, "
        f"parallel = false, max_line_size = {MAX_ROW_BYTES}, hive_partitioning = false, "
        f"compression = '{'gzip' if zipped else 'none'}')"
    )
    columns = [(f"c{index}", "VARCHAR") for index in range(len(headers))]
    return Source(path, scan, _by_name(path, headers, columns), separator)
