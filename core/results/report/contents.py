"""The report's results, in reading order: exact, or in the form that may leave the hospital."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...cohort.criteria import Criteria
from ...cohort.dataset import Dataset
from ...cohort.selection import flow, included
from ...risk.cohort import Cohort
from ...risk.cross_validation import refit
from ...risk.evaluation.results import Results
from ...risk.evaluation.tables import sections
from ...risk.exploration import explore
from ..chart_review import accuracy_section
from ..disclosure.across_tables import released_sections, without_rare_predictors
from ..disclosure.evaluation import why_no_figures
from ..disclosure.small_counts import SMALL
from ..evaluation.analysis_tables import notes_finding
from ..evaluation.cells import count_cells
from ..evaluation.model_tables import default_model_finding, flagged, headline
from ..exploration.baseline import flow_table, predictors_table
from ..exploration.characteristics import characteristics_table
from ..exploration.comparisons import counterpart
from ..figures.cohort import flow_chart, incidence_chart
from ..figures.exploration import FIGURES, grid_figure
from ..figures.performance import CaptionedFigure, charts, chosen_models, curve_charts, usual_models
from ..tables import Interval, Mean, Row, Section, Share, Table, no_section

OUTLINE = {
    "Who was studied": (
        *("flow", "chart_review", "split", "characteristics", "incidence"),
        *("demographics", "predictors", "every_predictor"),
    ),
    "How well the models predict": (
        *("models", "per_100", "curves", "calibration", "time_to_failure", "another_model", "model_settings"),
    ),
    "Stored predictions against what happened": (
        *("prospective", "prospective_flow", "prospective_sample_size", "prospective_calibration"),
        *("prospective_periods", "prospective_versions", "prospective_silent", "prospective_clinicians"),
    ),
    "Notes and the checklist": ("note_value", "reader_comparison", "checklist"),
    "Predictors beyond the paper's": ("added_predictors",),
    "What drives the risk": ("shap", "coefficients"),
    "Subgroups, years and hospitals": ("subgroups", "years", "hospitals"),
    "How the definition changes the result": (
        *("two_cohorts", "ventilation", "window", "grid", "literature", "duration", "transfer", "ranks"),
    ),
}
"""Each part is named as its table's file is. Where there are several of a kind, the name ends in a number."""

READER_OUTLINE = {"How well the notes were read": ("reader_scores", "reader_labellers", "reader_agreement")}
"""The exact report's own chapter."""

_FOLDED = {"every_predictor", "model_settings", "shap", "coefficients", "ventilation", "window", "grid", "ranks"}
_FOLDED |= {"flow", "support_flow", "support_overlap", "support_balance", "support_effects", "support_curve"}
_FOLDED |= {"other_inputs"}
_CURVES = ("roc", "pr", "calibration", "decision")
_SWEEP_BANDS = "Shading is the 95% interval."
_READING = {
    "ventilation": f"An AUROC that drops towards the right was being lifted by short, easy stays. {_SWEEP_BANDS}",
    "window": f"Where AUROC is level, a late failure is as foreseeable as an early one. {_SWEEP_BANDS}",
    "grid": "Darker is higher. Intervals and sizes are in the table.",
    "literature": "The site's dots differ by definition alone. Bars are 95% intervals.",
    "ranks": "Each line follows one predictor. A dark one changes sign, or leaves the top 20.",
}
_TOO_FEW = f"Too few patients: each figure would rest on under {SMALL} failures or under {SMALL} successes."
_NO_CURVES = (
    f"The test patients are too few for a curve with {SMALL} failures and {SMALL} successes between its points."
)


@dataclass(frozen=True)
class Part:
    name: str
    section: Section
    charts: Sequence[CaptionedFigure] = ()

    @property
    def folded(self) -> bool:
        """Such a table opens on a click, and in print."""
        return self.name in _FOLDED


@dataclass(frozen=True)
class ReportContents:
    """`findings` are the summary's lines, by label."""

    parts: dict[str, Part]
    headline: str
    findings: dict[str, str]
    cautions: list[str]


def contents(dataset: Dataset, results: Results) -> ReportContents:
    """Gather the report's results. Shareable `results` come from `for_release`. Runs any sweeps that are missing."""
    explored, cautions = explored_parts(dataset, results.criteria, exact=not results.shareable)
    parts = evaluation_parts(dataset, results) | explored
    if why := why_no_figures(results):
        return ReportContents(parts, "", {}, [why])
    return ReportContents(parts, headline(results), _findings(results, parts), cautions)


