"""Models by benchmarks, from the findings of many files."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import takewhile
from pathlib import PurePath
from statistics import fmean
from typing import Any, NamedTuple, Self

from ptts.eval.findings import Findings, Row, RunDescription
from ptts.eval.inputs import DATA_ENDING
from ptts.eval.report.tables import Table, names, names_header

_BETWEEN_WORDS = r"(?<=[/_-])"
# A spreadsheet runs a cell that starts with one of these, or with their wide forms.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


class Run(NamedTuple):
    model: str
    benchmark: str
    findings: Findings


@dataclass(frozen=True)
class Matrix:
    runs: Sequence[Run]

    @classmethod
    def of(cls, found: Sequence[tuple[str, Findings]]) -> Self:
        """Each comes with its folder. Files that ask the same questions are one benchmark."""
        groups: dict[str, list[str]] = {}
        for _, each in found:
            groups.setdefault(_questions(each), []).append(_stem(each))
        endings = _endings(groups)
        runs = []
        for folder, each in found:
            ending, run = endings[_questions(each)], each.description
            start = "" if run.live else _stem(each).removesuffix(ending)
            if len(set(groups[_questions(each)])) == 1:  # its folder says nothing of its model
                start = _name(start)
            model = run.model or _name(start.rstrip("/_-")) or folder or "unnamed"
            runs.append(Run(model, ending or "benchmark", each))
        return cls(_models_apart(_benchmarks_apart(runs), [folder for folder, _ in found]))

    @property
    def benchmarks(self) -> list[str]:
        return list(dict.fromkeys(run.benchmark for run in self.runs))

    def table(self) -> Table:
        header, lines = self._grid()
        is_budgeted = any(row.token_budget for _, row, _ in lines)
        rows = [
            [model, *names(row, is_budgeted), *("-" if s is None else f"{s:.1f}" for s in scores)]
            for model, row, scores in lines
        ]
        caption = "Accuracy in percent. The intervals are in the table of accuracy."
        header = ["Model", *names_header(is_budgeted), *header]
        return Table("Models by benchmarks", caption, header, rows, 2)

    def as_csv(self) -> str:
        header, lines = self._grid()
        rows = (
            [model, row.label, row.n, row.token_budget, *(s and round(s, 2) for s in scores)]
            for model, row, scores in lines
        )
        return as_csv([["model", "strategy", "n", "token_budget", *header], *rows])

    def _grid(self) -> tuple[list[str], list[tuple[str, Row, list[float | None]]]]:
        """A mean is given only over all the benchmarks."""
        rows: dict[str, dict[str, tuple[Row, dict[str, float]]]] = {}
        for model, benchmark, findings in self.runs:
            for row in findings.rows:
                _, scores = rows.setdefault(model, {}).setdefault(row.title, (row, {}))
                scores |= {benchmark: 100 * row.accuracy.mean} if row.accuracy else {}
        benchmarks, lines = self.benchmarks, []
        most = max(len(scores) for own in rows.values() for _, scores in own.values())
        has_mean = most == len(benchmarks) > 1
        for model, own in rows.items():
            for row, scores in own.values():
                mean = fmean(scores.values()) if len(scores) == len(benchmarks) else None
                cells = [*map(scores.get, benchmarks), *[mean] * has_mean]
                lines.append((model, row, cells))
        return [*benchmarks, *["mean"] * has_mean], lines


def as_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Text is quoted, and an apostrophe stands before any that would be taken for a formula."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    csv.writer(file := StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(
        map(inert, row) for row in rows
    )
    # Without the mark, Excel reads UTF-8 in the machine's own code page.
    return text if (text := file.getvalue()).isascii() else f"\ufeff{text}"


def _questions(findings: Findings) -> str:
    return findings.description.questions or findings.description.file


def _stem(findings: Findings) -> str:
    return DATA_ENDING.sub("", findings.description.file)


def _endings(groups: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The benchmark's part of each group's file names. The rest names the model."""
    endings = {key: _common_ending(stems) for key, stems in groups.items()}
    shared = {key: endings[key] for key, stems in groups.items() if len(set(stems)) > 1}
    models = {_name(stem.removesuffix(shared[key])) for key in shared for stem in groups[key]}
    for key in endings.keys() - shared.keys():  # a lone file may have a part that others show
        words = re.split(_BETWEEN_WORDS, endings[key])
        for at in range(1, len(words)):
            start, ending = "".join(words[:at]), "".join(words[at:])
            if start in models or ending in shared.values():
                endings[key] = ending
    return endings


def _common_ending(stems: Sequence[str]) -> str:
    """In whole words, and within the file's name."""
    words = [re.split(_BETWEEN_WORDS, stem)[::-1] for stem in stems]
    shared = takewhile(lambda each: len(set(each)) == 1, zip(*words, strict=False))
    return _name("".join(reversed([each[0] for each in shared])))


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _benchmarks_apart(runs: Sequence[Run]) -> list[Run]:
    """Other problems under one name, as with `--limit`, are another benchmark."""
    kinds: dict[str, list[RunDescription]] = {}
    firsts = []
    for run in runs:
        own, this = kinds.setdefault(run.benchmark, []), run.findings.description
        if (first := next((each for each in own if _are_alike(each, this)), this)) is this:
            own.append(this)
        firsts.append(first)

    def name(benchmark: str, first: RunDescription) -> str:
        own = kinds[benchmark]
        ways = [
            [benchmark] * len(own),
            [f"{benchmark} ({each.problems:,} problems)" for each in own],
            [f"{benchmark} ({PurePath(each.file).parent})" for each in own],
            [f"{benchmark} #{number}" for number in range(1, len(own) + 1)],
        ]
        return next(each for each in ways if len(set(each)) == len(own))[own.index(first)]

    pairs = zip(runs, firsts, strict=True)
    return [run._replace(benchmark=name(run.benchmark, first)) for run, first in pairs]


def _are_alike(first: RunDescription, second: RunDescription) -> bool:
    """Of an earlier summary, only the number of its problems is known."""
    references = {first.references, second.references} - {None}
    agree = first.questions == second.questions or len(references) <= 1
    return first.problems == second.problems and agree


def _models_apart(runs: list[Run], folders: Sequence[str]) -> list[Run]:
    """Two results for one cell are told apart by their folders, or else by their files."""
    for marks in (folders, [run.findings.description.file for run in runs]):
        cells: Mapping[tuple[str, str, str], int] = Counter(
            (run.model, run.benchmark, row.title) for run in runs for row in run.findings.rows
        )
        doubled = {model for (model, _, _), times in cells.items() if times > 1}
        kinds = Counter(
            model for model, _ in {(r.model, m) for r, m in zip(runs, marks, strict=True)}
        )
        doubled &= {model for model, count in kinds.items() if count > 1}
        runs = [
            run._replace(model=f"{run.model} ({mark})") if run.model in doubled else run
            for run, mark in zip(runs, marks, strict=True)
        ]
    return runs
