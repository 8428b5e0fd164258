"""Cases built from a hand-made export. Every stay is judged at hour 100."""

import random
import sqlite3
from dataclasses import replace

import pandas as pd
import pytest

from offvent.core.errors import UserError
from offvent.core.guidelines.answers import Answer, Answers
from offvent.core.guidelines.catalogue import TAGS
from offvent.core.guidelines.conditions import QUESTIONS
from offvent.core.guidelines.consultations import charts_of
from offvent.core.guidelines.patient import Patient, patients_at
from offvent.core.guidelines.verdicts import ModelAdvice
from offvent.core.risk.entries import Entries
from tests.exports import HandExport, at, stamp

pytestmark = pytest.mark.xdist_group("recorded-cases")

EXPORT, EXPECTED = HandExport(), {}
CANNULA = "Nasal Cannula"


def stay(name, expected, **details):
    """`expected` has values and conditions, None being unknown. What is charted at hour 100 is not yet known."""
    EXPECTED[name] = expected
    return EXPORT.stay(name, **details).device(100, "High Flow NC", fio2_set=0.9).vital(100, "spo2", 50)


def gas(stay, hours, vessel="arterial", drawn=None, **values):
    for name, value in values.items():
        stay.lab(hours, f"{name}_{vessel}", value, lab_collect_dttm=stamp(drawn))
    return stay


s = stay("one-sample", {"ph": 7.30, "paco2": 60, "pao2": None})
gas(gas(s, 95, ph=7.4, pco2=40, po2=90), 98, ph=7.30, pco2=60)
gas(gas(stay("filed-minutes-apart", {"ph": 7.3, "paco2": 60}), 98, ph=7.3), 98.05, pco2=60)
gas(gas(stay("later-lone-ph", {"ph": 7.4, "paco2": 40}), 95, ph=7.4, pco2=40), 98, ph=7.39)
gas(gas(stay("later-worse-ph", {"ph": 7.1, "paco2": None}), 95, ph=7.4, pco2=40), 98, ph=7.1)
gas(stay("stale", {"ph": None, "sbp": None, "gcs": 14}), 87, ph=7.2, pco2=70).vital(93, "sbp", 70).assessment(
    90, "gcs_total", 14
)
gas(stay("drawn-but-not-reported", {"ph": None}), 100.5, drawn=99, ph=7.2, pco2=70)
gas(stay("venous", {"ph": 7.28, "paco2": 65, "pao2": None}), 99, "venous", ph=7.25, pco2=70, po2=35)
s = gas(stay("arterial-nearly-as-new", {"ph": 7.4, "paco2": 40}), 98, ph=7.4, pco2=40)
gas(s, 99, "venous", ph=7.3, pco2=55)
s = gas(stay("venous-much-newer", {"ph": 7.33, "paco2": 50, "pao2": None}), 92, ph=7.4, pco2=40, po2=80)
gas(s, 99, "venous", ph=7.3, pco2=55)
s = stay("fio2-of-the-draw", {"pao2": 70, "fio2": 0.4}).device(95, "Face Mask", fio2_set=0.4)
gas(s, 99.8, drawn=99, ph=7.4, pco2=40, po2=70).device(99.5, "Face Mask", fio2_set=0.8).vital(99.7, "spo2", 95)
s = stay("newer-spo2-on-more-oxygen", {"pao2": None, "spo2": 91, "fio2": 0.6}).device(90, "Room Air")
gas(s, 96, ph=7.4, pco2=40, po2=85).device(98, "Face Mask", fio2_set=0.6).vital(99, "spo2", 91)
s = gas(stay("gas-before-any-oxygen-row", {"pao2": None, "sf_ratio": 92}), 99, ph=7.4, pco2=40, po2=45)
s.device(99.2, "Face Mask", fio2_set=1).vital(99.5, "spo2", 92)
s = gas(stay("low-pao2-is-not-hidden", {"pao2": 45, "fio2": None}), 99, ph=7.4, pco2=40, po2=45)
s.device(99.2, CANNULA, lpm_set=2).vital(99.5, "spo2", 96)
s = stay("fio2-of-the-spo2", {"spo2": 88, "fio2": 0.33}).device(97, CANNULA, lpm_set=4)
s.vital(98, "spo2", 88).device(99, CANNULA, lpm_set=6)
s = stay("setting-of-an-earlier-device", {"fio2": None}).device(95, "Face Mask", fio2_set=0.6)
s.device(96, None, fio2_set=0.5).device(97, CANNULA).vital(99, "spo2", 95)
s = stay("flow-with-no-device", {"fio2": 0.36}).device(95, CANNULA, lpm_set=2)
s.device(97, None, lpm_set=5).vital(99, "spo2", 95)
s = stay("mask-setting-outranks-flow", {"fio2": 0.4}).device(95, "Face Mask", fio2_set=0.4, lpm_set=10)
s.device(97, "Face Mask", lpm_set=10).vital(99, "spo2", 95)
stay("high-flow-is-no-fio2", {"fio2": None}).device(97, "High Flow NC", lpm_set=10).vital(99, "spo2", 95)
stay("room-air", {"fio2": 0.21}).device(97, "Room Air").vital(99, "spo2", 95)
gas(stay("beyond-the-limits", {"ph": 6.5, "age": 120}, age=124), 99, ph=6.35, pco2=90)
stay("child", {"age": 18}, age=12).device(97, "Room Air").vital(99, "spo2", 85)

