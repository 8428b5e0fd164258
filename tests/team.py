"""A team that signs in: its access file, a real OpenID Connect provider, and a server that reports outside requests."""

import json
import os

from core.access.policy import FILE_NAME
from core.access.roles import PERMISSIONS
from tests.oidc_provider import Client, oidc_provider

SECRET = "the-client-secret"
ROLES = {role: [f"{role}@hospital.invalid"] for role in PERMISSIONS}
OUTSIDE = "OUTSIDE REQUEST"
_LOOPBACK_ONLY = f"""
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0] if "get" in event else arguments[1][0]
        if host not in ("localhost", "127.0.0.1", "::1", b"localhost", b"127.0.0.1"):
            print("{OUTSIDE}", host, file=sys.stderr, flush=True)
            raise OSError("Tests stay on loopback")

sys.addaudithook(refuse)
"""


def write_access(workspace, url="https://offvent.invalid", issuer="https://login.invalid", roles=ROLES, **sign_in):
    settings = {"url": url, "issuer": issuer, "client_id": "offvent", "client_secret": SECRET} | sign_in
    tables = {"sign_in": settings, "roles": roles}
    text = "".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in tables.items()
    )
    (workspace.root / FILE_NAME).write_text(text)
    return workspace.root / FILE_NAME


def loopback_only(folder, more=""):
    """An environment whose Python processes print, and then refuse, any request to another machine."""
    (folder / "sitecustomize.py").write_text(_LOOPBACK_ONLY + more)
    return {name: value for name, value in os.environ.items() if "proxy" not in name.lower()} | {
        "PYTHONPATH": str(folder),
        "OFFVENT_FULL_ERRORS": "",
    }


def provider(url, port=0):
    """It knows one person for each role, and an impostor who has typed the clinician's address into a profile."""
    people = {
        role: {"email": email, "email_verified": True, "name": f"The <b>{role}</b>"} for role, (email,) in ROLES.items()
    }
    people["impostor"] = people["clinician"] | {"email_verified": False}
    return oidc_provider(Client("offvent", SECRET, f"{url}/oauth2callback"), people, port)


def sign_in(page, person):
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("button", name=person, exact=True).click()
