"""The findings as tables of text, which the terminal and the report both show."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import PurePath

from ptts.eval.findings import Comparison, Findings, Point, Row
from ptts.eval.metrics import Estimate

_NOTHING = "-"

Columns = Mapping[str, Callable[[Row], str]]


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int
    """How many columns hold names, before those of figures."""

    @property
    def groups(self) -> list[list[Sequence[str]]]:
        """The runs of rows that share their first cell."""
        return [list(rows) for _, rows in groupby(self.rows, key=lambda cells: cells[0])]


def headline(findings: Findings) -> str:
    description = findings.description
    problems, repeats = (
        counted(description.problems, "problem"),
        counted(findings.repeats, "repeat"),
    )
    failed = f"{counted(findings.failed, 'failed attempt')} left out, " if findings.failed else ""
    return f"{problems}, {repeats}, {failed}{description.source}"


def tables(parts: Sequence[Findings]) -> list[Table]:
    """One set for all the `parts`, with a column for the file if there are several."""
    rows = [row for part in parts for row in part.rows]
    runs = [part.description for part in parts]
    is_budgeted = any(row.token_budget for row in rows)

    def table(title: str, caption: str, columns: Columns | Callable[[Findings], Columns]) -> Table:
        each = [(part, columns(part) if callable(columns) else columns) for part in parts]
        return _with_files(
            Table(title, caption, [*names_header(is_budgeted), *each[0][1]], [], 1),
            [
                (part, [*names(row, is_budgeted), *(cell(row) for cell in own.values())])
                for part, own in each
                for row in part.rows
            ],
            parts,
        )

    paired = (
        "In percent, with 95% intervals over problems. Differences are paired, in points. The "
        "vote at the same n has the row's own samples, and any other is averaged over all subsets."
    )
    if any(run.is_mean for run in runs):
        paired += " In the mean, each file weighs the same."
    if any(row.equal_cost and not row.equal_cost.cost_is_matched for row in rows):
        paired += " * No vote costs as much or as little, so this is the nearest."
    shares = "Means for one problem. The last two columns are shares of the traces that finished."
    if any(run.shares_cache for run in runs):
        shares += " The server may have cached an earlier row's prompts, which lowers the prefill."
    accuracy = dict(_ACCURACY)
    if any(row.undecided for row in rows):
        paired += " An attempt that the grader left undecided counts as not right."
        accuracy["Undecided"] = lambda row: f"{row.undecided:,}"
    found = [table("Accuracy", paired, accuracy), *_splits(parts, is_budgeted)]
    if any(part.failed for part in parts):
        left_out = (
            "An attempt that failed is in no figure. A difference is over the attempts that both "
            "sides completed"
        )
        if len(parts) == 1:
            left_out += f", and all rows have {parts[0].attempts_in_common:,} in common"
        found.append(table("Failures", f"{left_out}.", _FAILURES))
    found.append(table("Cost", shares, _COST))
    for title, figures in _IF_ANY.items():
        if any(row.figures[name] for row in rows for name in figures):
            columns = {heading: _figure(name, form) for name, (heading, form) in figures.items()}
            found.append(table(title, "Means for one problem.", columns))
    if any(row.figures["confidence"] is not None for row in rows):
        calibration = (
            "The calibration error is the mean gap between confidence and accuracy, within each "
            "tenth of confidence. Few attempts overstate it."
        )
        found.append(table("Confidence", calibration, _CONFIDENCE))
    latency = _joined(part.latency for part in parts)
    if gpu := _joined(run.gpu for run in runs):
        modelled = (
            f"Modelled for {gpu}, and not measured. A wait runs from a problem's admission to its "
            f"answer, {latency}. The hours are for one pass over a file's problems."
        )
        found.append(table("Modelled GPU", modelled, lambda p: {**_MODELLED, **_hours(p)}))
    if any(run.live for run in runs):
        found.append(table("Speed", f"Latency was measured {latency}.", _SPEED))
    return found + _baseline(parts)


def name_of(part: Findings, parts: Sequence[Findings]) -> str:
    """A file goes without its folder, if that tells it from the others."""
    run, own = part.description, {PurePath(each.description.file).name for each in parts}
    return run.name or (PurePath(run.file).name if len(own) == len(parts) else run.file)


def names_header(is_budgeted: bool) -> list[str]:
    return ["Strategy", "n", *["Token\nbudget"] * is_budgeted]


def names(row: Row, is_budgeted: bool) -> list[str]:
    budget = f"{row.token_budget:,}" if row.token_budget else _NOTHING
    return [row.label, str(row.n), *[budget] * is_budgeted]


def _with_files(
    empty: Table, rows: Sequence[tuple[Findings, list[str]]], parts: Sequence[Findings]
) -> Table:
    if len(parts) == 1:
        return replace(empty, rows=[cells for _, cells in rows])
    header = ["Run" if parts[0].description.name else "File", *empty.header]
    named = [[name_of(part, parts), *cells] for part, cells in rows]
    return replace(empty, header=header, rows=named, names=empty.names + 1)


def _splits(parts: Sequence[Findings], is_budgeted: bool) -> Iterator[Table]:
    for by in dict.fromkeys(part.by for part in parts if part.by):
        header = [by, *names_header(is_budgeted), "Problems", "Accuracy", "Generated\ntokens"]
        rows = [
            (part, [value, *names(row, is_budgeted), f"{point.n:,.0f}", *_accuracy_and_cost(point)])
            for part in parts
            if part.by == by
            for value in dict.fromkeys(value for row in part.rows for value in row.groups)
            for row in part.rows
            if (point := row.groups.get(value))
        ]
        caption = "In percent, with 95% intervals over problems."
        yield _with_files(Table(f"By {by}", caption, header, [], 2), rows, parts)


def _accuracy_and_cost(point: Point) -> list[str]:
    return [_with_interval(point.accuracy), f"{point.costs['generated_tokens']:,.0f}"]


def _baseline(parts: Sequence[Findings]) -> list[Table]:
    if not (sizes := sorted({k for part in parts for k in part.pass_at_k})):
        return []
    figures: dict[str, Callable[[Findings, int], str]] = {
        "vote": lambda part, k: _percent(part.votes[k - 1].accuracy.mean),
        "pass@k": lambda part, k: _percent(part.pass_at_k[k]) if k in part.pass_at_k else _NOTHING,
        "Generated tokens": lambda part, k: f"{part.votes[k - 1].costs['generated_tokens']:,.0f}",
        "Sequential tokens": lambda part, k: f"{part.votes[k - 1].costs['sequential_tokens']:,.0f}",
    }
    rows = [
        (part, [name, *(cell(part, k) if k <= len(part.votes) else _NOTHING for k in sizes)])
        for part in parts
        for name, cell in figures.items()
    ]
    sentences = (each for part in parts for each in re.split(r"(?<=\.) ", part.baseline_method))
    caption = " ".join(dict.fromkeys(sentences))
    return [_with_files(Table("Baseline", caption, ["k", *map(str, sizes)], [], 1), rows, parts)]


def _joined(texts: Iterable[str | None]) -> str:
    return " and ".join(dict.fromkeys(filter(None, texts)))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"


def _with_interval(estimate: Estimate, sign: str = "") -> str:
    mean, low, high = (f"{100 * share:{sign}z.1f}" for share in vars(estimate).values())
    return f"{mean} ({low} to {high})"


def _difference(comparison: Comparison | None) -> str:
    return _with_interval(comparison.difference, "+") if comparison else _NOTHING


def _left_out(comparison: Comparison | None) -> str:
    return f"{comparison.left_out:,}" if comparison else _NOTHING


def _vote_at_equal_cost(row: Row) -> str:
    if row.equal_cost is None:
        return _NOTHING
    vote, mark = row.equal_cost.vote, "" if row.equal_cost.cost_is_matched else "*"
    return f"{_percent(vote.accuracy.mean)} (n = {vote.n:.1f}{mark})"


def _accuracy(point: Point | None) -> str:
    return _percent(point.accuracy.mean) if point else _NOTHING


def _figure(name: str, form: str = ",.0f") -> Callable[[Row], str]:
    return lambda row: _NOTHING if (value := row.figures[name]) is None else format(value, form)


def _hours(part: Findings) -> Columns:
    def cell(row: Row) -> str:
        if (seconds := row.figures["gpu_seconds"]) is None or part.description.is_mean:
            return _NOTHING
        return f"{part.description.problems * seconds / 3600:,.2f}"

    return {"GPU\nhours": cell}


_ACCURACY: Columns = {
    "Accuracy": lambda row: _with_interval(row.accuracy) if row.accuracy else _NOTHING,
    "Vote at\nthe same n": lambda row: _accuracy(row.same_n.vote if row.same_n else None),
    "Against vote\nat the same n": lambda row: _difference(row.same_n),
    "Vote at\nequal cost": _vote_at_equal_cost,
    "Against vote\nat equal cost": lambda row: _difference(row.equal_cost),
}
_FAILURES: Columns = {
    "Failed": lambda row: f"{row.failed:,}",
    "Left out against vote\nat the same n": lambda row: _left_out(row.same_n),
    "Left out against vote\nat equal cost": lambda row: _left_out(row.equal_cost),
    "Accuracy\nin common": lambda row: _accuracy(row.common),
}
_COST: Columns = {
    "Generated\ntokens": _figure("generated_tokens"),
    "Sequential\ntokens": _figure("sequential_tokens"),
    "Prefill\ntokens": _figure("prefill_tokens"),
    "Verifier\ntokens": _figure("verifier_tokens"),
    "Traces\nstarted": _figure("traces_started", ",.1f"),
    "Traces\ncancelled": _figure("traces_cancelled", ",.1f"),
    "Cut\noff": _figure("traces_cut_off", ".1%"),
    "No\nanswer": _figure("traces_unanswered", ".1%"),
}
_IF_ANY = {
    "Tools": {
        "tool_calls": ("Calls", ",.1f"),
        "tool_executions": ("Executions", ",.1f"),
        "tool_seconds": ("Seconds", ",.2f"),
    },
    "Speculation": {
        "drafted_tokens": ("Drafted\ntokens", ",.0f"),
        "accepted_tokens": ("Accepted\ntokens", ",.0f"),
    },
}
_CONFIDENCE: Columns = {
    "Mean\nconfidence": _figure("confidence", ".1%"),
    "Calibration\nerror": _figure("calibration_error", ".1%"),
}
_MODELLED: Columns = {
    "GPU seconds\na problem": _figure("gpu_seconds", ",.2f"),
    "Median\nwait": _figure("gpu_median_wait", ",.1f"),
    "95th percentile\nwait": _figure("gpu_p95_wait", ",.1f"),
    "Cache\nfull": _figure("gpu_cache_full", ".0%"),
}
_SPEED: Columns = {
    "Tokens\na second": _figure("tokens_per_second"),
    "Median\nseconds": _figure("median_seconds", ",.2f"),
    "95th percentile\nseconds": _figure("p95_seconds", ",.2f"),
}
