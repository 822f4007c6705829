from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptts.cli.input_options import input_options, shard_option
from ptts.cli.options import Flags, model_options, output_options, verbose_option
from ptts.cli.terminal import reserved_stdout
from ptts.core.errors import UsageError

if TYPE_CHECKING:
    from ptts.files.shards import Shard


@click.command()
@click.argument("problems", type=click.Path(path_type=Path, allow_dash=True))
@click.option("-n", type=click.IntRange(min=1), required=True, help="Traces for each problem.")
@click.option(
    "--probe-every",
    type=click.IntRange(min=0),
    metavar="TOKENS",
    help="0 for no probes. By default 500 at a length scale of 32,768, and at least 32.",
)
@click.option("--confidences", is_flag=True, help="Keep each token's statistics, for deepconf.")
@click.option(
    "--trials",
    type=click.IntRange(min=0),
    default=0,
    metavar="COUNT",
    help='Try for the answer at the first so many "Wait"s of each trace. deer uses 30.',
)
@model_options
@input_options
@shard_option
@output_options("A .jsonl or .jsonl.gz file. The same command resumes if it is stopped.")
@verbose_option
def record(
    problems: Path,
    n: int,
    probe_every: int | None,
    confidences: bool,
    trials: int,
    reading: Flags,
    shard: "Shard",
    output: Path,
    overwrite: bool,
    **model: Any,
) -> None:
    """Sample once, so that any strategy can be tried later with --engine replay."""
    from ptts.cli.inputs import checked_input
    from ptts.cli.running import run_problems
    from ptts.eval.recorder import Recorder, going_on
    from ptts.eval.settings import run_settings
    from ptts.files.problem_journal import open_problem_journal
    from ptts.files.recordings import recording_line
    from ptts.scheduler.dispatcher import Outcome
    from ptts.solver.models import checked_models
    from ptts.solver.plan import make_plan

    if str(output) == "-":
        raise UsageError("a recording must go to a file, so that it can be resumed")
    recorder = Recorder(n, probe_every, confidences, trials)
    plan = replace(make_plan(recorder), name="record")
    model = checked_models(model, [plan])
    with (
        reserved_stdout() as stdout,
        checked_input(problems, reading, model, stdout) as (chosen, model),
    ):
        settings = run_settings("record", chosen, model, plan, shard=shard.setting)
        with open_problem_journal(
            output, chosen, settings, overwrite=overwrite, is_whole=recorder.is_whole
        ) as stored:

            def keep(outcome: Outcome) -> None:
                if not outcome.result.error:
                    stored.write(outcome.job.position, recording_line(recorder.recorded(outcome)))

            summary = run_problems(
                plan,
                chosen,
                model,
                keep,
                shard=shard,
                stored=stored,
                resumed=partial(going_on, stored),
            )
    if summary.failed:
        raise SystemExit(1)