stay("own-bill", {"copd": None, "copd_exacerbation": None}).billed("J44.1", poa=1)
gas(stay("acidotic-copd", {}), 99, ph=7.3, pco2=60).problem(-900, "J44.9")
s = stay("problem-list", {"copd": True, "copd_exacerbation": None, "heart_failure": None})
s.problem(50, "J44.1").problem(101, "I50.9")
EXPORT.stay("earlier-stay", patient="back", admitted=-900, left=-800).billed("428.0", version="ICD9CM")
stay("earlier-bill", {"heart_failure": True}, patient="back")
stay("never-ventilated", {"recent_extubation": False, "post_extubation_failure": False, "postoperative": None})
s = stay("extubated", {"recent_extubation": True, "post_extubation_failure": None, "gcs": None})
s.ventilated(10, 97).assessment(95, "gcs_total", 6)
stay("extubated-long-ago", {"recent_extubation": False}).ventilated(10, 51)
stay("ventilated", {"recent_extubation": True, "weaning_hypercapnic": None}).ventilated(10, 100, off=None)
stay("stridor", {"upper_airway_obstruction": None}).ventilated(10, 100, off=None).note(95, "Stridor. Lips swollen.")
stay("stridor-gone", {}).ventilated(10, 100, off=None).note(90, "Stridor.").note(95, "No stridor.")
stay("theatre", {"postoperative": True}).location(60, 64, "procedural", "OR 3")
stay("anaesthetic", {"postoperative": True}).location(60, 64, "procedural").ventilated(65, 70)
stay("endoscopy", {"postoperative": None}).location(60, 64, "procedural", "Endoscopy")
stay("theatre-later", {"postoperative": None}).location(101, 104, "procedural", "OR 3")
stay("pressor", {"shock": True}).infusion(90, "norepinephrine", 0.2, "mcg/kg/min")
s = stay("pressor-stopped", {"shock": False}).infusion(80, "norepinephrine", 0.2, "mcg/kg/min")
s.infusion(90, "norepinephrine", 0, "mcg/kg/min", "stop").vital(99, "sbp", 120)
stay("copd-ended", {"copd": None}).problem(80, "J44.9", ended=90)
stay("copd-ends-later", {"copd": True}).problem(80, "J44.9", ended=101)
stay("pneumothorax", {"undrained_pneumothorax": None}).problem(90, "J93.9")
stay("low-pressure", {"shock": None}).vital(99, "sbp", 80)
gas(stay("acidotic-copd-with-pneumothorax", {}), 99, ph=7.3, pco2=60).problem(-900, "J44.9").problem(90, "J93.9")
stay("secretions", {"copious_secretions": None}).ventilated(10, 97).note(95, "Suctioned copious thick secretions.")
stay("secretions-eased", {}).ventilated(10, 97).note(90, "Copious secretions.").note(95, "Scant secretions.")
s = stay("settings-before-their-device", {}).device(95, CANNULA, lpm_set=4)
s.device(99, CANNULA, lpm_set=40).device(99.9, None, peep_set=6, pressure_support_set=12)

stay("intubated-later", {"copious_secretions": None}).note(95, "Copious secretions. Weak cough.").ventilated(102, 140)
s = stay("reintubated-later", {}).ventilated(10, 80).note(95, "Copious secretions.").ventilated(102, 140)
s.code_status(101, "DNR/DNI").problem(101, "J93.9").infusion(101, "norepinephrine", 0.2, "mcg/kg/min")
s.location(99, 104, "procedural").device(150, "Trach Collar").billed("I50.9", poa=1)
s = stay("note-revised-later", {}).ventilated(10, 120).infusion(90, "norepinephrine", 0.2, "mcg/kg/min")
s.revision("r", 1, 95, 95, "Strong cough.").revision("r", 2, 95, 101, "Weak cough. Copious secretions.")
s.infusion(101, "norepinephrine", 0, "mcg/kg/min", "stop")
EXPORT.stay("next-stay", patient="patient-note-revised-later", admitted=900, left=950).billed("J44.9")

