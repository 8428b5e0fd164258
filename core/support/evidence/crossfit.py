"""Predictions for every row from models that never saw its patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from joblib import cpu_count, delayed
from threadpoolctl import threadpool_limits

from ...errors import UserError
from ...models.super_learner import Standardiser, deal_folds
from ...storage.jobs import OnStep, quietly
from ...storage.processes import in_workers
from ...storage.workspace import write_text
from ..advice import abstains, advise
from ..methods import EffectMethod
from ..propensity import Propensity, fit_propensity
from .baselines import t_learner, x_learner
from .outcomes import ExpectedOutcomes
from .results import Evidence, Hospital
from .study import Study, shortfall
from .summary import summarise

if TYPE_CHECKING:
    from ..estimator import RepFlowCFR

FOLDS = 5
# Rows times epochs, below which starting a second process costs more than it saves.
_WORTH_A_PROCESS = 100_000
_EVERY_ROW = "effect for every row"

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Recipe:
    model: "RepFlowCFR"
    seed: int
    tune: bool
    baselines: bool


def assess(
    study: Study,
    *,
    seed: int = 0,
    tune: bool = False,
    settings: Mapping[str, Any] | None = None,
    baselines: bool = True,
    keep: Path | None = None,
    on_step: OnStep = quietly,
    step: str = "Cross-fitting",
    alongside: Sequence[Any] = (),
) -> tuple[pd.DataFrame, Evidence]:
    """Out-of-fold predictions and their summary, with a hospital held out if the study has one to spare.

    The frame has a row for each of the study's, in which all scaling, tuning and fitting come from the other folds'
    patients. `y0`, `y1` and `effect` are the model's, made with `settings`, which may name its method. `propensity`,
    `mu0` and `mu1` come from separate models, which judge it. `effect_<method>` and `fitted_<method>` are those of its
    earlier stages, the other methods and the baselines, unless `baselines` is off. `risk_<name>` is the risk of each
    other outcome. Fold k's estimator and its `propensity.json` are saved in `keep / "fold-k"`. `on_step` is told how
    many fits are done, under the name `step`. `alongside` are joblib's delayed tasks, which share the folds' processes.
    """
    if problem := shortfall(study):
        raise UserError(problem)
    recipe = _Recipe(study.estimator(**{"seed": seed, **(settings or {})}), seed, tune, baselines)
    away = _spare_hospital(study)
    tasks = [delayed(_judge_hospital)(study, away, recipe)] * bool(away) + [*alongside]
    frame, by_model, others = _cross_fit(study, recipe, keep, on_step, step, tasks)
    known = {"method": recipe.model.method, "hospital": others[0] if away else None}
    return frame, summarise(study, frame, by_model).model_copy(update=known)


def carry(
    study: Study, predicted: pd.DataFrame, home_propensity: np.ndarray, seed: int = 0, method: EffectMethod = "hybrid"
) -> Evidence:
    """The evidence on a model that `method` trained elsewhere, from its `y0`, `y1` and `effect` for this study's rows.

    Practice differs between hospitals, so the models that judge it are cross-fitted here. It abstains on a patient who
    nearly always gets one arm here, or would have at home.
    """
    if problem := shortfall(study):
        raise UserError(problem)
    folds = _folds(study, seed)
    given = {name: predicted[name].to_numpy(float) for name in ("y0", "y1", "effect")}
    parts = [
        _judges(study, held, _propensity(study, held, seed), seed) | {name: given[name][held] for name in given}
        for held in (folds == fold for fold in range(FOLDS))
    ]
    return summarise(study, _frame(study, folds, parts, abstains(home_propensity))).model_copy(
        update={"method": method}
    )


def _folds(study: Study, seed: int) -> np.ndarray:
    return deal_folds(study.treated, study.groups, FOLDS, seed)


def _cross_fit(
    study: Study, recipe: _Recipe, keep: Path | None, on_step: OnStep, step: str, others: list[Any]
) -> tuple[pd.DataFrame, list[np.ndarray], list[Any]]:
    """The frame; each fold's model's effects for all rows; and the results of `others`, which share the processes."""
    folds = _folds(study, recipe.seed)
    tasks = [delayed(_fit_fold)(study, folds == k, recipe, keep and keep / f"fold-{k}") for k in range(FOLDS)] + others
    workers = min(cpu_count(), len(tasks)) if len(study) * recipe.model.max_epochs >= _WORTH_A_PROCESS else 1
    results: list[Any] = []
    on_step(step, 0, len(tasks))
    for result in in_workers(tasks, workers):
        results.append(result)
        on_step(step, len(results), len(tasks))
    by_model = [part.pop(_EVERY_ROW) for part in results[:FOLDS]]
    return _frame(study, folds, results[:FOLDS]), by_model, results[FOLDS:]


def _fit_fold(study: Study, held: np.ndarray, recipe: _Recipe, folder: Path | None) -> Columns:
    train, test, treated = study.rows(~held), study.inputs()[held], study.treated[held]
    fitted, propensity = train.fit(recipe.model, recipe.tune), _propensity(study, held, recipe.seed)
    if folder:
        fitted.save(folder)
        write_text(folder / "propensity.json", propensity.model_dump_json())
    columns = {name: values.to_numpy() for name, values in fitted.predict(test)[["y0", "y1", "effect"]].items()}
    columns |= _judges(study, held, propensity, recipe.seed)
    columns[_EVERY_ROW] = fitted.effect(study.inputs())
    if not recipe.baselines:
        return columns
    stages = () if fitted.method == "cfr" else (0, 1)
    arms = {f"stage{stage}": _arms(fitted, test, stage) for stage in stages} | _other_methods(
        train, test, recipe, fitted
    )
    confounders = study.confounders()
    inputs = Standardiser.learn(confounders[~held])(confounders)
    known = (inputs[~held], study.treated[~held], study.outcome[~held], inputs[held])
    with threadpool_limits(1):
        arms["t_learner"] = t_learner(*known, study.binary)
        columns["effect_x_learner"] = x_learner(*known, columns["propensity"])
    for name, (y0, y1) in arms.items():
        columns |= {f"effect_{name}": y1 - y0, f"fitted_{name}": np.where(treated, y1, y0)}
    return columns


def _arms(model: "RepFlowCFR", test: pd.DataFrame, stage: int = 2) -> np.ndarray:
    return model.predict(test, stage)[["y0", "y1"]].to_numpy().T


def _other_methods(train: Study, test: pd.DataFrame, recipe: _Recipe, fitted: "RepFlowCFR") -> Columns:
    """Each arm's predictions by the methods that were not chosen, with their default settings."""
    from sklearn.base import clone

    models = {
        method: fitted
        if method == fitted.method
        else train.fit(clone(recipe.model).set_params(method=method, settings=None))
        for method in ("hybrid", "published")
    }
    # Plain CFR is the published model's Stage 0, so it needs no fit of its own.
    stages = {"hybrid": ("hybrid", 2), "published": ("published", 2), "cfr": ("published", 0)}
    return {name: _arms(models[of], test, stage) for name, (of, stage) in stages.items() if name != fitted.method}


