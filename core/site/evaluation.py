"""Fitting every risk model to a site's training patients, and judging it on the test patients."""

import os
from pathlib import Path

import pandas as pd

from ..cohort.criteria import Criteria
from ..cohort.dataset import Dataset
from ..cohort.selection import label
from ..results.disclosure.evaluation import why_no_figures
from ..results.evaluation.external import ExternalComparison, beside
from ..risk.evaluation.store import Evaluation
from ..risk.sweeps import Sweeps
from ..storage.jobs import Job, OnStep, quietly
from ..storage.processes import start_worker
from .site import Site


def run_evaluation(site: Site, evaluation: Evaluation, on_step: OnStep) -> None:
    """Work out what the evaluation lacks, or wait for the job that is doing so, and count the use of the test set."""
    label(evaluation.dataset.stays, evaluation.criteria)  # A misspelt place is refused before it counts as a test.
    site.saved_criteria.record_test(evaluation.criteria)
    with evaluation_job(site, evaluation).running(on_step) as report:
        evaluation.run(report)


def beside_lead(risks: pd.Series, evaluation: Evaluation, *, shareable: bool = False) -> ExternalComparison | None:
    """Judge `risks` beside the lead model of a finished evaluation, unless the cohort is too small to judge any."""
    results = evaluation.results(shareable=shareable)
    return None if why_no_figures(results) else beside(risks, evaluation.predictions(), results, str(results.lead))


def evaluation_job(site: Site, evaluation: Evaluation) -> Job:
    """Give the job that runs this evaluation."""
    return site.job(f"evaluate-{evaluation.key}")


def evaluation_arguments(site: Site, evaluation: Evaluation) -> list[str]:
    """Give the options that point a background command at this build and these criteria."""
    criteria, build = site.saved_criteria.file(evaluation.criteria), evaluation.dataset.folder.name
    return [*site.arguments(), f"--criteria={criteria}", f"--build={build}"]


def start_evaluating(site: Site, evaluation: Evaluation) -> None:
    """Run `offvent evaluate` in the background."""
    evaluation_job(site, evaluation).start(["evaluate", *evaluation_arguments(site, evaluation)])


def follow_sweep_requests(site: Site, build: str) -> None:
    """Work out the sweeps that the dashboard asks for on the build of this name, as the site's job "sweep"."""
    _give_way(5)  # The dashboard's sliders come first.
    with site.job("sweep").running(quietly, build) as report:
        Sweeps(site.build_named(build)).follow_requests(report)


def run_sweeps(build: Path, criteria: Criteria, parent: int) -> None:
    """Work out the sweeps of the build in this folder, as a child process that ends with the process `parent`."""
    start_worker(parent)
    _give_way(10)  # The parent's own work can keep both cores busy, but not all the time.
    Sweeps(Dataset.open(build)).run(criteria, workers=1)


def _give_way(niceness: int) -> None:
    if hasattr(os, "nice"):
        os.nice(niceness)
