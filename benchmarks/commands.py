"""Every command as a whole process, on a small and a large input: `python -m benchmarks.commands [FOLDER]`."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path

import pandas as pd

from benchmarks.process import OFFVENT, Usage, measure
from benchmarks.support_evidence import WORLDS, simulate
from offvent.core.guidelines.catalogue import TAGS

Commands = Iterator[tuple[str, list[str]]]
SIZES = {
    "small": {"stays": 2_000, "cases": 10, "rows": 500},
    "large": {"stays": 10_810, "cases": 100_000, "rows": 5_000},
}


def site_arguments(folder: Path, size: str) -> list[str]:
    return [str(folder / size / "export"), f"--workspace={folder / size / 'workspace'}"]


@cache
def usages(folder: Path, size: str) -> dict[str, Usage]:
    """Measure each command once, in the order that a user would run them, so each reuses what earlier ones stored."""
    count, here, site = SIZES[size], folder / size, site_arguments(folder, size)
    here.mkdir(parents=True)
    simulation = {"simulate": ["simulate", site[0], f"--stays={count['stays']}", "--seed=11"]}
    commands = chain(
        simulation.items(),
        _research(here, site),
        _rounds(here, site),
        _across_hospitals(here, site),
        _upkeep(here, site),
        _without_a_site(here, count["cases"], count["rows"]),
    )
    return {name: measure(*OFFVENT, *arguments) for name, arguments in commands}


def _research(here: Path, site: list[str]) -> Commands:
    out, sheet = f"--out={here / 'out.csv'}", here / "sheet.csv"
    yield "check", ["check", *site]
    yield "cohort", ["cohort", *site, out]
    yield "build", ["build", *site]
    yield "evaluate", ["evaluate", *site]
    yield "sweep", ["sweep", *site, out]
    yield "support", ["support", *site, out]
    yield "audit-cohort", ["audit-cohort", *site, out]
    yield "report", ["report", *site, f"--out={here / 'report'}"]
    yield "support --method published", ["support", *site, "--method=published", out]
    yield "review sample", ["review", "sample", *site, "--size=100"]
    yield "review template", ["review", "template", *site, f"--out={sheet}"]
    pd.read_csv(sheet, dtype=str).head(100).assign(decision="confirm").to_csv(sheet, index=False)
    yield "review import", ["review", "import", str(sheet), *site]
    yield "review accuracy", ["review", "accuracy", *site]
    project = ["sample", f"--data={site[0]}", site[1]]
    yield "labels create", ["labels", "create", *project]
    yield "labels export", ["labels", "export", *project, f"--out={here / 'labels.jsonl'}"]
    yield "labels import", ["labels", "import", "copy", str(here / "labels.jsonl"), *project[1:]]


def _rounds(here: Path, site: list[str]) -> Commands:
    ward, out, named = here / "ward.csv", f"--out={here / 'out.csv'}", ["--site=export", site[1]]
    yield "score", ["score", *site, f"--out={ward}"]
    stay = pd.read_csv(ward, dtype=str)["hospitalization_id"].iloc[0]
    yield "worklist", ["worklist", *site, out]
    yield "steps list", ["steps", "list", *site, out]
    yield "steps try", ["steps", "try", stay, *site, "--finding=cuff_leak=no"]
    yield "decisions add", ["decisions", "add", stay, "defer", *site, "--reason=Too drowsy"]
    yield "decisions list", ["decisions", "list", *site, out]
    yield "silent", ["silent", "status", *named]
    yield "predictions", ["predictions", *named, out]
    yield "prospective", ["prospective", *site]


def _across_hospitals(here: Path, site: list[str]) -> Commands:
    other = [str(here / "other"), site[1]]
    ours, theirs, combined = (str(here / f"{name}.json") for name in ("ours", "theirs", "combined"))
    here_judged, there_judged = str(here / "validation-1"), str(here / "validation-2")
    measure(*OFFVENT, "simulate", other[0], f"--stays={SIZES['small']['stays']}", "--seed=12")
    measure(*OFFVENT, "export-model", *other, f"--out={theirs}")
    measure(*OFFVENT, "validate", "published", *other, f"--out={there_judged}")
    yield "export-model", ["export-model", *site, f"--out={ours}"]
    yield "validate", ["validate", theirs, *site, f"--out={here / 'validation'}"]
    yield "validate published", ["validate", "published", *site, f"--out={here_judged}"]
    yield "validate-support", ["validate-support", *site, "--on=other"]
    yield "pool", ["pool", here_judged, there_judged, f"--out={here / 'pooled'}"]
    yield "combine-models", ["combine-models", ours, theirs, f"--out={combined}"]
    yield "import-model", ["import-model", theirs, *site]
    yield "compare-versions", ["compare-versions", "1", "2", *site]
    yield "restore-version", ["restore-version", "1", *site]


def _upkeep(here: Path, site: list[str]) -> Commands:
    for name in ("retrain", "versions", "drift"):
        yield name, [name, *site]
    yield "access-log", ["access-log", f"--out={here / 'out.csv'}", site[1]]
    yield "backup", ["backup", str(here / "backup"), site[1]]
    yield "remove-site", ["remove-site", "other", "--yes", site[1]]


def _without_a_site(here: Path, cases: int, rows: int) -> Commands:
    _write_cases(here / "cases.jsonl", cases)
    yield "audit", ["audit", str(here / "cases.jsonl"), f"--out={here / 'verdicts.jsonl'}"]
    _write_table(here / "table.csv", rows)
    effects = [
        "effects",
        str(here / "table.csv"),
        "--treatment=treated",
        "--outcome=outcome",
        f"--out={here / 'out.csv'}",
    ]
    yield "effects", effects
    yield "effects --method published", [*effects, "--method=published"]
    yield "effects --evidence", [*effects, f"--evidence={here / 'evidence.json'}"]


def _write_cases(path: Path, count: int) -> None:
    draw = random.Random(0)
    ranges = {"ph": (7.1, 7.5), "paco2": (30, 80), "pao2": (50, 150), "fio2": (0.21, 1), "age": (18, 95)}
    cases = (
        {"id": str(number), "conditions": draw.sample(list(TAGS), draw.randrange(4))}
        | {name: draw.uniform(*span) for name, span in ranges.items()}
        for number in range(count)
    )
    path.write_text("\n".join(map(json.dumps, cases)), encoding="utf-8")


def _write_table(path: Path, rows: int) -> None:
    study = simulate(WORLDS["varying"], rows, seed=11)[0]
    table = study.covariates.add_prefix("x").assign(treated=study.treated.astype(int), outcome=study.outcome)
    table.to_csv(path, index=False)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for size in SIZES:
            for name, usage in usages(Path(next(iter(sys.argv[1:]), scratch)).resolve(), size).items():
                print(f"{name}, {size}: {usage}", flush=True)


if __name__ == "__main__":
    main()
