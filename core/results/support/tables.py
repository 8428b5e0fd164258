"""The evidence on respiratory support as tables, for the page and the report alike, in percentage points or days."""

from collections.abc import Mapping
from itertools import pairwise

from ...metrics import Estimate
from ...support.advice import OVERLAP
from ...support.evidence.results import Evidence, Histogram
from ...support.evidence.scores import TOC_SHARES
from ...support.methods import METHODS
from ...support.scales import OutcomeScale
from ..disclosure.small_counts import SMALL
from ..tables import Count, Interval, Number, Row, Section, Share, Table, no_section
from .verdict import capital, format_change, scale_of

BALANCED = 0.1
NO_OVERLAP = "Too few patients could have got either treatment."
AUTOC = "AUTOC measures how well patients are ranked by their benefit, and is 0 for a random ranking."
_BASELINES = {"t_learner": "Logistic T-learner", "x_learner": "X-learner"}
_STAGES = {
    "stage0": ("Stage 0", "plain CFR"),
    "stage1": ("Stage 1", "outcome flow"),
    "model": ("Stage 2", "recalibration"),
}


def points(scale: OutcomeScale, estimate: Estimate | None, support: int = SMALL) -> Interval:
    """Give a cell with the `estimate` in the unit of the `scale`. It rests on `support` patients."""
    values = (estimate.value, estimate.low, estimate.high) if estimate else ()
    return Interval(tuple(scale.factor * value for value in values), support, decimals=scale.decimals)


def classes(evidence: Evidence) -> dict[str, str]:
    """Label each class of advice that the evidence counts."""
    arms = {"treat": capital(evidence.arms.treated), "control": capital(evidence.arms.control)}
    return arms | {"indifferent": "Indifferent", "abstained": "Abstains"}


def _single_policies(evidence: Evidence) -> dict[str, str]:
    names = classes(evidence)
    return {"all_treated": f"{names['treat']} for all", "all_control": f"{names['control']} for all"}


def policy_table(evidence: Evidence) -> Section:
    policy, advised, scale = evidence.policy, policy_support(evidence), scale_of(evidence)
    title, single = f"The {scale.quantity} under each way of choosing", _single_policies(evidence)
    if evidence.average_effect is None:
        return no_section(title, NO_OVERLAP)
    choices = (
        ("Following the model", policy.model, None),
        ("Usual care", policy.usual, policy.against_usual),
        (single["all_treated"], policy.all_treated, policy.against_all_treated),
        (single["all_control"], policy.all_control, policy.against_all_control),
    )
    rows: list[Row] = [
        {
            "Way of choosing": name,
            "Patients": Count(value.n),
            f"{capital(scale.quantity)}, {scale.level_unit}": points(scale, value, SMALL if change else advised),
            f"Change if the model is followed, {scale.unit}": points(scale, change, advised) if change else Number(()),
        }
        for name, value, change in choices
    ]
    note = (
        "These are doubly robust estimates, and each patient is judged by models that never saw that patient. "
        f"Where the model prefers neither {evidence.arms.noun}, following it means usual care. Patients on whom it "
        "abstains keep usual care in every row. An interval can be wider on the hopeful side, because advice that was "
        "learnt from other patients tends to look worse than it is."
    )
    return Section(Table(title, note, rows))


def arms_table(evidence: Evidence) -> Section:
    arms, scale = evidence.arms, scale_of(evidence)
    rows: list[Row] = [
        {
            "Given": capital(name),
            "Patients": Count(arm.n),
            **({"With the outcome": Share(arm.events or 0, arm.n, as_rate=True)} if evidence.binary else {}),
            "Effective size": Count(round(arm.effective_size)),
        }
        for name, arm in ((arms.treated, evidence.treated), (arms.control, evidence.control))
    ]
    note = f"The rates are unadjusted, and the groups differ in more than their {arms.noun}. " * evidence.binary + (
        f"Each group is weighted to resemble all the patients who could have got either {arms.noun}. Its effective "
        "size is the number of unweighted patients who would give the same precision."
    )
    finding = ""
    if evidence.average_effect:
        change = format_change(evidence.average_effect, scale, arms.control)
        finding = f"After adjustment, the mean {scale.quantity} with {arms.treated} is {change}."
    return Section(Table("The two arms", note, rows), finding)


def overlap_table(evidence: Evidence) -> Section:
    arms = evidence.arms
    rows = _bins(evidence.propensities, {"treated": f"Given {arms.treated}", "control": f"Given {arms.control}"}, 100)
    note = (
        f"The model abstains where the chance of {arms.treated} is under {OVERLAP[0]:.0%} or over {OVERLAP[1]:.0%}: "
        f"there the data say too little about the other {arms.noun}."
    )
    return Section(Table(f"Overlap: the chance of getting {arms.treated}", note, rows))