def _propensity(study: Study, held: np.ndarray, seed: int) -> Propensity:
    return fit_propensity(study.confounders()[~held], study.treated[~held], study.groups[~held], seed=seed)


def _judges(study: Study, held: np.ndarray, propensity: Propensity, seed: int) -> Columns:
    """The propensity and the expected outcomes of the `held` rows, learnt from the rest."""
    table = study.confounders()

    def expected(outcome: np.ndarray) -> np.ndarray:
        known = ~held & ~np.isnan(outcome)
        if not known.any():
            return np.full((2, held.sum()), np.nan)
        learnt = table[known], study.treated[known], outcome[known], study.groups[known]
        return ExpectedOutcomes.learn(*learnt, propensity.blend, table[held], seed).asked

    mu0, mu1 = expected(study.outcome)
    columns = {"propensity": propensity.predict(table[held]), "mu0": mu0, "mu1": mu1}
    for name, values in study.other_outcomes.astype(float).items():
        same = np.array_equal(values, study.outcome)
        columns[f"risk_{name}"] = np.mean([mu0, mu1] if same else expected(values.to_numpy()), axis=0)
    return columns


def _frame(study: Study, folds: np.ndarray, parts: list[Columns], withheld: np.ndarray | bool = False) -> pd.DataFrame:
    frame = pd.concat(pd.DataFrame(part, np.flatnonzero(folds == fold)) for fold, part in enumerate(parts)).sort_index()
    abstained = abstains(frame["propensity"]) | withheld
    advice = advise(np.where(abstained, 0, study.harm * frame["effect"]), frame["propensity"], study.delta)
    known = pd.DataFrame({"fold": folds, "treated": study.treated.astype(int), "outcome": study.outcome})
    return known.join(frame).assign(advice=advice, abstained=abstained).set_axis(study.covariates.index)


def _spare_hospital(study: Study) -> str | None:
    """The largest hospital after the first that has enough patients to judge on, and leaves enough to learn from."""
    if study.hospitals is None:
        return None
    for name in pd.Series(study.hospitals).dropna().astype(str).value_counts().index[1:]:
        if not any(shortfall(study.rows(part)) for part in _home_and_away(study, name)):
            return str(name)
    return None


def _home_and_away(study: Study, hospital: str) -> tuple[np.ndarray, np.ndarray]:
    """A patient who was ever at the hospital is not trained on."""
    away = (pd.Series(study.hospitals).astype(str) == hospital).to_numpy()
    return ~np.isin(study.groups, study.groups[away]), away


def _judge_hospital(study: Study, hospital: str, recipe: _Recipe) -> Hospital:
    at_home, there = _home_and_away(study, hospital)
    home, away = study.rows(at_home), study.rows(there)
    chance = _propensity(study, ~at_home, recipe.seed).predict(study.confounders()[there])
    predicted = home.fit(recipe.model, recipe.tune).predict(away.inputs())
    evidence = carry(away, predicted, chance, recipe.seed, recipe.model.method)
    return Hospital(name=hospital, trained_on=len(home), evidence=evidence)
