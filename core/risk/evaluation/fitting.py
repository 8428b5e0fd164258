"""Each model fitted to training patients. Nothing here reads a test patient's outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...models import FOLDS
from ...models.logistic import C_GRID, grid_for, tune_logistic
from ...models.scorers import probability
from ...models.tuning import Tuned
from ...records.split import SEED
from ..checklist import HIGH_RISK_ITEMS, checklist_answers
from ..cohort import Cohort, TooLittleError
from ..design import learnable
from ..families import MODEL_FAMILIES
from ..published import published_scorer
from ..training import MIN_FAILURES, MODEL_TITLES, TrainingResult
from .catalogue import BOOSTING_ROWS, RSBI_LIMIT, Model


@dataclass(frozen=True)
class Fit:
    """`held_out` comes, for every patient, from a model that never saw them. `in_sample` is the final model's.

    `learnt` marks the rows that the final model learnt from, and values at or above `threshold` are flagged.
    `chosen` names the candidate that became the default model.
    """

    held_out: np.ndarray
    in_sample: np.ndarray
    learnt: np.ndarray
    threshold: float
    setting: str
    hazard_shares: np.ndarray | None = None
    chosen: str = ""


def fit_model(model: Model, cohort: Cohort) -> Fit:
    """Any but the default model."""
    if not model.is_probability:
        return _fixed_rule(model, cohort)
    if model.needs_notes:
        cohort.require_notes()
    rows = cohort.train & cohort.among(model.among_noted)
    cohort.require_learnable(rows)
    matrix = cohort.matrix[model.columns]
    estimator = MODEL_FAMILIES[model.family].create()
    if "hours" in estimator.get_params():
        return _SURVIVAL_PLANS.get(model.family, _survival)(estimator.set_params(hours=cohort.hours), matrix, cohort)
    tuned = estimator.fit(matrix[rows], cohort.failed[rows], cohort.folds[rows]).tuned_
    in_sample = tuned.risk(matrix)
    held_out = in_sample.copy()
    for fold, member in enumerate(tuned.members):
        held = cohort.train & (cohort.folds == fold)
        held_out[held] = probability(member.score(matrix[held]) + tuned.final.intercept)
    return Fit(held_out, in_sample, rows, cohort.failed[rows].mean(), tuned.settings[tuned.best])


def fit_default(training: TrainingResult, cohort: Cohort) -> Fit:
    if (model := training.model) is None:
        needs = f"It needs at least {MIN_FAILURES} failures and as many successes to learn from."
        raise TooLittleError(needs if training.too_few else training.why_not)
    chosen = MODEL_TITLES[model.name]
    if not cohort.has_notes:
        chosen = chosen.replace(", medication and notes", " and medication").replace(" and notes", "")
    return Fit(
        held_out=model.risk(cohort.table),
        in_sample=model.risk(cohort.table, out_of_fold=False),
        learnt=cohort.train,
        threshold=model.failure_rate.value,
        setting=f"{chosen} ({model.setting}), recalibrated",
        hazard_shares=np.interp(cohort.hours, model.failure_hours, model.failure_hazard),
        chosen=chosen,
    )


def logistic_on(matrix: pd.DataFrame, cohort: Cohort, rows: np.ndarray) -> Tuned:
    """Tune logistic regression on the marked `rows`."""
    cohort.require_learnable(rows)
    return tune_logistic(matrix[rows], cohort.failed[rows], cohort.folds[rows], grid_for(matrix))


def sample_of(rows: np.ndarray, size: int) -> np.ndarray:
    """At most `size` of the marked rows, the same ones each time."""
    chosen = np.zeros_like(rows)
    chosen[np.random.default_rng(SEED).permutation(np.flatnonzero(rows))[:size]] = True
    return chosen


def _fixed_rule(model: Model, cohort: Cohort) -> Fit:
    if model.family == "checklist":
        met = (checklist_answers(cohort.table) == 1).sum(axis="columns").to_numpy(float)
        return Fit(met, met, cohort.train, HIGH_RISK_ITEMS, "Items that the records show to be met")
    if model.family == "rsbi":
        measured = cohort.table["rsbi"]
        if not learnable(cohort.table[cohort.train], ["rsbi"]):
            raise TooLittleError("Too few patients have a rate and a tidal volume charted on spontaneous breathing.")
        rsbi = measured.fillna(measured[cohort.train].median()).to_numpy(float)
        return Fit(rsbi, rsbi, cohort.train, RSBI_LIMIT, "Not fitted. A missing RSBI takes the training median")
    score = published_scorer().score(cohort.matrix)
    average = score[cohort.train].mean() if cohort.train.any() else 0
    return Fit(score, score, cohort.train, average, "As published")


def _cox(estimator: Any, matrix: pd.DataFrame, cohort: Cohort) -> Fit:
    """The two losses are on one scale, so the logistic model's penalty serves, and saves fifty slow fits."""
    penalty = 1 / C_GRID[logistic_on(matrix, cohort, cohort.train).best]
    setting = f"Ridge penalty {penalty:,.0f}, the logistic model's"
    return _survival(estimator.set_params(penalty=penalty), matrix, cohort, setting)


def _survival_boosting(estimator: Any, matrix: pd.DataFrame, cohort: Cohort) -> Fit:
    """It is slow, so it learns from a sample, and training patients are scored in two folds, not eight."""
    setting = f"Untuned, on at most {BOOSTING_ROWS:,} training patients"
    return _survival(estimator, matrix, cohort, setting, most_rows=BOOSTING_ROWS, fold_count=2)


def _survival(
    estimator: Any,
    matrix: pd.DataFrame,
    cohort: Cohort,
    setting: str = "Untuned",
    most_rows: int | None = None,
    fold_count: int = FOLDS,
) -> Fit:
    """Patients are censored at discharge."""
    rows = cohort.train if most_rows is None else sample_of(cohort.train, most_rows)
    folds, follow_up = cohort.folds // (FOLDS // fold_count), cohort.table["follow_up_hours"].to_numpy(float)
    learners = {fold: rows & (folds != fold) for fold in np.unique(folds[cohort.train])}
    if not all(min(cohort.outcomes(learn)) for learn in learners.values()):
        raise TooLittleError("Too few failures are left to learn from once a fold is held out.")

    def risk(learn: np.ndarray, scored: pd.DataFrame) -> np.ndarray:
        return estimator.fit(matrix[learn], cohort.failed[learn], follow_up[learn]).predict_proba(scored)[:, 1]

    in_sample = risk(rows, matrix)
    held_out, hazard_shares = in_sample.copy(), estimator.hazard_ / estimator.hazard_[-1]
    for fold, learn in learners.items():
        held = cohort.train & (folds == fold)
        held_out[held] = risk(learn, matrix[held])
    return Fit(held_out, in_sample, rows, cohort.failed[cohort.train].mean(), setting, hazard_shares)


_SURVIVAL_PLANS: dict[str, Callable[[Any, pd.DataFrame, Cohort], Fit]] = {"cox": _cox, "gbs": _survival_boosting}
