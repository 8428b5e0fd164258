import re

import pytest
from playwright.sync_api import expect

from core.risk.ward import ward
from core.support.advisor import Present
from core.support.wording import say_advice
from core.templates import say_percent
from tests.support import support_model

pytestmark = pytest.mark.xdist_group("browser")


def test_from_the_list_to_a_patients_risks_reasons_and_printed_page(page, dashboard, site, bedside):
    rows = Present(bedside.dataset, bedside.screen, bedside.entries).estimates(support_model(site))
    patient = rows[rows["abstained"].eq(False)].iloc[0]
    main = page.get_by_test_id("stMain")
    page.goto(f"{dashboard}/respiratory_support")
    expect(main.locator("tr[data-choice]")).to_have_count(len(rows))
    page.get_by_label("Search").fill(patient["hospitalization_id"])
    expect(main.locator("tr[data-choice]")).to_have_count(1)
    main.locator("tr[data-choice]").click()

    expect(main.locator(".ov-support-arm > b")).to_have_text([say_percent(patient["y1"]), say_percent(patient["y0"])])
    expect(main.locator(".ov-support-trust")).to_contain_text("could erase this difference")
    expect(main.locator(".ov-audit-model .ov-audit-verdict")).to_have_text(say_advice(patient))
    expect(main.locator(".ov-audit-rules")).to_be_visible()
    expect(main.get_by_text("not a medical device")).to_have_count(1)
    cells = main.locator(".ov-support-reasons td:last-child").all_inner_texts()
    *parts, total = (float(cell.replace("−", "-")) for cell in cells)
    assert total == pytest.approx(100 * patient["effect"], abs=0.051)
    assert sum(parts) == pytest.approx(total, abs=0.05 * len(cells))
    assert patient["hospitalization_id"] not in page.url
    expect(page.locator("#ov-print")).to_contain_text("SIMULATED DATA")
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf())) == 1

    ventilated = ward(bedside, bedside.dataset.end)[0].now.row
    page.get_by_role("link", name="Ward", exact=True).click()
    page.get_by_role("link", name=ventilated["name"], exact=True).click()
    link = page.get_by_role("link", name="What support afterwards?")
    expect(link).to_have_attribute("href", re.compile("support=after_extubation"))
