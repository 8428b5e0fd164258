"""Files of notes: JSON lines, CSV or Parquet, with `id` and `text`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..records.source import read_text_table, reading
from ..workspace import atomically
from .schema import Reading

MAX_FILE_BYTES = 2 * 10**9
Note = dict[str, Any]


def read_notes_file(path: Path) -> list[Note]:
    """Each note's fields under lower-case names, in order. `text` is always a string, exactly as it was saved."""
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path.name} is over the limit of {MAX_FILE_BYTES // 10**9} GB: split it.")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        with reading(path):
            notes = list(_json_lines(path))
    else:
        notes = read_text_table(path, ("id", "text")).fillna("").to_dict("records")
    if not notes:
        raise UserError(f"{path.name} holds no notes.")
    return notes


def write_readings(path: Path, notes: Iterable[Note], readings: Iterable[Reading]) -> None:
    with atomically(path) as draft, draft.open("w", encoding="utf-8") as file:
        for note, found in zip(notes, readings, strict=True):
            line = {"id": note["id"], "status": found.status, "labels": found.labels, "spans": found.spans}
            extras = {"problem": found.problem, "dropped": found.dropped}
            file.write(json.dumps(line | {name: value for name, value in extras.items() if value}) + "\n")


def _json_lines(path: Path) -> Iterator[Note]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            where = f"{path.name}, line {number}"
            try:
                fields = json.loads(line)
            except (ValueError, RecursionError):
                fields = None
            if not isinstance(fields, dict):
                raise UserError(f"{where} is not a JSON object: write one note to a line.")
            note = {name.strip().lower(): value for name, value in fields.items()}
            if missing := [name for name in ("id", "text") if name not in note]:
                raise UserError(f"{where} has no {' or '.join(missing)}.")
            if not isinstance(note["text"], str | None):
                raise UserError(f"{where}: text must be a string.")
            yield note | {"text": note["text"] or ""}
