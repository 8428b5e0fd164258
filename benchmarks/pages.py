"""Time the dashboard in Chromium, from an empty workspace: `python -m benchmarks.pages [DATA]`."""

import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from core.resources import ROOT

_ROWS = "tr[data-choice]"


@contextmanager
def started(page: Page, arguments: list[str], title: str) -> Iterator[None]:
    """Start a server, and print how long it takes until the ward lists a patient."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    began = time.perf_counter()
    command = [sys.executable, "-m", "core.cli", "serve", *arguments, f"--port={port}"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and not _answers(port):
                time.sleep(0.02)
            page.goto(f"http://127.0.0.1:{port}")
            page.wait_for_selector(_ROWS)
            print(f"{title}: {time.perf_counter() - began:.1f} s")
            yield
        finally:
            server.kill()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def seconds(page: Page, action: Callable[[], None], selector: str) -> float:
    page.wait_for_timeout(1500)
    began = time.perf_counter()
    action()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as workspace, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(900_000)
        arguments = [*sys.argv[1:], f"--workspace={workspace}"]
        with started(page, arguments, "First start, with the build"):
            page.goto("about:blank")
        with started(page, arguments, "Second start"):
            opened, returned = [], []
            for row in range(5):
                opened.append(seconds(page, page.locator(_ROWS).nth(row).click, ".ov-answer"))
                returned.append(seconds(page, page.get_by_role("link", name="Ward", exact=True).click, _ROWS))
            print(f"Ward to a patient's risk: {statistics.median(opened):.2f} s (median of 5 patients)")
            print(f"Back to the ward: {statistics.median(returned):.2f} s")


if __name__ == "__main__":
    main()
