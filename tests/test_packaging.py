"""The installed package, outside the checkout."""

import importlib
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions

import pandas as pd
import pytest
from packaging.requirements import Requirement

from offvent import __version__, core
from offvent.core.resources import ROOT
from offvent.core.storage.workspace import WORKSPACE_VARIABLE

SHIPPED = ("app.py", "py.typed", ".streamlit", "assets", "components", "core", "pages", "prompts")


def files_under(folder):
    paths = (path for name in SHIPPED for path in [folder / name, *(folder / name).rglob("*")])
    return {path.relative_to(folder) for path in paths if path.is_file() and path.suffix != ".pyc"}


def test_every_module_imports_and_none_needs_the_checkout():
    """Installed, `core` is `offvent.core`, so an import by any top-level name of the checkout would fail there."""
    absolute = re.compile(r"^\s*(?:from|import) (?:benchmarks|components|core|pages|tests)\b", re.MULTILINE)
    assert [path for path in ROOT.glob("core/**/*.py") if absolute.search(path.read_text(encoding="utf-8"))] == []
    for module in pkgutil.walk_packages(core.__path__, "offvent.core."):
        importlib.import_module(module.name)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, installed = (tmp_path_factory.mktemp(name) for name in ("source", "installed"))
    ignored = shutil.ignore_patterns(".venv", ".git", "build", "*.egg-info", ".*_cache")
    shutil.copytree(ROOT, source, ignore=ignored, dirs_exist_ok=True)
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--no-build-isolation", "--target", installed, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return installed


def run(installed, folder, *command):
    environment = os.environ | {"PYTHONPATH": str(installed)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_wheel_is_whole_and_runs_the_main_job(installed, tmp_path):
    assert files_under(installed / "offvent") == files_under(ROOT)
    run(installed, tmp_path, installed / "bin" / "offvent", "simulate", "hospital", "--stays", "300")
    run(installed, tmp_path, installed / "bin" / "offvent", "score", "hospital", "--out", "score.csv")
    assert pd.read_csv(tmp_path / "score.csv")["score"].count() > 0


def test_the_wheel_states_a_range_from_each_pinned_version(installed):
    [wheel] = distributions(path=[str(installed)])
    ranges = {each.name: each.specifier for each in map(Requirement, wheel.requires) if not each.marker}
    pins = dict(line.split("==") for line in (ROOT / "requirements.txt").read_text(encoding="utf-8").split())
    assert (wheel.version, ranges.keys()) == (__version__, pins.keys())
    for name, pin in pins.items():
        assert f">={pin}" in map(str, ranges[name]), name
        assert ranges[name].contains(f"{pin}.1"), name


@pytest.mark.slow
def test_every_example_in_the_docs_and_docstrings_runs_from_the_wheel(
    installed, site, evaluation, tmp_path, monkeypatch
):
    monkeypatch.setenv(WORKSPACE_VARIABLE, str(tmp_path / "workspace"))
    # A copy, since examples change their site. Another worker may be writing its own drafts meanwhile.
    shutil.copytree(
        site.workspace.root, tmp_path / "workspace", ignore=shutil.ignore_patterns(".*", "*.sqlite*", "jobs")
    )
    (tmp_path / "export").symlink_to(site.settings.data)
    shutil.copy(ROOT / "tests" / "run_examples.py", tmp_path)
    pages = [
        page for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")] if "```python" in page.read_text("utf-8")
    ]
    pages += ROOT.glob("docs/*.ipynb")
    said = run(installed, tmp_path, sys.executable, "run_examples.py", *pages).splitlines()
    assert said[0].startswith(str(installed))
    assert {f"Ran {name}" for name in ("python.md", "study.ipynb", "Site.cohort", "metrics.auroc")} <= set(said)
