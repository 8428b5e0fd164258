"""How far a hidden factor could move a difference in risk: the marginal sensitivity model.

Gamma caps the factor by which something unrecorded raises or lowers the odds of treatment among patients who look alike
(Tan 2006; the sharp form is Dorn and Guo's, 2023). The bounds take the risks and the propensity as known, so they are
not confidence intervals. They are for yes/no outcomes.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..metrics.inputs import Floats

GAMMAS = (1.25, 1.5, 2.0)
MAX_GAMMA = 100.0
_HALVINGS = 30  # of log(MAX_GAMMA), which leaves less than 1e-8


def risk_bounds(risk: ArrayLike, chance_of_arm: ArrayLike, gamma: ArrayLike) -> tuple[Floats, Floats]:
    """Limits on the risk if all such patients got an arm, from the `risk` of those who did get it."""
    seen, share, factor = (np.asarray(values, float) for values in (risk, chance_of_arm, gamma))
    if (factor < 1).any():
        raise ValueError("gamma must be at least 1")
    least = np.maximum(seen / factor, 1 - factor * (1 - seen))
    most = np.minimum(seen * factor, 1 - (1 - seen) / factor)
    return share * seen + (1 - share) * least, share * seen + (1 - share) * most


def effect_bounds(risk1: ArrayLike, risk0: ArrayLike, propensity: ArrayLike, gamma: ArrayLike) -> tuple[Floats, Floats]:
    """Limits on `risk1 - risk0`, where `propensity` is the chance of arm 1. Both can be attained."""
    low1, high1 = risk_bounds(risk1, propensity, gamma)
    low0, high0 = risk_bounds(risk0, 1 - np.asarray(propensity, float), gamma)
    return low1 - high0, high1 - low0


def breakdown_gamma(risk1: ArrayLike, risk0: ArrayLike, propensity: ArrayLike) -> Floats:
    """The least Gamma at which the difference could be 0: 1 for equal risks, and infinite beyond `MAX_GAMMA`."""

    def overturned(log_gamma: Floats) -> np.ndarray:
        low, high = effect_bounds(risk1, risk0, propensity, np.exp(log_gamma))
        return (low <= 0) & (high >= 0)

    below = np.zeros(np.broadcast(risk1, risk0, propensity).shape)
    above = below + np.log(MAX_GAMMA)
    for _ in range(_HALVINGS):
        middle = (below + above) / 2
        enough = overturned(middle)
        below, above = np.where(enough, below, middle), np.where(enough, middle, above)
    return np.where(np.equal(risk1, risk0), 1, np.where(overturned(above), np.exp(above), np.inf))
