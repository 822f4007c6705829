"""Accuracy against cost, as SVG with no background, in inks that suit light and dark pages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from ptts.eval.findings import Findings, Point
from ptts.eval.metrics import frontier

_COSTS = {
    "generated_tokens": "Generated tokens for a problem",
    "sequential_tokens": "Latency in sequential tokens",
    "median_seconds": "Median latency in seconds",
    "gpu_seconds": "Modelled GPU seconds for a problem",
}
_INK = "#747c88"
_COLOURS = ("#2f7ff0", "#e0701a", "#17a06c", "#a668e0", "#e0508a", "#12a0b5", "#a88c14")
_MARKERS = "osD^vP"
_FRONTIER: dict[str, Any] = {"color": "#f2b705", "alpha": 0.3, "linewidth": 7}
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ptts",  # the same figures give the same file
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["Helvetica Neue", "Arial", "DejaVu Sans"],
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"], _INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], _INK),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left"], False),
    "axes.grid": True,
    "axes.labelpad": 8,
    "grid.alpha": 0.18,
    "ytick.major.size": 0,
}


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    baseline: bool = False


def series_of(findings: Findings) -> list[Series]:
    """Plain vote is drawn at a few sizes only: the best of all of them would be mostly luck."""
    sizes = {*findings.pass_at_k, *(row.n for row in findings.rows)}
    votes = {vote.n: vote for vote in findings.common_votes if vote.n in sizes}
    others: dict[str, list[Point]] = {}
    for row in sorted(findings.rows, key=lambda row: row.n):
        if (point := row.common) is None:
            continue
        if row.is_plain_vote:
            votes[row.n] = point
        elif all(point.costs != other.costs for other in others.setdefault(row.strategy, [])):
            others[row.strategy].append(point)
    plain = Series("plain vote", list(votes.values()), baseline=True)
    return [plain, *(Series(name, points) for name, points in others.items())]


def accuracy_against_cost(series: Sequence[Series], note: str) -> str:
    """A panel for each cost that the points have. `note` says where the figures came from."""
    points = [point for one in series for point in one.points]
    costs = [cost for cost in _COSTS if any(point.costs.get(cost) for point in points)]
    styles = _styles(series)
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(11, 4.9), layout="constrained")
        [panels] = figure.subplots(
            1, max(len(costs), 1), sharey=True, squeeze=False, gridspec_kw={"wspace": 0.06}
        )
        for panel, cost in zip(panels, costs, strict=False):
            _draw(panel, cost, series, styles)
        panels[0].set_ylabel("Accuracy, %")
        figure.legend(
            [*(Line2D([], [], **style) for style in styles), Line2D([], [], **_FRONTIER)],
            [*(one.name for one in series), "frontier"],
            loc="outside upper center",
            ncols=min(len(series) + 1, 5),
            frameon=False,
        )
        figure.supxlabel(f"{note} The small numbers are n.", fontsize=9)
        svg = StringIO()
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", transparent=True, metadata=unsigned)
    return "<svg" + svg.getvalue().partition("<svg")[2]


def _styles(series: Sequence[Series]) -> list[dict[str, Any]]:
    looks = zip(cycle(_COLOURS), cycle(_MARKERS))
    chosen = [(_INK, "o") if one.baseline else next(looks) for one in series]
    return [
        {"color": colour, "marker": marker, "markersize": 4 if one.baseline else 5.5}
        | {"linestyle": "--" if one.baseline else "-", "linewidth": 1.2 if one.baseline else 1.8}
        for one, (colour, marker) in zip(series, chosen, strict=True)
    ]


def _draw(
    panel: Axes, cost: str, series: Sequence[Series], styles: Sequence[Mapping[str, Any]]
) -> None:
    everywhere = []
    for one, style in zip(series, styles, strict=True):
        # A cost of 0 has no place on a logarithmic axis.
        points = [point for point in one.points if point.costs.get(cost)]
        places = [(point.costs[cost], 100 * point.accuracy.mean) for point in points]
        panel.plot(*zip(*places, strict=True), **style)
        for point, place in zip(points, places, strict=True):
            panel.annotate(
                str(point.n),
                place,
                xytext=(5, -10) if one.baseline else (-5, 5),
                textcoords="offset points",
                ha="left" if one.baseline else "right",
                color=style["color"],
                fontsize=7.5,
            )
        everywhere += places
    best = frontier(everywhere)
    steps = [*best, (max(everywhere)[0], best[-1][1])]
    panel.plot(*zip(*steps, strict=True), drawstyle="steps-post", zorder=1, **_FRONTIER)
    _lay_out(panel, cost, spread=max(everywhere)[0] / min(everywhere)[0])


def _lay_out(panel: Axes, cost: str, spread: float) -> None:
    if spread > 4:
        panel.set_xscale("log")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if spread < 150 else (1,)))
        panel.xaxis.set_minor_locator(NullLocator())
    else:
        panel.locator_params(axis="x", nbins=5)
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: _short(value)))
    panel.margins(0.07)
    panel.set_xlabel(_COSTS[cost])


def _short(value: float) -> str:
    size, unit = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:g}{unit}"
