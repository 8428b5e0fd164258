"""What the records say of a patient at a time, kept so that opening one from a list does not look it up again."""

from collections.abc import Iterable
from datetime import datetime

import pandas as pd
import streamlit as st

from offvent.components.shell.page import Page
from offvent.core.guidelines.recorded import Recorded, recorded_cases

_MOST_KEPT = 1000


def cases_at(page: Page, moments: Iterable[tuple[int, datetime]]) -> list[Recorded]:
    """Give the case for each stay and time (UTC) in `moments`. Each is shared, so never change it."""
    asked, kept = list(moments), _kept(page.assessment_key)
    found = {moment: case for moment in asked if (case := kept.get(moment))}
    if missing := [moment for moment in asked if moment not in found]:
        table = pd.DataFrame(missing, columns=["stay", "time"])
        found |= zip(missing, recorded_cases(page.bedside.dataset, table, page.bedside.entries), strict=True)
        if len(kept) > _MOST_KEPT:
            kept.clear()
        kept.update(found)
    return [found[moment] for moment in asked]


@st.cache_resource(max_entries=4, show_spinner=False)
def _kept(key: str) -> dict[tuple[int, datetime], Recorded]:
    return {}
