"""What the model may say of each patient: an estimate and its reading, or why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd

from ..cohort.dataset import Dataset
from ..cohort.episodes import ventilated_at
from ..risk.entries import Entries
from ..risk.readiness import SILENT_HOURS, Row, Screen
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


def past_patients(dataset: Dataset, choices: Choices) -> pd.DataFrame:
    """Everyone who started support, with their `outcome` if it is known."""
    starts = stored_starts(dataset, choices.setting)
    return with_outcomes(starts, choices).assign(withheld=_withheld(starts))


@dataclass(frozen=True)
class Present:
    """The patients for whom the choice is still open. `screen` and `entries` bear only on ventilated ones."""

    dataset: Dataset
    screen: Screen
    entries: Entries

    def patients(self, setting: Setting) -> pd.DataFrame:
        """Those who may need support at the end of the data: in distress on plain oxygen, or else ventilated."""
        if setting == "after_extubation":
            return self.ventilated(self.dataset.end)
        rows = kept_with(self.dataset, "inpatients", lambda: inpatients(self.dataset))
        withheld, earlier = _withheld(rows), "Outside the cohort: had NIV or HFNC earlier in the stay"
        return rows.assign(withheld=withheld.mask(withheld.isna() & rows["earlier_support"], earlier))[
            in_distress(rows)
        ]

    def ventilated(self, time: datetime, stays: Sequence[int] | None = None) -> pd.DataFrame:
        """As if extubated at that time. Like the risk model, this one knows only patients who were judged ready."""
        moments = ventilated_at(self.dataset.records, [time], stays)
        known = self.dataset.stays[["hospitalization_id", "stay"]].merge(moments[["stay"]])
        entered = self.entries.findings(dict(zip(known["hospitalization_id"], known["stay"], strict=True)))
        rows = described(self.dataset, "after_extubation", moments[["stay", "time"]], entered)
        failures = [self.screen.failures(row) for row in rows.to_dict("records")]
        unready = pd.Series([f"Not ready: {', '.join(found)}" if found else None for found in failures], dtype="str")
        return rows.assign(withheld=_withheld(rows).fillna(unready))

    def estimates(self, model: SupportModel) -> pd.DataFrame:
        """`patients`, `advised`. Those of ventilated patients change with bedside entries, so they are not kept."""
        choices = model.card.choices

        def compute() -> pd.DataFrame:
            return advised(self.patients(choices.setting), model)

        return compute() if choices.is_extension else kept_with(self.dataset, f"now-{model.folder.name}", compute)


def advised(rows: pd.DataFrame, model: SupportModel) -> pd.DataFrame:
    """`rows` with the model's estimates, unless they are `withheld`. It knows nothing of contraindications.

    `advice` is the estimate's class: NIV, HFNC or indifferent. `shown` is what a clinician is told, which is
    `UNRELIABLE` unless the model did better than usual care on held-out patients, or `ABSTAINS`.
    """
    withheld, card = rows["withheld"], model.card
    if card.gate and len(rows):
        below = ~card.gate.admits(rows, card.choices.setting) & withheld.isna()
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


def model_choice(row: Row) -> Literal["NIV", "HFNC", "indifferent"] | None:
    """What the model alone puts to a clinician. It is None if it has no estimate, abstains or is unproven."""
    return row["shown"] if row.get("shown") in CLASSES.values() else None


def past_estimates(dataset: Dataset, model: SupportModel) -> pd.DataFrame:
    """`past_patients`, `advised`."""
    choices = model.card.choices
    return kept_with(dataset, f"past-{model.folder.name}", lambda: advised(past_patients(dataset, choices), model))


def past_advice(dataset: Dataset, model: SupportModel) -> pd.DataFrame:
    """The patients of this build who have both an out-of-sample estimate and a known outcome."""
    rows = past_estimates(dataset, model)
    return rows[rows["withheld"].isna() & rows["outcome"].notna()].astype({"outcome": int, "abstained": bool})


def _withheld(rows: pd.DataFrame) -> pd.Series:
    outside = {reason: f"Outside the cohort: {text[0].lower()}{text[1:]}" for reason, text in EXCLUSIONS.items()}
    withheld = rows["exclusion_reason"].map(outside).astype("str")
    silent = ~(rows[list(map(age_of, _BREATHING))] <= SILENT_HOURS).any(axis="columns")
    return withheld.mask(withheld.isna() & silent, f"Too little charted: no rate, SpO2 or gas in {SILENT_HOURS} h")
