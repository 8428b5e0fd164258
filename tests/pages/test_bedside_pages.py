import re
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from offvent.core.results.templates import format_percent
from offvent.core.risk.ward import ward
from offvent.core.risk.worklist import worklist
from offvent.core.site import Site
from offvent.core.storage.workspace import Workspace
from tests.browser import choose, serving, wait_until_drawn
from tests.exports import HandExport
from tests.fake_llm import completion, fake_server, finds
from tests.nightly import write_night

HOSTILE = "<img src=http://images.invalid/x> ![x](http://images.invalid/y) **bold**"


@pytest.fixture(scope="module")
def patient(bedside):
    """A ready patient with a cough in a recent note."""
    patients = (patient.now for patient in ward(bedside, bedside.dataset.end))
    return next(p for p in patients if p.risk and p.row["cough_strength_level"] == "strong")


def open_patient(page, dashboard, patient):
    page.goto(dashboard)
    page.get_by_role("link", name=patient.row["name"], exact=True).click()
    expect(page.get_by_test_id("stMain").locator(".ov-headline b")).to_have_text(format_percent(patient.risk))
    return page.get_by_test_id("stMain")


def test_from_the_ward_to_a_highlighted_phrase_and_a_one_page_summary(page, dashboard, patient):
    main = open_patient(page, dashboard, patient)
    expect(main).to_contain_text("Simulated data")
    phrase = main.locator(".ov-note-text mark.ov-cough:not(.ov-faint)").first
    expect(phrase).to_have_attribute("title", re.compile(r"[Cc]ough.*points"))
    expect(main.locator(".ov-chart")).to_have_count(8)
    over_time = main.locator(".ov-plot").first
    over_time.hover(position={"x": over_time.bounding_box()["width"] - 1, "y": 50})
    expect(over_time.locator(".ov-hint span")).to_contain_text(format_percent(patient.risk))
    expect(main.get_by_text("not a medical device")).to_have_count(1)
    assert patient.row["hospitalization_id"] not in page.url
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf())) == 1
    expect(page.locator("#ov-print")).to_contain_text("SIMULATED DATA")

    page.reload()
    expect(main.locator(".ov-identity")).to_contain_text(patient.row["name"])
    page.get_by_role("link", name="Ward", exact=True).click()
    expect(page.locator("#ov-print .ov-identity")).to_have_count(0)


@pytest.mark.slow
@pytest.mark.parametrize("page", [{"viewport": {"width": 390, "height": 800}}], indirect=True)
def test_search_and_past_extubations(page, dashboard, patient):
    page.goto(dashboard)
    page.get_by_label("Search").fill(patient.row["mrn"])
    expect(page.locator("tr[data-choice]")).to_have_count(1)
    page.get_by_label("Search").fill("")
    page.get_by_text("Past extubations").click()
    expect(page.locator(".ov-risk-cell").first).to_contain_text("95% interval")
    assert page.locator(".ov-scroll").evaluate("list => list.scrollWidth <= list.clientWidth")
    page.locator("tr[data-choice]", has_text="Reintubated after").first.click()
    expect(page.get_by_test_id("stMain").locator(".ov-outcome")).to_contain_text("Reintubated after")


@pytest.mark.parametrize("page", [{"viewport": {"width": 390, "height": 800}}], indirect=True)
def test_a_round_reads_on_a_phone_and_prints_on_one_sheet(page, dashboard, bedside):
    patients = worklist(bedside, bedside.dataset.end).patients
    page.goto(dashboard)
    rows = page.locator("tr[data-choice]")
    expect(rows).to_have_count(len(patients))
    expect(page.locator("#ov-print tbody td:first-child")).to_have_count(len(patients))
    assert len(patients) >= 30
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="Letter"))) == 1
    bar, title = page.get_by_test_id("stHeader").bounding_box(), page.get_by_role("heading", name="Ward").bounding_box()
    assert title["y"] >= bar["y"] + bar["height"]
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")
    expect(page.locator(".ov-range").first).to_have_text(re.compile(r"95% interval \d+% to \d+%"))
    assert page.locator("td.ov-odds").evaluate_all("cells => cells.every(td => td.scrollWidth <= td.clientWidth)")
    [comfort] = [patient.row["name"] for patient in patients if patient.row["code_status"] == "Comfort care"]
    expect(page.locator("#ov-group-comfort_care a")).to_have_text([comfort])
    expect(page.locator("#ov-print tbody", has_text="Comfort care (1)")).to_contain_text(comfort)
    page.get_by_role("button", name="Not ready").click()
    expect(page.get_by_role("heading", name="Not ready")).to_be_in_viewport()

    unit = patients[0].row["unit"]
    page.goto(f"{dashboard}/?{urlencode({'unit': unit})}")
    expect(rows).to_have_count(sum(unit in patient.units for patient in patients))
    expect(page.locator("#ov-print header")).to_contain_text(unit)

    page.goto(dashboard)
    page.locator("#ov-group-extubated a").first.click()
    expect(page.locator("#ov-print")).to_contain_text("says nothing of the patient now")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="Letter"))) == 1


