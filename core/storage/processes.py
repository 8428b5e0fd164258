"""How long processes live: a worker ends with its parent, and a command may be ended by a job that it runs."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

from ..errors import UserError
from ..redaction import redact_errors

_POLL_SECONDS = 0.2

is_command = threading.Event()
"""Set if this process runs one of our commands, and is not a notebook or a server that has other work."""


def in_workers(tasks: Iterable[Any], count: int) -> Iterator[Any]:
    """Run joblib's `delayed` tasks in `count` processes that cannot outlive this one, and yield results in order."""
    from joblib import Parallel, delayed  # type: ignore[import-untyped, unused-ignore]

    if count == 1:
        yield from (work(*arguments, **options) for work, arguments, options in tasks)
        return
    # Without `max_nbytes=None`, patients' rows would reach the workers through a shared temporary folder.
    options = {"max_nbytes": None, "initializer": start_worker, "initargs": (os.getpid(),)}
    parallel = Parallel(count, backend="loky", return_as="generator", **options)
    try:
        with ignoring_interrupts():
            results = parallel(delayed(_run_in_worker)(*task) for task in tasks)
        yield from results
    except BrokenExecutor:
        raise UserError(
            "A worker process was ended from outside, most likely for lack of memory. Run this again. To use fewer "
            "workers, set the environment variable LOKY_MAX_CPU_COUNT to their number."
        ) from None


@contextmanager
def ignoring_interrupts() -> Iterator[None]:
    """Make the processes that start meanwhile leave Ctrl-C to this one, so that none prints a traceback."""
    is_main = threading.current_thread() is threading.main_thread()
    before = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main else None
    try:
        yield
    finally:
        if before is not None:
            signal.signal(signal.SIGINT, before)


def start_worker(parent: int) -> None:
    """Make this process redact its errors, and end with the process whose id is `parent`."""
    redact_errors()
    end_with_parent(parent)


def _run_in_worker(work: Callable[..., Any], arguments: Iterable[Any], options: dict[str, Any]) -> Any:
    result = work(*arguments, **options)
    # A joblib worker collects garbage every second, which would walk every imported module each time.
    gc.collect()
    gc.freeze()
    return result


def end_with_parent(parent: int) -> None:
    """End this worker as soon as the process with the id `parent` has ended, even if that one was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    # Only there does an orphan get a new parent.
    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()


def end_at_once(message: str) -> None:
    """End this process from any thread, with `message` on stderr. Stored files are written so as to survive this."""
    try:
        sys.stderr.write(f"\noffvent: {message}\n")
        sys.stderr.flush()
    finally:
        os._exit(1)
