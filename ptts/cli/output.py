"""Where results go: a file that resumes, JSON Lines into a pipe, or a table on a terminal."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ptts.cli.terminal import plain
from ptts.core.result import Result
from ptts.files.drafts import naming
from ptts.files.journal import encoded
from ptts.files.outputs import new_output
from ptts.files.problem_journal import ProblemJournal, open_problem_journal
from ptts.files.problems import ProblemSet
from ptts.files.results import kept_results
from ptts.files.shards import WHOLE, Shard
from ptts.files.sources import Source

Write = Callable[[int, Result], None]

_VERDICTS = {True: Text("yes", "green"), False: Text("no", "red"), None: Text("")}
_STDOUT = ("-", "/dev/stdout")
_WIDEST_CELL = 200
_LONGEST_TABLE = 1000


class Results(NamedTuple):
    write: Write
    stored: ProblemJournal | None = None
    earlier: Iterable[Result] = ()


@contextmanager
def open_results(
    path: Path | None,
    stdout: TextIO,
    problems: ProblemSet,
    settings: Mapping[str, Any],
    shard: Shard,
    *,
    overwrite: bool,
) -> Iterator[Results]:
    if path is None or str(path) in _STDOUT:
        with printed_results(stdout, shard) as write:
            yield Results(write)
    elif path.exists() and not path.is_file():  # A pipe or a device cannot be read back.
        with (
            naming(path),
            path.open("w", encoding="utf-8") as stream,
            printed_results(stream, shard) as write,
        ):
            yield Results(write)
    else:
        with open_problem_journal(path, problems, settings, overwrite=overwrite) as stored:
            yield Results(
                lambda position, result: stored.write(position, result.to_dict()),
                stored,
                kept_results(stored),
            )


@contextmanager
def json_lines(
    path: Path | None, stdout: TextIO, inputs: Iterable[Source], *, overwrite: bool
) -> Iterator[Callable[[Mapping[str, Any]], object]]:
    if path is None or str(path) in _STDOUT:
        yield lambda line: print(json.dumps(line), file=stdout)
        return
    with new_output(path, inputs, overwrite=overwrite) as file:
        yield lambda line: file.write(encoded(line, path))


@contextmanager
def printed_results(stream: TextIO, shard: Shard = WHOLE) -> Iterator[Write]:
    """In input order, each as soon as those before it have ended."""
    table = _new_table() if stream.isatty() else None
    early: dict[int, Result] = {}
    due = shard.number - 1

    def show(result: Result) -> None:
        nonlocal table
        if table is None:
            print(json.dumps(result.to_dict()), file=stream, flush=True)
            return
        table.add_row(*_cells(result))
        if table.row_count == _LONGEST_TABLE:
            Console(file=stream).print(table)
            table = _new_table()

    def write(position: int, result: Result) -> None:
        nonlocal due
        early[position] = result
        while due in early:
            show(early.pop(due))
            due += shard.count

    try:
        yield write
    finally:
        for position in sorted(early):
            show(early[position])
        if table is not None and table.row_count:
            Console(file=stream).print(table)


def _new_table() -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("id", overflow="fold")
    table.add_column("answer", max_width=48, overflow="ellipsis")
    table.add_column("correct")
    for heading in ("confidence", "tokens", "cancelled"):
        table.add_column(heading, justify="right")
    table.add_column("stop reason")
    return table


def _cells(result: Result) -> list[Text]:
    usage = result.usage
    said = result.answer if result.answer is not None else result.error or result.text
    return [
        Text(plain(result.id)),
        Text(plain(said)[:_WIDEST_CELL], "dim" if result.answer is None else ""),
        _VERDICTS[result.correct],
        Text(f"{result.confidence:.2f}"),
        Text(f"{usage.generated_tokens:,}"),
        Text(f"{usage.traces_cancelled}/{usage.traces_started}"),
        Text(plain(result.stop_reason)),
    ]
