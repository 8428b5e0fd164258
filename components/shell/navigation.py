"""The time and the patient that the bedside pages show. The URL holds a token for the patient, never an id."""

from datetime import datetime, timedelta
from urllib.parse import urlencode

import streamlit as st

from offvent.components.shell.access import record
from offvent.components.shell.edits import on_edit
from offvent.components.shell.page import Page, explaining, remember, remembered
from offvent.core.errors import UserError
from offvent.core.storage.workspace import digest
from offvent.core.times import parse_time, to_local, to_utc


def chosen_time(page: Page) -> datetime:
    """Give the time (UTC) that the bedside pages show.

    Unless one was chosen it is the end of the data, and so follows each new export.
    """
    with explaining():
        if written := remembered("at"):
            try:
                return min(max(parse_time(written, "UTC"), _earliest(page)), page.bedside.dataset.end)
            except UserError:
                remember("at", None)
                raise UserError("The time in this link could not be read, so the end of the data is shown.") from None
    return page.bedside.dataset.end


def time_input(page: Page, time: datetime) -> None:
    """Draw the box that shows and changes `time` (UTC). A time past the end of the data goes back to that end."""
    # A new box after each entry, since one that changes nothing would otherwise keep what was typed.
    entries = st.session_state.get("time-entries", 0)
    key, end = f"time-{page.site.name}-{time}-{entries}", page.bedside.dataset.end

    def move(to: datetime | None) -> None:
        remember("at", None if to is None or to >= end else f"{to.isoformat(timespec='minutes')}Z")
        remember("view", None)
        st.session_state["time-entries"] = entries + 1

    shown = to_local(time, page.timezone).replace(second=0, microsecond=0)
    st.datetime_input(
        f"Time ({page.timezone.replace('_', ' ')})",
        shown,
        min_value=to_local(_earliest(page), page.timezone),
        max_value=to_local(end, page.timezone).replace(hour=23, minute=59),
        key=key,
        on_change=on_edit(key, shown, lambda local: move(local and to_utc(local, page.timezone))),
        format="YYYY-MM-DD",
        width=215,
    )
    if st.session_state.get("at"):
        st.button("Latest", on_click=move, args=(None,), help="Go to the end of the data")


def token_of(page: Page, hospitalization_id: str) -> str:
    return page.site.workspace.token(f"{page.site.name}:{hospitalization_id}")


def moment_key(page: Page, hospitalization_id: str, time: datetime) -> str:
    """Name the site, the patient and the `time` (UTC), for the keys of controls that must not carry over to another.

    The present keeps one name while a feed moves it on, so that a half-filled form is kept.
    """
    return digest(page.site.name, hospitalization_id, time >= page.bedside.dataset.end or time.isoformat())


def patient_link(page: Page, token: str, *, past: bool) -> str:
    return f"patient?{urlencode(_patient_address(page, token, past))}"


def open_patient(page: Page, token: str, *, past: bool) -> None:
    address = _patient_address(page, token, past)
    st.session_state["view"] = address.get("view")
    st.switch_page("pages/patient.py", query_params=address)


def chosen_stay(page: Page) -> int | None:
    """Give the stay of the patient who has been chosen.

    Whoever asks is about to show the patient, so this goes in the access log.
    """
    stay = _stays_by_token(page.build, page).get(remembered("patient") or "")
    if stay is not None:
        record(
            "opened patient", page.bedside.stays.at[stay, "hospitalization_id"], detail=st.session_state["last-page"]
        )
    return stay


def _patient_address(page: Page, token: str, past: bool) -> dict[str, str]:
    address = {"site": page.site.name, "patient": token, "at": st.session_state.get("at"), "view": "extubation" * past}
    return {name: value for name, value in address.items() if value}


def _earliest(page: Page) -> datetime:
    return page.bedside.dataset.manifest.inventory.start - timedelta(days=1)


@st.cache_resource(max_entries=4, show_spinner=False)
def _stays_by_token(build: str, _page: Page) -> dict[str, int]:
    return {token_of(_page, name): stay for stay, name in _page.bedside.stays["hospitalization_id"].items()}
