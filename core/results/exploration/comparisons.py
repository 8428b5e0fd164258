"""Cohorts beside one another: how models carry between them, and how their coefficients' ranks move."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ...cohort.criteria import Criteria
from ...cohort.predictors import PREDICTORS
from ...models.scorers import LinearScorer
from ...risk.cross_validation import CrossValidation, OutOfFoldPerformance
from ..model_cards import format_criterion
from ..tables import TOO_FEW, Cell, Count, Interval, Number, Share, Table
from .baseline import TOP_PREDICTORS

Refit = Callable[[Criteria], CrossValidation]
"""`refit` on one table of stays, perhaps with a cache."""

SHORT_HOURS, LONG_HOURS = 1, 24
_TRANSFER_WINDOWS = (48, 168)
_STILL_IMPORTANT = 20


def limits(criteria: Criteria) -> str:
    return f"{criteria.min_imv_hours:g} h minimum, {criteria.window_hours:g} h window"


def format_criteria(criteria: Criteria) -> str:
    """Name the two limits, and every other criterion that differs from the paper's."""
    others = criteria.model_dump(exclude_defaults=True, exclude={"min_imv_hours", "window_hours"})
    return ". ".join(
        [limits(criteria), *(format_criterion(criteria, name) for name in others), "Other criteria are the paper's."]
    )


def counterpart(criteria: Criteria) -> Criteria:
    """What to compare a cohort with, by default: as in the paper, the same with short ventilation included."""
    return criteria.changed(min_imv_hours=SHORT_HOURS if criteria.min_imv_hours > SHORT_HOURS else LONG_HOURS)


def headline_cells(performance: OutOfFoldPerformance) -> dict[str, Cell]:
    return {
        "Patients": Count(performance.patients),
        "Failure rate": Share(performance.failures, performance.patients, as_rate=True),
        "AUROC": Interval.of(performance.auroc),
    }


def f1_cells(performance: OutOfFoldPerformance) -> dict[str, Cell]:
    caught, cleared, failures = performance.caught or 0, performance.cleared or 0, performance.failures
    support = min(caught, cleared, failures - caught, performance.patients - failures - cleared)
    return {
        "F1, failures": Interval.of(performance.f1_failures, support, decimals=2),
        "F1, successes": Interval.of(performance.f1_successes, support, decimals=2),
    }


def summary_table(fits: Mapping[str, CrossValidation]) -> Table:
    rows: list[dict[str, Cell]] = [
        {"Cohort": name, **headline_cells(fit.performance), **f1_cells(fit.performance)} for name, fit in fits.items()
    ]
    note = (
        "Logistic regression, cross-validated on training patients, with 95% intervals. F1 runs from 0 to 1, and is "
        "high if few patients are missed and few are wrongly flagged."
    )
    return Table("Size, failure rate and performance", note, rows)


def differences_table(cohorts: Mapping[str, Criteria]) -> Table:
    """The criteria on which the cohorts differ."""
    rows: list[dict[str, Cell]] = []
    for field, about in Criteria.model_fields.items():
        values = {name: getattr(criteria, field) for name, criteria in cohorts.items()}
        if len(set(values.values())) > 1:
            said = {name: v if isinstance(v, float) else cohorts[name].describe(field) for name, v in values.items()}
            rows.append({"Criterion": str(about.title), **said})
    return Table("How the definitions differ", "All other criteria are the same.", rows)


def common_definitions(refit: Refit, criteria: Criteria) -> dict[str, CrossValidation]:
    """The loosest and strictest minimum of the ventilation sweep, each with the literature's two usual windows."""
    definitions = [
        criteria.changed(min_imv_hours=minimum, window_hours=window)
        for minimum in (SHORT_HOURS, LONG_HOURS)
        for window in _TRANSFER_WINDOWS
    ]
    return {limits(definition): refit(definition) for definition in definitions}


def transfer_table(fits: Mapping[str, CrossValidation]) -> Table:
    """AUROC with a row for the definition that is tested, and a column for the one that was trained."""
    rows: list[dict[str, Cell]] = [
        {
            "Tested under": name,
            "Patients": Count(len(tested.cohort)),
            **{
                f"Trained under {trained}": Interval.of(
                    (fit.performance if fit is tested else fit.tested_on(tested.cohort)).auroc
                )
                for trained, fit in fits.items()
            },
        }
        for name, tested in fits.items()
    ]
    note = (
        "Each cell is the AUROC of a logistic regression, on patients whom it did not learn from. If the rows differ "
        "more than the columns, then who is tested matters more than how the model was trained."
    )
    return Table("Trained under one definition, tested under another", note, rows)


