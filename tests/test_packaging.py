"""The installed package, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pandas as pd

from core.resources import ROOT

IMPORT_ALL = """
import importlib, pkgutil, offvent.core
for module in pkgutil.walk_packages(offvent.core.__path__, "offvent.core."):
    importlib.import_module(module.name)
print(offvent.core.__file__)
"""
SHIPPED = ("app.py", ".streamlit", "assets", "components", "core", "pages", "prompts")


def files_under(folder):
    paths = (path for name in SHIPPED for path in [folder / name, *(folder / name).rglob("*")])
    return {path.relative_to(folder) for path in paths if path.is_file() and path.suffix != ".pyc"}


def test_the_wheel_is_whole_and_runs_the_main_job(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".venv", ".git", "build", "*.egg-info", ".*_cache"))
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", installed, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert files_under(installed / "offvent") == files_under(source)

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(installed)}
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True).stdout

    assert run(sys.executable, "-c", IMPORT_ALL).startswith(str(installed))
    run(installed / "bin" / "offvent", "simulate", "hospital", "--stays", "300")
    run(installed / "bin" / "offvent", "score", "hospital", "--out", "score.csv")
    assert pd.read_csv(tmp_path / "score.csv")["score"].count() > 0
