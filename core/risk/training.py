"""Choosing and calibrating the default model, on training patients alone.

The survival models, and boosting on the smaller sets of inputs, are no candidates, because cross-validating them would
slow every build several times over. Whether a cough needed suction is no input, because its direction is unknown.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ..cohort.criteria import Criteria
from ..cohort.dataset import Dataset
from ..cohort.definitions import EXTENDED, Definitions
from ..cohort.selection import flow, included
from ..metrics import auroc_estimate, proportion
from ..models import FOLDS
from ..models.logistic import fit_logistic
from ..models.scorers import LinearScorer, probability
from ..models.tuning import FoldScores, Tuned
from ..records.quality import FLOWSHEETS
from ..storage.cache import cached_record
from ..storage.jobs import OnStep, quietly
from ..storage.workspace import digest
from .constraints import DIRECTIONS
from .design import bedside_columns, bedside_matrix, constraints_on, leaking, learnable, value_ranges
from .families import MODEL_FAMILIES
from .model import CalibratedModel
from .published import constrained_published_scorer, published_weights

MIN_FAILURES = 50
PREFERRED = "lr_bmn"
MODEL_TITLES = {
    "lr_bmn": "Logistic regression on records, medication and notes",
    "lr_bn": "Logistic regression on records and notes",
    "lr_bm": "Logistic regression on records and medication",
    "lr_b": "Logistic regression on records",
    "gb_bmn": "Gradient boosting on records, medication and notes",
    "published_refit": "The published score, refitted to this site",
}
_CURVE_POINTS = 85
_NONE = Definitions()


class TrainingResult(BaseModel):
    """A model, or why no probability was earned."""

    model: CalibratedModel | None = None
    why_not: str | None = None
    too_few: bool = False


def model_title(name: str, sources: Collection[str]) -> str:
    """Give the title of the model `name`, which says "findings" for "notes" if its `sources` include flowsheets."""
    return MODEL_TITLES[name].replace("notes", "findings") if FLOWSHEETS in sources else MODEL_TITLES[name]


def stored_training(dataset: Dataset, criteria: Criteria, on_step: OnStep = quietly) -> TrainingResult:
    """Run `train_default` once for a build and criteria. It gives no model if most of the build's notes are unread."""
    if why := dataset.manifest.why_notes_unfit:
        return TrainingResult(why_not=why)
    path = dataset.folder / "models" / f"{digest(criteria.model_dump_json())}.json"
    if not path.exists():
        on_step("Training the model", 0, 0)
    train = partial(train_default, dataset.stays, criteria, dataset.manifest.definitions)
    return cached_record(path, TrainingResult.model_validate_json, train, exclusive=True)


def train_default(stays: pd.DataFrame, criteria: Criteria, definitions: Definitions = _NONE) -> TrainingResult:
    """Train the default model on the training patients among `stays` who meet the `criteria`.

    `definitions` are those of the site's own predictors in `stays`, which are candidates too.
    """
    training = train_on(included(stays, criteria, "train"), criteria.window_hours, definitions)
    if training.too_few and (why := flow(stays, criteria).why_empty()):
        return TrainingResult(why_not=why, too_few=True)
    return training


def train_on(cohort: pd.DataFrame, window_hours: float | None, definitions: Definitions = _NONE) -> TrainingResult:
    """Tune every candidate on `cohort`, choose one and calibrate it.

    A probability is earned with 50 failures to learn from, and a cross-validated AUROC clear of 0.5.

    Args:
        cohort: The patients to learn from, with their features, `patient_id`, `fold` and `failed`.
        window_hours: How long the failure curve runs, which needs `hours_to_failure`. None gives no curve.
        definitions: Those of the site's own predictors in `cohort`. One that gives the outcome away is left out.
    """
    outcome, folds = cohort["failed"].to_numpy(), cohort["fold"].to_numpy()
    failures = int(outcome.sum())
    if min(failures, len(outcome) - failures) < MIN_FAILURES:
        return TrainingResult(
            why_not=f"A probability needs at least {MIN_FAILURES} failures and {MIN_FAILURES} successes to learn "
            f"from. Of the {len(outcome):,} training patients, {failures:,} failed.",
            too_few=True,
        )
    definitions = definitions.only({*definitions.names} - {*leaking(cohort, definitions.inputs(), outcome)})
    candidates = _candidates(bedside_matrix(cohort, definitions.inputs()), outcome, folds, definitions)
    validations = {name: tuned.validation for name, tuned in candidates.items()}
    auroc = auroc_estimate(outcome, _scores_of_choosing(candidates, folds))
    name = _choose(validations)
    tuned = candidates[name]
    line = fit_logistic(pd.DataFrame({"score": tuned.out_of_fold_score}), outcome, c=1e6)
    slope = line.weights[0]
    failure_rate = proportion(failures, len(outcome))
    if auroc is None or failure_rate is None or auroc.low <= 0.5 or slope <= 0:
        measured = "" if auroc is None else f" {auroc.value:.2f} (95% interval {auroc.low:.2f} to {auroc.high:.2f})"
        return TrainingResult(why_not=f"No model is clearly better than chance here: cross-validated AUROC{measured}.")
    intercept = line.intercept - slope * line.means[0]
    risk = probability(intercept + slope * tuned.out_of_fold_score)
    hours, hazard = ([], []) if window_hours is None else hazard_shares(cohort, window_hours)
    return TrainingResult(
        model=CalibratedModel(
            name=name,
            setting=tuned.settings[tuned.best],
            candidates={name: each.aurocs[:, each.best].mean() for name, each in validations.items()},
            auroc=auroc,
            failure_rate=failure_rate,
            failures=failures,
            intercept=intercept,
            slope=slope,
            calibration_covariance=_calibration_covariance(tuned.out_of_fold_score, risk).tolist(),
            weight_covariance=None if tuned.covariance is None else (slope**2 * tuned.covariance).tolist(),
            final=tuned.final,
            members=tuned.members,
            patients=frozenset(cohort["patient_id"]),
            failure_hours=hours,
            failure_hazard=hazard,
            ranges=value_ranges(cohort, tuned.final.columns, definitions.all_predictors()),
            definitions=definitions.only(tuned.final.columns),
        )
    )