def duration_table(refit: Refit, criteria: Criteria) -> Table:
    """One model, trained with short ventilation included, judged within short and within long ventilation."""
    fit = refit(criteria.changed(min_imv_hours=SHORT_HOURS))
    long = fit.cohort.table["imv_hours"].to_numpy() >= LONG_HOURS
    groups = {
        f"{SHORT_HOURS} h or more": fit.performance,
        f"{SHORT_HOURS} to under {LONG_HOURS} h": fit.tested_on(fit.cohort.where(~long)),
        f"{LONG_HOURS} h or more": fit.tested_on(fit.cohort.where(long)),
    }
    rows: list[dict[str, Cell]] = [
        {
            "Ventilated": name,
            **headline_cells(found),
            "Sensitivity": _rate(found.caught, found.failures),
            "Specificity": _rate(found.cleared, found.patients - found.failures),
        }
        for name, found in groups.items()
    ]
    note = (
        f"One logistic regression, trained on everyone ventilated {SHORT_HOURS} h or more with a "
        f"{criteria.window_hours:g} h window, and cross-validated. If the first row has the highest AUROC, the model "
        "owes part of it to telling short ventilation from long, which clinicians can already do."
    )
    if criteria.first_stay_only:
        note += " Each patient counts once, so a short first stay displaces a long later one."
    return Table("Within short and long ventilation", note, rows)


class RankColumns(NamedTuple):
    """The names of one cohort's columns in a `RanksTable`."""

    coefficient: str
    rank: str
    over_folds: str


@dataclass(frozen=True)
class RanksTable(Table):
    """A table of two cohorts' coefficients, which knows each cohort's columns by the cohort's name."""

    cohorts: dict[str, RankColumns]


def ranks_table(fits: Mapping[str, CrossValidation]) -> RanksTable:
    """The paper's table 7: the largest coefficients of two cohorts. It has no rows unless both have a model."""
    note = (
        f"The {TOP_PREDICTORS} largest coefficients of either model, in log-odds per standard deviation. Each model "
        "has its own penalty, so compare ranks rather than sizes. A rank is firm if it varies little over the "
        "cross-validation folds."
    )
    columns = {name: RankColumns(f"{name}: coefficient", f"{name}: rank", f"{name}: over folds") for name in fits}
    table = RanksTable("How the predictors' ranks move", note, [], columns)
    weights = pd.DataFrame({name: fit.final.coefficients() for name, fit in fits.items() if fit.final})
    if len(weights.columns) < len(fits):
        return table
    ranks = _ranks(weights)
    by_fold = {
        name: _ranks(pd.DataFrame([m.coefficients() for m in fit.members if isinstance(m, LinearScorer)]).T)
        for name, fit in fits.items()
    }
    for predictor in ranks[(ranks <= TOP_PREDICTORS).any(axis=1)].sort_values(list(ranks.columns)).index:
        row: dict[str, Cell] = {"Predictor": PREDICTORS[predictor].label}
        for name, spread in by_fold.items():
            folds, used = spread.loc[predictor].dropna(), weights.at[predictor, name] != 0
            row[columns[name].coefficient] = Number((weights.at[predictor, name],) if used else ())
            row[columns[name].rank] = Number((ranks.at[predictor, name],) if used else (), decimals=0)
            row[columns[name].over_folds] = f"{folds.min():.0f} to {folds.max():.0f}" if len(folds) else "–"
        table.rows.append(row | {"Change": _change(weights.loc[predictor], ranks.loc[predictor])})
    return table


def _rate(count: int | None, n: int) -> Cell:
    return TOO_FEW if count is None else Share(count, n, as_rate=True)


def _ranks(weights: pd.DataFrame) -> pd.DataFrame:
    """An input that never varies has no coefficient, and so no rank."""
    return weights.where(weights != 0).abs().rank(ascending=False, method="first")


def _change(weights: pd.Series, ranks: pd.Series) -> str:
    if weights.min() < 0 < weights.max():
        return "Sign differs"
    return "" if (ranks <= _STILL_IMPORTANT).all() else f"In the top {_STILL_IMPORTANT} of only one"