def evaluation_parts(dataset: Dataset, results: Results) -> dict[str, Part]:
    """Give the cohort's flow and the models' results, by name. Shareable `results` come from `for_release`."""
    tables = released_sections(results) if results.shareable else sections(results)
    drawn = {name: chart for name, chart in charts(results).items() if name not in _CURVES}
    timing = drawn.get("time_to_failure")
    if timing and not any(trace.mode == "markers" for trace in timing.figure.data):
        del drawn["time_to_failure"]
    curves = list(model_curves(results, usual_models(results)).values()) if not why_no_figures(results) else []
    note = f"A model's points lie {SMALL} failures and {SMALL} successes apart or more. A curve of too few is left out."
    tables["curves"] = Section(
        Table("Curves", note * results.shareable, []), why_not=None if curves else why_no_figures(results) or _NO_CURVES
    )
    pictures = {name: [chart] for name, chart in drawn.items()} | {"curves": curves}
    parts = {name: Part(name, table, pictures.get(name, ())) for name, table in tables.items()}
    parts["note_value"] = replace(parts.pop("notes"), name="note_value")
    return _cohort_parts(dataset, results) | parts


def model_curves(results: Results, names: Sequence[str]) -> dict[str, CaptionedFigure]:
    """Draw the curves of the models `names`. Shareable `results` come from `for_release`."""
    models = chosen_models(results, [name for name in names if name in results.judged])
    whole = curve_charts(models)
    if not results.shareable:
        return whole
    if "roc" not in whole:
        return {}  # A smooth calibration curve can be drawn through however few failures.
    # The curves' points are already spaced, and spacing them again from their rounded digits would lose some.
    spaced = curve_charts(models, shareable=True)
    return {name: replace(spaced[name], figure=chart.figure) for name, chart in whole.items() if name in spaced}


def _cohort_parts(dataset: Dataset, results: Results) -> dict[str, Part]:
    steps, split = flow_table(flow(dataset.stays, results.criteria)), _split_table(results)
    if results.shareable:
        steps, split = steps.safe(), split.safe()
    rounding = ["Every count is rounded to the nearest 10, so the steps need not add up."] * results.shareable
    parts = [Part("flow", Section(steps, remarks=rounding), [flow_chart(steps, split)]), Part("split", Section(split))]
    if dataset.reviews.reviews:
        parts.append(Part("chart_review", accuracy_section(dataset, results.criteria, shareable=results.shareable)))
    if not results.shareable:
        cohort = Cohort(included(dataset.stays, results.criteria), results.criteria)
        parts.append(Part("characteristics", characteristics_table(cohort, dataset.predictors)))
        if incidence := incidence_chart(cohort):
            parts.append(Part("incidence", Section(Table("When patients failed", "", [])), [incidence]))
    return {part.name: part for part in parts}


def _findings(results: Results, parts: dict[str, Part]) -> dict[str, str]:
    tables = {name: part.section for name, part in parts.items()}
    lead, per_100 = str(results.lead), tables["per_100"].finding
    findings = {
        "In patients": per_100 and f"Flagging {flagged(lead, results.judged[lead])}: {per_100[0].lower()}{per_100[1:]}",
        "Calibration": tables["calibration"].finding,
        "Notes": notes_finding(results),
        "Added predictors": tables["added_predictors"].finding,
        "Subgroups": tables["subgroups"].finding,
        "Years": tables["years"].finding,
        "Hospitals": tables["hospitals"].finding,
        "Default model": default_model_finding(results),
    }
    return {label: text for label, text in findings.items() if text}


def _split_table(results: Results) -> Table:
    rows: list[Row] = [
        {"Set": name, **count_cells(sum(pair), pair[0]), "Failure rate": Share(pair[0], sum(pair), as_rate=True)}
        for name, pair in (("Training", results.sizes.train), ("Test", results.sizes.test))
    ]
    return Table("Training and test patients", "With each rate is its 95% interval.", rows)


def explored_parts(dataset: Dataset, criteria: Criteria, exact: bool) -> tuple[dict[str, Part], list[str]]:
    """Give the cohort explorer's results by name, and any cautions about them. Runs any sweeps that are missing."""
    exploration, fit = explore(dataset, criteria, exact=exact), refit(dataset.stays_to_learn_from, criteria)
    tables = dict(exploration.tables)
    del tables["flow"]
    tables["two_cohorts"] = tables.pop("summary")
    every = replace(predictors_table(fit, None), title="Every predictor by outcome")
    tables["every_predictor"] = every if exact else every.safe()
    if not exact:
        other = Cohort.training(dataset.stays_to_learn_from, counterpart(criteria))
        tables["ranks"] = without_rare_predictors(tables["ranks"], fit.cohort, other)
    pictures = {
        name: [CaptionedFigure("", _READING[name], drawn)]
        for name, draw in FIGURES.items()
        if (drawn := draw(tables[name]))
    }
    maps = {measure: grid_figure(tables["grid"], measure) for measure in ("AUROC", "Failure rate")}
    pictures["grid"] = [CaptionedFigure(measure, _READING["grid"], drawn) for measure, drawn in maps.items() if drawn]
    parts = {
        name: Part(name, Section(table), pictures.get(name, ()))
        if _has_figures(table) or (name == "ranks" and table.rows)
        else Part(name, no_section(table.title, _TOO_FEW))
        for name, table in tables.items()
    }
    return parts, exploration.cautions


def _has_figures(table: Table) -> bool:
    return any(
        cell.n if isinstance(cell, Share) else isinstance(cell, Interval | Mean) and cell.values
        for row in table.rows
        for cell in row.values()
    )
