"""A fitted model judged on the test patients."""

import numpy as np

from ...metrics import Estimate, auroc_estimate, concordance_estimate
from ..cohort import Cohort
from .catalogue import Model
from .fitting import Fit
from .performance import Performance, Record, performance

_RISK_GROUPS = ("Lowest third", "Middle third", "Highest third")


class RiskGroup(Record):
    """By each of the cohort's hours: how many had failed, and the share that the model expected to."""

    name: str
    patients: int
    failures: list[int]
    predicted: list[float]


class Timing(Record):
    hours: list[float]
    groups: list[RiskGroup]
    concordance: Estimate | None


class ModelEvaluation(Record):
    """`training_auroc` is in-sample, to show overfitting. Every other figure is of the test patients.

    `chosen` names the candidate that became the default model. Older results lack it.
    """

    title: str
    setting: str
    training_auroc: Estimate | None
    test: Performance
    timing: Timing | None = None
    chosen: str = ""


def judge(model: Model, fit: Fit, cohort: Cohort) -> ModelEvaluation:
    rows = cohort.test & cohort.among(model.among_noted)
    return ModelEvaluation(
        title=model.title(cohort.has_notes),
        setting=fit.setting,
        chosen=fit.chosen,
        training_auroc=auroc_estimate(cohort.failed[fit.learnt], fit.in_sample[fit.learnt]),
        test=performance(cohort.failed[rows], fit.held_out[rows], fit.threshold, model.is_probability),
        timing=None if fit.hazard_shares is None else _timing(fit.held_out, fit.hazard_shares, cohort),
    )


def _timing(risk: np.ndarray, hazard_shares: np.ndarray, cohort: Cohort) -> Timing:
    """Thirds are cut on training patients. Every outcome is known to the window's end, so failures are just counted."""
    third = np.searchsorted(np.quantile(risk[cohort.train], [1 / 3, 2 / 3]), risk)
    failed_at = cohort.table["hours_to_failure"].to_numpy(float)
    groups = [
        RiskGroup(
            name=name,
            patients=rows.sum(),
            failures=(failed_at[rows, None] <= cohort.hours).sum(axis=0).tolist(),
            predicted=(1 - (1 - risk[rows, None]) ** hazard_shares).mean(axis=0).round(3).tolist(),
        )
        for index, name in enumerate(_RISK_GROUPS)
        if (rows := cohort.test & (third == index)).any()
    ]
    test, follow_up = cohort.test, cohort.table["follow_up_hours"].to_numpy(float)
    concordance = concordance_estimate(cohort.failed[test], follow_up[test], risk[test])
    return Timing(hours=cohort.hours.tolist(), groups=groups, concordance=concordance)
