"""What the records can tell of the conditions that the guidelines ask about. Mostly they cannot, and say so."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from ..cohort.alerts import AIRWAY_ALERTS
from ..notes.schema import AIRWAY_RISKS, COPIOUS_SECRETIONS, PHRASES
from ..resources import asset_table
from .catalogue import TAGS
from .measured import Charted, OxygenRow, Spell, Value

QUESTIONS = asset_table("guideline_questions")
EXTUBATION_HOURS, SURGERY_HOURS, INFUSION_HOURS = 48, 168, 24

_THEATRE = re.compile(r"operat|theat(re|er)|\bor\b|pacu|surg", re.IGNORECASE)
_ANAESTHETIC = timedelta(hours=2)
_AGITATED_RASS, _RASS_HOURS, _NIV_PAUSE_HOURS, _LOW_SBP = 2, 6, 24, 90


@dataclass(frozen=True)
class ConditionStatus:
    """Whether a patient has a condition, and how that is known.

    `holds` is None while it is unconfirmed, and `source` is then a hint, if there is one.

    `entered` is set if it comes from a finding that was entered at the bedside.
    """

    holds: bool | None = None
    source: str = ""
    time: datetime | None = None
    answered_by: str | None = None
    entered: bool = False


_ENTERED, _NOTED, _CHARTED = "Entered at the bedside", "In a respiratory-therapy note", "Charted"


class Observation(NamedTuple):
    """The latest word on cough, secretions or cuff leak: from a note, `charted`, or `entered` at the bedside."""

    name: str
    level: str
    time: datetime
    entered: bool
    charted: bool = False

    @property
    def source(self) -> str:
        """Where it comes from, in the words that the audit shows."""
        return _ENTERED if self.entered else _CHARTED if self.charted else _NOTED


class Code(NamedTuple):
    time: datetime
    code: str
    version: int


@dataclass(frozen=True)
class StaySnapshot:
    """A stay as it was known before `time`. Rows are oldest first; `procedures` are spells in a procedure area.

    `alerts` gives the time of each kind of safety statement that still stands in the notes.
    """

    time: datetime
    admission: datetime
    codes: Sequence[Code]
    ventilation: Sequence[Spell]
    procedures: Sequence[Spell]
    vitals: Sequence[Charted]
    oxygen: Sequence[OxygenRow]
    vasopressor_charted: datetime | None
    charts_infusions: bool
    observations: Sequence[Observation]
    alerts: Mapping[str, datetime]
    code_status: tuple[datetime, str] | None

    @property
    def ventilated(self) -> bool:
        return bool(self.ventilation) and self.ventilation[-1].until is None

    def within(self, hours: float, time: datetime) -> bool:
        return self.time - time <= timedelta(hours=hours)


def recorded_findings(course: StaySnapshot, values: Mapping[str, Value]) -> dict[str, ConditionStatus]:
    """Work out from the records which conditions a patient has.

    Only the conditions that the records settle or hint at. A missing code is no evidence against a disease.
    """
    found = _coded(course) | _extubation(course)
    others = {
        "postoperative": _surgery(course),
        "shock": _shock(course, values.get("sbp")),
        "upper_airway_obstruction": _narrow_airway(course),
        "agitation": _agitation(course),
        "niv_break": _niv_pause(course),
        "copious_secretions": _secretions(course),
        "high_extubation_risk": _observed([seen for seen in course.observations if seen[:2] in AIRWAY_RISKS]),
    }
    if course.code_status and course.code_status[1] == "Comfort care":
        others["palliative_dyspnea"] = ConditionStatus(None, "The code status is comfort care", course.code_status[0])
    return found | {tag: finding for tag, finding in others.items() if finding}


def with_consequences(findings: Mapping[str, ConditionStatus]) -> dict[str, ConditionStatus]:
    """List every condition in the order of asking, with what follows from the `findings` that are settled.

    One that cannot hold without another is false when that is, and one that another implies is true when that is.
    """
    whole = {tag: findings.get(tag, ConditionStatus()) for tag in QUESTIONS}
    for tag, question in QUESTIONS.items():
        needed, implied = question.get("needs"), TAGS[tag].implies
        # A yes would otherwise imply the very condition that has been denied.
        overruled = whole[tag].holds is None or (whole[tag].holds and needed == implied)
        if needed and whole[needed].holds is False and overruled:
            whole[tag] = ConditionStatus(False, f"Ruled out, since “{TAGS[needed].label}” does not hold")
        elif implied and whole[tag].holds and whole[implied].holds is None:
            whole[implied] = ConditionStatus(True, f"Follows from “{TAGS[tag].label}”")
    return whole


@cache
def _meanings(code: str, version: int) -> list[tuple[str, str]]:
    return [
        (tag, kind)
        for tag, question in QUESTIONS.items()
        for kind in ("hint", "history")
        if kind in question and re.match(question[kind][f"icd{version}"], code)
    ]


def _coded(course: StaySnapshot) -> dict[str, ConditionStatus]:
    hints, history = {}, {}
    for time, code, version in course.codes:
        for tag, kind in _meanings(code, version):
            named = _format_code(code, version)
            if kind == "history":
                history[tag] = ConditionStatus(True, f"Diagnosed under {named}", time)
            elif time >= course.admission or "history" in QUESTIONS[tag]:
                hints[tag] = ConditionStatus(None, f"A diagnosis suggests it ({named})", time)
    return hints | history


def _format_code(code: str, version: int) -> str:
    point = 4 if version == 9 and code.startswith("E") else 3
    return f"ICD-{version} {code[:point]}.{code[point:]}".removesuffix(".")


def _extubation(course: StaySnapshot) -> dict[str, ConditionStatus]:
    """A patient who is still ventilated is judged as if extubated now."""
    if course.ventilated:
        return {
            "recent_extubation": ConditionStatus(True, "Still ventilated: judged as if extubated now"),
            "post_extubation_failure": ConditionStatus(False, "Not yet extubated"),
        }
    last = course.ventilation[-1].until if course.ventilation else None
    extubation = ConditionStatus(False, "No ventilation is charted in this stay")
    if last:
        extubation = ConditionStatus(course.within(EXTUBATION_HOURS, last), "Came off the ventilator", last)
    return {"recent_extubation": extubation, "weaning_hypercapnic": ConditionStatus(False, "Not on the ventilator")}


def _surgery(course: StaySnapshot) -> ConditionStatus | None:
    """A procedure area may be for endoscopy or a catheter, so it takes a theatre's name or an intubation there."""
    hint = None
    for began, ended, unit in reversed(course.procedures):
        if not course.within(SURGERY_HOURS, ended or course.time):
            continue
        last = (ended or course.time) + _ANAESTHETIC
        if _THEATRE.search(unit or ""):
            return ConditionStatus(True, "Was in an operating area", ended or began)
        if any(began <= spell.time <= last for spell in course.ventilation):
            return ConditionStatus(True, "Ventilation began in a procedure area", ended or began)
        hint = hint or ConditionStatus(None, "Was in a procedure area", ended or began)
    return hint


