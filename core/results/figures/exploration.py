"""The cohort explorer's figures. Each is drawn from a table alone, so that of `table.safe()` is safe to export."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ...risk.sweeps import BOOSTING, GRID_MIN_IMV_HOURS, GRID_WINDOW_HOURS, LOGISTIC, MIN_IMV_HOURS, WINDOW_HOURS
from ..disclosure.small_counts import SMALL
from ..exploration.comparisons import RanksTable
from ..exploration.sweep_tables import MINIMUM, WINDOW
from ..tables import TOO_FEW, Table
from .theme import INK, LOWERS, MUTED, PRIMARY, RAISES, SERIES, band, figure, row_labels, translucent

MEASURES = ("AUROC", "F1, failures", "F1, successes", "Failure rate", "Patients")
GRID_MEASURES = ("AUROC", "Failure rate", "Patients")
_FORMATS = {"Failure rate": ".0%", "Patients": ",.0f"}
_TICKS = {MINIMUM: (1, 12, 24), WINDOW: (12, 168, 336)}
_FAMILY_LINES = {LOGISTIC: {"color": PRIMARY}, BOOSTING: {"color": SERIES[1], "dash": "4px,3px"}}
_RISING, _FALLING = {"color": RAISES, "symbol": "triangle-up"}, {"color": LOWERS, "symbol": "triangle-down"}
_GAP = 0.07
_PALE, _DEEP = "#f0f7f7", "#8cc8ce"


def sweep_figure(table: Table, varied: str, measures: Sequence[str] = MEASURES) -> go.Figure | None:
    """Draw a panel for each of the `measures` against the limit that is `varied`: MINIMUM or WINDOW."""
    if not _has(table, "Failure rate"):
        return None
    rows = pd.concat([table.numbers(), table.text().add_suffix(" text")], axis="columns")
    steps = MIN_IMV_HOURS if varied == MINIMUM else WINDOW_HOURS
    traces: list[Any] = []
    layout: dict[str, Any] = {}
    titles, width = [], (1 + _GAP) / len(measures)
    small_title = {"font": {"size": 12}} if len(measures) == 1 else {}
    for panel, measure in enumerate(measures):
        suffix, left = str(panel + 1) if panel else "", panel * width
        axes = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        of_model = measure not in _FORMATS
        for family, line in _FAMILY_LINES.items() if of_model else [(LOGISTIC, {"color": MUTED})]:
            series = rows[rows["Model"] == family]
            name = {"name": family, "legendgroup": family} if of_model else {"name": ""}
            traces += _line(series, varied, measure, line, axes, showlegend=measure == MEASURES[0], **name)
        layout[f"xaxis{suffix}"] = {
            "domain": [left, min(left + width - _GAP, 1)],
            "anchor": axes["yaxis"],
            "range": [0, steps[-1] * 1.04],
            "tickvals": _TICKS[varied],
            "tickangle": 0,
            "title": {"text": varied if panel == len(measures) // 2 else None, **small_title},
        }
        layout[f"yaxis{suffix}"] = {
            "anchor": axes["xaxis"],
            "tickformat": _FORMATS.get(measure, ".2f"),
            "rangemode": "normal" if of_model else "tozero",
            "nticks": 6,
        }
        titles.append(_heading(measure, left))
        if rows[measure].isna().all():
            titles.append(_heading(measure, left) | {"text": TOO_FEW, "y": 0.5, "font": {"color": MUTED}})
            layout[f"yaxis{suffix}"]["visible"] = False
    # A lone panel is narrow, so its legend takes two lines.
    margin = {"t": 60 if len(measures) > 1 else 96}
    return figure(traces, 250 + margin["t"], annotations=titles, legend={"y": 1.12}, margin=margin, **layout)


def grid_figure(table: Table, measure: str = "AUROC") -> go.Figure | None:
    """A heat map of one of GRID_MEASURES over both limits."""
    if not _has(table, measure):
        return None
    rows = table.numbers().assign(text=table.text()[measure], patients=table.text()["Patients"])
    rows["hover"] = measure + " " + rows["text"] + "<br>Patients: " + rows["patients"].str.replace("<", "&lt;")
    rows["label"] = pd.Series([row[measure].lead("<br>") for row in table.cell_texts()]).where(rows[measure].notna())
    values, labels, hover = (
        rows.pivot(index=MINIMUM, columns=WINDOW, values=name).reindex(
            index=GRID_MIN_IMV_HOURS, columns=GRID_WINDOW_HOURS
        )
        for name in (measure, "label", "hover")
    )
    heat = go.Heatmap(
        x=[str(hours) for hours in GRID_WINDOW_HOURS],
        y=[str(hours) for hours in GRID_MIN_IMV_HOURS],
        z=values.to_numpy().tolist(),
        text=labels.astype(object).fillna("").to_numpy().tolist(),
        texttemplate="%{text}",
        customdata=hover.astype(object).fillna("").to_numpy().tolist(),
        hovertemplate="%{y} h minimum, %{x} h window<br>%{customdata}<extra></extra>",
        hoverongaps=False,
        colorscale=[[0, _PALE], [1, _DEEP]],
        textfont={"color": INK, "size": 14},
        showscale=False,
        xgap=3,
        ygap=3,
    )
    xaxis, yaxis = ({"title": {"text": title}, "type": "category", "showgrid": False} for title in (WINDOW, MINIMUM))
    return figure([heat], 380, xaxis=xaxis, yaxis=yaxis, margin={"t": 8})


def literature_figure(table: Table) -> go.Figure | None:
    """Each study's own failure rate beside this site's under its preset."""
    if not _has(table, "Failure rate"):
        return None
    rows = table.numbers()
    rate = rows["Failure rate"]
    here = go.Scatter(
        x=rate.tolist(),
        y=rows["Study"].tolist(),
        name="This site, under the study's preset",
        mode="markers",
        marker={"color": PRIMARY, "size": 9},
        error_x={
            "array": (rows["Failure rate high"] - rate).tolist(),
            "arrayminus": (rate - rows["Failure rate low"]).tolist(),
            "width": 0,
        },
        customdata=table.text()["Failure rate"].tolist(),
        hovertemplate="%{customdata}<extra></extra>",
    )
    reported = go.Scatter(
        x=(rows["Study's failure rate (%)"] / 100).tolist(),
        y=rows["Study"].tolist(),
        name="As the study reported",
        mode="markers",
        marker={"color": SERIES[1], "size": 9, "symbol": "diamond"},
        hovertemplate="%{x:.0%}<extra></extra>",
    )
    xaxis = {"title": {"text": "Failure rate"}, "tickformat": ".0%", "rangemode": "tozero"}
    return figure([here, reported], 330, xaxis=xaxis, yaxis={"autorange": "reversed"})


def ranks_figure(table: Table) -> go.Figure | None:
    """Draw a line for each predictor of a `RanksTable`, from its rank in one cohort to its rank in the other."""
    if not (isinstance(table, RanksTable) and table.rows):
        return None
    rows, names = table.numbers(), list(table.cohorts)
    ranks = rows[[columns.rank for columns in table.cohorts.values()]]
    signs = rows[[columns.coefficient for columns in table.cohorts.values()]]
    heights = ranks.rank(method="first", na_option="bottom")
    labels, height = row_labels(rows["Predictor"], 22, width=17)
    traces = [
        go.Scatter(
            x=[0, 1],
            y=heights.loc[row].tolist(),
            text=[f"{label}  {_rank(ranks.iat[row, 0])} ", f" {_rank(ranks.iat[row, 1])}  {label}"],
            textposition=["middle left", "middle right"],
            mode="lines+markers+text",
            marker={"size": 10, "opacity": 1}
            | {part: [(_RISING if weight > 0 else _FALLING)[part] for weight in signs.loc[row]] for part in _RISING},
            line={"color": INK, "width": 2} if change else {"color": translucent(MUTED, 0.45), "width": 1},
            hoverinfo="skip",
            showlegend=False,
        )
        for row, (label, change) in enumerate(zip(labels, rows["Change"], strict=True))
    ]
    traces += [
        go.Scatter(x=[None], y=[None], mode="markers", marker=mark | {"size": 10}, name=name)
        for name, mark in (("Higher value, more failure", _RISING), ("Higher value, less failure", _FALLING))
    ]
    return figure(
        traces,
        80 + height,
        xaxis={"range": [-2, 3], "tickvals": [0, 1], "ticktext": names, "side": "top", "fixedrange": True},
        yaxis={"range": [len(rows) + 1, 0], "visible": False, "fixedrange": True},
        legend={"y": 0, "yanchor": "top", "x": 0.5, "xanchor": "center"},
    )


FIGURES: dict[str, Callable[[Table], go.Figure | None]] = {
    "ventilation": partial(sweep_figure, varied=MINIMUM),
    "window": partial(sweep_figure, varied=WINDOW),
    "grid": grid_figure,
    "literature": literature_figure,
    "ranks": ranks_figure,
}
"""What draws each of the explorer's tables, by the table's name."""


def _has(table: Table, measure: str) -> bool:
    """Whether any cohort is large enough to plot, and has this measure."""
    rows = table.numbers()
    return bool(table.rows) and bool((rows[measure].notna() & (rows["Patients"] >= SMALL)).any())


def _line(
    rows: pd.DataFrame, x: str, y: str, line: dict[str, str], axes: dict[str, str], **options: Any
) -> list[go.Scatter]:
    """A band is broken wherever a point has no figure."""
    known = rows[y].notna()
    runs = rows[known].groupby((~known).cumsum()[known]) if f"{y} low" in rows else []
    trace = go.Scatter(
        x=rows[x].tolist(),
        y=rows[y].tolist(),
        mode="lines+markers",
        line=line | {"width": 2},
        marker={"size": 5},
        customdata=rows[[f"{y} text", "Patients text"]].to_numpy().tolist(),
        hovertemplate="%{x} h: %{customdata[0]}<br>n = %{customdata[1]}<extra></extra>",
        **axes,
        **options,
    )
    group = options.get("legendgroup")
    return [
        *(band(run[x], run[f"{y} low"], run[f"{y} high"], line["color"], legendgroup=group, **axes) for _, run in runs),
        trace,
    ]


def _heading(text: str, left: float) -> dict[str, Any]:
    place = {"xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
    return {"text": f"<b>{text}</b>", "x": left, "y": 1.01, "showarrow": False, **place}


def _rank(rank: float) -> str:
    return "–" if pd.isna(rank) else f"<b>{rank:.0f}</b>"
