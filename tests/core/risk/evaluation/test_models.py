from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import GradientBoostingSurvivalAnalysis
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from offvent.core.cli import main
from offvent.core.cohort.predictors import predictor_names
from offvent.core.models.survival import BOOSTING_SETTINGS
from offvent.core.results.evaluation.model_tables import default_model_finding, patients_table, with_threshold
from offvent.core.risk.evaluation import fitting
from offvent.core.risk.evaluation.catalogue import MODELS
from offvent.core.risk.evaluation.comparisons import shuffled_notes
from offvent.core.risk.evaluation.judging import ModelEvaluation
from offvent.core.risk.training import MODEL_TITLES, train_default


def plain(estimator):
    return make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), estimator)


def plain_logistic(results, name):
    return plain(LogisticRegression(C=float(results.judged[name].setting.removeprefix("C = ")), tol=1e-9))


def test_every_patient_has_a_value_from_every_model(evaluation):
    table = evaluation.predictions()
    assert list(table) == ["hospitalization_id", "split", "failed", *MODELS]
    assert table["hospitalization_id"].tolist() == evaluation.cohort.table["hospitalization_id"].tolist()
    assert table.notna().all(axis=None)
    risks = table[[name for name, model in MODELS.items() if model.is_probability]]
    assert ((risks > 0) & (risks < 1)).all(axis=None)


def test_the_model_table_equals_scikit_learn(evaluation, results):
    table = evaluation.test_predictions()
    for name, judged in results.judged.items():
        rows = table[table["noted"]] if name.endswith("_noted") else table
        failed, values, found = rows["failed"], rows[name], judged.test
        assert found.auroc.value == pytest.approx(roc_auc_score(failed, values))
        assert found.auprc.value == pytest.approx(average_precision_score(failed, values))
        assert (
            list(found.flagging.cells) == confusion_matrix(failed, values >= found.flagging.threshold).ravel().tolist()
        )
    assert results.judged["lr_bmn"].test.flagging.threshold == evaluation.cohort.failed[evaluation.cohort.train].mean()


def test_logistic_risks_are_out_of_fold_but_its_training_auroc_is_in_sample(evaluation, results):
    cohort, risk = evaluation.cohort, evaluation.predictions()["lr_bmn"].to_numpy()
    values, failed, train = cohort.matrix.to_numpy(), cohort.failed, cohort.train
    final = plain_logistic(results, "lr_bmn").fit(values[train], failed[train])
    assert risk[~train] == pytest.approx(final.predict_proba(values[~train])[:, 1], abs=1e-3)
    in_sample = roc_auc_score(failed[train], final.decision_function(values[train]))
    assert results.judged["lr_bmn"].training_auroc.value == pytest.approx(in_sample, abs=1e-3)
    held = train & (cohort.folds == 3)
    member = plain_logistic(results, "lr_bmn").fit(values[train & ~held], failed[train & ~held])
    assert np.ptp(np.log(risk / (1 - risk))[held] - member.decision_function(values[held])) < 5e-3
    expected = dict(zip(cohort.matrix, final[-1].coef_[0], strict=True))
    assert len(results.coefficients.inputs) > 50
    for one in results.coefficients.inputs:
        assert one.estimate.value == pytest.approx(expected[one.predictor], abs=1e-3)


@pytest.mark.parametrize("name", ["cox_bmn", "gbs_bmn"])
def test_survival_models_equal_plain_scikit_survival(evaluation, results, name):
    cohort, risk = evaluation.cohort, evaluation.predictions()[name].to_numpy()
    penalty = 1 / float(results.judged["lr_bmn"].setting.removeprefix("C = "))
    cox = name == "cox_bmn"
    values, outcome = cohort.matrix.to_numpy(), Surv.from_arrays(cohort.failed, cohort.table["follow_up_hours"])
    held = cohort.train & (cohort.folds == 0 if cox else cohort.folds < 4)
    for learn, scored in ((cohort.train & ~held, held), (cohort.train, cohort.test)):
        estimator = (
            CoxPHSurvivalAnalysis(alpha=penalty) if cox else GradientBoostingSurvivalAnalysis(**BOOSTING_SETTINGS)
        )
        curves = plain(estimator).fit(values[learn], outcome[learn]).predict_survival_function(values[scored])
        assert risk[scored] == pytest.approx([1 - curve(168) for curve in curves], abs=1e-4)
    timing = results.judged[name].timing
    by_48_hours = sum(group.predicted[timing.hours.index(48)] * group.patients for group in timing.groups)
    assert by_48_hours == pytest.approx(sum(1 - curve(48) for curve in curves), abs=0.2)
    observed = (cohort.table["hours_to_failure"][cohort.test] <= 48).sum()
    assert sum(group.failures[timing.hours.index(48)] for group in timing.groups) == observed


def test_survival_boosting_learns_from_a_capped_sample(evaluation, monkeypatch):
    monkeypatch.setattr(fitting, "BOOSTING_ROWS", 200)
    fit = fitting.fit_model(MODELS["gbs_bmn"], evaluation.cohort)
    assert fit.learnt.sum() == (fit.learnt & evaluation.cohort.train).sum() == 200


