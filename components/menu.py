"""The pages, as the sidebar lists them."""

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from core.resources import ROOT

_GROUPS = {
    "Bedside": ("ward", "patient", "respiratory_support"),
    "Research": ("cohort_explorer", "model_performance", "support_evidence"),
    "Notes": ("annotate", "reader_quality"),
    "Set-up": ("data", "model_versions"),
}
_SHOWN = "menu-shown"


def show_menu() -> StreamlitPage:
    """Returns the page that was asked for. None has a Material icon: the browser would fetch that from Google."""
    st.session_state[_SHOWN] = True
    pages = {
        group: [
            st.Page(ROOT / "pages" / f"{name}.py", title=name.replace("_", " ").capitalize(), default=name == "ward")
            for name in names
        ]
        for group, names in _GROUPS.items()
    }
    return st.navigation(pages, expanded=True)


def ensure_menu() -> None:
    """Until some visit has called `st.navigation`, Streamlit runs a linked page without `app.py`."""
    if _SHOWN not in st.session_state:
        show_menu()
        st.rerun()
