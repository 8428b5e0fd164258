"""One Parquet or delimited file as people save it, opened as text for DuckDB to read."""

import csv
import gzip
import re
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import duckdb
import numpy as np
import pandas as pd

from .. import limits
from ..errors import UserError
from .database import connect, file_literal, literal
from .encodings import codec, encoding_name, wrong_encoding

_HEAD_CHARACTERS = 64_000
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Source:
    """`columns` maps each lower-case column name to its SQL expression and type. Parquet has no `separator`."""

    path: Path
    columns: dict[str, tuple[str, str]]
    headers: list[str]
    encoding: str | None = None
    separator: str | None = None
    fields: int = 0
    lines_before_rows: int = 0

    @contextmanager
    def scanning(self, scratch: Path | None = None) -> Iterator[str]:
        """SQL that reads the rows, while the context lasts.

        DuckDB refuses mixed line ends, and drops every row after a quote that is never closed without a word. A file
        that may have either is first copied through Python's own reader, into a private folder inside `scratch`.
        """
        with reading(self.path, self.encoding):
            if self.separator is None:
                yield _parquet_scan(self.path)
            elif encoding_name(self.encoding) == "utf-8" and _is_regular(self.path):
                yield self._csv_scan(self.path)
            else:
                with tempfile.TemporaryDirectory(dir=scratch) as folder:
                    self._copy_rows(Path(folder) / "rows.csv")
                    yield self._csv_scan(Path(folder) / "rows.csv")

    def _csv_scan(self, path: Path) -> str:
        types = ", ".join(f"c{index}: 'VARCHAR'" for index in range(self.fields))
        return (
            f"read_csv({file_literal(path)}, auto_detect = false, header = false, skip = {self.lines_before_rows}, "
            f"delim = {literal(self.separator or ',')}, quote = '\"', escape = '\"', columns = {{{types}}}, "
            f"null_padding = true, parallel = false, max_line_size = {limits.ROW_BYTES}, hive_partitioning = false, "
            f"compression = '{'gzip' if _is_zipped(path) else 'none'}')"
        )

    def _copy_rows(self, copy: Path) -> None:
        csv.field_size_limit(limits.ROW_BYTES)
        number, separator = self.lines_before_rows, self.separator or ","
        with (
            _open(self.path, "rt", encoding=codec(self.encoding), newline="") as file,
            copy.open("w", encoding="utf-8", newline="") as out,
        ):
            writer = csv.writer(out, delimiter=separator)
            writer.writerows([["header"]] * number)
            try:
                for row in csv.reader(islice(file, number, None), delimiter=separator, strict=True):
                    writer.writerow(row)
                    number += 1
            except csv.Error:
                raise _bad_row(self.path, number + 1) from None


def open_source(path: Path, needed: Collection[str], encoding: str | None = None) -> Source:
    """Read the file's header, and refuse it unless it has every `needed` column, once."""
    if not path.is_file():
        raise UserError(f"{path} is not a file: save the table as one Parquet or CSV file.")
    if not path.stat().st_size:
        raise UserError(f"{path.name} is empty: export it again.")
    limits.check_size(path, limits.EXPORT_FILE_BYTES)
    needed = [column_name(name) for name in needed]
    with reading(path, encoding):
        return _parquet(path, needed) if path.suffix.lower() == ".parquet" else _delimited(path, needed, encoding)


def read_text_table(
    path: Path,
    needed: Collection[str] = (),
    encoding: str | None = None,
    original_headers: bool = False,
    max_bytes: int = limits.TABLE_BYTES,
) -> pd.DataFrame:
    """Every column of a file as text, in the file's order, without its empty rows."""
    limits.check_size(path, max_bytes)
    source = open_source(path, needed, encoding)
    expressions = [f"{expression}::VARCHAR" for expression, _ in source.columns.values()]
    with connect() as connection, source.scanning() as scan:
        rows = connection.execute(
            f"SELECT {', '.join(expressions)} FROM {scan} WHERE trim(concat({', '.join(expressions)})) <> ''"
        ).df()
    headers = [header.strip() for header in source.headers if header.strip()] if original_headers else source.columns
    table = rows.set_axis(list(headers), axis="columns").astype("str")
    table.attrs = {"file": path.name, "separator": source.separator}
    return table


