"""DuckDB connections that stay on this machine, and the checked tables they read."""

import glob
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

Connection = duckdb.DuckDBPyConnection


def literal(text: str) -> str:
    """`text` as an SQL string, for the places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Sequence[str]) -> str:
    return ", ".join(map(literal, texts))


def file_literal(path: Path) -> str:
    return literal(glob.escape(str(path)))


def connect(scratch: Path | None = None, timezone: str = "UTC") -> Connection:
    """A private in-memory database. Patient rows spill to `scratch` or nowhere."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "temp_directory": str(scratch or ""),
        }
    )
    connection.execute(f"SET GLOBAL TimeZone = {literal(timezone)}; SET enable_progress_bar = false")
    return connection


def scalar(connection: Connection, query: str) -> Any:
    return connection.execute(query).fetchall()[0][0]


@dataclass(frozen=True)
class Records:
    """A folder of checked Parquet tables. Times in them are UTC, and `stay` is a stay's number within the folder."""

    folder: Path

    @contextmanager
    def open(self, *tables: str, stays: Sequence[int] | None = None) -> Iterator[Connection]:
        """A connection of its own with a view of each table, cut down to `stays` if they are given.

        Its macro `hours(since, until)` gives elapsed hours; `date_diff` would count the boundaries crossed.
        """
        wanted = "true" if stays is None else f"stay IN ({', '.join(str(int(stay)) for stay in [-1, *stays])})"
        with connect(self.folder / "spill") as connection:
            connection.execute("SET parquet_metadata_cache = true")
            connection.execute("CREATE MACRO hours(since, until) AS (epoch_us(until) - epoch_us(since)) / 3.6e9")
            for table in tables:
                source = f"read_parquet({file_literal(self.path(table))}, hive_partitioning = false)"
                connection.execute(f"CREATE VIEW {table} AS FROM {source} WHERE {wanted}")
            yield connection

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def read(self, table: str, stays: Sequence[int] | None = None) -> pd.DataFrame:
        with self.open(table, stays=stays) as connection:
            return connection.table(table).df()

    def write(self, connection: Connection, table: str, query: str) -> None:
        """Store the query's rows in order of stay, so that one patient is read from a small part of the file."""
        target = literal(str(self.path(table)))
        connection.execute(f"COPY (FROM ({query}) ORDER BY stay) TO {target} (FORMAT parquet, ROW_GROUP_SIZE 30000)")
