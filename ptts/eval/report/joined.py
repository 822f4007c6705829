"""`ptts report`: the summaries of several evaluations as one page, CSV tables and figures."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ptts.core.errors import UsageError
from ptts.eval.findings import Findings
from ptts.eval.folder import JOURNAL, REPORT, SUMMARY
from ptts.eval.report.charts import as_pdf, as_svg, pass_and_vote
from ptts.eval.report.matrix import Matrix, Run, as_csv
from ptts.eval.report.page import chart_of
from ptts.eval.report.tables import counted, tables
from ptts.eval.report.templates import render
from ptts.eval.summary_json import read_summary, row_line
from ptts.eval.variants import labels
from ptts.files.drafts import write_whole

TABLE, ROWS, CURVES = "table.csv", "rows.csv", "pass-at-k"
_FIGURE = re.compile(rf"({CURVES}|accuracy-cost-\d+-.*)\.(svg|pdf)")
_OURS = b'<meta name="generator" content="ptts report">'
# What makes another model of the same weights.
_SAMPLING = (
    *("temperature", "top_p", "top_k", "presence_penalty", "max_tokens"),
    *("system_prompt", "instruction", "template_args", "tools"),
)


class JoinedReport:
    def __init__(self, folders: Sequence[Path]) -> None:
        own = (each.parent if each.name == SUMMARY else each for each in folders)
        self._folders = list({folder.resolve(): folder for folder in own}.values())
        self._settings: dict[str, Mapping[str, Any]] = {}
        found: list[tuple[str, Findings]] = []
        are_distinct = len({each.resolve().name for each in self._folders}) == len(self._folders)
        for folder in self._folders:
            name = folder.resolve().name if are_distinct else str(folder)
            files, self._settings[name] = read_summary(folder / SUMMARY)
            found += [(name, each) for each in files]
        self.matrix = Matrix.of(self._labelled(found))

    @property
    def headline(self) -> str:
        sources = dict.fromkeys(run.findings.description.source for run in self.matrix.runs)
        text = " and ".join(sources)
        return text[:1].upper() + text[1:]

    def save(self, output: Path, *, overwrite: bool) -> None:
        old = _replaceable(output, overwrite=overwrite)
        named = dict(self._named_runs())
        benchmarks: dict[str, dict[str, Findings]] = {}
        for model, benchmark, findings in sorted(named.values(), key=lambda r: len(r[2].votes)):
            benchmarks.setdefault(benchmark, {})[model] = findings  # the widest vote stays
        curves = pass_and_vote(
            {k: benchmarks[k] for k in self.matrix.benchmarks}, f"{self.headline}."
        )
        files: dict[str, str | bytes] = {
            f"{CURVES}.svg": (curves_svg := as_svg(curves)),
            f"{CURVES}.pdf": as_pdf(curves),
            TABLE: self.matrix.as_csv(),
            ROWS: as_csv(self._rows()),
        }
        charts = {}
        for number, (name, run) in enumerate(named.items(), 1):
            figure, words = chart_of(run.findings, name), re.findall(r"[\w.]+", name, re.ASCII)
            stem = f"accuracy-cost-{number}-{'-'.join(words)[:80]}"
            files[f"{stem}.svg"] = charts[name] = as_svg(figure)
            files[f"{stem}.pdf"] = as_pdf(figure)
        page = self._page(named, charts, curves_svg, output)
        output.mkdir(parents=True, exist_ok=True)
        for name, content in {REPORT: page, **files}.items():
            write_whole(output / name, content)
        for path in old:
            if path.name not in (REPORT, *files):
                path.unlink()

    def _labelled(self, found: Sequence[tuple[str, Findings]]) -> list[tuple[str, Findings]]:
        """Rows and models are labelled anew, by what differs among all the runs."""
        rows = iter(labels([(row.strategy, row.options) for _, each in found for row in each.rows]))
        models = labels(
            [
                (
                    each.description.model or "",
                    {k: self._settings[folder].get(k) for k in _SAMPLING},
                )
                for folder, each in found
            ]
        )
        labelled = []
        for (folder, each), model in zip(found, models, strict=True):
            description = replace(each.description, model=each.description.model and model)
            own = [replace(row, label=next(rows)) for row in each.rows]
            labelled.append((folder, replace(each, description=description, rows=own)))
        return labelled

    def _named_runs(self) -> Iterator[tuple[str, Run]]:
        names = [f"{run.model} on {run.benchmark}" for run in self.matrix.runs]
        for at, (name, run) in enumerate(zip(names, self.matrix.runs, strict=True)):
            yield name + f", run {names[: at + 1].count(name)}" * (names.count(name) > 1), run

    def _rows(self) -> Iterator[list[Any]]:
        header: list[str] = []
        for model, benchmark, findings in self.matrix.runs:
            run = findings.description
            about: dict[str, Any] = {"model": model, "benchmark": benchmark, "source": run.source}
            about |= {"problems": run.problems, "repeats": findings.repeats}
            for row in findings.rows:
                line = about | row_line(row, run)
                for side in ("vote_at_same_n", "vote_at_equal_cost"):
                    comparison = line.pop(side) or {}
                    for key in ("difference", "difference_low", "difference_high"):
                        line[f"{side}_{key}"] = comparison.get(key)
                if not header:
                    left_out = ("mean", "options", "by", "accuracy_in_common")
                    yield (header := [key for key in line if key not in left_out])
                yield [line[key] for key in header]

    def _page(
        self, named: Mapping[str, Run], charts: Mapping[str, str], curves: str, output: Path
    ) -> str:
        def link(report: Path) -> str | None:
            path = os.path.relpath(report.resolve(), output.resolve())
            return quote(os.fsencode(path)) if report.is_file() else None

        models = counted(len({run.model for run in self.matrix.runs}), "model")
        parts = [
            replace(run.findings, description=replace(run.findings.description, name=name))
            for name, run in named.items()
        ]
        return render(
            "report.html.jinja",
            title=f"{models} on {counted(len(self.matrix.benchmarks), 'benchmark')}",
            headline=self.headline,
            notes=[f"{each.description.name}: {note}" for each in parts for note in each.notes],
            folders=[(str(folder), link(folder / REPORT)) for folder in self._folders],
            overview=self.matrix.table(),
            charts=charts,
            curves=curves,
            tables=tables(parts),
            listing=None,
            drawn=[],
            settings=json.dumps(self._settings, indent=2, ensure_ascii=False),
        )


def _replaceable(output: Path, *, overwrite: bool) -> list[Path]:
    """The files of an earlier joined report. Others of those names are replaced only if asked."""
    if any((output / name).exists() for name in (JOURNAL, SUMMARY)):
        raise UsageError(f"{output} is the folder of an evaluation. Choose another for the report.")
    names = (REPORT, TABLE, ROWS)
    taken = [p for p in sorted(output.glob("*")) if p.name in names or _FIGURE.fullmatch(p.name)]
    is_ours = (output / REPORT).is_file() and _OURS in (output / REPORT).read_bytes()
    if taken and not (is_ours or overwrite):
        raise UsageError(f"{taken[0]} exists. Choose another folder, or pass --overwrite.")
    return taken if is_ours else []
