"""Charts as SVG, drawn by Matplotlib."""

import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cvlesson.render.blocks import Chart
from cvlesson.render.formatting import printable

INK, ACCENT, FAINT = "#33404d", "#1f6feb", "#c5ccd4"
MOST_LABELS, LONGEST_LABEL = 60, 28
WIDTH = 4.4  # inches: the text stays legible on a phone
_STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",  # the browser draws the text, so any script shows
    "svg.hashsalt": "cvlesson",  # the same chart gives the same bytes
    "text.parse_math": False,  # a class may be called $x$
    "axes.spines.top": False,
    "axes.spines.right": False,
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "text.color", "xtick.color", "ytick.color"), INK),
}


def svg(chart: Chart) -> bytes:
    """With no background, so that it suits a light page and, inverted, a dark one."""
    return _drawn(chart, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def png(chart: Chart) -> bytes:
    return _drawn(chart, format="png", dpi=120)


def _drawn(chart: Chart, **options: Any) -> bytes:
    draw = {"log-curve": _log_curve, "band": _band, "histogram": _histogram}.get(chart.kind, _intervals)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")
        height = 0.7 + 0.21 * min(len(chart.labels), MOST_LABELS) if chart.kind == "intervals" else 2.6
        figure = Figure((WIDTH, height), layout="constrained")
        draw(figure.add_subplot(xlabel=chart.across, ylabel=chart.axis), chart)
        buffer = io.BytesIO()
        figure.savefig(buffer, **options)
    return buffer.getvalue()


def _ticks(chart: Chart) -> tuple[range, list[str]]:
    places = range(0, len(chart.labels), -(-len(chart.labels) // MOST_LABELS))
    labels = [printable(chart.labels[place]) for place in places]
    half = LONGEST_LABEL // 2
    return places, [text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[-half:]}" for text in labels]


def _intervals(axes: Axes, chart: Chart) -> None:
    """A row for each label, with its value as a dot. A marked dot is filled."""
    values, lows, highs = np.array(chart.values).T
    rows, marked = range(len(values)), list(chart.marked)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.hlines(rows, lows, highs, color=ACCENT)
    axes.plot(values, rows, "o", color=ACCENT, markerfacecolor="white", markersize=5)
    axes.plot(values[marked], marked, "o", color=ACCENT, markersize=5)
    axes.set_yticks(*_ticks(chart))
    axes.set(xlabel=chart.axis, ylabel="", ylim=(len(values) - 0.4, -0.6))
    axes.grid(axis="y", color=FAINT, linewidth=0.4)
    axes.locator_params(axis="x", nbins=5)


def _log_curve(axes: Axes, chart: Chart) -> None:
    axes.semilogy(range(1, len(chart.values) + 1), np.maximum(chart.values, 1e-12), color=ACCENT)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.set_xlabel("component")


def _band(axes: Axes, chart: Chart) -> None:
    values, lows, highs = np.array(chart.values).T
    axes.fill_between(chart.positions, lows, highs, color=ACCENT, alpha=0.18, linewidth=0)
    axes.semilogx(chart.positions, values, "o-", color=ACCENT, markersize=4)
    axes.set_xticks(chart.positions, [f"{position:,.0f}" for position in chart.positions])
    axes.minorticks_off()
    axes.grid(axis="y", color=FAINT, linewidth=0.4)


def _histogram(axes: Axes, chart: Chart) -> None:
    edges = chart.positions or range(len(chart.values) + 1)
    axes.stairs(chart.values, edges, fill=True, color=ACCENT)
    for first_above in chart.marked:
        axes.axvline(edges[first_above], color=INK, linestyle="--", linewidth=1)
