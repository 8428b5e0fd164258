import gc
import os
import tempfile

import pytest
from filelock import FileLock
from hypothesis import settings
from threadpoolctl import threadpool_limits

from offvent.core.cohort.criteria import PRESETS
from offvent.core.io import database
from offvent.core.risk.evaluation.store import Evaluation
from offvent.core.simulation import simulate
from offvent.core.site import Site
from offvent.core.site.evaluation import run_evaluation
from offvent.core.storage.jobs import quietly
from offvent.core.storage.workspace import WORKSPACE_VARIABLE, Workspace

pytest_plugins = ["tests.browser"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    # Each worker has one core. Numerical libraries' extra threads would only spin, waiting for the other.
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    threadpool_limits(1)
    # Servers and commands that a test starts still query with several threads.
    database._MOST_THREADS = 1
    # Otherwise every server and command that a test starts compiles offvent afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What importing torch and its like creates is never garbage, so the collector need not walk it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests go to one worker, so that its fixtures are built once, and so do all that use `dashboard`.

    Those start first, and then the other browser tests, which leaves short tests to even out the workers' ends.
    """
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            group = "dashboard" if "dashboard" in item.fixturenames else item.nodeid.partition("::")[0]
            item.add_marker(pytest.mark.xdist_group(group))
    groups = {item: item.get_closest_marker("xdist_group").args[0] for item in items}
    browsing = {groups[item] for item in items if "browser" in item.fixturenames}
    items.sort(key=lambda item: (groups[item] != "dashboard", groups[item] not in browsing))


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def workspaces(tmp_path_factory):
    return tmp_path_factory.mktemp("workspaces")


@pytest.fixture(autouse=True)
def private_workspace(workspaces, monkeypatch):
    # pytest lists every earlier folder to number a new one, which adds up over thousands of tests.
    monkeypatch.setenv(WORKSPACE_VARIABLE, tempfile.mkdtemp(dir=workspaces))


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """One folder for all workers."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def site(shared_folder):
    """A simulated hospital of 3,000 stays, built and published once."""
    with FileLock(shared_folder / "hospital.lock"):
        if not (shared_folder / "hospital").exists():
            simulate(shared_folder / "hospital", stays=3000, seed=7)
        site = Site.open(shared_folder / "hospital", Workspace(shared_folder / "workspace"))
        if site.published() is None:
            site.build()
    return site


@pytest.fixture(scope="session")
def bedside(site):
    return site.bedside()


@pytest.fixture(scope="session")
def evaluation(site):
    evaluation = Evaluation(site.dataset(), PRESETS["paper"])
    run_evaluation(site, evaluation, quietly)
    return evaluation
