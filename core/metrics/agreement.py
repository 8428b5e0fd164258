"""Agreement between two raters beyond chance: Cohen's kappa, unweighted."""

import numpy as np
from numpy.typing import ArrayLike

from .bootstrap import MIN_PER_CLASS, SAMPLES, Statistic, Weights, estimate, ratio, tally, unweighted
from .estimates import Estimate
from .inputs import Floats, Indices, check_lengths


def _label_codes(first: ArrayLike, second: ArrayLike) -> Indices:
    """A row of codes for each rater, sorted so that the order of the items changes no interval."""
    from pandas import factorize

    raters = {"first": np.asarray(first, dtype=object), "second": np.asarray(second, dtype=object)}
    check_lengths(**raters)
    codes, _ = factorize(np.concatenate(list(raters.values())), sort=True)
    if (codes < 0).any():
        raise ValueError("labels have missing values")
    codes = codes.reshape(2, -1)
    return codes[:, np.lexsort(codes)]


def _kappa(codes: Indices) -> Statistic:
    n, labels = codes.shape[1], codes.max(initial=0) + 1
    first, second = (tally(rater, labels) for rater in codes)
    agreeing = tally((codes[0] == codes[1]).astype(np.intp), 2)

    def statistic(weights: Weights) -> Floats:
        by_chance = (first(weights) * second(weights)).sum(axis=0)
        return ratio(n * agreeing(weights)[1] - by_chance, n * n - by_chance)

    return statistic


def kappa(first: ArrayLike, second: ArrayLike) -> float:
    """1 is full agreement and 0 is chance. Labels may be of any kind. NaN unless two labels occur."""
    codes = _label_codes(first, second)
    return _kappa(codes)(unweighted(codes.shape[1])).item()


def kappa_estimate(first: ArrayLike, second: ArrayLike, *, samples: int = SAMPLES, seed: int = 0) -> Estimate | None:
    """Kappa with its interval. None if the raters never differ, or one leaves their usual label under 10 times."""
    codes = _label_codes(first, second)
    n = codes.shape[1]
    if any(n - np.bincount(rater, minlength=1).max() < MIN_PER_CLASS for rater in codes):
        return None
    return estimate(_kappa(codes), n, samples, seed)
