"""Chart review, as a clinician meets it."""

import pytest
from playwright.sync_api import expect

from offvent.core.access.log import AccessLog
from offvent.core.site import Site
from tests.browser import serving
from tests.exports import HandExport

REASON = "<u>A slip</u> ![x](http://example.invalid/leak)"


@pytest.mark.slow
def test_a_doubtful_course_is_corrected_beside_a_colleague(page, tmp_path):
    export = HandExport()
    export.stay("H-slip").ventilated(0, 40).ventilated(42, 70).code_status(0, "Full")
    export.stay("H-plain", admitted=5).ventilated(5, 40)
    site = Site.open(export.write(tmp_path / "north"), tmp_path / "workspace")
    site.build()
    with serving(*site.arguments()) as address:
        page.goto(f"{address}/chart_review")
        first = page.locator("tr[data-choice]").first
        expect(first).to_contain_text("Doubtful")
        first.click()
        expect(page.get_by_text("Reintubated after 2 h")).to_be_visible()
        expect(page.locator(".js-plotly-plot")).to_contain_text("Full code")
        assert "stay=" in page.url
        assert "slip" not in page.url

        page.get_by_role("textbox", name="Extubation").fill("2023-03-03 22:00")
        page.get_by_role("button", name="Save the correction").click()
        expect(page.get_by_text("The review was not saved: give a reason.")).to_be_visible()
        site.chart_review().save("H-slip", "confirm", by="a colleague")
        page.get_by_role("textbox", name="Reason").fill(REASON)
        page.get_by_role("button", name="Save the correction").click()
        expect(page.get_by_text("supersedes one that a colleague saved")).to_be_visible()
        expect(page.get_by_role("table", name="Reviews")).to_contain_text(REASON)

        page.get_by_role("button", name="All stays").click()
        page.get_by_role("tab", name="Sheets and history").click()
        text = b"hospitalization_id,decision\nH-plain,confirm\n"
        page.locator("input[type=file]").set_input_files({"name": "done.csv", "mimeType": "text/csv", "buffer": text})
        expect(page.get_by_role("button", name="Remove done.csv")).to_be_visible()
        page.get_by_role("button", name="Import the sheet").click()
        expect(page.get_by_text("Reviews added: 1 confirmed.")).to_be_visible()
        page.get_by_role("tab", name="Accuracy").click()
        expect(page.get_by_text("right in 1 of 2 sampled stays")).to_be_visible()
        page.get_by_role("link", name="Cohort explorer").click()
        expect(page.get_by_text("of whom 0 failed; 1 corrected at chart review")).to_be_visible()
    logged = AccessLog(site.workspace).read(stay="H-slip")["action"].tolist()
    assert {"saw in a list", "opened patient"} < set(logged)
    assert logged.count("reviewed a chart") == 1
