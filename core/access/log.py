"""Who opened or took away what, and when. Rows are only ever added."""

import sqlite3
from contextlib import AbstractContextManager
from datetime import UTC, datetime

from ..journal import append_only, transaction
from ..workspace import Workspace
from .roles import User

_SCHEMA = f"""
CREATE TABLE access (time TEXT, user TEXT, action TEXT, site TEXT, hospitalization_id TEXT, detail TEXT);
CREATE INDEX access_by_time ON access (time);
{append_only("access")}
"""


class AccessLog:
    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.root / "access-log.sqlite"

    def record(self, user: User, action: str, site: str = "", *stays: str, detail: str = "") -> None:
        """One row for each hospitalization id in `stays`, or one row if there are none."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        rows = [(time, user.id, action, site, stay, detail) for stay in stays or [""]]
        with self._open() as connection:
            connection.executemany("INSERT INTO access VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self._path, _SCHEMA)
