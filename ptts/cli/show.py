from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptts.cli.terminal import plain, plain_lines
from ptts.core.errors import UsageError

if TYPE_CHECKING:
    from ptts.core.kept import KeptTrace
    from ptts.core.result import Result

_VERDICTS = {True: click.style("right", "green"), False: click.style("wrong", "red"), None: ""}
_WIDEST_ANSWER = 80


@click.command()
@click.argument("results", type=click.Path(path_type=Path, allow_dash=True))
@click.option("--wrong", is_flag=True, help="Only those that are wrong, undecided or failed.")
@click.option(
    "--id", "ids", multiple=True, metavar="ID", help="Only this problem; may be repeated."
)
def show(results: Path, wrong: bool, ids: tuple[str, ...]) -> None:
    """Print results readably, with the vote and the traces that --keep-traces has kept.

    RESULTS is what `solve` wrote, or the folder of an `eval`.
    """
    from ptts.files.results import read_results

    unseen, read, shown, kept = dict.fromkeys(ids), 0, 0, 0
    for label, result in read_results(results):
        read, kept = read + 1, kept + (result.traces is not None)
        unseen.pop(result.id, None)
        is_wrong = result.correct is False or result.undecided or result.error
        if (not ids or result.id in ids) and (is_wrong or not wrong):
            text = "\n".join(_described(label, result)) + "\n"
            encoding = sys.stdout.encoding or "utf-8"
            click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
            shown += 1
    if unseen:
        raise UsageError(f"no result in {results} has the id {next(iter(unseen))!r}")
    hint = " To see every trace, run with --keep-traces." if shown and not kept else ""
    click.echo(f"Shown: {shown:,} of {read:,} results.{hint}", err=True)


def _described(label: str, result: Result) -> Iterator[str]:
    usage = result.usage
    title = plain(f"Problem {result.id}" + (f" ({label})" if label else ""))
    verdict = "undecided" if result.undecided else _VERDICTS[result.correct]
    yield f"{click.style(title, bold=True)}: {_listed(_answer(result.answer), verdict)}"
    probes = f" ({result.probe_tokens:,} in probes)" if result.probe_tokens else ""
    rows = {
        "Stopped": f"{result.stop_reason}, with confidence {result.confidence:.2f}",
        "Cost": f"{usage.generated_tokens:,} tokens{probes}; {usage.traces_started:,} traces, "
        f"{usage.traces_cancelled:,} cancelled",
        "Votes": "; ".join(f"{n:g} for {_answer(a)}" for a, n in (result.votes or {}).items()),
        "Fields": "; ".join(f"{k}: {_short(v)}" for k, v in (result.fields or {}).items()),
        "Notes": "; ".join(result.notes),
        "Error": result.error,
    }
    yield from (f"  {name:<9}{plain(value)}" for name, value in rows.items() if value)
    if result.traces is None:
        yield from _quoted(result.text)
    for trace in result.traces or ():
        yield ""
        yield from _trace(trace)


def _trace(trace: KeptTrace) -> Iterator[str]:
    has_ended = trace.fate in ("finished", "truncated")
    facts = _listed(
        _answer(trace.answer) if has_ended else "",
        _VERDICTS[trace.correct],
        plain(trace.fate),
        f"{trace.tokens:,} tokens",
        _calls(trace),
        "" if trace.score is None else f"score {trace.score:.4g}",
        "" if trace.parent is None else plain(f"forked from {trace.parent}"),
        "" if trace.role is None else plain(f"as {trace.role}"),
        "chosen" if trace.chosen else "",
    )
    yield f"  {click.style(plain(f'Trace {trace.id}'), bold=True)}: {facts}"
    if trace.probes:
        yield "  Probes: " + "; ".join(f"{_answer(said)} at {at:,}" for at, said in trace.probes)
    yield from _quoted(trace.text)


def _calls(trace: KeptTrace) -> str:
    """The calls and their output stand in its text."""
    failed = sum(not call.get("ok") for call in trace.calls)
    return f"tool calls: {len(trace.calls):,} ({failed:,} failed)" if trace.calls else ""


def _quoted(text: str) -> Iterator[str]:
    """Behind a bar, so that nothing that a model writes passes for a line of ours."""
    return (f"    | {line}".rstrip() for line in plain_lines(text.strip("\n")).splitlines())


def _answer(answer: str | None) -> str:
    return "no answer" if answer is None else _short(answer)


def _short(value: Any) -> str:
    text = plain(str(value))
    return text if len(text) <= _WIDEST_ANSWER else f"{text[: _WIDEST_ANSWER - 3]}..."


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
