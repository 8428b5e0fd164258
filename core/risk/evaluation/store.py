"""An evaluation's steps, each stored as it finishes, so that a page can draw whatever is ready."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from ...cohort.criteria import Criteria
from ...cohort.dataset import Dataset
from ...cohort.selection import included
from ...storage.cache import cached_record, read_cached
from ...storage.jobs import OnStep, quietly
from ...storage.processes import in_workers
from ...storage.workspace import atomically, digest
from ..cohort import Cohort, TooLittleError
from ..training import stored_training
from .catalogue import MODELS
from .comparisons import AddedValue, ChecklistAgreement, NoteValue, added_value, agreement, note_value
from .fitting import fit_default, fit_model
from .importance import Importances, coefficients, shap_summary
from .judging import ModelEvaluation, judge
from .performance import Record
from .results import PENDING, Missing, Results, Sizes
from .transport import Hospitals, OverTime, Subgroups, leave_hospital_out, over_time, subgroups

_ANALYSES: dict[str, Any] = {
    "notes": NoteValue,
    "added": AddedValue,
    "agreement": ChecklistAgreement,
    "subgroups": Subgroups,
    "shap": Importances,
    "time": OverTime,
    "hospitals": Hospitals,
    "coefficients": Importances,
}
_QUICK = [name for name, model in MODELS.items() if model.family in ("lr", "published", "checklist", "rsbi")]
_IN_TURN = (*_QUICK, "default", "notes", "added", "agreement", "subgroups", "shap", "time", "hospitals")
"""The steps on which others build. The rest are slow, and can be worked out side by side."""
STEPS = tuple(dict.fromkeys([*_IN_TURN, "cox_bmn", "gb_bmn", "coefficients", *MODELS]))
FITTING_MODELS = "Fitting and judging models"
_KINDS: dict[str, Any] = dict.fromkeys(MODELS, ModelEvaluation) | _ANALYSES
_READERS: dict[str, TypeAdapter[Any]] = {step: TypeAdapter(_KINDS[step] | Missing) for step in STEPS}


@dataclass(frozen=True)
class Evaluation:
    """Every risk model, fitted to one cohort's training patients and judged on its test patients.

    Each step is stored with the build as it finishes, so an interrupted run resumes.

    Args:
        dataset: The build, as `Site.dataset` gives it.
        criteria: Who is in the cohort, and what counts as a failure.
    """

    dataset: Dataset
    criteria: Criteria

    @property
    def key(self) -> str:
        """A short name for this build and these criteria."""
        return digest(self.dataset.folder.name, self.criteria.model_dump_json())

    @property
    def folder(self) -> Path:
        """The folder that holds the finished steps."""
        return self.dataset.folder / "evaluations" / self.key

    @cached_property
    def cohort(self) -> Cohort:
        """The included patients, both training and test."""
        return Cohort(included(self.dataset.stays_to_learn_from, self.criteria).reset_index(drop=True), self.criteria)

    def lacking(self) -> list[str]:
        """List the steps that are not finished. The evaluation is whole when there are none."""
        return [step for step in STEPS if not self._path(step).exists()]

    def run(self, on_step: OnStep = quietly) -> None:
        """Work out the steps that are lacking, quickest first. `SavedCriteria.record_test` must have been called.

        Args:
            on_step: Told of the progress.
        """
        if not (lacking := self.lacking()):
            return
        on_step(FITTING_MODELS, before := len(STEPS) - len(lacking), len(STEPS))
        for done, _ in enumerate(self._store_each(lacking), before + 1):
            on_step(FITTING_MODELS, done, len(STEPS))

    def results(self, *, shareable: bool = False) -> Results:
        """Read the results that are stored so far. One that is not finished is marked as pending.

        Args:
            shareable: Whether the tables made from them must round counts and hide small ones.
        """
        cohort = self.cohort
        sizes = Sizes(
            train=cohort.outcomes(cohort.train),
            test=cohort.outcomes(cohort.test),
            noted_test=cohort.outcomes(cohort.test & cohort.noted),
            has_notes=cohort.has_notes,
            finding_sources=tuple(self.dataset.manifest.inventory.finding_sources),
        )
        # Last first, so that while a job is running no step is seen without those that it builds on.
        found = {step: self._read(step) for step in reversed(STEPS)}
        models, analyses = ({step: found[step] for step in steps} for steps in (MODELS, _ANALYSES))
        return Results(self.criteria, sizes, models, shareable=shareable, **analyses)

    def predictions(self) -> pd.DataFrame:
        """Patient rows: `hospitalization_id, split, failed` and a column per model, empty if it was not fitted.

        Training patients' values are out of fold. `published` and `rsbi_alone` are scores, and `checklist` a count.
        """
        values = self._values()
        table = self.cohort.table[["hospitalization_id", "split", "failed"]]
        return table.assign(**{name: values.get(name, np.nan) for name in MODELS})

    def test_predictions(self) -> pd.DataFrame:
        """The test patients' `predictions`, and whether each has a recent note."""
        return self.predictions().assign(noted=self.cohort.noted)[self.cohort.test]

    def _path(self, step: str, suffix: str = "json") -> Path:
        return self.folder / f"{step}.{suffix}"

    def _read(self, step: str) -> Any:
        found = read_cached(self._path(step), _READERS[step].validate_json)
        return PENDING if found is None else found

    def _store_each(self, steps: list[str]) -> Iterator[None]:
        from joblib import delayed  # type: ignore[import-untyped, unused-ignore]

        yield from map(self._store, [step for step in steps if step in _IN_TURN])
        slow = [step for step in steps if step not in _IN_TURN]
        workers = self.cohort.worker_count() if len(slow) > 1 else 1
        # A worker reads the stays from the build, which is quicker than being sent them.
        own = self if workers == 1 else Evaluation(Dataset.open(self.dataset.folder), self.criteria)
        yield from in_workers(map(delayed(own._store), slow), workers)

    def _store(self, step: str) -> None:
        from threadpoolctl import threadpool_limits

        # One thread is quickest on matrices this thin, and sums in the same order on any number of cores.
        with threadpool_limits(1):
            cached_record(self._path(step), _READERS[step].validate_json, partial(self._work_out, step))

    def _work_out(self, step: str) -> Record:
        try:
            return self._judge(step) if step in MODELS else self._analyses()[step]()
        except TooLittleError as error:
            return Missing(why=str(error))

    def _values(self) -> dict[str, np.ndarray]:
        paths = {name: self._path(name, "parquet") for name in MODELS}
        return {name: pd.read_parquet(path)[name].to_numpy() for name, path in paths.items() if path.exists()}

    def _judge(self, name: str) -> Record:
        cohort = self.cohort
        if cohort.table.empty:
            raise TooLittleError("No patient meets these criteria.")
        if name == "default":
            fit = fit_default(stored_training(self.dataset, self.criteria), cohort)
        else:
            fit = fit_model(MODELS[name], cohort)
        with atomically(self._path(name, "parquet")) as draft:
            pd.DataFrame({name: fit.held_out}).to_parquet(draft)
        return judge(MODELS[name], fit, cohort)

    def _analyses(self) -> dict[str, Callable[[], Record]]:
        cohort = self.cohort
        return {
            "notes": lambda: note_value(cohort, self._values()),
            "added": lambda: added_value(cohort, self.dataset.manifest.definitions),
            "agreement": lambda: agreement(cohort, np.greater_equal(*self._lead())),
            "subgroups": lambda: subgroups(cohort, *self._lead()),
            "shap": self._shap,
            "time": lambda: over_time(cohort),
            "hospitals": self._hospitals,
            "coefficients": lambda: coefficients(cohort),
        }

    def _lead(self) -> tuple[np.ndarray, float]:
        self.cohort.require_testable(self.cohort.test)
        results = self.results()
        lead = str(results.lead)
        return self._values()[lead], results.judged[lead].test.flagging.threshold

    def _shap(self) -> Record:
        if (model := stored_training(self.dataset, self.criteria).model) is None:
            raise TooLittleError("There is no default model to explain.")
        return shap_summary(self.cohort, model)

    def _hospitals(self) -> Record:
        self.cohort.require_learnable(self.cohort.train)
        return leave_hospital_out(self.cohort, self._values()[self.cohort.full_model])
