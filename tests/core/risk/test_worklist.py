from dataclasses import replace
from datetime import datetime

import pandas as pd
import pytest

from offvent.core.cli import main
from offvent.core.cohort.episodes import ventilated_at
from offvent.core.errors import UserError
from offvent.core.risk.worklist import day_start, format_trial, worklist, worklist_table
from offvent.core.site import Site
from offvent.core.storage.workspace import Workspace
from tests.exports import HandExport, at, stamp

NOW = 106  # 10:00 on the fifth day, which began at hour 96.
export, ON, OFF = HandExport(), {}, {}
FULL = {"mode_category": "Assist Control-Volume Control", "fio2_set": 0.4, "peep_set": 5}
TRIAL = FULL | {"mode_category": "Pressure Support/CPAP", "pressure_support_set": 5}


def on(name, group, trials="", barriers="", changes="", since=10, settings=FULL, **stay):
    ON[name] = (group, trials, barriers, changes)
    patient = export.stay(name, left=None, **stay).device(since, "IMV", **settings).vital(NOW - 0.5, "spo2", 96)
    return patient.device(max(since, 81), "IMV", **settings).location(0, None, "icu", "MICU")


def tried(patient, **results):
    for hours, result in results.items():
        patient.assessment(float(hours[1:].replace("_", ".")), "sbt_delivery_pass_fail", result)
    return patient


def off(name, support, signs="", changes="", end=90, first="Nasal Cannula", left=None, until=None, **settings):
    OFF[name] = (support, signs, changes)
    patient = export.stay(name, left=left).ventilated(10, end, off=None).device(end, first, **settings)
    return patient.location(0, until, "icu", "SICU")


tried(on("passed", "passed", "passed 08:30; failed yesterday 09:00"), h81="Fail", h104_5="Pass")
tried(on("failed", "failed", "failed 08:00"), h104="Fail", h104_5="Fail").note(105.5, "Failed SBT this morning.")
tried(on("failed then passed", "passed", "passed 09:00; failed 06:00"), h102="Fail", h105="Pass")
tried(on("passed then failed", "failed", "failed 09:00; passed 06:00"), h102="Pass", h105="Fail")
tried(on("failed last night", "ready", "failed yesterday 23:00"), h95="Fail")
tried(on("passed yesterday", "ready", "passed yesterday 11:00"), h83="Pass").note(101, "Passed SBT.")
tried(on("passed later", "ready"), h107="Pass")
on("stored later", "ready").row(
    "patient_assessments",
    recorded_dttm=stamp(104),
    stored_dttm=stamp(107),
    assessment_category="sbt_delivery_pass_fail",
    categorical_value="Pass",
)
worse = on("passed then worse", "not_ready", "passed 07:00", "FiO2 70%", "FiO2 40% → 70%")
tried(worse, h103="Pass").device(105, "IMV", **FULL | {"fio2_set": 0.7})
tried(on("held", "not_ready", "passed 07:00", "a note 1 h ago says not to extubate"), h103="Pass").note(
    105, "Do not extubate."
)
on("noted", "passed", "passed 09:00 (note)").note(105, "Passed SBT.")
tried(on("note too soon", "failed", "failed 08:00"), h104="Fail").note(105, "Passed SBT.")
on("under way", "no_result", "on trial settings since 09:30").device(105.5, "IMV", **TRIAL)
on("unjudged", "no_result", "trial settings 07:00 for 1 h, no result").device(103, "IMV", **TRIAL).device(
    104, "IMV", **FULL
)
on("performed", "no_result", "done 08:00, no result").assessment(104, "sbt_delivery_performed", "Yes")
tried(on("one trial", "passed", "passed 08:30"), h104_5="Pass").device(104, "IMV", **TRIAL).assessment(
    104, "sbt_delivery_performed", "Yes"
)
tried(on("second attempt", "failed", "on trial settings since 09:30; failed 06:00"), h102="Fail").device(
    105.5, "IMV", **TRIAL
)
comfort = tried(on("comfort", "comfort_care", "passed 08:00", "", "Now comfort care"), h104="Pass")
comfort.code_status(100, "AND").assessment(105, "gcs_total", 6)
tried(on("waiting", "passed", "passed 06:00"), h102="Pass").device(105, "IMV", **TRIAL)
on("tracheostomy", "ready", settings=FULL | {"tracheostomy": 1})
on("new", "ready", changes="Intubated 6 h ago", since=100)
on("no settings", "not_ready", barriers="no FiO2 or PEEP is charted to judge by", settings={})
again = on("reintubated", "not_ready", barriers="reintubated 3 h ago")
tried(again, h98="Pass").device(99, "Nasal Cannula").device(103, "IMV", **FULL)
weaning = on("weaning", "ready", changes="FiO2 60% → 40%; RASS −4 → 0", settings=FULL | {"fio2_set": 0.6})
weaning.assessment(80, "RASS", -4).assessment(104, "RASS", 0).device(104, "IMV", **FULL)
on("extubated later", "ready").device(107, "Nasal Cannula")
ON["silent"] = ("not_ready", "", "nothing charted for 16 h", "")
export.stay("silent", left=None).device(10, "IMV", **FULL).device(90, "IMV", **FULL)

