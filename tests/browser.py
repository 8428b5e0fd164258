"""The dashboard in a real browser. Mark such tests `xdist_group("browser")`, so that they share one server."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from core.resources import ROOT

TIMEOUT_MS = 60_000
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(*arguments, command=(sys.executable, "-m", "core.cli"), cwd=ROOT, port=None, **options):
    """Run `offvent serve`, and yield its address. `options` are for `Popen`."""
    port = port or free_port()
    options["env"] = options.get("env", os.environ) | {"STREAMLIT_SERVER_HEADLESS": "true"}
    process = subprocess.Popen([*command, "serve", *map(str, arguments), f"--port={port}"], cwd=cwd, **options)
    try:
        while process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        assert process.poll() is None
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


@contextmanager
def chromium():
    installed = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=installed, args=[LOOPBACK_ONLY, "--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture(scope="session")
def dashboard(site):
    """The address of a server that shows the `site` fixture."""
    with serving(site.settings.data, "--workspace", site.workspace.root) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    """Per module, since Playwright's event loop blocks other tests' own while it runs."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab that fails the test if it asks any other host for anything, or ends on an exception."""
    expect.set_options(timeout=TIMEOUT_MS)
    context = browser.new_context(viewport={"width": 1440, "height": 1000}, reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    outside = []
    context.route(
        lambda url: url.startswith("http") and not url.startswith("http://127.0.0.1:"),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    # What the page's own policy stops never becomes a request.
    context.on("console", lambda line: "Content Security Policy" in line.text and outside.append(line.text))
    page = context.new_page()
    yield page
    exceptions = page.get_by_test_id("stException").count()
    context.close()
    assert not outside
    assert not exceptions
