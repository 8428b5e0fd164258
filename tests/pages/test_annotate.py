import json
import threading
import time
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from offvent.core.access.log import AccessLog
from offvent.core.annotation.exports import export_text
from offvent.core.annotation.projects import Projects
from offvent.core.annotation.session import AnnotationSession
from offvent.core.notes.defined import FindingDefinition
from offvent.core.site import Site
from offvent.core.storage.workspace import Workspace
from tests.annotation import WEAK, make_project, save
from tests.browser import TIMEOUT_MS, serving
from tests.servers import free_port

AWKWARD = " 😀😀 Seen.\r\nWeak cough <img src=http://example.invalid/x> ![x](http://example.invalid/y) thick"
STRONG = {"cough_presence": "yes", "cough_strong": "yes"}
UNSENT = "Object.keys(localStorage).some((key) => key.includes('unsent'))"


class Server(ExitStack):
    """`close` kills it with SIGKILL, and `start` brings it back on the same port."""

    def __init__(self, workspace):
        super().__init__()
        self.site, self.port = Site.open(None, workspace), free_port()

    def start(self):
        self.address = self.enter_context(serving("--workspace", self.site.workspace.root, port=self.port))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(Workspace(tmp_path_factory.mktemp("workspace"))) as server:
        server.start()
        yield server


def sit_down(page, server, project, name):
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(f"{server.address}/annotate?project={project.slug}")
    give_name(page, name)
    return page


def give_name(page, name):
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type(f"{name}\n")
    expect(page.locator(".an-text")).to_be_visible()


def saved(page, count):
    expect(page.locator(".an-count")).to_contain_text(f"{count} of")
    expect(page.locator(".an-saving")).to_have_text("✓ All saved")


def latest(project, person):
    found = {note: annotation.own(person, "annotator") for note, annotation in project.annotation_states().items()}
    return {note: save for note, save in found.items() if save}


@pytest.mark.slow
def test_two_annotators_label_at_once_by_keyboard_and_a_third_adjudicates(page, server):
    texts = [AWKWARD, *(f"Check {number}. Weak cough." for number in range(11))]
    project = make_project(server.site.folder, test=texts, name="Together", adjudicators=["Third"])
    first = sit_down(page, server, project, "First")
    second = sit_down(page.context.new_page(), server, project, "Second")
    expect(first.locator(".an-text")).to_have_text(AWKWARD)

    # Evidence after its key, and before it. Weak replaces strong, and undo takes back a slip.
    first.keyboard.type("re/weak c\n/thi\n3xu?z\n")
    second.keyboard.type("3e\n")
    for _ in range(9):
        for tab in (first, second):
            tab.keyboard.type("e\n")
    first.keyboard.type("e\nw\nu")
    expect(first.locator(".an-editor")).to_have_attribute("data-note", "t11")
    first.keyboard.type("e\n")
    second.keyboard.type("mwhich cough?\nkr\n")
    saved(first, 12)
    saved(second, 11)
    expect(second.locator(".an-rest")).to_contain_text("1 skipped note")
    second.keyboard.press("ArrowLeft")
    expect(second.locator("[data-key=r]")).to_have_attribute("aria-pressed", "true")
    expect(second.locator("[data-key=e]")).to_have_attribute("aria-pressed", "false")
    expect(second.locator("body")).not_to_contain_text("First")
    own = latest(project, "First")["t0"]
    assert own.labels == WEAK | {"sputum_presence": "yes", "sputum_thick": "yes", "cuff_leak": "cannot_tell"}
    assert {name: AWKWARD[slice(*span)] for name, [span] in own.spans.items()} == {
        "cough_weak": "Weak cough",
        "sputum_thick": "thick",
    }
    assert [save.status for save in project.history()["t11"] if save.by == "First"] == [
        "labelled",
        "cleared",
        "labelled",
    ]

    third = second
    third.get_by_role("button", name="Change").click()
    give_name(third, "third")
    expect(third.locator(".an-others tr")).to_have_text(
        ["They differ onFirstSecond", "Cuff leakiCannot telloNot documented"]
    )
    third.keyboard.type("\n")
    expect(third.locator(".an-hint")).to_contain_text("1 finding still to decide")
    third.keyboard.type("o\nr\n")
    expect(third.locator(".an-others")).to_contain_text("Second skipped it · ⚑ which cough?")
    third.locator(".an-text").dblclick(position={"x": 12, "y": 12})
    third.keyboard.type("e\n")
    saved(third, 3)
    finals = {note: annotation.final for note, annotation in project.annotation_states().items()}
    assert "cuff_leak" not in finals["t0"].labels
    assert [final.labels for final in finals.values()][1:] == [WEAK] * 10 + [STRONG]
    assert finals["t10"].spans == {"cough_weak": [(0, 5)]}

    first.get_by_role("radio", name="Agreement").click()
    expect(first.get_by_role("row", name="Weak cough")).to_contain_text("91%")
    first.get_by_role("link", name="Reader quality").click()
    expect(first.locator(".rq-cards")).to_contain_text("n = 12 notes")
    expect(first.get_by_role("row", name="Weak cough").locator("td").first).to_have_text("11")
    expect(first.locator("[data-choice], .rq-matrix")).to_have_count(0)


