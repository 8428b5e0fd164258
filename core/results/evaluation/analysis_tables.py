"""Tables of what notes and added predictors add, the checklist, subgroups, years, hospitals and inputs."""

from itertools import groupby

from ...metrics import Estimate
from ...records.quality import FLOWSHEETS
from ...risk.checklist import ITEMS
from ...risk.evaluation.catalogue import MODELS
from ...risk.evaluation.comparisons import SENSITIVITY, Pair
from ...risk.evaluation.importance import Importance, Importances
from ...risk.evaluation.results import Missing, Results
from ..disclosure.small_counts import SMALL, any_small, hidden_groups
from ..model_cards import format_leaking
from ..tables import Interval, Row, Section, Table, no_section
from .cells import ABBREVIATIONS, count_cells, format_count, format_estimate, performance_cells, section

_FLAGGED_BY = ("Both", "The model alone", "The checklist alone", "Neither")
_DIRECTIONS = {1: "Higher risk", -1: "Lower risk", 0: "Mixed"}


def notes_finding(results: Results) -> str:
    found = results.notes
    if isinstance(found, Missing):
        return found.why
    sources = results.sizes.finding_sources
    what = f"findings from {' and '.join(sources)}" if FLOWSHEETS in sources else "notes"
    return _change(f"In logistic regression, {what}", found.pairs[0].gain)


def notes_table(results: Results) -> Section:
    title, found = "What notes add", results.notes
    if isinstance(found, Missing):
        return no_section(title, found.why)
    rows: list[Row] = [
        {
            "Logistic regression": pair.name,
            **_pair_cells(pair, "AUROC without", "AUROC with"),
            "False alarms without": _alarms(pair, pair.baseline_false_alarms),
            "False alarms with": _alarms(pair, pair.false_alarms),
            "Change in false alarms": Interval.of(pair.extra_false_alarms, decimals=1),
        }
        for pair in found.pairs
    ]
    added, shuffled = found.pairs[:2]
    finding = f"{notes_finding(results)} {_change('Shuffled notes', shuffled.gain)}"
    if alarms := added.extra_false_alarms:
        finding += f" Notes change false alarms per 100 patients by {format_estimate(alarms, 1)}."
    note = (
        "Each row compares two models on the same test patients. Shuffled notes carry no information, so they show "
        f"what chance alone adds. False alarms are per 100 patients, when {SENSITIVITY:.0%} of failures are caught."
    )
    if FLOWSHEETS in results.sizes.finding_sources:
        note += " In the names of models and comparisons, a finding charted in a flowsheet counts as a note."
    return section(results, Table(title, note, rows), finding)


def added_table(results: Results) -> Section:
    """Tabulate what the predictors beyond the paper's add, and how the model compares with RSBI alone."""
    title, found = "What added predictors add", results.added
    if isinstance(found, Missing):
        return no_section(title, found.why)
    every, rsbi, remarks = found.pairs[0], found.against_rsbi, []
    if rsbi and results.shareable:
        failures, patients = every.failures - rsbi.failures, every.patients - rsbi.patients
        if any(0 < count < SMALL for count in (failures, patients - failures)):
            rsbi, remarks = None, ["The comparison with RSBI alone is hidden: few test patients lack an RSBI."]
    rows: list[Row] = [
        {"Comparison": pair.name, **_pair_cells(pair, "AUROC without", "AUROC with")}
        for pair in (*found.pairs, *filter(None, [rsbi]))
    ]
    finding = _change("Added to the paper's predictors, the further ones", every.gain)
    if len(found.pairs) > 1:
        finding += " " + _change("The site's own", found.pairs[-1].gain)
    if rsbi and rsbi.baseline:
        finding += f" RSBI alone has an AUROC of {format_estimate(rsbi.baseline)}."
    lists = {"kept these": found.kept, "left out these, as too rare or of no clear use": found.left_out}
    remarks += [
        f"Of the site's own predictors, training {what}: {'; '.join(each)}." for what, each in lists.items() if each
    ]
    remarks += [format_leaking(found.leaking)] * bool(found.leaking)
    note = (
        "Each row compares two models on the same test patients. Except for RSBI (the rapid shallow breathing index) "
        "alone, they are the default model's kind of logistic regression. offvent adds these to the paper's "
        "predictors: RSBI, the last trial's result, blood gases, PEEP, GCS, RASS, age, BMI, fluids and 24 h trends."
    )
    return section(results, Table(title, note, rows), finding, remarks)