s = stay("chart", {}).note(51, "Too old.").note(90, "Tiring.").note(100, "Started high flow.").vital(70, "spo2", 93)
s.revision("n", 1, 80, 80, "Wheezy.", "Progress Note").revision("n", 2, 80, 120, "Later intubated.", "Progress Note")
s.row("radiology", patient_id=s.patient, radiology_report_dttm=stamp(95), radiology_report_text="Hyperinflated.")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return EXPORT.build(tmp_path_factory.mktemp("recorded"))


def moments(dataset, names, hours=100):
    stays = dataset.records.read("stays").set_index("hospitalization_id")["stay"]
    return pd.DataFrame({"stay": stays[list(names)], "time": at(hours)})


@pytest.fixture(scope="module")
def patients(dataset):
    return dict(zip(EXPECTED, patients_at(dataset, moments(dataset, EXPECTED)), strict=True))


@pytest.mark.parametrize("name", [name for name, expected in EXPECTED.items() if expected])
def test_the_case_is_what_was_known_and_fresh(patients, name):
    patient = patients[name]
    found = patient.case.values | {tag: finding.holds for tag, finding in patient.findings.items()}
    assert {item: found[item] for item in EXPECTED[name]} == EXPECTED[name]


def test_one_patient_is_as_in_the_cohort(dataset, patients):
    assert list(patients_at(dataset, moments(dataset, ["fio2-of-the-draw"]))) == [patients["fio2-of-the-draw"]]


def test_every_condition_can_be_asked():
    assert QUESTIONS.keys() == TAGS.keys()


def test_estimates_are_marked_with_their_source_and_time(patients):
    venous, flow = patients["venous"], patients["fio2-of-the-spo2"].values["fio2"]
    assert (venous.values["ph"].marks, venous.values["ph"].time) == (("venous",), at(99))
    assert "venous gas" in venous.estimates[0]
    assert (flow.marks, flow.source) == (("estimated from flow",), "Respiratory chart, nasal cannula, 4 L/min")
    assert patients["stale"].recorded.values["ph"].left_out == "over 12 h old"


def test_a_history_points_out_the_question_that_matters(patients):
    [(tag, ruling)] = patients["acidotic-copd"].likely_alternatives.items()
    assert (tag, ruling.verdict.preferred) == ("copd_exacerbation", "NIV")
    assert ruling == patients["acidotic-copd"].ruling_with(tag)
    assert patients["one-sample"].likely_alternatives == {}


def test_a_code_is_shown_as_clinicians_write_it(patients):
    patient = patients["acidotic-copd-with-pneumothorax"]
    assert patient.findings["undrained_pneumothorax"].source == "A diagnosis suggests it (ICD-10 J93.9)"


def test_a_supposed_verdict_never_suggests_a_mode_that_may_be_contraindicated(patients):
    clear, suspect = patients["acidotic-copd"], patients["acidotic-copd-with-pneumothorax"]
    assert [each.in_brief(each.supposing("copd_exacerbation")) for each in (clear, suspect)] == [
        "NIV",
        "check the contraindication first",
    ]


def test_the_latest_note_on_secretions_raises_the_question(patients):
    assert ["copious_secretions" in patients[name].suspected for name in ("secretions", "secretions-eased")] == [
        True,
        False,
    ]


def test_stridor_in_a_note_withholds_advice_until_the_airway_is_asked_about(patients):
    assert patients["stridor"].findings["upper_airway_obstruction"].source == "In a note: airway swelling, stridor"
    assert [patients[name].shown("HFNC").mode for name in ("stridor", "stridor-gone")] == [None, "HFNC"]


def test_a_child_gets_no_verdict(patients):
    assert patients["child"].ruling.verdict.hfnc == "insufficient_data"
    assert not patients["child"].ruling.rules


def test_the_language_model_reads_48_hours_as_they_stood(dataset, patients):
    [(_, chart)] = charts_of(dataset, [patients["chart"]], [ModelAdvice("NIV")])
    assert [(document.kind, document.text) for document in chart.documents] == [
        ("Charted values of the last 48 h", "SpO2: 93% (30.0 h ago)."),
        ("Clinical note", "Progress Note\nWheezy."),
        ("Respiratory-therapy note", "Tiring."),
        ("Radiology report", "Hyperinflated."),
    ]


