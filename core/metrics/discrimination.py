"""How well a risk ranks the patients who fail above those who do not."""

import numpy as np
from numpy.typing import ArrayLike

from .bootstrap import SAMPLES, Weights, enough, estimate, ratio, tally, unweighted
from .estimates import Estimate
from .inputs import Flags, Floats, patients


class _Ranking:
    def __init__(self, failed: Flags, risk: Floats) -> None:
        levels = np.unique(-risk[failed])
        level = np.searchsorted(levels, -risk)
        tied = np.isin(-risk, levels)
        self._tally = tally(3 * level + tied + failed, 3 * len(levels) + 1)

    def auroc(self, weights: Weights) -> Floats:
        counts = self._tally(weights)
        between, tied, failures = counts[0::3], counts[1::3], counts[2::3]
        false_alarms = np.cumsum(between[:-1] + tied, axis=0)
        successes = between.sum(axis=0) + tied.sum(axis=0)
        return 1 - ratio((failures * (false_alarms - tied / 2)).sum(axis=0), failures.sum(axis=0) * successes)


def auroc(outcome: ArrayLike, risk: ArrayLike) -> float:
    """The chance that a failure has a higher risk than a success, ties counting half. NaN without both outcomes."""
    failed, scores = patients(outcome, risk=risk)
    return _Ranking(failed, scores).auroc(unweighted(len(failed))).item()


def auroc_estimate(outcome: ArrayLike, risk: ArrayLike, *, samples: int = SAMPLES, seed: int = 0) -> Estimate | None:
    """AUROC with its interval. None with under 10 of either outcome, a constant risk or perfect separation."""
    failed, scores = patients(outcome, risk=risk)
    return estimate(_Ranking(failed, scores).auroc, len(failed), samples, seed) if enough(failed) else None
