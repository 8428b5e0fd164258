import pandas as pd
import pytest
from playwright.sync_api import expect
from streamlit.testing.v1 import AppTest

from offvent.core.access.gate import AccessGate, Admission
from offvent.core.access.log import AccessLog
from offvent.core.access.roles import User
from offvent.core.cli import main
from offvent.core.notes.readers import ReaderSettings
from offvent.core.resources import ROOT
from offvent.core.site import Site
from offvent.core.site.audits import audit_store
from offvent.core.storage.workspace import SITE_VARIABLE, WORKSPACE_VARIABLE, Workspace
from tests.browser import TIMEOUT_MS, serving, wait_until_drawn
from tests.exports import HandExport
from tests.fake_llm import fake_server, gives_opinion

HOSTILE = "<img src=http://images.invalid/x> ![x](http://images.invalid/y) **bold**"
TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True, "is_mobile": True}
BOXES = """() => Object.fromEntries([...document.querySelectorAll('.st-key-guideline-questions [role=radiogroup]')].map(
    (group) => [group.ariaLabel, [group.closest('[class*=st-key-guideline-row]'), ...group.querySelectorAll('button')]
        .flatMap((element) => Object.values(element.getBoundingClientRect().toJSON()))]))"""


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


@pytest.mark.slow
def test_from_a_patient_to_a_disagreement_to_a_saved_review(page, small_site, address):
    page.goto(f"{address}/respiratory_support")
    page.get_by_role("link", name="Stay breathless").click()
    main = page.get_by_test_id("stMain")
    rules, llm, alert = (main.locator(f".ov-audit-{part}") for part in ("rules", "llm", "first"))
    for text in (
        "HFNC Provisional",
        "SpO2 92%",
        "HFNC over NIV",
        "Conditional, very low certainty",
        "estimated from flow",
    ):
        expect(rules).to_contain_text(text)
    expect(llm).to_contain_text("Not configured")
    expect(main).to_contain_text("No clinician has reviewed")

    with fake_server(gives_opinion(quote="accessory muscle use", explanation=HOSTILE)) as server:
        with_language_model(small_site, server)
        main.get_by_role("radiogroup", name="Is the nose blocked?").get_by_text("No", exact=True).click()
        expect(llm).to_contain_text("Not asked")
        assert not server.requests
        answers, server.respond = server.respond, server.hang
        llm.get_by_role("button", name="Ask the language model").click()
        main.get_by_role("button", name="Cancel").click()
        expect(llm).to_contain_text("was cancelled")
        server.respond = answers
        llm.get_by_role("button", name="Ask again").click()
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
    main.get_by_role("button", name="Save the review").dblclick()
    expect(main.locator(".ov-audit-review")).to_contain_text(HOSTILE)
    expect(main).to_contain_text("Your review is saved")

    page.goto(f"{address}/support_evidence?section=Guideline+audit&audit=Disagreements")
    with page.expect_download() as download:
        main.get_by_role("button", name="Export all reviews").click()
    [review] = pd.read_csv(download.value.path()).to_dict("records")
    fields = ("hospitalization_id", "llm_shown", "llm_judged", "errors", "harm", "comment")
    assert [review[name] for name in fields] == [
        *("breathless", "withheld", "disagree", "missed_contraindication", "severe", f"'={HOSTILE}"),
    ]
    main.get_by_text("Reviewed, with no disagreement now", exact=True).click()
    main.get_by_role("link", name="Stay breathless").click()
    expect(main.locator(".ov-audit-review")).to_contain_text(HOSTILE)


