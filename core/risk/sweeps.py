"""Models refitted across definitions. Each point is stored as it finishes, and is never worked out twice.

Logistic regression is tuned at every point, and boosting once. Two sweeps hold their patients fixed (see `Point`), so
their figures can differ slightly from those of the sliders. With first stays only, a patient's short first stay
displaces their long second one, so the long group of a 1 h cohort is a little smaller than the 24 h cohort.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel, RootModel

from ..cohort.criteria import PRESETS, SCOPE, STUDIES, Criteria
from ..cohort.dataset import Dataset
from ..models.boosting import BOOSTING_GRID, tune_boosting
from ..records.split import SEED
from ..storage.cache import cached_record, read_cached
from ..storage.jobs import OnStep, quietly
from ..storage.processes import in_workers
from ..storage.workspace import digest, write_text
from .cohort import Cohort
from .cross_validation import CrossValidation, OutOfFoldPerformance

Sweep = Literal["ventilation", "window", "grid", "literature"]
Family = Literal["Logistic regression", "Gradient boosting"]

SWEEPS: tuple[Sweep, ...] = get_args(Sweep)
FAMILIES: tuple[Family, ...] = get_args(Family)
LOGISTIC, BOOSTING = FAMILIES
MIN_IMV_HOURS = (1, 2, 4, 6, 8, 10, 12, 16, 20, 24)
WINDOW_HOURS = (12, 24, 48, 72, 96, 120, 168, 216, 264, 336)
GRID_MIN_IMV_HOURS = (1, 4, 8, 12, 18, 24)
GRID_WINDOW_HOURS = (12, 24, 48, 72, 168, 336)
_REFITTING = "Refitting models across definitions"
_UNTUNED_BOOSTING = (1, 100)
_BoostingSetting = RootModel[tuple[int, int]]


@dataclass(frozen=True)
class Point:
    """One model under one definition.

    In the ventilation sweep it learns from only as many patients as the longest minimum leaves. In the window sweep
    its patients are those of the longest window. The other sweeps `hold` nothing fixed, and so share their points.
    """

    criteria: Criteria
    family: Family = LOGISTIC
    hold: Literal["training size", "patients"] | None = None

    @cached_property
    def key(self) -> str:
        return digest(self.criteria.model_dump_json(), self.family, self.hold)


class SweepResult(BaseModel):
    performance: OutOfFoldPerformance
    trained_on: int
    setting: str


class SweepRequest(BaseModel):
    """What the dashboard shows now, and so what a background sweep should work on next."""

    criteria: Criteria
    first: tuple[Sweep, ...] = ()


@lru_cache(maxsize=32)
def points(sweep: Sweep, criteria: Criteria) -> tuple[Point, ...]:
    """List a sweep's points. Each replaces one or both limits of `criteria`, or takes a study's definition."""
    if sweep == "ventilation":
        steps = [criteria.changed(min_imv_hours=hours) for hours in MIN_IMV_HOURS]
        return tuple(Point(step, family, "training size") for family in FAMILIES for step in steps)
    if sweep == "window":
        steps = [criteria.changed(window_hours=hours) for hours in WINDOW_HOURS]
        return tuple(Point(step, family, "patients") for family in FAMILIES for step in steps)
    if sweep == "literature":
        return tuple(Point(as_defined_by(name, criteria)) for name in ("paper", *STUDIES))
    return tuple(
        Point(criteria.changed(min_imv_hours=minimum, window_hours=window))
        for minimum in GRID_MIN_IMV_HOURS
        for window in GRID_WINDOW_HOURS
    )


def as_defined_by(preset: str, criteria: Criteria) -> Criteria:
    """Give a preset's patients and outcome, with the period, places and predictors that `criteria` choose."""
    kept = (*SCOPE, "admission_codes", "carry_hours")
    return PRESETS[preset].changed(**{name: getattr(criteria, name) for name in kept})


