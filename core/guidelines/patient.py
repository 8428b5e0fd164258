"""One patient at one time: the records, clinicians' answers and the rules, put together."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

import pandas as pd

from ..cohort.dataset import Dataset
from ..risk.entries import Entries
from .answers import Answer, Answers, answered
from .case import LIMITS, Case
from .catalogue import MODES, QUANTITIES, RATIOS, forbidding
from .conditions import QUESTIONS, ConditionStatus, with_consequences
from .engine import Ruling, Verdict, audit
from .measured import FROM_FLOW, VENOUS, Value
from .recorded import Recorded, recorded_cases
from .verdicts import ShownAdvice, headline, in_brief, shown_advice

_SUSPICION = timedelta(days=7)
_ESTIMATES = {
    VENOUS: "It rests on a venous gas: confirm with an arterial one.",
    FROM_FLOW: "It rests on an FiO2 estimated from flow.",
}


@dataclass(frozen=True)
class Patient:
    """One patient at one time, with the rules' verdict on them.

    `findings` has every condition, in the order of asking.
    """

    recorded: Recorded
    findings: dict[str, ConditionStatus]

    @classmethod
    def of(cls, recorded: Recorded, answers: Sequence[Answer] = ()) -> "Patient":
        return cls(recorded, with_consequences(answered(recorded.findings, answers, recorded.time)))

    @cached_property
    def values(self) -> dict[str, Value]:
        """The values that the rules are given."""
        charted = self.recorded.values
        return {name: charted[name] for name in LIMITS if name in charted and not charted[name].left_out}

    @cached_property
    def case(self) -> Case:
        """The case that the rules are given.

        A value beyond the rules' limits is as grave as one at the limit, so it is not dropped.
        """
        numbers = {
            name: float(min(max(each.value, LIMITS[name][0]), LIMITS[name][1])) for name, each in self.values.items()
        }
        present = frozenset(tag for tag, finding in self.findings.items() if finding.holds)
        unconfirmed = frozenset(tag for tag, finding in self.findings.items() if finding.holds is None)
        return Case.model_validate({"id": "patient", "conditions": present, "unconfirmed": unconfirmed, **numbers})

    @cached_property
    def ruling(self) -> Ruling:
        ruling = audit(self.case, ventilated=self.recorded.ventilated)
        if not self.recorded.is_child:
            return ruling
        # Contraindications hold at any age, but no recommendation does.
        silent = audit(Case(id="patient"), ventilated=ruling.ventilated)
        return replace(
            silent,
            situation="Not an adult",
            missing=(),
            contraindications=ruling.contraindications,
            warnings=ruling.warnings,
        )

    def supposing(self, tag: str) -> Verdict:
        """The verdict if an unconfirmed condition proved true."""
        return self.ruling_with(tag).verdict

    def ruling_with(self, tag: str) -> Ruling:
        """The whole ruling if an unconfirmed condition proved true."""
        present = frozenset({tag, *(self.case.conditions or ())})
        case = self.case.model_copy(update={"conditions": present, "unconfirmed": None})
        return audit(case, ventilated=self.recorded.ventilated)

    @property
    def likely_alternatives(self) -> dict[str, Ruling]:
        """The ruling if each likely condition proved true. One that forbids a mode has an alert instead."""
        histories = {tag: QUESTIONS[tag].get("likely_with") for tag in self.ruling.provisional}
        return {
            tag: self.ruling_with(tag)
            for tag, history in histories.items()
            if not forbidding("either", [tag]) and (tag in self.suspected or (history and self.findings[history].holds))
        }

    def unchecked_against(self, mode: str | None) -> list[str]:
        """The unconfirmed conditions that would rule out "NIV" or "HFNC"."""
        return forbidding(mode, (tag for tag, found in self.findings.items() if found.holds is None))

    def deciding_questions(self, advised: Collection[str | None] = ()) -> list[str]:
        """List the open questions that one answer could make matter, in the order of asking.

        Such an answer changes the rules' verdict, settles a suspected contraindication, or withholds one of the modes
        in `advised`, which a model or a language model advises.
        """
        still_shown = [mode for mode in MODES if mode in advised and not self.shown(mode).withheld]
        in_doubt = [mode for mode in MODES if self.shown(mode).withheld and not self.ruling.ruled_out_by(mode)]
        deciding = {
            *self.ruling.provisional,
            *(tag for mode in (*still_shown, *in_doubt) for tag in self.unchecked_against(mode)),
        }
        return [tag for tag in self.findings if tag in deciding]

    def question(self, tag: str) -> str:
        """Word the question about a condition, to suit a patient who is or is not ventilated."""
        wording = QUESTIONS[tag]
        return wording.get("ventilated", wording["ask"]) if self.recorded.ventilated else wording["ask"]

    @cached_property
    def suspected(self) -> list[str]:
        """The unconfirmed conditions that a recent code, or an answer of yes that has lapsed, points to."""
        hints = {
            tag: self.recorded.findings.get(tag) if finding.answered_by else finding
            for tag, finding in self.findings.items()
            if finding.holds is None
        }
        return [
            tag
            for tag, hint in hints.items()
            if hint
            and hint.time
            and self.recorded.time - hint.time <= timedelta(hours=QUESTIONS[tag].get("hours", 0)) + _SUSPICION
        ]

    def shown_of_either(self) -> ShownAdvice:
        """Decide whether support may be advised with no mode named. It is withheld only if both modes are."""
        each = [self.shown(mode) for mode in MODES]
        return self.shown("either") if all(one.withheld for one in each) else ShownAdvice(None)

    def shown(self, choice: str | None) -> ShownAdvice:
        """What may be shown of a model's or a language model's choice."""
        return shown_advice(choice, self.ruling, self.suspected)

    @property
    def headline(self) -> str:
        """The rules' verdict in a word or three."""
        verdict = self.ruling.verdict
        return "Check first" if self.shown(verdict.preferred).withheld else headline(verdict)

    def in_brief(self, verdict: Verdict) -> str:
        """A supposed verdict, for the middle of a sentence. It never suggests a mode that may be contraindicated."""
        withheld = any(self.shown(choice).withheld for choice in (verdict.preferred, *verdict.modes_with("yes")))
        return "check the contraindication first" if withheld else in_brief(verdict)

    @property
    def has_answers(self) -> bool:
        return any(finding.answered_by for finding in self.findings.values())

    @property
    def deciding_values(self) -> set[str]:
        return {part for name in self.ruling.grounds for part in RATIOS.get(name, [name])} & self.values.keys()

    @property
    def estimates(self) -> list[str]:
        """A sentence for each kind of estimate that the verdict rests on."""
        marks = {mark for name in self.deciding_values for mark in self.values[name].marks}
        return [text for mark, text in _ESTIMATES.items() if mark in marks]

    @property
    def remarks(self) -> list[str]:
        """For a language model: where each value and condition comes from. They name nobody, and give no date."""

        def ago(value: Value) -> str:
            return f"{(self.recorded.time - value.time).total_seconds() / 3600:.1f} h ago"

        sources = [
            f"{QUANTITIES[name].label}: {', '.join([value.source, *value.marks, ago(value)])}."
            for name, value in self.values.items()
            if name != "age"
        ]
        conditions = [
            f"{self.ruling.label(tag)}{'' if finding.holds else ' (unconfirmed)'}: "
            f"{'says a clinician' if finding.answered_by else finding.source}."
            for tag, finding in self.findings.items()
            if finding.holds or (finding.holds is None and finding.source and not finding.answered_by)
        ]
        return [*sources, *conditions, *self.recorded.cautions]


def patients_at(
    dataset: Dataset, moments: pd.DataFrame, answers: Answers | None = None, entries: Entries | None = None
) -> Iterator[Patient]:
    """Yield each patient as known before a time.

    Args:
        dataset: The built export.
        moments: A row for each patient, with `stay` and `time` (UTC). Patients come in this order.
        answers: Clinicians' answers to the guideline questions.
        entries: The findings entered at the bedside.
    """
    given = answers.all() if answers else {}
    for recorded in recorded_cases(dataset, moments, entries):
        yield Patient.of(recorded, given.get(recorded.hospitalization_id, ()))
