"""A patient who cannot be extubated gets no number, and one with a warning sign is never called low risk."""

from dataclasses import replace

import pytest

from offvent.core.risk.design import BUILT_IN_PREDICTORS
from offvent.core.risk.flags import flags_for
from offvent.core.risk.patient import patient_view
from offvent.core.risk.readiness import Concern, Screen
from offvent.core.risk.reasons import describe, facts
from offvent.core.risk.ward import score_table, ward
from offvent.core.site import Site
from offvent.core.storage.workspace import Workspace
from tests.exports import HandExport, at, stamp

NOW = 100
TRIAL = "sbt_delivery_pass_fail"
SETTINGS = {"fio2_set": 0.4, "peep_set": 5, "plateau_pressure_obs": 16}
export, CASES = HandExport(), []


def case(name, withheld=None, flags=()):
    CASES.append(pytest.param(name, withheld and f"Not ready: {withheld}", list(flags), id=name))
    stay = export.stay(name).device(0, "IMV").device(NOW - 20, "IMV", **SETTINGS).device(NOW - 1, "IMV", **SETTINGS)
    for category, value in {"spo2": 98, "temp_c": 37, "respiratory_rate": 16}.items():
        stay.vital(NOW - 1, category, value)
    return stay.lab(NOW - 1, "bun", 15).lab(NOW - 1, "hemoglobin", 12)


def breathing(stay, rate, volume):
    return stay.device(NOW - 0.5, "IMV", mode_category="ps_or_cpap", resp_rate_obs=rate, tidal_volume_obs=volume)


def written(stay, category, text, name=None):
    columns = {"assessment_category": category, "text_value": text, "assessment_name": name}
    return stay.row("patient_assessments", recorded_dttm=stamp(NOW - 1), **columns)


def glasgow(stay, **parts):
    for part, score in parts.items():
        stay.assessment(NOW - 1, f"gcs_{part}", score)


sickest = case(
    "sickest",
    "a note 10 min ago says not to extubate (“DO NOT EXTUBATE”), breathing trial failed 16 min ago, arterial pH 7.15",
    ["Airway swelling (“Tongue swollen”)", "No cuff leak (“Cuff leak 20 mL”)", "RSBI 181", "GCS 5"],
)
breathing(sickest, 38, 210).assessment(NOW - 0.27, TRIAL, "Fail").assessment(NOW - 1, "gcs_total", 5)
sickest.lab(NOW - 3, "ph_arterial", 7.45).lab(NOW - 0.5, "ph_arterial", 7.15).lab(NOW - 0.5, "pco2_arterial", 88)
sickest.note(NOW - 0.17, "Tongue swollen. Cuff leak 20 mL. DO NOT EXTUBATE.")

case("failed-yesterday", "breathing trial failed 23 h ago").assessment(NOW - 23.5, TRIAL, "Fail")
case("failed-long-ago").assessment(NOW - 25, TRIAL, "Fail")
case("failed-then-passed").assessment(NOW - 9, TRIAL, "Fail").assessment(NOW - 1, TRIAL, "Pass")
case("failed-then-no-result", "breathing trial failed 2 h ago").assessment(NOW - 2, TRIAL, "Fail").assessment(
    NOW - 1.9, "sbt_delivery_performed", "Yes"
)
case("note-fails", "a note 1 h ago says that a breathing trial failed (“Failed SBT”)").assessment(
    NOW - 9, TRIAL, "Pass"
).note(NOW - 1, "Failed SBT.")
case("note-fails-then-passed").note(NOW - 9, "Failed SBT.").assessment(NOW - 1, TRIAL, "Pass")
case("note-passes-too-soon", "breathing trial failed 2 h ago").assessment(NOW - 2, TRIAL, "Fail").note(
    NOW - 1, "Passed SBT."
)
case(
    "note-passes-later", flags=["Trial charted as failed 20 h ago, though a later note says passed (“Passed SBT”)"]
).assessment(NOW - 20, TRIAL, "Fail").note(NOW - 1, "Passed SBT.")
for word in ("Failure", "UNSUCCESSFUL", "Not tolerated", "Failed - tachypnea"):
    case(word, "breathing trial failed 1 h ago").assessment(NOW - 1, TRIAL, word)
written(case("failed-in-text", "breathing trial failed 1 h ago"), TRIAL, "Fail")
written(case("stopped", "breathing trial failed 1 h ago"), "sbt_fail_reason", "RR > 35 for > 5 min", "SBT Stopped")
written(case("deferred"), "sbt_fail_reason", "Chronic vent dependent patient", "SBT Deferred")
written(case("no-reason"), "sbt_fail_reason", "N/A")

