"""Commands about the model of respiratory support: its evidence, its advice, and its test on a second export."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import UserError
from .options import FILE, Command, build_option, chosen_site, method_option, site_options
from .progress import show_progress
from .results import chosen_results, results_options, say_saved
from .site import by_option, kind_of, warn, warn_about

if TYPE_CHECKING:
    from ..cohort.dataset import Dataset
    from ..site.site import Site
    from ..support.cohort import SupportCohort
    from ..support.criteria import SupportCriteria

__all__ = ["support", "validate_support"]

COMPARISONS = click.Choice(["modes", "oxygen"])
OUTCOMES = click.Choice(["imv-or-death", "imv", "death-or-hospice", "ventilator-free-days"])


def support_options(command: Command) -> Command:
    for option in reversed(
        [
            click.option(
                "--setting",
                type=click.Choice(["first", "after-extubation"]),
                help="The stay's first NIV or HFNC, or support straight after extubation. [default: first]",
            ),
            click.option(
                "--comparison",
                type=COMPARISONS,
                help="NIV against HFNC, or either against ordinary oxygen after extubation. [default: modes]",
            ),
            click.option(
                "--outcome",
                type=OUTCOMES,
                help="What the support is judged by. [default: imv-or-death]",
            ),
            click.option("--window-hours", type=float, help="How long after its start that counts. [default: 168]"),
            click.option(
                "--risk-share", type=float, help="Keep this share, those likeliest to be intubated. [default: 1]"
            ),
            method_option,
            click.option("--tune", is_flag=True, help="Search for the model's settings, which takes far longer."),
        ]
    ):
        command = option(command)
    return command


def chosen_support_criteria(options: Mapping[str, Any]) -> "SupportCriteria":
    from ..support.criteria import SupportCriteria

    given = {name: options[name] for name in SupportCriteria.model_fields if options.get(name) is not None}
    return SupportCriteria.checked(given)


@click.command()
@click.option("--out", type=FILE, help="A .csv or .parquet file of advice, for present and past patients.")
@click.option("--retrain", is_flag=True, help="Train on this export, even if the site has a model.")
@results_options
@support_options
@site_options
@build_option
@by_option
def support(out: Path | None, retrain: bool, build: str | None, **options: Any) -> None:
    """Compare NIV with high-flow oxygen in DATA: train the model if the site has none, and test it on unseen patients.

    With --comparison oxygen it compares either with ordinary oxygen after extubation.
    A later export is scored by the stored model, until you ask to retrain.
    """
    from ..io.writer import check_table_path, write_table
    from ..results.support.verdict import format_methods
    from ..results.support.wording import format_evidence
    from ..site.support import run_support
    from ..times import format_time

    choices, site = chosen_support_criteria(options), chosen_site(options)
    output = chosen_results(options)
    if out:
        from ..site.audits import advice_table

        check_table_path(out)
    started = datetime.now(UTC).replace(tzinfo=None)
    with show_progress() as on_step:
        dataset, cohort, model = run_support(site, choices, on_step, retrain=retrain, build=build, by=options["by"])
        table = advice_table(site, dataset, choices, model) if out else None
    warn_about(dataset)
    click.echo("\n".join(_about(dataset, cohort)))
    if model:
        ended = format_time(model.card.data_end, site.settings.timezone)
        click.echo(choices.method_label.statement)
        click.echo(f"The model learnt from data up to {ended}. {format_evidence(model)}")
        if retrain and model.card.trained < started:
            click.echo("No version was added: the training data are unchanged, and give the same model again.")
        for name, change in format_methods(model.card.by_method, choices.scale).items():
            click.echo(f"  {name}: {change}")
        warn(model.card.review_caution(dataset))
    else:
        click.echo(cohort.too_few)
    if out and table is not None:
        write_table(table, out)
        click.echo(f"Wrote {out}: {(table['when'] == 'now').sum():,} patients now, {len(table):,} in all.")
    if output:
        from ..site.report import save_support

        with show_progress() as on_step:
            saved = save_support(site, dataset, choices, output, on_step)
        say_saved(output, saved)


def _about(dataset: "Dataset", cohort: "SupportCohort") -> list[str]:
    from ..support.cohort import about_absent
    from ..support.criteria import EXTENSION

    flow = cohort.flow
    return [
        f"{cohort.choices.cohort_title}. {flow.started:,} {kind_of(dataset)} stays {cohort.choices.entry}.",
        *[EXTENSION] * cohort.choices.is_extension,
        *(f"{step.stays:>7,}  {step.text}" for step in flow.exclusions if step.stays),
        f"{flow.included:>7,}  Included: {flow.format_arms(cohort.choices)}",
        *about_absent(cohort.absent),
    ]


@click.command()
@click.option("--on", required=True, metavar="SITE", help="A site of this workspace, or the folder of a second export.")
@results_options
@support_options
@site_options
@build_option
def validate_support(on: str, build: str | None, **options: Any) -> None:
    """Judge DATA's model of respiratory support on the patients of a second export.

    Patients whom the model learnt from are left out, so the second may be a later export of the same hospital.
    """
    from ..results.support.verdict import headline
    from ..site.support import validate_support_model

    choices, site = chosen_support_criteria(options), chosen_site(options)
    other, output = _other_site(site, on), chosen_results(options)
    with show_progress() as on_step:
        found = validate_support_model(site, other, choices, on_step, build=build)
    said = headline(found.evidence)
    click.echo(
        f"{choices.title}. {found.evidence.n:,} stays of {other.name}, leaving out {found.shared:,} already seen."
    )
    click.echo("\n".join([said.text, *said.findings.values()]))
    if output:
        from ..site.report import save_support_validation

        say_saved(output, save_support_validation(site, found, choices, output, other.dataset().simulated))


def _other_site(site: "Site", on: str) -> "Site":
    from ..site.site import Site

    known = {one.name: one for one in Site.all(site.workspace)}
    if on not in known and not Path(on).is_dir():
        raise UserError(f"--on must be an export's folder, or one of the sites: {', '.join(known)}.")
    return known.get(on) or Site.open(on, site.workspace)
