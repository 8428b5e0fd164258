"""The dashboard in a real browser."""

import sys

import pytest
from playwright.sync_api import expect

from tests.servers import chromium, listening

TIMEOUT_MS = 60_000
_UNUSED_FEATURES = (
    # Each window would draw its address bar's pop-ups and start a spare process, which costs as much as our page.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    # This list replaces Playwright's, from which these come.
    *("PaintHolding", "HttpsUpgrades", "MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying", "AimEnabled"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PreconnectToSearch", "LensOverlay"),
)
_FRUGAL = (
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={','.join(_UNUSED_FEATURES)}",
    # A tab lives for seconds, so its garbage can wait.
    "--js-flags=--min-semi-space-size=64 --initial-old-space-size=512 --no-flush-bytecode --no-memory-reducer",
)
_STILL = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("*, ::before, ::after { transition: none !important; animation: none !important }");
    document.adoptedStyleSheets = [sheet];
    // A script, and no style, opens an expander.
    const animate = Element.prototype.animate;
    Element.prototype.animate = function (frames, timing) {
        return animate.call(this, frames, { ...timing, duration: window.animationMs ?? 0 });
    };
}"""


def serving(*arguments, command=(sys.executable, "-m", "core.cli"), **options):
    """Run `offvent serve`, and yield its address. `options` are those of `listening`."""
    return listening([*command, "serve", *map(str, arguments)], **options)


def wait_until_drawn(page):
    """Wait until the server has finished running the page's script."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def choose(page, label, option, *, by="click"):
    """Pick from the list with this `label`, by "click" or "tap". A scroll closes an open list, so that comes first."""
    box = page.get_by_role("combobox", name=label)
    box.scroll_into_view_if_needed()
    wait_until_drawn(page)
    for target in (box, page.get_by_role("option", name=option)):
        getattr(target, by)()


@pytest.fixture(scope="session")
def dashboard(site):
    """The address of a server that shows the `site` fixture."""
    with serving(site.settings.data, "--workspace", site.workspace.root) as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    """Per module, since Playwright's event loop blocks other tests' own while it runs."""
    with chromium("--no-proxy-server", *_FRUGAL) as browser:
        yield browser


def _is_outside(url):
    return url.startswith("http") and not url.startswith("http://127.0.0.1:")


@pytest.fixture
def page(browser, request):
    """A tab that fails the test if it asks any other host for anything, or ends on an exception.

    An indirect parameter gives other options for its context, such as a tablet's.
    """
    expect.set_options(timeout=TIMEOUT_MS)
    options = {"viewport": {"width": 1440, "height": 1000}, **getattr(request, "param", {})}
    context = browser.new_context(**options, reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    # Streamlit animates while a test waits, even with reduced motion.
    context.add_init_script(_STILL)
    outside = []
    # This browser can reach no other host. Intercepting its requests as well would turn off its caches.
    context.on("request", lambda request: _is_outside(request.url) and outside.append(request.url))
    # What the page's own policy stops never becomes a request.
    context.on("console", lambda line: "Content Security Policy" in line.text and outside.append(line.text))
    page = context.new_page()
    yield page
    exceptions = page.get_by_test_id("stException").count()
    context.close()
    assert not outside
    assert not exceptions