def checklist_table(results: Results) -> Section:
    title, found = "Agreement with the checklist", results.agreement
    if isinstance(found, Missing):
        return no_section(title, found.why)
    rows: list[Row] = [
        {"Flagged by": name, **count_cells(sum(outcomes), outcomes[0])}
        for name, outcomes in zip(_FLAGGED_BY, found.outcomes, strict=True)
    ]
    both, model, checklist, neither = (failures for failures, _ in found.outcomes)
    finding = (
        f"Of {format_count(results, both + model + checklist + neither)} failures, the model flags "
        f"{format_count(results, both + model)} and the checklist {format_count(results, both + checklist)}."
    )
    if found.kappa and not (results.shareable and any_small(*map(sum, found.outcomes))):
        finding += f" Their agreement beyond chance (kappa) is {format_estimate(found.kappa, 2)}, where 1 is full."
    note = (
        f"{_lead_title(results)}, at its usual threshold. The records answer {found.items_answered} of the "
        f"checklist's {len(ITEMS)} items at best, so a patient whom it does not flag is undecided, not low risk."
    )
    return section(results, Table(title, note, rows), finding)


def subgroup_table(results: Results) -> Section:
    """The paper's table 8."""
    title, found = "Subgroups", results.subgroups
    if isinstance(found, Missing):
        return no_section(title, found.why)
    rows: list[Row] = []
    for factor, members in groupby(found.groups, lambda group: group.factor):
        groups = list(members)
        cells = [group.test.flagging.cells for group in groups]
        thin = hidden_groups([(sum(four[:2]), sum(four[2:])) for four in cells])
        for group, hide_ranking, hide_flagging in zip(groups, thin, hidden_groups(cells), strict=True):
            figures = performance_cells(group.test, hide_ranking, hide_flagging)
            rows.append({"Factor": factor, "Group": group.name, **figures})
    note = f"{_lead_title(results)}, on test patients at its usual threshold. {ABBREVIATIONS}"
    table = section(results, Table(title, note, rows))
    overall = results.judged[str(results.lead)].test.auroc
    judged = [
        (f"{row['Group']} ({str(row['Factor']).lower()})", score.values)
        for row in table.table.rows
        if isinstance(score := row["AUROC"], Interval) and score.values
    ]
    if overall is None or not judged:
        return table
    apart = [name for name, (_, low, high) in judged if not low <= overall.value <= high]
    finding = (
        f"These groups' AUROCs differ from the overall {overall.value:.3f}: {', '.join(apart)}. One group in twenty "
        "would differ by chance alone."
        if apart
        else f"No group's AUROC clearly differs from the overall {overall.value:.3f}. Wide intervals can hide a gap."
    )
    if len(judged) < len(rows):
        finding = f"Only {len(judged)} of the {len(rows)} groups could be judged. {finding}"
    return Section(table.table, finding)


def time_table(results: Results) -> Section:
    title, found = "Across years", results.time
    if isinstance(found, Missing):
        return no_section(title, found.why)
    rows: list[Row] = []
    for pair in found.pairs:
        cells = _pair_cells(pair, "AUROC without notes", "AUROC with notes")
        if not results.sizes.has_notes:
            cells = count_cells(pair.patients, pair.failures) | {"AUROC": cells["AUROC without notes"]}
        rows.append({"Trained on": pair.name, **cells})
    finding = (
        f"Patients of {found.later} are scored by two models: one trained on earlier years, and one on as many "
        "patients drawn at random from all years. Another draw could give another result, so a gap only hints at a "
        "change over time."
    )
    if results.sizes.has_notes:
        finding += " " + _change("Trained on earlier years, notes", found.pairs[0].gain)
    note = (
        f"Logistic regression, trained on {format_count(results, found.training_patients)} patients and judged on the "
        f"test patients admitted in {found.later}. Both rows learn from equally many, so size cannot explain a gap."
    )
    return section(results, Table(title, note, rows), finding)


