import re
import shutil
from functools import partial

import pytest
from playwright.sync_api import expect

from offvent.core.access.log import AccessLog
from offvent.core.results.templates import format_percent
from offvent.core.risk.ward import ward
from offvent.core.site import Site
from offvent.core.site.audits import audit_store
from offvent.core.storage.workspace import Workspace
from offvent.core.support.advisor import distressed, undecided
from offvent.core.support.cohort import support_cohort
from offvent.core.support.criteria import SupportCriteria
from offvent.core.support.store import model_key, stored_model
from tests.browser import serving, wait_until_drawn
from tests.exports import HandExport, at
from tests.support import support_model

# That worker trains the same model, which another would wait for.
pytestmark = pytest.mark.xdist_group("dashboard")


@pytest.fixture(scope="module")
def advising(site, tmp_path_factory):
    """A copy of the shared site whose model is declared to advise, beside a gated one that beat only usual care."""
    model, workspace = support_model(site), Workspace(tmp_path_factory.mktemp("advising"))
    copy = Site.open(site.settings.data, workspace)
    for name in ("builds", "models"):
        shutil.copytree(site.folder / name, copy.folder / name, ignore=shutil.ignore_patterns(".*", "support-*"))
    copy.build()
    for choices in (SupportCriteria(), SupportCriteria(risk_share=0.9)):
        folder = shutil.copytree(model.folder, copy.folder / "support" / model_key(copy.dataset(), choices) / "1")
        verdict = model.evidence.verdict.model_copy(
            update={"benefit": True, "individualising": choices == SupportCriteria()}
        )
        (folder / "evidence.json").write_text(model.evidence.model_copy(update={"verdict": verdict}).model_dump_json())
        (folder / "card.json").write_text(model.card.model_copy(update={"choices": choices}).model_dump_json())
    return copy


@pytest.fixture(scope="module")
def in_days(site, advising):
    """Both questions after extubation, answered in days by one quickly fitted model that is declared to advise."""
    model, dataset, outcome = support_model(site), advising.dataset(), "ventilator_free_days"
    study = support_cohort(dataset, SupportCriteria(outcome=outcome)).study
    estimator = study.fit(study.estimator(members=1, max_epochs=3))
    advises = advising.folder / "support" / model_key(dataset, SupportCriteria()) / "1"
    for comparison in ("oxygen", "modes"):
        choices = SupportCriteria(setting="after_extubation", comparison=comparison, outcome=outcome)
        folder = shutil.copytree(advises, advising.folder / "support" / model_key(dataset, choices) / "1")
        estimator.save(folder / "final")
        model.out_of_fold[:0].to_parquet(folder / "out_of_fold.parquet")
        card = model.card.model_copy(update={"choices": choices, "covariates": list(study.covariates)})
        (folder / "card.json").write_text(card.model_dump_json())
    return stored_model(advising.folder, dataset, SupportCriteria(comparison="oxygen", outcome=outcome))


@pytest.fixture(scope="module")
def address(advising):
    with serving(advising.settings.data, "--workspace", advising.workspace.root) as address:
        yield address


