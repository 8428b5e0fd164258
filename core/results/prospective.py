"""The prospective view's tables and figures: exact, or in the form that may leave the hospital."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from ..metrics import MIN_PER_CLASS, Estimate
from ..metrics.sample_size import AUROC_WIDTH, RATIO_WIDTH, SLOPE_WIDTH
from ..risk.drift import PATIENTS_PER_PERIOD, RATIO_LIMIT, SLOPE_LIMIT, Period, is_off, periods_of
from ..risk.prospective import STATUSES, Accuracy, PairedAccuracy, Prospective
from ..times import format_window, local_times
from .disclosure.small_counts import SMALL, hidden_groups, round_count
from .evaluation.cells import count_cells, format_estimate
from .figures.drift import periods_figure, risk_groups_figure
from .figures.performance import CaptionedFigure
from .report.contents import Part
from .tables import Count, Counted, Interval, Number, Row, Section, Share, Table, no_section

NOTHING_STORED = "No prediction has been stored yet. Each build and each refresh of a feed stores them."
_TOO_FEW = f"Not enough data: it needs {MIN_PER_CLASS} failures and {MIN_PER_CLASS} successes."
_NO_RISKS = "The model has only ranked patients, so there is no calibration to judge."
_RANKING = "Each range is a 95% interval. The AUROC says how well patients are ranked, from 0.5 (chance) to 1."
_CALIBRATION = (
    "Observed over expected is above 1 if more patients failed than predicted. The slope is below 1 if the risks are "
    "too extreme, and above 1 if they are too alike. The Brier score is the risks' mean squared error: lower is better."
)
_TARGETS = {
    "auroc": ("the ranking", "AUROC", AUROC_WIDTH),
    "ratio": ("the average risk", "Observed over expected", RATIO_WIDTH),
    "slope": ("the spread of risks", "Calibration slope", SLOPE_WIDTH),
}
_MOST_RISK_GROUPS = 5
_LONGEST_WAIT_YEARS = 10
_MONTH = timedelta(days=30.44)


def prospective_parts(found: Prospective, timezone: str, *, shareable: bool = False) -> dict[str, Part]:
    """Give the prospective view's results by name, in reading order. None holds a row for one patient."""
    if found.since is None:
        return {"prospective": Part("prospective", no_section("Stored predictions against outcomes", NOTHING_STORED))}
    parts = [
        Part("prospective", _overall(found, shareable)),
        Part("prospective_flow", _flow(found, shareable)),
        Part("prospective_sample_size", _sample_size(found, shareable)),
        _by_risk(found, shareable),
        _over_time(found, timezone, shareable),
        Part("prospective_versions", _by_version(found, shareable)),
        Part("prospective_clinicians", _clinicians(found, shareable)),
    ]
    if found.judged["silent"].nunique() > 1:
        parts.insert(-1, Part("prospective_silent", _by_mode(found, shareable)))
    if shareable:
        parts = [replace(part, section=replace(part.section, table=part.section.table.safe())) for part in parts]
    return {part.name: part for part in parts}


def _said(count: int, shareable: bool) -> str:
    return f"{count:,}" if not shareable else f"under {SMALL}" if count < SMALL else str(Count(count).safe())


def _more(needed: int, found: Prospective, shareable: bool) -> int:
    """If `shareable`, it is worked out from the rounded count, which it would otherwise give away."""
    have = len(found.judged)
    return max(needed - (round_count(have) * (have >= SMALL) if shareable else have), 0)


def _cells(found: Accuracy, column: str = "risk") -> Row:
    cells = count_cells(found.patients, found.failures) | {"AUROC": Interval.of(found.auroc)}
    if column == "score":
        return cells
    return cells | {
        "Failed": Share(found.failures, found.patients, as_rate=True),
        "Mean risk, %": _percent(found.predicted),
        "Observed over expected": Interval.of(found.ratio, decimals=2),
        "Slope": Interval.of(found.slope, decimals=2),
        "Brier score": Interval.of(found.brier),
    }


def _percent(risk: float | None, patients: int = SMALL) -> Number:
    return Number(() if risk is None else (100 * risk,), patients, decimals=0)


