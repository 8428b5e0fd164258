"""A site owns its settings, model and bedside entries. Exports are its snapshots, each built once."""

import re
import shutil
import time
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from .cohort.criteria import PRESETS, Criteria
from .cohort.dataset import Dataset, build_dataset
from .errors import UserError
from .jobs import Job, OnStep, quietly
from .notes.readers import ReaderSettings, open_reader
from .records.dates import DateOrder
from .records.doses import dose_table
from .records.export import find_export
from .resources import source_digest
from .risk.bedside import Bedside
from .risk.entries import Entries
from .risk.readiness import Screen
from .risk.training import Training, stored_training
from .saved_criteria import SavedCriteria
from .site_model import Provenance, SiteModel
from .times import zone_name
from .workspace import Workspace, atomically, digest, full_path, write_text

_SPARE_BUILDS = 2


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    data: Path
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    reader: ReaderSettings = ReaderSettings()
    audit_model: ReaderSettings | None = None
    doses: Path | None = None
    criteria: Criteria = PRESETS["bedside"]
    screen: Screen = Screen()

    @field_validator("criteria")
    @classmethod
    def _without_hindsight(cls, criteria: Criteria) -> Criteria:
        """Today's patient has no bill yet, and no later limit of care to be excluded for."""
        return criteria.changed(admission_codes=False, limited_care_hours=0)

    @property
    def language_model(self) -> ReaderSettings | None:
        """For the guideline audit: the one named for it, else the note reader's, if that is a language model."""
        chosen = self.audit_model or self.reader
        return None if chosen.reader == "rules" else chosen

    def changed(self, **changes: Any) -> Self:
        try:
            settings = self.model_validate(self.model_dump() | changes)
        except ValidationError as error:
            raise UserError.invalid("Settings", error) from None
        return settings.model_copy(update={"timezone": zone_name(settings.timezone)})


class Published(BaseModel):
    """The build that the dashboard shows, and the criteria of its model. `goal` is what it was built from."""

    build: str
    criteria: Criteria
    goal: str