@pytest.mark.slow
@pytest.mark.parametrize("page", [TABLET], indirect=True)
def test_on_a_tablet_no_answer_moves_a_question_and_a_review_keeps_its_verdict(page, small_site, address):
    page.goto(f"{address}/respiratory_support")
    page.get_by_role("link", name="Stay breathless").click()
    main, store = page.get_by_test_id("stMain"), audit_store(small_site)
    verdict = main.locator(".ov-audit-rules .ov-audit-verdict")

    def control(question, label):
        return main.get_by_role("radiogroup", name=question).get_by_text(label, exact=True)

    def tap(target, said):
        """Tap at one point of the screen, and check that every question is where it was once the page has settled."""
        before, box, count = page.evaluate(BOXES), target.bounding_box(), store.answers.count()
        page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        assert any(page.wait_for_timeout(20) or store.answers.count() > count for _ in range(TIMEOUT_MS // 20))
        expect(verdict).to_contain_text(said)
        wait_until_drawn(page)
        after = page.evaluate(BOXES)
        assert len(before) > 10
        assert {name: after.get(name) for name in before} == {
            name: pytest.approx(box, abs=0.5) for name, box in before.items()
        }
        return after.keys() - before.keys()

    expect(main.get_by_role("button", name="Save the review")).to_be_visible()
    expect(control("vomiting", "Yes")).to_have_count(0)
    nose = control("nose blocked", "Yes")
    nose.scroll_into_view_if_needed()
    height = main.locator(".ov-audit").bounding_box()["height"]
    assert any("vomiting" in question for question in tap(nose, "Clinician to decide"))
    assert main.locator(".ov-audit").bounding_box()["height"] > height + 50
    tap(nose, "HFNC")
    assert [answer[1:3] for answer in store.answers.of("breathless")] == [
        ("nasal_obstruction", "yes"),
        ("nasal_obstruction", "withdrawn"),
    ]
    tap(control("nose blocked", "Not sure"), "HFNC")
    tap(control("nose blocked", "No"), "HFNC")
    tap(control("respiratory arrest", "Yes"), "Neither")
    tap(control("respiratory arrest", "Yes"), "HFNC")
    rest = main.get_by_role("button", name="No to the rest").last
    rest.scroll_into_view_if_needed()
    tap(rest, "HFNC")

    small_site.entries.add_findings("breathless", store.answers.of("breathless")[0].time, {"sputum_quantity": "high"})
    control("asthma", "No").click()
    expect(main.locator(".ov-audit-rules")).to_contain_text("Entered at the bedside: copious secretions")
    small_site.entries.withdraw_findings("breathless", store.answers.of("breathless")[0].time)
    control("asthma", "No").click()
    expect(main.locator(".ov-audit-rules")).not_to_contain_text("Entered at the bedside")

    # A judgement of one verdict is never stored against the next.
    control("Guideline rules: HFNC", "Agree").click()
    main.get_by_text("Mild", exact=True).click()
    nose.click()
    expect(control("Guideline rules: Clinician to decide", "Agree")).to_be_visible()
    main.get_by_role("button", name="Save the review").click()
    expect(main).to_contain_text("The verdicts have changed")
    # Nor is it stored against one that this screen has yet to show.
    store.answers.add("breathless", store.answers.of("breathless")[0].time, {"cannot_protect_airway": "yes"}, {}, "bo")
    control("Guideline rules: Clinician to decide", "Disagree").click()
    main.get_by_role("button", name="Save the review").click()
    expect(verdict).to_contain_text("Neither")
    [review] = store.reviews.table().to_dict("records")
    assert (review["rules_shown"], review["rules"], review["harm"]) == ("Clinician to decide", "disagree", "mild")


def test_only_a_clinician_opens_a_queued_patient_and_that_is_logged(small_site, monkeypatch, tmp_path):
    with fake_server(gives_opinion(explanation="A private remark.")) as server:
        site = with_language_model(small_site, server)
        assert main(["audit-cohort", *site.arguments(), "--llm", f"--out={tmp_path / 'audit.csv'}"]) == 0
    [row] = pd.read_csv(tmp_path / "audit.csv").to_dict("records")
    assert (row["hospitalization_id"], row["care_rules"], row["disagreement"]) == ("breathless", "aligned", "rules_llm")
    monkeypatch.setenv(WORKSPACE_VARIABLE, str(site.workspace.root))
    monkeypatch.setenv(SITE_VARIABLE, site.name)

    def seen_by(role):
        monkeypatch.setattr(AccessGate, "admit", lambda *_, **__: Admission(User(role, role, frozenset([role]), True)))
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
