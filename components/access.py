"""Who is looking, and the checks that Streamlit would otherwise skip."""

import time
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import streamlit as st

from core.access.log import AccessLog
from core.access.roles import LOCAL_USER, Permission, User
from core.workspace import Workspace

from .html import notice

_P = ParamSpec("_P")
_R = TypeVar("_R")
_RECORDED = "access-recorded"
_REPEAT_SECONDS = 600


def current_user() -> User:
    """Worked out afresh at each call, so never keep it in the session or a cache."""
    return LOCAL_USER


def require(*permissions: Permission) -> None:
    """Stop the run unless the user holds one of these."""
    if not current_user().may(*permissions):
        notice("Your role does not allow this. An admin can change it.", "warning")
        st.stop()


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a callback, fragment or dialog, which Streamlit runs without the top of the page.

    It runs only while the user is the same, with the same roles, as when the page offered it.
    """

    @wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        if current_user() != st.session_state.get("admitted"):
            st.rerun()
        return function(*args, **kwargs)

    return run


def fragment(**options: Any) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """`st.fragment`, checked."""
    return lambda function: st.fragment(checked(function), **options)


def record(action: str, *stays: str, detail: str = "", repeats: bool = False) -> None:
    """Add to the access log, before showing. `stays` are hospitalization ids.

    A page reruns at every click, so the same thing is recorded again only after ten minutes, unless it `repeats`.
    """
    site, now = st.session_state.get("site") or "", time.monotonic()
    recorded = st.session_state.setdefault(_RECORDED, {})
    keys = {stay: (action, site, stay, detail) for stay in stays or [""]}
    fresh = {key for key, then in recorded.items() if now - then < _REPEAT_SECONDS and not repeats}
    due = [stay for stay, key in keys.items() if key not in fresh]
    if due:
        AccessLog(Workspace()).record(current_user(), action, site, *due, detail=detail)
        recorded |= {keys[stay]: now for stay in due}
