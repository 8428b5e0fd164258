import pandas as pd
import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from core.access.gate import Admission, Gate
from core.access.log import AccessLog
from core.access.roles import User
from core.cli import main
from core.commands.serve import SITE_VARIABLE
from core.notes.readers import ReaderSettings
from core.resources import ROOT
from core.site import Site
from core.workspace import WORKSPACE_VARIABLE, Workspace
from tests.browser import serving
from tests.exports import HandExport
from tests.fake_llm import fake_server, gives_opinion

pytestmark = pytest.mark.xdist_group("browser")

HOSTILE = "<img src=http://images.invalid/x> ![x](http://images.invalid/y) **bold**"


@pytest.fixture
def small_site(tmp_path):
    """A site too small for a model, with one patient who was hypoxaemic on a cannula before starting HFNC."""
    export = HandExport()
    export.stay("ventilated").ventilated(10, 60)
    stay = export.stay("breathless").device(97, "Nasal Cannula", lpm_set=6).vital(99, "spo2", 92)
    stay.note(98, "Tiring, with accessory muscle use.").device(100, "High Flow NC")
    site = Site.open(export.write(tmp_path / "export"), Workspace(tmp_path / "workspace"))
    site.build()
    return site


@pytest.fixture
def address(small_site):
    with serving(small_site.settings.data, "--workspace", small_site.workspace.root) as address:
        yield address


def with_language_model(site, server):
    site = site.changed(audit_model=ReaderSettings(reader="endpoint", url=server.url, model="fake"))
    site.save()
    return site


def test_from_a_patient_to_a_disagreement_to_a_saved_review(page, small_site, address):
    page.goto(f"{address}/respiratory_support")
    page.get_by_role("link", name="Stay breathless").click()
    main = page.get_by_test_id("stMain")
    rules, llm, alert = (main.locator(f".ov-audit-{part}") for part in ("rules", "llm", "first"))
    for text in ("HFNC Provisional", "SpO2 92%", "HFNC-2", "Conditional, very low certainty", "estimated from flow"):
        expect(rules).to_contain_text(text)
    expect(llm).to_contain_text("Not configured")
    expect(main).to_contain_text("no clinician's review")

    with fake_server(gives_opinion(quote="accessory muscle use", explanation=HOSTILE)) as server:
        with_language_model(small_site, server)
        main.get_by_role("radiogroup", name="Is the nose blocked?").get_by_text("No", exact=True).click()
        expect(llm).to_contain_text("Not asked")
        assert not server.requests
        llm.get_by_role("button", name="Ask the language model").click()
        expect(alert).to_contain_text("The guideline rules and the language model disagree")
    expect(llm).to_contain_text(HOSTILE)
    expect(llm.locator("q").first).to_have_text("accessory muscle use")

    main.get_by_role("radiogroup", name="facial trauma").get_by_text("Yes").click()
    expect(alert).to_contain_text("NIV is contraindicated")
    expect(llm.locator(".ov-audit-verdict")).to_have_text("Withheld")

    main.get_by_role("radiogroup", name="Language model").get_by_text("Disagree").click()
    main.get_by_text("Contraindication missed").click()
    main.get_by_label("Comment").fill(f"={HOSTILE}")
    main.get_by_role("button", name="Save the review").click()
    expect(main).to_contain_text("Say what harm")
    main.get_by_text("Severe", exact=True).click()
    main.get_by_role("button", name="Save the review").click()
    expect(main.locator(".ov-audit-review")).to_contain_text(HOSTILE)

    page.goto(f"{address}/support_evidence?section=Guideline+audit&audit=Disagreements")
    with page.expect_download() as download:
        main.get_by_role("button", name="Export all reviews").click()
    [review] = pd.read_csv(download.value.path()).to_dict("records")
    fields = ("hospitalization_id", "llm_shown", "llm_judged", "errors", "harm", "comment")
    assert [review[name] for name in fields] == [
        *("breathless", "withheld", "disagree", "missed_contraindication", "severe", f"'={HOSTILE}"),
    ]


def test_only_a_clinician_opens_a_queued_patient_and_that_is_logged(small_site, monkeypatch, tmp_path):
    with fake_server(gives_opinion(explanation="A private remark.")) as server:
        site = with_language_model(small_site, server)
        assert main(["audit-cohort", *site.arguments(), "--llm", f"--out={tmp_path / 'audit.csv'}"]) == 0
    [row] = pd.read_csv(tmp_path / "audit.csv").to_dict("records")
    assert (row["hospitalization_id"], row["care_rules"], row["disagreement"]) == ("breathless", "aligned", "rules_llm")
    monkeypatch.setenv(WORKSPACE_VARIABLE, str(site.workspace.root))
    monkeypatch.setenv(SITE_VARIABLE, site.name)

    def seen_by(role):
        monkeypatch.setattr(Gate, "admit", lambda *_, **__: Admission(User(role, role, frozenset([role]), True)))
        app = AppTest.from_file(ROOT / "app.py", default_timeout=30).switch_page("pages/support_evidence.py")
        token = site.workspace.token(f"{site.name}:breathless")
        app.query_params.update(section="Guideline audit", audit="Disagreements", review=token)
        assert not app.run().exception
        return " ".join(str(getattr(element, "proto", "")) for element in app.main)

    for role, sees in (("researcher", False), ("clinician", True)):
        text = seen_by(role)
        assert "Guideline audit" in text
        assert ("breathless" in text, "A private remark." in text, "Agreement with" not in text) == (sees,) * 3
    log = AccessLog(site.workspace).read(stay="breathless")
    assert log[["user", "action"]].to_numpy().tolist() == [["clinician", "opened patient"]]