off("well", "Nasal cannula 2 L/min", lpm_set=2).vital(105, "respiratory_rate", 18).vital(107, "spo2", 80)
off("tachypnoea", "Nasal cannula", "Respiratory rate 28").vital(103, "respiratory_rate", 27).vital(
    105, "respiratory_rate", 28
)
off("one fast rate", "Nasal cannula").vital(104, "respiratory_rate", 20).vital(105, "respiratory_rate", 28)
off("very fast", "Nasal cannula", "Respiratory rate 38; SpO2 88%").vital(104, "respiratory_rate", 20).vital(
    105, "respiratory_rate", 38
).vital(105, "spo2", 88)
off("ill on the ventilator", "Nasal cannula", end=104).vital(103, "spo2", 85).lab(
    104.2, "ph_arterial", 7.2, lab_collect_dttm=stamp(103.5)
).note(100, "Stridor.")
off("acidosis", "Nasal cannula", "pH 7.28; PaCO2 up from 40 to 60").lab(88, "pco2_arterial", 40).lab(
    105, "pco2_arterial", 60
).lab(105, "ph_arterial", 7.28)
off("retainer", "Nasal cannula").lab(88, "pco2_arterial", 58).lab(105, "pco2_arterial", 60).lab(
    105, "ph_arterial", 7.38
)
off("stridor", "Nasal cannula", "Stridor, noted 2 h ago").note(104, "Inspiratory stridor.")
off("stridor gone", "Nasal cannula").note(100, "Inspiratory stridor.").note(104, "No stridor.")
off("rescued", "NIV", "Stepped up to NIV 3 h ago", "Nasal cannula → NIV").device(103, "NIPPV")
off("preventive", "NIV", first="NIPPV").device(96, "High Flow NC").device(102, "NIPPV")
off(
    "more oxygen", "High-flow 50 L/min, 60%", "FiO2 up from 40% to 60%", first="High Flow NC", fio2_set=0.4, lpm_set=50
).device(104, None, fio2_set=0.6)
off("weaned", "Room air", changes="Face mask → room air", first="Face Mask").device(100, "Room Air")
off("terminal", "Room air", first="Room Air").code_status(89, "AND").vital(105, "spo2", 70)
off("moved", "Nasal cannula", changes="Now in Ward 4", until=100).location(100, None, "ward", "Ward 4")
off("goes home later", "Nasal cannula", left=110)
off("second time", "Nasal cannula", end=30).ventilated(40, 100)
export.stay("three days off", left=None).ventilated(10, 57)
export.stay("went home", left=100).ventilated(10, 90)
export.stay("died", left=100, to="Expired", died=100).ventilated(10, 90)
export.stay("day surgery", left=None).ventilated(100, 103).location(99, 104, "procedural").location(104, None, "ward")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worklist")
    return Site.open(export.write(folder / "export"), Workspace(folder / "workspace"))


@pytest.fixture(scope="module")
def small_bedside(small):
    return small.bedside(as_it_is=True)


@pytest.fixture(scope="module")
def listed(small_bedside):
    return {each.row["hospitalization_id"]: each for each in worklist(small_bedside, at(NOW)).patients}


def texts(items):
    return "; ".join(item.text for item in items)


def test_comfort_care_brings_no_warning_about_a_failed_extubation(listed):
    assert (texts(listed["comfort"].assessment.warnings), listed["comfort"].warnings) == ("GCS 6", [])


def test_nobody_is_missing_and_nobody_else_is_listed(listed):
    assert listed.keys() == ON.keys() | OFF.keys()


