"""Retrain on a new export again and again, each time in a process that meets a mishap at the next of its writes.

`python -m tests.mishaps kill|full WORKSPACE [every]` prints a line of JSON for each try. "kill" is SIGKILL. "full" has
the system refuse every further byte, so that each library fails in its own way. Without "every", one write stands for
the others of its library within a build's draft, since each costs most of a build.
"""

import json
import os
import re
import resource
import signal
import sys
from pathlib import Path

import pandas as pd

from core import arrival
from core.cli import main
from core.notes import cache
from core.notes.rules import RuleReader
from core.records.database import Records
from core.risk import training
from core.site import Site
from core.workspace import Workspace
from tests.nightly import NOTES, Trainer


def plain(path):
    return re.sub(r"\.draft-\w+-|[0-9a-f-]{16,}|\d+", "", path.name) or "folder"


def watch(mishap, every, seen, report):
    def before(owner, method, label):
        original = getattr(owner, method)

        def call(*arguments, **options):
            if (point := label(*arguments)) not in seen and not struck:
                struck.append(point)
                os.write(report, f"{point}\n".encode())
                if mishap == "kill":
                    os.kill(os.getpid(), signal.SIGKILL)
                resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
            return original(*arguments, **options)

        setattr(owner, method, call)

    struck = []
    before(Records, "write", lambda _, connection, table, *rest: f"DuckDB {table}" if every else "DuckDB")
    before(pd.DataFrame, "to_parquet", lambda *_: "Arrow")
    before(cache._Cache, "store", lambda *_: "SQLite")
    for method in ("write_text", "write_bytes"):
        before(Path, method, lambda path, *_: f"write {plain(path)}")
    if mishap == "kill":
        before(Path, "replace", lambda path, target: f"rename {target.parent.name}/{plain(target)}")


def serving(workspace):
    [site] = Site.all(workspace)
    bedside = site.published_bedside(site.published())
    return {
        "notes": bedside.dataset.manifest.notes_read,
        "version": bedside.version,
        "entries": site.entries.revision()[0],
        "job": site.job().status().state,
    }


def run(mishap, root, every=""):
    arrival.SETTLE_SECONDS, training.train_default = 0, Trainer()
    alike = {"write manifest.json", "write seal.json", *["Arrow", "SQLite"] * (mishap == "kill")}
    seen = set() if every else alike
    # Loaded once here, not in each process.
    serving(workspace := Workspace(root))
    RuleReader().read(NOTES)
    while True:
        (points, report), (output, errors) = os.pipe(), os.pipe()
        if not (child := os.fork()):
            watch(mishap, every, seen, report)
            os.dup2(errors, 2)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            os._exit(main(["retrain", f"--workspace={root}", "--timezone=Europe/London"]))
        os.close(report)
        os.close(errors)
        with os.fdopen(output) as stderr, os.fdopen(points) as struck:
            said, point = stderr.read().splitlines(), struck.read().strip()
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print(json.dumps({"point": point, "code": code, "said": said, **serving(workspace)}), flush=True)
        if not point:
            return
        seen.add(point)


if __name__ == "__main__":
    run(*sys.argv[1:])
