"""A patient's SHAP values, and the facts beside them, in the words used on rounds."""

from dataclasses import dataclass

import pandas as pd

from ..cohort.features import WINDOW_HOURS
from ..cohort.observations import CATEGORY_OF, PHRASES
from ..cohort.predictors import MEASURED, NOTE_CODES, PREDICTORS
from ..records.vocabulary import MEASURES
from ..times import say_hours
from .design import predictor_of
from .readiness import Row

UNRECORDED = "unrecorded"
CATEGORY_TITLES = {
    "sputum": "Secretions",
    "cough": "Cough",
    "suction": "Suction",
    "cuff_leak": "Cuff leak",
    "breath_sounds": "Breath sounds",
}
_WARNING_SIGNS = (
    ("cuff_leak", "no"),
    ("cough_presence", "no"),
    ("cough_strength", "weak"),
    ("sputum_quantity", "high"),
)
_SPUTUM_WORDS = {
    "sputum_quantity": {"low": "scant", "medium": "moderate", "high": "copious"},
    "sputum_consistency": {"thick": "thick", "thin": "thin"},
    "sputum_color": {"pathological": "discoloured", "non_pathological": "clear or pale"},
}
_OPPOSITES = {"age_over_60": "Age 60 or under", "male": "Female sex", "paralytic": "No paralytic in the last 4 h"}
_MODES = {
    "acvc": "Volume control",
    "pressure_control": "Pressure control",
    "prvc": "PRVC",
    "simv": "SIMV",
    "ps_or_cpap": "Pressure support",
    "volume_support": "Volume support",
    "aprv": "APRV",
    "t_piece": "T-piece",
    "blow_by": "Blow-by",
}


@dataclass(frozen=True)
class Reason:
    """`effect` is in percentage points of risk, or in score units for the published model."""

    topic: str
    text: str
    effect: float


def reasons_for(row: Row, effects: pd.Series) -> list[Reason]:
    """From effects by topic to reasons, largest first. They add up to the same total.

    What is missing, undocumented or not among the diagnoses is pooled in a last entry with the topic `UNRECORDED`,
    which is never offered as a reason.
    """
    texts = {str(topic): describe(row, str(topic)) for topic in effects.index}
    known = [Reason(topic, text, effects[topic]) for topic, text in texts.items() if text and effects[topic]]
    rest = sum(effects[topic] for topic, text in texts.items() if not text)
    return [*sorted(known, key=lambda reason: -abs(reason.effect)), Reason(UNRECORDED, "Not recorded", rest)]


def describe(row: Row, topic: str) -> str | None:
    """What is recorded about a predictor or a note category, or None if nothing is."""
    if topic in CATEGORY_TITLES:
        return _describe_finding(row, topic)
    predictor, value = PREDICTORS[topic], row[topic]
    if pd.isna(value):
        return None
    if predictor.kind in ("diagnosis", "flag"):
        return predictor.label if value else _OPPOSITES.get(topic)
    if topic == "hours_ventilated":
        return f"Ventilated {say_hours(value)}"
    if topic == "breathing_trials":
        return f"{value:.0f} breathing trial{'' if value == 1 else 's'} so far"
    if predictor.group == "M" and value == 0:
        return f"No {predictor.label.lower()} in the last {WINDOW_HOURS} h"
    return f"{predictor.label} {predictor.measure.amount(value)}{_aged(row.get(f'{topic}_age_hours', 0))}"


def warning_signs(row: Row) -> list[str]:
    """Findings to flag whatever the model makes of them."""
    return [PHRASES[name, level] for name, level in _WARNING_SIGNS if row[f"{name}_level"] == level]


def missing_inputs(row: Row, columns: list[str]) -> list[str]:
    """The inputs of a model with these columns that have no value."""
    missing = []
    for name in dict.fromkeys(map(predictor_of, columns)):
        if name in NOTE_CODES:
            category = CATEGORY_OF[name]
            missing += [] if describe(row, category) else [CATEGORY_TITLES[category]]
        elif pd.isna(row[name]):
            missing.append("Diagnoses" if PREDICTORS[name].kind == "diagnosis" else PREDICTORS[name].label)
    return list(dict.fromkeys(missing))


def stale_inputs(row: Row, columns: list[str]) -> dict[str, list[str]]:
    """The inputs that were carried forward, under their age, oldest first."""
    names = [name for name in MEASURED if name in map(predictor_of, columns) and pd.notna(row[name])]
    stale: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: -row[f"{name}_age_hours"]):
        if (age := row[f"{name}_age_hours"]) > WINDOW_HOURS:
            stale.setdefault(say_hours(age), []).append(PREDICTORS[name].label)
    return stale


def facts(row: Row) -> dict[str, str]:
    """What a clinician checks before any extubation, shown whether or not there is a number."""
    settings = [_MODES.get(row["mode"]), _latest(row, "fio2_set", "FiO2 "), _latest(row, "peep_set", "PEEP ")]
    return {
        "Ventilator": ", ".join(filter(None, settings)) or "Not charted",
        "Last breathing trial": _last_trial(row),
        "Rapid shallow breathing index": _latest(row, "rsbi") or "Not measured",
        "GCS": _latest(row, "gcs_total") or "Not charted",
        "RASS": _latest(row, "rass") or "Not charted",
        "Code status": row["code_status"] if pd.notna(row["code_status"]) else "Not charted",
    }


def _latest(row: Row, name: str, prefix: str = "") -> str | None:
    value = row[f"{name}_latest"]
    if pd.isna(value):
        return None
    return prefix + MEASURES[name].amount(value).removesuffix(" cmH2O") + _aged(row[f"{name}_age_hours"])


def _aged(hours: float) -> str:
    return f" ({say_hours(hours)} ago)" if hours > WINDOW_HOURS else ""


def _last_trial(row: Row) -> str:
    if pd.isna(row["last_trial_age_hours"]):
        return "None charted" if row["trials_are_charted"] else "None seen in the settings"
    ago = f"{say_hours(row['last_trial_age_hours'])} ago"
    if not row["trials_are_charted"]:
        return f"Began {ago} (derived from the settings)"
    return f"{({1: 'Passed', 0: 'Failed'}).get(row['last_trial_passed'], 'Done')} {ago}"


def _describe_finding(row: Row, category: str) -> str | None:
    levels = {
        name: row[f"{name}_level"]
        for name, its_category in CATEGORY_OF.items()
        if its_category == category and pd.notna(row[f"{name}_level"])
    }
    if words := [said[levels[name]] for name, said in _SPUTUM_WORDS.items() if name in levels]:
        return f"{', '.join(words)} secretions".capitalize()
    if category == "cough" and levels.get("cough_presence") == "yes":
        name = "cough_strength" if "cough_strength" in levels else "cough_presence"
        return PHRASES[name, levels[name]] + ", with suction" * ("cough_induced" in levels)
    return next((PHRASES[level] for level in levels.items()), None)
