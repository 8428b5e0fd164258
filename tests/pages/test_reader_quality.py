import pytest
from playwright.sync_api import expect

from offvent.core.notes.files import write_json_lines
from offvent.core.notes.readers import ReaderSettings
from offvent.core.site import Site
from offvent.core.storage.workspace import Workspace
from tests.browser import serving
from tests.fake_llm import completion, fake_server, finds

MARKUP = "![x](http://example.invalid/x) <img src=http://example.invalid/y>"
NOTES = [
    *(
        {"id": f"n{number}", "text": f"Check {number}. Weak cough.", "labels": {"cough_weak": "yes"}}
        for number in range(11)
    ),
    {"id": "mislabelled", "text": f"Weak cough. {MARKUP}", "labels": {}},
    {"id": "unreadable", "text": "Zebra.", "labels": {}},
]


@pytest.mark.slow
def test_upload_notes_read_an_error_and_compare_a_model_before_any_build(page, tmp_path):
    model = finds(cough_weak=("weak cough", "yes"))
    write_json_lines(tmp_path / "ward.jsonl", NOTES)
    # A server with no site would start to build the simulated hospital, with whichever reader is saved by then.
    site = Site.open(None, Workspace(tmp_path / "workspace"))
    with (
        fake_server(lambda request: completion("?") if "Zebra" in request.data else model(request)) as server,
        serving("--workspace", tmp_path / "workspace") as address,
    ):
        site.changed(reader=ReaderSettings(reader="endpoint", url=server.url, model="fake")).save()
        page.goto(f"{address}/reader_quality")
        expect(page.get_by_text("model-written and model-labelled")).to_be_visible()
        expect(page.locator(".rq-cards")).to_contain_text("mean F1 over 15 findings")

        page.locator(".rq-matrix button").first.click()
        expect(page.get_by_role("dialog")).to_contain_text("1 to 5 of")
        page.get_by_role("button", name="Next").click()
        expect(page.get_by_role("dialog")).to_contain_text("6 to 10 of")
        page.keyboard.press("Escape")

        page.get_by_role("button", name="Add labelled notes").click()
        page.get_by_label("Upload notes").locator("input[type=file]").set_input_files(tmp_path / "ward.jsonl")
        expect(page.get_by_text("ward.jsonl")).to_be_visible()
        page.get_by_role("button", name="Score these notes").click()
        # F1 is 22/23 for "yes" and 2/3 for "not documented".
        expect(page.locator(".rq-cards")).to_contain_text("0.81 mean F1 over 1 finding")
        page.get_by_role("button", name="Rules, Weak cough: 1 wrong").click()
        note = page.get_by_role("dialog").locator(".rq-note")
        for text in ("mislabelled", "Label: Not documented", "Reader: Weak cough", MARKUP):
            expect(note).to_contain_text(text)
        expect(note.locator("mark").first).to_contain_text("Weak")
        page.keyboard.press("Escape")

        page.get_by_role("button", name="Add a reader").click()
        expect(page.get_by_text(f"sent to the server on this machine at {server.url}")).to_be_visible()
        assert not server.requests
        page.get_by_role("button", name="Read 13 notes").first.click()
        expect(page.locator(".rq-table")).to_contain_text("fake (server) n = 12")
        page.get_by_role("button", name="1 failed, and not scored").click()
        expect(page.get_by_role("dialog")).to_contain_text("unreadable")
    assert site.published() is None