@pytest.mark.parametrize("name", ON)
def test_a_ventilated_patient_is_grouped_by_what_the_team_must_do(listed, name):
    patient = listed[name]
    trials = "; ".join(format_trial(trial, at(NOW), "UTC") for trial in reversed(patient.trials))
    assert (patient.group, trials, texts(patient.barriers), texts(patient.changes)) == ON[name]


@pytest.mark.parametrize("name", OFF)
def test_an_extubated_patient_has_their_support_and_warning_signs(listed, name):
    patient = listed[name]
    assert (patient.group, patient.support, texts(patient.warnings), texts(patient.changes)) == (
        "comfort_care" if name == "terminal" else "extubated",
        *OFF[name],
    )


def test_what_changes_the_meaning_of_a_row_is_said(listed):
    labels = {name: patient.labels for name, patient in listed.items() if patient.labels}
    assert labels == {
        "comfort": ["Comfort care"],
        "terminal": ["Comfort care"],
        "tracheostomy": ["Tracheostomy"],
        "reintubated": ["Reintubated"],
        "second time": ["Had been reintubated"],
    }
    assert listed["failed last night"].why_no_number == "the last trial failed"
    assert listed["moved"].units == {"SICU", "Ward 4"}


@pytest.mark.parametrize(
    ("time", "began"),
    [
        ("2024-03-01T08:00", "2024-02-29T06:00"),  # 02:00 in Chicago.
        ("2024-03-01T11:00", "2024-03-01T06:00"),
        ("2024-03-02T03:00", "2024-03-01T06:00"),
        ("2024-03-10T10:00", "2024-03-10T06:00"),  # 05:00 on the morning that the clocks go forward.
    ],
)
def test_today_is_the_sites_day_and_lasts_through_the_night(time, began):
    assert day_start(datetime.fromisoformat(time), "America/Chicago") == datetime.fromisoformat(began)


def test_at_night_the_evenings_failure_still_counts(small_bedside):
    groups = {each.row["hospitalization_id"]: each.group for each in worklist(small_bedside, at(98)).patients}
    assert groups["failed last night"] == "failed"


def test_the_command_and_python_give_one_table_with_todays_decisions(small, small_bedside, tmp_path, capsys):
    decide = {"by": "someone", "risk_visible": True}
    small.decisions.add("passed", at(105), "defer", "Procedure planned", **decide)
    small.decisions.add("passed", at(107), "extubate", "Ready", **decide)
    small.decisions.add("passed yesterday", at(84), "defer", "Too late in the day", **decide)
    small.decisions.add("reintubated", at(98.5), "extubate", "Ready", **decide)
    table = small.worklist(at(NOW), unit="micu")
    assert set(table["hospitalization_id"]) == ON.keys() - {"silent"}
    assert table.dropna(subset="decision")[["hospitalization_id", "decision"]].to_numpy().tolist() == [
        ["passed", "defer"]
    ]

    arguments = ["worklist", str(small.settings.data), "--workspace", str(small.workspace.root), "--at", str(at(NOW))]
    assert main([*arguments, "--unit", "MICU", "--out", str(tmp_path / "list.parquet")]) == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "list.parquet"), table, check_dtype=False)
    assert {"    5  Passed a trial", "    1  Comfort care"} <= set(capsys.readouterr().out.splitlines())
    with pytest.raises(UserError, match=r"no unit of that name.*MICU"):
        small.worklist(at(NOW), unit="CCU")


def test_the_simulated_morning_fills_every_group_and_silent_mode_orders_it_by_bed(site, bedside):
    end = bedside.dataset.end
    table = worklist_table(bedside, end, site.decisions)
    assert table["group"].nunique() == 7
    assert table.query("group == 'extubated'")["warnings"].str.contains("Respiratory rate 3").any()
    assert table["extubation_time"].isna().sum() == len(ventilated_at(bedside.dataset.records, [end]))
    assert table.query("group == 'passed'")["risk"].dropna().is_monotonic_decreasing

    silent = worklist_table(replace(bedside, silent=True), end, site.decisions)
    assert silent[["risk", "risk_low", "risk_high", "score"]].isna().all(axis=None)
    places = silent.query("group == 'passed'")[["unit", "bed"]].to_numpy().tolist()
    assert places == sorted(places, key=lambda place: (place[0].casefold(), place[1]))
    assert set(zip(silent["hospitalization_id"], silent["group"], strict=True)) == set(
        zip(table["hospitalization_id"], table["group"], strict=True)
    )