case("acid", "arterial pH 7.249").lab(NOW - 11, "ph_arterial", 7.249)
case("ph-at-limit").lab(NOW - 1, "ph_arterial", 7.25)
case("acid-long-ago").lab(NOW - 13, "ph_arterial", 7.1)
case("acid-corrected").lab(NOW - 3, "ph_arterial", 7.0).lab(NOW - 1, "ph_arterial", 7.35)
case("two-gases-at-once", "arterial pH 7.15").lab(NOW - 1, "ph_arterial", 7.45).lab(NOW - 1, "ph_arterial", 7.15)
case("older-gas-reported-last", "arterial pH 7.15").lab(NOW - 1, "ph_arterial", 7.15).lab(
    NOW - 0.5, "ph_arterial", 7.4, lab_collect_dttm=stamp(NOW - 3)
)
case("venous-acid", flags=["Venous pH 7.10"]).lab(NOW - 1, "ph_venous", 7.1)
case("pf-90", "PaO2/FiO2 90").lab(NOW - 1, "po2_arterial", 36)
case("pf-100", flags=["PaO2/FiO2 100"]).lab(NOW - 1, "po2_arterial", 40)
case("pf-150").lab(NOW - 1, "po2_arterial", 60)
case("pf-on-the-oxygen-of-its-draw", "PaO2/FiO2 95").device(NOW - 3, "IMV", fio2_set=1).lab(
    NOW - 0.5, "po2_arterial", 95, lab_collect_dttm=stamp(NOW - 2)
)

breathing(case("rsbi-105"), 21, 200)
case("gcs-8", flags=["GCS 8"]).assessment(NOW - 1, "gcs_total", 8)
case("gcs-9").assessment(NOW - 1, "gcs_total", 9)
case("gcs-6t", flags=["GCS 6"]).assessment(NOW - 1, "gcs_total", "6T")
glasgow(case("gcs-in-parts", flags=["GCS 7"]), eye=2, verbal=1, motor=4)
glasgow(case("gcs-15-for-a-tube", flags=["GCS 3"]), eye=1, verbal=0, motor=1, total=15)
glasgow(case("gcs-verbal-left-out"), eye=2, motor=5, total=11)
breathing(case("rsbi-under-the-last-mode", flags=["RSBI 190"]), 20, 400).device(
    NOW - 0.2, None, resp_rate_obs=38, tidal_volume_obs=200
)
case("rsbi-on-full-support").device(NOW - 2, "IMV", mode_category="acvc").device(
    NOW - 0.2, "IMV", resp_rate_obs=34, tidal_volume_obs=300
)
case("unseen", flags=["SpO2 82%, below the model's range"]).vital(NOW - 0.5, "spo2", 82)

case("doctor-says-no", "a note 2 h ago says not to extubate (“Do not extubate”)").revision(
    "n", 1, NOW - 2, NOW - 2, "Do not extubate.", kind="Physician Progress Note"
)
for name, flags in (("doctor-finds-no-leak", ["No cuff leak (“Cuff leak 40 mL”)"]), ("therapist-finds-one-later", [])):
    case(name, flags=flags).revision("n", 1, NOW - 3, NOW - 3, "Cuff leak 40 mL.", kind="Physician Progress Note").note(
        NOW - (5 if flags else 1), "Cuff leak present."
    )
case("chest-drain").revision("n", 1, NOW - 3, NOW - 3, "Chest tube to suction, no air leak.", kind="Nursing Note")
case("addendum-says-no", "a note 1 h ago says not to extubate (“Do not extubate”)").revision(
    "n", 1, NOW - 30, NOW - 30, "Stable."
).revision("n", 2, NOW - 30, NOW - 1, "Stable. Do not extubate.")
case("said-no-last-night", flags=["A note 14 h ago said not to extubate (“Do not extubate”)"]).note(
    NOW - 14, "Do not extubate."
)
case("no-was-lifted").note(NOW - 6, "Do not extubate.").note(NOW - 1, "OK to extubate.")
case("stridor-yesterday", flags=["Stridor, noted 30 h ago"]).note(NOW - 30, "Stridor.").note(NOW - 1, "Resting.")
case("stridor-gone").note(NOW - 30, "Stridor.").note(NOW - 1, "No stridor.")
case("difficult-airway", flags=["Difficult airway, noted 4.0 days ago"]).note(NOW - 96, "Difficult airway.")
case("ticked")
case("entered").note(NOW - 2, "Cough: vigorous, spontaneous. Thick white secretions.")


@pytest.fixture(scope="module")
def small_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flags")
    return Site.open(export.write(folder / "export"), Workspace(folder / "workspace"))


@pytest.fixture(scope="module")
def small(small_site):
    return small_site.bedside()


@pytest.fixture(scope="module")
def scores(small):
    return score_table(small, at(NOW)).set_index("hospitalization_id").fillna({"withheld": "", "flags": ""})


def view_of(bedside, name):
    (stay,) = bedside.stays.index[bedside.stays["hospitalization_id"] == name]
    return patient_view(bedside, stay, at(NOW))


@pytest.mark.parametrize(("name", "withheld", "flags"), CASES)
def test_what_withholds_and_what_flags(scores, name, withheld, flags):
    assert (scores.at[name, "withheld"], scores.at[name, "flags"]) == (withheld or "", "; ".join(flags))
    assert scores["score"].isna()[name] == bool(withheld)


