"""Working out all of a site's results, and writing them as a report."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..access.log import AccessLog
from ..annotation.library import Library
from ..annotation.projects import Projects
from ..cohort.criteria import Criteria
from ..cohort.dataset import Dataset
from ..results.evaluation.external import ExternalComparison
from ..results.evaluation.reader_tables import readers_table
from ..results.figures.performance import curve_charts
from ..results.figures.support_evidence import evidence_charts
from ..results.guideline_audit import audit_sections
from ..results.note_readers import reader_sections
from ..results.prospective import prospective_parts
from ..results.report.contents import Part, evaluation_parts
from ..results.report.document import report_files, results_to_save
from ..results.report.support import Support, evidence_sections
from ..risk.evaluation.results import Results
from ..risk.evaluation.store import Evaluation
from ..risk.sweeps import Sweeps
from ..storage.jobs import Job, OnStep, quietly
from ..storage.processes import ignoring_interrupts
from ..storage.workspace import digest
from ..support.cohort import support_cohort
from ..support.criteria import SupportCriteria
from ..support.store import stored_model, train
from ..support.validation import Validation, stored_validations
from .audits import audit_job, audit_store, cohort_audit
from .evaluation import beside_lead, evaluation_arguments, run_evaluation, run_sweeps
from .outputs import Output
from .predictions import matched_predictions
from .reader_comparisons import stored_comparisons
from .reader_scores import scored_projects
from .site import Site
from .support import ensure_support_model


def make_report(
    site: Site,
    criteria: Criteria,
    choices: SupportCriteria | None,
    output: Output,
    on_step: OnStep = quietly,
    *,
    risks: pd.Series | None = None,
    build: str | None = None,
) -> tuple[Evaluation, ExternalComparison | None]:
    """Work out whichever results are not stored yet, and write the report with its tables.

    Args:
        site: The site to report on.
        criteria: The cohort for the risk models.
        choices: The cohort in which to compare NIV with HFNC, or None to leave that out.
        output: The folder to write in, the kind of report and the formats.
        on_step: Told of the progress.
        risks: Another model's risks (0 to 1) by hospitalization id, to judge beside ours.
        build: The name of a build to report on, in place of the export as it is now.

    Returns:
        The finished evaluation, and how `risks` compare with its lead model.
    """
    output.check()
    exact = output.exact
    with report_job(site, output.folder).running(on_step) as report:
        dataset = site.dataset(report, build=build)
        if not exact:
            site.saved_criteria.record_shared(dataset.stays, criteria)
        output.folder.mkdir(parents=True, exist_ok=True)
        evaluation = Evaluation(dataset, criteria)
        with _sweeping(evaluation, report):
            run_evaluation(site, evaluation, report)
            other = None if risks is None else beside_lead(risks, evaluation, shareable=not exact)
            support = _support(site, dataset, choices, exact, report) if choices else None
        report("Writing the report", 0, 0)
        others = [*_comparisons(evaluation, other, exact), *(_reader_parts(site) if exact else ())]
        prospective = matched_predictions(site, dataset)
        if len(prospective.extubations):
            others += prospective_parts(prospective, dataset.manifest.timezone, shareable=not exact).values()
        tried, silent = site.saved_criteria.tested(), site.silent_mode.is_on
        files = report_files(evaluation, tried, support, others, exact=exact, formats=output.formats, silent=silent)
        output.write(site, files)
    return evaluation, other


def report_job(site: Site, out: Path) -> Job:
    """Give the job that writes a report to the folder `out`."""
    return site.job(f"report-{digest(str(out))}")


def stored_report(site: Site, evaluation: Evaluation, *, exact: bool = False) -> Path:
    """Give the folder of the dashboard's report. New criteria tried, a review or a validation calls for another.

    So does a new label or a new reader's answers, for the `exact` report.
    """
    model = stored_model(site.folder, evaluation.dataset, SupportCriteria())
    exports = [one.fingerprint for one in stored_validations(model)] if model else []
    reviews = (audit_store(site).revision(), evaluation.dataset.reviews.revision)
    key = digest(site.saved_criteria.tested(), reviews, exports, stored_comparisons(evaluation), site.silent_mode.is_on)
    if not exact:
        return evaluation.folder / f"report-{key}"
    labels = [*Projects(site.folder).folder.glob("*.sqlite"), *Library.of(site.folder).folder.glob("answers/*/*~*")]
    return evaluation.folder / f"EXACT-report-{digest(key, sorted(path.stat().st_mtime_ns for path in labels))}"


def start_report(site: Site, evaluation: Evaluation, exact: bool = False, by: str = "the dashboard") -> None:
    """Run `offvent report` in the background, into `stored_report`, for the person `by`."""
    site.saved_criteria.record_test(evaluation.criteria)
    out = stored_report(site, evaluation, exact=exact)
    options = [f"--out={out}", f"--by={by}", *["--exact"] * exact]
    report_job(site, out).start(["report", *evaluation_arguments(site, evaluation), *options])


def shareable_results(site: Site, evaluation: Evaluation) -> Results:
    """Give an evaluation's results as the shareable report has them, for a file that is about to be made."""
    site.saved_criteria.record_shared(evaluation.dataset.stays, evaluation.criteria)
    return results_to_save(evaluation)


