"""Proportions with Wilson's score interval, which keeps its width at 0% and 100%."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from .estimates import Estimate
from .inputs import Floats

Z_95 = NormalDist().inv_cdf(0.975)


def wilson_limits(share: ArrayLike, n: int | Floats) -> tuple[Floats, Floats]:
    observed = np.asarray(share, dtype=float)
    pull = Z_95**2 / n
    centre = (observed + pull / 2) / (1 + pull)
    margin = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)
    return np.clip(centre - margin, 0, observed), np.clip(centre + margin, observed, 1)


def wilson(count: int, n: int, *, per: int = 1) -> Estimate:
    share = count / n
    low, high = wilson_limits(share, n)
    return Estimate(per * float(share), per * float(low), per * float(high), int(n))


def proportion(count: int, n: int) -> Estimate | None:
    """`count` out of `n`, as a fraction with Wilson's interval. None when `n` is 0."""
    if not 0 <= count <= n:
        raise ValueError("count must lie between 0 and n")
    return wilson(count, n) if n else None
