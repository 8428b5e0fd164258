import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser import choose
from tests.fake_llm import completion, fake_server
from tests.silent_model import with_silent_readings


def test_a_researcher_reads_every_tab_moves_the_threshold_and_uploads_a_model(page, dashboard, site, tmp_path):
    page.goto(f"{dashboard}/model_performance?criteria=paper")
    expect(page.get_by_text("Survival boosting is untuned")).to_be_visible()
    expect(page.locator(".ov-performance-summary")).to_contain_text("Default model: AUROC 0.")
    desktop = page.viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.get_by_role("columnheader", name="Training AUROC")).to_be_visible()
    page.set_viewport_size(desktop)
    for tab, text in {
        "Curves": "Decision curve",
        "Notes and checklist": "Shuffled notes carry no information",
        "Added predictors": "RSBI alone has an AUROC of",
        "Inputs": "The largest coefficients:",
        "Time to failure": "Lines are predicted and dots observed",
        "Subgroups": "Groups with too few patients are left out",
        "Years and hospitals": "AUROC, hospital left out",
        "Threshold": "Rightly cleared",
    }.items():
        page.get_by_role("tab", name=tab).click()
        expect(page.get_by_text(text)).to_be_visible()
    page.get_by_role("slider").press("End")
    expect(page.locator(".ov-performance-patients")).to_contain_text("Of 100 extubations, 0 failures are caught")

    page.get_by_role("tab", name="Another model").click()
    upload = page.locator("input[type=file]")
    upload.set_input_files({"name": "mine.csv", "mimeType": "text/csv", "buffer": "id,risk\nH1,25\n".encode("utf-16")})
    expect(page.get_by_text("they may be percentages")).to_be_visible()
    pd.read_csv(site.settings.data / "truth" / "risk.csv").to_excel(tmp_path / "risk.xlsx", index=False, startrow=2)
    upload.set_input_files(tmp_path / "risk.xlsx")
    expect(page.get_by_text("The uploaded model ranks patients")).to_be_visible()

    truth = pd.read_csv(
        site.settings.data / "truth" / "risk.csv", header=0, names=["id", "confidence"], dtype={"id": str}
    )
    classed = truth.assign(prediction=(truth["confidence"] > 0.5).astype(int))
    for columns, said in ((["prediction"], "holds labels"), (["prediction", "confidence"], "It could be confidence")):
        content = classed[["id", *columns]].to_csv(index=False).encode()
        upload.set_input_files({"name": "classed.csv", "mimeType": "text/csv", "buffer": content})
        expect(page.get_by_text(said)).to_be_visible()
    choose(page, "Which column", "confidence")
    expect(page.get_by_text("Read the risks from column confidence")).to_be_visible()

    flagging = page.get_by_text("Every model, flagging a risk of 99% or more")
    page.get_by_role("tab", name="Threshold").click()
    expect(flagging).to_be_visible()
    page.get_by_role("tab", name="Another model").click()
    expect(page.get_by_text("Using classed.csv")).to_be_visible()
    expect(page.get_by_text("Read the risks from column confidence")).to_be_visible()
    page.get_by_role("button", name="Remove the file").click()
    expect(page.get_by_text("Read the risks from column")).to_have_count(0)
    page.get_by_role("tab", name="Threshold").click()
    expect(page).to_have_url(re.compile("section=Threshold"))
    page.reload()
    expect(flagging).to_be_visible()
    expect(page.locator(".ov-performance-summary")).to_contain_text("“paper”: 24 h minimum, 168 h window.")


@pytest.mark.slow
def test_it_opens_the_criteria_just_saved_and_tries_no_others(page, dashboard, site):
    tried = site.saved_criteria.tested()
    page.goto(f"{dashboard}/cohort_explorer?cohort=min_age-124")
    page.get_by_role("button", name="Save or load").click()
    page.get_by_role("textbox", name="Name").fill("Oldest")
    page.get_by_role("button", name="Save these criteria").click()
    expect(page.get_by_text("Saved as “Oldest”")).to_be_visible()
    page.reload()
    expect(page.locator(".ov-explorer-scope")).to_contain_text(": 124.")
    page.get_by_role("link", name="Model performance").click()
    named = page.get_by_text(re.compile("The criteria are “Oldest”: 24 h minimum.*: 124"))
    expect(named).to_be_visible()
    page.reload()
    expect(named).to_be_visible()
    assert site.saved_criteria.tested() == tried


@pytest.mark.slow
def test_an_admin_compares_a_model_on_a_server_with_the_rules(page, dashboard, site, evaluation):
    with fake_server(lambda _: completion({"findings": []}), models=("on-page",)) as server:
        with_silent_readings(site, evaluation, server, "on-page", leaving=3)
        page.goto(f"{dashboard}/model_performance?criteria=paper&section=Note+readers")
        page.get_by_text("One prompt for all findings").click()
        for label, typed in {"Model": "on-page", "Server URL": server.url}.items():
            page.get_by_label(label, exact=True).fill(typed)
            page.get_by_label(label, exact=True).press("Enter")
        expect(page.get_by_text("Notes for a language model to read: 3.")).to_be_visible()
        assert not server.connections
        page.get_by_role("button", name="Compare the readers").click()
        expect(page.get_by_text("With on-page (endpoint), the full model's AUROC is")).to_be_visible()
        expect(page.get_by_text("Notes for a language model to read: 0.")).to_be_visible()
    assert sum("<note>" in request.data for request in server.requests) == 3
