"""Flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from ptts.core.options import parse_value
from ptts.engines import ENGINES

Flags = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Any])


def all_values(_: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> Flags:
    """Each key of a repeated KEY=VALUE flag, with the list of its values."""
    values: dict[str, list[str]] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"expected KEY=VALUE, not {pair!r}", param=param)
        values.setdefault(key, []).append(value)
    return values


def _pairs(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> Flags:
    return {key: values[-1] for key, values in all_values(ctx, param, pairs).items()}


def _arguments(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Flags:
    pairs = _pairs(ctx, param, values)
    return {key.replace("-", "_"): parse_value(value) for key, value in pairs.items()}


def _roles(ctx: click.Context, param: click.Parameter, pairs: tuple[str, ...]) -> Flags:
    return {
        role: [parse_value(model) if model.startswith("{") else model for model in models]
        for role, models in all_values(ctx, param, pairs).items()
    }


def _log(_ctx: click.Context, _param: click.Parameter, verbose: bool) -> None:
    from ptts.cli.logs import set_up_logging

    set_up_logging(verbose)


def _seed() -> int | None:
    """A run that is written down can be repeated. A server must not repeat itself on a restart."""
    return None if click.get_current_context().command.name == "serve" else 0


def stack(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def gathered(name: str, *keys: str) -> Callable[[Any], Any]:
    """Hands a command those of these flags that it has as one mapping, `name`."""

    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def gathering(**flags: Any) -> Any:
            together = {key: flags.pop(key) for key in keys if key in flags}
            return command(**flags, **{name: together})

        return gathering

    return apply


def _key_values(flag: str, name: str, callback: Any, help: str) -> Callable[[Any], Any]:
    return click.option(
        flag, name, multiple=True, metavar="KEY=VALUE", callback=callback, help=help
    )


# None where it is not given, as in the settings of runs from before there was such a flag.
keep_traces_option = click.option(
    "--keep-traces",
    is_flag=True,
    callback=lambda _ctx, _param, given: given or None,
    help="Keep the vote and every trace in each result.",
)

open_ended_option = click.option(
    "--open-ended", is_flag=True, help="The whole reply is the answer."
)


def output_options(help: str, *, folder: bool = False, required: bool = True) -> Callable[[F], F]:
    path = click.Path(file_okay=not folder, dir_okay=folder, path_type=Path)
    metavar = "FOLDER" if folder else "FILE"
    return stack(
        click.option("-o", "--output", type=path, metavar=metavar, required=required, help=help),
        click.option("--overwrite", is_flag=True, help="Start afresh, and replace what is there."),
    )


strategy_options = stack(
    click.option(
        "--strategy", metavar="NAME", help="From `ptts list`, or module:Name. [default: race]"
    ),
    click.option("-n", type=click.IntRange(min=1), help="The most traces for a problem."),
)

role_option = click.option(
    "--role",
    "roles",
    multiple=True,
    metavar="ROLE=MODEL[@URL]",
    callback=_roles,
    help="A second model, for a strategy that has such a role.",
)

deadline_option = click.option(
    "--deadline",
    type=float,
    metavar="SECONDS",
    help="Give a problem's best answer so far after this long.",
)

# `plugins` holds the arguments of `make_plan`. The roles belong with the model's flags.
plugin_options = stack(
    _key_values("--set", "options", _pairs, "A strategy's option; `ptts list` shows them."),
    click.option("--aggregator", metavar="NAME", help="How to choose among finished traces."),
    click.option("--verifier", metavar="SPEC", help="What scores traces, such as orm:MODEL."),
    role_option,
    click.option(
        "--token-budget", type=int, metavar="N", help="The most generated tokens for a problem."
    ),
    deadline_option,
    gathered(
        "plugins", "strategy", "n", "options", "aggregator", "verifier", "token_budget", "deadline"
    ),
)

grading_options = stack(
    click.option("--grader", metavar="NAME", help="From `ptts list`, or module:Name."),
    click.option("--extract", metavar="RULE", help="Find answers by regex:PATTERN or json:FIELD."),
    click.option(
        "--function-timeout",
        type=click.FloatRange(0, min_open=True),
        default=600.0,
        metavar="SECONDS",
        help="For each call of a function of your own; by default 600.",
    ),
    click.option(
        "--unsafe-code", is_flag=True, help="Run a model's code even where there is no sandbox."
    ),
)

thinking_options = stack(
    click.option("--family", metavar="NAME", help="Such as qwen3; by default as the model shows."),
    click.option(
        "--thinking-markers",
        nargs=2,
        metavar="OPEN CLOSE",
        help="What stands around the thinking, for a model of no known family.",
    ),
)

# Named as `Solver` names them, so that they can be passed on as they are.
model_options = stack(
    click.option("--model", metavar="ID_OR_FOLDER", help="By default one that suits the machine."),
    click.option(
        "--engine",
        default="auto",
        metavar="NAME",
        help=f"One of auto, {', '.join(ENGINES)}.",
    ),
    click.option(
        "--gpu",
        metavar="NAME",
        help="With --engine replay: model the seconds on h100, a100, rtx4090 or "
        "memory=GB,bandwidth=GB/S,tflops=T.",
    ),
    click.option("--base-url", metavar="URL", help="An OpenAI-compatible server to use."),
    click.option(
        "--replicas", type=click.IntRange(min=1), default=1, metavar="R", help="Engines, on Ray."
    ),
    click.option(
        "--speculate", metavar="METHOD", help="auto, auto:DRAFTER, ngram, mtp, draft:MODEL, ..."
    ),
    _key_values("--engine-arg", "engine_args", _arguments, "For the engine; VALUE may be JSON."),
    click.option("--lora", metavar="ID_OR_FOLDER", help="A LoRA adapter for the model."),
    click.option("--system-prompt", metavar="TEXT", help="A system message."),
    click.option("--instruction", metavar="TEXT", help="Replaces the answer instruction."),
    _key_values("--template-arg", "template_args", _arguments, "For the chat template."),
    thinking_options,
    click.option(
        "--tool",
        "tools",
        multiple=True,
        metavar="SPEC",
        callback=lambda _ctx, _param, given: list(given) or None,
        help="python, module:function, or mcp: with a command or a URL.",
    ),
    click.option("--tool-format", metavar="NAME", help="By default that of the model's family."),
    click.option("--temperature", type=float, help="By default as the model recommends."),
    click.option("--top-p", type=float, help="By default as the model recommends."),
    click.option("--top-k", type=int, help="By default as the model recommends."),
    click.option("--presence-penalty", type=float, help="By default as the model recommends."),
    click.option("--max-tokens", type=int, help="The most tokens in one trace."),
    click.option("--length-scale", type=int, help="What depths scale with: twice a usual trace."),
    click.option("--seed", type=int, default=_seed, help="By default 0; serve draws one."),
    grading_options,
)

verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=_log,
    help="Show the engine's log, and tracebacks of failures.",
)