@pytest.fixture(scope="module")
def real_export(tmp_path_factory):
    export = HandExport()
    stay = export.stay("007").ventilated(0, 50, fio2_set=0.4, peep_set=5, plateau_pressure_obs=20)
    stay.vital(49, "spo2", 97).vital(49, "temp_c", 37).vital(49, "respiratory_rate", 18).lab(49, "bun", 20)
    stay.assessment(29.7, "sbt_delivery_pass_fail", "Fail").assessment(40, "sbt_delivery_pass_fail", "Pass")
    stay.vital(29, "spo2", 97).note(29.8, "Tongue swollen. Cuff leak 20 mL. DO NOT EXTUBATE.")
    stay.finding(47, "breath_sounds", "rhonchi", finding_name=HOSTILE, source="Nursing flowsheet")
    stay.note(35, "Tongue swelling has resolved. OK to extubate.")
    stay.note(48, f"Scant secretions. Cough: vigorous. {HOSTILE}").row("roster", name=HOSTILE).location(
        0, 500, "icu", HOSTILE
    )
    return export.write(tmp_path_factory.mktemp("exports") / "north")


@pytest.fixture(scope="module")
def real_dashboard(real_export):
    with serving(real_export, "--workspace", real_export.parent / "workspace") as address:
        yield address


@pytest.mark.slow
def test_a_small_real_export_opens_on_past_extubations_and_takes_entries(page, real_dashboard):
    page.goto(real_dashboard)
    main = page.get_by_test_id("stMain")
    expect(main).to_contain_text("Stayed off for 7 days")
    expect(main).to_contain_text("Real patient data")
    page.get_by_role("link", name=HOSTILE).click()
    expect(main.locator(".ov-note-text").first).to_contain_text(HOSTILE)
    charted = main.locator(".ov-charted tr", has_text="Abnormal breath sounds")
    expect(charted).to_contain_text(f"{HOSTILE}: rhonchi")
    expect(charted).to_contain_text(re.compile(r"23:00.* 3(\.0)? h earlier · Nursing flowsheet"))
    expect(main.locator(".ov-answer")).not_to_contain_text("%")
    score = main.locator(".ov-headline b")
    before = score.inner_text()

    main.get_by_role("radio", name="Copious").click()
    expect(main.locator(".ov-answer .ov-flag")).to_have_text("⚠ Copious secretions")
    expect(score).not_to_have_text(before)
    main.get_by_role("radio", name="Copious").click()
    expect(main.get_by_role("radio", name="Copious")).to_be_checked()
    expect(main).to_contain_text("The published score uses only the amount of secretions")
    main.get_by_role("radio", name="Weak").click()
    expect(main.locator("mark.ov-faint", has_text="vigorous")).to_be_visible()
    expect(main.locator(".ov-note .ov-chip", has_text="cough")).to_have_count(0)

    main.get_by_text("Answer the checklist").click()
    main.get_by_role("radio", name="Yes").first.click()
    expect(main).to_contain_text("1 of 17 items met")
    main.get_by_role("radio", name="No leak").click()
    expect(main).to_contain_text("No cuff leak (entered)")
    main.get_by_role("button", name="Withdraw entries").first.click()
    expect(score).to_have_text(before)
    expect(main).to_contain_text("0 of 17 items met")