@pytest.mark.slow
def test_what_is_left_by_an_arrow_a_skip_or_a_reload_is_kept_and_an_annotator_stays_blind(page, server):
    texts = [f"Yak {number}. Weak cough." for number in range(4)]
    project = make_project(server.site.folder, texts, name="Left", adjudicators=["Third"])
    project.add([save("d3", "A", {"cuff_leak": "no", "breath_sounds": "normal"}), save("d3", "B")])
    project.add([save("d2", by, STRONG) for by in "AB"])
    page.on("dialog", lambda dialog: dialog.accept())
    sit_down(page, server, project, "First")
    page.keyboard.type("emwhich?\nm never mind")
    page.keyboard.press("Escape")
    page.keyboard.press("ArrowRight")
    saved(page, 0)
    left = latest(project, "First")["d0"]
    assert (left.status, left.labels, left.flagged, left.comment) == ("skipped", WEAK, True, "which?")
    page.keyboard.type("e\n")
    expect(page.locator(".an-editor")).to_have_attribute("data-note", "d0")
    page.keyboard.type("xm or this?")
    expect(page.locator(".an-saving")).to_contain_text("is saved when you press Enter")

    # The change to the open note is sent from another page, after a full load.
    page.goto(f"{server.address}/reader_quality")
    expect(page.get_by_text("you have yet to label yourself: 1.")).to_be_visible()
    expect(page.get_by_role("row", name="Strong cough").locator("td").first).to_have_text("0")
    page.wait_for_function(f"() => !{UNSENT}")
    left = latest(project, "First")["d0"]
    assert (left.labels, left.comment) == (WEAK | {"cuff_leak": "no"}, "which? or this?")
    expect(page.locator("[data-choice], .rq-matrix")).to_have_count(0)

    page.goto(f"{server.address}/annotate?project={project.slug}")
    page.get_by_role("button", name="Change").click()
    give_name(page, "Third")
    expect(page.locator(".an-editor")).to_have_attribute("data-note", "d3")
    page.keyboard.type("ok")
    saved(page, 0)
    page.reload()
    expect(page.locator(".an-editor")).to_have_attribute("data-note", "d0")
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".an-row.an-open")).to_have_attribute("data-finding", "breath_sounds")
    page.keyboard.type("i\n")
    saved(page, 1)
    assert project.annotation_states()["d3"].final.labels == {"breath_sounds": "normal"}

    # Saves wait for another project, for a role that has since changed, and for someone who is unknown here.
    other = make_project(server.site.folder, ["Gnu."], name="Elsewhere")
    tokens = [AnnotationSession(other, "Third", {}).token, "stranger"]
    other.configure("admin", adjudicators=["Third"])
    waiting = json.dumps({"id": "w", "note": 0, "at": 1_800_000_000_000, "status": "labelled", "labels": WEAK})
    for token in tokens:
        page.evaluate("([key, save]) => localStorage.setItem(key, save)", [f"offvent-unsent-{token}-w", waiting])
    expect(page.locator(".an-saving")).to_contain_text("holds 1 change made under another name")
    assert latest(other, "Third")["d0"].labels == WEAK
    page.get_by_role("radio", name="Agreement").click()
    expect(page.locator(".an-editor")).to_have_count(0)
    expect(page.locator(".an-saving")).to_contain_text("holds 1 change made under another name")


