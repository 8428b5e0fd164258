import re

import numpy as np
import pytest

from offvent.core.results.figures.support_evidence import evidence_charts
from offvent.core.results.support.sections import sections
from offvent.core.results.support.verdict import headline
from offvent.core.results.tables import Count, Share
from offvent.core.support.advice import CONTROL, OXYGEN, TREAT, advise
from offvent.core.support.evidence import Evidence, Study, summarise
from offvent.core.support.evidence.scores import aipw
from offvent.core.support.evidence.summary import _HeldOut
from tests.support_evidence import crossing, known_study


@pytest.fixture(scope="module")
def helpful():
    return summarise(*known_study(crossing))


def holds(estimate, truth):
    return estimate.low < truth < estimate.high


def test_a_real_effect_is_found_at_its_size(helpful):
    assert headline(helpful).level == "individual"
    assert holds(helpful.policy.gain, 0.1) and holds(helpful.policy.against_usual, -0.1)
    assert holds(helpful.average_effect, 0) and holds(helpful.gates.spread, 0.4)
    assert holds(helpful.rate.autoc, 0.2 * np.log(2))
    assert all(one.odds.estimate.high < 1 for one in helpful.concordance)
    rival = next(one for one in helpful.methods if one.name == "t_learner")
    value, low, high = rival.against_usual.value, rival.against_usual.low, rival.against_usual.high
    assert rival.behind.low > 0 and high > value and value - low == pytest.approx(2**0.5 * (high - value))
    assert Evidence.model_validate_json(helpful.model_dump_json()) == helpful


def test_a_single_treatment_is_as_far_behind_the_model_in_both_tables(helpful):
    for name in ("all_treated", "all_control"):
        behind = next(one.behind for one in helpful.methods if one.name == name)
        ahead = getattr(helpful.policy, f"against_{name}")
        assert (behind.low, behind.value, behind.high) == (-ahead.high, -ahead.value, -ahead.low)


def test_weighting_removes_the_imbalance_and_costs_information(helpful):
    worst = helpful.balance[0]
    assert (worst.name, worst.before > 0.8, abs(worst.after) < 0.1) == ("severity", True, True)
    assert 0.6 * helpful.treated.n < helpful.treated.effective_size < 0.9 * helpful.treated.n


def test_a_model_that_imagines_effects_gets_no_credit():
    found = summarise(*known_study(lambda x: 0, crossing))
    assert headline(found).level == "none" and found.policy.gain.low < 0
    assert all(holds(one.odds.estimate, 1) for one in found.concordance)


def test_a_constant_effect_beats_usual_care_but_not_the_better_arm():
    found = summarise(*known_study(lambda x: -0.15))
    assert (headline(found).level, found.verdict.better_single) == ("benefit", TREAT)
    assert (found.policy.gain.value, found.policy.gain.low, found.policy.gain.high) == (0, 0, 0)


def test_a_few_lucky_patients_are_no_case_for_individualising():
    study, frame = known_study(lambda x: -0.15)
    lucky = frame.index[(frame["treated"] == 0) & (frame["outcome"] == 0) & ~frame["abstained"]][:12]
    frame.loc[lucky, "advice"] = CONTROL
    found = summarise(study, frame)
    assert found.policy.against_all_treated.high < 0 == found.policy.gain.low
    assert headline(found).level == "benefit" and "too few" in headline(found).findings["Against one mode"]


def test_an_interval_that_barely_clears_zero_makes_no_claim():
    study, frame = known_study(lambda x: 0, lambda x: 0.1, rows=1000)
    change = summarise(study, frame).policy.against_usual
    shift = (-2.1 * (change.high - change.value) / 1.96 - change.value) / study.treated.mean()
    # Among the treated, mu0 is the whole of the control arm's score.
    found = summarise(study, frame.assign(mu0=frame["mu0"] + shift * frame["treated"]))
    assert found.policy.against_usual.high < 0
    assert (found.verdict.benefit, found.verdict.borderline) == (False, True)


def test_patients_who_nearly_always_get_one_arm_add_no_gain():
    study, frame = known_study(crossing, rows=1000, confounding=4)
    wild = frame.assign(mu1=frame["mu1"].mask(frame["abstained"], 50))
    assert frame["abstained"].mean() > 0.3
    assert summarise(study, wild).policy == summarise(study, frame).policy


def test_a_good_outcome_gives_the_gain_of_its_mirror_image(helpful):
    study, frame = known_study(crossing)
    mirrored = frame.assign(effect=-frame["effect"], mu0=1 - frame["mu0"], mu1=1 - frame["mu1"])
    found = summarise(Study(study.covariates, study.treated, 1 - study.outcome, higher_is_better=True), mirrored)
    assert found.verdict == helpful.verdict
    assert (found.policy.gain.low, found.rate.autoc.value) == pytest.approx(
        (helpful.policy.gain.low, helpful.rate.autoc.value)
    )