@dataclass(frozen=True)
class Site:
    """`settings` may differ from the stored ones until `save` is called."""

    workspace: Workspace
    name: str
    settings: Settings

    @classmethod
    def all(cls, workspace: Workspace) -> list[Self]:
        return [
            cls(workspace, path.parent.name, Settings.model_validate_json(path.read_bytes()))
            for path in sorted(workspace.sites.glob("*/settings.json"))
        ]

    @classmethod
    def open(cls, data: Path | str | None = None, workspace: Workspace | None = None, name: str | None = None) -> Self:
        """The site called `name`, else the one whose folder is `data`, else the simulated hospital; made if new.

        Two folders with one name are two sites, so that no hospital gets another's model by accident.
        """
        workspace = workspace or Workspace()
        folder = workspace.simulated_hospital if data is None else full_path(data)
        if folder != workspace.simulated_hospital:
            find_export(folder)
        with workspace.lock():
            sites = {site.name: site for site in cls.all(workspace)}
            if name is None:
                known = (site.name for site in sites.values() if site.settings.data == folder)
                stem = _slug(folder.name[:50])
                unused = (n for n in (stem, *(f"{stem}-{i + 2}" for i in range(len(sites)))) if n not in sites)
                name = next(chain(known, unused))
            elif (name := _slug(name)) not in sites and data is None:
                raise UserError(f"There is no site {name}: give its export's folder, or one of: {', '.join(sites)}.")
            if name in sites:
                return sites[name] if data is None else sites[name].changed(data=folder)
            site = cls(workspace, name, Settings(data=folder))
            site.save()
            return site

    @property
    def folder(self) -> Path:
        return self.workspace.sites / self.name

    @property
    def is_simulated_hospital(self) -> bool:
        return self.settings.data == self.workspace.simulated_hospital

    @property
    def entries(self) -> Entries:
        return Entries(self.folder / "entries.sqlite")

    @property
    def saved_criteria(self) -> SavedCriteria:
        return SavedCriteria(self.folder / "criteria")

    def job(self, name: str = "build") -> Job:
        return Job(self.folder / "jobs", name)

    def changed(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.changed(**changes))

    def stored_settings(self) -> Settings:
        return Settings.model_validate_json((self.folder / "settings.json").read_bytes())

    def save(self) -> None:
        write_text(self.folder / "settings.json", self.settings.model_dump_json(indent=2))

    def arguments(self) -> list[str]:
        """The options that point a command at this site."""
        return [f"--site={self.name}", f"--workspace={self.workspace.root}"]

    def goal(self) -> str:
        """Names all that a build and its model depend on. The dashboard is current when this is the published goal."""
        unwritten = self.is_simulated_hospital and not self.settings.data.exists()
        return self._goal_of(None if unwritten else self._build_key())

    def published(self) -> Published | None:
        path = self.folder / "published.json"
        if not path.exists():
            return None
        published = Published.model_validate_json(path.read_bytes())
        usable = published.build.startswith(source_digest()) and (self.folder / "builds" / published.build).is_dir()
        return published if usable else None

    def build_named(self, name: str) -> Dataset:
        for folder in self.folder.glob("builds/[!.]*"):
            if folder.name == name:
                return Dataset.open(folder)
        raise UserError("That build of the site is gone: run `offvent build`.")

    def published_bedside(self, published: Published) -> Bedside:
        dataset = self.build_named(published.build)
        return self._bedside(dataset, published.criteria, stored_training(dataset, published.criteria))

    def start_build(self) -> None:
        """Run `offvent build` in the background, with the stored settings."""
        self.job().start(["build", *self.arguments()], self.goal())

    def dataset(self, on_step: OnStep = quietly) -> Dataset:
        """The export's cohort and features, built if they have not been."""
        if built := self._built():
            return built
        with self.job().running(on_step) as report:
            return self._built() or self._build_dataset(report)

    def bedside(self, on_step: OnStep = quietly) -> Bedside:
        """The dataset with its bedside model, built and trained if they have not been."""
        dataset, criteria = self.dataset(on_step), self.settings.criteria
        training = stored_training(dataset, criteria, on_step)
        if not self._model.path.exists():
            self._model.update(training, Provenance.of(dataset, criteria))
        return self._bedside(dataset, criteria, training)

    def build(self, on_step: OnStep = quietly) -> Bedside:
        """As `bedside`, but retry any notes that failed, then store the settings and publish to the dashboard."""
        stored, criteria = self.stored_settings(), self.settings.criteria
        changes = {name: value for name, value in self.settings if value != getattr(stored, name)}
        with self.job().running(on_step, self.goal()) as report:
            dataset = self._built()
            if dataset is None or dataset.manifest.notes_failed:
                dataset = self._build_dataset(report)
            training = stored_training(dataset, criteria, report)
            self._model.update(training, Provenance.of(dataset, criteria))
            if changes:
                # Someone may have saved other settings meanwhile.
                replace(self, settings=self.stored_settings().model_copy(update=changes)).save()
            goal = self._goal_of(dataset.folder.name.rpartition("-")[0])
            published = Published(build=dataset.folder.name, criteria=criteria, goal=goal)
            write_text(self.folder / "published.json", published.model_dump_json())
            return self._bedside(dataset, criteria, training)

    def _goal_of(self, build_key: str | None) -> str:
        return digest(build_key, self.settings.criteria.model_dump_json())

    def _build_key(self) -> str:
        settings = self.settings
        stamp = find_export(settings.data).stamp()
        inputs = (settings.data, stamp, settings.timezone, settings.date_order, settings.encoding)
        return f"{source_digest()}-{digest(inputs, open_reader(settings.reader).identity, dose_table(settings.doses))}"

    def _built(self) -> Dataset | None:
        if not self.settings.data.exists():
            return None
        folder = max(self.folder.glob(f"builds/{self._build_key()}-*"), default=None)
        return Dataset.open(folder) if folder else None

    def _build_dataset(self, on_step: OnStep) -> Dataset:
        """The caller holds the build's lock."""
        settings, builds = self.settings, self.folder / "builds"
        if self.is_simulated_hospital and not settings.data.exists():
            from .simulation import simulate

            on_step("Simulating a hospital", 0, 0)
            with atomically(settings.data) as draft:
                simulate(draft)
        published = self.published()
        spare = [path for path in builds.glob("[!.]*") if not published or path.name != published.build]
        for path in [*builds.glob(".draft-*"), *sorted(spare, key=lambda path: path.name[-19:])[:-_SPARE_BUILDS]]:
            shutil.rmtree(path)
        folder = builds / f"{self._build_key()}-{time.time_ns()}"
        with atomically(folder) as draft:
            draft.mkdir(mode=0o700)
            build_dataset(
                find_export(settings.data),
                draft,
                open_reader(settings.reader, self.workspace.note_cache),
                timezone=settings.timezone,
                date_order=settings.date_order,
                doses=settings.doses,
                on_step=on_step,
            )
        return Dataset.open(folder)

    @property
    def _model(self) -> SiteModel:
        return SiteModel(self.folder / "model.json")

    def _bedside(self, dataset: Dataset, criteria: Criteria, training: Training) -> Bedside:
        model, note = self._model.choose(training, Provenance.of(dataset, criteria))
        return Bedside(dataset, criteria, model, note, self.settings.screen, self.entries)


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")[:60] or "site"
