"""What happens when patients whose risk is at or above a threshold are flagged."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .bootstrap import MIN_PER_CLASS, SAMPLES, Weights, as_estimate, enough, ratio, resample, tally
from .estimates import Estimate
from .inputs import Flags, Floats, Indices, patients
from .proportions import proportion, wilson

# For each figure, the cells that count as right and as wrong. Cells: cleared, false alarm, missed, caught.
_RIGHT_AND_WRONG = {
    "sensitivity": ([3], [2]),
    "specificity": ([0], [1]),
    "ppv": ([3], [1]),
    "npv": ([0], [2]),
    "f1_positive": ([3], [1, 2]),
    "f1_negative": ([0], [1, 2]),
    "accuracy": ([0, 3], [1, 2]),
}


@dataclass(frozen=True)
class ThresholdMetrics:
    """Each `n` is that figure's own denominator. PPV is None when nobody is flagged, and NPV when everybody is."""

    sensitivity: Estimate | None
    specificity: Estimate | None
    ppv: Estimate | None
    npv: Estimate | None
    f1_positive: Estimate | None
    f1_negative: Estimate | None
    accuracy: Estimate | None


@dataclass(frozen=True)
class CountsPer100:
    """Of 100 patients: failures flagged and not, then successes flagged and not."""

    caught: Estimate
    missed: Estimate
    false_alarms: Estimate
    cleared: Estimate


def _cells(failed: Flags, risk: Floats, threshold: float) -> Indices:
    if np.isnan(threshold):
        raise ValueError("threshold must be a number, not NaN")
    return 2 * failed.astype(np.intp) + (risk >= threshold)


def _right_and_wrong(counts: Floats) -> Floats:
    return np.array([[counts[cells].sum(axis=0) for cells in pair] for pair in _RIGHT_AND_WRONG.values()])


def _as_f1(overlap: Estimate) -> Estimate:
    """F1 is a rising function of the proportion right / (right + wrong), so that one's interval carries over."""
    value, low, high = (2 * share / (1 + share) for share in (overlap.value, overlap.low, overlap.high))
    return Estimate(value, low, high, overlap.n)


def at_threshold(
    outcome: ArrayLike, risk: ArrayLike, threshold: float, *, samples: int = SAMPLES, seed: int = 0
) -> ThresholdMetrics | None:
    """The figures of the two-by-two table, taking the threshold as given. None with under 10 of either outcome.

    A figure with under 10 patients right or under 10 wrong has Wilson's interval: the bootstrap's is too short there.
    """
    failed, scores = patients(outcome, risk=risk)
    cell = _cells(failed, scores, threshold)
    if not enough(failed):
        return None
    count = tally(cell, 4)

    def shares(weights: Weights) -> Floats:
        counts = _right_and_wrong(count(weights))
        return ratio(counts[:, 0], counts.sum(axis=1))

    resampled = resample(shares, len(cell), samples, seed).T
    observed = _right_and_wrong(np.bincount(cell, minlength=4).astype(float)).astype(int).tolist()
    figures = {}
    for name, (right, wrong), limits in zip(_RIGHT_AND_WRONG, observed, resampled, strict=True):
        n = right + wrong
        share = as_estimate(limits, n) if min(right, wrong) >= MIN_PER_CLASS else proportion(right, n)
        figures[name] = _as_f1(share) if share and name.startswith("f1") else share
    return ThresholdMetrics(**figures)


def counts_per_100(outcome: ArrayLike, risk: ArrayLike, threshold: float) -> CountsPer100 | None:
    """The two-by-two table scaled to 100 patients, with Wilson's intervals. None with under 10 of either outcome."""
    failed, scores = patients(outcome, risk=risk)
    counts = np.bincount(_cells(failed, scores, threshold), minlength=4)
    if not enough(failed):
        return None
    cleared, false_alarms, missed, caught = (wilson(count, len(failed), per=100) for count in counts)
    return CountsPer100(caught, missed, false_alarms, cleared)
