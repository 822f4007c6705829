from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from ptts.cli.input_options import input_options
from ptts.cli.options import (
    F,
    Flags,
    all_values,
    deadline_option,
    gathered,
    model_options,
    output_options,
    role_option,
    verbose_option,
)
from ptts.cli.terminal import plain, reserved_stdout
from ptts.core.limits import MOST_REPEATS

if TYPE_CHECKING:
    from ptts.files.problems import ProblemSet


def _numbers(ctx: click.Context, param: click.Parameter, lists: tuple[str, ...]) -> list[int]:
    parts = (part for listed in lists for part in listed.split(","))
    return [click.IntRange(min=1)(part, param, ctx) for part in parts]


def _no_shard(_ctx: click.Context, _param: click.Parameter, shard: str | None) -> None:
    if shard is not None:
        raise click.UsageError(
            "eval takes no --shard, as its baseline depends on all the problems. Shard "
            "`ptts record`, merge the shards and replay them, or give each machine its own files "
            "or strategies and join the folders with `ptts report`."
        )


def _several(
    flag: str, name: str, metavar: str, help: str, callback: Any = None
) -> Callable[[F], F]:
    return click.option(flag, name, multiple=True, metavar=metavar, callback=callback, help=help)


@click.command("eval")
@click.argument("problems", nargs=-1, required=True, metavar="FILE...")
@_several("--strategy", "strategies", "NAME", "From `ptts list`, or module:Name. Repeat it.")
@_several("-n", "sizes", "N,N,...", "The most traces for a problem.", _numbers)
@_several(
    "--token-budget", "token_budgets", "N,N,...", "The most generated tokens for one.", _numbers
)
@_several("--set", "options", "KEY=VALUE,...", "An option; several values sweep it.", all_values)
@_several("--aggregator", "aggregators", "NAME", "How to choose among traces. Repeat it.")
@_several("--verifier", "verifiers", "SPEC", "What scores traces, such as orm:MODEL. Repeat it.")
@deadline_option
@gathered(
    "plugins",
    *("strategies", "sizes", "token_budgets", "options", "aggregators", "verifiers", "deadline"),
)
@click.option(
    "--repeats",
    type=click.IntRange(1, MOST_REPEATS),
    default=1,
    metavar="R",
    help="Solve each problem R times, with other samples.",
)
@click.option("--by", metavar="FIELD", help="Also split each row by this field of the problems.")
@click.option("--keep-traces", is_flag=True, help="Keep every trace, and show it in the report.")
@click.option("--one-at-a-time", is_flag=True, help="Measure latency alone, and not under load.")
@_several("--timeline", "timelines", "ID", "A problem to draw. By default the first three.")
@click.option("--shard", hidden=True, expose_value=False, callback=_no_shard)
@gathered("how", "repeats", "by", "keep_traces", "one_at_a_time", "timelines")
@role_option
@model_options
@input_options
@output_options("Where report.html and summary.json go. A run there is extended.", folder=True)
@verbose_option
def evaluate_strategies(
    problems: tuple[str, ...],
    plugins: Flags,
    how: Flags,
    reading: Flags,
    output: Path,
    overwrite: bool,
    **model: Any,
) -> None:
    """Measure accuracy against cost, beside plain voting.

    Each FILE, and each file of a folder, has its own rows. --set KEY=VALUE goes to each strategy
    that has the option, --set STRATEGY.KEY=VALUE to one.
    """
    from ptts.cli.progress import errors_console, progress
    from ptts.cli.report import print_tables
    from ptts.cli.running import saying_how_to_resume
    from ptts.eval.evaluation import Evaluation
    from ptts.eval.findings import with_mean
    from ptts.eval.folder import JOURNAL, REPORT, SUMMARY, open_folder, save
    from ptts.eval.inputs import expanded
    from ptts.eval.report.tables import headline, tables
    from ptts.eval.settings import run_settings
    from ptts.eval.sweep import Sweep, plan_cells
    from ptts.files.outputs import refuse_inputs
    from ptts.solver.models import checked_models

    with reserved_stdout() as stdout:
        sources = expanded(problems)
        for name in (JOURNAL, SUMMARY, REPORT):
            refuse_inputs(output / name, sources)
        cells = plan_cells(**plugins, engine=model["engine"])
        model = checked_models(model, [cell.plan for cell in cells])
        with _checked_files(sources, reading, model, stdout) as (files, model):
            settings = run_settings("eval", files[0], model, one_at_a_time=how["one_at_a_time"])
            with (
                open_folder(output, settings, overwrite=overwrite) as journal,
                saying_how_to_resume(True),
            ):
                evaluation = Evaluation(Sweep(cells=cells, **how), files, model, journal, progress)
                *_, whole = parts = with_mean(found := evaluation.run())
                if whole.succeeded:
                    save(found, evaluation, output)
        notes = list(whole.notes)
        if whole.succeeded:
            title = f"{len(found)} files" if len(found) > 1 else whole.description.title
            print_tables(f"{title}: {headline(whole)}.", tables(parts), stdout)
            notes.insert(0, f"Wrote {output / REPORT} and {output / SUMMARY}.")
        if unasked := "; ".join(evaluation.log.unasked()):
            notes.append(f"Kept in {journal.path}, and not asked for this time: {unasked}.")
        for note in notes:
            errors_console().print(plain(note))
    if whole.failed:
        raise SystemExit(1)


@contextmanager
def _checked_files(
    sources: Sequence[str], reading: Flags, model: Flags, stdout: TextIO
) -> Iterator[tuple[list[ProblemSet], Flags]]:
    from ptts.cli.inputs import checked_input

    if reading["dry_run"]:
        for source in sources:
            with suppress(SystemExit), checked_input(source, reading, model, stdout):
                pass
        raise SystemExit(0)
    with ExitStack() as stack:
        files = []
        for source in sources:
            problems, model = stack.enter_context(checked_input(source, reading, model, stdout))
            files.append(problems)
        yield files, model