def test_from_the_list_to_a_patients_risks_reasons_and_printed_page(page, address, advising, bedside):
    dataset = advising.dataset()
    rows = distressed(dataset, stored_model(advising.folder, dataset, SupportCriteria()))
    patient = rows.query("shown in ['NIV', 'HFNC'] and effect_low < 0 < effect_high").iloc[0]
    leaning = f"Leans {patient['shown']}"
    main = page.get_by_test_id("stMain")
    page.goto(f"{address}/respiratory_support")
    expect(main.locator("tr[data-choice]")).to_have_count(len(rows))
    page.get_by_label("Search").fill(patient["hospitalization_id"])
    expect(main.locator("tr[data-choice]")).to_have_count(1)
    expect(main.locator(".ov-support-mode")).to_have_text(leaning)
    main.locator("tr[data-choice]").click()

    expect(main.locator(".ov-support-arm > b")).to_have_text(
        [format_percent(patient["y1"]), format_percent(patient["y0"])]
    )
    expect(main.locator(".ov-support-trust")).to_contain_text("could erase this difference")
    expect(main.locator(".ov-audit-model .ov-audit-verdict")).to_have_text(leaning)
    expect(main.locator(".ov-audit-rules")).to_be_visible()
    expect(main.get_by_text("not a medical device")).to_have_count(1)
    cells = main.locator(".ov-support-reasons td:last-child").all_inner_texts()
    *parts, total = (float(cell.replace("−", "-")) for cell in cells)
    assert total == pytest.approx(100 * patient["effect"], abs=0.051)
    assert sum(parts) == pytest.approx(total, abs=0.05 * len(cells))
    largest = main.locator(".ov-support-reasons td:first-child").first.inner_text()
    expect(main.locator(".ov-audit-model li").first).to_contain_text(f"{largest}: favours")
    assert patient["hospitalization_id"] not in page.url
    expect(page.locator("#ov-print")).to_contain_text("SIMULATED DATA")
    expect(page.locator("#ov-print .ov-support-arm")).to_contain_text(["95% interval"] * 2)
    expect(page.locator("#ov-print :is(.ov-audit-llm, a)")).to_have_count(0)
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf())) == 1

    barred = dict.fromkeys(("facial_trauma_or_burns", "nasal_obstruction"), "yes")
    audit_store(advising).answers.add(patient["hospitalization_id"], dataset.end, barred, {}, "me")
    page.reload()
    expect(main.locator(".ov-audit-model .ov-audit-verdict")).to_have_text("Withheld")
    expect(main.get_by_text("not a medical device")).to_have_count(1)
    expect(page.locator("#ov-print")).to_contain_text("Withheld")
    expect(page.locator(".ov-support-reasons, .ov-support-risks, .ov-support-trust")).to_have_count(0)

    ventilated = ward(bedside, bedside.dataset.end)[0].now.row
    page.get_by_role("link", name="Ward", exact=True).click()
    page.get_by_role("link", name=ventilated["name"], exact=True).click()
    link = page.get_by_role("link", name="What support afterwards?")
    expect(link).to_have_attribute("href", re.compile("support=after_extubation"))


def test_on_a_slow_network_no_refresh_undoes_a_click(page, address):
    sent, held, slow = [], [], []

    def relay(browser):
        server = browser.connect_to_server()
        browser.on_message(lambda message: (sent.append(message), server.send(message)))
        server.on_message(
            lambda message: held.append(partial(browser.send, message)) if slow else browser.send(message)
        )

    page.route_web_socket("**/stream", relay)
    page.goto(f"{address}/respiratory_support")
    row = page.locator("tr[data-choice]").first
    expect(row).to_be_visible()
    wait_until_drawn(page)
    slow.append(True)
    row.click()
    # The page's quickest refresh comes every 3 s.
    page.wait_for_timeout(3500)
    assert b'"choice"' in sent[-1]
    while held:
        held.pop(0)()
    slow.clear()
    expect(page.get_by_test_id("stMain").locator(".ov-audit-rules")).to_be_visible()
    expect(page).to_have_url(re.compile("patient="))
    page.go_back()
    expect(row).to_be_visible()


@pytest.mark.slow
def test_after_extubation_the_page_asks_about_oxygen_first_and_draws_the_days(page, address, advising, in_days):
    rows = undecided(advising.bedside(), in_days.card.choices, in_days, advising.dataset().end)
    patient = rows[rows["abstained"].eq(False).fillna(False)].iloc[0]
    assert (
        patient["advice"]
        == ("indifferent", "NIV/HFNC", "ordinary oxygen")[(patient["effect"] > 0.5) + 2 * (patient["effect"] < -0.5)]
    )
    main = page.get_by_test_id("stMain")
    page.goto(f"{address}/respiratory_support?support=after_extubation&measure=ventilator_free_days")
    page.get_by_label("Search").fill(patient["hospitalization_id"])
    expect(main.locator("tr[data-choice]")).to_have_count(1)
    expect(main.locator("tr[data-choice]")).to_contain_text(f"ordinary oxygen {patient['y0']:.1f} days")
    main.locator("tr[data-choice]").click()
    expect(main.locator(".ov-support-question")).to_contain_text(["more than ordinary oxygen", "NIV or HFNC?"])
    oxygen = main.locator(".ov-support-days").nth(1)
    expect(oxygen).to_contain_text(f"With ordinary oxygen{patient['y0']:.1f} days")
    days = [int(text) for text in oxygen.locator("li").all_inner_texts()]
    assert len(days) == 20 and days == sorted(days) and days[0] >= 0 and days[-1] == 28
    assert days[9] - 1 <= patient["y0_q50"] <= days[10] + 1
    expect(oxygen).to_contain_text(f"about {days.count(28)} have all 28 days")