def balance_table(evidence: Evidence, labels: Mapping[str, str], shareable: bool) -> Section:
    found = [one for one in evidence.balance if not shareable or one.rarest >= SMALL]
    if not found or evidence.average_effect is None:
        return no_section("Balance", NO_OVERLAP if found else "Too few patients have any covariate.")
    rows: list[Row] = [
        {
            "Covariate": labels.get(one.name, one.name),
            "As treated": Number((one.before,), decimals=2),
            "Weighted": Number(() if one.after is None else (one.after,), decimals=2),
        }
        for one in found
    ]
    before, after = (
        sum(abs(getattr(one, when) or 0) > BALANCED for one in evidence.balance) for when in ("before", "after")
    )
    count = len(evidence.balance)
    finding = f"Of {count} covariates, {before} differ between the arms by over {BALANCED} standard deviations. "
    finding += f"After weighting, {after} do."
    note = f"Each figure is the mean with {evidence.arms.treated} minus the mean with {evidence.arms.control}, in "
    note += f"standard deviations. In a small cohort, chance alone can give a difference of over {BALANCED}."
    remarks = [f"Covariates in which under {SMALL} patients of an arm differ from the rest are not shown."] * shareable
    return Section(Table("Balance", note, rows), finding, remarks)


def advice_table(evidence: Evidence) -> Section:
    rows: list[Row] = [
        {"Advice": classes(evidence)[name], "Patients": Share(count, evidence.n)}
        for name, count in evidence.advised.items()
    ]
    scale = scale_of(evidence)
    margin = f"{scale.factor * evidence.delta:g} {scale.unit}"
    note = f"A {evidence.arms.noun} is advised if its {scale.quantity} is {scale.better} by over {margin}. "
    note += "The model abstains on patients who nearly always get the same one."
    return Section(Table("What the model advises", note, rows))


def effects_table(evidence: Evidence) -> Section:
    note = "Each patient's estimate is a mean over similar patients, from a model that never saw them. "
    note += "The first and last bars also count everyone beyond them."
    rows = _bins(evidence.effects, classes(evidence), scale_of(evidence).factor)
    return Section(Table("The distribution of effects", note, rows))


def rate_table(evidence: Evidence) -> Section:
    title = "Does it rank patients well?"
    if not (rate := evidence.rate):
        return no_section(title, NO_OVERLAP)
    scale = scale_of(evidence)
    rows: list[Row] = [
        {"Measure": name, "Patients": Count(value.n), capital(scale.unit): points(scale, value)}
        for name, value in (("AUTOC", rate.autoc), ("Qini", rate.qini))
    ]
    note = (
        "These are rank-weighted average treatment effects (RATE), which are above 0 if the ranking is useful. "
        "AUTOC is the area under the curve, and stresses the top of the ranking. Qini weighs all patients alike."
    )
    finding = "The ranking is not clearly better than chance."
    if rate.autoc.low > 0:
        finding = (
            f"The more the model favoured {evidence.arms.treated} for a patient, the more that patient gained from it."
        )
    return Section(Table(title, note, rows), finding)


def curve_table(evidence: Evidence) -> Section:
    title = "The ranking's curve"
    if not evidence.rate:
        return no_section(title, NO_OVERLAP)
    scale, benefit = scale_of(evidence), f"benefit of {evidence.arms.treated}"
    rows: list[Row] = [
        {"Top share, %": float(round(100 * share)), f"Extra {benefit}": points(scale, point, int(share * point.n))}
        for share, point in zip(TOC_SHARES, evidence.rate.curve, strict=True)
    ]
    return Section(Table(title, f"Patients are ranked by the {benefit} that the model predicts.", rows))


def gates_table(evidence: Evidence) -> Section:
    title = "Are the effects the right size?"
    if not (gates := evidence.gates):
        return no_section(title, NO_OVERLAP)
    arms, scale = evidence.arms, scale_of(evidence)
    lowest, highest = (arms.treated, arms.control)[:: scale.harm]
    names = (f"1: most favours {lowest}", "2", "3", f"4: most favours {highest}")
    rows: list[Row] = [
        {
            "Quarter": name,
            "Patients": Count(quarter.observed.n),
            "Predicted": Number((scale.factor * quarter.predicted,), quarter.observed.n, decimals=scale.decimals),
            "Observed": points(scale, quarter.observed, quarter.observed.n),
        }
        for name, quarter in zip(names, gates.quarters, strict=True)
    ]
    finding = f"In the last quarter, the observed effect is {format_change(gates.spread, scale, 'the first', 'in')}."
    note = (
        "Patients are sorted into quarters by their predicted effect (a GATES analysis). The effect is the "
        f"{scale.quantity} with {arms.treated} minus that with {arms.control}, in {scale.unit}."
    )
    return Section(Table(title, note, rows), finding)


