"""Commands that work on a file of notes."""

from pathlib import Path
from typing import Any

import click

from ..errors import UserError
from .options import EXISTING_FILE, FILE, chosen_reader, reader_options, workspace_option
from .progress import show_progress


@click.command("read-notes")
@click.argument("file", type=EXISTING_FILE)
@click.option("--out", type=FILE, required=True, help="JSON lines: id, status, labels and spans for every note.")
@reader_options
@workspace_option
def read_notes(file: Path, out: Path, **options: Any) -> None:
    """Read the 15 findings from each note in FILE (JSON lines, CSV or Parquet, with id and text)."""
    from ..notes.files import read_notes_file, write_readings
    from ..notes.readers import ReaderSettings, open_reader
    from ..workspace import Workspace

    if out == file:
        raise UserError("--out is the file of notes itself: give another name.")
    settings = chosen_reader(ReaderSettings(), options)
    cache = None if settings.reader == "rules" else Workspace(options["workspace"]).note_cache
    reader, notes = open_reader(settings, cache), read_notes_file(file)
    with show_progress() as on_step:
        readings = reader.read([note["text"] for note in notes], lambda *count: on_step("Reading notes", *count))
    write_readings(out, notes, readings)
    summary = f"Read {len(notes):,} notes into {out}."
    if failed := sum(reading.status == "failed" for reading in readings):
        summary += f" {failed:,} failed: run the command again to retry them."
    if dropped := sum(reading.dropped for reading in readings):
        summary += f" {dropped:,} findings were dropped because their quotes are not in the note."
    click.echo(summary)