def test_an_import_shows_what_it_overrules_and_is_undone_and_our_tasks_are_scored(page, server, tmp_path):
    project = make_project(server.site.folder, ["Emu coughs.", "Emu rests."], name="Imported")
    project.add([save(note, by, labels) for note, labels in {"d0": WEAK, "d1": {}}.items() for by in "AB"])
    history = project.history()
    (tmp_path / "sheet.csv").write_text("id,text,cuff_leak,Sputum culture\n0,Emu coughs.,,yes\n1,Emu rests.,no,\n")
    (tmp_path / "tasks.json").write_text(export_text(project, ".json"))
    sit_down(page, server, project, "Admin")
    page.get_by_role("radio", name="Manage").click()
    page.locator("input[type=file]").set_input_files(tmp_path / "sheet.csv")
    expect(page.get_by_text("sheet.csv")).to_be_visible()
    page.get_by_role("button", name="Import the labels").click()
    expect(page.locator(".an-overruled td")).to_have_text(
        ["d1", "A and B", "Cuff leak", "Not documented", "No cuff leak"]
    )
    assert project.history() == history
    page.get_by_role("button", name="Overrule and import").click()
    expect(page.get_by_text("Added 1 set of labels.")).to_be_visible()
    assert [annotation.final.labels for annotation in project.annotation_states().values()] == [
        WEAK,
        {"cuff_leak": "no"},
    ]
    page.get_by_role("button", name="Undo this import").click()
    expect(page.get_by_text("The import of sheet.csv is undone.")).to_be_visible()
    assert project.history() == history

    page.get_by_role("link", name="Reader quality").click()
    page.get_by_role("button", name="Add labelled notes").click()
    page.get_by_label("Upload notes").locator("input[type=file]").set_input_files(tmp_path / "tasks.json")
    expect(page.get_by_text("tasks.json")).to_be_visible()
    page.get_by_role("button", name="Score these notes").click()
    expect(page.get_by_role("combobox", name="Labelled notes")).to_have_value("tasks.json")
    logged = list(AccessLog(server.site.workspace).read()["action"])
    assert logged.count("added a file to score") == 1
    expect(page.get_by_role("row", name="Weak cough").locator("td").first).to_have_text("1")


@pytest.mark.slow
def test_every_confirmed_label_outlives_a_kill_and_the_rest_arrive_later(page, server):
    project = make_project(server.site.folder, test=[f"Zebra {number}" for number in range(40)], name="Killed")
    sit_down(page, server, project, "First")
    typed = [({"cuff_leak": "no"}, "x\n"), (WEAK, "e\n"), (STRONG, "r\n")] * 12

    def kill_while_saving():
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while len(latest(project, "First")) < 8 and time.monotonic() < deadline:
            time.sleep(0.01)
        server.close()

    page.keyboard.type("".join(keys for _, keys in typed[:3]))
    saved(page, 3)
    killer = threading.Thread(target=kill_while_saving)
    killer.start()
    page.keyboard.type("".join(keys for _, keys in typed[3:30]), delay=15)
    killer.join()
    page.keyboard.type("".join(keys for _, keys in typed[30:]) + "mabout Zebra\nk")
    expect(page.locator(".an-saving")).to_contain_text("not saved yet")
    confirmed = int(page.locator(".an-count").inner_text().split()[0])
    stored = latest(Projects(server.site.folder).named("Killed"), "First")
    assert 3 <= confirmed <= len(stored) < len(typed)
    assert [save.labels for save in stored.values()] == [labels for labels, _ in typed[: len(stored)]]
    kept = page.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}])")
    assert "Zebra" not in kept
    assert sum("unsent" in key for key in json.loads(kept)[0]) == len(typed) + 1 - confirmed

    # A second tab of theirs finds the unsent saves in the browser, while the first reconnects and sends them too.
    server.start()
    other = sit_down(page.context.new_page(), server, project, "First")
    for tab in (other, page):
        saved(tab, len(typed))
    history = list(project.history().values())
    assert [[save.labels for save in saves] for saves in history[: len(typed)]] == [[labels] for labels, _ in typed]
    assert latest(project, "First")["t36"].comment == "about Zebra"
    assert not page.evaluate(UNSENT)


def test_a_finding_added_later_is_labelled_by_key_and_stays_open_until_then(page, server):
    project = make_project(
        server.site.folder, ["Weak cough. Stridor.", "Weak cough."], name="Own", annotators_per_note=1
    )
    project.add([save("d0", "Ann", WEAK), save("d1", "Ann", WEAK)])
    stridor = FindingDefinition(guidance="A <b>harsh</b> sound.", terms=["stridor"])
    project = project.configure("admin", findings={"stridor": stridor})
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(f"{server.address}/annotate?project={project.slug}")
    expect(page.get_by_label("Your name")).to_be_focused()
    page.keyboard.type("Ann\n")
    expect(page.locator(".an-rest")).to_contain_text("2 notes still open")
    page.keyboard.press("Enter")
    expect(page.locator(".an-tags")).to_contain_text("Not yet labelled for Stridor")
    page.keyboard.type("g")
    expect(page.locator(".an-guide")).to_contain_text("A <b>harsh</b> sound.")
    page.keyboard.type("b\nz")
    page.keyboard.press("ArrowLeft")
    saved(page, 1)
    assert [each.answers(project.findings) for each in latest(project, "Ann").values()] == [
        WEAK | {"stridor": "yes"},
        WEAK | {"cuff_leak": "yes", "stridor": "not_yet_labelled"},
    ]
