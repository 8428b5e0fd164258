"""Times to failure. `outcome` says whether `time` ended in a failure; otherwise the patient was censored then."""

import numpy as np
from numpy.typing import ArrayLike

from .bootstrap import MIN_PER_CLASS, SAMPLES, Statistic, Weights, at_or_above, estimate, ratio, unweighted
from .estimates import Curve, Estimate
from .inputs import Flags, Floats, patients


def _concordance(failed: Flags, time: Floats, risk: Floats) -> Statistic:
    """Counts the pairs without listing them, in n log n.

    Failure times are numbered in order. A patient is compared with the failures whose number is below the count of
    times that they outlasted. Such a pair is counted at the highest bit in which number and count differ: there the two
    share all higher bits (their group), and what is left to compare is the risk.
    """
    failure_times = np.unique(time[failed])
    outlasted = np.searchsorted(failure_times, time, side="right") - failed
    rank, stride = np.unique(risk, return_inverse=True)[1], len(risk)
    rounds = []
    for bit in range(len(failure_times).bit_length()):
        later = (outlasted >> bit) % 2 == 1
        earlier = failed & ~later
        group = (outlasted >> (bit + 1)) * stride
        key = (group + rank).astype(float)
        cuts = np.concatenate([group[earlier], key[earlier], key[earlier] + 1, group[earlier] + stride])
        rounds.append((earlier, at_or_above(key, cuts, later)))

    def statistic(weights: Weights) -> Floats:
        concordant, comparable = np.zeros((2, weights.shape[1]))
        for earlier, count in rounds:
            from_group, from_tied, from_higher, beyond_group = np.split(count(weights), 4)
            own = weights[earlier]
            concordant += (own * (from_group - (from_tied + from_higher) / 2)).sum(axis=0)
            comparable += (own * (from_group - beyond_group)).sum(axis=0)
        return ratio(concordant, comparable)

    return statistic


def concordance(outcome: ArrayLike, time: ArrayLike, risk: ArrayLike) -> float:
    """Harrell's C: of the pairs in which one patient is known to fail first, the share where theirs is the higher risk.

    Tied risks count half. One censored at a failure's time outlasted it. NaN when there is no such pair.
    """
    failed, times, scores = patients(outcome, time=time, risk=risk)
    return _concordance(failed, times, scores)(unweighted(len(failed))).item()


def concordance_estimate(
    outcome: ArrayLike, time: ArrayLike, risk: ArrayLike, *, samples: int = SAMPLES, seed: int = 0
) -> Estimate | None:
    """Harrell's C with its interval. None with under 10 failures, a constant risk or a perfect order."""
    failed, times, scores = patients(outcome, time=time, risk=risk)
    if failed.sum() < MIN_PER_CLASS:
        return None
    return estimate(_concordance(failed, times, scores), len(failed), samples, seed)


def failure_curve(outcome: ArrayLike, time: ArrayLike) -> Curve | None:
    """One minus Kaplan-Meier at each failure time, to be drawn as steps. None with under 10 failures.

    The band is Greenwood's on the log-log scale. Censoring is taken to say nothing about the risk of failure.
    """
    from sksurv.nonparametric import kaplan_meier_estimator

    failed, times = patients(outcome, time=time)
    if (times < 0).any():
        raise ValueError("time must not be negative")
    if failed.sum() < MIN_PER_CLASS:
        return None
    at, surviving, limits = kaplan_meier_estimator(failed, times, conf_type="log-log")
    steps = np.isin(at, times[failed])
    high, low = 1 - np.where(surviving > 0, limits, np.nan)[:, steps]
    return Curve(at[steps], 1 - surviving[steps], low, high, len(failed))