@pytest.mark.slow
def test_the_evidence_names_its_choices_keeps_them_on_reload_and_says_what_the_bedside_shows(page, address):
    card = page.locator(".ov-evidence")
    page.goto(f"{address}/support_evidence")
    expect(card.locator("h2")).to_have_text("Benefit from individualising")
    expect(card).to_contain_text("shows this model's advice")
    page.get_by_role("button", name="Outcome and patients").click()
    page.get_by_role("slider", name="Keep only").press("ArrowLeft")
    expect(page.get_by_test_id("stSliderThumbValue").last).to_have_text("90")
    page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile("share=90"))
    page.reload()
    expect(card.locator("h2")).to_have_text("Benefit over usual care")
    expect(card).to_contain_text("the 90% at highest risk")
    expect(card).to_contain_text("This model is not used at the bedside")
    expect(card).to_contain_text("shows that model's advice")


@pytest.mark.slow
def test_an_earlier_time_shows_no_later_event_and_an_unready_patient_no_verdict(page, address, advising, tmp_path):
    export = HandExport()
    export.stay("reintubated").ventilated(1, 40, "NIPPV").vital(39, "spo2", 94).ventilated(60, 90)
    export.stay("unready").device(1, "IMV").device(45, "IMV", fio2_set=0.8).vital(45, "spo2", 91).device(80, "NIPPV")
    small = Site.open(export.write(tmp_path / "small"), advising.workspace)
    small.build()
    main = page.get_by_test_id("stMain")
    page.goto(f"{address}/respiratory_support?site={small.name}&support=after_extubation&at={at(46).isoformat()}Z")
    main.locator("tr[data-choice]").click()
    expect(main.locator(".ov-support-unready")).to_contain_text("Not ready: FiO2 80%")
    expect(page.locator("#ov-print")).to_contain_text("No advice for after extubation")
    expect(page.locator(".ov-audit")).to_have_count(0)
    page.get_by_role("button", name="All patients").click()
    page.get_by_text("Past patients").click()
    expect(main.locator("tr[data-choice]")).to_contain_text(["Not reintubated in 6 h so far"])
    main.locator("tr[data-choice]").click()
    expect(main.locator(".ov-identity")).to_contain_text("Was given NIV. Not reintubated in 6 h so far")


@pytest.mark.slow
def test_an_open_page_goes_silent_until_an_admin_ends_the_trial(page, address, advising, request):
    request.addfinalizer(lambda: advising.set_silent(False))
    main, sheet = page.get_by_test_id("stMain"), page.locator("#ov-print")
    page.goto(f"{address}/respiratory_support")
    main.locator("tr[data-choice]", has=page.locator(".ov-support-mode")).first.click()
    expect(sheet).to_contain_text("with NIV")
    advising.set_silent(True)
    for shown in (main, sheet):
        expect(shown).to_contain_text("A silent trial is under way")
        expect(shown).not_to_contain_text(re.compile("with NIV|favours|Leans"))
        expect(shown).to_contain_text("Guideline rules")
    expect(page.locator(".ov-gauge")).to_have_count(0)

    page.get_by_role("link", name="Model versions").click()
    page.get_by_role("button", name="End silent mode").click()
    page.get_by_role("button", name="Yes, show the risks").click()
    expect(main).to_contain_text("Silent mode is off")
    assert AccessLog(advising.workspace).read().loc[0, ["user", "action"]].tolist() == ["local", "ended silent mode"]
