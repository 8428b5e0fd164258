"""Checking a file of cases against the guidelines."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import UserError
from .options import EXISTING_FILE, FILE, encoding_option
from .progress import show_progress

if TYPE_CHECKING:
    from ..guidelines.case import Case
    from ..guidelines.engine import Ruling
    from ..notes.readers import ReaderSettings

__all__ = ["audit"]


@click.command()
@click.argument("cases", type=EXISTING_FILE)
@click.option("--out", type=FILE, help="JSON lines: a verdict for each valid case. [default: standard output]")
@click.option("--url", help="Also ask the LLM on this OpenAI-compatible server. Its key is $OFFVENT_API_KEY.")
@click.option("--local", is_flag=True, help="Also ask an LLM on this machine.")
@click.option("--model", help="The LLM's name, or with --local its folder.")
@click.option("--concurrency", type=click.IntRange(1, 256), default=8, show_default=True, help="Requests in flight.")
@encoding_option
def audit(cases: Path, out: Path | None, encoding: str | None, **options: Any) -> int:
    """Check each case in CASES (JSON lines) against the guidelines on NIV and HFNC.

    An invalid line is named and skipped, and the command then exits with 2.
    """
    from ..guidelines import engine
    from ..guidelines.case import Case
    from ..guidelines.case_files import read_cases
    from ..workspace import write_text

    if out and out.exists() and out.samefile(cases):
        raise UserError("--out is the file of cases itself: give another name.")
    settings, read = _language_model(**options), list(read_cases(cases, encoding))
    valid = [case for case in read if isinstance(case, Case)]
    for problem in read:
        if isinstance(problem, UserError):
            click.echo(f"offvent: {problem}", err=True)
    rulings = [engine.audit(case) for case in valid]
    lines = [{"id": case.id} | ruling.as_fields() for case, ruling in zip(valid, rulings, strict=True)]
    try:
        if settings and valid:
            _add_opinions(settings, valid, rulings, lines)
    finally:
        # A server that goes down takes neither the rules' verdicts nor its finished opinions with it.
        text = "".join(f"{json.dumps(line)}\n" for line in lines)
        if out:
            write_text(out, text)
        else:
            click.echo(text, nl=False)
    return 0 if len(valid) == len(read) else 2


def _language_model(url: str | None, local: bool, model: str | None, concurrency: int) -> "ReaderSettings | None":
    if url is not None and local:
        raise UserError("Give --url or --local, not both.")
    if url is None and not local:
        if model:
            raise UserError("--model needs --url or --local.")
        return None
    from ..notes.readers import ReaderSettings

    return ReaderSettings(reader="local" if local else "endpoint", url=url, model=model, concurrency=concurrency)


def _add_opinions(
    settings: "ReaderSettings", cases: "list[Case]", rulings: "list[Ruling]", lines: list[dict[str, Any]]
) -> None:
    from ..guidelines.chart import Chart
    from ..guidelines.opinion import Opinion, ask_opinions

    for line in lines:
        line["llm"] = {"status": "failed", "problem": "The run stopped before this case was answered."}
    with show_progress() as on_step:
        for done, (index, opinion) in enumerate(ask_opinions(settings, enumerate(map(Chart.of, cases))), 1):
            if isinstance(opinion, Opinion):
                lines[index]["llm"] = opinion.model_dump() | {
                    "agrees_with_rules": opinion.verdict == rulings[index].verdict,
                    "contraindicated_by": rulings[index].ruled_out_by(opinion.preferred),
                }
            else:
                lines[index]["llm"]["problem"] = opinion.problem
            on_step("Asking the LLM", done, len(cases))
    if problems := [line["llm"]["problem"] for line in lines if line["llm"]["status"] == "failed"]:
        message = f"The LLM failed on {len(problems):,} of {len(lines):,} cases, marked so. The first: {problems[0]}"
        if len(problems) == len(lines):
            raise UserError(message)
        click.echo(message, err=True)
