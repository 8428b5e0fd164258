"""How alike the two arms are, before and after weighting."""

import numpy as np
import pandas as pd

from .results import Arm, Histogram, Imbalance
from .scores import effective_size
from .study import Study

_MIN_KNOWN = 10


def weights(frame: pd.DataFrame) -> np.ndarray:
    """One over the chance of the arm that was given, or 0 where the model abstains."""
    chance = np.where(frame["treated"] == 1, frame["propensity"], 1 - frame["propensity"])
    return np.divide(1, chance, out=np.zeros(len(frame)), where=~frame["abstained"].to_numpy())


def arm(study: Study, frame: pd.DataFrame, treated: bool) -> Arm:
    given = study.treated == treated
    weight = weights(frame)[given]
    events = int(study.outcome[given].sum()) if study.binary else None
    return Arm(n=int(given.sum()), events=events, effective_size=effective_size(weight[weight > 0]))


def histogram(values: pd.Series, series: dict[str, np.ndarray], edges: np.ndarray) -> Histogram:
    """The outer bins take in whatever lies beyond them."""
    held = np.clip(values.to_numpy(), edges[0], edges[-1])
    counts = {name: np.histogram(held[rows], edges)[0].tolist() for name, rows in series.items()}
    return Histogram(edges=edges.tolist(), counts=counts)


def balance(study: Study, frame: pd.DataFrame) -> list[Imbalance]:
    """Each covariate's difference in means over its pooled deviation, among those who have a value; largest first."""
    weight, rows = weights(frame), []
    for name, column in study.numeric().items():
        values = column.to_numpy()
        arms = [np.isfinite(values) & (study.treated == treated) for treated in (False, True)]
        if min(known.sum() for known in arms) < _MIN_KNOWN:
            continue
        deviation = np.sqrt(np.mean([values[known].var(ddof=1) for known in arms]))
        if deviation <= 1e-9 * np.abs(values[arms[0]]).max():
            continue
        before = np.diff([values[known].mean() for known in arms]).item()
        means = [np.average(values[known], weights=weight[known]) for known in arms if weight[known].any()]
        after = np.diff(means).item() / deviation if len(means) == 2 else None
        rarest = min((values[known] != np.median(values[known])).sum() for known in arms)
        rows.append(Imbalance(name=str(name), before=before / deviation, after=after, rarest=int(rarest)))
    return sorted(rows, key=lambda row: -abs(row.before))
