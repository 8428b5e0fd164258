"""How well a risk ranks the patients who fail above those who do not. Any score will do: only its order matters."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .bootstrap import (
    MIN_PER_CLASS,
    SAMPLES,
    Weights,
    curve,
    difference,
    enough,
    estimate,
    ratio,
    tally,
    unweighted,
)
from .estimates import Curve, Estimate
from .inputs import Flags, Floats, binary, patients
from .proportions import wilson_limits

_PERCENTS = np.arange(101) / 100


class _Ranking:
    """The ranking statistics of one model, as functions of the patients' weights.

    The only thresholds that matter are the failures' risks, here called levels, from the highest down. Each patient
    falls in one of three cells of a level: a success above it, a success tied with it, or a failure at it. One last
    cell holds the successes below every level.
    """

    def __init__(self, failed: Flags, risk: Floats) -> None:
        self.n = len(failed)
        levels = np.unique(-risk[failed])
        level = np.searchsorted(levels, -risk)
        tied = np.searchsorted(levels, -risk, side="right") > level
        self._tally = tally(3 * level + tied + failed, 3 * len(levels) + 1)

    def _counts(self, weights: Weights) -> tuple[Floats, Floats, Floats, Floats]:
        """By level: failures at it, successes at it, successes at or above it. Then all successes."""
        cells = self._tally(weights)
        tied = cells[1::3]
        false_alarms = np.cumsum(cells[:-1:3] + tied, axis=0)
        return cells[2::3], tied, false_alarms, false_alarms[-1:].sum(axis=0) + cells[-1]

    def auroc(self, weights: Weights) -> Floats:
        failures, tied, false_alarms, successes = self._counts(weights)
        misranked = np.einsum("ls,ls->s", failures, false_alarms) - np.einsum("ls,ls->s", failures, tied) / 2
        pairs = failures.sum(axis=0) * successes
        return ratio(pairs - misranked, pairs)

    def auprc(self, weights: Weights) -> Floats:
        failures, _, false_alarms, successes = self._counts(weights)
        caught = failures.cumsum(axis=0)
        area = np.einsum("ls,ls->s", failures, caught / np.maximum(caught + false_alarms, 1))
        return np.where(successes > 0, ratio(area, failures.sum(axis=0)), np.nan)

    def reaching(self, weights: Weights, sensitivities: Floats) -> tuple[Floats, Floats]:
        """Failures caught and false alarms at the highest threshold that reaches each sensitivity."""
        failures, _, false_alarms, _ = self._counts(weights)
        caught = failures.cumsum(axis=0)
        level = np.array([np.searchsorted(reached, sensitivities) for reached in ratio(caught, caught[-1]).T]).T
        found = [np.take_along_axis(counts, level, axis=0) for counts in (caught, false_alarms)]
        return found[0], np.where(caught[-1] > 0, found[1], np.nan)

    def false_alarms_per_100(self, weights: Weights, sensitivity: float) -> Floats:
        return 100 * self.reaching(weights, np.array([sensitivity]))[1][0] / self.n

    def precisions(self, weights: Weights) -> Floats:
        caught, false_alarms = self.reaching(weights, _PERCENTS[1:])
        return ratio(caught, caught + false_alarms)

    def sensitivities(self, weights: Weights) -> Floats:
        failures, tied, false_alarms, successes = self._counts(weights)
        caught = failures.cumsum(axis=0)
        # Each level is a straight segment: upright where no success is tied with it, and slanted otherwise.
        x = ratio(np.stack([false_alarms - tied, false_alarms], axis=1).reshape(-1, len(successes)), successes)
        y = ratio(np.stack([caught - failures, caught], axis=1).reshape(x.shape), caught[-1])
        return np.array([np.interp(_PERCENTS, *corners, left=0) for corners in zip(x.T, y.T, strict=True)]).T


_Measure = Callable[[_Ranking, Weights], Floats]


def _value(measure: _Measure, outcome: ArrayLike, risk: ArrayLike) -> float:
    ranking = _Ranking(*patients(outcome, risk=risk))
    return measure(ranking, unweighted(ranking.n)).item()


def _informative_ranking(failed: Flags, risk: Floats) -> _Ranking | None:
    """None unless the two outcomes' risks overlap, without which every sample tells the same story."""
    if not enough(failed) or np.ptp(risk) == 0:
        return None
    separated = risk[failed].min() > risk[~failed].max() or risk[failed].max() < risk[~failed].min()
    return None if separated else _Ranking(failed, risk)


def _estimate(measure: _Measure, outcome: ArrayLike, risk: ArrayLike, samples: int, seed: int) -> Estimate | None:
    ranking = _informative_ranking(*patients(outcome, risk=risk))
    return None if ranking is None else estimate(partial(measure, ranking), ranking.n, samples, seed)


def _difference(
    measure: _Measure, outcome: ArrayLike, risk: ArrayLike, baseline: ArrayLike, samples: int, seed: int
) -> Estimate | None:
    failed, *risks = patients(outcome, risk=risk, baseline=baseline)
    if not enough(failed):
        return None
    first, second = (partial(measure, _Ranking(failed, scores)) for scores in risks)
    return estimate(difference(first, second), len(failed), samples, seed)