def default_logistic(columns: list[str], own: Definitions) -> Any:
    """Make the default's `BayesianLogisticClassifier` for these `columns`, some of which may be the site's `own`."""
    names = own.names
    trials = np.array([2 if name in names else int(name in EXTENDED) for name in columns])
    expected = (trials == 1) & np.isin(columns, list(DIRECTIONS))
    prior = {"constraints": constraints_on(columns, own.all_predictors()), "published": published_weights(columns)}
    return MODEL_FAMILIES["bayesian"].create(**prior, trials=trials, expected=expected)


def constrained_logistic(
    matrix: pd.DataFrame, columns: list[str], outcome: np.ndarray, folds: np.ndarray, own: Definitions
) -> Tuned:
    """Tune the default's logistic regression on these `columns` of a `bedside_matrix`.

    The paper's predictors are always used. The extended ones, and then the site's `own`, are on trial within each fold,
    where those that `assets/constraints.toml` lists are expected to matter. One that no fold keeps is left out.
    """
    estimator = default_logistic(columns, own)
    tuned: Tuned = estimator.fit(matrix[columns], outcome, folds).tuned_
    scorers = [scorer for scorer in (tuned.final, *tuned.members) if isinstance(scorer, LinearScorer)]
    kept = (estimator.trials == 0) | np.any([scorer.weights for scorer in scorers], axis=0)
    final, *members = (scorer.only(kept) for scorer in scorers)
    covariance = None if tuned.covariance is None else tuned.covariance[np.ix_(kept, kept)]
    return replace(tuned, final=final, members=list(members), covariance=covariance)


def _candidates(
    matrix: pd.DataFrame, outcome: np.ndarray, folds: np.ndarray, own: Definitions = _NONE
) -> dict[str, Tuned]:
    """Every one obeys the constraints, and so does its recalibration, whose slope must be positive."""

    def tuned(family: str, columns: list[str], **parameters: object) -> Tuned:
        return MODEL_FAMILIES[family].create(**parameters).fit(matrix[columns], outcome, folds).tuned_

    every = bedside_columns("bmn") + learnable(matrix, [*EXTENDED, *own.inputs()])
    candidates = {PREFERRED: constrained_logistic(matrix, every, outcome, folds, own)}
    for groups in ("bn", "bm", "b"):
        candidates[f"lr_{groups}"] = constrained_logistic(matrix, bedside_columns(groups), outcome, folds, own)
    published = constrained_published_scorer()
    candidates["published_refit"] = tuned("published_refit", published.columns, scorer=published)
    candidates["gb_bmn"] = tuned("gb", every, constraints=constraints_on(every, own.all_predictors()))
    return candidates


def _choose(validations: dict[str, FoldScores]) -> str:
    """The best candidate by AUROC, each at its best setting.

    The full logistic model answers to every bedside finding, so another must beat it by two standard errors: of five
    rivals, one often gains a single one by luck.
    """
    aurocs = {name: each.aurocs[:, each.best] for name, each in validations.items()}
    gains = {name: by_fold - aurocs[PREFERRED] for name, by_fold in aurocs.items()}
    clear = [name for name, gain in gains.items() if gain.mean() > 2 * gain.std(ddof=1) / np.sqrt(len(gain))]
    return max(clear, key=lambda name: gains[name].mean(), default=PREFERRED)


def _scores_of_choosing(candidates: dict[str, Tuned], folds: np.ndarray) -> np.ndarray:
    """Each fold scored by the candidate that the other folds choose. The winner's own AUROC would flatter it."""
    scores = np.zeros(len(folds))
    for fold in range(FOLDS):
        others = {name: tuned.validation.without(fold) for name, tuned in candidates.items()}
        name = _choose(others)
        column = candidates[name].scores[:, others[name].best]
        scores[folds == fold] = ((column - column.mean()) / (column.std() or 1))[folds == fold]
    return scores


def _calibration_covariance(score: np.ndarray, risk: np.ndarray) -> np.ndarray:
    """Of the intercept and the slope: the inverse of their Fisher information."""
    line = np.column_stack([np.ones(len(score)), score])
    return np.linalg.pinv((line.T * risk * (1 - risk)) @ line, hermitian=True)


def hazard_shares(cohort: pd.DataFrame, window_hours: float) -> tuple[list[float], list[float]]:
    """Give hours across the window, and the share of the `cohort`'s cumulative hazard that had passed by each.

    Every included patient is followed to the window's end, so nobody is censored before it.
    """
    hours = np.linspace(0, window_hours, _CURVE_POINTS)
    hazard = -np.log1p(-(cohort["hours_to_failure"].to_numpy()[:, None] <= hours).mean(axis=0))
    return hours.tolist(), (hazard / hazard[-1]).tolist()
