"""Warning signs that are shown whatever the model makes of them. A patient who has one is never called low risk.

Stridor and airway swelling are flagged if the latest note of the last 72 h that speaks of them says that they are
there. A difficult airway counts from any note of the stay, a diagnosis or the checklist. A worrying cough, cuff leak or
amount of secretions counts for 12 h. A value is outside the model's range if it lies beyond that of every training
patient or, for the published model, over four standard deviations from the paper's mean.
"""

from collections.abc import Iterator, Mapping

import pandas as pd

from ..cohort.alerts import AIRWAY_ALERTS
from ..cohort.observations import NOTE_HOURS
from ..cohort.predictors import Predictor
from ..notes.schema import PHRASES, WARNING_SIGNS
from ..times import format_hours
from .design import BUILT_IN_PREDICTORS
from .readiness import TRIAL_HOURS, Concern, Row, Screen, format_beyond, last_trial, recent_gas

Ranges = Mapping[str, tuple[float, float]]
"""For each predictor, the lowest and highest value that a model has seen, in the predictor's own unit."""

_Reading = tuple[str, float]
"""A charted measure, named as `Predictor.source` names it, and a value drawn from it."""

VENOUS_PH_GAP = 0.05


def flags_for(
    row: Row,
    ticks: Mapping[str, bool],
    screen: Screen,
    ranges: Ranges,
    predictors: Mapping[str, Predictor] = BUILT_IN_PREDICTORS,
) -> list[Concern]:
    """List a patient's warning signs, the airway first. What already withholds the number is not repeated.

    Args:
        row: The patient's features.
        ticks: The checklist answers that a clinician entered.
        screen: The site's limits.
        ranges: What the model has seen. Leave it empty for a patient who gets no number.
        predictors: The site's predictors, which those ranges are of.
    """
    airway = _airway(row, ticks)
    return [
        *airway,
        *_overtaken(row, screen),
        *_findings(row),
        *_measurements(row, screen, ranges, predictors),
    ]


def _airway(row: Row, ticks: Mapping[str, bool]) -> Iterator[Concern]:
    for kind, text in AIRWAY_ALERTS.items():
        if row[f"{kind}_alert"] == 1:
            hours = row[f"{kind}_alert_hours"]
            yield Concern(
                text + f", noted {format_hours(hours)} ago" * (hours > NOTE_HOURS), row[f"{kind}_alert_phrase"]
            )
    if row["difficult_airway_alert"] != 1 and ticks.get("difficult_airway", row["difficult_airway"] == 1):
        yield Concern(AIRWAY_ALERTS["difficult_airway"])


def _overtaken(row: Row, screen: Screen) -> Iterator[Concern]:
    """Grounds for withholding the number that have lapsed, or that only a note has lifted."""
    hours = row["do_not_extubate_alert_hours"]
    if row["do_not_extubate_alert"] == 1 and NOTE_HOURS < hours <= TRIAL_HOURS:
        yield Concern(f"A note {format_hours(hours)} ago said not to extubate", row["do_not_extubate_alert_phrase"])
    trial = last_trial(row)
    if trial and not trial.passed and screen.failed_trial_hours < trial.hours <= TRIAL_HOURS:
        yield Concern(f"Breathing trial failed {format_hours(trial.hours)} ago", trial.phrase)
    if trial and trial.passed and row["last_trial_passed"] == 0 and row["trial_result_age_hours"] <= TRIAL_HOURS:
        ago = format_hours(row["trial_result_age_hours"])
        yield Concern(f"Trial charted as failed {ago} ago, though a later note says passed", trial.phrase)


def _findings(row: Row) -> Iterator[Concern]:
    hours = row["no_cuff_leak_alert_hours"]
    therapist_decides = row["cuff_leak_level"] == "no" or row["cuff_leak_hours"] < hours
    if row["no_cuff_leak_alert"] == 1 and hours <= NOTE_HOURS and not therapist_decides:
        yield Concern(PHRASES["cuff_leak", "no"], row["no_cuff_leak_alert_phrase"])
    for name, level in WARNING_SIGNS.items():
        if row[f"{name}_level"] == level:
            phrase = row[f"{name}_phrase"]
            yield Concern(PHRASES[name, level], phrase if pd.notna(phrase) else None)
    if row["has_unread_note"]:
        yield Concern(f"A recent note {'has not been read yet' if row['notes_are_waiting'] else 'could not be read'}")


def _measurements(row: Row, screen: Screen, ranges: Ranges, predictors: Mapping[str, Predictor]) -> Iterator[Concern]:
    """One value gets one flag, even if it is beyond both a limit and the model's range, or feeds several predictors."""
    texts, sides = _limits(row, screen), dict[_Reading, str]()
    for name, (low, high) in ranges.items():
        predictor, value = predictors[name], row.get(f"{name}_latest", row[name])
        # A shorter ventilation or a smaller dose than any in training is no warning.
        if pd.notna(row[name]) and (value > high or (value < low and predictor.kind == "measured")):
            reading = (predictor.source or name, value)
            texts.setdefault(reading, f"{predictor.label} {predictor.measure.amount(value)}")
            sides.setdefault(reading, f", {'above' if value > high else 'below'} the model's range")
    return (Concern(text + sides.get(reading, "")) for reading, text in texts.items())


def _limits(row: Row, screen: Screen) -> dict[_Reading, str]:
    rsbi, gcs = row["rsbi_latest"], row["gcs_total_latest"]
    pf_ratio, venous_ph = recent_gas(row, "pf_ratio"), recent_gas(row, "ph_venous")
    texts = {}
    if rsbi > screen.flag_rsbi_over:
        texts["rsbi", rsbi] = f"RSBI {format_beyond(rsbi, screen.flag_rsbi_over)}"
    if gcs <= screen.flag_gcs_at_most:
        texts["gcs_total", gcs] = f"GCS {gcs:g}"
    if screen.min_pf_ratio <= pf_ratio < screen.flag_pf_ratio_under:
        texts["po2_arterial", pf_ratio] = f"PaO2/FiO2 {format_beyond(pf_ratio, screen.flag_pf_ratio_under)}"
    # Many patients have no arterial line, and venous blood is only a little more acid.
    has_later_arterial = row["ph_arterial_age_hours"] < row["ph_venous_age_hours"]
    if round(venous_ph + VENOUS_PH_GAP, 3) < screen.min_ph and not has_later_arterial:
        texts["ph_venous", venous_ph] = f"Venous pH {venous_ph:.2f}"
    return texts