@pytest.mark.slow
def test_a_patient_who_cannot_be_extubated_has_no_number_and_no_future(page, real_dashboard):
    page.emulate_media(color_scheme="dark")
    page.goto(f"{real_dashboard}/?at=2023-03-02T06:00Z")
    main = page.get_by_test_id("stMain")
    expect(main.locator(".ov-in-failed .ov-did").last).to_contain_text("Failed 05:42")
    page.get_by_role("link", name=HOSTILE).click()
    for card in (main.locator(".ov-answer"), page.locator("#ov-print .ov-answer")):
        for said in ("Not ready", "DO NOT EXTUBATE", "Airway swelling Tongue swollen", "No cuff leak Cuff leak 20 mL"):
            expect(card).to_contain_text(said)
        expect(card.locator(".ov-headline")).to_have_count(0)
    expect(main.locator(".ov-alert")).to_have_text(["Tongue swollen", "DO NOT EXTUBATE"])
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(media="screen")
    page.goto(page.url.replace("03-02T06", "03-03T08"))
    expect(main.locator(".ov-extubated")).to_contain_text("Off the ventilator for 6")
    expect(main.locator(".ov-outcome")).to_contain_text("Off for 6 h so far")


@pytest.mark.slow
def test_every_save_of_the_readiness_screen_reaches_the_ward(page, real_dashboard):
    page.goto(f"{real_dashboard}/data")
    main = page.get_by_test_id("stMain")
    page.get_by_role("tab", name="Readiness screen").click()
    for peep in ("7", "4"):
        expect(page.get_by_label("PEEP at most")).to_have_count(1)
        page.get_by_label("PEEP at most").fill(peep)
        page.get_by_role("button", name="Save the screen").click()
        expect(main).to_contain_text(f"Saved: FiO2 50%, PEEP {peep}")
    page.get_by_role("link", name="Ward", exact=True).click()
    expect(main).to_contain_text("Not ready: PEEP 5")


@pytest.mark.slow
def test_the_time_outlasts_a_change_of_page_but_not_the_back_button(page, real_dashboard):
    page.goto(real_dashboard)
    main = page.get_by_test_id("stMain")
    expect(main).to_contain_text("Nobody was ventilated")
    day = page.get_by_role("spinbutton", name="day")
    last_day = day.inner_text()
    day.click()
    page.keyboard.type(f"{int(last_day) + 1:02}")
    page.get_by_role("heading", name="Ward").click()
    expect(day).to_have_text(last_day)
    day.click()
    page.keyboard.type("02")
    page.get_by_role("heading", name="Ward").click()
    expect(main).to_contain_text("Ready, no trial today")
    page.go_back()
    expect(main).to_contain_text("Nobody was ventilated")
    page.go_forward()
    expect(main).to_contain_text("Ready, no trial today")
    page.get_by_role("link", name="Data").click()
    expect(main).to_contain_text("Bedside model.")
    page.get_by_role("link", name="Ward", exact=True).click()
    expect(main).to_contain_text("Ready, no trial today")


@pytest.mark.slow
def test_the_data_page_names_what_is_wrong_and_opens_another_folder(page, real_dashboard, tmp_path):
    page.goto(f"{real_dashboard}/data")
    main = page.get_by_test_id("stMain")
    expect(main).to_contain_text("Patients extubated for comfort care cannot be told apart")

    def submit(folder):
        page.get_by_label("Folder of CLIF tables").fill(str(folder))
        page.get_by_role("button", name="Check and build").click()

    submit(tmp_path)
    expect(page.get_by_role("alert")).to_contain_text("is not a CLIF export")
    export = HandExport()
    export.stay("1").device(1, "CPAP")
    submit(export.write(tmp_path / "nobody"))
    expect(page.get_by_role("alert")).to_contain_text("nobody in this export was ventilated")
    export.stay("2").ventilated(0, 3)
    submit(export.write(tmp_path / "short"))
    expect(main).to_contain_text("all 1 ventilated stays are excluded (short_ventilation 1)")