def test_the_language_model_reads_no_setting_of_the_support_that_followed(dataset, patients):
    [(_, chart)] = charts_of(dataset, [patients["settings-before-their-device"]], [ModelAdvice()])
    assert chart.documents[0].text.splitlines()[1:] == ["Oxygen flow: 4 L/min (5.0 h ago)."]


@pytest.fixture
def ask(dataset, tmp_path):
    """Answer at an hour, if there are replies, and return the patient then."""
    answers = Answers(tmp_path / "answers.sqlite")

    def ask(name, hours, **replies):
        [patient] = patients_at(dataset, moments(dataset, [name], hours))
        answers.add(name, at(hours), replies, patient.recorded.findings, "nurse")
        return type(patient).of(patient.recorded, answers.of(name))

    return ask


def test_answers_change_the_verdict_and_settle_it(ask):
    before = ask("one-sample", 100)
    assert before.ruling.verdict.preferred == "clinician_review"
    assert before.supposing("copd_exacerbation").preferred == "NIV"
    after = ask("one-sample", 100, copd_exacerbation="yes")
    assert (after.ruling.verdict.preferred, after.findings["copd_exacerbation"].answered_by) == ("NIV", "nurse")
    assert not ask("one-sample", 100, **dict.fromkeys(after.ruling.provisional, "no")).ruling.provisional
    assert ask("one-sample", 100, agitation="not_sure").ruling.provisional == ("agitation",)


def test_an_answer_holds_forwards_for_its_hours(ask):
    ask("room-air", 100, agitation="yes", copd="yes")
    found = [ask("room-air", hours).findings for hours in (99, 111, 113)]
    assert [(each["agitation"].holds, each["copd"].holds) for each in found] == [
        (None, None),
        (True, True),
        (None, True),
    ]
    assert "lapsed" in found[2]["agitation"].source


def test_an_answer_overrules_the_records_until_they_learn_more(ask):
    assert ask("pressor", 100, shock="no").findings["shock"].holds is False
    assert ask("pressor", 100, shock="withdrawn").findings["shock"].holds
    ask("pressor", 85, shock="no")
    assert ask("pressor", 91).findings["shock"].holds


def test_a_suspected_contraindication_withholds_advice_until_it_is_answered(ask):
    def modes(name, hours, **replies):
        patient = ask(name, hours, **replies)
        return [patient.shown(mode).mode for mode in ("NIV", "HFNC")]

    assert modes("pneumothorax", 85, undrained_pneumothorax="no") == ["NIV", "HFNC"]
    assert modes("pneumothorax", 100) == modes("pneumothorax", 100, undrained_pneumothorax="not_sure") == [None, "HFNC"]
    assert modes("pneumothorax", 100, undrained_pneumothorax="no") == ["NIV", "HFNC"]
    assert modes("room-air", 100, severe_epistaxis="yes") == modes("room-air", 130) == ["NIV", None]


def test_answers_are_checked_and_never_changed(ask, tmp_path):
    ask("room-air", 100, copd="yes")
    with pytest.raises(UserError, match="not an answer"):
        ask("room-air", 100, copd="maybe")
    connection = sqlite3.connect(tmp_path / "answers.sqlite")
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        connection.execute("DELETE FROM answers")
    connection.close()


def test_a_ventilated_patient_is_asked_and_told_of_extubation(patients):
    on, off = patients["ventilated"], patients["extubated"]
    assert (on.ruling.situation, on.ruling.because[0]) == (
        "If extubated now, with no confirmed risk factor",
        "Judged as if extubated now",
    )
    assert [each.question("needs_immediate_intubation") for each in (on, off)] == [
        "Would the patient need reintubating at once?",
        "Does the patient need intubating now?",
    ]


def test_a_no_to_surgery_is_not_undone_by_what_an_earlier_yes_implies(ask):
    assert ask("extubated", 100, high_postoperative_risk="yes").findings["postoperative"].holds
    assert ask("extubated", 100, postoperative="no").ruling.rules == ("HFNC-6", "NIV-10b")