@dataclass(frozen=True)
class Sweeps:
    """The stored points of one build."""

    dataset: Dataset

    @property
    def folder(self) -> Path:
        return self.dataset.folder / "sweeps"

    def results(self, sweep: Sweep, criteria: Criteria) -> dict[Point, SweepResult]:
        """Those finished so far."""
        found = {
            point: read_cached(self._path(point), SweepResult.model_validate_json) for point in points(sweep, criteria)
        }
        return {point: result for point, result in found.items() if result}

    def progress(self, criteria: Criteria, sweeps: Iterable[Sweep] = SWEEPS) -> tuple[int, int]:
        """How many points are finished, and how many there are."""
        planned = _plan(criteria, sweeps)
        return sum(self._path(point).exists() for point in planned), len(planned)

    def run(self, criteria: Criteria, on_step: OnStep = quietly, *, workers: int | None = None) -> None:
        """Work out every point that is still missing, in so many `workers`, or in as many as the cohort repays."""
        planned = _plan(criteria, SWEEPS)
        if not (missing := [point for point in planned if not self._path(point).exists()]):
            return
        from joblib import delayed  # type: ignore[import-untyped, unused-ignore]

        own = self
        if (workers := workers or Cohort.training(self.dataset.stays_to_learn_from, criteria).worker_count()) > 1:
            own = Sweeps(Dataset.open(self.dataset.folder))
            missing.insert(0, missing.pop())  # This point tunes boosting, which the others would otherwise wait for.
        on_step(_REFITTING, before := len(planned) - len(missing), len(planned))
        for done, _ in enumerate(in_workers(map(delayed(own._store), missing), workers), before + 1):
            if done < len(planned):
                on_step(_REFITTING, done, len(planned))

    def request(self, request: SweepRequest) -> None:
        path, text = self.folder / "request.json", request.model_dump_json()
        if not path.exists() or path.read_text(encoding="utf-8") != text:
            write_text(path, text)

    def follow_requests(self, on_step: OnStep = quietly) -> None:
        """Work out the missing points in turn, and look at the latest request before each. It replaces the old one."""
        while self._advance(SweepRequest.model_validate_json((self.folder / "request.json").read_bytes()), on_step):
            pass

    def _path(self, point: Point) -> Path:
        return self.folder / f"{point.key}.json"

    def _advance(self, request: SweepRequest, on_step: OnStep) -> bool:
        planned = dict.fromkeys([*_plan(request.criteria, request.first), *_plan(request.criteria, SWEEPS)])
        missing = [point for point in planned if not self._path(point).exists()]
        if missing:
            on_step(_REFITTING, len(planned) - len(missing), len(planned))
            self._store(missing[0])
        return bool(missing)

    def _store(self, point: Point) -> None:
        cached_record(self._path(point), SweepResult.model_validate_json, lambda: self._work_out(point))

    def _work_out(self, point: Point) -> SweepResult:
        stays, criteria = self.dataset.stays_to_learn_from, point.criteria
        if point.hold == "patients":
            # Two weeks of follow-up in hospital would leave little but the failures.
            longest = criteria.changed(window_hours=max(WINDOW_HOURS), require_full_follow_up=False)
            cohort = Cohort.training(stays, longest)
            cohort = cohort.within(criteria.window_hours)
        else:
            cohort = Cohort.training(stays, criteria)
        training = cohort
        if point.hold == "training size":
            size = len(Cohort.training(stays, criteria.changed(min_imv_hours=max(MIN_IMV_HOURS))))
            # One draw for every point, so that neighbours share most of their patients and differ less by chance.
            draws = np.random.default_rng(SEED).random(len(stays))[stays.index.get_indexer(cohort.table.index)]
            training = cohort.where(draws.argsort().argsort() < size)
        if point.family == LOGISTIC:
            fit = CrossValidation.logistic(training)
        else:
            fit = CrossValidation.boosting(training, *self._boosting_setting(criteria))
        return SweepResult(performance=fit.tested_on(cohort), trained_on=len(training), setting=fit.setting)

    def _boosting_setting(self, criteria: Criteria) -> tuple[int, int]:
        """Depth and trees, tuned once under the paper's two limits."""
        anchor = criteria.changed(
            min_imv_hours=PRESETS["paper"].min_imv_hours, window_hours=PRESETS["paper"].window_hours
        )

        def tune() -> _BoostingSetting:
            cohort = Cohort.training(self.dataset.stays_to_learn_from, anchor)
            if cohort.why_no_model():
                return _BoostingSetting(_UNTUNED_BOOSTING)
            return _BoostingSetting(BOOSTING_GRID[tune_boosting(cohort.matrix, cohort.failed, cohort.folds).best])

        path = self.folder / f"setting-{Point(anchor, BOOSTING).key}.txt"
        return cached_record(path, _BoostingSetting.model_validate_json, tune, exclusive=True).root


def _plan(criteria: Criteria, sweeps: Iterable[Sweep]) -> list[Point]:
    """Each point once, with logistic regression first."""
    planned = dict.fromkeys(point for sweep in sweeps for point in points(sweep, criteria))
    return sorted(planned, key=lambda point: FAMILIES.index(point.family))