@pytest.mark.slow
def test_an_unfit_folder_never_becomes_the_sites_and_a_site_can_be_removed(page, tmp_path):
    write_night(tmp_path / "north", 1)
    (write_night(tmp_path / "next", 2) / "clif_notes.csv").unlink()
    with serving(tmp_path / "north") as address:
        page.goto(f"{address}/data")
        main = page.get_by_test_id("stMain")
        expect(main).to_contain_text("Bedside model.")
        page.get_by_label("Folder of CLIF tables").fill(str(tmp_path / "next"))
        page.get_by_text("This is a newer export").click()
        page.get_by_role("button", name="Check only").click()
        expect(main).to_contain_text("Not fit to use: the notes table is missing")
        page.get_by_role("button", name="Check and build").click()
        expect(main).to_contain_text("The site keeps its folder, its settings and its earlier build.")
        assert [site.settings.data.name for site in Site.all(Workspace())] == ["north"]
        expect(page.get_by_role("checkbox", name="This is a newer export")).not_to_be_checked()

        page.get_by_text("This is a newer export").click()
        page.get_by_text("Publish it as it is").click()
        page.get_by_role("button", name="Check and build").click()
        expect(main.locator(".ov-tiles")).to_contain_text("17:00")
        expect(page.get_by_role("checkbox", name="Publish it as it is")).not_to_be_checked()
        assert [site.settings.data.name for site in Site.all(Workspace())] == ["next"]

        page.get_by_role("tab", name="Remove").click()
        page.get_by_role("button", name="Remove the site").click()
        expect(main).to_contain_text("Nothing was removed")
        Site.open(tmp_path / "next", name="other")
        page.get_by_label("Type the site's name").fill("north")
        page.get_by_role("button", name="Remove the site").click()
        page.wait_for_url("**site=other*")
        assert [site.name for site in Site.all(Workspace())] == ["other"]


@pytest.mark.slow
def test_a_note_that_the_configured_model_fails_on_is_shown_as_unread(page, tmp_path):
    export = HandExport()
    export.stay("1", left=None).ventilated(0, 50, off=None).note(48, "GARBLED note")
    export.stay("2", left=49).ventilated(0, 40).note(20, "Quiet night")

    def respond(request):
        return completion("{", "length") if "GARBLED" in request.data else finds()(request)

    with fake_server(respond) as model, serving(export.write(tmp_path / "south")) as address:
        page.goto(f"{address}/data")
        main = page.get_by_test_id("stMain")
        expect(main).to_contain_text("Bedside model.")
        expect(page.get_by_test_id("stSidebar")).to_contain_text("Set-up")
        page.get_by_role("tab", name="Note reader").click()
        page.get_by_role("radio", name="A model on a server").click()
        page.get_by_label("Server URL").fill(model.url)
        page.get_by_label("Server URL").press("Enter")
        expect(main).to_contain_text(f"Notes will be sent to the server on this machine at {model.url}")
        expect(main).to_contain_text("Notes to read for the ward and the cohort: at most 1.")
        assert not model.requests
        page.get_by_role("button", name="Test the connection").click()
        expect(main).to_contain_text("fake read an invented test note")
        assert not any("GARBLED" in request.data for request in model.requests)
        page.get_by_role("button", name="Save and read the notes").click()
        expect(main).to_contain_text("1, 1 failed")
        page.get_by_role("link", name="Ward", exact=True).click()
        page.get_by_role("link", name="Stay 1").click()
        expect(main).to_contain_text("This note could not be read, so its findings are unknown.")

        page.goto(f"{address}/?at=2023-03-01T22:00Z")
        expect(main).to_contain_text("1 note not read yet.")
        assert not any("Quiet night" in request.data for request in model.requests)
        page.get_by_role("button", name="Read 1 note").click()
        expect(main).not_to_contain_text("not read yet")
        assert sum("Quiet night" in request.data for request in model.requests) == 5


def test_the_ward_keeps_checking_its_data_for_a_busy_user_and_warns_only_when_cut_off(page, dashboard):
    checks, is_connected = [], [True]

    def relay(browser):
        def pass_on(message):
            if is_connected:
                browser.send(message)
                checks.extend(re.findall(rb'"checked"', message))

        browser.connect_to_server().on_message(pass_on)

    page.route_web_socket("**/stream", relay)
    page.clock.install()
    page.goto(dashboard)
    expect(page.locator("tr[data-choice]").first).to_be_visible()
    wait_until_drawn(page)
    page.evaluate("new MutationObserver(() => (window.warned = true)).observe(document.body, { attributes: true })")
    for _ in range(3):
        before = len(checks)
        for _ in range(6):
            page.keyboard.press("ArrowDown")
            page.clock.fast_forward(4000)
        deadline = time.monotonic() + 60
        while len(checks) == before:
            assert time.monotonic() < deadline
            page.keyboard.press("ArrowDown")
            page.wait_for_timeout(800)
        wait_until_drawn(page)
    assert not page.evaluate("window.warned")
    is_connected.clear()
    page.clock.fast_forward(60_000)
    expect(page.get_by_text("stopped hearing from the server")).to_be_visible()


