"""Bayesian search for settings, on training rows only."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GroupShuffleSplit

from .encoding import as_table
from .model import RepFlowCFR


def tune(
    model: RepFlowCFR,
    X: Any,  # noqa: N803
    treatment: Any,
    y: Any,
    groups: Any = None,
    *,
    trials: int = 20,
    progress: Callable[[float], None] | None = None,
) -> RepFlowCFR:
    """An unfitted copy of `model` with the settings that best predict a fifth of these rows from the rest."""
    import optuna

    table, arm, outcome = as_table(X), np.asarray(treatment, dtype=bool), np.asarray(y, dtype=float)
    splitter = GroupShuffleSplit(1, test_size=0.2, random_state=model.seed)
    fit, check = next(splitter.split(table, groups=np.arange(len(arm)) if groups is None else groups))

    def loss(trial: optuna.Trial) -> float:
        candidate = clone(model).set_params(max_epochs=trial.suggest_int("max_epochs", 1, model.max_epochs))
        predicted = candidate.fit(table.iloc[fit], arm[fit], outcome[fit]).predict(table.iloc[check])
        if progress:
            progress((trial.number + 1) / trials)
        return float(np.mean((np.where(arm[check], predicted.y1, predicted.y0) - outcome[check]) ** 2))

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=model.seed))
    study.optimize(loss, n_trials=trials)
    return clone(model).set_params(**study.best_params)
