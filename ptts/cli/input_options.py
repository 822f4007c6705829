"""Flags that say which problems of an input are read, and from which fields."""

from collections.abc import Callable
from typing import Any

import click

from ptts.cli.options import gathered, open_ended_option, stack
from ptts.core.errors import UsageError


def _field(flag: str, role: str, **details: Any) -> Callable[[Any], Any]:
    """All of these reach the command as one mapping, `fields`."""

    def collect(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
        named = ctx.params.setdefault("fields", {})
        if value is not None:
            named[role] = value

    return click.option(flag, callback=collect, expose_value=False, **details)


def _named_field(role: str, holds: str) -> Callable[[Any], Any]:
    return _field(f"--{role}-field", role, metavar="NAME", help=f"The field that holds {holds}.")


field_options = stack(
    _named_field("problem", "the problem, or several with commas between them"),
    _named_field("answer", "the reference answer"),
    _named_field("id", "the id"),
    _named_field("choices", "the options to choose from"),
    _field("--ignore-fields", "ignore", metavar="NAMES", help="Fields to leave unread."),
    _field(
        "--choice-answer",
        "choice_answer",
        type=click.Choice(["letter", "text", "from-0", "from-1"]),
        help="How the reference names the right option.",
    ),
)
response_field_option = _named_field("response", "the response")
tokens_field_option = _named_field("tokens", "its length in tokens, or its token ids")

keep_fields_option = _field(
    "--keep-fields",
    "keep",
    is_flag=False,
    flag_value="*",
    metavar="[NAMES]",
    help="Carry these fields of the input along; without names, all that nothing else reads.",
)

dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show the fields, the grader and the first prompt, and stop."
)

# `reading` is for `checked_input`.
input_options = stack(
    field_options,
    keep_fields_option,
    click.option(
        "--limit", type=click.IntRange(min=1), metavar="K", help="Only the first K problems."
    ),
    open_ended_option,
    dry_run_option,
    gathered("reading", "fields", "limit", "open_ended", "dry_run"),
)


def _shard(_: click.Context, param: click.Parameter, text: str) -> Any:
    from ptts.files.shards import Shard

    try:
        return Shard.parse(text)
    except UsageError as error:
        raise click.BadParameter(str(error), param=param) from error


shard_option = click.option(
    "--shard",
    default="1/1",
    metavar="I/N",
    callback=_shard,
    help="Only every Nth problem, from the Ith on. `ptts merge` joins the files.",
)
