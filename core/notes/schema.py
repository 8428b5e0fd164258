"""The 15 findings of Chaiken et al., and what every reader returns for a note."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

Span = tuple[int, int]
Labels = Mapping[str, str]
Split = Literal["development", "test"]
OnProgress = Callable[[int, int], None]
"""Called with the number of notes done and the number in all."""


@dataclass(frozen=True)
class Finding:
    """Something a note may document. `phrases` gives each allowed value as it is said on rounds."""

    category: str
    title: str
    phrases: dict[str, str]

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(self.phrases)


FINDINGS = {
    "sputum_presence": Finding("sputum", "Secretions", {"yes": "Secretions present", "no": "No secretions"}),
    "sputum_thick": Finding("sputum", "Thick secretions", {"yes": "Thick secretions"}),
    "sputum_thin": Finding("sputum", "Thin secretions", {"yes": "Thin secretions"}),
    "sputum_quantity": Finding(
        "sputum",
        "Amount of secretions",
        {"low": "Scant secretions", "medium": "Moderate secretions", "high": "Copious secretions"},
    ),
    "sputum_color": Finding(
        "sputum",
        "Colour of secretions",
        {"non_pathological": "Clear, white or tan secretions", "pathological": "Discoloured secretions"},
    ),
    "cough_presence": Finding("cough", "Cough", {"yes": "Cough present", "no": "No cough"}),
    "cough_weak": Finding("cough", "Weak cough", {"yes": "Weak cough"}),
    "cough_strong": Finding("cough", "Strong cough", {"yes": "Strong cough"}),
    "cough_induced": Finding("cough", "Cough with suction", {"yes": "Coughs with suction"}),
    "cough_spontaneous": Finding("cough", "Spontaneous cough", {"yes": "Coughs unaided"}),
    "suction_presence": Finding("suction", "Suction", {"yes": "Suctioned", "no": "Not suctioned"}),
    "suction_oral": Finding("suction", "Oral suction", {"yes": "Oral suction"}),
    "suction_endotracheal": Finding("suction", "Tracheal suction", {"yes": "Tracheal suction"}),
    "cuff_leak": Finding("cuff_leak", "Cuff leak", {"yes": "Cuff leak present", "no": "No cuff leak"}),
    "breath_sounds": Finding(
        "breath_sounds", "Breath sounds", {"normal": "Clear breath sounds", "abnormal": "Abnormal breath sounds"}
    ),
}
CATEGORIES = tuple(dict.fromkeys(finding.category for finding in FINDINGS.values()))

CANNOT_TELL = "cannot_tell"
NOT_YET_LABELLED = "not_yet_labelled"
UNKNOWN = (CANNOT_TELL, NOT_YET_LABELLED)
"""What a person's label can be in place of a value. Neither says that the finding is not documented."""


@dataclass(frozen=True)
class Reading:
    """One note's findings. A finding that is not in `labels` is not documented.

    Every label has at least one span: character offsets into the text as given. A `failed` reading has no labels and
    must never be taken for "nothing found"; `problem` says why, without quoting the note. `dropped` counts findings
    that a language model claimed with a quote that is not in the note.
    """

    labels: dict[str, str] = field(default_factory=dict)
    spans: dict[str, list[Span]] = field(default_factory=dict)
    status: Literal["ok", "failed"] = "ok"
    problem: str | None = None
    dropped: int = 0


class Reader(Protocol):
    """Reads notes. `identity` changes whenever its answers might: a risk model is only fed by its own reader."""

    @property
    def identity(self) -> str: ...

    def read(self, texts: Sequence[str], on_progress: OnProgress | None = None) -> list[Reading]:
        """One reading per text, in order."""
        ...
