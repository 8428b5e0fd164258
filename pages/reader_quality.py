"""Each note reader against labelled notes, with its errors."""

import streamlit as st

from components.html import draw, draw_choices, notice
from components.reader_quality import compared_readers, labelled_notes, show_notes
from components.reader_quality_sources import add_reader, choose_file, follow_reading
from components.shell import explaining, open_frame
from core.notes.library import EXAMPLE, Library
from core.notes.schema import FINDINGS
from core.notes.scoring import classes, paper_scores

site = open_frame("Reader quality")
library = Library(site.folder / "labelled")
draw(
    "header",
    title="Reader quality",
    lead="How well each reader finds the 15 findings in labelled respiratory-therapy notes.",
    simulated=None,
)
controls = st.container(horizontal=True, vertical_alignment="bottom")
with explaining(stop=True):
    with controls:
        path = choose_file(library)
    notes = labelled_notes(path)
    with controls:
        add_reader(site, library, path, notes)
    with st.container():
        if path == EXAMPLE:
            notice(
                "Its notes are model-written and model-labelled, and describe no real patient. Scores on them are no "
                "clinical validation: add your own labelled notes to see how a reader does at your hospital.",
                "warning",
                "This is an invented example.",
            )
        follow_reading(site, library, notes)
    readers = compared_readers(site, library, path)

shared = {"findings": FINDINGS, "readers": readers}
documented = {name: sum(name in note.labels for note in notes) for name in FINDINGS}
scored = readers[0].card.scored
choice = draw_choices(
    "reader_scores",
    key="scores",
    documented=documented,
    paper={name: paper_scores([name]) for name in FINDINGS},
    paper_mean=paper_scores(scored or FINDINGS),
    paper_count=len(scored or FINDINGS),
    **shared,
)

st.subheader("Confusion matrices")
st.caption("Rows are the labels and columns the reader's answers, so errors lie off the diagonal. Click a count.")
shown = 0
if len(readers) > 1:
    shown = st.selectbox("Reader", range(len(readers)), format_func=lambda index: readers[index].title, width=320)
choice = draw_choices("reader_matrices", key="matrices", index=shown, classes=classes, **shared) or choice
if choice:
    show_notes(choice, readers, notes)
