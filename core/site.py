"""A site owns its settings, models and bedside entries. Exports are its snapshots, each built once."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock
from pydantic import BaseModel

from . import arrival
from .building import Builder, is_of_this_offvent
from .builds import Builds, key_of
from .cohort.criteria import Criteria
from .cohort.dataset import Dataset
from .errors import DamagedError, UserError, writing
from .jobs import Job, JobStatus, OnStep, quietly
from .notes.cache import SET_ASIDE
from .records.export import find_export
from .saved_criteria import SavedCriteria
from .settings import Settings
from .workspace import FROM_BACKUP, Workspace, digest, full_path, read_derived, read_stored, remove_drafts, write_text

if TYPE_CHECKING:
    from .risk.bedside import Bedside
    from .risk.entries import Entries
    from .site_model import SiteModel

RETRAINING = "retraining"
"""The goal of a build job that retrains."""


class _Pointer(BaseModel):
    build: str
    criteria: Criteria
    goal: str


class Published(_Pointer):
    """The build that the dashboard shows, and the criteria of its model. `goal` is what it was built from.

    `models` changes whenever the site's model files do, so that the whole serves as a cache key.
    """

    models: str


@dataclass(frozen=True)
class Site:
    """`settings` may differ from the stored ones until `save` is called."""

    workspace: Workspace
    name: str
    settings: Settings

    @classmethod
    def all(cls, workspace: Workspace) -> list[Self]:
        """All but the `unreadable`."""
        return [
            cls(workspace, name, found) for name, found in _stored(workspace).items() if isinstance(found, Settings)
        ]

    @staticmethod
    def unreadable(workspace: Workspace) -> dict[str, DamagedError]:
        """The sites whose settings are damaged."""
        return {name: found for name, found in _stored(workspace).items() if isinstance(found, DamagedError)}

    @classmethod
    def open(cls, data: Path | str | None = None, workspace: Workspace | None = None, name: str | None = None) -> Self:
        """The site called `name`, else the one whose folder is `data`, else the simulated hospital; made if new.

        Two folders with one name are two sites, so that no hospital gets another's model by accident. If `data` is a
        link, the site follows it wherever it later points.
        """
        workspace = workspace or Workspace()
        folder = workspace.simulated_hospital if data is None else _keeping_link(data)
        if folder != workspace.simulated_hospital:
            find_export(folder)
        with writing(workspace.root), workspace.lock():
            sites, unreadable = {site.name: site for site in cls.all(workspace)}, cls.unreadable(workspace)
            if name is None:
                known = sorted(
                    (site for site in sites.values() if site.settings.data.resolve() == folder.resolve()),
                    key=lambda site: site.settings.data != folder,
                )
                if data is not None and unreadable and not known:
                    # The folder may be that site's, and a new one would lack its time zone, model and entries.
                    raise next(iter(unreadable.values()))
                stem = _slug(folder.name[:50])
                unused = (n for n in (stem, *(f"{stem}-{i + 2}" for i in range(len(sites)))) if n not in sites)
                name = next(chain((site.name for site in known), unused))
            elif (name := _slug(name)) not in sites | unreadable and data is None:
                raise UserError(f"There is no site {name}: give its export's folder, or one of: {', '.join(sites)}.")
            if name in unreadable:
                raise unreadable[name]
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
    def entries(self) -> "Entries":
        from .risk.entries import Entries

        return Entries(self.folder / "entries.sqlite")

    @property
    def saved_criteria(self) -> SavedCriteria:
        return SavedCriteria(self.folder / "criteria")

    @property
    def model(self) -> "SiteModel":
        from .site_model import SiteModel

        return SiteModel(self)

    def job(self, name: str = "build") -> Job:
        return Job(self.folder / "jobs", name)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Held briefly, to write the settings, the pointer or a model version. Its holder may take it again."""
        with writing(self.folder):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.folder / "site.lock", mode=0o600, is_singleton=True):
                for name in ("settings.json", "published.json"):
                    remove_drafts(self.folder, name)
                remove_drafts(self.folder / "models")
                yield

    def changed(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.changed(**changes))

    def stored_settings(self) -> Settings:
        return _read_settings(self.folder / "settings.json")

    def save(self) -> None:
        with self.lock():
            self._write(self.settings)

    def update(self, **changes: Any) -> Self:
        """Store these changes alone, keeping whatever someone else has saved meanwhile."""
        with self.lock():
            self._write(settings := self.stored_settings().changed(**changes))
        return replace(self, settings=settings)

    def arguments(self) -> list[str]:
        """The options that point a command at this site."""
        return [f"--site={self.name}", f"--workspace={self.workspace.root}"]

    def goal(self) -> str:
        """Names all that a build and its model depend on. The dashboard is current when this is the published goal."""
        return _goal(None if self._builder.must_simulate else self._builder.key(), self.settings.criteria)

    def published(self) -> Published | None:
        """None also if it is damaged, or another offvent built it: it is then simply built again."""
        pointer = self._pointer()
        if not (pointer and is_of_this_offvent(pointer.build) and self._builds.is_whole(pointer.build)):
            return None
        files = chain(self.folder.glob("models/[!.]*.json"), self.folder.glob("models/[!.]*/*.json"))
        stamps = sorted((str(path), stat.st_size, stat.st_mtime_ns) for path in files for stat in [path.stat()])
        return Published(**dict(pointer), models=digest(stamps))

    def build_named(self, name: str) -> Dataset:
        if name in self._builds.names() and (dataset := self._builds.open(name)):
            return dataset
        raise UserError("That build of the site is gone: run `offvent build`.")

    def published_bedside(self, published: Published) -> "Bedside":
        return self.model.bedside(self.build_named(published.build), published.criteria)

    def start_build(self, by: str = "the dashboard", *, retrain: bool = False, as_it_is: bool = False) -> None:
        """Run `offvent build` or `offvent retrain` in the background, with the stored settings."""
        options = [*self.arguments(), f"--by={by}", *["--as-it-is"] * as_it_is]
        self.job().start(["retrain" if retrain else "build", *options], RETRAINING if retrain else self.goal())

    def dataset(self, on_step: OnStep = quietly) -> Dataset:
        """The export's cohort and features, built if they have not been."""
        if built := self._builder.built():
            return built
        with self.job().running(on_step) as report:
            return self._builder.built() or self._build_dataset(report)

    def bedside(self, on_step: OnStep = quietly) -> "Bedside":
        """The dataset with the version of the site's model that fits it, which is trained only if none does."""
        bedside = self.model.bedside(self.dataset(on_step), self.settings.criteria, on_step)
        self.model.check(bedside)
        return bedside

    def build(
        self, on_step: OnStep = quietly, *, retrain: bool = False, as_it_is: bool = False, by: str | None = None
    ) -> "Bedside":
        """As `bedside`, but retry any notes that failed, then store the settings and publish to the dashboard.

        An export that looks unfinished is refused unless it is taken `as_it_is`.
        """
        from .site_model import act

        stored, criteria = self.stored_settings(), self.settings.criteria
        changes = {name: value for name, value in self.settings if value != getattr(stored, name)}
        with self.job().running(on_step, RETRAINING if retrain else self.goal()) as report:
            if "timezone" in changes and self._pointer() is None:
                # Were this first build killed, the dashboard would make its own, and train on times read as UTC.
                self.update(timezone=self.settings.timezone)
            dataset = self._builder.built()
            if dataset is None or dataset.manifest.notes_failed:
                dataset = self._build_dataset(report)
            if not as_it_is and (why := self.why_unfinished(dataset)):
                raise UserError(
                    f"The export looks unfinished, so it was not published: {why}. "
                    "If it is meant to be so, build with --as-it-is, or tick that box on the Data page."
                )
            new = self.model.retrain(dataset, criteria, report, by) if retrain else None
            if not new:
                self.model.bedside(dataset, criteria, report, by)
            if not self.entries.path.exists():
                self.entries.revision()  # Made now, since pages must still read it once the disk is full.
            with self.lock():
                if changes:
                    self.update(**changes)
                self._publish(dataset.folder.name, criteria)
                # Chosen again under the lock, since someone may have restored another version meanwhile.
                if version := (new or self.model.bedside(dataset, criteria)).version:
                    self.model.stored.use(version, act(by))
            return self.model.bedside(dataset, criteria)

    def restore(self, version: int, by: str | None = None) -> None:
        """Put an earlier version back in use, with its criteria. It needs neither the export nor a build."""
        from .site_model import act

        with self.lock():
            published = self.published()
            card = self.model.restorable(version, self.build_named(published.build) if published else None)
            self.update(criteria=card.provenance.criteria)
            if published:
                self._publish(published.build, card.provenance.criteria)
            self.model.stored.use(version, act(by))

    def why_unfinished(self, dataset: Dataset) -> str | None:
        earlier = self._builds.open(published.build) if (published := self.published()) else None
        return arrival.why_unfinished(earlier, dataset) if earlier else None

    def damage(self) -> list[str]:
        """Damaged files that stop nothing, and what is done about each."""
        pointer, status = self._pointer(), self.job().file
        derived = {
            self.folder / "published.json": pointer is None,
            status: read_derived(status, JobStatus) is None,
        }
        if pointer and is_of_this_offvent(pointer.build):
            derived[self._builds.folder / pointer.build] = not self._builds.is_whole(pointer.build)
        damaged = [path for path, is_unreadable in derived.items() if is_unreadable and path.exists()]
        return [
            *(f"{path} is damaged, and is made again by building." for path in damaged),
            *(
                f"A note cache was damaged, so its notes are read again. Delete {path} to end this message."
                for path in self.workspace.root.glob(f"*-cache.sqlite{SET_ASIDE}")
            ),
            *map(str, self.saved_criteria.damaged()),
        ]

    @property
    def _builds(self) -> Builds:
        return Builds(self.folder / "builds")

    @property
    def _builder(self) -> Builder:
        return Builder(self.workspace, self.settings, self._builds)

    def _write(self, settings: Settings) -> None:
        write_text(self.folder / "settings.json", settings.model_dump_json(indent=2))

    def _pointer(self) -> _Pointer | None:
        return read_derived(self.folder / "published.json", _Pointer)

    def _publish(self, build: str, criteria: Criteria) -> None:
        pointer = _Pointer(build=build, criteria=criteria, goal=_goal(key_of(build), criteria))
        write_text(self.folder / "published.json", pointer.model_dump_json())

    def _build_dataset(self, on_step: OnStep) -> Dataset:
        return self._builder.build(on_step, pointer.build if (pointer := self._pointer()) else None)


def _goal(build_key: str | None, criteria: Criteria) -> str:
    return digest(build_key, criteria.model_dump_json())


def _read_settings(path: Path) -> Settings:
    again = f"`offvent build DATA --site {path.parent.name}` with the site's options; its models and entries are kept"
    return read_stored(path, Settings, f"correct it, {FROM_BACKUP}, or move it aside and run {again}")


def _stored(workspace: Workspace) -> dict[str, Settings | DamagedError]:
    found: dict[str, Settings | DamagedError] = {}
    for path in sorted(workspace.sites.glob("*/settings.json")):
        try:
            found[path.parent.name] = _read_settings(path)
        except DamagedError as error:
            found[path.parent.name] = error
    return found


def _keeping_link(data: Path | str) -> Path:
    written = Path(os.path.expanduser(data))  # noqa: PTH111 (see `full_path`)
    return full_path(written.parent) / written.name if written.is_symlink() else full_path(written)


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")[:60] or "site"
