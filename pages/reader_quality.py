"""Each note reader against labelled notes, with its errors."""

from functools import partial

import streamlit as st

from offvent.components.notes.reader_quality import compared_readers, show_notes
from offvent.components.notes.reader_quality_sources import add_reader, choose_notes, follow_reading
from offvent.components.research.saving import offer_saving
from offvent.components.shell.access import current_user
from offvent.components.shell.html import draw, draw_choices, notice
from offvent.components.shell.page import explaining, open_frame
from offvent.core.annotation.guide import guide
from offvent.core.annotation.library import EXAMPLE, Library
from offvent.core.notes.schema import FINDINGS
from offvent.core.notes.scoring import classes, paper_scores, times_documented
from offvent.core.results.note_readers import scores_table

site = open_frame("Reader quality")
library, user = Library.of(site.folder), current_user()
header = st.container()
controls = st.container(horizontal=True, vertical_alignment="bottom")
with explaining(stop=True):
    with controls:
        assessment, path, simulated = choose_notes(site, library)
        notes, findings = assessment.notes, assessment.findings
        if user.may("administer"):
            add_reader(site, library, path, assessment)
    with header:
        lead = f"How well each reader extracts the {len(findings)} findings in labelled respiratory-therapy notes."
        draw("header", title="Reader quality", lead=lead, simulated=simulated, site=site.name)
    with st.container():
        if path == EXAMPLE:
            notice(
                "Its notes are model-written and model-labelled, and describe no real patient. Scores on them are no "
                "clinical validation: label some of your own on the Annotate page, or add a labelled file.",
                "warning",
                "This is an invented example.",
            )
        if assessment.remarks:
            draw("reader_remarks", remarks=assessment.remarks)
        follow_reading(site, library, notes)
    readers = compared_readers(site, library, assessment)

errors = assessment.has_open_notes
readable = errors and user.may("notes")
shared = {"findings": findings, "readers": readers, "readable": readable}
labels = [note.labels for at, note in enumerate(notes) if at not in assessment.uncounted]
scored = [name for name in readers[0].card.scored if name in FINDINGS]
choice = draw_choices(
    "reader_scores",
    key="scores",
    errors=errors,
    documented={name: times_documented(name, labels) for name in findings},
    paper={name: paper_scores([name]) for name in FINDINGS},
    paper_mean=paper_scores(scored or FINDINGS),
    paper_count=len(scored or FINDINGS),
    **shared,
)
cards = {reader.title: reader.card for reader in readers}
offer_saving(bool(simulated) or path == EXAMPLE, "Reader scores", table=lambda: scores_table(cards, findings).safe())
if errors:
    st.subheader("Confusion matrices")
    clicking = " Click a count." if readable else ""
    st.caption(f"Rows are the labels and columns the reader's answers, so errors lie off the diagonal.{clicking}")
    shown = 0
    if len(readers) > 1:
        shown = st.selectbox("Reader", range(len(readers)), format_func=lambda index: readers[index].title, width=320)
    choice = (
        draw_choices(
            "reader_matrices",
            key="matrices",
            index=shown,
            classes=partial(classes, findings=findings),
            guide=guide(findings),
            **shared,
        )
        or choice
    )
if choice and readable:
    show_notes(choice, readers, assessment)
