"""Next steps and what-ifs, on patients whose right answers are worked out by hand."""

from dataclasses import replace

import pytest

from offvent.core.cli import main
from offvent.core.cohort.episodes import ventilated_at
from offvent.core.errors import UserError
from offvent.core.guidelines.step_facts import NUMBERS, STATEMENTS, StepFacts
from offvent.core.guidelines.step_file import built_in_steps, load_steps
from offvent.core.guidelines.steps import what_if
from offvent.core.io.toml_files import TomlFile
from offvent.core.risk.entries import Entries
from offvent.core.risk.ward import extubated_stays, extubations
from offvent.core.site import Site
from offvent.core.storage.backup import back_up
from offvent.core.storage.workspace import Workspace
from tests.exports import HandExport, at

NOW = 200
NO_LEAK = "Cuff leak test: no leak."
CUFF, NIV, STEROIDS = "cuff_leak_test", "preventive_niv", "steroids"
UNSURE = {CUFF: "May apply", NIV: "May apply"}
export, expected = HandExport(), {}


def patient(name, steps, *, since=100, sex="Male", age=55, trial=198, fio2=0.4):
    stay = export.stay(name, age=age, left=None, to=None).ventilated(since, NOW + 1, None, fio2_set=fio2, peep_set=5)
    export.tables["patient"][-1]["sex_category"] = sex
    expected[name] = steps
    if trial:
        stay.assessment(trial, "sbt_delivery_pass_fail", "Pass")
    return stay.vital(NOW - 1, "spo2", 97).device(NOW - 1, "IMV", fio2_set=fio2, peep_set=5)


def no_leak(name, status, hours=190):
    return patient(name, {STEROIDS: status, CUFF: "Done", NIV: "May apply"}).note(hours, NO_LEAK)


patient("plain", UNSURE)
patient("woman", UNSURE | {CUFF: "To do"}, sex="Female")
patient("six days", UNSURE, since=NOW - 144)
patient("longer", UNSURE | {CUFF: "To do"}, since=NOW - 145)
patient("leak", UNSURE | {CUFF: "Done"}, sex="Female").note(195, "Cuff leak present.")
patient("old leak", UNSURE | {CUFF: "To do"}, sex="Female").note(170, "Cuff leak present.")
patient("leak returned", UNSURE | {CUFF: "Done"}).note(190, NO_LEAK).note(198, "Cuff leak present.")
no_leak("no leak", "To do")
no_leak("yesterday", "To do", hours=175)
no_leak("dosed", "Done").bolus(196, "dexamethasone", 8, "mg").bolus(199, "dexamethasone", 8, "mg")
no_leak("just dosed", "Under way").bolus(197, "methylprednisolone", 40, "mg")
no_leak("dosed before", "To do").bolus(182, "hydrocortisone", 50, "mg")
no_leak("inhaled", "To do").bolus(192, "dexamethasone", 1, "mg", route="inhaled")
no_leak("not given", "To do").bolus(192, "dexamethasone", 8, "mg", "not_given")
patient("held for it", {STEROIDS: "To do"}).note(195, f"{NO_LEAK} Do not extubate.")
patient("copd", UNSURE | {NIV: "To do"}).problem(1, "J44.9")
patient("hypercapnic", UNSURE | {NIV: "To do"}).lab(197, "pco2_arterial", 52, "mmHg")
patient("older", {CUFF: "May apply", "preventive_niv_ers": "To do"}, age=70)
patient("face", UNSURE | {NIV: "Check first"}).problem(1, "I50.9").problem(150, "S02.40")
patient("untried", UNSURE | {"first_trial": "To do", NIV: "Check first"}, trial=None).problem(1, "J44.9")
patient("none today", UNSURE | {"daily_trial": "To do"}, trial=170)
patient("passed yesterday", UNSURE | {"daily_trial": "To do"}, trial=177)
patient("failed yesterday", {"daily_trial": "To do"}, trial=None).assessment(177, "sbt_delivery_pass_fail", "Fail")
patient("short", {CUFF: "May apply"}, since=190).problem(1, "J44.9")
patient("not ready", {}, sex="Female", fio2=0.8).problem(1, "J44.9").note(195, NO_LEAK)
patient("failed", {}, sex="Female").assessment(199, "sbt_delivery_pass_fail", "Fail").problem(1, "J44.9")
patient("deep", {"sedation": "To do"}).assessment(199, "RASS", -4)
patient("tracheostomy", {}, sex="Female").device(150, "IMV", tracheostomy=True).note(195, NO_LEAK)
patient("comfort", {}, sex="Female").code_status(150, "AND").problem(1, "J44.9").assessment(199, "RASS", -3)
patient("child", {}, sex="Female", age=12)
export.stay("extubated", age=70).device(0, "IMV", fio2_set=0.4, peep_set=5).device(20, "IMV").device(26, "Face Mask")
patient("later", UNSURE).note(NOW + 0.5, NO_LEAK).vital(NOW + 1, "spo2", 97)


@pytest.fixture(scope="module")
def icu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    return Site.open(export.write(folder / "export"), Workspace(folder / "workspace"), as_it_is=True)


@pytest.fixture(scope="module")
def table(icu):
    return icu.rounds.next_steps(at=at(NOW)).set_index(["hospitalization_id", "step"])


@pytest.mark.parametrize("name", expected)
def test_a_patient_gets_the_steps_that_the_guidelines_give_them(table, name):
    assert {step: status for (who, step), status in table["status"].items() if who == name} == expected[name]


