"""Tables that set the models side by side."""

from dataclasses import replace

import pandas as pd

from ...metrics import counts_per_100
from ...risk.checklist import HIGH_RISK_ITEMS, PUBLISHED_ACCURACY
from ...risk.cohort import NO_NOTES
from ...risk.evaluation.catalogue import BOOSTING_ROWS, MODELS, RSBI_LIMIT
from ...risk.evaluation.judging import ModelEvaluation
from ...risk.evaluation.performance import OperatingPoint
from ...risk.evaluation.results import PENDING, Missing, Results
from ..disclosure.evaluation import hides_counts, why_no_figures
from ..disclosure.small_counts import any_small, hidden_groups, round_count
from ..tables import Count, Interval, Number, Row, Section, Share, Table, no_section
from .cells import (
    ABBREVIATIONS,
    PREDICTIVE_VALUES,
    count_cells,
    format_count,
    format_estimate,
    performance_cells,
    section,
)

_REMARKS = {
    "gbs_bmn": f"Survival boosting is untuned, and learns from at most {BOOSTING_ROWS:,} patients.",
    "published": "The published score only ranks patients. It flags those above the training average.",
    "rsbi_alone": f"RSBI alone only ranks patients. It flags {RSBI_LIMIT} or more, and nobody who has no RSBI.",
    "checklist": f"The checklist flags {HIGH_RISK_ITEMS} or more items met. The records cannot answer every item, so a "
    f"clinician would flag more patients. {PUBLISHED_ACCURACY}",
}


def headline(results: Results) -> str:
    """The lead model's result in a sentence. Empty until there is one."""
    if why_no_figures(results) or results.lead is None:
        return ""
    lead = results.judged[results.lead]
    if lead.test.auroc is None:
        return f"{lead.title}: its AUROC has no interval, since it ranks the test patients all alike or faultlessly."
    flagging, auroc = lead.test.flagging, lead.test.auroc
    return (
        f"{lead.title}: AUROC {format_estimate(auroc)} on {format_count(results, flagging.patients)} test patients, "
        f"of whom {format_count(results, flagging.failures)} failed."
    ) + " That is not clearly better than chance." * (auroc.low <= 0.5)


def default_model_finding(results: Results) -> str:
    """Name the default model, or say why there is none. Its tuned setting is left to `settings_table`."""
    default = results.models["default"]
    return f"None. {default.why}" if isinstance(default, Missing) else f"{default.chosen or default.setting}."


def model_table(results: Results) -> Section:
    """The paper's table 4."""
    title = "Every model on the test patients"
    if why_no_figures(results) or not results.judged:
        return no_section(title, why_no_figures(results) or PENDING.why)
    rows: list[Row] = []
    for name, judged in results.judged.items():
        cells = performance_cells(judged.test, hide_flagging=hides_counts(results, name))
        first = {label: cells.pop(label) for label in ("Patients", "Failures")}
        rows.append({"Model": judged.title, **first, "Training AUROC": Interval.of(judged.training_auroc), **cells})
    note = (
        "AUROC is the chance that a failure is ranked above a success: 0.5 is a coin toss. A training AUROC far above "
        "it means overfitting. The columns from sensitivity on are for flagging a risk at or above the training "
        f"failure rate. {ABBREVIATIONS} Each figure has its 95% interval."
    )
    remarks = [*_not_fitted(results), *(text for name, text in _REMARKS.items() if name in results.judged)]
    return section(results, Table(title, note, rows), headline(results), remarks)


def settings_table(results: Results) -> Section:
    title = "How each model was set up"
    if why_no_figures(results) or not results.judged:
        return no_section(title, why_no_figures(results) or PENDING.why)
    rows: list[Row] = [
        {"Model": judged.title, "Column": name, "Setting": judged.setting, "Flags": flagged(name, judged)}
        for name, judged in results.judged.items()
    ]
    note = (
        "Settings were tuned on the training patients by 8-fold cross-validated AUROC, with log loss to settle near "
        "ties. A smaller prior scale shrinks the weights more. Column is the model's name in the file of predictions."
    )
    return section(results, Table(title, note, rows))


def calibration_table(results: Results) -> Section:
    title = "Calibration"
    reliable = {name: judged for name, judged in results.judged.items() if judged.test.reliability}
    if why_no_figures(results) or not reliable:
        return no_section(title, why_no_figures(results) or "No model that gives a probability is ready to be judged.")
    rows: list[Row] = [
        {
            "Model": judged.title,
            **count_cells(judged.test.flagging.patients, judged.test.flagging.failures),
            "Slope": Interval.of(found.slope, decimals=2),
            "Intercept": Interval.of(found.intercept, decimals=2),
            "Brier score": Interval.of(found.brier),
        }
        for judged in reliable.values()
        if (found := judged.test.reliability)
    ]
    note = (
        "A slope above 1 means that risks are too timid, and below 1 too extreme. An intercept above 0 means that "
        "they are too low overall. A lower Brier score is better. Only the default model is recalibrated."
    )
    return section(results, Table(title, note, rows), _calibration_finding(reliable.get(str(results.lead))))


