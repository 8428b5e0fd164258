"""What may be said of a patient at a moment: a risk, a score that only ranks, or why there is no number."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..cohort.criteria import Criteria
from ..cohort.dataset import Dataset
from ..cohort.features import features_under
from ..cohort.selection import included
from .design import bedside_matrix, topic_of
from .entries import Entries
from .model import RiskModel
from .published import MIN_KNOWN_SHARE, known_share, published_scorer
from .readiness import Row, Screen, outside_cohort, silence
from .reasons import UNRECORDED, Reason, reasons_for, warning_signs
from .training import MODEL_TITLES

Status = Literal["Ready", "Not ready", "Outside the cohort", "Too little charted"]
Band = Literal[
    "Higher than usual",
    "Possibly higher than usual",
    "About usual",
    "Possibly lower than usual",
    "Lower than usual",
    "Too little recorded to call it low",
]
PUBLISHED = "published"
_BAND_RATIO = 1.3


@dataclass(frozen=True)
class Assessment:
    """Exactly one of `risk`, `score` and `withheld` is set. `unchecked` names what the screen could not check."""

    row: Row
    status: Status
    withheld: str | None
    unchecked: list[str]
    risk: float | None = None
    low: float | None = None
    high: float | None = None
    usual: float | None = None
    score: float | None = None
    out_of_fold: bool = False
    effects: pd.Series = field(default_factory=pd.Series)

    @property
    def time(self) -> datetime:
        return self.row["time"].to_pydatetime()

    @property
    def number(self) -> float | None:
        return self.score if self.risk is None else self.risk

    @property
    def flags(self) -> list[str]:
        return warning_signs(self.row)

    @cached_property
    def breakdown(self) -> list[Reason]:
        """Adds up to the risk less the typical patient's, in percentage points, or to the score."""
        return [] if self.withheld else reasons_for(self.row, self.effects)

    @cached_property
    def band(self) -> Band | None:
        """A difference from the usual rate is stated plainly only if the interval leaves that rate out.

        A risk is not called lower on the strength of what is not recorded.
        """
        if self.risk is None or self.low is None or self.high is None or self.usual is None:
            return None
        if self.risk >= self.usual * _BAND_RATIO:
            return "Higher than usual" if self.low > self.usual else "Possibly higher than usual"
        unearned = max(-self.breakdown[-1].effect / 100, 0)
        if self.risk + unearned <= self.usual / _BAND_RATIO:
            return "Lower than usual" if self.high + unearned < self.usual else "Possibly lower than usual"
        return "About usual" if self.risk > self.usual / _BAND_RATIO else "Too little recorded to call it low"

    @property
    def reasons(self) -> list[Reason]:
        return [reason for reason in self.breakdown if reason.topic != UNRECORDED]

    @property
    def top_reason(self) -> Reason | None:
        """The largest in the direction that the patient differs from the typical one."""
        return next((reason for reason in self.reasons if reason.effect * self.effects.sum() > 0), None)


