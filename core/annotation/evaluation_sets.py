"""The sets of notes that readers are scored on, and which of their notes a page must not show."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from ..metrics import MIN_PER_CLASS
from ..notes.defined import FindingDefinition
from ..notes.labelled import LabelledNote
from ..notes.schema import FINDINGS, NOT_YET_LABELLED, Findings, Split
from ..notes.scoring import is_labelled
from .projects import Project


@dataclass(frozen=True)
class EvaluationSet:
    """The labelled notes that readers are scored on, for these `findings`.

    `hidden` are the positions of notes whose text and errors are not shown. `remarks` qualify the scores.

    `uncounted` are the notes that the viewer has yet to label, while they are so few that a count would give them away.
    """

    notes: list[LabelledNote]
    hidden: frozenset[int]
    remarks: list[str]
    uncounted: frozenset[int]
    findings: Findings

    @property
    def has_open_notes(self) -> bool:
        return any(
            at not in self.hidden and is_labelled(note.labels, self.findings) for at, note in enumerate(self.notes)
        )


def evaluation_set(
    notes: Sequence[LabelledNote],
    held_out: Collection[str],
    examples: Collection[str],
    unseen: Collection[str] = (),
    findings: Findings = FINDINGS,
) -> EvaluationSet:
    """Say which labelled notes are scored, and which may be shown. Each collection holds the keys of texts.

    Test notes (`held_out`) are hidden, and so are those whose labels the viewer must not see yet (`unseen`).
    `examples` are left out for every reader, so that all are scored on the same notes.
    """
    tests = {*held_out, *(note.key for note in notes if note.split == "test")}
    hidden = frozenset(at for at, note in enumerate(notes) if note.key in tests)
    remarks = []
    if hidden:
        which = "These are test notes" if len(hidden) == len(notes) else f"{len(hidden):,} of these are test notes"
        remarks.append(f"{which}, so their scores are shown but not their errors: no reader can be tuned on them.")
    to_label = frozenset(
        at for at, note in enumerate(notes) if note.key in unseen and is_labelled(note.labels, findings)
    )
    if blind := to_label - hidden:
        remarks.append(f"Errors are hidden in the notes that you have yet to label yourself: {len(blind):,}.")
    if taught := sum(note.key in examples and is_labelled(note.labels, findings) for note in notes):
        remarks.append(f"Notes that have been prompt examples are left out of the scores: {taught:,}.")
    if len({note.sample_weight for note in notes}) > 1:
        remarks.append("Scores are weighted to stand for all the notes that these were drawn from. Counts are not.")
    labelled = [note.labels for note in notes if is_labelled(note.labels, findings)]
    for name in (name for name in findings if name not in FINDINGS):
        if left_open := sum(labels.get(name) == NOT_YET_LABELLED for labels in labelled):
            counted = f"{left_open:,} of the {len(labelled):,} labelled notes"
            remarks.append(f"{findings[name].title} is not yet labelled in {counted}, which are left out of its score.")
    scored = [
        replace(note, labels=dict.fromkeys(findings, NOT_YET_LABELLED)) if note.key in examples else note
        for note in notes
    ]
    uncounted = to_label if len(to_label) < MIN_PER_CLASS else frozenset()
    return EvaluationSet(scored, hidden | blind, remarks, uncounted, findings)


def unseen_by(name: str | None, projects: Sequence[Project], to_label: Project | None = None) -> set[str]:
    """Give the keys of the texts that someone has yet to label, in the `projects` that they have begun to annotate.

    `to_label` is a project that they may yet begin. With no `name` they could be any of the annotators.
    """
    keys = set()
    for project in projects:
        annotations = project.annotation_states()
        for person in project.people() if name is None else [project.known_as(name)]:
            blind = project.blind_to(person, annotations, is_annotator=project == to_label)
            keys |= {note.key for note in project.notes if note.id in blind}
    return keys


def project_evaluation_set(
    project: Project,
    split: Split,
    held_out: Collection[str],
    examples: Collection[str],
    unseen: Collection[str],
    defined: Mapping[str, FindingDefinition] | None = None,
) -> EvaluationSet:
    """Make the evaluation set of one `split` of a project.

    It holds all of the split's notes, so that a reader's answers stay valid while the labelling goes on.

    `unseen` are the keys of texts whose labels the viewer must not see, and `defined` are the site's own findings.
    """
    annotations, findings = project.annotation_states(), project.findings_to_score(defined or {})
    notes = project.split(split)
    finals = [annotations[note.id].final for note in notes]
    labelled = [
        replace(note, labels=final.answers(findings) if final else dict.fromkeys(findings, NOT_YET_LABELLED))
        for note, final in zip(notes, finals, strict=True)
    ]
    found = evaluation_set(labelled, held_out, examples, unseen, findings)
    remarks, states = [], [annotations[note.id].state for note in notes]
    if (done := len(notes) - finals.count(None)) < len(notes):
        remarks.append(f"{done:,} of {len(notes):,} notes have a final label, and only those are scored.")
        if waiting := states.count("awaiting annotators"):
            needed = project.settings.annotators_per_note
            remarks.append(f"Labelled by fewer than the {needed} annotators that the project asks for: {waiting:,}.")
        if disputed := states.count("disputed") + states.count("flagged"):
            remarks.append(f"Awaiting adjudication: {disputed:,}. They may be the hard ones, so scores may fall.")
        if done and split == "development":
            remarks.append("Notes with disputed or rare findings are labelled first, so these may not be typical.")
    prefills = [
        {save.prefill.reader for save in annotations[note.id].labelled() if save.prefill}
        for note, final in zip(notes, finals, strict=True)
        if final
    ]
    if readers := sorted(set().union(*prefills)):
        count = sum(map(bool, prefills))
        remarks.append(f"{' and '.join(readers)} filled in {count:,} of them first, which flatters that reader.")
    return replace(found, remarks=remarks + found.remarks)
