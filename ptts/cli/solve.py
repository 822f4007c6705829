from pathlib import Path
from typing import Any

import click

from ptts.cli.options import (
    input_options,
    model_options,
    overwrite_option,
    plugin_options,
    strategy_options,
    verbose_option,
)


@click.command()
@click.argument("problems", type=click.Path(path_type=Path, allow_dash=True))
@strategy_options
@plugin_options
@model_options
@input_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write JSON Lines here. The same command then resumes if it is stopped.",
)
@overwrite_option
@verbose_option
def solve(
    problems: Path,
    strategy: str | None,
    n: int | None,
    options: dict[str, str],
    aggregator: str | None,
    verifier: str | None,
    fields: dict[str, str],
    limit: int | None,
    open_ended: bool,
    output: Path | None,
    overwrite: bool,
    verbose: bool,
    **model: Any,
) -> None:
    """Solve the problems in a file.

    PROBLEMS is JSON Lines, JSON, CSV, TSV or Parquet; - for standard input; or a Hugging Face
    data set, as OWNER/NAME[:CONFIG][@SPLIT].
    """
    from ptts.cli.output import open_results
    from ptts.cli.running import run_problems
    from ptts.cli.terminal import reserved_stdout, set_up_logging
    from ptts.eval.settings import run_settings
    from ptts.files.problems import open_problems
    from ptts.solver.models import checked_models
    from ptts.solver.plan import make_plan

    set_up_logging(verbose)
    with reserved_stdout() as stdout:
        engine = model["engine"]
        plan = make_plan(
            strategy, n=n, options=options, aggregator=aggregator, verifier=verifier, engine=engine
        )
        model = checked_models(model, [plan])
        with open_problems(problems, fields=fields, limit=limit, open_ended=open_ended) as chosen:
            settings = run_settings("solve", chosen, model, plan)
            with open_results(output, stdout, chosen, settings, overwrite=overwrite) as results:
                summary = run_problems(
                    plan,
                    chosen,
                    model,
                    lambda outcome: results.write(outcome.job.position, outcome.result),
                    ledger=results.ledger,
                    earlier=results.earlier,
                )
    if summary.failed:
        raise SystemExit(1)
