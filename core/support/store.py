"""A site's models of respiratory support, with their evidence. They outlast exports, and change only on request."""

import filecmp
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from ..cohort.dataset import Dataset
from ..cohort.predictors import NOTE_CODES
from ..errors import DamagedError, UserError
from ..metrics import Estimate
from ..storage.jobs import OnStep, quietly
from ..storage.registry import ModelRegistry
from ..storage.workspace import atomically, digest, read_derived, read_stored, remove_drafts, write_text
from . import evidence as held_out
from .cohort import FlowByMode, Gate, SupportCohort, inputs_of
from .criteria import FREE_DAYS, SupportCriteria
from .methods import EffectMethod
from .propensity import Propensity, fit_propensity

if TYPE_CHECKING:
    from .estimator import RepFlowCFR
    from .evidence.study import Study

FORMAT = 3
"""Goes up when an earlier model could no longer be loaded, or would be fed other covariates."""
FINAL = -1
"""In place of a fold: the model that was trained on everyone."""
MIN_PATIENTS = 10
"""A model ignores what fewer patients have. It would learn only noise from them, and its exported file must omit it."""
PREDICTED = ("y1", "y1_low", "y1_high", "y0", "y0_low", "y0_high", "effect", "effect_low", "effect_high")
_RETRAIN = "run `offvent support --retrain`"


class SupportModelCard(BaseModel):
    """`typical` is the patient whom reasons are measured from: the cohort's median in each input.

    `by_method` is the held-out change from usual care under each method. Older cards lack it.
    """

    choices: SupportCriteria
    trained: datetime
    data_end: datetime
    fingerprint: str
    simulated: bool
    flow: FlowByMode
    absent: list[str]
    finding: str
    covariates: list[str]
    typical: dict[str, float | None]
    gate: Gate | None
    notes_failed: int | None = None
    finding_sources: list[str] = []
    corrections: str = ""
    by_method: dict[EffectMethod, Estimate] = {}

    def is_of(self, dataset: Dataset) -> bool:
        """Say whether the model learnt from this very export, with these corrections of chart review."""
        return (self.fingerprint, self.corrections) == (dataset.manifest.fingerprint, dataset.manifest.corrections)

    def review_caution(self, dataset: Dataset) -> str | None:
        """Say so if the corrections of chart review are not those that the model and its evidence had."""
        if self.corrections == dataset.manifest.corrections:
            return None
        return "Chart review has changed the records since the model was trained and tested: retrain it."