def baselines_table(evidence: Evidence) -> Section:
    if evidence.average_effect is None:
        return no_section("Beside other methods", NO_OVERLAP)
    methods, scale = {method.name: method for method in evidence.methods}, scale_of(evidence)
    ours = {"model": METHODS[evidence.method].name} | {name: label.name for name, label in METHODS.items()}
    labels = (
        ours | _BASELINES | _single_policies(evidence) | ({} if evidence.binary else {"t_learner": "Ridge T-learner"})
    )
    rows: list[Row] = [
        {
            "Method": label,
            "Change from usual care": points(
                scale, method.against_usual, policy_support(evidence) if name == "model" else SMALL
            ),
            "Difference from the first row": points(scale, method.behind) if method.behind else Number(()),
            "AUTOC": points(scale, method.autoc) if method.autoc else Number(()),
        }
        for name, label in labels.items()
        if (method := methods.get(name))
    ]
    gaps = {
        labels[name]: (scale.harm * one.behind.low, scale.harm * one.behind.high)
        for name, one in methods.items()
        if name in labels and one.behind
    }
    judged = METHODS[evidence.method].phrase
    lists = {
        f"Clearly better than {judged}": [name for name, gap in gaps.items() if max(gap) < 0],
        f"Clearly worse than {judged}": [name for name, gap in gaps.items() if min(gap) > 0],
    }
    finding = " ".join(f"{label}: {', '.join(names)}." for label, names in lists.items() if names)
    note = f"Every method is judged on the same held-out patients, in {scale.unit} of {scale.quantity}. "
    note += f"A {scale.good_sign} change is good. {AUTOC}"
    remarks = [label.definition for name, label in METHODS.items() if name in evidence.by_method]
    if "t_learner" in methods:
        if len(remarks) < len(METHODS):
            remarks.append("This model was trained before there was a choice of methods: retrain it to compare them.")
        remarks.append("The T-learner fits one regression to each arm, and the X-learner uses boosted trees.")
    table = Table("Beside other methods", note, rows)
    return Section(table, finding or f"No method clearly differs from {judged}.", remarks)


def stages_table(evidence: Evidence) -> Section:
    if evidence.method == "cfr":
        return no_section("What each stage adds", "Plain CFR has only one stage.")
    stages = [method for method in evidence.methods if method.name in _STAGES]
    names = _STAGES | ({"stage0": ("Stage 0", "regression and networks")} if evidence.method == "hybrid" else {})
    scale = scale_of(evidence)
    loss, predicted = ("log loss", "predicted risks") if evidence.binary else ("squared error", "predicted means")
    rows: list[Row] = [
        {
            "Up to": ": ".join(names[stage.name]),
            capital(loss): Interval.of(stage.loss),
            f"Change in {loss}": Interval.of(stage.loss_change, decimals=4) if stage.loss_change else Number(()),
            f"Change from usual care, {scale.unit}": points(
                scale, stage.against_usual if evidence.average_effect else None, policy_support(evidence)
            ),
        }
        for stage in stages
    ]
    helped = [_STAGES[one.name][0] for one in stages if one.loss_change and one.loss_change.high < 0]
    finding = f"Neither flow clearly improves the {predicted}."
    if all(one.loss_change.low == one.loss_change.high == 0 for one in stages if one.loss_change):
        finding = f"Neither flow helped in training, so both leave the {predicted} as they are."
    if evidence.method == "hybrid" and not evidence.binary:
        finding = "For a number of days, this model's flow gives the quantiles, and leaves the means as they are."
    if helped:
        finding = f"The {predicted} are clearly better with {' and '.join(helped)}."
    note = (
        "Stage 0 predicts the mean outcome. Stages 1 and 2 are normalising flows, which reshape that prediction. "
        f"The {loss} measures how badly the real outcomes were predicted, so lower is better. Stage 2 learns from "
        "the same records as the other stages, so it can recalibrate them but cannot remove hidden confounding."
    )
    return Section(Table("What each stage adds", note, rows), finding)


def format_difference(evidence: Evidence) -> str:
    """Say what an effect is, such as "Risk with NIV minus that with HFNC"."""
    arms = evidence.arms
    return f"{capital(scale_of(evidence).quantity)} with {arms.treated} minus that with {arms.control}"


def policy_support(evidence: Evidence) -> int:
    """How many patients the model's policy rests on. With none it is usual care, which rests on all."""
    return evidence.recommended or evidence.n


def _bins(histogram: Histogram, names: Mapping[str, str], factor: int) -> list[Row]:
    return [
        {"From": round(factor * low, 3) + 0.0, "To": round(factor * high, 3) + 0.0}
        | {label: Count(histogram.counts[name][place]) for name, label in names.items()}
        for place, (low, high) in enumerate(pairwise(histogram.edges))
    ]
