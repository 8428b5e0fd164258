import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

from core.access.log import LISTED, AccessLog
from core.access.roles import User
from core.cli import main
from core.workspace import Workspace
from tests.team import SECRET, write_access


@pytest.fixture
def log():
    log = AccessLog(Workspace())
    log.record(User("ward@a", ""), LISTED, "north", "007", "=1+1")
    log.record(User("ward@a", ""), "opened patient", "north", "007")
    log.record(User("study@a", ""), "downloaded", "north", detail="tables.zip")
    return log


def test_the_log_is_filtered_newest_first_and_cannot_be_changed(log):
    assert list(log.read(lists=False)["action"]) == ["downloaded", "opened patient"]
    assert list(log.read(stay="007", user="WARD")["action"]) == ["opened patient", LISTED]
    now = datetime.now(UTC).replace(tzinfo=None)
    assert [len(log.read(since=now + timedelta(hours=hours))) for hours in (-1, 1)] == [4, 0]
    with closing(sqlite3.connect(Workspace().root / "access-log.sqlite")) as connection:
        for change in ("DELETE FROM access", "UPDATE access SET user = ''"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                connection.execute(change)


def test_an_admin_exports_the_log_with_no_formulas(log, tmp_path):
    assert main(["access-log", "--user=ward", "--since=2020-01-01", f"--out={tmp_path / 'log.csv'}"]) == 0
    assert list(pd.read_csv(tmp_path / "log.csv", dtype=str)["hospitalization_id"]) == ["007", "'=1+1", "007"]


def test_an_admin_starts_and_checks_the_access_file(capsys):
    assert main(["serve", "--address=0.0.0.0"]) == 1
    assert [main(["access", "--init"]), main(["access", "--init"]), main(["access"]), main(["serve"])] == [0, 1, 1, 1]
    exposed, again, unfilled, unserved = capsys.readouterr().err.splitlines()
    assert "needs sign-in" in exposed
    assert "already there" in again
    assert "sign_in.url" in unfilled
    assert unserved == unfilled
    assert not write_access(Workspace()).stat().st_mode & 0o077
    assert main(["access"]) == 0
    said = capsys.readouterr().out
    assert "https://offvent.invalid/oauth2callback" in said
    assert "annotator@hospital.invalid: annotator" in said
    assert SECRET not in said
