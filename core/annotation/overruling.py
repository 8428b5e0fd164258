"""The final labels that a batch of saves would change, worked out before any of it is stored."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..notes.schema import NOT_YET_LABELLED, Findings
from .projects import Project
from .saves import AnnotationState, Save


@dataclass(frozen=True)
class Overruled:
    """A note's final label, and what would become of it.

    `changes` has each finding's value before and after. It is empty if the note would be left with no final label
    at all, and `state` then says why.
    """

    note: str = field(repr=False)
    decided_by: str
    changes: dict[str, tuple[str | None, str | None]]
    state: str

    @property
    def summary(self) -> str:
        changes = (f"{name} from {_in_words(old)} to {_in_words(new)}" for name, (old, new) in self.changes.items())
        return "; ".join(changes) or f"no longer final, but {self.state}"


def overruled_by(project: Project, saves: Sequence[Save]) -> list[Overruled]:
    """List the notes whose final label these new `saves` would change or take away, in the project's order."""
    added, needed = defaultdict(list), project.settings.annotators_per_note
    for save in saves:
        added[save.note].append(save)
    found = []
    for note, history in project.history().items():
        before = AnnotationState.of(history, needed)
        if note not in added or not (old := before.final):
            continue
        after = AnnotationState.of([*history, *added[note]], needed)
        new = after.final
        changes = _changes(old, new, project.findings) if new else {}
        if changes or not new:
            deciders = [old] if before.state == "adjudicated" else before.labelled()
            found.append(Overruled(note, " and ".join(save.by for save in deciders), changes, after.state))
    return found


def _changes(old: Save, new: Save, findings: Findings) -> dict[str, tuple[str | None, str | None]]:
    before, after = old.answers(findings), new.answers(findings)
    return {
        name: (before.get(name), after.get(name))
        for name in findings
        if before.get(name) not in (after.get(name), NOT_YET_LABELLED)
    }


def _in_words(value: str | None) -> str:
    return (value or "not documented").replace("_", " ")