def save_evaluation(site: Site, evaluation: Evaluation, output: Output, risks: pd.Series | None = None) -> int:
    """Save the tables and figures of a finished evaluation, and say how many files that made.

    `risks` are another model's, to judge beside ours.
    """
    dataset, exact = evaluation.dataset, output.exact
    parts = evaluation_parts(dataset, evaluation.results() if exact else shareable_results(site, evaluation)).values()
    other = None if risks is None else beside_lead(risks, evaluation, shareable=not exact)
    return output.save(site, [*parts, *_comparisons(evaluation, other, exact)], dataset.simulated)


def save_support(site: Site, dataset: Dataset, choices: SupportCriteria, output: Output, on_step: OnStep) -> int:
    """Save the tables and figures of the evidence on respiratory support, and say how many files that made."""
    parts = replace(_support(site, dataset, choices, output.exact, on_step), audit={}).parts()
    return output.save(site, parts.values(), dataset.simulated)


def save_support_validation(
    site: Site, found: Validation, choices: SupportCriteria, output: Output, simulated: bool
) -> int:
    """Save the tables and figures of the support model on a second export, and say how many files that made."""
    sections = evidence_sections(found.evidence, choices.outcome_label, [], output.exact)
    charts = evidence_charts(found.evidence, sections)
    parts = [Part(name, section, [charts[name]] if name in charts else []) for name, section in sections.items()]
    return output.save(site, parts, simulated)


def _comparisons(evaluation: Evaluation, other: ExternalComparison | None, exact: bool) -> list[Part]:
    parts = [
        Part(f"reader_comparison_{place}", readers_table(found, shareable=not exact))
        for place, found in enumerate(stored_comparisons(evaluation)[::-1], 1)
    ]
    if other:
        # Its patients are some of the test patients, so its curves could be subtracted from theirs.
        parts.append(Part("another_model", other.section, list(curve_charts(other.models).values()) if exact else ()))
    return parts


def _reader_parts(site: Site) -> list[Part]:
    found = reader_sections(scored_projects(site), AccessLog(site.workspace).names())
    return [Part(name, section) for name, section in found.items()]


@contextmanager
def _sweeping(evaluation: Evaluation, on_step: OnStep) -> Iterator[None]:
    """The sweeps take any idle core while the context lasts, and whatever is left of them is done at its end."""
    sweeps, criteria = Sweeps(evaluation.dataset), evaluation.criteria
    done, total = sweeps.progress(criteria)
    arguments = (evaluation.dataset.folder, criteria, os.getpid())
    second = multiprocessing.get_context("spawn").Process(target=run_sweeps, args=arguments)
    if evaluation.lacking() and done < total and evaluation.cohort.can_learn_from(evaluation.cohort.train):
        with ignoring_interrupts():
            second.start()
    try:
        yield
    finally:
        if second.is_alive():
            second.terminate()
            second.join()
    sweeps.run(criteria, on_step)


def _support(site: Site, dataset: Dataset, choices: SupportCriteria, exact: bool, on_step: OnStep) -> Support:
    on_step("Finding the patients for the comparison of support", 0, 0)
    cohort = support_cohort(dataset, choices)
    model = None if cohort.too_few else ensure_support_model(site, dataset, choices, on_step, cohort=cohort)
    if model and not (model.card.is_of(dataset) and model.card.flow == cohort.flow):
        # A report is of this export alone, but the site's model changes only when someone retrains it.
        with site.job(f"report-support-{choices.key}").running(on_step) as report:
            model = stored_model(dataset.folder, dataset, choices) or train(dataset.folder, dataset, cohort, report)
    exports = [one.evidence for one in stored_validations(model)] if model else []
    found = Support(cohort, model.evidence if model else None, exports, {}, exact)
    if choices != choices.audited:
        return found
    audit = cohort_audit(site, dataset, choices, model)
    with audit_job(site, audit, llm=False).running(on_step) as report:
        audit.rule(report)
    audited = audit_sections(
        audit.table(),
        audit.store.reviews.table(),
        choices.outcome_label,
        model=choices.method_label.name,
        shareable=not exact,
    )
    return replace(found, audit=audited)
