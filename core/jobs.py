"""Long work: one of our commands, run under a lock, that writes its progress to a file for pages to read."""

import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from .errors import DiskFullError, UserError, writing
from .resources import ROOT
from .workspace import atomically, read_derived, remove_drafts

OnStep = Callable[[str, int, int], None]
"""Called with the name of a step, and how much of it is done out of how much (0 if that is not known)."""

_STARTING_SECONDS = 60
_WRITE_EVERY_SECONDS = 0.3
_NO_ROOM_BYTES = 10**6
_INTERRUPTED = "The work stopped before it had finished. Start it again, or run the command in a terminal to see why."


def quietly(step: str, done: int, total: int) -> None:
    """An `OnStep` that shows nothing."""


class JobStatus(BaseModel):
    """`goal` names what the job set out to make, so that a failure is not retried until something changes."""

    state: Literal["starting", "running", "done", "failed"]
    goal: str = ""
    step: str = "Starting"
    done: int = 0
    total: int = 0
    step_began: float = Field(default_factory=time.time)
    error: str | None = None

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")

    @property
    def seconds_left(self) -> float | None:
        """In this step, once there is a rate to judge by."""
        elapsed = time.time() - self.step_began
        return elapsed * (self.total - self.done) / self.done if self.done and elapsed > 2 else None


@dataclass(frozen=True)
class Job:
    folder: Path
    name: str

    @property
    def file(self) -> Path:
        return self.folder / f"{self.name}.json"

    def status(self) -> JobStatus | None:
        status = self._read()
        if status is None or not status.active:
            return status
        if status.state == "starting" and time.time() - status.step_began < _STARTING_SECONDS:
            return status
        try:
            with self._lock().acquire(timeout=0):
                status = self._read() or status
                return self._interrupted(status) if status.active else status
        except Timeout:
            return status

    def start(self, arguments: Sequence[str], goal: str = "") -> None:
        """Run `offvent <arguments>` in the background, unless this job is under way. Paths must be absolute."""
        with writing(self.folder), self._lock("start"):
            if (status := self.status()) and status.active:
                return
            self._write(JobStatus(state="starting", goal=goal))
            process = subprocess.Popen(
                [sys.executable, "-m", "core.cli", *arguments],
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        threading.Thread(target=self._watch, args=(process,), daemon=True).start()

    @contextmanager
    def running(self, also: OnStep, goal: str = "") -> Iterator[OnStep]:
        """Hold the lock, waiting for it if need be. Yields a function that reports progress, to `also` as well."""
        status, written = JobStatus(state="running", goal=goal), 0.0

        def on_step(step: str, done: int, total: int) -> None:
            nonlocal written
            also(step, done, total)
            if step != status.step:
                status.step_began, written = time.time(), 0
            status.step, status.done, status.total = step, done, total
            if time.time() - written > _WRITE_EVERY_SECONDS:
                self._write(status)
                written = time.time()

        with writing(self.folder), self._turn(also):
            try:
                with writing(self.folder):
                    self._write(status)
                    yield on_step
                status.state = "done"
            except (UserError, OSError) as error:
                status.state, status.error = "failed", str(error)
                raise
            finally:
                # Failing to note how the work ended must neither undo its success nor hide its own error.
                with suppress(UserError, OSError):
                    self._write(status)

    @contextmanager
    def _turn(self, on_step: OnStep) -> Iterator[None]:
        lock = self._lock()
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            on_step("Waiting for work that is already under way", 0, 0)
            lock.acquire()
        try:
            with self._lock("start"):
                remove_drafts(self.folder, self.file.name)
            yield
        finally:
            lock.release()

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        """A command can end before it ever takes the lock."""
        failed = process.wait() != 0
        with suppress(UserError, OSError), self._lock("start"):
            if (status := self._read()) and status.state == "starting":
                self._write(self._interrupted(status) if failed else status.model_copy(update={"state": "done"}))

    def _interrupted(self, status: JobStatus) -> JobStatus:
        """On a full disk a job cannot even write down why it stopped."""
        is_full = shutil.disk_usage(self.folder).free < _NO_ROOM_BYTES
        error = str(DiskFullError(self.folder)) if is_full else _INTERRUPTED
        return status.model_copy(update={"state": "failed", "error": error})

    def _lock(self, purpose: str = "run") -> FileLock:
        return FileLock(self.folder / f"{self.name}.{purpose}.lock", mode=0o600)

    def _read(self) -> JobStatus | None:
        return read_derived(self.file, JobStatus)

    def _write(self, status: JobStatus) -> None:
        with atomically(self.file, durable=False) as draft:
            draft.write_text(status.model_dump_json(), encoding="utf-8")
