"""One patient's course: risk, ventilator settings and vital signs over time, and when failure would come."""

from datetime import timedelta
from itertools import groupby
from typing import Any

import plotly.graph_objects as go

from ..records.vocabulary import MEASURES
from ..risk.bedside import Assessment
from ..risk.model import RiskModel
from ..risk.patient import STEP_HOURS, PatientView
from ..times import local_times, to_local
from .theme import GRID, MUTED, PRIMARY, SERIES, band, figure

_PANELS = (
    ("fio2_set",),
    ("peep_set", "pressure_support_set"),
    ("tidal_volume_obs",),
    ("respiratory_rate",),
    ("spo2",),
    ("heart_rate", "map"),
)
_TIME_AXIS = {"type": "date", "tickformat": "%H:%M<br>%e %b", "hoverformat": "%e %b, %H:%M", "showgrid": False}


def risk_over_time(view: PatientView, model: RiskModel | None, timezone: str) -> go.Figure:
    """Grey stretches have no number; hovering says why."""
    traces: list[Any] = []
    shapes = []
    half_step = timedelta(hours=STEP_HOURS / 2)
    for withheld, group in groupby(view.trend, key=lambda patient: patient.withheld is not None):
        run = list(group)
        times = [to_local(patient.time, timezone) for patient in run]
        if withheld:
            span = {"x0": times[0] - half_step, "x1": times[-1] + half_step, "y0": 0, "y1": 1, "yref": "paper"}
            label = {"text": run[-1].status * (len(run) > 5), "font": {"color": MUTED, "size": 12}}
            shapes.append(
                {"type": "rect", "fillcolor": GRID, "line_width": 0, "layer": "below", "label": label, **span}
            )
            why = {"text": [patient.withheld for patient in run], "hovertemplate": "%{text}<extra></extra>"}
            traces.append(go.Scatter(x=times, y=[0] * len(run), mode="markers", marker_opacity=0, **why))
        else:
            traces += _numbered(run, times)
    if model:
        usual = {"y0": model.failure_rate.value, "y1": model.failure_rate.value, "x0": 0, "x1": 1, "xref": "paper"}
        label = {"text": "Usual here", "textposition": "start", "font": {"color": MUTED, "size": 12}}
        shapes.append({"type": "line", "line": {"color": MUTED, "dash": "dot", "width": 1}, "label": label, **usual})
    highest = max([0.4, *(patient.high or 0 for patient in view.trend)])
    axis = {"tickformat": ".0%", "range": [0, highest * 1.05]} if model else {"title": "Published score"}
    return figure(traces, 260, shapes=shapes, showlegend=False, hovermode="x", xaxis=_TIME_AXIS, yaxis=axis, margin_t=8)


def _numbered(run: list[Assessment], times: list[Any]) -> list[go.Scatter]:
    is_risk = run[0].risk is not None
    line = go.Scatter(
        x=times,
        y=[patient.number for patient in run],
        mode="lines+markers",
        line_color=PRIMARY,
        marker_size=5,
        hovertemplate=f"%{{y:{'.0%' if is_risk else '+.2f'}}}<extra></extra>",
    )
    return [band(times, [p.low for p in run], [p.high for p in run]), line] if is_risk else [line]


def time_to_failure(patient: Assessment, model: RiskModel) -> go.Figure:
    days = [hours / 24 for hours in model.failure_hours]
    low, risk, high = (model.failure_curve(value or 0) for value in (patient.low, patient.risk, patient.high))
    hover = "%{y:.0%} by day %{x:.1f}"
    usual = model.failure_curve(model.failure_rate.value)
    traces = [
        band(days, low, high),
        go.Scatter(x=days, y=risk, name="This patient", line_color=PRIMARY, hovertemplate=hover),
        go.Scatter(x=days, y=usual, name="Usual here", line={"color": MUTED, "dash": "dot"}, hovertemplate=hover),
    ]
    return figure(
        traces,
        260,
        hovermode="x",
        xaxis={"title": "Days after extubation", "showgrid": False},
        yaxis={"tickformat": ".0%", "rangemode": "tozero"},
    )


def charted_course(view: PatientView, timezone: str) -> go.Figure:
    """Ventilator settings on the top row and vital signs below, all on one time axis."""
    charted = view.charted.assign(time=local_times(view.charted["time"], timezone))
    end = to_local(view.now.time, timezone)
    start = charted["time"].min() if len(charted) else end - timedelta(hours=1)
    traces, titles = [], []
    axes: dict[str, Any] = {}
    for index, names in enumerate(_PANELS):
        number, (row, column) = str(index + 1).removeprefix("1"), divmod(index, 3)
        left, top = column * 0.35, 0.94 - row * 0.55
        shared = {"range": [start, end], "nticks": 5, "tickangle": 0, **({"matches": "x"} if index else {})}
        axes[f"xaxis{number}"] = {**_TIME_AXIS, **shared, "domain": [left, left + 0.3], "anchor": f"y{number}"}
        axes[f"yaxis{number}"] = {"domain": [max(top - 0.35, 0), top], "anchor": f"x{number}", "nticks": 5}
        axes[f"yaxis{number}"]["rangemode"] = "tozero" if row == 0 else "normal"
        labels = []
        for name, colour in zip(names, SERIES, strict=False):
            measure, rows = MEASURES[name], charted[charted["name"] == name]
            labels.append(f"<span style='color:{colour}'>{measure.label}, {measure.unit}</span>")
            traces.append(
                go.Scatter(
                    x=rows["time"],
                    y=rows["value"] * measure.scale,
                    name=measure.label,
                    mode="lines+markers",
                    marker_size=3,
                    line={"color": colour, "width": 1.5, "shape": "hv" if name.endswith("_set") else "linear"},
                    xaxis=f"x{number}",
                    yaxis=f"y{number}",
                )
            )
        text = " · ".join(labels) + ("" if charted["name"].isin(names).any() else " (not charted)")
        place = {"x": left, "y": top, "xref": "paper", "yref": "paper", "xanchor": "left", "yanchor": "bottom"}
        titles.append({"text": text, "showarrow": False, **place})
    return figure(traces, 420, annotations=titles, showlegend=False, hovermode="x", margin_t=8, **axes)
