import re
from pathlib import Path
from typing import Any

import click

from ptts.cli.options import grading_options, output_options, thinking_options, verbose_option
from ptts.cli.terminal import plain, reserved_stdout
from ptts.core.errors import UsageError


def _rates(_: click.Context, param: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    found = re.fullmatch(r"(\d*\.?\d+)?:(\d*\.?\d+)?", text.strip())
    if not (found and (low := float(found[1] or 0)) <= (high := float(found[2] or 1)) <= 1):
        raise click.BadParameter(f"expected LOW:HIGH from 0 to 1, not {text!r}", param=param)
    return low, high


@click.command()
@click.argument("recording")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["sft", "problems"]),
    required=True,
    help="A chat for each sample, or the problems with their pass rates.",
)
@click.option("--correct", is_flag=True, help="sft: only the samples that are right.")
@click.option(
    "--keep", type=click.IntRange(min=1), metavar="K", help="sft: at most K samples of a problem."
)
@click.option(
    "--pass-rate",
    metavar="LOW:HIGH",
    callback=_rates,
    help="Only problems with such a share of right samples, as in 0.1:0.9.",
)
@thinking_options
@grading_options
@output_options("Write JSON Lines here instead of to standard output.", required=False)
@verbose_option
def export(
    recording: str,
    format_: str,
    correct: bool,
    keep: int | None,
    pass_rate: tuple[float, float] | None,
    family: str | None,
    thinking_markers: tuple[str, str] | None,
    output: Path | None,
    overwrite: bool,
    **grading: Any,
) -> None:
    """Take training data out of a recording."""
    import asyncio
    from contextlib import closing

    from ptts.cli.inputs import graders_of
    from ptts.cli.output import json_lines
    from ptts.core.families import named_family, thinking_of
    from ptts.eval.exporting import Export
    from ptts.files.kept_fields import ALL_OTHERS
    from ptts.files.problems import open_problems

    if format_ == "problems" and (correct or keep):
        raise UsageError("--correct and --keep choose samples, so they need --format sft")
    thinking = thinking_of(named_family(family, thinking_markers))
    with (
        reserved_stdout() as stdout,
        json_lines(output, stdout, [recording], overwrite=overwrite) as write,
        closing(graders_of(grading)) as graders,
        open_problems(recording, fields={"keep": ALL_OTHERS}) as problems,
    ):
        chosen = Export(graders, thinking, format_ == "sft", correct, keep, pass_rate)
        asyncio.run(chosen.run(problems, write))
        if not chosen.lines:
            raise UsageError(f"nothing to export. {chosen.summary()}")
    click.echo(plain(chosen.summary()), err=True)