def test_the_questions_asked_first_are_those_where_some_answer_changes_the_advice(patients):
    draw, asked = random.Random(0), set()

    def answer(tag, reply):
        return Answer(at(100), tag, reply, recorded.findings[tag].holds if tag in recorded.findings else None, "me")

    def advice(answers):
        patient = Patient.of(recorded, answers)
        # What is shown does not depend on which other questions are open, and leaving them out is quicker.
        vars(patient)["case"] = patient.case.model_copy(update={"unconfirmed": None})
        in_doubt = [
            (mode, bool(patient.ruling.ruled_out_by(mode)), patient.shown(mode).withheld) for mode in doubted_modes
        ]
        return patient.ruling.verdict, patient.headline, patient.shown(advised).withheld, in_doubt

    for name in [*patients, *["pneumothorax", "ventilated", "extubated"] * 3]:
        recorded, advised = patients[name].recorded, draw.choice([None, "NIV", "HFNC"])
        tags = draw.sample(list(TAGS), draw.randrange(4))
        earlier = [answer(tag, draw.choice(["yes", "no", "not_sure"])) for tag in tags]
        patient = Patient.of(recorded, earlier)
        doubted_modes = [
            mode for mode in ("NIV", "HFNC") if patient.shown(mode).withheld and not patient.ruling.ruled_out_by(mode)
        ]
        now = advice(earlier)
        changing = [
            tag
            for tag, finding in patient.findings.items()
            if finding.holds is None and any(advice([*earlier, answer(tag, reply)]) != now for reply in ("yes", "no"))
        ]
        assert patient.deciding_questions([advised]) == changing, name
        asked.add(len(changing))
    assert len(asked) > 10


def test_an_entered_finding_counts_like_a_later_note_until_it_is_withdrawn(dataset, tmp_path):
    entries = Entries(tmp_path / "entries.sqlite")

    def finding(name, tag, hours=100):
        [patient] = patients_at(dataset, moments(dataset, [name], hours), entries=entries)
        return patient.findings[tag].holds, patient.findings[tag].source

    entries.add_findings("secretions", at(99), {"sputum_quantity": "low"})
    entries.add_findings("ventilated", at(100), {"sputum_quantity": "high", "cough_strength": "weak"})
    assert finding("secretions", "copious_secretions") == (False, "Entered at the bedside: scant secretions")
    assert finding("ventilated", "copious_secretions") == (True, "Entered at the bedside: copious secretions")
    assert finding("ventilated", "high_extubation_risk") == (None, "Entered at the bedside: weak cough")
    assert [finding("ventilated", "copious_secretions", hours) for hours in (99.9, 112.1)] == [(None, "")] * 2
    for name in ("secretions", "ventilated"):
        entries.withdraw_findings(name, at(100))
    assert finding("secretions", "copious_secretions") == (None, "In a respiratory-therapy note: copious secretions")
    assert finding("ventilated", "copious_secretions") == finding("ventilated", "high_extubation_risk") == (None, "")


def cut_at(export, hours):
    """The export as it would have been made at that hour: nothing later is in it, and no open stay has a bill."""
    cut, now = HandExport(), stamp(hours)
    known = ("admission_dttm", "recorded_dttm", "lab_result_dttm", "admin_dttm", "in_dttm", "start_dttm")
    known += ("revision_dttm", "radiology_report_dttm")
    ended = {row["hospitalization_id"] for row in export.tables["hospitalization"] if row["discharge_dttm"] < now}
    for table, rows in export.tables.items():
        for row in rows:
            if all(row.get(column, "") < now for column in known) and (
                table != "hospital_diagnosis" or row["hospitalization_id"] in ended
            ):
                unended = {name: None for name in ("discharge_dttm", "out_dttm") if row.get(name, "") >= now}
                cut.tables[table].append(
                    row | unended | ({"discharge_category": None} if "discharge_dttm" in unended else {})
                )
    return cut


def test_the_card_is_the_same_from_an_export_cut_at_its_time(dataset, tmp_path):
    answers, entries = Answers(tmp_path / "answers.sqlite"), Entries(tmp_path / "entries.sqlite")

    def cards(dataset):
        patients = patients_at(dataset, moments(dataset, EXPECTED), answers, entries)
        charts = charts_of(dataset, patients, [ModelAdvice()] * len(EXPECTED))
        return [(replace(patient.recorded, stay=0), patient.findings, chart) for patient, chart in charts]

    answers.add("ventilated", at(99), {"agitation": "yes"}, {}, "nurse")
    then = cards(cut_at(EXPORT, 100).build(tmp_path))
    answers.add("ventilated", at(101), {"agitation": "withdrawn", "copd": "yes"}, {}, "nurse")
    entries.add_findings("ventilated", at(101), {"sputum_quantity": "high"})
    for whole, cut in zip(cards(dataset), then, strict=True):
        assert whole == cut
