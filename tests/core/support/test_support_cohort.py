"""Who is in the cohort, with which arm, outcome and covariates: each stay is a case worked out by hand."""

import random

import pandas as pd
import pytest

from offvent.core.cohort.criteria import PRESETS
from offvent.core.cohort.predictors import NOTE_CODES
from offvent.core.results.support.wording import format_outcome
from offvent.core.risk.bedside import Bedside
from offvent.core.risk.entries import Entries
from offvent.core.risk.readiness import Screen
from offvent.core.support.advisor import started_before, undecided
from offvent.core.support.cohort import about_absent, inputs_of, support_cohort
from offvent.core.support.covariates import COVARIATES, TABLE_1
from offvent.core.support.criteria import SupportCriteria
from offvent.core.support.features import table_1
from offvent.core.support.reasons import describe
from tests.exports import HandExport, at

END = 1000


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    export = HandExport()

    def start(name, device="NIPPV", **stay):
        return export.stay(name, **stay).device(10, device)

    start("niv").device(12, "High Flow NC")
    start("hfnc", "High Flow NC").device(8, "CPAP").device(10.5, "NIPPV").ventilated(178, 190)
    start("late").ventilated(178.1, 190)
    start("died", left=50, to="Expired")
    start("hospice", left=400, to="Hospice")
    start("returns", left=20)
    export.stay("returned", "patient-returns", admitted=60).ventilated(61, 70)
    start("sent", left=50, to="Acute Care Hospital")
    export.stay("recent", admitted=END - 20, left=None, to=None).device(END - 10, "NIPPV").device(END, "IMV")
    start("cpap", "CPAP")
    start("child", age=17)
    start("trach").device(9, "Trach Collar")
    start("home").billed("Z99.89", 1)
    start("asleep", "High Flow NC").problem(1, "G47.33").vital(9, "respiratory_rate", 16)
    start("apnoea_in_failure").problem(1, "G47.33").vital(9, "respiratory_rate", 30)
    start("both").device(10, "High Flow NC")
    start("dni").code_status(2, "DNR/DNI")
    start("dnr").code_status(2, "DNR").code_status(11, "DNR/DNI")

    charted = start("charted").location(1, 4, "ed").location(4, None, "ward").problem(1, "J44.1").billed("I50.9", 1)
    charted.problem(1, "I50.9", ended=5).problem(1, "G47.33", ended=5)
    charted.vital(3, "spo2", 95).vital(9.5, "spo2", 88).vital(10, "spo2", 99).lab(4, "lactate", 18, "mg/dL")
    charted.lab(2, "pco2_arterial", 6, "kPa").lab(8, "pco2_venous", 65).lab(9, "ph_arterial", 7.3).lab(
        8, "ph_venous", 7.1
    )
    charted.device(7, "Nasal Cannula", lpm_set=4).device(9.8, None, fio2_set=0.6, peep_set=8)
    charted.device(9.9, "Nasal Cannula", lpm_set=50, fio2_set=0.7)
    charted.bolus(2, "prednisone", 40, "mg").bolus(2, "fentanyl", 25, "mcg").bolus(
        2, "heparin", 5, "units", "not_given"
    )
    long = (
        export.stay("infused")
        .device(60, "NIPPV")
        .infusion(1, "amiodarone", 1, "mg/min")
        .bolus(30, "prednisone", 5, "mg")
    )
    long.infusion(1, "nicardipine", 5, "mg/h").infusion(30, "nicardipine", 0, "mg/h", "stop")
    long.infusion(59, "epoprostenol", 50, "ng/kg/min", route="inhaled")

    extubated = export.stay("extubated").ventilated(1, 40, "High Flow NC", peep_set=5).note(38, "Copious secretions.")
    extubated.device(39.5, None, peep_set=10).device(60, "IMV")
    export.stay("rescued").ventilated(1, 40).device(50, "NIPPV")

    for name in ("ready", "unready"):
        stay = export.stay(name, admitted=END - 20, left=None, to=None).vital(END - 1, "spo2", 94).billed("Z99.11", 1)
        stay.device(END - 15, "IMV").device(END - 3, "IMV", peep_set=8).device(END - 1, "IMV", peep_set=4)
        stay.assessment(END - 1, "sbt_delivery_pass_fail", "Pass" if name == "ready" else "Fail")
        stay.assessment(END - 1, "gcs_total", 7)

    for name, litres in (("waiting", 6), ("comfortable", 2)):
        export.stay(name, left=None, to=None).device(END - 1, "Nasal Cannula", lpm_set=litres).vital(END, "spo2", 94)
    export.stay("forgotten", left=None, to=None).device(5, "Face Mask", fio2_set=0.6)
    return export.build(tmp_path_factory.mktemp("support"))


