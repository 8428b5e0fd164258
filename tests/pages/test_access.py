"""A team's server with a real sign-in, on an export whose ids, names and notes are markup and formulas."""

import csv
import http.client
import json
import re
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Error, expect

from offvent.components.shell.menu import PAGES, address_of
from offvent.core.access.log import LISTED, REFUSED_SIGN_IN, SIGNED_IN
from offvent.core.cli import main
from offvent.core.notes.readers import ReaderSettings
from offvent.core.resources import ROOT
from offvent.core.site import Site
from offvent.core.storage.jobs import quietly
from offvent.core.storage.workspace import WORKSPACE_VARIABLE, Workspace
from tests.browser import serving, wait_until_drawn
from tests.exports import HandExport
from tests.fake_llm import fake_server, gives_opinion
from tests.oidc_provider import Client
from tests.servers import free_port
from tests.team import GROUPS, OUTSIDE, ROLES, SECRET, loopback_only, provider, sign_in, write_access

# The images are on the server's own origin, so that the browser's policy would not hide a request for one.
MARKUP = "<img src=/leak> ![x](/leak) <u>u</u> **b** $x^2$"
STAY, NAME, NOTE, REPLY = (f"={what}-canary {MARKUP}" for what in ("id", "name", "note", "reply"))
RESEARCH = {"Cohort explorer", "Model performance", "Support evidence", "Reader quality", "Data", "Model versions"}
RESEARCH |= {"Multi-site study"}
OPENS = {
    "clinician": {"Ward", "Patient", "Respiratory support", "Chart review", *RESEARCH},
    "researcher": RESEARCH,
    "annotator": {"Annotate", "Reader quality"},
    "admin": {"Reader quality", "Data", "Model versions", "Access log"},
}
PEOPLE = {role: people for role, people in ROLES.items() if role not in GROUPS}
FAULT = """
from pathlib import Path

def fail(event, arguments):
    if event == "sqlite3.connect" and (fault := Path(__file__).with_name("fault")).exists():
        raise ValueError(fault.read_text())

sys.addaudithook(fail)
"""


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder, export, port = tmp_path_factory.mktemp("team"), HandExport(), free_port()
    stay = export.stay(STAY, left=None).ventilated(0, 50, off=None, fio2_set=0.4, peep_set=5, plateau_pressure_obs=20)
    stay.vital(49, "spo2", 97).vital(49, "temp_c", 37).vital(49, "respiratory_rate", 18).lab(49, "bun", 20)
    stay.note(48, f"{NOTE}. Weak cough.").row("roster", name=NAME, mrn="Mrn-7").location(0, 500, "icu", MARKUP)
    export.stay(f"{STAY} unnamed", left=None).ventilated(0, 50, off=None)
    workspace, url = Workspace(folder / "workspace"), f"http://127.0.0.1:{port}"
    client = Client("offvent", SECRET, f"{url}/oauth2callback")
    with provider(client) as issuer, fake_server(gives_opinion(quote="Weak cough", explanation=REPLY)) as model:
        site = Site.open(export.write(folder / "north"), workspace)
        site = site.changed(audit_model=ReaderSettings(reader="endpoint", url=model.url, model="fake"))
        site.build()
        assert main(["labels", "create", "round", "--development=1", "--test=0", *site.arguments()]) == 0
        write_access(workspace, url, issuer, PEOPLE, GROUPS)
        log = folder / "console.txt"
        options = {"port": port, "env": loopback_only(folder, FAULT), "stderr": subprocess.STDOUT}
        with log.open("w") as console, serving(*site.arguments(), stdout=console, **options):
            yield SimpleNamespace(
                url=url,
                issuer=issuer,
                client=client,
                workspace=workspace,
                folder=folder,
                console=log.read_text,
                model=model,
            )
    assert not re.findall(f"{OUTSIDE}|canary|{SECRET}", log.read_text())


@pytest.fixture
def tab(page, team):
    """Also keeps all that the server sends, which covers hover text and whatever is sent but not drawn."""
    page.received, requested = [], []
    page.on("websocket", lambda socket: socket.on("framereceived", page.received.append))
    page.on("request", lambda request: requested.append(request.url))
    yield page
    assert not [url for url in requested if "leak" in url or "canary" in url]
    assert all(url.startswith((f"{team.url}/", f"{team.issuer}/", "blob:", "data:")) for url in requested)


def canaries(tab):
    return {found.decode() for frame in tab.received for found in re.findall(rb"(\w{2,5})-canary", frame)}


def arrive(tab, title):
    expect(tab.get_by_role("heading", name=title, level=1, exact=True)).to_be_visible()
    wait_until_drawn(tab)
    expect(tab.get_by_test_id("stException")).to_have_count(0)
    expect(tab.locator("u, .katex, img[src$=leak]")).to_have_count(0)


