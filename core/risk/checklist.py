"""The readiness checklist of Chaiken et al., appendix C. Two or more items mean high risk."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

HIGH_RISK_ITEMS = 2
PUBLISHED_ACCURACY = (
    "Chaiken et al. found this checklist little better than chance: its sensitivity and specificity were both 0.55."
)
ITEMS = {
    "difficult_airway": "History of a difficult airway",
    "restricted_access": "Restricted access to the airway",
    "reintubation_concern": "Concern about reintubation",
    "cervical_surgery": "Cervical spine surgery on over 3 levels, lasting over 5 h or losing over 300 mL",
    "posterior_fossa": "Posterior fossa pathology",
    "obesity": "BMI 40 or more",
    "no_cuff_leak": "No cuff leak",
    "no_spontaneous_cough": "No spontaneous cough",
    "frequent_tracheal_suction": "Tracheal suction more than twice an hour",
    "frequent_oral_suction": "Frequent oral suction",
    "failed_trials": "More than 3 failed breathing trials",
    "age_over_60": "Age over 60",
    "male": "Male",
    "coma": "Coma",
    "chronic_lung_disease": "Chronic lung disease",
    "cardiac_history": "Cardiac history",
    "end_stage_kidney_disease": "End-stage kidney disease",
}


@dataclass(frozen=True)
class Checklist:
    """One patient's answers. None is unknown, which is never taken for "no".

    `ticked` holds the items that were answered on the checklist, and `entered` also those that a finding entered at the
    bedside answers.
    """

    answers: dict[str, bool | None]
    ticked: frozenset[str]
    entered: frozenset[str]

    @property
    def met(self) -> list[str]:
        return [item for item, answer in self.answers.items() if answer]

    @property
    def unknown(self) -> list[str]:
        return [item for item, answer in self.answers.items() if answer is None]

    @property
    def verdict(self) -> str:
        if len(self.met) >= HIGH_RISK_ITEMS:
            return "High risk"
        return "Not high risk" if len(self.met) + len(self.unknown) < HIGH_RISK_ITEMS else "Undecided"


def checklist_answers(features: pd.DataFrame) -> pd.DataFrame:
    """What the records say of each item: 1 yes, 0 no, NaN if they cannot answer."""

    def answer(yes: pd.Series, no: pd.Series | bool = False) -> np.ndarray:
        return np.where(yes, 1, np.where(no, 0, np.nan))

    bmi = features["weight_kg"] / (features["height_cm"] / 100) ** 2
    leak, failed = features["cuff_leak_level"], features["failed_trials"]
    gcs, rass = features["gcs_total_latest"], features["rass_latest"]
    answers = {
        "difficult_airway": answer((features["difficult_airway"] == 1) | (features["difficult_airway_alert"] == 1)),
        "obesity": answer(bmi >= 40, bmi < 40),
        "no_cuff_leak": answer(leak == "no", leak == "yes"),
        "no_spontaneous_cough": answer(
            features["cough_presence_level"] == "no", features["cough_spontaneous_level"] == "yes"
        ),
        "failed_trials": answer(failed > 3, (failed <= 3) | (features["breathing_trials"] <= 3)),
        "age_over_60": features["age_over_60"],
        "male": features["male"],
        "coma": answer((gcs <= 8) | (rass <= -4), gcs.notna() | rass.notna()),
        "chronic_lung_disease": features["chronic_pulmonary_disease"],
        "cardiac_history": features[["myocardial_infarction", "heart_failure", "coronary_atherosclerosis"]].max(axis=1),
        "end_stage_kidney_disease": features["end_stage_kidney_disease"],
    }
    return pd.DataFrame(answers, features.index).reindex(columns=list(ITEMS))


def checklist_for(row: Mapping[str, Any], ticks: Mapping[str, bool]) -> Checklist:
    """Answer the checklist from one patient's features, overruled by what a clinician ticked."""
    recorded = checklist_answers(pd.DataFrame([row])).iloc[0]
    answers = {item: None if pd.isna(recorded[item]) else bool(recorded[item]) for item in ITEMS}
    observations = {
        "no_cuff_leak": "cuff_leak",
        "no_spontaneous_cough": "cough_presence" if answers["no_spontaneous_cough"] else "cough_spontaneous",
    }
    entered = {item for item, name in observations.items() if row[f"{name}_note"] < 0 and answers[item] is not None}
    return Checklist(answers | dict(ticks), frozenset(ticks), frozenset({*entered, *ticks}))
