from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ptts.cli.input_options import input_options, shard_option
from ptts.cli.options import (
    Flags,
    keep_traces_option,
    model_options,
    output_options,
    plugin_options,
    strategy_options,
    verbose_option,
)
from ptts.cli.terminal import reserved_stdout

if TYPE_CHECKING:
    from ptts.files.shards import Shard


@click.command()
@click.argument("problems", type=click.Path(path_type=Path, allow_dash=True))
@strategy_options
@plugin_options
@model_options
@input_options
@shard_option
@keep_traces_option
@output_options("Write JSON Lines here. The same command resumes if it is stopped.", required=False)
@verbose_option
def solve(
    problems: Path,
    plugins: Flags,
    reading: Flags,
    shard: "Shard",
    output: Path | None,
    overwrite: bool,
    **model: Any,
) -> None:
    """Solve the problems in a file.

    PROBLEMS is JSON Lines, JSON, CSV, TSV or Parquet; - for standard input; or a Hugging Face
    data set, as OWNER/NAME[:CONFIG][@SPLIT].
    """
    from ptts.cli.inputs import checked_input
    from ptts.cli.output import open_results
    from ptts.cli.running import run_problems
    from ptts.eval.settings import run_settings
    from ptts.solver.models import checked_models
    from ptts.solver.plan import make_plan

    with reserved_stdout() as stdout:
        plan = make_plan(**plugins, engine=model["engine"])
        model = checked_models(model, [plan])
        with checked_input(problems, reading, model, stdout) as (chosen, model):
            settings = run_settings("solve", chosen, model, plan, shard=shard.setting)
            with open_results(
                output, stdout, chosen, settings, shard, overwrite=overwrite
            ) as results:
                summary = run_problems(
                    plan,
                    chosen,
                    model,
                    lambda outcome: results.write(outcome.job.position, outcome.result),
                    shard=shard,
                    stored=results.stored,
                    earlier=results.earlier,
                )
    if summary.failed:
        raise SystemExit(1)