@dataclass(frozen=True)
class SupportModel:
    """Reading the card and the evidence is quick. Only predicting imports torch."""

    folder: Path
    card: SupportModelCard
    _loaded: dict[int, tuple["RepFlowCFR", Propensity]] = field(default_factory=dict, repr=False, compare=False)

    @cached_property
    def evidence(self) -> held_out.Evidence:
        return read_stored(self.folder / "evidence.json", held_out.Evidence, _RETRAIN)

    @property
    def advises(self) -> bool:
        """Whether its advice may be shown: choosing by it beat usual care and both single modes on held-out patients.

        An unrecorded confounder can pass for a gain over usual care, but it helps one of the single modes as much.
        """
        return self.evidence.verdict.individualising

    @cached_property
    def out_of_fold(self) -> pd.DataFrame:
        return pd.read_parquet(self.folder / "out_of_fold.parquet")

    @property
    def final(self) -> tuple["RepFlowCFR", Propensity]:
        return self.fitted(FINAL)

    def fitted(self, fold: int) -> tuple["RepFlowCFR", Propensity]:
        from .estimator import RepFlowCFR

        if fold not in self._loaded:
            folder = self.folder / _name(fold)
            propensity = read_stored(folder / "propensity.json", Propensity, _RETRAIN)
            self._loaded[fold] = RepFlowCFR.load(folder), propensity
        return self._loaded[fold]

    def folds_of(self, rows: pd.DataFrame) -> np.ndarray:
        """Which model never saw each row's patient."""
        return rows["patient_id"].map(self._folds).fillna(FINAL).to_numpy(int)

    def inputs(self, rows: pd.DataFrame) -> pd.DataFrame:
        return held_out.estimator_inputs(*self._parts(rows))

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`PREDICTED` (1 is the treated arm), `propensity` and `fold`, each from a model that never saw the patient."""
        folds = self.folds_of(rows)
        table = pd.DataFrame(np.nan, rows.index, [*PREDICTED, "propensity"])
        for fold in np.unique(folds).tolist():
            (estimator, propensity), part = self.fitted(fold), rows[folds == fold]
            predicted = estimator.predict(self.inputs(part))[list(PREDICTED)]
            table.loc[folds == fold] = predicted.assign(propensity=propensity.predict(*self._parts(part))).to_numpy()
        return table.assign(fold=folds)

    def quantiles(self, rows: pd.DataFrame, levels: Sequence[float]) -> pd.DataFrame:
        """Give the quantiles of the days under each arm, as `predict_quantiles` names them, by the same models."""
        folds = self.folds_of(rows)
        parts = [
            self.fitted(fold)[0].predict_quantiles(self.inputs(rows[folds == fold]), levels)
            for fold in np.unique(folds).tolist()
        ]
        return pd.concat(parts).reindex(rows.index).clip(0, FREE_DAYS) if parts else pd.DataFrame()

    @cached_property
    def _folds(self) -> pd.Series:
        return self.out_of_fold.groupby("patient_id")["fold"].first()

    def _parts(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        covariates, ages = inputs_of(rows, self.card.choices.setting)
        return covariates[self.card.covariates], ages[ages.columns.intersection(self.card.covariates)]


class SupportRegistry(ModelRegistry[SupportModelCard]):
    """The versions of the model for one `model_key`. Whoever writes holds the lock of the job that trains it.

    A version's folder is named by the time of its training, so that no two models share a name. Users know it by its
    place in that order: see `ordinals`.
    """

    fix = _RETRAIN

    @classmethod
    def of(cls, site_folder: Path, dataset: Dataset, choices: SupportCriteria) -> Self:
        """Give the registry whose versions may serve this build."""
        return cls(site_folder / "support" / model_key(dataset, choices))

    @classmethod
    def all(cls, site_folder: Path) -> list[Self]:
        """List the site's registries that hold a version which this offvent can load."""
        return [each for each in map(cls, sorted(site_folder.glob(f"support/{_version()}-*"))) if each.numbers()]

    def card(self, version: int) -> SupportModelCard:
        return read_stored(self.path(version) / "card.json", SupportModelCard, self.fix)

    def verified_card(self, version: int) -> SupportModelCard:
        """The weights are only looked for, since loading them takes seconds."""
        folder = self.path(version)
        read_stored(folder / "evidence.json", held_out.Evidence, self.fix)
        for path in (folder / "out_of_fold.parquet", folder / _name(FINAL) / "weights.safetensors"):
            if not path.is_file():
                raise DamagedError(path, self.fix)
        return self.card(version)

    def any_card(self) -> SupportModelCard:
        """Read the newest card that is not damaged, for what all versions share: the choices and the kind of data."""
        versions = self.numbers()
        cards = (read_derived(self.path(version) / "card.json", SupportModelCard) for version in versions)
        return next(filter(None, cards), None) or self.card(versions[0])

    def next_number(self) -> int:
        return max(time.time_ns(), super().next_number())

    def ordinals(self) -> dict[int, int]:
        """Give each version the number that users know it by, which counts from 1 in the order of training."""
        return {version: place for place, version in enumerate(self.numbers()[::-1], 1)}

    def with_ordinal(self, ordinal: int) -> int:
        """Find the version that users know by this number, or raise `UserError`."""
        versions = self.numbers()[::-1]
        if not 1 <= ordinal <= len(versions):
            known = ", ".join(map(str, self.ordinals().values()))
            raise UserError(f"This support model has no version {ordinal}. It has: {known}.")
        return versions[ordinal - 1]

    def in_use(self) -> int | None:
        """Give the version that was last trained or restored, if there is any."""
        return next((version for version in self.preferred() if self.path(version).exists()), None)


def stored_model(site_folder: Path, dataset: Dataset, choices: SupportCriteria) -> SupportModel | None:
    """Give the model in use, if it may serve this build. One that did without notes that are now read may not."""
    registry = SupportRegistry.of(site_folder, dataset, choices)
    if (version := registry.in_use()) is None or had_unread_notes(card := registry.card(version), dataset):
        return None
    return SupportModel(registry.path(version), card)


def model_key(dataset: Dataset, choices: SupportCriteria) -> str:
    """A model serves only its own kind of data, simulated or real, and only its own reader and sources feed it."""
    manifest = dataset.manifest
    fed_by = (manifest.reader, manifest.doses, *manifest.inventory.charted_sources) if choices.is_extension else ()
    return f"{_version()}-{digest(choices.key, dataset.simulated, fed_by)}"


