"""The prospective view of the Model performance page."""

from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from offvent.components.research.results import show_saveable
from offvent.components.shell.html import draw, notice
from offvent.components.shell.page import Page, explaining
from offvent.components.shell.url_choices import chosen, in_url
from offvent.core.results.prospective import prospective_parts
from offvent.core.results.report.contents import Part
from offvent.core.risk.prospective import MAX_AGE_HOURS, Prospective
from offvent.core.site.predictions import matched_predictions

_AGES = (1, 4, 12, MAX_AGE_HOURS, 48)
_LATE = (
    "Some predictions were stored only after their extubation, so they do not count. If this export's dates "
    "are shifted or replayed, turn on “The dates are shifted”."
)


def show_prospective(page: Page, controls: DeltaGenerator) -> None:
    """Draw the stored predictions against what happened. The view's choices go in the container `controls`."""
    with controls:
        hours = in_url("age", chosen("age", _AGES, MAX_AGE_HOURS))
        age = st.selectbox(
            "Oldest prediction that counts", _AGES, format_func="{} h before extubation".format, width=220, **hours
        )
        shifted = not page.bedside.dataset.simulated and chosen("shifted", (False, True), False)
    with explaining(stop=True):
        revisions = page.site.silent_mode.store.revision(), page.site.decisions.revision()
        found, parts = _results(f"{page.build}{page.bedside.criteria}{revisions}", age, shifted, page)
    # Simulated and future dates are taken as shifted without asking.
    if shifted or found.by_clock:
        meaning = "Count a prediction if its data came before the extubation, whenever it was stored."
        controls.toggle("The dates are shifted", help=meaning, **in_url("shifted", shifted))
    if found.since:
        _draw_tiles(found)
    if (found.extubations["status"] == "late").any():
        notice(_LATE)

    def shareable(name: str) -> Part:
        return prospective_parts(found, page.timezone, shareable=True)[name]

    for name, part in parts.items():
        show_saveable(page, part.section, next(iter(part.charts), None), partial(shareable, name), folded=True)


def _draw_tiles(found: Prospective) -> None:
    statuses = found.extubations["status"]
    tiles = {
        "Extubations counted": len(found.judged),
        "Still in follow-up": (statuses == "follow_up").sum(),
        "With no usable prediction": statuses.isin(["none", "late", "too_old", "withheld"]).sum(),
        "More needed to judge the ranking": max(found.targets["auroc"] - len(found.judged), 0),
        "More needed for a full verdict": max(max(found.targets.values()) - len(found.judged), 0),
    }
    draw("tiles", tiles={name: f"{count:,}" for name, count in tiles.items()}, large=True)


@st.cache_resource(max_entries=4, show_spinner="Matching predictions with outcomes…")
def _results(key: str, age: float, shifted: bool, _page: Page) -> tuple[Prospective, dict[str, Part]]:
    found = matched_predictions(_page.site, _page.bedside.dataset, age, shifted_dates=shifted)
    return found, prospective_parts(found, _page.timezone)
