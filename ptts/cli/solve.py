from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import click

from ptts.cli.options import model_options, plugin_options, verbose_option


@click.command()
@click.argument("problems", type=click.Path(path_type=Path))
@click.option("--strategy", metavar="NAME", help="A name from `ptts list`, or module:Name.")
@click.option("-n", type=click.IntRange(min=1), help="The most traces for a problem.")
@plugin_options
@model_options
@click.option("--limit", type=click.IntRange(min=1), metavar="K", help="Only the first K problems.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write JSON Lines here instead of to standard output.",
)
@click.option("--overwrite", is_flag=True, help="Replace an output file that exists.")
@verbose_option
def solve(
    problems: Path,
    strategy: str | None,
    n: int | None,
    options: dict[str, str],
    aggregator: str | None,
    verifier: str | None,
    limit: int | None,
    output: Path | None,
    overwrite: bool,
    verbose: bool,
    **model: Any,
) -> None:
    """Solve the problems in a file."""
    from ptts.cli.output import printed_results
    from ptts.cli.progress import errors_console, print_summary, progress
    from ptts.cli.terminal import plain, reserved_stdout, set_up_logging
    from ptts.core.errors import UsageError
    from ptts.core.runtime import Job
    from ptts.engines import check_engine
    from ptts.eval.summary import Summary
    from ptts.files.problems import read_problems
    from ptts.files.results import check_target, results_file
    from ptts.plan import make_plan
    from ptts.solver import Solver

    set_up_logging(verbose)
    with reserved_stdout() as stdout:
        plan = make_plan(
            strategy,
            n=n,
            options=options,
            aggregator=aggregator,
            verifier=verifier,
            engine=model["engine"],
        )
        check_engine(model["engine"], plan.needs, plan.name)
        chosen = [Job(*pair) for pair in enumerate(islice(read_problems(problems), limit))]
        if not chosen:
            raise UsageError(f"{problems} holds no problems")
        if output:
            check_target(output, overwrite=overwrite)

        with Solver(**model) as solver:
            summary, began = Summary(), perf_counter()
            try:
                with ExitStack() as stack:
                    results = stack.enter_context(closing(solver._stream(plan, chosen)))
                    sink = results_file(output) if output else printed_results(stdout)
                    write = stack.enter_context(sink)
                    bar = progress(plan.name, len(chosen), summary, lambda: solver.generated_tokens)
                    advance = stack.enter_context(bar)
                    for outcome in results:
                        result = outcome.result
                        write(outcome.job.position, result)
                        summary.add(result)
                        if result.error:
                            errors_console().print(plain(f"Problem {result.id}: {result.error}"))
                        advance()
            finally:
                if summary.problems:
                    print_summary(plan.name, summary, perf_counter() - began, solver.preemptions)
    if summary.failed:
        raise SystemExit(1)
