"""A model's calibration since it was trained: over time, and by level of risk."""

from collections.abc import Sequence

import plotly.graph_objects as go

from ...metrics import Estimate
from ...risk.drift import Period
from .theme import MUTED, PRIMARY, figure


def periods_figure(periods: Sequence[Period]) -> go.Figure:
    middles = [period.start + (period.end - period.start) / 2 for period in periods]
    observed = [period.observed for period in periods]
    predicted = go.Scatter(
        x=middles,
        y=[period.predicted for period in periods],
        name="Predicted",
        mode="lines",
        line={"color": MUTED, "dash": "dash"},
        hovertemplate="Predicted %{y}<extra></extra>",
    )
    return figure(
        [predicted, _observed(middles, observed)],
        260,
        yaxis={"title": "Patients who failed", "tickformat": ".0%", "rangemode": "tozero"},
    )


def risk_groups_figure(groups: Sequence[tuple[float, Estimate]]) -> go.Figure:
    """Draw each group's observed rate of failure against its mean risk."""
    risks, observed = zip(*groups, strict=True)
    top = min(max(*risks, *(rate.high for rate in observed)) + 0.05, 1)
    line = {"color": MUTED, "dash": "dash"}
    ideal = go.Scatter(x=[0, top], y=[0, top], name="Ideal", mode="lines", line=line, hoverinfo="skip")
    axis = {"range": [0, top], "tickformat": ".0%"}
    titles = {"xaxis": {"title": "Predicted risk", **axis}, "yaxis": {"title": "Patients who failed", **axis}}
    return figure([ideal, _observed(risks, observed)], 320, **titles)


def _observed(places: Sequence[object], observed: Sequence[Estimate]) -> go.Scatter:
    return go.Scatter(
        x=list(places),
        y=[rate.value for rate in observed],
        error_y={
            "array": [rate.high - rate.value for rate in observed],
            "arrayminus": [rate.value - rate.low for rate in observed],
            "thickness": 1,
            "width": 0,
        },
        customdata=[(rate.low, rate.high, rate.n) for rate in observed],
        name="Failed",
        mode="markers",
        marker={"color": PRIMARY, "size": 8},
        hovertemplate="Failed %{y} (%{customdata[0]:.0%} to %{customdata[1]:.0%}), n = %{customdata[2]}<extra></extra>",
    )
