"""Flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def _pairs(_: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for pair in values:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"expected KEY=VALUE, not {pair!r}", param=param)
        pairs[key] = value
    return pairs


def _arguments(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> Any:
    from ptts.core.options import parse_value

    pairs = _pairs(ctx, param, values)
    return {key.replace("-", "_"): parse_value(value) for key, value in pairs.items()}


def _stack(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _key_values(flag: str, name: str, callback: Any, help: str) -> Callable[[Any], Any]:
    return click.option(
        flag, name, multiple=True, metavar="KEY=VALUE", callback=callback, help=help
    )


plugin_options = _stack(
    _key_values("--set", "options", _pairs, "A strategy's option; `ptts list` shows them."),
    click.option("--aggregator", metavar="NAME", help="How to choose among finished traces."),
    click.option("--verifier", metavar="SPEC", help="What scores traces, such as orm:MODEL."),
)

# Named as `Solver` names them, so that they can be passed on as they are.
model_options = _stack(
    click.option("--model", metavar="ID_OR_FOLDER", help="By default one that suits the machine."),
    click.option(
        "--engine", default="auto", metavar="NAME", help="auto, vllm, transformers or replay."
    ),
    _key_values("--engine-arg", "engine_args", _arguments, "For the engine; VALUE may be JSON."),
    click.option("--lora", metavar="ID_OR_FOLDER", help="A LoRA adapter for the model."),
    click.option("--system-prompt", metavar="TEXT", help="A system message."),
    click.option("--instruction", metavar="TEXT", help="Replaces the answer instruction."),
    _key_values("--template-arg", "template_args", _arguments, "For the chat template."),
    click.option("--temperature", type=float, help="By default as the model recommends."),
    click.option("--top-p", type=float, help="By default as the model recommends."),
    click.option("--top-k", type=int, help="By default as the model recommends."),
    click.option("--max-tokens", type=int, help="The most tokens in one trace."),
    click.option("--length-scale", type=int, help="What depths scale with; by default max-tokens."),
    click.option("--seed", type=int, default=0, show_default=True),
)

verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show the engine's log, and tracebacks of failures."
)
