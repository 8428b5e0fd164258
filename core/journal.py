"""The SQLite files that hold what people enter."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from .workspace import atomically


def append_only(table: str) -> str:
    """SQL that makes SQLite itself refuse to change or delete a row of `table`."""
    return "".join(
        f"CREATE TRIGGER {table}_no_{action} BEFORE {action} ON {table} "
        f"BEGIN SELECT RAISE(ABORT, '{table} is append-only'); END;\n"
        for action in ("update", "delete")
    )


@contextmanager
def transaction(path: Path, schema: str) -> Iterator[sqlite3.Connection]:
    """A connection to a file that is made from `schema` if it is new. What it wrote is on disk once it has closed."""
    if not path.exists():
        # Two connections cannot both switch a new file to WAL, so it is made ready under another name.
        with FileLock(path.with_suffix(".lock"), mode=0o600):
            if not path.exists():
                with atomically(path) as draft, closing(sqlite3.connect(draft)) as connection:
                    connection.executescript(f"PRAGMA journal_mode = WAL; {schema}")
                    draft.chmod(0o600)
    with closing(sqlite3.connect(path, timeout=30)) as connection, connection:
        connection.execute("PRAGMA synchronous = FULL")
        yield connection
