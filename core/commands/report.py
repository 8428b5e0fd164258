"""`offvent report`."""

import multiprocessing
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .evaluate import complete, evaluation_arguments
from .options import FOLDER, build_option, chosen_criteria, chosen_site, criteria_options, site_options
from .progress import show_progress
from .site import say_cohort, warn_about

if TYPE_CHECKING:
    from ..cohort.criteria import Criteria
    from ..jobs import Job, OnStep
    from ..risk.evaluation.store import Evaluation
    from ..site import Site

__all__ = ["report"]


@click.command()
@click.option("--out", type=FOLDER, required=True, help="The folder to write in. An earlier report there is replaced.")
@site_options
@criteria_options
@build_option
def report(out: Path, build: str | None, **options: Any) -> None:
    """Write every result for DATA as report.html, with its tables as CSV. The default preset is paper.

    Those two may leave the hospital. Beside them is predictions.csv, which has a row per patient and must not.
    """
    from ..cohort.criteria import PRESETS
    from ..report.document import HTML, PREDICTIONS, TABLES, report_files
    from ..report.folder import earlier_files, write_report
    from ..risk.evaluation.model_tables import headline
    from ..risk.evaluation.store import Evaluation
    from ..workspace import full_path

    criteria, site, out = chosen_criteria(PRESETS["paper"], options), chosen_site(options), full_path(out)
    earlier_files(out)
    with show_progress() as shown, report_job(site, out).running(shown) as on_step:
        dataset = site.build_named(build) if build else site.dataset(on_step)
        out.mkdir(parents=True, exist_ok=True)
        evaluation = Evaluation(dataset, criteria)
        _work_out(site, evaluation, on_step)
        on_step("Writing the report", 0, 0)
        write_report(report_files(evaluation, site.saved_criteria.tested()), out)
    warn_about(dataset)
    results = evaluation.results()
    click.echo(say_cohort(dataset, criteria))
    click.echo(results.why_not or headline(results))
    click.echo(f"Wrote {out / HTML} and the tables in {out / TABLES}. They hold no patient rows and no small counts.")
    click.echo(f"PATIENT-LEVEL, not to leave the hospital: {out / PREDICTIONS}")


def report_job(site: "Site", out: Path) -> "Job":
    from ..workspace import digest

    return site.job(f"report-{digest(str(out))}")


def stored_report(site: "Site", evaluation: "Evaluation") -> Path:
    """Where the dashboard's report is. It says how many criteria were tried, so one more calls for a new one."""
    return evaluation.folder / f"report-{site.saved_criteria.tested()}"


def start_report(site: "Site", evaluation: "Evaluation") -> None:
    site.saved_criteria.record_test(evaluation.criteria)
    out = stored_report(site, evaluation)
    report_job(site, out).start(["report", *evaluation_arguments(site, evaluation), f"--out={out}"])


def _work_out(site: "Site", evaluation: "Evaluation", on_step: "OnStep") -> None:
    """The sweeps start on a second core while the models are fitted, and whatever is left of them ends here."""
    from ..risk.exploration import Sweeps

    sweeps, criteria = Sweeps(evaluation.dataset), evaluation.criteria
    done, total = sweeps.progress(criteria)
    second = multiprocessing.get_context("spawn").Process(target=_sweep, args=(evaluation.dataset.folder, criteria))
    if evaluation.lacking() and done < total and evaluation.cohort.can_learn_from(evaluation.cohort.train):
        second.start()
    try:
        complete(site, evaluation, on_step)
    finally:
        if second.is_alive():
            second.terminate()
            second.join()
    sweeps.run(criteria, on_step)


def _sweep(build: Path, criteria: "Criteria") -> None:
    from ..cohort.dataset import Dataset
    from ..risk.exploration import Sweeps

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command ends this process, with no second traceback.
    Sweeps(Dataset.open(build)).run(criteria)
