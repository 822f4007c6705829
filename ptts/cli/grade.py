from pathlib import Path
from typing import Any

import click

from ptts.cli.input_options import dry_run_option, field_options, response_field_option
from ptts.cli.options import grading_options, output_options, thinking_options
from ptts.core.errors import UsageError


@click.command()
@click.argument("responses")
@click.option("--problems", metavar="FILE", help="Take the references from here, by id.")
@field_options
@response_field_option
@click.option("--seed", type=int, help="For shuffled options; by default the run's own, or 0.")
@thinking_options
@grading_options
@dry_run_option
@output_options("Write JSON Lines here instead of to standard output.", required=False)
def grade(
    responses: str,
    problems: str | None,
    fields: dict[str, str],
    seed: int | None,
    family: str | None,
    thinking_markers: tuple[str, str] | None,
    dry_run: bool,
    output: Path | None,
    overwrite: bool,
    **grading: Any,
) -> None:
    """Grade a file of problems that each have a response, or a list of them."""
    import asyncio
    from contextlib import closing

    from ptts.cli.dry_run import describe_responses
    from ptts.cli.inputs import graders_of
    from ptts.cli.logs import set_up_logging
    from ptts.cli.verdicts import grade_and_sum_up, opened_output
    from ptts.core.families import named_family, thinking_of
    from ptts.files.outputs import refuse_inputs
    from ptts.files.responses import read_responses

    set_up_logging(verbose=False)
    thinking = thinking_of(named_family(family, thinking_markers))
    seed = _seed_of(responses) if seed is None else seed
    output = None if str(output) == "-" else output
    if output:
        refuse_inputs(output, [responses, problems])
    with closing(graders_of(grading)) as graders:
        rows = list(read_responses(responses, fields=fields, seed=seed, problems=problems))
        if not rows:
            raise UsageError(f"{responses} holds no responses")
        asyncio.run(graders.check(row.problem for row in rows))
        if dry_run:
            click.echo(describe_responses(responses, rows, graders, fields))
            return
        with opened_output(output, overwrite=overwrite) as file:
            errors = asyncio.run(grade_and_sum_up(rows, graders, thinking, file))
    if errors:
        raise SystemExit(1)


def _seed_of(results: str) -> int:
    """Under another seed, the letters of a run would stand for other options."""
    from ptts.files.sidecar import stored_run

    return int((stored_run(Path(results)) or {}).get("settings", {}).get("seed") or 0)