def walk(tab, role):
    """Every page in the menu's table but the first, by its address, as the Back button would reach it."""
    menu = tab.get_by_test_id("stSidebarNavLink")
    expect(menu).to_have_text([title for title in PAGES if title in OPENS[role]])
    for title in [title for title in PAGES if title != "Ward"]:
        tab.evaluate(
            "to => { history.pushState({}, '', to); dispatchEvent(new PopStateEvent('popstate')) }", address_of(title)
        )
        arrive(tab, title)
        expect(tab.get_by_text("Your role cannot open this")).to_have_count(int(title not in OPENS[role]))
        if role != "clinician":
            expect(tab.get_by_role("button", name=re.compile("exact", re.I))).to_have_count(0)


def downloaded(tab, label):
    with tab.expect_download() as download:
        tab.get_by_role("button", name=label).first.click()
    assert download.value.url.startswith("blob:")
    return download.value.path().read_text(encoding="utf-8-sig")


def sign_out(tab):
    tab.get_by_role("button", name="Sign out").click()
    expect(tab.get_by_role("button", name="Sign in")).to_be_visible()
    tab.received.clear()


@pytest.mark.slow
def test_a_team_takes_turns_at_one_browser(tab, team):
    """One journey, since each load of the app is costly. It begins with the server's first visit."""
    tab.goto(f"{team.url}/patient?patient={team.workspace.token(f'north:{STAY}')}")
    a_failed_sign_in_says_why(tab, team)
    assert not canaries(tab)
    sign_in(tab, "clinician")
    a_clinician_reads_the_linked_patient_as_text(tab, team)
    an_unexpected_error_names_no_patient(tab, team)
    a_lost_role_counts_from_the_next_click(tab, team)
    sign_out(tab)
    sign_in(tab, "researcher")
    a_researcher_is_sent_no_identifier_and_no_note(tab, team)
    a_researcher_sees_a_build_but_cannot_cancel_it(tab, team)
    copied = tab.context.cookies()
    sign_out(tab)
    tab.context.add_cookies(copied)
    tab.goto(f"{team.url}/ward")
    sign_in(tab, "annotator")
    an_annotator_is_sent_notes_alone(tab)
    sign_out(tab)
    sign_in(tab, "admin")
    an_admin_reads_who_saw_what(tab, team)


def a_failed_sign_in_says_why(tab, team):
    sign_in(tab, "unassigned")
    expect(tab.get_by_role("alert")).to_contain_text("refused. It said “access_denied")
    team.client.secret = "a newer secret"
    sign_in(tab, "clinician")
    expect(tab.get_by_role("alert")).to_contain_text("check client_id and client_secret")
    team.client.secret = SECRET
    sign_in(tab, "impostor")
    expect(tab.get_by_role("alert")).to_contain_text("no verified e-mail address for you: it says that yours is not")


def a_clinician_reads_the_linked_patient_as_text(tab, team):
    main = tab.get_by_test_id("stMain")
    expect(main.locator(".ov-note-text")).to_contain_text(NOTE)
    expect(tab.get_by_test_id("stSidebar")).to_contain_text("The <b>clinician</b>")
    expect(tab.locator("#ov-print")).to_contain_text(NAME)
    expect(tab.locator("#ov-print")).to_contain_text(NOTE)
    arrive(tab, "Patient")
    tab.pdf()

    tab.get_by_role("link", name="What support afterwards?").click()
    ask = main.get_by_role("button", name="Ask the language model")
    expect(ask).to_be_visible()
    assert not team.model.requests
    ask.click()
    expect(main).to_contain_text(REPLY)
    arrive(tab, "Respiratory support")
    walk(tab, "clinician")

    tab.get_by_role("link", name="Cohort explorer").click()
    tab.get_by_role("button", name="Save or load").click()
    criteria = {"name": "mine.json", "mimeType": "text/json", "buffer": b'{"window_hours": 36}'}
    tab.locator("input[type=file]").set_input_files(criteria)
    expect(main).to_contain_text("Failed within 36 h")
    tab.keyboard.press("Escape")
    tab.get_by_role("link", name="Ward", exact=True).click()
    expect(main).to_contain_text(STAY)
    arrive(tab, "Ward")
    assert canaries(tab) == {"id", "name", "note", "reply"}


def an_unexpected_error_names_no_patient(tab, team):
    (team.folder / "fault").write_text(NAME)
    tab.get_by_role("link", name=NAME).click()
    expect(tab.get_by_test_id("stException")).to_contain_text("ValueError")
    (team.folder / "fault").unlink()
    expect(tab.get_by_test_id("stMain")).not_to_contain_text("canary")
    assert re.search(r"sqlite.py.*ValueError \(its message is withheld", team.console(), re.DOTALL)


def a_lost_role_counts_from_the_next_click(tab, team):
    tab.get_by_role("link", name="Ward", exact=True).click()
    tab.get_by_role("link", name=NAME).click()
    arrive(tab, "Patient")
    copious = tab.get_by_role("radio", name="Copious").element_handle()
    write_access(team.workspace, team.url, team.issuer, PEOPLE | {"clinician": []}, GROUPS)
    # The page's own periodic check may clear it first.
    with suppress(Error):
        copious.click()
    expect(tab.get_by_role("alert").filter(has_text="has no role here")).to_be_visible()
    expect(tab.locator("body")).not_to_contain_text("canary")
    assert Site.all(team.workspace)[0].entries.revision() == (0, 0)