def _overall(found: Prospective, shareable: bool) -> Section:
    known = found.accuracy
    finding = (
        f"Extubations counted: {_said(known.patients, shareable)}, of which {_said(known.failures, shareable)} failed. "
        f"{_verdict(found, shareable)}"
    )
    remarks = []
    if others := len(found.counted) - len(found.judged):
        remarks.append(f"Another {_said(others, shareable)} had only an earlier model's score: see each version.")
    outcomes = {
        f"{criteria.failure_text} within {format_window(criteria.window_hours)}"
        for criteria in (found.models[int(model)].criteria for model in found.judged["model"].unique())
    }
    if outcomes:
        remarks.append(f"Failure is {', or for other versions '.join(sorted(outcomes))}.")
    if not found.by_clock:
        remarks.append(
            "The dates are shifted or simulated, so a prediction counts if its data end before the extubation."
        )
    note = _RANKING if found.column == "score" else f"{_RANKING} {_CALIBRATION}"
    table = Table("Stored predictions against outcomes", note, [_cells(known, found.column)])
    return Section(table, finding, remarks)


def _verdict(found: Prospective, shareable: bool) -> str:
    """Each measure gets its verdict once it has its own number of extubations."""
    more = {measure: _more(needed, found, shareable) for measure, needed in found.targets.items()}
    given = [_judgement(measure, found.accuracy) for measure, left in more.items() if not left]
    waiting = [
        f"{'about ' * shareable}{left:,} more to judge {_TARGETS[name][0]}" for name, left in more.items() if left
    ]
    lead = "The rest of the verdict needs" if given else "No verdict yet: it needs"
    return " ".join(["Verdict:"] * bool(given) + given + [f"{lead} {', '.join(waiting)}."] * bool(waiting))


def _judgement(measure: str, known: Accuracy) -> str:
    if (found := getattr(known, measure)) is None:
        return f"These outcomes cannot show {_TARGETS[measure][0]}."
    if measure == "auroc":
        ranks = "better than chance" if found.low > 0.5 else "not clearly better than chance"
        return f"The model ranks patients {ranks}, with an AUROC of {format_estimate(found, 2)}."
    if measure == "ratio":
        level = "about right" if not is_off(found, RATIO_LIMIT) else "too low" if found.value > 1 else "too high"
        return f"Its risks are {level} on average."
    spread = "about right" if not is_off(found, SLOPE_LIMIT) else "too narrow" if found.value > 1 else "too wide"
    return f"The spread of its risks is {spread}."


def _flow(found: Prospective, shareable: bool) -> Section:
    counts = found.extubations["status"].value_counts()
    rows: list[Row] = [
        {"What became of it": text, "Extubations": Count(int(counts.get(status, 0)))}
        for status, text in STATUSES.items()
        if found.by_clock or status != "late"
    ]
    note = (
        "Only a stay's first extubation counts. It is matched with the last prediction stored before it, whose data "
        f"must be at most {found.max_age_hours:g} h old. Even an early failure waits until its follow-up ends, so "
        "that failures are not counted sooner than successes."
    )
    departed = f"Stays that have a prediction but are no longer in the export: {_said(found.departed, shareable)}."
    finding = f"Extubations since the first stored prediction: {_said(len(found.extubations), shareable)}."
    return Section(Table("Which extubations count", note, rows), finding, [departed] * bool(found.departed))


def _sample_size(found: Prospective, shareable: bool) -> Section:
    (rate, auroc), rows = found.expected, list[Row]()
    for measure, needed in found.targets.items():
        (about, name, width), more = _TARGETS[measure], _more(needed, found, shareable)
        row: Row = {"Verdict on": about.capitalize(), "Measure": name, "Width of interval": width}
        rows.append(row | {"Needed": f"{needed:,}", "More": f"{more:,}", "At the pace so far": _wait(found, more)})
    source = "the model had in training" if any(model.expected for model in found.models.values()) else "are assumed"
    note = (
        "A measure gets its verdict once there are enough extubations for its 95% interval to be this narrow (Riley et "
        f"al., Stat Med 2021;40:4230). The numbers rest on the failure rate of {rate:.0%} and the AUROC of {auroc:.2f} "
        f"that {source}."
    )
    finding = f"A full verdict needs {max(found.targets.values()):,} counted extubations."
    return Section(Table("How many more are needed", note, rows), finding)


