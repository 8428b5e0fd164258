"""The patients in either arm whose outcome is known, and who is left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from pydantic import AliasChoices, BaseModel, Field

from ..cohort.dataset import Dataset
from ..cohort.review.outcomes import BY_REVIEW
from ..cohort.selection import Exclusion, Flow
from ..models.super_learner import SuperLearner, deal_folds, fit_super_learner
from ..storage.cache import cached_table
from .covariates import COMORBIDITIES, TABLE_1, age_of, covariates_in
from .criteria import FREE_DAYS, Comparison, Setting, SupportCriteria
from .evidence import Study, shortfall
from .evidence.study import MIN_EVENTS, MIN_PER_ARM
from .free_days import ventilator_free_days
from .patients import EXCLUSIONS_OF, started

BELOW_GATE = "below_gate"
_GATE_FOLDS = 5


def about_absent(absent: Sequence[str]) -> list[str]:
    """Name a cohort's `absent` inputs in one sentence, or in none if it lacks nothing."""
    return [f"Lu et al. also used these inputs, which none of these patients has: {', '.join(absent)}."] * bool(absent)


class FlowByMode(Flow, frozen=True):
    """A flow that also counts the included stays in each arm. For days, `events` are the stays that lost any."""

    treated: int = Field(validation_alias=AliasChoices("treated", "niv"))
    control: int = Field(validation_alias=AliasChoices("control", "hfnc"))

    def format_arms(self, choices: SupportCriteria) -> str:
        """Say how many were in each arm, such as "12 on NIV and 30 on HFNC"."""
        return f"{self.treated:,} on {choices.arms.treated} and {self.control:,} on {choices.arms.control}"


class Gate(BaseModel):
    """Lets in a patient whose predicted risk of intubation reaches the threshold.

    The stays that it learnt from keep the answer that they were `given` out of fold.
    """

    model: SuperLearner
    threshold: float
    given: dict[str, bool]

    def admits(self, rows: pd.DataFrame, setting: Setting) -> np.ndarray:
        passes = self.model.predict(rows[list(covariates_in(setting))]) >= self.threshold
        return np.array([self.given.get(*pair) for pair in zip(_keys(rows), passes, strict=True)], bool)


@dataclass(frozen=True)
class SupportCohort:
    """`starts` has every stay that came to the choice, with its `outcome` and any `exclusion_reason`."""

    choices: SupportCriteria
    starts: pd.DataFrame = field(repr=False)
    gate: Gate | None
    why_notes_unfit: str | None = None

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.starts[self.starts["exclusion_reason"].isna()]

    @cached_property
    def study(self) -> Study:
        return _study(self.rows, self.choices)

    @cached_property
    def flow(self) -> FlowByMode:
        texts = EXCLUSIONS_OF[self.choices.comparison] | {
            "unknown_outcome": "Outcome unknown",
            BELOW_GATE: f"Not among the {self.choices.risk_share:.0%} likeliest to be intubated",
        }
        counts, given = self.starts["exclusion_reason"].value_counts(), self.rows["given"]
        arms, outcome = self.choices.arms, self.rows["outcome"]
        if BY_REVIEW not in counts:
            del texts[BY_REVIEW]
        return FlowByMode(
            started=len(self.starts),
            exclusions=[Exclusion(reason=name, text=text, stays=counts.get(name, 0)) for name, text in texts.items()],
            treated=(given == arms.treated).sum(),
            control=(given == arms.control).sum(),
            events=(outcome < FREE_DAYS if self.choices.in_days else outcome).sum(),
        )

    @cached_property
    def absent(self) -> list[str]:
        """Table 1's features that the export supplies for nobody who started support."""
        if self.starts.empty:
            return []
        labels = (
            f"All {len(COMORBIDITIES)} comorbidities" if covariate.kind == "condition" else covariate.label
            for name, covariate in TABLE_1.items()
            if not (self.starts[name] == 1 if covariate.kind == "drug" else self.starts[name].notna()).any()
        )
        return list(dict.fromkeys(labels))

    @property
    def too_few(self) -> str | None:
        """Why no model can be trained, if there are too few patients or too few of their notes were read."""
        if shortfall(self.study) is None:
            return self.why_notes_unfit
        flow, choices = self.flow, self.choices
        event = f"under {FREE_DAYS} free days" if choices.in_days else "the outcome"
        needed = f"with {event}" if choices.in_days else f"both with and without {event}"
        return (
            f"Too few patients to compare the {choices.arms.noun}s: {flow.format_arms(choices)}, {flow.events:,} "
            f"with {event}. A model needs {MIN_PER_ARM} on each, and {MIN_EVENTS} {needed}."
        )


