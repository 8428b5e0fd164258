"""Readers' scores, cached, and the notes behind a score."""

import math
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from core.notes.highlights import pieces
from core.notes.labelled import LabelledNote, read_answers, read_labelled_file
from core.notes.library import Library
from core.notes.readers import ReaderSettings, open_reader
from core.notes.schema import FINDINGS, Reading
from core.notes.scoring import Scorecard, score_reader
from core.site import Site

from .html import draw

NOTES_PER_PAGE = 20
Stamp = tuple[str, int]


@dataclass(frozen=True)
class ScoredReader:
    title: str
    readings: list[Reading]
    card: Scorecard


def labelled_notes(path: Path) -> list[LabelledNote]:
    return _notes(_stamp(path))


def compared_readers(site: Site, library: Library, path: Path) -> list[ScoredReader]:
    """The rules, with the site's vocabulary, and then each reader whose answers are stored."""
    vocabulary = site.settings.reader.vocabulary
    readers = [ScoredReader("Rules", *_rule_scores(_stamp(path), _stamp(vocabulary) if vocabulary else None))]
    for title, answers in library.answers(labelled_notes(path)).items():
        readers.append(ScoredReader(title, *_stored_scores(_stamp(path), _stamp(answers))))
    return readers


def show_notes(choice: str, readers: list[ScoredReader], notes: list[LabelledNote]) -> None:
    """`choice` is READER for its failed notes, READER:FINDING for its errors, or READER:FINDING:LABEL:ANSWER."""
    title, *where = choice.split(":")
    if reader := next((reader for reader in readers if reader.title == title), None):
        if not where:
            _notes_dialog(reader, notes, reader.card.failed, None)
            return
        finding, *cell = where
        result = reader.card.findings[finding]
        _notes_dialog(reader, notes, result.cells[cell[0] or None, cell[1] or None] if cell else result.wrong, finding)


@st.dialog("The notes behind this figure", width="large")
def _notes_dialog(reader: ScoredReader, notes: list[LabelledNote], positions: list[int], finding: str | None) -> None:
    listing, pages = st.container(), math.ceil(len(positions) / NOTES_PER_PAGE)
    page = st.number_input(f"Page, of {pages:,}", 1, pages, width=160) if pages > 1 else 1
    shown = [(notes[at], reader.readings[at]) for at in positions[(page - 1) * NOTES_PER_PAGE : page * NOTES_PER_PAGE]]
    with listing:
        draw(
            "reader_notes",
            reader=reader,
            finding=finding,
            findings=FINDINGS,
            count=len(positions),
            notes=[(note, reading, pieces(note.text, reading.spans)) for note, reading in shown],
        )


def _stamp(path: Path) -> Stamp:
    return str(path), path.stat().st_mtime_ns


@st.cache_resource(max_entries=4, show_spinner=False)
def _notes(file: Stamp) -> list[LabelledNote]:
    return read_labelled_file(Path(file[0]))


@st.cache_resource(max_entries=4, show_spinner="Reading the notes by rules…")
def _rule_scores(file: Stamp, vocabulary: Stamp | None) -> tuple[list[Reading], Scorecard]:
    reader = open_reader(ReaderSettings(vocabulary=Path(vocabulary[0]) if vocabulary else None))
    return _scored(_notes(file), reader.read([note.text for note in _notes(file)]))


@st.cache_resource(max_entries=32, show_spinner=False)
def _stored_scores(file: Stamp, answers: Stamp) -> tuple[list[Reading], Scorecard]:
    return _scored(_notes(file), read_answers(Path(answers[0]), _notes(file)))


def _scored(notes: list[LabelledNote], readings: list[Reading]) -> tuple[list[Reading], Scorecard]:
    return readings, score_reader([note.labels for note in notes], readings)