@contextmanager
def uploaded(content: bytes, name: str, scratch: Path) -> Iterator[Path]:
    """An upload as a file in a private folder inside `scratch`, while the context lasts."""
    name = re.sub(r"[^\w .-]", "_", name)[-60:].lstrip(".") or "upload"
    limits.check_bytes(name, len(content), limits.UPLOAD_BYTES)
    with tempfile.TemporaryDirectory(prefix=".upload-", dir=scratch) as folder:
        path = Path(folder) / name
        path.write_bytes(content)
        yield path


@contextmanager
def reading(path: Path, encoding: str | None = None) -> Iterator[None]:
    """Turn a failure to read `path` into a message. DuckDB's own would quote the patient's row."""
    try:
        yield
    except UnicodeError:
        raise wrong_encoding(path.name, encoding) from None
    except (duckdb.OutOfMemoryException, duckdb.BinderException, duckdb.ParserException):
        raise
    except (duckdb.Error, gzip.BadGzipFile, zlib.error, EOFError, csv.Error) as error:
        if "Invalid unicode" in str(error):
            raise wrong_encoding(path.name, encoding) from None
        if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
            raise _bad_row(path, int(line[1])) from None
        raise UserError(f"{path.name} is damaged, or is not the kind of file its name says: save it again.") from None


def _bad_row(path: Path, number: int) -> UserError:
    return UserError(
        f"{path.name}, row {number}: the row has more fields than the header, a quote that is never closed, "
        f"or over {limits.say_bytes(limits.ROW_BYTES)}. Quote any text with the separator, and double those in it."
    )


def _is_zipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open(path: Path, mode: str, **options: str) -> IO[Any]:
    opener: Any = gzip.open if _is_zipped(path) else open
    return opener(path, mode, **options)


def _is_regular(path: Path) -> bool:
    """Whether the file's quotes pair up and all its lines end the same way."""
    quotes = returns = feeds = pairs = 0
    with _open(path, "rb") as file:
        while block := file.read(2**20) + file.readline(limits.ROW_BYTES):
            codes = np.frombuffer(block, np.uint8)
            is_return, is_feed = codes == ord("\r"), codes == ord("\n")
            quotes += int(np.count_nonzero(codes == ord('"')))
            returns += int(np.count_nonzero(is_return))
            feeds += int(np.count_nonzero(is_feed))
            pairs += int(np.count_nonzero(is_return[:-1] & is_feed[1:]))
    return quotes % 2 == 0 and (not returns or not feeds or returns == feeds == pairs)


def column_name(header: str) -> str:
    return re.sub(r"[\s-]+", "_", header.strip().lower())


def _by_name(
    path: Path, headers: list[str], columns: list[tuple[str, str]], needed: Collection[str]
) -> dict[str, tuple[str, str]]:
    """Needed columns come first: until they are found, the "header" may be a patient's row, and cannot be quoted."""
    if missing := [name for name in needed if name not in map(column_name, headers)]:
        raise UserError(f"{path.name} has no column {' or '.join(missing)}: add it to the file.")
    named: dict[str, tuple[str, str]] = {}
    for name, column in zip(map(column_name, headers), columns, strict=True):
        if name in named:
            raise UserError(f"{path.name} has two columns named {name}: remove or rename one.")
        if name:
            named[name] = column
    return named


def _parquet_scan(path: Path) -> str:
    return f"read_parquet({file_literal(path)}, hive_partitioning = false)"


def _parquet(path: Path, needed: Collection[str]) -> Source:
    with connect() as connection:
        described = connection.execute(f"DESCRIBE FROM {_parquet_scan(path)}").fetchall()
    columns = [('"' + name.replace('"', '""') + '"', kind) for name, kind, *_ in described]
    headers = [name for name, *_ in described]
    return Source(path, _by_name(path, headers, columns, needed), headers)


def _delimited(path: Path, needed: Collection[str], encoding: str | None) -> Source:
    """The header is the first line that names most of the needed columns, under any usual separator."""
    with _open(path, "rt", encoding=codec(encoding)) as file:
        lines = file.read(_HEAD_CHARACTERS).split("\n")[:50]
    candidates = [
        (skip, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        for skip, line in enumerate(lines)
        for separator in _SEPARATORS
    ]
    skip, separator, headers = max(
        candidates, key=lambda found: (len(set(map(column_name, found[2])) & set(needed)), -found[0], len(found[2]))
    )
    columns = [(f"c{index}", "VARCHAR") for index in range(len(headers))]
    return Source(path, _by_name(path, headers, columns, needed), headers, encoding, separator, len(headers), skip + 1)