def _wait(found: Prospective, more: int) -> str:
    times = found.judged["extubation_time"]
    if not more or len(times) < SMALL:
        return "not known yet" if more else "reached"
    months = max(round((times.max() - found.since) / _MONTH * more / len(times)), 1)
    if months > _LONGEST_WAIT_YEARS * 12:
        return f"over {_LONGEST_WAIT_YEARS} years"
    return f"about {months / 12:.0f} years" if months > 24 else f"about {months} month{'s' * (months > 1)}"


def _rates(groups: Sequence[tuple[int, int]], shareable: bool) -> list[Share]:
    """Each group is its failures and its patients."""
    shares = [Share(failures, patients, as_rate=True) for failures, patients in groups]
    if not shareable:
        return shares
    hidden = hidden_groups([(failures, patients - failures) for failures, patients in groups])
    return [Share(0, 0, True, hidden=True) if hide else share for share, hide in zip(shares, hidden, strict=True)]


def _drawn(share: Share, shareable: bool) -> Estimate | None:
    shown = share.safe() if shareable else share
    return None if shown.hidden else Estimate(*shown.rate(), shown.n)


def _by_risk(found: Prospective, shareable: bool) -> Part:
    name, title, rows = "prospective_calibration", "Calibration", found.judged
    count = min(len(rows) // (2 * MIN_PER_CLASS), _MOST_RISK_GROUPS)
    if found.accuracy.predicted is None:
        return Part(name, no_section(title, _NO_RISKS if found.column == "score" else _TOO_FEW))
    edges = np.quantile(rows["risk"], np.linspace(0, 1, count + 1)[1:-1])
    groups = [group for _, group in rows.groupby(np.searchsorted(edges, rows["risk"]))]
    risks = [round(group["risk"].mean(), 2) for group in groups]
    rates = _rates([(int(group["failed"].sum()), len(group)) for group in groups], shareable)
    table: list[Row] = [
        {"Mean risk, %": _percent(risk, len(group)), "Patients": Count(len(group)), "Failed": rate}
        for risk, group, rate in zip(risks, groups, rates, strict=True)
    ]
    points = [(risk, drawn) for risk, rate in zip(risks, rates, strict=True) if (drawn := _drawn(rate, shareable))]
    reading = "On the diagonal, a risk of 20% means that 20 in 100 fail. Bars are 95% intervals."
    charts = [CaptionedFigure(title, reading, risk_groups_figure(points))] if points else []
    return Part(name, Section(Table(title, "The groups run from the lowest risks to the highest.", table)), charts)


def _over_time(found: Prospective, timezone: str, shareable: bool) -> Part:
    name, title, rows = "prospective_periods", "Calibration over time", found.judged
    if found.column == "score":
        return Part(name, no_section(title, _NO_RISKS))
    times = local_times(rows["extubation_time"], timezone)
    # A period's first and last days are those of two patients' extubations.
    days = times.dt.to_period("M").dt.to_timestamp() if shareable else times
    if not (periods := periods_of(days, rows["failed"].to_numpy(), rows["risk"].to_numpy())):
        return Part(name, no_section(title, f"Not enough data: it needs {2 * PATIENTS_PER_PERIOD} extubations."))
    rates = _rates([(round(each.observed.value * each.observed.n), each.observed.n) for each in periods], shareable)
    form = "%b %Y" if shareable else "%d %b %Y"
    table: list[Row] = [
        {
            "Extubated": f"{period.start:{form}} to {period.end:{form}}",
            "Patients": Count(period.observed.n),
            "Mean risk, %": _percent(period.predicted),
            "Failed": rate,
        }
        for period, rate in zip(periods, rates, strict=True)
    ]
    shown = [
        Period(start=period.start, end=period.end, predicted=round(period.predicted, 2), observed=drawn)
        for period, rate in zip(periods, rates, strict=True)
        if (drawn := _drawn(rate, shareable))
    ]
    reading = "Each dot is the share who failed, with its 95% interval. The predicted line should cross every bar."
    charts = [CaptionedFigure(title, reading, periods_figure(shown))] if shown else []
    return Part(name, Section(Table(title, "Each period holds about the same number of extubations.", table)), charts)


def _hiding(rows: list[Row], groups: Sequence[Accuracy], shareable: bool) -> list[Row]:
    """A group whose figures would give a small one's away by subtraction is hidden too."""
    if not shareable:
        return rows
    hidden = hidden_groups([(each.failures, each.patients - each.failures) for each in groups])
    return [_hidden(row) if hide else row for row, hide in zip(rows, hidden, strict=True)]


def _hidden(row: Row) -> Row:
    figures = {name: cell for name, cell in row.items() if isinstance(cell, Counted) and not isinstance(cell, Count)}
    return row | {
        name: Share(0, 0, True, hidden=True) if isinstance(cell, Share) else replace(cell, values=(), hidden=True)
        for name, cell in figures.items()
    }


def _grouped(heading: str, groups: dict[str, pd.DataFrame], shareable: bool) -> list[Row]:
    columns = {name: "risk" if rows["risk"].notna().all() else "score" for name, rows in groups.items()}
    found = {name: Accuracy.of(rows, columns[name]) for name, rows in groups.items()}
    rows: list[Row] = [{heading: name, **_cells(each, columns[name])} for name, each in found.items()]
    return _hiding(rows, list(found.values()), shareable)


def _by_version(found: Prospective, shareable: bool) -> Section:
    title = "By model version"
    if found.counted.empty:
        return no_section(title, "No extubation has been counted yet.")
    groups = {str(name): rows for name, rows in found.counted.groupby("model_title", sort=False)}
    note = "Each version is judged on the patients for whom it predicted at the time, so no two rows share a patient."
    return Section(Table(title, note, _grouped("Model", groups, shareable)))


def _by_mode(found: Prospective, shareable: bool) -> Section:
    groups = {"Hidden" if silent else "Shown": rows for silent, rows in found.judged.groupby("silent", sort=False)}
    note = "A risk that is shown can change the care given, and with it the outcome."
    return Section(Table("In and out of silent mode", note, _grouped("The risk was", groups, shareable)))


def _clinicians(found: Prospective, shareable: bool) -> Section:
    title, estimated = "Clinicians beside the model", found.judged[found.judged["estimate"].notna()]
    if estimated.empty:
        return no_section(title, "No counted extubation has a clinician's estimate. One can be given with a decision.")
    pairs = {
        "Yes" if visible else "No": PairedAccuracy.of(rows, found.column)
        for visible, rows in estimated.groupby("risk_visible")
    }
    rows: list[Row] = []
    for visible, pair in pairs.items():
        for who, known in (("Clinicians", pair.clinicians), ("Model", pair.model)):
            cells = _cells(known)
            kept = ("Patients", "Failures", "Mean risk, %", "AUROC", "Brier score")
            rows.append({"Could see the risk": visible, "Estimate by": who, **{name: cells[name] for name in kept}})
        differences = {"AUROC": Interval.of(pair.auroc_difference), "Brier score": Interval.of(pair.brier_difference)}
        rows.append({"Could see the risk": visible, "Estimate by": "Model minus clinicians", **differences})
    finding = f"Extubations with a clinician's estimate: {_said(len(estimated), shareable)}."
    if "No" in pairs and (gain := pairs["No"].auroc_difference):
        better = (
            "the model ranked" if gain.low > 0 else "clinicians ranked" if gain.high < 0 else "neither clearly ranked"
        )
        finding += f" Where clinicians could not see the model's risk, {better} patients better."
    note = (
        "Both are judged on the same patients, each by their last estimate before the extubation. A difference "
        "favours the model if it is above 0 for the AUROC, or below 0 for the Brier score, and has a paired 95% "
        "interval. A clinician who could see the model's risk may have been swayed by it."
    )
    return Section(Table(title, note, rows), finding)