def support_cohort(dataset: Dataset, choices: SupportCriteria, gate: Gate | None = None) -> SupportCohort:
    """A gate is fitted to this cohort if the choices ask for one, unless a trained model's `gate` is given."""
    starts = with_outcomes(stored_starts(dataset, choices.setting, choices.comparison), choices)
    eligible = starts[starts["exclusion_reason"].isna()]
    if gate is None and choices.risk_share < 1 and not shortfall(_study(eligible, choices)):
        gate = _fit_gate(eligible, choices)
    if gate:
        starts.loc[eligible.index[~gate.admits(eligible, choices.setting)], "exclusion_reason"] = BELOW_GATE
    return SupportCohort(choices, starts, gate, dataset.manifest.why_notes_unfit if choices.is_extension else None)


def with_outcomes(starts: pd.DataFrame, choices: SupportCriteria) -> pd.DataFrame:
    """Adds `imv`, `imv_or_death`, `ventilator_free_days` and the chosen `outcome`, each missing if it is not known.

    A window that outlasts the data is unknown even if the event has come, or failures would be overcounted.
    """
    outcomes = {"ventilator_free_days": ventilator_free_days(starts)}
    for name, hours in (
        ("imv", starts["hours_to_imv"]),
        ("imv_or_death", np.fmin(starts["hours_to_imv"], starts["hours_to_death"])),
    ):
        happened = hours <= choices.window_hours
        lost = (starts["hours_to_transfer"] <= choices.window_hours) & ~(hours <= starts["hours_to_transfer"])
        outcomes[name] = happened.astype(float).mask(lost | (starts["hours_to_data_end"] < choices.window_hours))
    starts = pd.concat([starts, pd.DataFrame(outcomes)], axis="columns")
    outcome, reason = starts[choices.outcome], starts["exclusion_reason"]
    return starts.assign(
        outcome=outcome, exclusion_reason=reason.mask(reason.isna() & outcome.isna(), "unknown_outcome")
    )


def stored_starts(dataset: Dataset, setting: Setting, comparison: Comparison = "modes") -> pd.DataFrame:
    def of(part: Dataset) -> pd.DataFrame:
        path = part.folder / "estimates" / f"starts-{setting}-{comparison}.parquet"
        return cached_table(path, lambda: started(part, setting, part.end, comparison=comparison))

    return dataset.by_part(of)


def inputs_of(rows: pd.DataFrame, setting: Setting) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The covariates, and the hours since each measured one was taken."""
    covariates = covariates_in(setting)
    measured = [name for name, covariate in covariates.items() if covariate.kind == "measured"]
    values = rows[list(covariates)].astype(float)
    ages = rows[list(map(age_of, measured))].astype(float).set_axis(measured, axis="columns")
    return values, ages.where(values[measured].notna())


def _study(rows: pd.DataFrame, choices: SupportCriteria) -> Study:
    covariates, ages = inputs_of(rows, choices.setting)
    recorded = covariates.columns[covariates.notna().any()]
    return Study(
        covariates[recorded],
        (rows["given"] == choices.arms.treated).to_numpy(bool),
        rows["outcome"],
        groups=rows["patient_id"],
        ages=ages[ages.columns.intersection(recorded)],
        hospitals=rows["hospital"],
        other_outcomes=rows[["imv", "death_or_hospice"]],
        higher_is_better=choices.in_days,
        arms=choices.arms,
        least_effect=choices.scale.delta,
    )


def _fit_gate(rows: pd.DataFrame, choices: SupportCriteria) -> Gate:
    """Each patient is let in or not by a model that never saw them, so their own outcome has no say."""
    table, imv = rows[list(covariates_in(choices.setting))].astype(float), rows["imv"].to_numpy()
    groups, known = pd.factorize(rows["patient_id"])[0], ~np.isnan(imv)
    folds, risk = deal_folds(imv == 1, groups, _GATE_FOLDS, 0), np.zeros(len(rows))

    def fit(learnt: np.ndarray) -> SuperLearner:
        return fit_super_learner(table[learnt], imv[learnt], groups[learnt], 0)

    for fold in range(_GATE_FOLDS):
        risk[folds == fold] = fit(known & (folds != fold)).predict(table[folds == fold])
    threshold = float(np.quantile(risk, 1 - choices.risk_share))
    given = dict(zip(_keys(rows), (risk >= threshold).tolist(), strict=True))
    return Gate(model=fit(known), threshold=threshold, given=given)


def _keys(rows: pd.DataFrame) -> list[str]:
    """Another hospital may use the same ids, but hardly at the same times."""
    return [f"{name} {time}" for name, time in zip(rows["hospitalization_id"], rows["time"], strict=True)]