def starts(dataset, **choices):
    return support_cohort(dataset, SupportCriteria(**choices)).starts.set_index("hospitalization_id")


def test_each_stay_is_excluded_for_its_first_reason(dataset):
    assert starts(dataset)["exclusion_reason"].dropna().to_dict() == {
        "cpap": "cpap_alone",
        "child": "under_age",
        "extubated": "earlier_ventilation",
        "rescued": "earlier_ventilation",
        "trach": "tracheostomy",
        "home": "home_support",
        "asleep": "home_support",
        "both": "both_modes",
        "dni": "do_not_intubate",
        "sent": "unknown_outcome",
        "recent": "unknown_outcome",
    }
    cohort = support_cohort(dataset, SupportCriteria())
    assert (cohort.flow.started, cohort.flow.treated, cohort.flow.control, cohort.flow.events) == (21, 9, 1, 3)
    assert sum(step.stays for step in cohort.flow.exclusions) == 11
    assert "9 on NIV and 1 on HFNC" in cohort.too_few


def test_the_arm_is_the_first_mode_whatever_follows(dataset):
    rows = starts(dataset).loc[["niv", "hfnc"]]
    assert rows["given"].tolist() == ["NIV", "HFNC"]
    assert (rows["time"] == at(10)).all()


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({}, [0, 1, 0, 1, 0, 1]),
        ({"window_hours": 169}, [0, 1, 1, 1, 0, 1]),
        ({"outcome": "imv"}, [0, 1, 0, 0, 0, 1]),
        ({"outcome": "death_or_hospice"}, [0, 0, 0, 1, 1, 0]),
    ],
)
def test_outcomes(dataset, choices, expected):
    names = ["niv", "hfnc", "late", "died", "hospice", "returns"]
    assert starts(dataset, **choices).loc[names, "outcome"].tolist() == expected


def test_covariates_are_the_last_known_before_time_zero(dataset):
    row = starts(dataset).loc["charted"]
    expected = {"spo2": 88, "spo2_age_hours": 0.5, "lactate": 1.998, "pco2_arterial": 60, "pco2_arterial_age_hours": 2}
    expected |= {"ph_arterial": 7.3, "fio2_set": 0.33, "fio2_set_age_hours": 3}
    expected |= {"in_emergency": 0, "on_ward": 1, "hours_before_unit": 4, "hours_in_unit": 6}
    expected |= {"copd": 1, "congestive_heart_failure": 0, "steroid": 1, "analgesic_infusion": 0, "anticoagulant": 0}
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert [describe(row, name) for name in ("pco2_arterial", "fio2_set", "lactate", "obesity", "bnp")] == [
        "Venous PCO2 65 mmHg",
        "FiO2 33% (estimated from 4 L/min)",
        "Lactate 2.0 mmol/L (6 h ago)",
        None,
        None,
    ]


def test_a_drug_counts_while_it_runs_or_for_a_day(dataset):
    expected = {"antiarrhythmic_infusion": 1, "antihypertensive_infusion": 0, "steroid": 0}
    expected |= {"inhaled_prostacyclin": 1, "vasodilator_infusion": 0}
    assert starts(dataset).loc["infused", list(expected)].to_dict() == expected


def test_table_1_is_whole_and_what_the_export_lacks_is_named(dataset):
    kinds = pd.Series([covariate.kind for covariate in TABLE_1.values()]).value_counts()
    assert (kinds["flag"] + kinds["counted"], kinds["measured"], kinds["condition"], kinds["drug"]) == (6, 50, 63, 12)
    absent = set(support_cohort(dataset, SupportCriteria()).absent)
    assert {"BNP", "Heart rate", "Anticoagulant"} <= absent
    assert not {"SpO2", "PaCO2", "Corticosteroid", "Age"} & absent
    (sentence,) = about_absent(["BNP", "Heart rate"])
    assert (sentence.endswith(": BNP, Heart rate."), about_absent([])) == (True, [])


def test_after_extubation_the_choice_is_made_on_the_ventilator(dataset):
    rows = starts(dataset, setting="after_extubation")
    assert rows.index.tolist() == ["extubated"]
    columns = ["given", "start", "time", "peep_set", "sputum_quantity", "outcome"]
    assert rows.loc["extubated", columns].tolist() == ["HFNC", at(40), at(39.5), 5, 3, 1]


def bedside_of(dataset, folder):
    return Bedside(dataset, PRESETS["paper"], None, None, Screen(), Entries(folder / "entries.sqlite"))