@pytest.mark.slow
def test_flipping_the_test_outcomes_changes_no_prediction(evaluation, evaluation_of):
    test = evaluation.cohort.table[evaluation.cohort.test]

    def flip(stays):
        stays.loc[stays["stay"].isin(test["stay"]), ["hours_to_return", "hours_to_death", "hours_to_transfer"]] = np.nan
        stays.loc[stays["stay"].isin(test["stay"][~test["failed"]]), "hours_to_return"] = 5.0
        return stays

    flipped, before = evaluation_of(flip), evaluation.predictions()
    cohort = flipped.cohort
    assert ((cohort.failed != before["failed"]) == cohort.test).all()
    default = fitting.fit_default(train_default(flipped.dataset.stays, flipped.criteria), cohort)
    # The other boosted models differ from gb_bmn in their columns alone.
    for name in MODELS.keys() - {"gb_b", "gb_bm", "gb_bn"}:
        fit = default if name == "default" else fitting.fit_model(MODELS[name], cohort)
        assert fit.held_out == pytest.approx(before[name].to_numpy(), abs=1e-9), name


def test_shuffling_moves_whole_notes_within_each_split(evaluation):
    cohort, notes = evaluation.cohort, predictor_names("N")
    shuffled = shuffled_notes(cohort)
    pd.testing.assert_frame_equal(shuffled.drop(columns=notes), cohort.matrix.drop(columns=notes))
    assert (shuffled[notes] != cohort.matrix[notes]).any(axis="columns").mean() > 0.5
    for rows in (cohort.train, cohort.test):
        before, after = (table.loc[rows, notes].value_counts().to_dict() for table in (cohort.matrix, shuffled))
        assert before == after


def test_what_notes_add_is_the_difference_between_the_stored_predictions(evaluation, results):
    table = evaluation.test_predictions()
    with_notes, without = (roc_auc_score(table["failed"], table[name]) for name in ("lr_bmn", "lr_bm"))
    assert results.notes.pairs[0].gain.value == pytest.approx(with_notes - without)


def test_subgroups_and_agreement_count_each_test_patient_once(evaluation, results):
    table = evaluation.test_predictions().join(evaluation.cohort.table[["male", "hospital"]])
    groups = {(group.factor, group.name): group.test for group in results.subgroups.groups}
    men = table[table["male"] == 1]
    assert groups["Sex", "Male"].auroc.value == pytest.approx(roc_auc_score(men["failed"], men["default"]))
    for factor in ("Sex", "Age", "Race and ethnicity", "Hospital"):
        assert sum(found.flagging.patients for key, found in groups.items() if key[0] == factor) == len(table)
    model_alone = table.query(f"default >= {groups['Sex', 'Male'].flagging.threshold} and checklist < 2")
    assert results.agreement.outcomes[1] == (model_alone["failed"].sum(), (~model_alone["failed"]).sum())


def test_years_and_hospitals_are_judged_by_models_that_never_saw_them(evaluation, results):
    cohort = evaluation.cohort
    later = (cohort.table["admission"].dt.year == int(results.time.later)).to_numpy()
    hospital = results.hospitals.pairs[0]
    there = (cohort.table["hospital"] == hospital.name).to_numpy()
    for pair, learn, scored in ((results.time.pairs[0], ~later, later & cohort.test), (hospital, ~there, there)):
        risk = fitting.logistic_on(cohort.matrix, cohort, learn & cohort.train).risk(cohort.matrix[scored])
        assert pair.auroc.value == pytest.approx(roc_auc_score(cohort.failed[scored], risk))


def test_a_chosen_threshold_is_said_in_patients(evaluation, results):
    table = evaluation.test_predictions()
    moved, flagged = with_threshold(results, table, 0.3), table["default"] >= 0.3
    caught, missed, alarms = (
        100 * rows.mean()
        for rows in (flagged & table["failed"], ~flagged & table["failed"], flagged & ~table["failed"])
    )
    assert patients_table(moved, "default").finding == (
        f"Of 100 extubations, {caught:.0f} failures are caught and {missed:.0f} missed, with {alarms:.0f} false alarms."
    )
    assert moved.judged["checklist"] == results.judged["checklist"]


def test_the_default_model_is_named_whatever_its_setting_says_and_older_results_still_open(results):
    def finding(stored):
        return default_model_finding(replace(results, models={"default": ModelEvaluation.model_validate(stored)}))

    stored = results.judged["default"].model_dump()
    assert finding(stored | {"setting": "Reworded"}).removesuffix(".") in MODEL_TITLES.values()
    del stored["chosen"]
    assert finding(stored) == f"{stored['setting']}."


def test_the_command_prints_the_stored_results_and_counts_the_test(site, evaluation, results, capsys):
    assert main(["evaluate", *site.arguments()]) == 0
    assert f"AUROC {results.judged['default'].test.auroc.value:.3f}" in capsys.readouterr().out
    assert site.saved_criteria.tested() >= 1
