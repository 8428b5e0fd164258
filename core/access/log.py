"""Who opened or took away what, and when. Rows are only ever added."""

import sqlite3
from contextlib import AbstractContextManager
from datetime import UTC, datetime

import pandas as pd

from ..journal import append_only, transaction
from ..workspace import Workspace
from .roles import User

_COLUMNS = ("time", "user", "action", "site", "hospitalization_id", "detail")
_SCHEMA = f"CREATE TABLE access ({', '.join(f'{name} TEXT NOT NULL' for name in _COLUMNS)}); {append_only('access')}"
LISTED = "saw in a list"


class AccessLog:
    def __init__(self, workspace: Workspace) -> None:
        self._path = workspace.root / "access-log.sqlite"

    def record(self, user: User, action: str, site: str = "", *stays: str, detail: str = "") -> None:
        """One row for each hospitalization id in `stays`, or one row if there are none."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        rows = [(time, user.id, action, site, stay, detail) for stay in stays or [""]]
        with self._open() as connection:
            connection.executemany("INSERT INTO access VALUES (?, ?, ?, ?, ?, ?)", rows)

    def read(
        self,
        *,
        user: str = "",
        stay: str = "",
        since: datetime | None = None,
        lists: bool = True,
        most: int | None = None,
    ) -> pd.DataFrame:
        """Newest first, with times in UTC. `user` is any part of an id, and `lists` keeps the rows of patient lists."""
        with self._open() as connection:
            rows = connection.execute(
                """SELECT * FROM access
                WHERE instr(lower(user), lower(?)) AND ? IN ('', hospitalization_id) AND time >= ? AND action != ?
                ORDER BY rowid DESC LIMIT ?""",
                (user.strip(), stay.strip(), since.isoformat() if since else "", "" if lists else LISTED, most or -1),
            ).fetchall()
        table = pd.DataFrame(rows, columns=list(_COLUMNS))
        return table.assign(time=pd.to_datetime(table["time"], utc=True).dt.tz_localize(None))

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self._path, _SCHEMA)