def _shock(course: StaySnapshot, sbp: Value | None) -> ConditionStatus | None:
    if course.vasopressor_charted:
        if course.within(INFUSION_HOURS, course.vasopressor_charted):
            return ConditionStatus(True, "Assumed, since a vasopressor is running", course.vasopressor_charted)
        return ConditionStatus(None, "A vasopressor was last charted, with no stop since", course.vasopressor_charted)
    if course.charts_infusions and sbp and not sbp.left_out and sbp.value >= _LOW_SBP:
        return ConditionStatus(False, f"No vasopressor, and systolic pressure {sbp.value:.0f} mmHg", sbp.time)
    return None


def _narrow_airway(course: StaySnapshot) -> ConditionStatus | None:
    """Notes are searched only up to the last extubation, so a hint for anyone else would tell what came next."""
    said = {kind: course.alerts[kind] for kind in ("airway_swelling", "stridor") if kind in course.alerts}
    if not (said and course.ventilated):
        return None
    return ConditionStatus(
        None, f"In a note: {', '.join(AIRWAY_ALERTS[kind] for kind in said).lower()}", max(said.values())
    )


def _agitation(course: StaySnapshot) -> ConditionStatus | None:
    rass = next((row for row in reversed(course.vitals) if row.name == "rass"), None)
    if rass and rass.value >= _AGITATED_RASS and course.within(_RASS_HOURS, rass.time):
        return ConditionStatus(None, f"RASS was {rass.value:+.0f}", rass.time)
    return None


def _niv_pause(course: StaySnapshot) -> ConditionStatus:
    last = next((row.time for row in reversed(course.oxygen) if row.device == "nippv"), None)
    if last and course.within(_NIV_PAUSE_HOURS, last) and not course.ventilated:
        return ConditionStatus(None, "NIV was charted", last)
    return ConditionStatus(False, "Not between periods of NIV")


def _secretions(course: StaySnapshot) -> ConditionStatus | None:
    """A clinician's entry settles it either way. What was charted or read from a note is only a hint."""
    amount, copious = COPIOUS_SECRETIONS
    seen = next((seen for seen in course.observations if seen.name == amount), None)
    if seen and seen.entered:
        return _observed([seen], holds=seen.level == copious)
    return _observed([seen]) if seen and seen.level == copious else None


def _observed(observations: Sequence[Observation], holds: bool | None = None) -> ConditionStatus | None:
    if not observations:
        return None
    sources = [
        f"{source}: {', '.join(phrases).lower()}"
        for source in (_ENTERED, _NOTED, _CHARTED)
        if (phrases := [PHRASES[seen.name, seen.level] for seen in observations if seen.source == source])
    ]
    latest, entered = max(seen.time for seen in observations), any(seen.entered for seen in observations)
    return ConditionStatus(holds, ". ".join(sources), latest, entered=entered)
