from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import click

from ptts.cli.options import options_from, output_options, verbose_option
from ptts.cli.terminal import plain, reserved_stdout
from ptts.eval.judge_settings import Training


@click.command("train-judge")
@click.argument("recordings", nargs=-1, required=True, type=click.Path(path_type=Path))
@output_options("Where the judge is saved.", folder=True)
@options_from(Training)
@verbose_option
def train_judge(
    recordings: tuple[Path, ...], output: Path, overwrite: bool, **settings: Any
) -> None:
    """Fit a pair judge for deepprune on recordings, and test it on unseen problems."""
    import json

    from ptts.eval import judge_training
    from ptts.files.problems import read_problems

    training = Training(**settings)
    judge_training.check_folder(output, overwrite=overwrite)
    with reserved_stdout() as stdout:
        problems = chain.from_iterable(map(read_problems, recordings))
        report = judge_training.train_judge(problems, output, training)
        print(json.dumps({"format": 1, **asdict(report)}), file=stdout)

    overall, within = (
        "undefined" if value is None else f"{value:.2f}"
        for value in (report.auroc, report.auroc_within_problems)
    )
    click.echo(
        f"AUROC on {report.held_out_problems:,} unseen problems: {overall}; within a problem: "
        f"{within}. Chance is 0.5.\n"
        f"Use it with: --strategy deepprune --set judge=trained:{plain(str(output))}",
        err=True,
    )