def _can_place_threshold(outcome: ArrayLike, sensitivity: float) -> bool:
    """Whether the true threshold is unlikely to lie below every failure seen, where no sample could reach it."""
    if not 0 < sensitivity <= 1:
        raise ValueError(f"sensitivity must be above 0 and at most 1, not {sensitivity}")
    return sensitivity ** int(binary(outcome, "outcome").sum()) <= 0.05


def auroc(outcome: ArrayLike, risk: ArrayLike) -> float:
    """The chance that a failure has a higher risk than a success, ties counting half. NaN without both outcomes."""
    return _value(_Ranking.auroc, outcome, risk)


def auroc_estimate(outcome: ArrayLike, risk: ArrayLike, *, samples: int = SAMPLES, seed: int = 0) -> Estimate | None:
    """AUROC with its interval. None with under 10 of either outcome, a constant risk or perfect separation."""
    return _estimate(_Ranking.auroc, outcome, risk, samples, seed)


def auroc_difference(
    outcome: ArrayLike, risk: ArrayLike, baseline: ArrayLike, *, samples: int = SAMPLES, seed: int = 0
) -> Estimate | None:
    """AUROC of `risk` minus that of `baseline` on the same patients. None if the two rank them alike."""
    return _difference(_Ranking.auroc, outcome, risk, baseline, samples, seed)


def auprc(outcome: ArrayLike, risk: ArrayLike) -> float:
    """Average precision: higher is better, and chance is the failure rate. NaN without both outcomes."""
    return _value(_Ranking.auprc, outcome, risk)


def auprc_estimate(outcome: ArrayLike, risk: ArrayLike, *, samples: int = SAMPLES, seed: int = 0) -> Estimate | None:
    """Average precision with its interval. None wherever `auroc_estimate` is."""
    return _estimate(_Ranking.auprc, outcome, risk, samples, seed)


def auprc_difference(
    outcome: ArrayLike, risk: ArrayLike, baseline: ArrayLike, *, samples: int = SAMPLES, seed: int = 0
) -> Estimate | None:
    """Average precision of `risk` minus that of `baseline` on the same patients."""
    return _difference(_Ranking.auprc, outcome, risk, baseline, samples, seed)


def false_alarms(
    outcome: ArrayLike, risk: ArrayLike, sensitivity: float, *, samples: int = SAMPLES, seed: int = 0
) -> Estimate | None:
    """False alarms per 100 patients at the highest threshold that reaches `sensitivity`. Lower is better.

    The threshold is found again in each sample, so the interval allows for not knowing it. None with too few failures
    to place it: under 14 at 80%, under 29 at 90%, and any number at 100%.
    """
    measure = partial(_Ranking.false_alarms_per_100, sensitivity=sensitivity)
    return _estimate(measure, outcome, risk, samples, seed) if _can_place_threshold(outcome, sensitivity) else None


def false_alarms_difference(
    outcome: ArrayLike,
    risk: ArrayLike,
    baseline: ArrayLike,
    sensitivity: float,
    *,
    samples: int = SAMPLES,
    seed: int = 0,
) -> Estimate | None:
    """False alarms per 100 under `risk` minus those under `baseline`: negative means that `risk` is better."""
    if not _can_place_threshold(outcome, sensitivity):
        return None
    measure = partial(_Ranking.false_alarms_per_100, sensitivity=sensitivity)
    return _difference(measure, outcome, risk, baseline, samples, seed)


def _widened(shares: Curve, denominator: int | Floats) -> Curve:
    """Where a share rests on few patients either way the samples barely differ, so its band is at least Wilson's."""
    few = np.minimum(shares.y, 1 - shares.y) * denominator < MIN_PER_CLASS
    low, high = wilson_limits(shares.y, denominator)
    return replace(
        shares,
        low=np.where(few, np.minimum(shares.low, low), shares.low),
        high=np.where(few, np.maximum(shares.high, high), shares.high),
    )


def roc_curve(outcome: ArrayLike, risk: ArrayLike, *, samples: int = SAMPLES, seed: int = 0) -> Curve | None:
    """Sensitivity at false-positive rates of 0, 0.01, ..., 1."""
    failed, scores = patients(outcome, risk=risk)
    ranking = _informative_ranking(failed, scores)
    if ranking is None:
        return None
    roc = _widened(curve(_PERCENTS.copy(), ranking.sensitivities, ranking.n, samples, seed), int(failed.sum()))
    roc.low[-1] = 1  # Flagging everybody is sure to catch every failure.
    return roc


def pr_curve(outcome: ArrayLike, risk: ArrayLike, *, samples: int = SAMPLES, seed: int = 0) -> Curve | None:
    """Precision at the highest threshold that reaches a recall of 0.01, 0.02, ..., 1."""
    ranking = _informative_ranking(*patients(outcome, risk=risk))
    if ranking is None:
        return None
    recalls = _PERCENTS[1:].copy()
    flagged = np.add(*ranking.reaching(unweighted(ranking.n), recalls))[:, 0]
    return _widened(curve(recalls, ranking.precisions, ranking.n, samples, seed), flagged)
