"""Gradient boosting, tuned by cross-validation."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from ..records.split import FOLDS
from .scorers import Scorer, Tree, TreeScorer, column_means, tree_inputs
from .tuning import Tuned, best_setting

LEARNING_RATE_BY_DEPTH = {1: 0.25, 3: 0.08}
TREE_COUNTS = (25, 50, 100, 150)
BOOSTING_GRID = [(depth, count) for depth in LEARNING_RATE_BY_DEPTH for count in TREE_COUNTS]


def tune_boosting(matrix: pd.DataFrame, outcome: np.ndarray, folds: np.ndarray) -> Tuned:
    """Chooses the depth and the number of trees. A shorter model is the start of a longer one, so it costs no fit."""
    scores = np.empty((len(matrix), len(BOOSTING_GRID)))
    by_fold = []
    for fold in range(FOLDS):
        held = folds == fold
        longest = {
            depth: fit_boosting(matrix[~held], outcome[~held], depth, max(TREE_COUNTS))
            for depth in LEARNING_RATE_BY_DEPTH
        }
        by_fold.append([_first_trees(longest[depth], count) for depth, count in BOOSTING_GRID])
        for depth, scorer in longest.items():
            inputs = scorer.inputs(matrix[held])
            totals = np.cumsum([tree.predict(inputs) for tree in scorer.trees], axis=0)
            for count in TREE_COUNTS:
                setting = BOOSTING_GRID.index((depth, count))
                scores[held, setting] = totals[count - 1] - by_fold[-1][setting].offset
    best = best_setting(outcome, scores, folds)
    members: list[Scorer] = [scorers[best] for scorers in by_fold]
    final = fit_boosting(matrix, outcome, *BOOSTING_GRID[best])
    return Tuned(
        final, members, [f"{count} trees of depth {depth}" for depth, count in BOOSTING_GRID], best, scores, folds
    )


def booster(depth: int, trees: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        learning_rate=LEARNING_RATE_BY_DEPTH[depth],
        max_iter=trees,
        max_depth=depth,
        min_samples_leaf=20,
        l2_regularization=10,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )


def fit_boosting(matrix: pd.DataFrame, outcome: np.ndarray, depth: int, trees: int) -> TreeScorer:
    values = matrix.to_numpy(float)
    means = column_means(values)
    model = booster(depth, trees)
    # Trees this small gain nothing from threads, which stall badly when the cores are busy.
    with _thread_pools().limit(limits=1, user_api="openmp"):
        model.fit(tree_inputs(values, means), outcome)
    whole = TreeScorer(
        columns=list(matrix.columns),
        means=means.tolist(),
        trees=[_as_tree(predictor.nodes) for (predictor,) in model._predictors],
        offset=0,
        intercept=model._baseline_prediction.item(),
    )
    return _first_trees(whole, trees)


@cache
def _thread_pools() -> ThreadpoolController:
    """Found once, since looking takes as long as a small fit. It must wait until `booster` has loaded OpenMP."""
    return ThreadpoolController()


def _as_tree(nodes: np.ndarray) -> Tree:
    leaf = nodes["is_leaf"].astype(bool)
    return Tree(
        features=nodes["feature_idx"].tolist(),
        thresholds=nodes["num_threshold"].tolist(),
        left=np.where(leaf, -1, nodes["left"].astype(int)).tolist(),
        right=np.where(leaf, -1, nodes["right"].astype(int)).tolist(),
        values=np.where(leaf, nodes["value"], 0).tolist(),
        patients=nodes["count"].tolist(),
    )


def _first_trees(scorer: TreeScorer, count: int) -> TreeScorer:
    trees = scorer.trees[:count]
    offset = float(sum(np.dot(tree.values, tree.patients) / tree.patients[0] for tree in trees))
    baseline = scorer.intercept - scorer.offset
    return scorer.model_copy(update={"trees": trees, "offset": offset, "intercept": baseline + offset})
