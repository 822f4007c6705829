from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ptts.cli.options import (
    field_options,
    response_field_option,
    thinking_options,
    unsafe_code_option,
)
from ptts.core.errors import UsageError

if TYPE_CHECKING:
    from ptts.eval.grading import Graded, Totals

_MOST_ERRORS_SHOWN = 10


@click.command()
@click.argument("responses")
@field_options
@response_field_option
@thinking_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write JSON Lines here instead of to standard output.",
)
@click.option("--overwrite", is_flag=True, help="Replace an output file that exists.")
@unsafe_code_option
def grade(
    responses: str,
    fields: dict[str, str],
    family: str | None,
    thinking_markers: tuple[str, str] | None,
    output: Path | None,
    overwrite: bool,
    unsafe_code: bool,
) -> None:
    """Grade a file of problems that each have a response."""
    import asyncio

    from ptts.cli.terminal import set_up_logging
    from ptts.core.families import named_family, thinking_of
    from ptts.eval.grading import grade_all
    from ptts.files.problems import read_responses
    from ptts.graders import AllGraders

    set_up_logging(verbose=False)
    thinking = thinking_of(named_family(family, thinking_markers))
    output = None if str(output) == "-" else output
    if output:
        _check_output(output, Path(responses), overwrite)
    pairs = list(read_responses(responses, fields=fields))  # a bad line stops it before any work
    if not pairs:
        raise UsageError(f"{responses} holds no responses")
    with closing(AllGraders(unsafe_code)) as graders:
        if coding := next((problem for problem, _ in pairs if problem.question.code), None):
            graders(coding.question)  # refuses now if there is no sandbox
        with _writer(output) as write:
            totals = asyncio.run(grade_all(pairs, graders, write, thinking))
    _print_summary(totals)
    if totals.failed or totals.undecided:
        raise SystemExit(1)


def _check_output(output: Path, source: Path, overwrite: bool) -> None:
    if not output.parent.is_dir():
        raise UsageError(f"{output}: the folder {output.parent} does not exist")
    if output.is_file() and source.is_file() and output.samefile(source):
        raise UsageError(f"{output} is the input. Choose another name.")
    if output.is_file() and output.stat().st_size and not overwrite:
        raise UsageError(f"{output} exists. Choose another name, or pass --overwrite.")


@contextmanager
def _writer(output: Path | None) -> Iterator[Callable[[Graded], None]]:
    import gzip
    from contextlib import nullcontext

    from ptts.cli.terminal import plain

    errors = 0

    def write(graded: Graded) -> None:
        nonlocal errors
        file.write(json.dumps(graded.to_dict()) + "\n")
        file.flush()
        if graded.error and (errors := errors + 1) <= _MOST_ERRORS_SHOWN:
            click.echo(plain(f"Response {graded.id}: {graded.error}"), err=True)

    opener = gzip.open if output and output.suffix.lower() == ".gz" else open
    with opener(output, "wt") if output else nullcontext(sys.stdout) as file:
        yield write


def _print_summary(totals: Totals) -> None:
    rows = {"Responses": f"{totals.responses:,}; {totals.unanswered:,} without an answer"}
    if totals.graded:
        share = totals.right / totals.graded
        rows["Correct"] = f"{share:.1%} ({totals.right:,} of {totals.graded:,})"
    if totals.undecided:
        rows["Undecided"] = f"{totals.undecided:,} timed out or could not be compared"
    if totals.failed:
        rows["Failed"] = f"{totals.failed:,}"
    for name, value in rows.items():
        click.echo(f"{name:<10}{value}", err=True)
