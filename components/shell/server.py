"""The server around the pages: what it checks before it starts, and what it does with an error."""

import json
import os
import secrets
import sys
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from starlette.middleware import Middleware
from starlette.responses import RedirectResponse
from starlette.routing import Route
from streamlit import config
from streamlit.auth_util import get_cookie_with_chunks
from streamlit.web.server import server_util
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value

from offvent.components.shell.access import gate
from offvent.components.shell.html import draw, notice
from offvent.components.shell.sign_in_routes import SignInRoutes
from offvent.components.shell.warm_up import warm_up
from offvent.core.access.guard import AccessMiddleware
from offvent.core.access.policy import SignIn
from offvent.core.errors import UserError
from offvent.core.redaction import redact_errors

# New at each start, which signs everyone out: no file then holds what a sign-in could be forged with.
_COOKIE_SECRET = secrets.token_hex(32)


def server_options() -> dict[str, Any]:
    """Give the options for `st.App`. It ends the process rather than serve other machines without sign-in."""
    os.umask(0o077)
    redact_errors()
    try:
        gate().check_address(config.get_option("server.address"))
    except UserError as error:
        sys.exit(f"offvent: {error}")
    sign_in = gate().sign_in
    # Streamlit reads it before it has merged the secrets below.
    config.set_option("server.cookieSecret", _COOKIE_SECRET)
    if sign_in:
        config.set_option("server.allowedHosts", [*config.get_option("server.allowedHosts"), sign_in.host])
        config.set_option("server.corsAllowedOrigins", [sign_in.url])
    return {
        "secrets": {"auth": _auth(sign_in)} if sign_in else None,
        # Streamlit knows its first page only as "/".
        "routes": [
            Route("/ward", lambda request: RedirectResponse(f"/?{request.url.query}")),
            *(SignInRoutes(sign_in).routes() if sign_in else ()),
        ],
        "middleware": [Middleware(AccessMiddleware, sign_in, _has_signed_in)],
        "on_script_error": _show_error,
        "lifespan": _begin,
    }


def _auth(sign_in: SignIn) -> dict[str, Any]:
    return {
        "redirect_uri": sign_in.redirect_uri,
        "cookie_secret": _COOKIE_SECRET,
        "client_id": sign_in.client_id,
        "client_secret": sign_in.client_secret.get_secret_value(),
        "server_metadata_url": sign_in.metadata_url,
        # On a shared computer, the provider may still remember the last person.
        "client_kwargs": {"prompt": "login", "scope": " ".join(("openid", "email", "profile", *sign_in.extra_scopes))},
    }


def _has_signed_in(cookies: dict[str, str]) -> bool:
    def read(name: str) -> bytes | None:
        return decode_signed_value(_COOKIE_SECRET, name, cookies.get(name, ""))

    claims = json.loads(get_cookie_with_chunks(read, server_util.AUTH_COOKIE_NAME) or "{}")
    return bool(gate().admit(claims, local=False).user.roles)


def _show_error(error: Exception) -> bool:
    if isinstance(error, UserError | OSError):
        notice(str(error), "error")
    else:
        draw("crash", kind=type(error).__name__, time=f"{datetime.now(UTC):%H:%M}")
    return True


@asynccontextmanager
async def _begin(app: object) -> AsyncIterator[None]:
    address, sign_in = config.get_option("server.address") or "0.0.0.0", gate().sign_in
    listening = server_util.get_url(f"[{address}]" if ":" in address else address)
    who = f"People sign in at {sign_in.url}" if sign_in else "Only this machine can reach it."
    print(f"offvent is listening on {listening}\n{who}", flush=True)
    if not sign_in and not config.get_option("server.headless"):
        webbrowser.open(listening)
    warm_up()
    yield