def test_the_default_time_covers_late_rows_but_not_misdated_ones(tmp_path):
    late = HandExport()
    stay = late.stay("late", left=None, to=None).ventilated(0, NOW + 1, off=None).vital(NOW, "spo2", 98)
    stay.assessment(NOW + 0.1, TRIAL, "Fail").lab(NOW + 0.2, "ph_arterial", 7.1).note(NOW + 0.25, "Do not extubate.")
    stay.note(NOW + 9000, "Resting.")
    late.stay("gone", left=50).lab(NOW + 3, "bun", 15).ventilated(0, 30)
    bedside = Site.open(late.write(tmp_path / "export"), Workspace(tmp_path / "workspace")).bedside()
    assert bedside.dataset.manifest.inventory.end == at(NOW + 0.25)
    assert len(ward(bedside, bedside.dataset.end)[0].now.grounds["Not ready"]) == 3


def test_the_facts_of_the_sickest_patient(small):
    row = view_of(small, "sickest").now.row
    assert facts(row)["Arterial gas"] == "pH 7.15, PaCO2 88 (30 min ago)"
    assert facts(row)["Last breathing trial"] == "Failed 16 min ago"
    assert describe(row, "ph_arterial") == "Arterial pH 7.30 (4 h mean, latest 7.15)"


def test_a_site_can_edit_every_limit(small_site):
    screen = Screen(
        min_ph=7.2,
        min_pf_ratio=80,
        failed_trial_hours=6,
        flag_rsbi_over=100,
        flag_gcs_at_most=9,
        flag_pf_ratio_under=95,
    )
    flags = {
        p.now.row["hospitalization_id"]: p.now.flags
        for p in ward(small_site.changed(screen=screen).bedside(), at(NOW))
        if not p.now.withheld
    }
    assert [flags[name] for name in ("acid", "pf-90", "pf-100", "failed-yesterday", "rsbi-105", "gcs-9")] == [
        [],
        ["PaO2/FiO2 90"],
        [],
        ["Breathing trial failed 23 h ago"],
        ["RSBI 105"],
        ["GCS 9"],
    ]


def test_a_flagged_risk_is_never_called_lower(bedside):
    lowest = min((p.now for p in ward(bedside, bedside.dataset.end) if p.now.risk), key=lambda patient: patient.risk)
    assert "lower than usual" in replace(lowest, warnings=[]).band.lower()
    assert replace(lowest, warnings=[Concern("GCS 5")]).band == "Flagged: do not read as low"


def test_a_value_beyond_the_training_patients_is_flagged(bedside):
    patient = next(p.now for p in ward(bedside, bedside.dataset.end) if p.now.risk)
    assert (
        "Heart rate 240/min, above the model's range"
        in bedside._screened({**patient.row, "heart_rate_latest": 240}, {}).flags
    )


@pytest.mark.parametrize(
    ("stay", "name", "flag"),
    [
        ("pf-100", "pf_ratio", "PaO2/FiO2 100, below the model's range"),
        ("gcs-8", "gcs", "GCS 8, below the model's range"),
        ("rsbi-under-the-last-mode", "rsbi", "RSBI 190, below the model's range"),
        ("unseen", "spo2", "SpO2 82%, below the model's range"),
    ],
)
def test_one_value_gives_one_flag(small, stay, name, flag):
    row, built_in = view_of(small, stay).now.row, BUILT_IN_PREDICTORS[name]
    predictors = {name: built_in, "own": replace(built_in, source=built_in.source or name)}
    ranges = dict.fromkeys(predictors, (200, 300))
    assert flags_for({**row, "own": row[f"{name}_latest"]}, {}, Screen(), ranges, predictors) == [Concern(flag)]


def test_a_difficult_airway_on_the_checklist_is_flagged_until_it_is_withdrawn(small):
    small.entries.tick("ticked", at(NOW - 30), "difficult_airway", True)
    assert view_of(small, "ticked").now.flags == ["Difficult airway"]
    small.entries.withdraw_findings("ticked", at(NOW))
    assert view_of(small, "ticked").now.flags == []
    assert not view_of(small, "ticked").checklist.ticked


def test_an_entry_takes_the_place_of_the_notes_phrase(small):
    small.entries.add_findings("entered", at(NOW), {"cough_strength": "weak", "cuff_leak": "no"})
    view = view_of(small, "entered")
    (note,) = view.notes
    assert note.replaced == {"cough_strong"}
    assert (note.describe("cough"), note.describe("sputum")) == ("Coughs unaided", "Thick secretions, not discoloured")
    assert view.checklist.entered == {"no_cuff_leak"}
    assert (view.format_source("cuff_leak"), view.format_source("cough")) == ("entered", "entered and from notes")


def test_a_model_trained_after_the_time_shown_says_so(bedside):
    assert bedside.hindsight(bedside.dataset.end) is None
    assert "trained after the time shown" in bedside.hindsight(bedside.stays["imv_start"].median())