@dataclass(frozen=True)
class Bedside:
    """With no `model` the published one ranks patients. `model_note` says why, or what to beware of in a `version`.

    `model_damaged` is set when the site has a model that cannot be read.
    """

    dataset: Dataset
    criteria: Criteria
    model: RiskModel | None
    model_note: str | None
    screen: Screen
    entries: Entries
    version: int | None = None
    model_damaged: bool = False

    @property
    def model_name(self) -> str:
        return self.model.name if self.model else PUBLISHED

    @property
    def about_model(self) -> str:
        if self.model is None:
            return f"No probability is given: the model of Chaiken et al. ranks patients instead. {self.model_note}"
        auroc, version = self.model.auroc, f"Model version {self.version}. " if self.version else ""
        return (
            f"{version}{MODEL_TITLES[self.model.name]}: cross-validated AUROC {auroc.value:.2f} "
            f"(95% interval {auroc.low:.2f} to {auroc.high:.2f}, n = {auroc.n:,}). {self.model_note or ''}"
        ).strip()

    @property
    def columns(self) -> list[str]:
        return (self.model.final if self.model else published_scorer()).columns

    @cached_property
    def stays(self) -> pd.DataFrame:
        """Each ventilated stay with its roster entry, indexed by stay."""
        roster = self.dataset.records.read("roster").set_index("stay")
        return self.dataset.stays.set_index("stay").join(roster).copy()

    @cached_property
    def past_scores(self) -> np.ndarray:
        """Published scores at this site's past extubations, to rank a patient among."""
        matrix = bedside_matrix(included(self.dataset.stays, self.criteria))
        return published_scorer().score(matrix[known_share(matrix) >= MIN_KNOWN_SHARE])

    def assess(self, moments: pd.DataFrame) -> list[Assessment]:
        """One for each row of `stay, time, imv_start, episode`.

        A past extubation also gives `qualifying_hours`, its whole ventilation, since features stop a little earlier.
        """
        if moments.empty:
            return []
        moments = moments.reset_index(drop=True)
        people = self.stays.loc[
            moments["stay"], ["hospitalization_id", "patient_id", "age", "sex", "name", "mrn", "bed"]
        ]
        entries = self.entries.findings(dict(zip(people["hospitalization_id"], people.index, strict=True)))
        features = features_under(self.dataset.features(moments, entries), self.criteria)
        if "qualifying_hours" not in moments:
            moments = moments.assign(qualifying_hours=features["hours_ventilated"])
        table = pd.concat([moments, people.reset_index(drop=True), features], axis="columns")
        screened = [self._screened(row) for row in table.to_dict("records")]
        ready = [index for index, assessment in enumerate(screened) if assessment.withheld is None]
        if ready:
            numbered = self._risks if self.model else self._scores
            for index, numbers in zip(ready, numbered(table.iloc[ready]), strict=True):
                screened[index] = replace(screened[index], **numbers)
        return screened

    def _screened(self, row: Row) -> Assessment:
        outside, failures = outside_cohort(row, self.criteria), self.screen.failures(row)
        grounds: dict[Status, str | None] = {
            "Too little charted": silence(row),
            "Not ready": f"Not ready: {', '.join(failures)}" if failures else None,
            "Outside the cohort": f"Outside the cohort: {', '.join(outside)}" if outside else None,
        }
        status: Status = next((status for status, text in grounds.items() if text), "Ready")
        return Assessment(row, status, "; ".join(filter(None, grounds.values())) or None, self.screen.unknowns(row))

    def _risks(self, table: pd.DataFrame) -> list[dict[str, Any]]:
        assert self.model is not None
        prediction, usual = self.model.predict(table), self.model.failure_rate.value
        # Each patient's log-odds are scaled by one factor, so that the points add up and keep their order.
        total = prediction.shap.sum(axis="columns").to_numpy()
        scale = 100 * (prediction.risk - self.model.typical_risk) / np.where(total == 0, 1, total)
        points = _by_topic(prediction.shap.mul(scale, axis="index"))
        return [
            {
                "risk": risk,
                "low": prediction.low[index],
                "high": prediction.high[index],
                "usual": usual,
                "out_of_fold": bool(prediction.out_of_fold[index]),
                "effects": points.iloc[index],
            }
            for index, risk in enumerate(prediction.risk)
        ]

    def _scores(self, table: pd.DataFrame) -> list[dict[str, Any]]:
        matrix, scorer = bedside_matrix(table), published_scorer()
        effects = _by_topic(pd.DataFrame(scorer.shap_values(matrix), columns=scorer.columns))
        return [
            {"score": effects.iloc[index].sum(), "effects": effects.iloc[index]}
            if share >= MIN_KNOWN_SHARE
            else {
                "status": "Too little charted",
                "withheld": f"Too little charted: the known inputs hold {int(share * 100)}% of the published model's "
                "weight, and half is needed",
            }
            for index, share in enumerate(known_share(matrix))
        ]


def _by_topic(values: pd.DataFrame) -> pd.DataFrame:
    return values.T.groupby(topic_of).sum().T
