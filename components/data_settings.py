"""A site's settings: its folder, its note reader and its readiness screen."""

from typing import Literal

import streamlit as st

from core.errors import UserError
from core.notes.local import DEFAULT_MODEL
from core.notes.readers import ReaderSettings, check_connection, destination, with_model_named
from core.records.export import find_export
from core.risk.readiness import Screen
from core.site import Site
from core.times import zone_names
from core.workspace import full_path

from .html import notice
from .shell import explaining, switch_site

_DATE_ORDERS = {None: "Tell from the data", "day-first": "Day first", "month-first": "Month first"}
_READERS: dict[Literal["rules", "endpoint", "local"], str] = {
    "rules": "Rules",
    "endpoint": "A model on a server",
    "local": "A model on this machine",
}


def draw_folder_form(site: Site) -> None:
    """Another folder opens its own site, unless it is said to be this site's newer export."""
    settings, own = site.settings, not site.is_simulated_hospital
    with st.form(f"folder-{site.name}"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            written = st.text_input(
                "Folder of CLIF tables, on the machine that runs offvent",
                str(settings.data) if own else "",
                placeholder="/path/to/export",
            )
            zones = zone_names()
            timezone = st.selectbox("Zone of times with no offset", zones, zones.index(settings.timezone), width=220)
            orders = list(_DATE_ORDERS)
            date_order = st.selectbox(
                "Dates like 01/02/2024", orders, orders.index(settings.date_order), _DATE_ORDERS.__getitem__, width=180
            )
            opened = st.form_submit_button("Check and build", type="primary", disabled=_is_building(site))
        same_site = own and st.checkbox("This is a newer export of the same site: keep its model, settings and entries")
    if not opened:
        return
    with explaining():
        folder = written.strip().strip("\"'")
        if folder:
            find_export(full_path(folder)).sources()
        elif own:
            raise UserError("Give the folder that holds the export.")
        chosen = Site.open(folder or None, site.workspace, site.name if same_site and folder else None)
        # Another known site keeps its own settings, unless they were changed in this form.
        given = {"timezone": timezone, "date_order": date_order}
        is_new = chosen.published() is None
        chosen = chosen.changed(**{k: v for k, v in given.items() if is_new or v != getattr(settings, k)})
        chosen.save()
        chosen.start_build()
        switch_site(chosen)
        st.rerun()


def draw_reader_form(site: Site) -> None:
    stored = site.settings.reader
    kind = st.segmented_control(
        "Who reads the notes", list(_READERS), default=stored.reader, required=True, format_func=_READERS.__getitem__
    )
    kept = stored if kind == stored.reader else ReaderSettings()
    url = model = vocabulary = None
    concurrency = kept.concurrency
    with st.container(horizontal=True):
        if kind == "endpoint":
            url = st.text_input("Server URL", kept.url or "", placeholder="http://localhost:8000/v1")
            model = st.text_input("Model", kept.model or "", placeholder="The server's only model")
            concurrency = st.number_input("Requests at once", 1, 256, kept.concurrency, width=160)
        elif kind == "local":
            model = st.text_input("Model name or folder", kept.model or "", placeholder=DEFAULT_MODEL)
        else:
            vocabulary = st.text_input(
                "Your changes to the vocabulary (a TOML file, optional)", str(kept.vocabulary or "")
            )
    if kind == "endpoint":
        st.caption("Any OpenAI-compatible server. Its key is read from OFFVENT_API_KEY, and is never stored.")
    elif kind == "local":
        st.caption("A named model is first downloaded from Hugging Face. Without a GPU, reading is very slow.")
    with explaining():
        file = full_path(vocabulary.strip()) if vocabulary and vocabulary.strip() else None
        reader = ReaderSettings(reader=kind, url=url, model=model, concurrency=concurrency, vocabulary=file)
        notice(destination(reader))
        with st.container(horizontal=True):
            tested = kind == "endpoint" and st.button("Test the connection", help="Sends one invented note")
            saved = st.button("Save and read the notes", type="primary", disabled=_is_building(site))
        if kind != "local" and (tested or saved):
            with st.spinner("Reading an invented note"):
                notice(check_connection(reader), "success")
        if saved:
            site = site.changed(reader=with_model_named(reader))
            site.save()
            site.start_build()
            st.rerun()


def draw_screen_form(site: Site) -> None:
    screen = site.settings.screen
    with st.form(f"screen-{site.name}", border=False):
        st.caption("A patient who fails a check, on the latest values, gets the reason in place of a number.")
        with st.container(horizontal=True):
            edited = Screen(
                max_fio2=st.number_input("FiO2 at most (%)", 21, 100, round(screen.max_fio2 * 100), 5) / 100,
                max_peep=st.number_input("PEEP at most (cmH2O)", 0.0, 40.0, float(screen.max_peep), 1.0, "%g"),
                max_norepinephrine=st.number_input(
                    "Norepinephrine equivalent at most (mcg/kg/min)", 0.0, 10.0, float(screen.max_norepinephrine), 0.05
                ),
                min_rass=st.number_input("RASS at least", -5, 4, screen.min_rass),
                allow_paralytic=st.checkbox("Allow a paralytic in the last 4 h", screen.allow_paralytic),
            )
        if st.form_submit_button("Save the screen"):
            site.changed(screen=edited).save()
            # The inputs are known by their defaults, so they must be drawn again before the next edit.
            st.session_state["screen-saved"] = True
            st.rerun()
        if st.session_state.pop("screen-saved", False):
            limits = (
                f"FiO2 {screen.max_fio2:.0%}, PEEP {screen.max_peep:g}, norepinephrine {screen.max_norepinephrine:g}"
            )
            notice(f"Saved: {limits}, RASS {screen.min_rass}. The ward uses these from now on.", "success")


def _is_building(site: Site) -> bool:
    status = site.job().status()
    return status is not None and status.active
