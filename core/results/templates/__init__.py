"""HTML from templates. Every value is escaped, so users' and models' text stays text."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...resources import ROOT
from ...times import format_hours, format_recent, format_time, format_window


def format_percent(share: float) -> str:
    """Whole percentages, but never a certainty that was only rounded into one."""
    if 0 < share < 0.01:
        return "<1%"
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader([*ROOT.glob("components/*/templates"), *ROOT.glob("core/results/**/templates")]),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": format_percent,
        "hours": format_hours,
        "window": format_window,
        "time": format_time,
        "recent": format_recent,
        "count": "{:,}".format,
    }
    return environment


def template_compilers() -> list[Callable[[], object]]:
    """Give a function for each template that compiles it, so that its first use need not."""
    return [partial(_environment().get_template, name) for name in _environment().list_templates(["html"])]


def render(template: str, /, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(values)
