"""What the model may say of each patient: an estimate and its reading, or why there is none."""

from datetime import datetime

import numpy as np
import pandas as pd

from ..cohort.dataset import Dataset
from ..cohort.episodes import ventilated_at
from ..risk.bedside import Bedside
from .advice import CONTROL, INDIFFERENT, TREAT, abstains, advise
from .choices import Choices, Setting
from .cohort import kept_with, stored_starts, with_outcomes
from .covariates import age_of
from .patients import EXCLUSIONS, described, in_distress, inpatients
from .sensitivity import breakdown_gamma
from .store import SupportModel

CLASSES = {TREAT: "NIV", CONTROL: "HFNC", INDIFFERENT: "indifferent"}
ABSTAINS, UNRELIABLE = "abstains", "no reliable preference"
_BREATHING = ("respiratory_rate", "spo2", "ph_arterial", "pco2_arterial", "po2_arterial")
_BREATHING_HOURS = 24


def past_patients(dataset: Dataset, choices: Choices) -> pd.DataFrame:
    """Everyone who started support, with their `outcome` if it is known."""
    starts = stored_starts(dataset, choices.setting)
    return with_outcomes(starts, choices).assign(withheld=_withheld(starts))


def current_patients(bedside: Bedside, setting: Setting) -> pd.DataFrame:
    """Those who may need support at the end of the data: in distress on plain oxygen, or else ventilated."""
    dataset = bedside.dataset
    if setting == "after_extubation":
        return ventilated_patients(bedside, ventilated_at(dataset.records, [dataset.end]))
    rows = current_inpatients(dataset)
    return rows[in_distress(rows)]


def current_inpatients(dataset: Dataset) -> pd.DataFrame:
    rows = kept_with(dataset, "inpatients", lambda: inpatients(dataset))
    earlier = "Outside the cohort: had NIV or HFNC earlier in the stay"
    withheld = _withheld(rows)
    return rows.assign(withheld=withheld.mask(withheld.isna() & rows["earlier_support"], earlier))


def ventilated_patient(bedside: Bedside, stay: int, time: datetime) -> pd.DataFrame:
    """One row if the patient was ventilated at that time, or else none."""
    return ventilated_patients(bedside, ventilated_at(bedside.dataset.records, [time], [stay]))


def ventilated_patients(bedside: Bedside, moments: pd.DataFrame) -> pd.DataFrame:
    """As if extubated at each of `moments`. Like the risk model, this one knows only patients who were judged ready."""
    names = bedside.stays.loc[moments["stay"], "hospitalization_id"]
    entries = bedside.entries.findings(dict(zip(names, names.index, strict=True)))
    rows = described(bedside.dataset, "after_extubation", moments[["stay", "time"]], entries)
    failures = [bedside.screen.failures(row) for row in rows.to_dict("records")]
    unready = pd.Series([f"Not ready: {', '.join(found)}" if found else None for found in failures], dtype="str")
    return rows.assign(withheld=_withheld(rows).fillna(unready))


def advised(rows: pd.DataFrame, model: SupportModel) -> pd.DataFrame:
    """`rows` with the model's estimates, unless they are `withheld`. It knows nothing of contraindications.

    `advice` is the estimate's class: NIV, HFNC or indifferent. `shown` is what a clinician is told, which is
    `UNRELIABLE` unless the model did better than usual care on held-out patients, or `ABSTAINS`.
    """
    withheld, card = rows["withheld"], model.card
    if card.gate and len(rows):
        trained_on = rows["hospitalization_id"].isin(model.out_of_fold["hospitalization_id"])
        below = ~card.gate.admits(rows, card.choices.setting) & ~trained_on & withheld.isna()
        withheld = withheld.mask(below, "Outside the cohort: too unlikely to be intubated")
    table = model.predict(rows[withheld.isna()])
    advice = pd.Series(advise(table["effect"], table["propensity"]), table.index).map(CLASSES).astype("str")
    abstained = abstains(table["propensity"])
    shown = np.where(abstained, ABSTAINS, advice if model.evidence.verdict.benefit else UNRELIABLE)
    table = table.assign(
        advice=advice,
        abstained=pd.array(abstained, "boolean"),
        shown=pd.array(shown, "str"),
        breakdown_gamma=breakdown_gamma(table["y1"], table["y0"], table["propensity"]),
    )
    return pd.concat([rows.assign(withheld=withheld), table.reindex(rows.index)], axis="columns")


def past_estimates(dataset: Dataset, model: SupportModel) -> pd.DataFrame:
    """`past_patients`, `advised`."""
    choices = model.card.choices
    return kept_with(dataset, f"past-{model.folder.name}", lambda: advised(past_patients(dataset, choices), model))


def current_estimates(bedside: Bedside, model: SupportModel) -> pd.DataFrame:
    """`current_patients`, `advised`. Those of ventilated patients change with bedside entries, so they are not kept."""
    choices = model.card.choices

    def compute() -> pd.DataFrame:
        return advised(current_patients(bedside, choices.setting), model)

    return compute() if choices.is_extension else kept_with(bedside.dataset, f"now-{model.folder.name}", compute)


def past_advice(dataset: Dataset, model: SupportModel) -> pd.DataFrame:
    """The patients of this build who have both an out-of-sample estimate and a known outcome."""
    rows = past_estimates(dataset, model)
    return rows[rows["withheld"].isna() & rows["outcome"].notna()].astype({"outcome": int, "abstained": bool})


def _withheld(rows: pd.DataFrame) -> pd.Series:
    outside = {reason: f"Outside the cohort: {text[0].lower()}{text[1:]}" for reason, text in EXCLUSIONS.items()}
    withheld = rows["exclusion_reason"].map(outside).astype("str")
    silent = ~(rows[list(map(age_of, _BREATHING))] <= _BREATHING_HOURS).any(axis="columns")
    return withheld.mask(withheld.isna() & silent, "Too little charted: no respiratory rate, SpO2 or gas in 24 h")
