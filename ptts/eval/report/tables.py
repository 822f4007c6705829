"""The findings as tables of text, which the terminal and the report both show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ptts.eval.findings import Comparison, Findings, Row
from ptts.eval.metrics import Estimate

_NOTHING = "-"

Columns = Mapping[str, Callable[[Row], str]]


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def headline(findings: Findings) -> str:
    description = findings.description
    problems, repeats = (
        _counted(description.problems, "problem"),
        _counted(findings.repeats, "repeat"),
    )
    failed = f"{_counted(findings.failed, 'failed attempt')} left out, " if findings.failed else ""
    return f"{problems}, {repeats}, {failed}{description.source}"


def tables(findings: Findings) -> list[Table]:
    def table(title: str, caption: str, columns: Columns) -> Table:
        rows = [
            [row.strategy, str(row.n), *(cell(row) for cell in columns.values())]
            for row in findings.rows
        ]
        return Table(title, caption, ["Strategy", "n", *columns], rows)

    paired = "In percent, with 95% intervals over problems. Differences are paired, in points."
    if any(row.equal_cost and not row.equal_cost.cost_is_matched for row in findings.rows):
        paired += " * No vote costs as much or as little, so this is the nearest."
    shares = "Means for one problem. The last two columns are shares of the traces that finished."
    if findings.description.shares_cache:
        shares += " The server may have cached an earlier row's prompts, which lowers the prefill."
    accuracy = dict(_ACCURACY)
    if any(row.undecided for row in findings.rows):
        paired += " An attempt that the grader left undecided counts as not right."
        accuracy["Undecided"] = lambda row: f"{row.undecided:,}"
    calibration = (
        "The calibration error is the mean gap between confidence and accuracy, within each tenth "
        "of confidence. Few attempts overstate it."
    )
    found = [
        table("Accuracy", paired, accuracy),
        table("Cost", shares, _COST),
        table("Confidence", calibration, _CONFIDENCE),
    ]
    if findings.failed:
        left_out = (
            "An attempt that failed is in no figure. A difference is over the attempts that both "
            f"sides completed, and all rows have {findings.attempts_in_common:,} in common."
        )
        found.insert(1, table("Failures", left_out, _FAILURES))
    if gpu := findings.description.gpu:
        modelled = (
            f"Modelled for {gpu}, and not measured. A wait runs from a problem's admission to its "
            f"answer, {findings.latency}. The hours are for one pass over these problems."
        )
        hours = {"GPU\nhours": _hours(findings.description.problems)}
        found.append(table("Modelled GPU", modelled, {**_MODELLED, **hours}))
    elif findings.latency:
        found.append(table("Speed", f"Latency was measured {findings.latency}.", _SPEED))
    if sizes := list(findings.pass_at_k):
        votes = [findings.votes[k - 1] for k in sizes]
        rows = [
            ["vote", *(_percent(vote.accuracy.mean) for vote in votes)],
            ["pass@k", *map(_percent, findings.pass_at_k.values())],
            ["Generated tokens", *(f"{vote.costs['generated_tokens']:,.0f}" for vote in votes)],
            ["Sequential tokens", *(f"{vote.costs['sequential_tokens']:,.0f}" for vote in votes)],
        ]
        found.append(Table("Baseline", findings.baseline_method, ["k", *map(str, sizes)], rows))
    return found


def _counted(number: int, noun: str) -> str:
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


def _in_common(row: Row) -> str:
    return _percent(row.common.accuracy.mean) if row.common else _NOTHING


def _figure(name: str, form: str = ",.0f") -> Callable[[Row], str]:
    return lambda row: _NOTHING if (value := row.figures[name]) is None else format(value, form)


def _hours(problems: int) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        seconds = row.figures["gpu_seconds"]
        return _NOTHING if seconds is None else f"{problems * seconds / 3600:,.2f}"

    return cell


_ACCURACY: Columns = {
    "Accuracy": lambda row: _with_interval(row.accuracy) if row.accuracy else _NOTHING,
    "Against vote\nat the same n": lambda row: _difference(row.same_n),
    "Vote at\nequal cost": _vote_at_equal_cost,
    "Against vote\nat equal cost": lambda row: _difference(row.equal_cost),
}
_FAILURES: Columns = {
    "Failed": lambda row: f"{row.failed:,}",
    "Left out against vote\nat the same n": lambda row: _left_out(row.same_n),
    "Left out against vote\nat equal cost": lambda row: _left_out(row.equal_cost),
    "Accuracy\nin common": _in_common,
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
