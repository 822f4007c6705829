"""`--config FILE`: a command's flags from TOML, as click's `default_map`."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from ptts.core.errors import UsageError, unknown


def config_option(commands: Mapping[str, click.Command]) -> click.Option:
    """One file may serve all the `commands`, so its keys are checked against them all."""

    def load(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
        if path is not None:
            try:
                ctx.default_map = _defaults(_read(path), ctx.command, commands)
            except UsageError as error:
                raise UsageError(f"{path}: {error}") from error

    return click.Option(
        ["--config"],
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE",
        is_eager=True,
        expose_value=False,
        callback=load,
        help="Flags from a TOML file. Those given here replace them.",
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError("TOML must be saved as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"not valid TOML: {error}") from error


def _defaults(
    content: Mapping[str, Any], command: click.Command, commands: Mapping[str, click.Command]
) -> dict[str, Any]:
    """A key at the top is for each command that has it. One under `[COMMAND]` wins."""
    flags = {name: _flags(each) for name, each in commands.items()}
    known = sorted({key for own in flags.values() for key in own})
    tables = {key: each for key, each in content.items() if key in flags and isinstance(each, dict)}
    shared = {key: each for key, each in content.items() if key not in tables}
    for key, value in shared.items():
        if _dashed(key) not in known:
            raise unknown("key", key, [*known, *flags] if isinstance(value, dict) else known)
    for name, table in tables.items():
        if stray := next((key for key in table if _dashed(key) not in flags[name]), None):
            raise unknown(f"key of [{name}]", stray, sorted(flags[name]))
    own = flags[str(command.name)]
    given = {
        _dashed(k): v for k, v in [*shared.items(), *tables.get(command.name or "", {}).items()]
    }
    return {str(own[k].name): _as_typed(k, own[k], v) for k, v in given.items() if k in own}


def _flags(command: click.Command) -> dict[str, click.Parameter]:
    return {_dashed(word): p for p in command.params for word in p.opts if word != "--config"}


def _dashed(key: str) -> str:
    return key.lstrip("-").replace("_", "-")


def _as_typed(key: str, param: click.Parameter, value: Any) -> Any:
    """As text, so that it is checked as on the command line: click would make 4 of `n = 4.5`."""
    if isinstance(param, click.Option) and param.is_flag:
        if not isinstance(value, bool):
            raise UsageError(f"{key} must be true or false, not {value!r}")
        return value
    if isinstance(value, bool) and isinstance(bare := getattr(param, "flag_value", None), str):
        return bare if value else None  # a flag whose value may be left out
    if isinstance(value, dict) and param.multiple and "=" in (param.metavar or ""):
        return list(_pairs(value, is_dotted=key == "set", repeats=key == "role"))
    values = value if isinstance(value, list) else [value]
    takes_several = param.multiple or param.nargs != 1
    if any(isinstance(each, dict | list) for each in values) or not (
        takes_several or len(values) == 1
    ):
        raise UsageError(f"{key} takes {'a list' if takes_several else 'one value'}, not {value!r}")
    return list(map(_text, values)) if takes_several else _text(values[0])


def _pairs(table: Mapping[str, Any], *, is_dotted: bool, repeats: bool) -> Iterator[str]:
    for key, value in table.items():
        if is_dotted and isinstance(value, dict):  # as TOML reads `race.care = 2`
            yield from (f"{key}.{pair}" for pair in _pairs(value, is_dotted=True, repeats=False))
        else:
            values = value if repeats and isinstance(value, list) else [value]
            yield from (f"{key}={_text(each)}" for each in values)


def _text(value: Any) -> str:
    return json.dumps(value, default=str) if isinstance(value, bool | list | dict) else str(value)