def test_a_panel_does_not_scroll_while_it_opens_which_would_close_its_lists(page, dashboard, patient):
    main = open_patient(page, dashboard, patient)
    page.evaluate("window.animationMs = 1e6")
    main.get_by_text("What if?").click()
    box = page.get_by_role("combobox", name="Try cuff leak")
    box.focus()
    panel = main.locator("details", has=box)
    assert panel.bounding_box()["height"] < 100
    assert panel.evaluate("panel => panel.scrollTop") == 0


@pytest.mark.parametrize("page", [{"viewport": {"width": 820, "height": 1180}, "has_touch": True}], indirect=True)
def test_two_taps_record_a_decision_and_a_what_if_is_neither_stored_nor_printed(page, dashboard, site, patient):
    main, stay = open_patient(page, dashboard, patient), patient.row["hospitalization_id"]
    sheet, entries = page.locator("#ov-print"), site.entries.revision()
    main.get_by_text("What if?").tap()
    choose(page, "Try cuff leak", "No leak", by="tap")
    for said in ("not the patient's record", "⚠ No cuff leak", "Give systemic steroids"):
        expect(main.locator(".ov-what-if")).to_contain_text(said)

    main.get_by_role("radio", name="Defer").tap()
    main.get_by_label("Your estimate of failure").fill("250")
    main.get_by_role("button", name="Gas exchange").tap()
    expect(main).to_contain_text("Nothing was recorded")
    main.get_by_label("Your estimate of failure").fill("25")
    main.get_by_label("Note", exact=True).fill(HOSTILE)
    main.get_by_text("Answer the checklist").tap()
    expect(main.get_by_text("Restricted access to the airway").first).to_be_visible()
    main.get_by_role("button", name="Gas exchange").dblclick()
    for place in (main, sheet):
        expect(place.locator(".ov-decisions")).to_contain_text(f"Defer: Gas exchange {HOSTILE}")
    expect(sheet).to_contain_text("Next steps")
    expect(sheet).not_to_contain_text("steroids")
    assert [(each.estimate, each.risk_visible) for each in site.decisions.history(stay)] == [(0.25, True)]
    assert site.entries.revision() == entries

    main.get_by_role("radio", name="Extubate").tap()
    main.get_by_text("was a mistake: replace it").tap()
    main.get_by_role("button", name="Passed a breathing trial").tap()
    expect(main.locator(".ov-decided")).to_contain_text("Extubate: Passed a breathing trial")
    main.get_by_role("button", name="Withdraw").tap()
    page.get_by_role("button", name="Withdraw this decision").tap()
    expect(main).to_contain_text("Earlier and withdrawn decisions (2)")
    assert [each.status for each in site.decisions.history(stay)] == ["replaced", "withdrawn"]


@pytest.mark.slow
def test_a_sites_own_step_shows_in_silent_mode_and_no_score_does(page, real_dashboard, real_export):
    site = Site.open(real_export, Workspace(real_export.parent / "workspace"))
    own = '[sources.a]\nname = "Ours"\ncitation = "B"\n[steps.x]\nsource = "a"\nstrength = "ungraded"\nwhen = "femal"\n'
    main = page.get_by_test_id("stMain")
    page.goto(f"{real_dashboard}/data")
    page.get_by_role("tab", name="Next steps").click()
    for text, said in (
        (own, "line 4: x needs title"),
        (f"{own.replace('femal', 'female')}title = '{HOSTILE}'", "Saved"),
    ):
        main.get_by_role("textbox", name="Next steps").fill(text)
        page.get_by_role("button", name="Save the steps").click()
        expect(main).to_contain_text(said)
    site.update(screen={})  # An earlier test may have left a limit that this patient fails.
    site.set_silent(True)
    try:
        page.goto(f"{real_dashboard}/patient?patient={site.workspace.token('north:007')}&at=2023-03-03T01:30Z")
        main.get_by_text("What if?").click()
        choose(page, "Try secretions", "Copious")
        expect(main.locator(".ov-what-if")).to_contain_text("As tried: Ready")
        expect(main).to_contain_text("A decision cannot be recorded for a past time")
        expect(main.get_by_role("radio", name="Defer")).to_have_count(0)
        expect(main.locator(".ov-chart")).to_have_count(6)
        for place in (main, page.locator("#ov-print")):
            expect(place.locator(".ov-next")).to_contain_text(HOSTILE)
            assert not re.search(r"(?i)\b(risk|score|points|average)\b", place.text_content())
    finally:
        site.set_silent(False)
