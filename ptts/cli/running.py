"""The loop of the commands that take each problem once: load, run, show progress, sum up."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from time import perf_counter
from typing import Any

from ptts.cli.progress import errors_console, print_summary, progress
from ptts.cli.terminal import plain
from ptts.core.errors import EngineLostError
from ptts.core.result import Result
from ptts.eval.provenance import Provenance
from ptts.eval.summary import Summary
from ptts.files.problem_journal import ProblemJournal
from ptts.files.problems import ProblemSet
from ptts.files.secrets import storable
from ptts.files.shards import WHOLE, Shard
from ptts.scheduler.dispatcher import Job, Outcome
from ptts.solver.plan import Plan
from ptts.solver.runner import Runner


@contextmanager
def saying_how_to_resume(is_stored: bool) -> Iterator[None]:
    try:
        yield
    except EngineLostError as error:
        advice = (
            "What is finished is kept: run the same command again to go on."
            if is_stored
            else "With -o FILE, the same command would go on from where it stops."
        )
        raise EngineLostError(f"{str(error).rstrip('.')}. {advice}") from error


def run_problems(
    plan: Plan,
    problems: ProblemSet,
    model: Mapping[str, Any],
    take: Callable[[Outcome], None],
    *,
    shard: Shard = WHOLE,
    stored: ProblemJournal | None = None,
    earlier: Iterable[Result] = (),
    resumed: Callable[[Iterable[Job]], Iterable[Job]] = iter,
) -> Summary:
    """Gives `take` the outcome of each problem that `stored` lacks, as it ends.

    The summary also covers the `earlier` results. With nothing left to do, no model is loaded.
    `resumed` gives the jobs what earlier runs have left for them.
    """
    provenance = None if stored is None else Provenance(stored.journal, model, {"": plan})
    summary = Summary()
    for result in earlier:
        summary.add(result)
    done = stored or ()
    total = len(shard.positions(len(problems)))
    left = total - len(done)
    if provenance and left:
        provenance.check_unfinished()
    elif provenance:
        provenance.check_finished()
    if stored:
        state = f"{len(stored):,} of {total:,} problems are done already"
        errors_console().print(plain(f"{stored.path}: {state}."))
    if not left:
        print_summary(plan.name, summary)
        return summary

    jobs = resumed(
        Job(at, each) for at, each in enumerate(problems) if at in shard and at not in done
    )
    with Runner(**model) as runner, saying_how_to_resume(stored is not None):
        if provenance:
            provenance.check_loaded(runner)
        models, began, tokens_before = runner.models, perf_counter(), summary.usage.generated_tokens
        try:
            with (
                closing(runner.stream(plan, jobs)) as outcomes,
                progress(plan.name, left, summary, lambda: models.generated_tokens) as advance,
            ):
                for outcome in outcomes:
                    take(replace(outcome, result=(result := storable(outcome.result))))
                    summary.add(result)
                    if result.error:
                        errors_console().print(plain(f"Problem {result.id}: {result.error}"))
                    advance()
        finally:
            seconds = perf_counter() - began
            print_summary(plan.name, summary, seconds, runner.model.preemptions(), tokens_before)
    return summary