def timing_table(results: Results) -> Section:
    title = "Time to failure"
    timed = [(judged.title, judged.timing) for judged in results.judged.values() if judged.timing]
    if why_no_figures(results) or not timed:
        return no_section(title, why_no_figures(results) or "No model that predicts the time of failure is ready.")
    rows: list[Row] = []
    for model, timing in timed:
        hidden = hidden_groups([(one.failures[-1], one.patients - one.failures[-1]) for one in timing.groups])
        for group, hide in zip(timing.groups, hidden, strict=True):
            # A share of none is always hidden, which hides a complementary group too.
            failed = Share(0 if hide and results.shareable else group.failures[-1], group.patients, as_rate=True)
            expected = Number((100 * group.predicted[-1],), group.patients, decimals=1)
            who: Row = {"Model": model, "Risk group": group.name, "Patients": Count(group.patients)}
            rows.append({**who, "Expected to fail, %": expected, "Failed": failed})
    note = (
        f"Failures within {results.criteria.window_hours:g} h, by thirds of predicted risk. The thirds are cut on the "
        "training patients, so the test groups differ in size. The survival models censor patients at discharge, which "
        "tends to raise their risks."
    )
    remarks = [
        f"{model}: concordance (Harrell's C) {format_estimate(timing.concordance)}."
        for model, timing in timed
        if timing.concordance
    ]
    return section(results, Table(title, note, rows), remarks=remarks)


def with_threshold(results: Results, predictions: pd.DataFrame, threshold: float) -> Results:
    """The results with every probability flagged at `threshold`, given `Evaluation.test_predictions`."""
    models = dict(results.models)
    for name, judged in results.judged.items():
        if MODELS[name].is_probability:
            rows = predictions[predictions["noted"] | (not MODELS[name].among_noted)]
            flagging = OperatingPoint.of(rows["failed"].to_numpy(), rows[name].to_numpy(), threshold)
            models[name] = judged.model_copy(update={"test": judged.test.model_copy(update={"flagging": flagging})})
    return replace(results, models=models)


def flagging_table(results: Results) -> Table:
    """Give each model's sensitivity and its kin from rounded counts, which may be shared at any threshold."""
    rows: list[Row] = []
    for name, judged in results.judged.items():
        cleared, alarms, missed, caught = judged.test.flagging.cells
        # All four shares come from the same rounded cells, or one would narrow another.
        if hide := any_small(cleared, alarms, missed, caught):
            cleared = alarms = missed = caught = 0
        cleared, alarms, missed, caught = map(round_count, (cleared, alarms, missed, caught))
        pairs = {"Sensitivity": (caught, missed), "Specificity": (cleared, alarms)}
        pairs |= {"PPV": (caught, alarms), "NPV": (cleared, missed)}
        shares = {label: Share(right, right + wrong, True, hide, not hide) for label, (right, wrong) in pairs.items()}
        rows.append({"Model": judged.title, "Flags": flagged(name, judged), **shares})
    note = f"Test patients. {PREDICTIVE_VALUES} Each figure has its 95% interval."
    return Table("Every model at a threshold", note, rows)


def patients_table(results: Results, name: str) -> Section:
    """What one model's threshold would do to 100 patients."""
    title = "Of 100 extubations"
    judged = results.models[name]
    if why := why_no_figures(results):
        return no_section(title, why)
    if isinstance(judged, Missing):
        return no_section(title, judged.why)
    cells = judged.test.flagging.cells
    failed, flags = (pd.Series(pattern).repeat(cells) for pattern in ([0, 0, 1, 1], [0, 1, 0, 1]))
    if (per_100 := counts_per_100(failed, flags, 1)) is None:
        return no_section(title, "Too few of these test patients failed, or too few did not, to say.")
    support = 0 if hides_counts(results, name) else min(cells)
    outcomes = {
        "Failures caught": per_100.caught,
        "Failures missed": per_100.missed,
        "False alarms": per_100.false_alarms,
        "Rightly cleared": per_100.cleared,
    }
    rows: list[Row] = [
        {"Outcome": label, "Per 100": Interval.of(found, support, 0)} for label, found in outcomes.items()
    ]
    caught, missed, alarms, _ = (round(found.value) for found in outcomes.values())
    finding = (
        f"Of 100 extubations, {caught} {'failure is' if caught == 1 else 'failures are'} caught and {missed} missed, "
        f"with {alarms} false alarm{'s' * (alarms != 1)}."
    )
    note = f"{judged.title}, flagging {flagged(name, judged)}, on {format_count(results, sum(cells))} test patients."
    return section(results, Table(title, note, rows), "" if results.shareable and any_small(support) else finding)


def flagged(name: str, judged: ModelEvaluation) -> str:
    """Whom a model flags, such as "a risk of 21.5% or more". Rounded further, it would flag other patients."""
    threshold = judged.test.flagging.threshold
    kinds = {
        "checklist": f"{threshold:g} items",
        "published": f"a score of {threshold:z.2f}",
        "rsbi_alone": f"an RSBI of {threshold:g}",
    }
    return f"{kinds.get(name, f'a risk of {round(100 * threshold, 1):g}%')} or more"


def _calibration_finding(judged: ModelEvaluation | None) -> str:
    found = judged and judged.test.reliability
    if not (judged and found and found.slope and found.intercept):
        return ""
    faults = {
        "too timid": found.slope.low > 1,
        "too extreme": found.slope.high < 1,
        "too low": found.intercept.low > 0,
        "too high": found.intercept.high < 0,
    }
    said = " and ".join(fault for fault, applies in faults.items() if applies)
    verdict = f"its risks are {said}" if said else "there is no clear sign that its risks are miscalibrated"
    return f"{judged.title}: {verdict}. The slope is {format_estimate(found.slope, 2)}, where 1 is ideal."


def _not_fitted(results: Results) -> list[str]:
    titles: dict[str, list[str]] = {}
    for name, found in results.models.items():
        if isinstance(found, Missing) and not found.pending:
            titles.setdefault(found.why, []).append(MODELS[name].title(results.sizes.has_notes))
    return [why if why == NO_NOTES else f"Not fitted: {'; '.join(names)}. {why}" for why, names in titles.items()]
