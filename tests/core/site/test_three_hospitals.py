"""A study in three workspaces, which share nothing but the files in `sent`."""

import json
import re
from types import SimpleNamespace

import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import brier_score_loss, roc_auc_score

from offvent import RiskModelFile, Site
from offvent.core.cli import main
from offvent.core.cohort.selection import included
from offvent.core.simulation import simulate

pytestmark = pytest.mark.slow


def run(site, *arguments):
    assert main([*map(str, arguments), *(site.arguments() if site else ())]) == 0


def cohort_of(site, split=None):
    return included(site.dataset().stays, site.settings.criteria, split)


@pytest.fixture(scope="module")
def study(site, tmp_path_factory):
    """North and south train a model each. East is too small to, and all three number their patients alike."""
    folder = tmp_path_factory.mktemp("study")
    sites, sent = {"north": site}, folder / "sent"
    for seed, (name, stays) in enumerate({"south": 1300, "east": 450}.items(), 2):
        simulate(folder / name, stays=stays, seed=seed)
        sites[name] = Site.open(folder / name, folder / f"{name}-workspace")
    for name in ("north", "south"):
        run(sites[name], "export-model", "--out", sent / f"{name}.json")
    for name, each in sites.items():
        run(each, "validate", sent / "north.json", "--out", sent / f"at-{name}")
    run(None, "pool", sent / "at-south", sent / "at-east", "--out", sent / "pooled")
    run(None, "combine-models", sent / "north.json", sent / "south.json", "--out", sent / "combined.json")
    return SimpleNamespace(sent=sent, sites=sites, **sites)


def test_only_patients_whom_the_model_never_saw_are_counted(study):
    results = {path.parent.name: json.loads(path.read_bytes()) for path in study.sent.glob("*/results.json")}
    model = study.north.bedside().model
    assert set(cohort_of(study.east)["patient_id"]) & model.patients
    for name, split in {"north": "test", "south": None, "east": None}.items():
        found, patients = results[f"at-{name}"], cohort_of(study.sites[name], split)
        assert found["study"]["internal"] == (name == "north")
        assert found["n"] == pytest.approx(len(patients), abs=5)
        expected = roc_auc_score(patients["failed"], model.risk(patients, out_of_fold=False))
        assert found["auroc"] == pytest.approx(expected, abs=0.005)
    low, high = sorted(results[name]["auroc"] for name in ("at-south", "at-east"))
    assert low <= results["pooled"]["auroc"] <= high
    combined = RiskModelFile.load(study.sent / "combined.json")
    assert [combined.unseen(each.dataset())[1] for each in study.sites.values()] == [False, False, True]


def counts_in(value, key=""):
    if isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from counts_in(each, name)
    elif key in ("n", "patients", "failures", "known") and value:
        yield value


def test_no_file_that_was_sent_holds_an_id_a_date_a_path_or_a_small_count(study):
    rosters = [pd.read_parquet(each.settings.data / "roster.parquet") for each in study.sites.values()]
    people = pd.concat([*rosters, *(each.dataset().stays[["patient_id"]] for each in study.sites.values())])
    private = {str(each) for name in ("patient_id", "hospitalization_id", "mrn") for each in people[name].dropna()}
    files = [path for path in study.sent.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} >= {".json", ".csv", ".html"}
    for path in files:
        text = path.read_text(encoding="utf-8")
        shown = BeautifulSoup(text, "html.parser").get_text(" ") if path.suffix == ".html" else text
        assert private.isdisjoint(re.findall(r"(?<![\w.])[\w-]+", text)), path.name
        assert not re.search(r"20\d\d-\d\d-\d\d|\d [A-Z][a-z]{2} 20\d\d", shown), path.name
        assert str(study.sent.parents[1]) not in text
        assert not re.search(r"(?<![\d.,])[1-9] (patient|failure(?!s caught)|success|extubation)", shown), path.name
        if path.suffix == ".json":
            assert {count % 10 for count in counts_in(json.loads(text))} == {0}, path.name
        if path.suffix == ".csv":
            counts = pd.read_csv(path, dtype=str).filter(regex="(?i)^(n|patients|failures|failed)$")
            assert not counts.isin([str(count) for count in range(1, 10)]).any(axis=None), path.name
    for name in ("north", "south", "combined"):
        for column, each in RiskModelFile.load(study.sent / f"{name}.json").inputs.items():
            assert "=" not in column or not 0 < each.mean * each.known < 9.5, column


def test_a_small_hospital_ranks_with_an_imported_model_until_its_outcomes_earn_probabilities(study, offvent, tmp_path):
    whole, where = study.east.settings.data, study.east.arguments()
    stays = pd.read_parquet(whole / "clif_hospitalization.parquet").sort_values("admission_dttm")[-90:]
    for path in whole.glob("*.parquet"):
        table = pd.read_parquet(path)
        key = next((name for name in ("hospitalization_id", "patient_id") if name in table), None)
        (table[table[key].isin(stays[key])] if key else table).to_parquet(tmp_path / path.name)

    said = offvent("import-model", study.sent / "combined.json", tmp_path, *where)
    assert re.search(r"imported from combined.json .* at 2 hospitals\). It only ranks", said)
    east = Site.open(name="east", workspace=study.east.workspace)
    ranked = east.score().dropna(subset="score")
    assert (set(ranked["model"]), ranked["risk"].count()) == ({"imported"}, 0)

    assert "recalibrated here" in offvent("build", whole, *where)
    earned, patients = study.east.bedside(), cohort_of(study.east)
    assert earned.model.risk(patients).sum() == pytest.approx(patients["failed"].sum())
    risks = study.east.score().set_index("hospitalization_id").loc[ranked["hospitalization_id"]]
    assert risks["risk"].is_monotonic_decreasing
    assert ((risks["risk_low"] < risks["risk"]) & (risks["risk"] < risks["risk_high"])).all()
    assert east.build().model == earned.model
    assert "now uses model version 1" in offvent("import-model", study.sent / "combined.json", *where)
    assert study.east.export_model().id == RiskModelFile.load(study.sent / "combined.json").id


def test_an_imported_model_outlasts_builds_and_is_compared_on_patients_whom_neither_saw(study, offvent):
    south, own = study.south, study.south.bedside().model
    assert south.import_model(study.sent / "north.json").version == south.build().version == 2
    assert south.model.training_data(south.dataset()).inputs.patients == len(own.patients)
    found, patients = south.compare_versions(1, 2), cohort_of(south, "test")
    risks = own.risk(patients), RiskModelFile.load(study.sent / "north.json").risk(patients)
    for difference, measure in ((found.auroc_difference, roc_auc_score), (found.brier_difference, brier_score_loss)):
        first, second = (measure(patients["failed"], risk) for risk in risks)
        assert difference.low < difference.value == pytest.approx(second - first)
    assert f"{len(patients)} patients whom neither" in offvent("compare-versions", 1, 2, *south.arguments())
    assert "No version was added" in offvent("retrain", *south.arguments())
    assert (south.bedside().version, south.model.stored.numbers()) == (1, [2, 1])
