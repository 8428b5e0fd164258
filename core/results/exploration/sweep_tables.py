"""Sweeps as tables, of the points that are finished so far."""

import pandas as pd

from ...cohort.criteria import PRESETS, STUDIES, Criteria, PublishedStudy
from ...risk.sweeps import SWEEPS, WINDOW_HOURS, Point, Sweep, SweepResult, Sweeps, as_defined_by
from ..tables import Cell, Count, Number, Table
from .comparisons import f1_cells, headline_cells

MINIMUM, WINDOW = "Minimum ventilation (h)", "Failure window (h)"
CAVEAT = "Not matched or not verified"
PAPER_STUDY = PublishedStudy(study="Chaiken et al.", criteria=PRESETS["paper"], patients=3243, failure_rate=0.20)
_TUNING = "Logistic regression is tuned at each point, and boosting only at a 24 h minimum and a 168 h window."


def sweep_table(sweeps: Sweeps, sweep: Sweep, criteria: Criteria) -> Table:
    results = sweeps.results(sweep, criteria)
    if sweep == "literature":
        return _literature_table(results, criteria)
    title, note = {
        "ventilation": (
            "Varying the minimum ventilation",
            f"Failure within {criteria.window_hours:g} h. Every model learns from as many patients as there are with a "
            "24 h minimum, so size cannot explain a difference. Each is cross-validated on everyone who meets its own "
            f"minimum. {_TUNING}",
        ),
        "window": (
            "Varying the failure window",
            f"Ventilated {criteria.min_imv_hours:g} h or more. Every point has the same patients: those whose outcome "
            f"is known at {max(WINDOW_HOURS)} h{', even if they died or left sooner' * criteria.require_full_follow_up}"
            f". Only who counts as failing changes. {_TUNING}",
        ),
        "grid": (
            "Both limits together",
            "Each cell is what the sliders give there: logistic regression, cross-validated on all of that cohort's "
            "training patients.",
        ),
    }[sweep]
    return Table(title, note, [_row(point, result) for point, result in results.items()])


def all_points(sweeps: Sweeps, criteria: Criteria) -> pd.DataFrame:
    """Every point in one table of numbers that is safe to export."""
    rows: list[dict[str, Cell]] = [
        {"Sweep": sweep, **_row(point, result), "Setting": result.setting}
        for sweep in SWEEPS
        for point, result in sweeps.results(sweep, criteria).items()
    ]
    return Table("", "", rows).safe().numbers()


def _limits(criteria: Criteria) -> dict[str, Cell]:
    return {MINIMUM: criteria.min_imv_hours, WINDOW: criteria.window_hours}


def _row(point: Point, result: SweepResult) -> dict[str, Cell]:
    return {
        "Model": point.family,
        **_limits(point.criteria),
        "Trained on": Count(result.trained_on),
        **headline_cells(result.performance),
        **f1_cells(result.performance),
    }


def _literature_table(results: dict[Point, SweepResult], criteria: Criteria) -> Table:
    rows: list[dict[str, Cell]] = []
    for name, study in {"paper": PAPER_STUDY, **STUDIES}.items():
        definition = as_defined_by(name, criteria)
        if result := results.get(Point(definition)):
            rate = study.failure_rate
            rows.append(
                {
                    "Study": study.study,
                    "Failure": definition.failure_text,
                    **_limits(definition),
                    "Study's patients": f"{study.patients:,}" if study.patients else "–",
                    "Study's failure rate (%)": Number(() if rate is None else (100 * rate,), decimals=0),
                    **headline_cells(result.performance),
                    CAVEAT: study.caveat,
                }
            )
    note = (
        "Each study's definition is applied to this site's training patients, in the chosen period and places. Your "
        "rate can differ from the study's because your patients do, or because the definition is not fully matched."
    )
    return Table("Definitions in the literature", note, rows)