def hospital_table(results: Results) -> Section:
    title, found = "Across hospitals", results.hospitals
    if isinstance(found, Missing):
        return no_section(title, found.why)
    rows: list[Row] = [
        {"Hospital": pair.name, **_pair_cells(pair, "AUROC, hospital seen", "AUROC, hospital left out")}
        for pair in found.pairs
    ]
    gains = {pair.name: pair.gain for pair in found.pairs if pair.gain}
    worse = ", ".join(name for name, gain in gains.items() if gain.high < 0)
    finding = f"At {worse}, the AUROC is lower when the hospital is left out of training."
    if not worse:
        finding = "No hospital's AUROC clearly falls when it is left out of training." * bool(gains)
    note = (
        "Each hospital's patients are scored by two logistic regressions: one that learnt from every hospital (seen), "
        "and one that learnt only from the others (left out). No patient is scored by a model that learnt from them."
    )
    return section(results, Table(title, note, rows), finding)


def coefficient_table(results: Results) -> Section:
    """The paper's table 7, for every input."""
    title, found = "Coefficients", results.coefficients
    if isinstance(found, Missing):
        return no_section(title, found.why)
    rows: list[Row] = [
        {"Input": one.label, "Coefficient": Interval.of(one.estimate, one.unusual)}
        for one in shown_inputs(results, found)
    ]
    note = (
        f"{MODELS[found.model].title()}, on {format_count(results, sum(results.sizes.train))} training patients: "
        "log-odds per standard deviation. The penalty shrinks them all. "
        "They are associations, not effects of treatment."
    )
    return section(results, Table(title, note, rows), _largest(results, found, "largest coefficients"))


def shap_table(results: Results) -> Section:
    title, found = "What moves the default model's risk", results.shap
    if isinstance(found, Missing):
        return no_section(title, found.why)
    rows: list[Row] = [
        {
            "Input": one.label,
            "Mean size": Interval.of(one.estimate, one.unusual),
            "More goes with": _DIRECTIONS[one.direction],
        }
        for one in shown_inputs(results, found)
    ]
    note = (
        f"The mean absolute SHAP value over {format_count(results, sum(results.sizes.train))} training patients: "
        "how far an input moves a patient's log-odds. The interval ignores uncertainty in the model itself."
    )
    return section(results, Table(title, note, rows), _largest(results, found, "inputs that move it most"))


def shown_inputs(results: Results, found: Importances) -> list[Importance]:
    """An input's coefficient and mean SHAP value together give its frequency, so rare ones are not shared."""
    return [one for one in found.inputs if not (results.shareable and any_small(one.unusual))]


def _largest(results: Results, found: Importances, what: str) -> str:
    labels = [one.label for one in shown_inputs(results, found)[:3]]
    return f"The {what}: {'; '.join(labels)}." * bool(labels)


def _lead_title(results: Results) -> str:
    return results.judged[str(results.lead)].title


def _pair_cells(pair: Pair, baseline: str, model: str) -> Row:
    scores = {baseline: pair.baseline, model: pair.auroc, "Difference": pair.gain}
    return count_cells(pair.patients, pair.failures) | {label: Interval.of(found) for label, found in scores.items()}


def _alarms(pair: Pair, per_100: Estimate | None) -> Interval:
    count = round(per_100.value * pair.patients / 100) if per_100 else 0
    return Interval.of(per_100, min(count, pair.patients - pair.failures - count), decimals=1)


def _change(subject: str, gain: Estimate | None) -> str:
    if gain is None:
        return f"{subject} make no difference to AUROC that can be measured."
    if gain.low > 0:
        return f"{subject} raise AUROC by {format_estimate(gain)}."
    if gain.high < 0:
        return f"{subject} lower AUROC: a change of {format_estimate(gain)}."
    return f"{subject} make no clear difference to AUROC: {format_estimate(gain)}."
