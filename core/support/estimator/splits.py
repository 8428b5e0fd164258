"""Which rows each member holds out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import UserError
from .settings import Observed

FOLDS = 5
SAMPLE_ROWS_PER_PART = 3_000


class Splits(NamedTuple):
    """Masks by member and row: the fifth that it holds out, and the `half` of that fifth that Stage 2 checks first.

    `sample` is as many rows as the flows need.
    """

    held_out: NDArray[np.bool_]
    half: NDArray[np.bool_]
    sample: NDArray[np.int64]


def split(observed: Observed, groups: NDArray[np.int64], members: int, seed: int) -> Splits:
    """Deals whole groups, numbered from 0, into tenths alike in arm and outcome. Five members share a deal."""
    count = int(groups.max()) + 1
    if count < 2 * FOLDS:
        raise UserError(f"The rows come from only {count} patients or groups: the model needs at least {2 * FOLDS}.")
    rng = np.random.default_rng(seed)
    sizes = np.bincount(groups)
    treated, outcome = (np.bincount(groups, values) / sizes for values in (observed.arm, observed.y * observed.binary))
    deals = [np.lexsort((rng.random(count), outcome, treated)).argsort()[groups] for _ in range(0, members, FOLDS)]
    held_out = np.array([deals[member // FOLDS] % FOLDS == member % FOLDS for member in range(members)])
    half = np.array([deals[member // FOLDS] // FOLDS % 2 == 0 for member in range(members)])
    if not all((~held_out & rows).any(1).all() for rows in (observed.arm, ~observed.arm)):
        raise UserError("One arm's rows come from too few patients or groups to hold some out: add more.")
    tenths = [np.flatnonzero(out & side) for out, first in zip(held_out, half, strict=True) for side in (first, ~first)]
    share = rng.random(len(groups)) < 2 * FOLDS * SAMPLE_ROWS_PER_PART / len(groups)
    return Splits(held_out, half, np.union1d(np.flatnonzero(share), [rows[0] for rows in tenths]))
