"""report.html: a page with no script and nothing to fetch."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ptts.eval.findings import Findings, Row, with_mean
from ptts.eval.report.charts import accuracy_against_cost, as_svg, series_of
from ptts.eval.report.matrix import Matrix
from ptts.eval.report.tables import headline, name_of, tables
from ptts.eval.report.templates import render
from ptts.eval.report.traces import Listing
from ptts.eval.timeline import Timeline


@dataclass(frozen=True)
class _Problem:
    """The timelines of one problem, which share an axis so that they can be compared."""

    file: str | None
    runs: Sequence[tuple[Row, Timeline]]

    @property
    def end(self) -> int:
        drawn = [timeline for _, timeline in self.runs]
        ends = (end for one in drawn for lane in one["lanes"] for _, end in lane["spans"])
        return max(1, *ends, *(one["sequential_tokens"] for one in drawn))

    @property
    def ticks(self) -> list[int]:
        ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(0, end := self.end)
        return [int(tick) for tick in ticks if 0 <= tick <= end]


def render_report(
    files: Sequence[Findings], settings: Mapping[str, Any], listing: Listing | None = None
) -> str:
    """That of one evaluation."""
    *_, whole = parts = with_mean(files)
    several = len(files) > 1
    return render(
        "report.html.jinja",
        title=f"{len(files)} files" if several else whole.description.title,
        headline=headline(whole),
        notes=whole.notes,
        folders=[],
        overview=Matrix.of([("", each) for each in files]).table() if several else None,
        charts={name_of(each, parts): as_svg(chart_of(each)) for each in [whole, *parts[:-1]]},
        curves=None,
        tables=tables(parts),
        listing=listing,
        drawn=[
            _Problem(name_of(each, parts) if several else None, runs)
            for each in files
            for runs in _timelines(each.rows)
        ],
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )


def chart_of(findings: Findings, title: str = "") -> Figure:
    note = f"{title}: " * bool(title) + f"{headline(findings)}."
    if findings.description.live:
        note += f" Latency {findings.latency}."
    if gpu := findings.description.gpu:
        note += f" Seconds modelled for {gpu}."
    if findings.failed:
        note += " Failed attempts are left out."
    return accuracy_against_cost(series_of(findings), note)


def _timelines(rows: Sequence[Row]) -> Iterable[list[tuple[Row, Timeline]]]:
    """Each strategy is drawn at its largest n and budget."""
    widest = {row.label: row for row in sorted(rows, key=lambda r: (r.n, r.token_budget or 0))}
    runs: dict[tuple[str, str], list[tuple[Row, Timeline]]] = {}
    for row in widest.values():
        for timeline in row.timelines:
            runs.setdefault((timeline["id"], timeline["question"]), []).append((row, timeline))
    return runs.values()