def a_researcher_is_sent_no_identifier_and_no_note(tab, team):
    arrive(tab, "Cohort explorer")
    tab.get_by_role("button", name="Save or load").click()
    assert json.loads(downloaded(tab, "Download as a file"))["window_hours"] == 168
    tab.keyboard.press("Escape")
    walk(tab, "researcher")
    assert not canaries(tab)
    assert not [text for text in ("Folder of CLIF tables", team.model.url) if text.encode() in b"".join(tab.received)]


def a_researcher_sees_a_build_but_cannot_cancel_it(tab, team):
    with Site.open(None, team.workspace, "north").job().running(quietly) as on_step:
        on_step("Reading notes", 1, 2)
        tab.get_by_test_id("stSidebarNavLink").get_by_text("Data", exact=True).click()
        expect(tab.get_by_text("Reading notes: 1 of 2")).to_be_visible()
        arrive(tab, "Data")
        expect(tab.get_by_role("button", name="Cancel")).to_have_count(0)
    expect(tab.get_by_text("Reading notes: 1 of 2")).to_have_count(0)


def an_annotator_is_sent_notes_alone(tab):
    arrive(tab, "Annotate")
    expect(tab.get_by_test_id("stMain")).to_contain_text(NOTE)
    walk(tab, "annotator")
    assert canaries(tab) == {"note"}


def an_admin_reads_who_saw_what(tab, team):
    expect(tab.get_by_label("Folder of CLIF tables")).to_be_visible()
    walk(tab, "admin")
    expect(tab.get_by_role("cell", name=STAY).first).to_be_visible()
    tab.get_by_text("Include patients seen in a list").click()
    expect(tab.get_by_role("cell", name=LISTED).first).to_be_visible()
    rows = list(csv.DictReader(downloaded(tab, "CSV").splitlines()))
    assert {(row["user"].partition("@")[0], row["action"], row["hospitalization_id"]) for row in rows} >= {
        *(("clinician", action, f"'{STAY}") for action in ("opened patient", "printed", LISTED)),
        *(("researcher", action, "") for action in ("downloaded", "was refused", "signed out")),
    }
    sign_ins = [
        (row["user"].partition("@")[0], row["action"])
        for row in rows[::-1]
        if row["action"] in (SIGNED_IN, REFUSED_SIGN_IN)
    ]
    assert sign_ins == [("", REFUSED_SIGN_IN)] * 3 + [(role, SIGNED_IN) for role in OPENS]
    assert "entered findings" not in {row["action"] for row in rows}
    tab.get_by_label("Hospitalization id or MRN").fill("mRN-7")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("cell", name="Signed in")).to_have_count(0)
    expect(tab.get_by_role("cell", name="Printed")).to_be_visible()
    assert canaries(tab) == {"id"}


def test_every_route_refuses_a_foreign_host_or_origin(team):
    def status(path, **headers):
        connection = http.client.HTTPConnection(urlsplit(team.url).netloc)
        connection.request("GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        with connection.getresponse() as response:
            connection.close()
            return response.status

    socket = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec_WebSocket_Version": "13"}
    socket["Sec_WebSocket_Key"] = "A" * 22 + "=="
    for path, headers in {"/": {}, "/patient": {}, "/_stcore/health": {}, "/_stcore/stream": socket}.items():
        assert status(path, **headers) in (200, 101)
        assert status(path, Host="other.invalid", **headers) == 403
        assert status(path, Origin="http://other.invalid", **headers) == 403
    assert status("/media/any.csv") == 403
    assert status("/oauth2callback?error=typed&error_description=typed-canary") == 302


def test_streamlit_run_refuses_other_addresses_without_sign_in(tmp_path):
    command = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py", "--server.address=0.0.0.0"]
    ended = subprocess.run(
        [*command, f"--server.port={free_port()}", "--server.headless=true"],
        cwd=tmp_path,
        env=loopback_only(tmp_path) | {WORKSPACE_VARIABLE: str(tmp_path / "workspace")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ended.returncode == 1
    assert "Serving on 0.0.0.0 needs sign-in" in ended.stderr
    assert OUTSIDE not in ended.stderr


def test_no_page_steps_round_the_checks():
    assert {path.stem for path in (ROOT / "pages").glob("[!_]*.py")} == set(map(address_of, PAGES))
    unchecked = re.compile(r"\.download_button\(|st\.fragment\b|unsafe_allow_html|@st\.dialog\(.*\ndef ")
    sources = [path for folder in ("pages", "components") for path in (ROOT / folder).rglob("*.py")]
    assert [path.name for path in sources if unchecked.search(path.read_text(encoding="utf-8"))] == ["access.py"]
