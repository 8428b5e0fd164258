"""The two HTTP steps of a sign-in. Streamlit's own ask for no UserInfo, log nobody, and fail without saying why."""

import sys
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from joserfc.errors import JoseError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from streamlit.auth_util import get_tokens_to_store
from streamlit.web.server import server_util
from streamlit.web.server.starlette import starlette_auth_routes as streamlit_auth

from offvent.components.shell.access import gate
from offvent.core.access.claims import Claims, known_as, with_userinfo
from offvent.core.access.gate import FAILURE
from offvent.core.access.log import REFUSED_SIGN_IN, SIGNED_IN, AccessLog
from offvent.core.access.policy import SignIn
from offvent.core.access.roles import NOBODY
from offvent.core.errors import UserError
from offvent.core.storage.workspace import Workspace

_PROVIDER = "default"
_LONGEST_REASON = 500
_NOT_BEGUN_HERE = "That sign-in was too old, or began in another browser or at another address. Sign in again."
_NOT_LOGGED = "The access log cannot be written, so nobody can sign in. The server's own log tells an admin why."


class SignInRoutes:
    """The routes that begin and finish a sign-in.

    Takes the place of two of Streamlit's routes, and leaves the same signed cookie.
    """

    def __init__(self, sign_in: SignIn) -> None:
        self._sign_in = sign_in

    def routes(self) -> list[Route]:
        """Give the routes for `st.App`."""
        return [Route("/auth/login", self._begin), Route("/oauth2callback", self._finish)]

    async def _begin(self, request: Request) -> Response:
        if streamlit_auth._parse_provider_token(request.query_params.get("provider")) is None:
            return RedirectResponse("/", 302)
        client, redirect_uri = streamlit_auth._create_oauth_client(_PROVIDER)
        try:
            redirect: Response = await client.authorize_redirect(request, redirect_uri)
        except Exception as error:
            return await self._fail(request, error)
        return redirect

    async def _finish(self, request: Request) -> Response:
        if streamlit_auth._get_provider_by_state(request, request.query_params.get("state")) is None:
            # Anyone can make such a link, and so does the Back button: it is neither quoted nor ends a sign-in.
            if streamlit_auth._get_signed_cookie_from_request(request, server_util.AUTH_COOKIE_NAME):
                return RedirectResponse("/", 302)
            return await self._go_back(request, {FAILURE: _NOT_BEGUN_HERE})
        client, _ = streamlit_auth._create_oauth_client(_PROVIDER)
        try:
            token = await client.authorize_access_token(request)
            claims = {**await _claims(client, token), "is_logged_in": True}
        except Exception as error:
            return await self._fail(request, error)
        try:
            await run_in_threadpool(_log, claims)
        except UserError as error:
            _report(str(error))
            return await self._go_back(request, {FAILURE: _NOT_LOGGED})
        return await self._go_back(request, claims, get_tokens_to_store(token))

    async def _fail(self, request: Request, error: Exception) -> Response:
        secret = self._sign_in.client_secret.get_secret_value()
        reason = " ".join(_explain(error).replace(secret, "…").split())[:_LONGEST_REASON]
        _report(reason)
        try:
            await run_in_threadpool(AccessLog(Workspace()).record, NOBODY, REFUSED_SIGN_IN, detail=reason)
        except UserError as unlogged:
            _report(str(unlogged))
        return await self._go_back(request, {FAILURE: reason})

    async def _go_back(self, request: Request, claims: Claims, tokens: dict[str, str] | None = None) -> Response:
        response = RedirectResponse("/", 302)
        cookie = {**claims, "origin": self._sign_in.url, "provider": _PROVIDER}
        await streamlit_auth._set_auth_cookie(response, cookie, tokens or {}, request=request)
        return response


async def _claims(client: Any, token: dict[str, Any]) -> Claims:
    if (policy := gate().policy()) is None:
        raise UserError("The access file is gone.")
    if not (claims := token.get("userinfo")):
        raise UserError("The sign-in service sent no ID token. An admin must allow the scope “openid” there.")
    if policy.needs_userinfo(claims) and "userinfo_endpoint" in await client.load_server_metadata():
        claims = with_userinfo(claims, await client.userinfo(token=token))
    return policy.relevant(claims)


def _log(claims: Claims) -> None:
    visitor, name, log = gate().admit(claims, local=False), known_as(claims), AccessLog(Workspace())
    if visitor.user.roles:
        log.record(visitor.user, SIGNED_IN, detail=name)
    else:
        # Someone who is not identified is logged under no id, since the one that they gave may be another's.
        account = ", ".join(filter(None, (name, f"sub {claims.get('sub')}")))
        log.record(visitor.user, REFUSED_SIGN_IN, detail=f"{visitor.refusal} ({account})")


def _explain(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, AuthlibBaseError):
        said = ": ".join(filter(None, (error.error, error.description)))
        if error.error in ("invalid_client", "unauthorized_client"):
            fix = "An admin must check client_id and client_secret in the access file: a secret can expire."
            return f"The sign-in service does not accept offvent's credentials. {fix} It said “{said}”."
        return f"The sign-in service refused. It said “{said}”. Try again, or ask an admin to check your account."
    if isinstance(error, JoseError):
        return f"The sign-in service's token is not valid ({error}). An admin must check issuer and the server's clock."
    if isinstance(error, httpx2.HTTPStatusError):
        answer = f"{error.response.status_code} at {error.request.url}"
        return f"The sign-in service answered {answer}. An admin must check it, and issuer in the access file."
    if isinstance(error, httpx2.HTTPError):
        cause = str(error) or type(error).__name__
        return f"The server cannot reach the sign-in service ({cause}). An admin must check issuer and the network."
    return f"The sign-in service's answer cannot be read ({type(error).__name__}). An admin must check issuer."


def _report(reason: str) -> None:
    print(f"offvent: a sign-in failed. {reason}", file=sys.stderr, flush=True)
