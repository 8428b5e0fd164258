"""One patient's estimate, signs and robustness in the words used on rounds."""

import math

import pandas as pd

from ..records.vocabulary import MEASURES
from ..risk.readiness import Row
from ..risk.reasons import Reason
from ..templates import say_percent
from ..times import say_hours
from .advice import DELTA
from .advisor import ABSTAINS, UNRELIABLE
from .choices import Choices
from .reasons import describe
from .sensitivity import MAX_GAMMA

_WINDOW_HOURS = Choices().window_hours
_DEVICES = {"room_air": "Room air", "nasal_cannula": "Cannula", "face_mask": "Mask"}
_STRENGTHS = {
    1.25: "Even a slight influence would do that, so the difference is fragile.",
    2: "A moderate influence would do that, and such influences are common.",
    math.inf: "That would take a strong influence.",
}


def say_points(share: float) -> str:
    points = round(100 * float(share))
    return f"{points:+}".replace("-", "−") if points else "0"


def has_estimate(row: Row) -> bool:
    return pd.notna(row.get("shown")) and row["shown"] != ABSTAINS


def say_advice(row: Row) -> str:
    shown = row.get("shown")
    return "No estimate" if not isinstance(shown, str) else shown if shown.isupper() else shown.capitalize()


def say_why(row: Row, choices: Choices, too_few: str | None = None) -> str:
    """A sentence or two to stand under `say_advice`. `too_few` is why the site can have no model, if it cannot."""
    if pd.notna(row["withheld"]):
        return f"{row['withheld']}."
    if pd.isna(row.get("shown")):
        return too_few or "There is no model for this hospital yet."
    if row["shown"] == ABSTAINS:
        usual, other = ("NIV", "HFNC") if row["propensity"] > 0.5 else ("HFNC", "NIV")
        return f"Such patients nearly always get {usual} here, so the records cannot say how they would do on {other}."
    risks = f"{choices.outcome_label}: {say_percent(row['y1'])} with NIV, {say_percent(row['y0'])} with HFNC."
    if row["shown"] == UNRELIABLE:
        return f"{risks} The model has not been shown to do better than usual care, so do not choose by it."
    if row["shown"] == "indifferent":
        return f"{risks} That is within {100 * DELTA:g} points."
    return risks + " The true difference could be zero." * bool(row["effect_low"] <= 0 <= row["effect_high"])


def say_outcome(row: Row) -> str:
    """What followed a past start of support, as far as it is known."""
    events = {"Intubated": row["hours_to_imv"], "Died": row["hours_to_death"]}
    happened = [(hours, event) for event, hours in events.items() if hours <= _WINDOW_HOURS]
    if happened:
        hours, event = min(happened)
        return f"{event} after {say_hours(max(hours, 0))}"
    return "Outcome not known" if pd.isna(row["outcome"]) else f"Not intubated in {_WINDOW_HOURS / 24:g} days"


def favoured(reason: Reason) -> str:
    return "NIV" if reason.effect < 0 else "HFNC"


def say_robustness(row: Row) -> str:
    """The marginal sensitivity model's breakdown point."""
    gamma = row["breakdown_gamma"]
    factor = f"more than {MAX_GAMMA:g}" if math.isinf(gamma) else f"{gamma:.1f}" if gamma >= 1.05 else "under 1.05"
    strength = next(text for limit, text in _STRENGTHS.items() if gamma < limit or math.isinf(limit))
    return (
        "Something that clinicians saw and the records lack, such as the work of breathing, could erase this "
        f"difference if it changed the odds of being given NIV by a factor of {factor}. {strength}"
    )


def signs(row: Row) -> list[str]:
    """What is looked at first when choosing support."""
    names = ("respiratory_rate", "spo2", "ph_arterial", "pco2_arterial")
    found = [describe(row, name) for name in names]
    return [text for text in (_oxygen(row), *found) if text]


def _oxygen(row: Row) -> str | None:
    device = _DEVICES.get(row["oxygen_device"])
    if device == "Room air":
        return device
    if device and row["fio2_from_flow"]:
        return f"{device} {MEASURES['lpm_set'].amount(row['oxygen_litres'])}"
    return ", ".join(filter(None, [device, describe(row, "fio2_set")])) or None
