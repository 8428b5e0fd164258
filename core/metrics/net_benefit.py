"""Decision curves (Vickers and Elkin, 2006).

Net benefit is the failures caught per patient, less the false alarms weighed at the odds of the threshold. Higher is
better, and a model is of use only where it beats both treating all and treating none.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .bootstrap import SAMPLES, Statistic, at_or_above, curve, difference, enough
from .estimates import Curve
from .inputs import Flags, Floats, check_probabilities, numbers, patients

_THRESHOLDS = tuple(percent / 100 for percent in range(1, 61))


@dataclass(frozen=True)
class DecisionCurve:
    model: Curve
    treat_all: Curve
    treat_none: Curve


def _checked_thresholds(thresholds: ArrayLike) -> Floats:
    cuts = numbers(thresholds, "thresholds")
    if ((cuts < 0) | (cuts >= 1)).any():
        raise ValueError("thresholds must be at least 0 and below 1")
    return cuts.copy()


def _net_benefit(failed: Flags, risk: Floats, cuts: Floats) -> Statistic:
    check_probabilities(risk, "risk")
    caught, false_alarms = at_or_above(risk, cuts, failed), at_or_above(risk, cuts, ~failed)
    odds = (cuts / (1 - cuts))[:, None]
    return lambda weights: (caught(weights) - odds * false_alarms(weights)) / len(failed)


def decision_curve(
    outcome: ArrayLike, risk: ArrayLike, thresholds: ArrayLike = _THRESHOLDS, *, samples: int = SAMPLES, seed: int = 0
) -> DecisionCurve | None:
    """Net benefit of treating at or above each threshold. None with under 10 of either outcome."""
    failed, probability = patients(outcome, risk=risk)
    cuts, n = _checked_thresholds(thresholds), len(failed)
    policies = [_net_benefit(failed, scores, cuts) for scores in (probability, np.ones(n))]
    if not enough(failed):
        return None
    model, treat_all = (curve(cuts, policy, n, samples, seed) for policy in policies)
    nothing = np.zeros(len(cuts))
    return DecisionCurve(model, treat_all, Curve(cuts, nothing, nothing, nothing, n))


def net_benefit_difference(
    outcome: ArrayLike,
    risk: ArrayLike,
    baseline: ArrayLike,
    thresholds: ArrayLike = _THRESHOLDS,
    *,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Curve | None:
    """Net benefit under `risk` minus that under `baseline`, with a paired band."""
    failed, *risks = patients(outcome, risk=risk, baseline=baseline)
    cuts = _checked_thresholds(thresholds)
    gain = difference(*(_net_benefit(failed, scores, cuts) for scores in risks))
    return curve(cuts, gain, len(failed), samples, seed) if enough(failed) else None
