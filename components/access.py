"""Who is looking, and the checks that Streamlit would otherwise skip."""

import time
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import streamlit as st

from core.access.gate import Admission, Gate
from core.access.log import AccessLog
from core.access.roles import Permission, User
from core.errors import UserError
from core.workspace import Workspace

from .html import notice

_P = ParamSpec("_P")
_R = TypeVar("_R")
_OWNER, _RECORDED = "access-owner", "access-recorded"
_REPEAT_SECONDS = 600


def gate() -> Gate:
    return _gate(Workspace().root)


def admission() -> Admission:
    try:
        return gate().admit(st.user.to_dict(), local=not isinstance(st.context.ip_address, str))
    except UserError as error:
        return Admission(refusal=str(error))


def current_user() -> User:
    """Worked out afresh at each call, so never keep it in the session or a cache."""
    return admission().user


def owns_session(user: User) -> bool:
    """A session belongs to one user with one set of roles, since it holds what was offered to them."""
    return st.session_state.setdefault(_OWNER, user) == user


def for_admins(cause: str) -> str:
    """Why a job failed can quote the export, or name a folder or the language model's address."""
    return cause if current_user().may("administer") else "An admin can see why."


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
        if not owns_session(current_user()):
            st.rerun()
        return function(*args, **kwargs)

    return run


def fragment(**options: Any) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """`st.fragment`, checked."""
    return lambda function: st.fragment(checked(function), **options)


def record(action: str, *stays: str, detail: str = "", repeats: bool = False) -> None:
    """Add to the access log, before showing: a team sees nothing that cannot be recorded.

    `stays` are hospitalization ids. A page reruns at every click, so the same thing is recorded again only after ten
    minutes, unless it `repeats`.
    """
    site, now = st.session_state.get("site") or "", time.monotonic()
    recent = {key: then for key, then in st.session_state.get(_RECORDED, {}).items() if now - then < _REPEAT_SECONDS}
    keys = {stay: (action, site, stay, detail) for stay in stays or [""]}
    if due := [stay for stay, key in keys.items() if repeats or key not in recent]:
        user = current_user()
        try:
            AccessLog(Workspace()).record(user, action, site, *due, detail=detail)
        except UserError as error:
            problem = f"The access log cannot be written. {error}"
            if user.signed_in:
                raise UserError(problem) from None
            notice(problem, "warning")
        else:
            st.session_state[_RECORDED] = recent | {keys[stay]: now for stay in due}


@cache
def _gate(root: Path) -> Gate:
    return Gate.of(Workspace(root))
