"""The gate at the top of every page, and what a visitor sees who does not pass it."""

from contextlib import suppress
from typing import NoReturn

import streamlit as st

from offvent.components.notes.annotation_browser import annotation_component
from offvent.components.shell.access import admission, fragment, gate, owns_session, record
from offvent.components.shell.html import draw, notice, scripted, tick
from offvent.components.shell.menu import may_open
from offvent.core.access.gate import Admission
from offvent.core.errors import UserError

_WATCH_SECONDS = 15


def admit(title: str) -> None:
    """Stop the run unless the visitor may open this page."""
    visitor = admission()
    user = visitor.user
    if not owns_session(user):
        scripted("reload", "", "reload")
        st.stop()
    if user.signed_in or not user.roles:
        with st.sidebar if user.roles else st.container():
            _watch()
    if not user.roles:
        _turn_away(visitor)
    if user.signed_in:
        with st.sidebar.container(key="account"):
            draw("account", user=user)
            _sign_out_button()
    if not may_open(user, title):
        record("was refused", detail=title)
        draw("header", title=title, lead="", simulated=None)
        notice(
            "Choose a page from the menu, or ask an admin for another role.",
            "warning",
            "Your role cannot open this page.",
        )
        st.stop()


@fragment()
def _watch() -> None:
    """Clears a screen that nobody is using, once its sign-in ends or its roles change."""
    tick(_WATCH_SECONDS, "sign-in")


def _turn_away(visitor: Admission) -> NoReturn:
    with st.container(horizontal_alignment="center"), st.container(width=440, border=True, key="sign-in"):
        draw("sign_in", refusal=visitor.refusal, can_sign_in=visitor.can_sign_in)
        annotation_component(("outbox", "unsent"), {}, "annotation-unsent")
        if visitor.can_sign_in:
            st.button("Sign in", type="primary", width="stretch", on_click=st.login)
        if visitor.user.signed_in:
            _sign_out_button()
            record("was refused", detail="no role")
    st.stop()


def _sign_out_button() -> None:
    if st.button("Sign out", icon=":material/logout:"):
        with suppress(UserError):
            record("signed out", repeats=True)
        gate().sign_out(st.user.to_dict())
        st.logout()
        st.stop()
