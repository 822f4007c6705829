"""Vector figures with no background, in inks that suit light and dark pages."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from io import BytesIO
from itertools import cycle
from math import ceil
from textwrap import fill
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
    "pdf.fonttype": 42,  # journals refuse Type 3
    "text.parse_math": False,
    "font.size": 10,
    "font.sans-serif": ["Helvetica Neue", "Arial", "DejaVu Sans"],
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"], _INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], _INK),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left"], False),
    "axes.grid": True,
    "axes.titlesize": 11,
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
    """Plain vote is drawn at a few sizes only. A strategy has a line for each n if it was run at
    several token budgets, and otherwise one."""
    sizes = {*findings.pass_at_k, *(row.n for row in findings.rows)}
    votes = {vote.n: vote for vote in findings.common_votes if vote.n in sizes}
    budgets = {row.token_budget for row in findings.rows}
    others: dict[str, list[Point]] = {}
    for row in sorted(findings.rows, key=lambda row: (row.n, row.token_budget or 0)):
        if (point := row.common) is None:
            continue
        name = f"{row.label}, n = {row.n}" if len(budgets) > 1 else row.label
        if row.is_plain_vote:
            votes[row.n] = point
        elif all(point.costs != other.costs for other in others.setdefault(name, [])):
            others[name].append(point)
    plain = Series("plain vote", list(votes.values()), baseline=True)
    return [plain, *(Series(name, points) for name, points in others.items())]


def accuracy_against_cost(series: Sequence[Series], note: str) -> Figure:
    """A panel for each cost that the points have. `note` says where the figures came from."""
    points = [point for one in series for point in one.points]
    costs = [cost for cost in _COSTS if any(point.costs.get(cost) for point in points)]
    styles = _styles([one.baseline for one in series])
    with _styled():
        figure = Figure(figsize=(11, 4.9), layout="constrained")
        [panels] = figure.subplots(
            1, max(len(costs), 1), sharey=True, squeeze=False, gridspec_kw={"wspace": 0.06}
        )
        for panel, cost in zip(panels, costs, strict=False):
            _draw(panel, cost, series, styles)
        panels[0].set_ylabel("Accuracy, %")
        named = [(one.name, style) for one, style in zip(series, styles, strict=True)]
        _explain(figure, [*named, ("frontier", _FRONTIER)], f"{note} The small numbers are n.")
    return figure


def pass_and_vote(benchmarks: Mapping[str, Mapping[str, Findings]], note: str) -> Figure:
    """pass@k and the plain vote: a panel for each benchmark, with a colour for each model."""
    models = list(dict.fromkeys(model for own in benchmarks.values() for model in own))
    styles = dict(zip(models, _styles([False] * len(models)), strict=True))
    solid: dict[str, Any] = {"color": _INK}
    dashed: dict[str, Any] = {"linestyle": "--", "linewidth": 1.2, "marker": ""}
    columns = min(len(benchmarks), 3)
    rows = ceil(len(benchmarks) / columns)
    with _styled():
        figure = Figure(figsize=(11, 1.1 + 3.6 * rows), layout="constrained")
        for at, (benchmark, own) in enumerate(benchmarks.items(), 1):
            panel = figure.add_subplot(rows, columns, at)
            for model, found in own.items():
                passes = [100 * share for share in found.pass_at_k.values()]
                panel.plot(list(found.pass_at_k), passes, **styles[model])
                votes = [100 * vote.accuracy.mean for vote in found.votes]
                panel.plot(range(1, len(votes) + 1), votes, **styles[model] | dashed)
            panel.set_xscale("log", base=2)
            panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            panel.set(title=_printable(benchmark), xlabel="Samples, k")
            panel.set_ylabel("Accuracy, %" if (at - 1) % columns == 0 else "")
        _explain(figure, [*styles.items(), ("pass@k", solid), ("vote", solid | dashed)], note)
    return figure


def as_svg(figure: Figure) -> str:
    unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    return "<svg" + _saved(figure, "svg", unsigned).decode().partition("<svg")[2]


def as_pdf(figure: Figure) -> bytes:
    return _saved(figure, "pdf", {"CreationDate": None})


def _saved(figure: Figure, kind: str, metadata: dict[str, Any]) -> bytes:
    with _styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has fonts of its own
        figure.savefig(file := BytesIO(), format=kind, transparent=True, metadata=metadata)
    return file.getvalue()


def _styled() -> AbstractContextManager[None]:
    return matplotlib.style.context(["default", _STYLE])


def _explain(figure: Figure, named: Sequence[tuple[str, Mapping[str, Any]]], note: str) -> None:
    """The legend, for which the figure grows, and the note."""
    names = [fill(_printable(name), 60) for name, _ in named]
    widest = max(len(line) for name in names for line in name.splitlines() or [""])
    columns = min(len(names), 130 // (widest + 9), 5)
    figure.set_figheight(figure.get_figheight() + 0.22 * (ceil(len(names) / columns) - 1))
    lines = [Line2D([], [], **style) for _, style in named]
    figure.legend(lines, names, loc="outside upper center", ncols=columns, frameon=False)
    figure.supxlabel(fill(_printable(note), 160), fontsize=9)


def _printable(text: str) -> str:
    """XML has no place for control characters."""
    return "".join(each if each.isprintable() else "?" for each in text)


def _styles(are_baselines: Sequence[bool]) -> list[dict[str, Any]]:
    looks = zip(cycle(_COLOURS), cycle(_MARKERS))
    chosen = [(_INK, "o") if baseline else next(looks) for baseline in are_baselines]
    return [
        {"color": colour, "marker": marker, "markersize": 4 if baseline else 5.5}
        | {"linestyle": "--" if baseline else "-", "linewidth": 1.2 if baseline else 1.8}
        for baseline, (colour, marker) in zip(are_baselines, chosen, strict=True)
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
                f"{point.n:g}",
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
