from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from ptts.cli.options import (
    Flags,
    gathered,
    input_options,
    model_options,
    output_options,
    plugin_options,
    verbose_option,
)
from ptts.cli.terminal import plain, reserved_stdout

if TYPE_CHECKING:
    from ptts.eval.findings import Findings

# A table is never squeezed to fit, as that would cut digits off.
_ANY_WIDTH = 1000


def _budgets(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> list[int]:
    parts = (part for listed in lists for part in listed.split(","))
    return [click.IntRange(min=1)(part, param, ctx) for part in parts]


@click.command("eval")
@click.argument("problems")
@click.option(
    "--strategy",
    "strategies",
    multiple=True,
    metavar="NAME",
    help="A name from `ptts list`, or module:Name. Repeat it for more.",
)
@click.option(
    "-n",
    "budgets",
    multiple=True,
    metavar="N,N,...",
    callback=_budgets,
    help="The budgets to try: the most traces for a problem.",
)
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    default=1,
    metavar="R",
    help="Solve each problem R times, with other samples.",
)
@click.option("--one-at-a-time", is_flag=True, help="Measure latency alone, and not under load.")
@click.option(
    "--timeline",
    "timelines",
    multiple=True,
    metavar="ID",
    help="A problem whose traces the report draws. By default the first three.",
)
@gathered("how", "repeats", "one_at_a_time", "timelines")
@plugin_options
@model_options
@input_options
@output_options("Where report.html and summary.json go.", folder=True)
@verbose_option
def evaluate_strategies(
    problems: str,
    strategies: tuple[str, ...],
    budgets: list[int],
    how: Flags,
    plugins: Flags,
    reading: Flags,
    output: Path,
    overwrite: bool,
    **model: Any,
) -> None:
    """Measure accuracy against cost, beside plain voting.

    --set KEY=VALUE goes to each strategy that has the option, --set STRATEGY.KEY=VALUE to one.
    """
    from ptts.cli.inputs import checked_input
    from ptts.cli.progress import errors_console, progress
    from ptts.cli.running import saying_how_to_resume
    from ptts.eval.evaluation import Evaluation
    from ptts.eval.folder import REPORT, SUMMARY, open_folder, save
    from ptts.eval.settings import run_settings
    from ptts.eval.sweep import Sweep, plan_cells
    from ptts.solver.models import checked_models

    with reserved_stdout() as stdout:
        cells = plan_cells(strategies, budgets, **plugins, engine=model["engine"])
        model = checked_models(model, [cell.plan for cell in cells])
        sweep = Sweep(cells=cells, **how)
        plans = {f"{cell.plan.name}, n = {cell.n}": cell.plan for cell in cells}
        with checked_input(problems, reading, model, stdout) as (chosen, model):
            settings = run_settings("eval", chosen, model, sweep=plans, **how)
            with (
                open_folder(output, settings, overwrite=overwrite) as journal,
                saying_how_to_resume(True),
            ):
                findings = Evaluation(sweep, chosen, model, journal, progress).run()
                if findings.succeeded:
                    save(findings, journal.sidecar, output)
        if findings.succeeded:
            _print_tables(findings, stdout)
            errors_console().print(plain(f"Wrote {output / REPORT} and {output / SUMMARY}."))
        for note in findings.notes:
            errors_console().print(plain(note))
    if findings.failed:
        raise SystemExit(1)


def _print_tables(findings: Findings, stdout: TextIO) -> None:
    from textwrap import fill

    from rich.console import Console
    from rich.table import Column, Table

    from ptts.eval.report.tables import headline, tables

    console = Console(file=stdout, width=_ANY_WIDTH, markup=False, emoji=False, highlight=False)
    console.print(plain(f"{findings.description.title}: {headline(findings)}."))
    for table in tables(findings):
        first, *figures = table.header
        columns = (Column(name, justify="right") for name in figures)
        grid = Table(first, *columns, box=None, pad_edge=False)
        for cells in table.rows:
            grid.add_row(*map(plain, cells))
        console.print("\n" + fill(f"{table.title}. {table.caption}", 100), style="dim")
        console.print(grid)