def test_who_may_need_support_now(dataset, tmp_path):
    bedside = bedside_of(dataset, tmp_path)
    assert undecided(bedside, SupportCriteria(), None, dataset.end)["hospitalization_id"].tolist() == ["waiting"]
    assert undecided(bedside, SupportCriteria(), None, at(END - 0.5)).empty
    rows = undecided(bedside, SupportCriteria(setting="after_extubation"), None, dataset.end).set_index(
        "hospitalization_id"
    )
    assert rows["unready"].to_dict() == {"recent": False, "ready": False, "unready": True}
    assert rows["withheld"].fillna("")[["ready", "unready"]].tolist() == [
        "",
        "Not ready: breathing trial failed 1 h ago",
    ]
    assert any(flag.text.startswith("GCS 7") for flag in rows.at["ready", "warnings"])
    said = {name: describe(rows.loc["ready"], name) for name in COVARIATES if name not in NOTE_CODES}
    assert (said["peep_set"], said["gcs_total"]) == ("PEEP 6 cmH2O (4 h mean, latest 4)", "GCS 7")


@pytest.mark.parametrize(
    ("name", "hours", "said"),
    [
        ("hfnc", 16, "Not intubated in 6 h so far"),
        ("hfnc", 179, "Intubated after 7.0 days"),
        ("died", 49, "Not intubated in 39 h so far"),
        ("died", 51, "Died after 40 h"),
        ("sent", 49, "Not intubated in 39 h so far"),
        ("sent", 300, "Outcome unknown: went to another hospital"),
        ("late", 300, "Not intubated in 7 days"),
    ],
)
def test_what_followed_is_told_only_as_far_as_the_chosen_time(dataset, name, hours, said):
    stay = int(starts(dataset).at[name, "stay"])
    [row] = started_before(dataset, SupportCriteria(), None, at(hours), [stay]).to_dict("records")
    assert format_outcome(row, SupportCriteria()) == said


def hospital(seed):
    """Every seed has the same charts before hour 48. Its arm, that arm's early settings and all that follows differ."""
    export, past, future = HandExport(), random.Random(0), random.Random(seed)

    def chart(stay, draw, hours):
        stay.vital(draw.choice(hours), draw.choice(["spo2", "sbp"]), draw.uniform(80, 100))
        stay.lab(draw.choice(hours), draw.choice(["pco2_arterial", "pco2_venous", "bun"]), draw.uniform(30, 70))
        stay.device(draw.choice(hours), draw.choice(["Nasal Cannula", "Room Air"]), lpm_set=draw.randint(1, 6))
        stay.location(draw.choice(hours), None, draw.choice(["ed", "ward", "icu"]))
        stay.problem(draw.choice(hours), draw.choice(["J44.1", "I50.9", "N17.9"]))
        stay.infusion(draw.choice(hours), "heparin", 5, "units/h", draw.choice(["start", "stop"]))
        stay.bolus(draw.choice(hours), "prednisone", 5, "mg", draw.choice(["given", "not_given"]))

    export.stay("ventilated").ventilated(1, 30)
    for number in range(20):
        stay = export.stay(f"s{number}", left=future.choice([60, 300]), to=future.choice(["Home", "Expired"]))
        for _ in range(3):
            chart(stay, past, [2, 20, 40, 47, 48 - 1 / 3600])
            chart(stay, future, [48, 48, 48.5, 55])
        settings = {"fio2_set": future.choice([0.4, 0.8]), "lpm_set": future.choice([40, 60]), "peep_set": 8}
        stay.device(future.choice([47.5, 47.9]), future.choice([None, "Other", "Nasal Cannula"]), **settings)
        stay.device(48, future.choice(["NIPPV", "High Flow NC"]), **settings).billed(future.choice(["J44.1", "C34"]), 1)
    return export


def test_neither_the_arm_nor_anything_from_time_zero_on_changes_an_input(tmp_path):
    found = []
    for seed in (1, 2):
        export = hospital(seed)
        for table in export.tables.values():
            random.Random(seed).shuffle(table)
        dataset = export.build(tmp_path / str(seed))
        rows = starts(dataset).sort_index()
        found.append((rows["given"], pd.concat(inputs_of(rows, "first"), axis="columns")))
    assert not found[0][0].equals(found[1][0])
    pd.testing.assert_frame_equal(found[0][1], found[1][1], check_exact=True)
    assert (
        rows[["spo2", "pco2_arterial", "fio2_set", "copd", "on_ward", "anticoagulant", "steroid"]].nunique().min() > 1
    )
    pd.testing.assert_series_equal(table_1(dataset, rows[:1]).iloc[0][list(TABLE_1)], rows.iloc[0][list(TABLE_1)])
