"""Starting the dashboard."""

import os
import socket
import sys
from typing import Any

import click

from ..errors import UserError
from ..resources import ROOT
from .options import chosen_site, site_options

SITE_VARIABLE = "OFFVENT_SITE"
_ADDRESS = "127.0.0.1"

__all__ = ["serve"]


@click.command()
@site_options
@click.option("--port", type=click.IntRange(1, 65535), help="[default: the first free one from 8501]")
def serve(port: int | None, **options: Any) -> None:
    """Start the dashboard on the export in DATA, or on the simulated hospital. Only this machine can reach it."""
    from ..workspace import WORKSPACE_VARIABLE, Workspace

    if port and _is_taken(port):
        raise UserError(f"Port {port} is in use: give another with --port.")
    workspace = Workspace(options["workspace"])
    os.environ[WORKSPACE_VARIABLE] = str(workspace.root)
    # A plain restart skips this and the libraries it loads. The dashboard builds whatever it then lacks.
    if any(value is not None for name, value in options.items() if name != "workspace") or not workspace.sites.exists():
        os.environ[SITE_VARIABLE] = _prepare(options)
    arguments = [
        sys.executable,
        "-m",
        "streamlit",
        "run",
        str(ROOT / "app.py"),
        *([f"--server.port={port}"] * bool(port)),
    ]
    # Pages import `core`, which must not meet this process's `offvent.core`.
    os.execv(sys.executable, arguments)


def _prepare(options: dict[str, Any]) -> str:
    """Refuse a folder that cannot be built, store the settings, and start building while the server starts."""
    from ..records.export import find_export

    site = chosen_site(options)
    published = site.published()
    is_current = published is not None and published.goal == site.goal()
    if not is_current and options["data"] is not None:
        find_export(site.settings.data).sources()
    site.save()
    if not is_current:
        site.start_build()
    return site.name


def _is_taken(port: int) -> bool:
    try:
        socket.create_server((_ADDRESS, port)).close()
    except OSError:
        return True
    return False