def train(
    site_folder: Path,
    dataset: Dataset,
    cohort: SupportCohort,
    on_step: OnStep = quietly,
    settings: Mapping[str, Any] | None = None,
    by: str | None = None,
) -> SupportModel:
    """Cross-fit the evidence, fit the model for new patients, and put both in use as a new version.

    If the site already has the very same model, that version is put in use and none is added.

    Args:
        site_folder: The folder under which the model is kept.
        dataset: The build that `cohort` comes from.
        cohort: The patients to learn from.
        on_step: Told of the progress.
        settings: Arguments for the estimator, in place of its defaults.
        by: Who asked for it, if not the account that runs offvent.
    """
    from joblib import delayed  # type: ignore[import-untyped, unused-ignore]

    if problem := cohort.too_few:
        raise UserError(problem)
    study, choices = cohort.study, cohort.choices
    settings = {**(settings or {}), "method": choices.method, "min_rows": MIN_PATIENTS}
    registry = SupportRegistry.of(site_folder, dataset, choices)
    version = registry.next_number()
    remove_drafts(registry.folder)
    with suppress(_SameModelError), atomically(registry.path(version)) as draft:
        draft.mkdir(mode=0o700)
        step = "Fitting the model, and testing it on patients it has not seen"
        on_step(step, 0, 0)
        final = delayed(_fit_final)(study, settings, choices.tune, draft / _name(FINAL))
        frame, evidence = held_out.assess(
            study, tune=choices.tune, settings=settings, keep=draft, on_step=on_step, step=step, alongside=[final]
        )
        frame.join(cohort.rows[["hospitalization_id", "patient_id"]]).to_parquet(draft / "out_of_fold.parquet")
        write_text(draft / "evidence.json", evidence.model_dump_json())
        card = _card(dataset, cohort, evidence)
        write_text(draft / "card.json", card.model_dump_json())
        on_step("Saving the model", 0, 0)
        if same := next((each for each in registry.numbers() if _is_same(draft, card, registry.path(each))), None):
            version, card = same, registry.card(same)
            raise _SameModelError
    registry.use(version, by)
    return SupportModel(registry.path(version), card)


def _fit_final(study: "Study", settings: Mapping[str, Any], tune: bool, folder: Path) -> None:
    study.fit(study.estimator(**settings), tune).save(folder)
    propensity = fit_propensity(study.covariates, study.treated, study.groups, study.ages)
    write_text(folder / "propensity.json", propensity.model_dump_json())


class _SameModelError(Exception):
    """Discards a draft."""


def _is_same(draft: Path, card: SupportModelCard, stored: Path) -> bool:
    """Training is seeded, so unchanged data give the same files. A damaged version is never the same."""
    if (theirs := read_derived(stored / "card.json", SupportModelCard)) is None:
        return False
    when = {"trained", "data_end", "fingerprint"}
    names = [path.relative_to(draft) for path in draft.rglob("*") if path.is_file() and path.name != "card.json"]
    matching, *_ = filecmp.cmpfiles(draft, stored, names, shallow=False)
    return len(matching) == len(names) and card.model_dump(exclude=when) == theirs.model_dump(exclude=when)


def _card(dataset: Dataset, cohort: SupportCohort, evidence: held_out.Evidence) -> SupportModelCard:
    inputs, change = cohort.study.inputs(), evidence.policy.against_usual
    scale = cohort.choices.scale
    points = [
        f"{scale.factor * one:+.{scale.decimals}f}".replace("-", "−") for one in (change.value, change.low, change.high)
    ]
    is_better = max(scale.harm * change.low, scale.harm * change.high) < 0
    verdict = "beat usual care too narrowly to rely on" if is_better else "was not shown to beat usual care"
    verdict = "did better than usual care" if evidence.verdict.benefit else verdict
    # What most patients lack, the typical one lacks too.
    typical = inputs.quantile(0.5, interpolation="lower").where(inputs.notna().mean() >= 0.5)
    return SupportModelCard(
        choices=cohort.choices,
        trained=datetime.now(UTC).replace(tzinfo=None),
        data_end=dataset.manifest.inventory.end,
        fingerprint=dataset.manifest.fingerprint,
        corrections=dataset.manifest.corrections,
        simulated=dataset.simulated,
        flow=cohort.flow,
        absent=cohort.absent,
        finding=f"On held-out patients, following the model {verdict}: a change in {scale.quantity} of "
        f"{points[0]} {scale.unit} (95% interval {points[1]} to {points[2]}, {cohort.flow.included:,} patients).",
        covariates=list(cohort.study.covariates),
        typical={str(name): None if np.isnan(value) else value for name, value in typical.items()},
        gate=cohort.gate,
        by_method=evidence.by_method if evidence.average_effect else {},
        notes_failed=dataset.manifest.notes_failed,
        finding_sources=dataset.manifest.inventory.finding_sources if cohort.choices.is_extension else [],
    )


def had_unread_notes(card: SupportModelCard, dataset: Dataset) -> bool:
    """Say whether the model did without notes that `dataset` has read.

    A card with no count of failed notes shows them in its typical patient, who then lacks findings.
    """
    first_note = dataset.manifest.inventory.first_note
    if not card.choices.is_extension or card.notes_failed is not None or dataset.manifest.why_notes_unfit:
        return False
    # Findings are also unknown before a site's first note, so most patients must have come after it.
    extubated = dataset.stays["extubation_time"]
    had_notes = first_note is not None and (extubated[extubated <= card.data_end] > first_note).mean() > 0.5
    return bool(had_notes) and any(card.typical.get(name) is None for name in NOTE_CODES)


def _version() -> str:
    return f"{FORMAT}.{held_out.VERSION}"


def _name(fold: int) -> str:
    return "final" if fold == FINAL else f"fold-{fold}"
