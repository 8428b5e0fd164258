"""Readings that a language model has already made, so that an interrupted run resumes."""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import UserError
from .evidence import has_words
from .schema import OnProgress, Reading

MAX_NOTE_CHARACTERS = 100_000

ReadNew = Callable[[list[str]], Generator[tuple[str, Reading], None, None]]
"""Yields each of some distinct texts with its reading, in any order."""


def read_through_cache(
    texts: Sequence[str], identity: str, cache_file: Path | None, read_new: ReadNew, on_progress: OnProgress | None
) -> list[Reading]:
    """One reading per text. `read_new` is called only if a text needs the model, and is given each such text once."""
    copies = Counter(texts)
    with _open_cache(cache_file) as database:
        readings = {text: known for text in copies if (known := _known_reading(database, identity, text))}
        done = sum(copies[text] for text in readings)
        if on_progress:
            on_progress(done, len(texts))
        if unread := [text for text in copies if text not in readings]:
            with closing(read_new(unread)) as arrivals:
                for text, reading in arrivals:
                    readings[text] = reading
                    if reading.status == "ok":
                        row = _key(identity, text), json.dumps([reading.labels, reading.spans, reading.dropped])
                        database.execute("INSERT OR REPLACE INTO readings VALUES (?, ?)", row)
                    done += copies[text]
                    if on_progress:
                        on_progress(done, len(texts))
    return [readings[text] for text in texts]


def _known_reading(database: sqlite3.Connection, identity: str, text: str) -> Reading | None:
    if not has_words(text):
        return Reading()
    if len(text) > MAX_NOTE_CHARACTERS:
        return Reading(status="failed", problem=f"The note is longer than {MAX_NOTE_CHARACTERS:,} characters.")
    row = database.execute("SELECT reading FROM readings WHERE key = ?", [_key(identity, text)]).fetchone()
    if row is None:
        return None
    labels, spans, dropped = json.loads(row[0])
    return Reading(labels, {name: list(map(tuple, pairs)) for name, pairs in spans.items()}, dropped=dropped)


def _key(identity: str, text: str) -> bytes:
    return hashlib.sha256(json.dumps([identity, text]).encode()).digest()


@contextmanager
def _open_cache(file: Path | None) -> Iterator[sqlite3.Connection]:
    if file:
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its side files the permissions of this one.
            file.touch(mode=0o600)
        except OSError as error:
            raise UserError(f"Cannot write the note cache {file} ({error.strerror}). Choose another place.") from None
    try:
        # An empty name is a private database that SQLite deletes on closing.
        with closing(sqlite3.connect(file or "", timeout=30, isolation_level=None)) as database:
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS readings (key BLOB PRIMARY KEY, reading TEXT NOT NULL) WITHOUT ROWID"
            )
            yield database
    except sqlite3.Error as error:
        raise UserError(f"Cannot use the note cache {file} ({error}). If it is damaged, delete it.") from None
