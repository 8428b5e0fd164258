"""A large cohort's slow fits are shared among processes, which must change no result."""

import shutil

import pytest

from offvent.core.cohort.dataset import Dataset
from offvent.core.risk.cohort import Cohort
from offvent.core.risk.evaluation.store import Evaluation
from offvent.core.risk.sweeps import BOOSTING, Point, Sweeps

pytestmark = pytest.mark.slow


@pytest.fixture
def copy(evaluation, tmp_path, monkeypatch):
    monkeypatch.setattr(Cohort, "worker_count", lambda self: 2)
    (folder := tmp_path / evaluation.dataset.folder.name).mkdir()
    for name in ("manifest.json", "ventilated_stays.parquet"):
        shutil.copy(evaluation.dataset.folder / name, folder)
    return Dataset.open(folder)


def test_workers_give_the_same_evaluation(evaluation, copy):
    again, counted = Evaluation(copy, evaluation.criteria), []
    shutil.copytree(evaluation.folder, again.folder, ignore=shutil.ignore_patterns(".*", "*report-*"))
    for step in ("subgroups", "cox_bmn", "gb_b", "coefficients"):
        (again.folder / f"{step}.json").unlink()
    again.run(lambda step, done, total: counted.append(total - done))
    assert again.results() == evaluation.results()
    assert again.predictions().equals(evaluation.predictions())
    assert counted == [4, 3, 2, 1, 0]


def test_workers_give_the_same_sweeps(evaluation, copy, monkeypatch):
    criteria, sweeps = evaluation.criteria, Sweeps(copy)
    few = [Point(criteria), *(Point(criteria.changed(window_hours=hours), BOOSTING, "patients") for hours in (48, 168))]
    monkeypatch.setattr("offvent.core.risk.sweeps.points", lambda sweep, criteria: few)
    sweeps.run(criteria)
    assert sweeps.results("window", criteria) == {point: sweeps._work_out(point) for point in few}
