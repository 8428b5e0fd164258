"""A project's progress and agreement, and picking its notes as examples."""

from collections import Counter

import streamlit as st

from offvent.components.notes.annotation_editor import preannotations_of
from offvent.components.shell.access import changing, current_user, record
from offvent.components.shell.html import draw, notice
from offvent.core.annotation.agreement import agreement
from offvent.core.annotation.few_shot import FewShotExamples, candidates
from offvent.core.annotation.guide import format_label
from offvent.core.annotation.projects import Project, Projects
from offvent.core.notes.examples import MAX_EXAMPLES, Example, read_examples
from offvent.core.notes.highlights import pieces
from offvent.core.notes.schema import FINDINGS, Split
from offvent.core.site import Site

_NO_CANDIDATE = (
    "No note can be an example yet. It must be a development note with a final label, whose supporting words were "
    "selected by an annotator or found by a note reader that agrees."
)
_ONLY_UNSEEN = "Some notes could be examples, but each is hidden until you have labelled it yourself."


def draw_agreement(project: Project, split: Split | None) -> None:
    by_id = project.annotation_states()
    annotations = [by_id[note.id] for note in project.notes if split in (None, note.split)]
    states = Counter(annotation.state for annotation in annotations)
    counts = {
        "Final": states["agreed"] + states["adjudicated"],
        "To adjudicate": states["disputed"] + states["flagged"],
        "Awaiting another annotator": states["awaiting annotators"],
        "Not yet labelled": states["not yet labelled"],
    }
    draw("tiles", tiles={name: f"{count:,} of {len(annotations):,} notes" for name, count in counts.items()})
    saves = [save for annotation in annotations for save in annotation.saves if save.status != "cleared"]
    if prefilled := len({save.note for save in saves if save.prefill}):
        notice(
            f"A note reader suggested labels for {prefilled:,} of these notes, which raises agreement. "
            "It never does so for test notes."
        )
    draw("annotation_agreement", findings=agreement(annotations, project.findings), schema=project.findings)
    if saves:
        draw("annotation_people", saves=saves)


def draw_examples(site: Site, project: Project, person: str) -> None:
    projects = Projects(site.folder)
    picks, unseen = FewShotExamples(projects), project.blind_to(person, project.annotation_states())
    found = candidates(project, preannotations_of(site, project), projects.held_out())
    offered = {example.id: example for example in found if example.id not in unseen}
    st.caption(
        f"Up to {MAX_EXAMPLES} development notes with final labels can be added to a language model's prompts. "
        "A note that has been picked is left out of every score from then on."
    )
    if not offered:
        notice(_ONLY_UNSEEN if found else _NO_CANDIDATE)
        return
    record("read notes", detail=f"project {project.slug}, examples")
    latest = picks.latest()
    texts = {example.text for example in read_examples(latest)} if latest else set()
    kept = [note for note, example in offered.items() if example.text in texts][:MAX_EXAMPLES]
    # Options are shown as plain text, unlike labels.
    chosen = st.multiselect(
        "Examples",
        list(offered),
        kept,
        lambda note: _describe(offered[note]),
        max_selections=MAX_EXAMPLES,
        placeholder="Search by finding",
        key=f"examples-{project.token}",
    )
    examples = [offered[note] for note in chosen]
    with st.container(horizontal=True):
        if st.button("Save these examples", type="primary", disabled=not examples):
            with changing("picked examples", detail=project.slug):
                picks.store(examples)
            st.rerun()
        if current_user().may("administer"):
            _offer_to_site(site, picks)
    if examples and {example.text for example in examples} == texts:
        notice("Try them on the Reader quality page, under Add a reader.", "success", "These examples are saved.")
    shown = [(example, pieces(example.text, example.spans)) for example in examples]
    draw("annotation_examples", examples=shown, findings=FINDINGS, say=format_label)


def _describe(example: Example) -> str:
    taught = [(name, value) for name, value in example.labels.items() if FINDINGS[name].category in example.categories]
    return f"{example.id}: {', '.join(format_label(*label).lower() for label in taught) or 'nothing documented'}"


def _offer_to_site(site: Site, picks: FewShotExamples) -> None:
    reader, latest = site.settings.reader, picks.latest()
    if reader.reader == "rules":
        return
    cost = "Changing the examples has all the site's notes read again, and a new risk model trained."
    offers = {"Give the saved examples to the site's reader": latest} if latest else {}
    for label, examples in (offers | {"Remove the examples from the site's reader": None}).items():
        if examples != reader.examples and st.button(label, help=cost):
            with changing("changed settings", detail="the reader's examples", needs="administer"):
                site.update(reader=reader.model_copy(update={"examples": examples}))
            st.rerun()