def test_a_step_says_why_what_was_done_and_what_the_chart_cannot_tell(table):
    assert table.at[("longer", CUFF), "why"] == "Ventilated 6.0 days"
    assert table.at[("plain", CUFF), "to_check"] == "Traumatic intubation; Large tube"
    assert table.at[("dosed", STEROIDS), "progress"] == "Dexamethasone given at 04:00, 4 h ago, and again since"
    assert "before the test" in table.at[("dosed before", STEROIDS), "progress"]
    assert table.at[("untried", NIV), "to_check"] == "Passed a breathing trial"
    assert "Facial trauma" in table.at[("face", NIV), "against"]
    assert "Undrained pneumothorax" in table.at[("copd", NIV), "to_rule_out"]
    assert table.loc[("copd", NIV), ["guideline", "strength"]].tolist() == ["ATS/CHEST 2017", "strong"]


def test_a_past_extubation_is_judged_by_its_whole_ventilation_though_the_chart_stops_earlier(icu):
    bedside = icu.bedside()
    [past] = extubations(bedside, extubated_stays(bedside, at(NOW)))
    assert (past.before.row["qualifying_hours"], past.before.row["hours_ventilated"]) == (26, 20 + 1)
    assert StepFacts(bedside, past.before.row, None, {})["hours_ventilated"] == 26


def test_a_what_if_changes_flags_and_steps_and_stores_nothing(icu):
    tried = icu.rounds.what_if("copd", {"cuff_leak": "no", "undrained_pneumothorax": True}, at(NOW))
    assert (tried.before.flags, tried.after.flags) == ([], ["No cuff leak"])
    assert {step.rule.name: step.status for step in tried.steps} == {STEROIDS: "To do", NIV: "Ruled out", CUFF: "Done"}
    assert icu.entries.revision() == (0, 0)
    for bad in ({"cuff_leak": "maybe"}, {"copd": "no"}, {"mood": "low"}):
        with pytest.raises(UserError):
            icu.rounds.what_if("copd", bad, at(NOW))


def test_a_tried_finding_gives_the_risk_that_storing_it_would(bedside, tmp_path):
    own = replace(bedside, entries=Entries(tmp_path / "entries.sqlite"))
    moments = ventilated_at(own.dataset.records, [own.dataset.end])
    index, one = next((i, p) for i, p in enumerate(own.assess(moments)) if p.risk and not p.warnings)
    levels = {"cough_strength": "weak", "sputum_quantity": "high"}
    tried = what_if(load_steps(), own, one, levels).after
    assert what_if(load_steps(), replace(own, silent=True), one, levels).after.number is None
    own.entries.add_findings(one.row["hospitalization_id"], one.time, levels)
    assert one.risk < tried.risk == pytest.approx(own.assess(moments.iloc[[index]])[0].risk)

    facts = StepFacts(own, one.row, None, {})
    assert all(facts[name] is None or type(facts[name]) is bool for name in STATEMENTS)
    assert all(facts[name] is None or facts[name] >= -5 for name in NUMBERS)


STEP = '[sources.a]\nname = "A"\ncitation = "B"\n[steps.x]\ntitle = "X"\nsource = "a"\nstrength = "ungraded"\n'
NESTED = "".join(f't{n + 1} = "t{n} and t{n}"\n' for n in range(40))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'{STEP}when = "femal"', "line 8: femal is not .* Did you mean female"),
        (f'{STEP}when = "risk > 0.2"', "line 8: risk is not a number"),
        (f'{STEP}when = "age"', "line 8: age is a number"),
        (f"{STEP}when = \"age > 'old'\"", "line 8: compare age"),
        (f"{STEP}when = \"__import__('os').getcwd()\"", "line 8: this is not a condition"),
        (f'{STEP}when = "female AND copd"', "line 8: this is not a condition"),
        (f'{STEP}when = "given(niv_ruled_out)"', "line 8: niv_ruled_out is not a fact"),
        (f'{STEP}when = "{"not " * 240}femal"', "line 8"),
        (f'{STEP}when = "female"\ncertainty = "sure"', "line 9: sure is not a known certainty"),
        (f'{STEP}when = "female"\nunles = "copd"', "line 9: .*Did you mean unless"),
        (f"{STEP}when = female", "line 8: this is not TOML"),
        (f"{STEP}when = 3", "line 8: when must be text"),
        (STEP, "line 4: x needs when"),
        ('[[steps]]\ntitle = "X"', "line 1: steps must be a table"),
        (f'[terms]\nt0 = "copd"\n{NESTED}', "too long"),
        ('[questions]\nage = "Old"', "line 2: the name age is taken"),
        ("", "has no step"),
    ],
)
def test_a_bad_file_is_refused_by_its_line(text, said):
    with pytest.raises(UserError, match=said):
        load_steps(TomlFile("ours.toml", text))


def test_a_site_edits_its_steps_and_backups_keep_them(icu, tmp_path, capsys):
    def run(*arguments):
        return main(["steps", *map(str, arguments), *icu.arguments(), "--as-it-is"]), *capsys.readouterr()

    file = tmp_path / "ours.toml"
    file.write_text(run("show")[1].replace("> 144", "> 96").replace("\n", "\r\n"), encoding="utf-8-sig")
    assert run("use", "--file", file)[0] == 0
    file.write_text(f'{STEP}when = "femal"')
    code, _, error = run("use", "--file", file)
    assert (code, "ours.toml, line 8" in error) == (1, True)
    assert "Do a cuff-leak test,To do,Ventilated 4.2 days" in run("list", "--stay=plain", "--at", at(NOW))[1]
    assert "To do: Give systemic steroids" in run("try", "plain", "--finding", "cuff_leak=No")[1]
    back_up(icu.workspace, tmp_path / "backup")
    assert "> 96" in Site.all(tmp_path / "backup")[0].rounds.steps_text
    assert run("use", "--built-in")[0] == 0
    assert run("show")[1] == built_in_steps()
