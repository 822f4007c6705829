"""From `--set` flags to the options of each strategy, and from options to labels."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import Field
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ptts.aggregators import AGGREGATORS
from ptts.core.errors import UsageError, unknown
from ptts.core.options import default_of, options_of, parse_value
from ptts.guessers import GUESSERS
from ptts.runtime.registry import Registry
from ptts.runtime.tools.options import ToolOptions
from ptts.solver.plan import is_tool_option
from ptts.strategies import STRATEGIES
from ptts.verifiers import DEFAULT_VERIFIER, VERIFIERS

Settings = Mapping[str, Sequence[Any]]
"""Each key of `--set`, with all the values that it was given."""

_BESIDE = ("aggregator", "verifier")
_NOT_OPTIONS = ("strategy", "n", "token_budget", "tool_options")
# Any other key that a row lacks is of another plug-in, or of a later version.
_ONLY_IF_SET = re.compile(r"tools\..*|guesser|deadline")


def share_out(settings: Settings, names: Sequence[str]) -> dict[str, Settings]:
    """`KEY` goes to each strategy that has it. `STRATEGY.KEY` goes to that one, and wins."""
    known = {name: _options(STRATEGIES, name) for name in names}
    general: dict[str, dict[str, list[Any]]] = {name: {} for name in names}
    particular: dict[str, dict[str, list[Any]]] = {name: {} for name in names}
    for key, values in settings.items():
        head = _plain(key).partition(".")[0]
        if owner := next((name for name in names if key.startswith(f"{name}.")), None):
            particular[owner].setdefault(_plain(key[len(owner) + 1 :]), []).extend(values)
        elif takers := [name for name in names if head in (*known[name], *_BESIDE)]:
            specs = [known[name][head] for name in takers if head in known[name]]
            if len({spec.metadata.get("help") for spec in specs}) > 1:
                raise UsageError(
                    f"{head} means different things to {' and '.join(takers)}: "
                    f"say whose it is, as in --set {takers[0]}.{key}={values[0]}"
                )
            for name in takers:
                general[name].setdefault(_plain(key), []).extend(values)
        elif is_tool_option(key):
            for name in names:
                general[name].setdefault(_plain(key), []).extend(values)
        else:
            choices = sorted({option for own in known.values() for option in own})
            raise unknown(f"{' or '.join(known)} option", key, choices)
    return {name: general[name] | particular[name] for name in names}


def combinations(
    settings: Settings, strategy: str, aggregator: str | None, verifier: str | None
) -> Iterator[dict[str, Any]]:
    """The options of each run. Values with commas are several, unless the option takes text or a
    list: those are swept by repeating the key."""
    plugin = _load(STRATEGIES, strategy)
    beside: dict[str, tuple[Registry[Any], Any]] = {
        "aggregator": (AGGREGATORS, aggregator or getattr(plugin, "default_aggregator", None)),
        "verifier": (VERIFIERS, verifier or DEFAULT_VERIFIER),
    }

    def sweeps(key: str, chosen: Mapping[str, Any]) -> bool:
        *slots, name = key.split(".")
        is_for_tools = is_tool_option(key) and key not in options_of(plugin)
        if is_for_tools and "guess" in (name, *slots):
            guesser = chosen.get("guess", chosen.get("tools.guess", "none"))
            return name == "guess" or (
                guesser != "none" and _takes_no_commas(_load(GUESSERS, guesser), name)
            )
        owner = ToolOptions if is_for_tools else plugin
        for depth, slot in enumerate(slots, 1):
            if depth == 1 and slot in beside:
                owner = _load(*beside[slot])
            elif (spec := options_of(owner).get(slot)) and (kind := spec.metadata.get("plugin")):
                owner = _load(kind, chosen.get(".".join(slots[:depth]), default_of(spec)))
        return _takes_no_commas(owner, name)

    def extend(chosen: dict[str, Any], keys: Sequence[str]) -> Iterator[dict[str, Any]]:
        if not keys:
            yield chosen
            return
        for given in settings[key := keys[0]]:
            for value in _several(given) if sweeps(key, chosen) else [given]:
                yield from extend(chosen | {key: value}, keys[1:])

    return extend({}, sorted(settings, key=lambda key: key.count(".")))


def for_aggregator(settings: Settings, own: str | None, all_: Sequence[str | None]) -> Settings:
    """Less the options that only the other aggregators have."""
    others = {key for each in all_ for key in _options(AGGREGATORS, each)}
    lacking = {f"aggregator.{key}" for key in others - _options(AGGREGATORS, own).keys()}
    return {k: v for k, v in settings.items() if ".".join(k.split(".")[:2]) not in lacking}


def flattened(plan: Mapping[str, Any]) -> dict[str, Any]:
    """A plan as it is stored, under the keys of `--set`, less its name, n and budget."""

    def pairs(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Mapping) and "name" in value:
            yield path, re.sub(r"(?<=[a-z])(?=[A-Z])", "-", str(value["name"])).lower()
            for key in [key for key in value if key != "name"]:
                yield from pairs(f"{path}.{key}", value[key])
        else:
            yield path, value

    found = (pair for key, value in plan.items() for pair in pairs(key, value))
    usual = {f"tool_options.{k}": default_of(spec) for k, spec in options_of(ToolOptions).items()}
    found = ((k.replace("tool_options.", "tools."), v) for k, v in found if usual.get(k, ...) != v)
    own = {key.removeprefix("strategy."): value for key, value in found}
    return {key: value for key, value in own.items() if key not in _NOT_OPTIONS}


def labels(named: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """Each name, with those of its values that differ among all of that name."""
    seen: dict[tuple[str, str], set[str]] = {}
    for name, values in named:
        for key, value in values.items():
            seen.setdefault((name, key), set()).add(_shown(value))
    for (name, key), shown in seen.items():
        if _ONLY_IF_SET.fullmatch(key):
            shown |= {_shown(own.get(key)) for other, own in named if other == name}
    return [
        label(name, {key: value for key, value in own.items() if len(seen[name, key]) > 1})
        for name, own in named
    ]


def label(name: str, values: Mapping[str, Any]) -> str:
    return " ".join([name, *(f"{key}={_shown(value)}" for key, value in values.items())])


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    if isinstance(value, str) and re.fullmatch(r"\S+", value):
        return value
    return "none" if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _several(given: Any) -> list[Any]:
    if isinstance(listed := parse_value(given) if isinstance(given, str) else None, list):
        return [each if isinstance(each, str) else json.dumps(each) for each in listed] or [given]
    if not isinstance(given, str):
        return [given]
    names, colon, own = given.partition(":")  # a plug-in's own value may hold commas
    *parts, last = (part.strip() for part in names.split(","))
    return [*parts, last + colon + own]


def _takes_no_commas(owner: Any, name: str) -> bool:
    if (spec := options_of(owner).get(name)) is None or spec.metadata.get("plugin"):
        return spec is not None
    with suppress(NameError):  # a hint that is imported only for type checkers
        hint = get_type_hints(owner if isinstance(owner, type) else type(owner))[name]
        kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else [hint]
        return all((get_origin(k) or k) in (int, float, bool, NoneType, Literal) for k in kinds)
    return False


def _options(registry: Registry[Any], spec: str | None) -> dict[str, Field[Any]]:
    return options_of(_load(registry, spec))


def _load(registry: Registry[Any], spec: Any) -> Any:
    if not isinstance(spec, str):
        return spec
    name = spec.partition(":")[0]
    return registry.load(name if name in registry.builtin else spec)


def _plain(key: str) -> str:
    return key.replace("-", "_")