def test_without_overlap_it_says_so_and_gives_no_figure():
    found = summarise(*known_study(crossing, rows=300, confounding=100))
    tables = sections(found, "Outcome", {})
    assert headline(found).short == "Too little overlap"
    assert all(tables[f"support_{name}"].why_not for name in ("policy", "rate", "gates", "baselines", "e_values"))
    assert set(evidence_charts(found, tables)) == {"support_overlap", "support_effects"}


def test_the_papers_figures_stand_beside_the_same_outcome_and_mode(helpful):
    table = sections(helpful, "Ours", {})["support_concordance"].table.numbers()
    assert table["Outcome"].tolist() == ["Ours", "Ours", "Intubation", "Intubation"]
    assert table.dropna(subset="Paper, UCSD").set_index("Advised")["Paper, UCSD"].to_dict() == {
        "NIV": 0.661,
        "HFNC": 0.677,
    }


def test_shareable_tables_and_figures_hold_no_small_or_exact_count():
    found = summarise(*known_study(crossing, rows=173))
    tables = sections(found, "Outcome", {}, {"Other": found}, shareable=True)
    cells = [cell for one in tables.values() for row in one.table.rows for cell in row.values()]
    counts = [cell.value for cell in cells if isinstance(cell, Count) and cell.value is not None]
    counts += [count for cell in cells if isinstance(cell, Share) and not cell.hidden for count in (cell.count, cell.n)]
    charts = evidence_charts(found, tables)
    counts += [
        count for name in ("overlap", "effects") for bars in charts[f"support_{name}"].figure.data for count in bars.y
    ]
    assert len(counts) > 50 and all(count % 10 == 0 for count in counts)
    assert "rare" not in tables["support_balance"].text()["Covariate"].tolist()


def test_an_odds_ratio_with_a_small_cell_is_not_shared(helpful):
    few = helpful.model_copy(update={"concordance": [helpful.concordance[0].model_copy(update={"matched_events": 9})]})
    tables = sections(few, "Outcome", {}, shareable=True)
    assert set(tables["support_concordance"].text().loc[0, ["If it was given", "Odds ratio"]]) == {"hidden"}
    assert set(tables["support_e_values"].text().iloc[-1, 1:]) == {"hidden"}


def test_evidence_in_days_takes_more_as_better_and_names_its_own_arms():
    risks, frame = known_study(lambda x: -0.2 + 0 * x["marker"], rows=1500)
    study = Study(risks.covariates, risks.treated, 28 * (1 - risks.outcome), higher_is_better=True, arms=OXYGEN)
    days = {name: 28 * (1 - frame[name]) for name in ("outcome", "y0", "y1", "mu0", "mu1")}
    found = summarise(study, frame.assign(**days, **{name: -28 * frame[name] for name in frame.filter(like="effect")}))
    assert found.average_effect.low < 0.2 * 28 < found.average_effect.high
    assert headline(found).findings["One treatment for all"].startswith("NIV/HFNC for all would")
    assert "days longer" in headline(found).findings["Against usual care"]
    tables = sections(found, "Days", {})
    assert "Clearly worse" in tables["support_baselines"].finding
    assert "Clearly better" not in tables["support_baselines"].finding
    charts = evidence_charts(found, tables)
    assert charts["support_policy"].note.startswith("Further right is better")
    shown = " ".join(f"{one.text().to_csv()} {one.finding}" for one in tables.values() if not one.why_not)
    assert not re.search(r"points|\brisk\b|(?<!NIV/)HFNC", shown, re.IGNORECASE)


def test_advice_that_differs_between_folds_gets_an_interval_that_still_holds_the_truth():
    """With no effect and exact judges, each fold is advised whichever arm did better in the other four."""
    covered = []
    for seed in range(150):
        study, frame = known_study(lambda x: 0, rows=300, seed=seed, confounding=0)
        psi = aipw(study.treated, study.outcome, frame["propensity"], frame["mu0"], frame["mu1"])
        learnt = np.array([np.sign((psi[1] - psi[0])[frame["fold"] != fold].mean()) for fold in range(5)])
        frame["advice"] = advise(learnt[frame["fold"]], frame["propensity"])
        told = [np.full(300, each) for each in learnt], []
        covered.append([holds(_HeldOut(study, frame, each).of_model(study.outcome), 0) for each in told])
    allowing, ignoring = np.mean(covered, axis=0)
    assert allowing > 0.9 > ignoring
