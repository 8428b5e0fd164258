"""Label notes by keyboard in Chromium, and time each: `python -m benchmarks.annotation [LABELLED_FILE]`.

Each note's keys are those of its labels in the file, so this measures the tool and not a person's reading.
"""

import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from core.notes.annotation.guide import guide, with_implied
from core.notes.annotation.projects import UNLABELLED, Origin, Projects, Settings
from core.notes.labelled import LabelledNote, read_labelled_file
from core.notes.library import EXAMPLE
from core.notes.schema import Labels
from core.resources import ROOT
from core.site import Site
from core.workspace import Workspace

_NOTES = 40
_SECONDS_A_NOTE = 2
# From the Enter key to the frame after the next note is drawn, and to the server's confirmation.
_STOPWATCH = """() => {
  const desk = document.querySelector(".an-desk");
  let pressed, note, count;
  window.timings = { next: [], saved: [] };
  window.press = (event) => { if (event.key === "Enter") pressed = event.timeStamp; };
  new MutationObserver(() => {
    const [began, counted] = [pressed, desk.querySelector(".an-count").textContent];
    if (began && desk.dataset.note && desk.dataset.note !== note) {
      requestAnimationFrame(() => setTimeout(() => timings.next.push(performance.now() - began)));
    }
    if (began && counted !== count) timings.saved.push(performance.now() - began);
    [note, count] = [desk.dataset.note, counted];
  }).observe(desk, { subtree: true, attributes: true, childList: true });
}"""


def keys_for(labels: Labels) -> str:
    """A presence that a detail implies needs no key."""
    implied = with_implied({name: value for name, value in labels.items() if not name.endswith("_presence")})
    needed = {name: value for name, value in labels.items() if not (name.endswith("_presence") and name in implied)}
    return "".join(guide()["findings"][name][value][0] for name, value in needed.items()) + "\n"


def _label(pages: list[Page], labels: dict[str, Labels]) -> None:
    for page in pages:
        page.evaluate(_STOPWATCH)
    for _ in range(_NOTES):
        for page in pages:
            page.keyboard.type(keys_for(labels[page.locator(".an-desk").get_attribute("data-note") or ""]))
            page.wait_for_timeout(1000 * _SECONDS_A_NOTE / len(pages))
    timings = [page.evaluate("timings") for page in pages]
    for kind, title in {"next": "the next note is on screen", "saved": "the save is confirmed"}.items():
        median, slow = np.percentile([time for found in timings for time in found[kind]], [50, 95])
        print(f"{len(pages)} at once, {title}: median {median:.0f} ms, 95th percentile {slow:.0f} ms")


def main() -> None:
    notes = read_labelled_file(Path(sys.argv[1]) if sys.argv[1:] else EXAMPLE)
    labels = {note.id: note.labels for note in notes}
    keys = [len(keys_for(note.labels)) for note in notes]
    print(f"Keystrokes a note, with Enter: mean {np.mean(keys):.1f}, median {np.median(keys):.0f}, most {max(keys)}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as workspace, sync_playwright() as playwright:
        blank = [LabelledNote(note.id, note.text, UNLABELLED, "development") for note in notes]
        origin = Origin(name="Benchmark", source="a file", created_by="benchmark")
        project = Projects(Site.open(None, Workspace(workspace)).folder).create(origin, blank, Settings())
        command = [sys.executable, "-m", "core.cli", "serve", f"--workspace={workspace}", f"--port={port}"]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as server:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                for people in (1, 5):
                    pages = [browser.new_page(viewport={"width": 1440, "height": 900}) for _ in range(people)]
                    for number, page in enumerate(pages):
                        _sit_down(page, port, f"Annotator {number + 1} of {people}")
                    _label(pages, labels)
                    for page in pages:
                        page.close()
            finally:
                server.kill()
        saves = [save for history in project.history().values() for save in history]
        print(f"Stored as typed: {sum(save.labels == labels[save.note] for save in saves)} of {6 * _NOTES}")


def _sit_down(page: Page, port: int, name: str) -> None:
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                break
        page.wait_for_timeout(100)
    page.add_init_script("addEventListener('keydown', (event) => window.press?.(event), true)")
    page.goto(f"http://127.0.0.1:{port}/annotate")
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Enter")
    page.locator(".an-text").wait_for()


if __name__ == "__main__":
    main()
