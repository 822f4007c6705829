"""report.html: one file, with no script and nothing to fetch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.ticker import MaxNLocator

from ptts.eval.findings import Findings, Row
from ptts.eval.report.charts import accuracy_against_cost, series_of
from ptts.eval.report.tables import headline, tables
from ptts.eval.timeline import Timeline


@dataclass(frozen=True)
class _Problem:
    """The timelines of one problem, which share an axis so that they can be compared."""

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


def render_report(findings: Findings, settings: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["commas"] = "{:,}".format
    note = f" Latency {findings.latency}." if findings.description.live else ""
    if gpu := findings.description.gpu:
        note += f" Seconds modelled for {gpu}."
    if findings.failed:
        note += f" Drawn from the {findings.attempts_in_common:,} attempts in common."
    return environment.get_template("report.html.jinja").render(
        findings=findings,
        headline=headline(findings),
        chart=accuracy_against_cost(series_of(findings), f"{headline(findings)}.{note}"),
        tables=tables(findings),
        problems=_problems(findings.rows),
        settings=json.dumps(settings, indent=2, ensure_ascii=False),
    )


def _problems(rows: Sequence[Row]) -> list[_Problem]:
    """Each strategy is drawn at its largest budget."""
    widest = {row.strategy: row for row in sorted(rows, key=lambda row: row.n)}
    runs: dict[tuple[str, str], list[tuple[Row, Timeline]]] = {}
    for row in widest.values():
        for timeline in row.timelines:
            runs.setdefault((timeline["id"], timeline["question"]), []).append((row, timeline))
    return [_Problem(own) for own in runs.values()]
