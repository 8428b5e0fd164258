import re

import pandas as pd
import pytest
from playwright.sync_api import expect

from offvent.core.cohort.criteria import Criteria
from offvent.core.cohort.selection import included
from offvent.core.results.exploration.baseline import demographics_table
from offvent.core.risk.cohort import Cohort
from tests.browser import choose, wait_until_drawn
from tests.exported import compare_with_page


def expect_cohort(page, bedside, **criteria):
    rows = included(bedside.dataset.stays, Criteria(**criteria), "train")
    expect(page.locator(".ov-flow")).to_contain_text(f"{len(rows):,}included, of whom {rows['failed'].sum()} failed")


def test_criteria_follow_the_controls_the_url_and_a_file(page, dashboard, site, bedside, tmp_path):
    page.goto(dashboard)
    page.get_by_role("link", name="Cohort explorer").click()
    expect_cohort(page, bedside)
    shown = demographics_table({"": Cohort.training(bedside.dataset.stays, Criteria())})
    expect(page.get_by_role("cell", name=str(shown.rows[1]["Failed"]), exact=True).first).to_be_visible()
    wait_until_drawn(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").first.click()
    assert compare_with_page(shown, pd.read_csv(download.value.path(), dtype=str, keep_default_na=False))["approximate"]
    page.get_by_text("Show every predictor").click()
    expect(page).to_have_url(re.compile("every=true"))
    page.get_by_role("slider").nth(1).press("ArrowLeft")
    expect_cohort(page, bedside, window_hours=156)
    page.go_back()
    expect_cohort(page, bedside)
    expect(page.get_by_role("slider").nth(1)).to_have_value("168")
    page.go_forward()
    expect_cohort(page, bedside, window_hours=156)
    page.get_by_role("button", name="Other criteria").click()
    page.get_by_text("Require a height").click()
    chosen = {"window_hours": 156, "require_height": False}
    expect_cohort(page, bedside, **chosen)
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Failure", exact=True).click()
    page.get_by_text("Death is failure").click()
    expect(page.get_by_text("Failure is reintubation.")).to_be_visible()
    page.get_by_text("Reintubation is failure").click()
    expect(page.get_by_text("At least one event must count")).to_be_visible()
    expect(page.get_by_label("Reintubation is failure", exact=True).last).to_be_checked()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="When and where").click()
    choose(page, "Hospitals", "North")
    chosen |= {"death_is_failure": False, "hospitals": ["North"]}
    expect_cohort(page, bedside, **chosen)
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Reader quality").click()
    expect(page.get_by_role("heading", name="Reader quality")).to_be_visible()
    page.get_by_role("link", name="Cohort explorer").click()
    expect(page).to_have_url(re.compile("cohort_explorer.*window_hours-156.*every=true"))
    page.reload()
    expect_cohort(page, bedside, **chosen)
    expect(page.get_by_label("Show every predictor")).to_be_checked()

    page.get_by_role("button", name="Save or load").click()
    page.get_by_role("textbox", name="Name").fill("Short *window*")
    page.get_by_role("button", name="Save these criteria").click()
    expect(page.get_by_text("Saved as “Short *window*”")).to_be_visible()
    assert site.saved_criteria.all()["Short *window*"] == Criteria(**chosen)
    expect(page.get_by_role("combobox", name="Definition")).to_have_value("Saved: Short *window*")
    page.get_by_label("These criteria are saved as").fill("Shorter")
    page.get_by_role("button", name="Rename").click()
    expect(page.get_by_role("combobox", name="Definition")).to_have_value("Saved: Shorter")
    expect(page.get_by_text("Saved as “Shorter”")).to_be_visible()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Deleted “Shorter”")).to_be_visible()
    assert not {"Short *window*", "Shorter"} & set(site.saved_criteria.all())
    expect(as_file := page.get_by_role("button", name="Download as a file")).to_have_count(1)
    with page.expect_download() as download:
        as_file.click()
    assert Criteria.load(download.value.path()) == Criteria(**chosen)
    (tmp_path / "bad.json").write_text('{"window_hours": -1}')
    page.locator("input[type=file]").set_input_files(tmp_path / "bad.json")
    expect(page.get_by_text("bad.json is not a criteria file")).to_be_visible()
    (tmp_path / "good.json").write_text('{"min_imv_hours": 100.5, "window_hours": 6}')
    page.locator("input[type=file]").set_input_files(tmp_path / "good.json")
    expect_cohort(page, bedside, min_imv_hours=100.5, window_hours=6)


@pytest.mark.slow
def test_pinned_cohorts_are_compared_and_a_sweep_is_drawn(page, dashboard):
    page.goto(f"{dashboard}/cohort_explorer?cohort=min_imv_hours-12&cohort_b=broken&tab=Compare")
    expect(page.get_by_text("link could not be read")).to_be_visible()
    page.get_by_role("button", name="Pin as A").click()
    expect(page.get_by_text("A and B are the same cohort")).to_be_visible()
    page.get_by_role("slider").first.press("ArrowRight")
    expect(page.get_by_role("row", name="Minimum ventilation (h) 12 13")).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_contain_text("Time ventilated")

    page.goto(f"{dashboard}/cohort_explorer?cohort=study_end-1990-01-01&tab=Literature")
    expect(page.get_by_text("No training patient meets these criteria")).to_be_visible()
    expect(page.get_by_text("These definitions have no AUROC")).to_be_visible()
    row = page.get_by_role("row", name="CLIF FLAIR reintubation 6 24")
    expect(row).to_contain_text("FLAIR needs an ICU stay")
