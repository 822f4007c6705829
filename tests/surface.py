"""What programs may rely on. To add to it: python -m tests.surface > tests/surface.txt"""

import inspect
from dataclasses import fields, is_dataclass

import click

import ptts
from ptts import rl
from ptts.aggregators import AGGREGATORS
from ptts.cli import main
from ptts.core.options import options_of
from ptts.core.sampling import Sampling
from ptts.core.tokens import Token
from ptts.engines import ENGINES
from ptts.judges import JUDGES
from ptts.runtime.plugins import Aggregator
from ptts.runtime.tally import AnswerGroup, Tally
from ptts.serve.app import Service
from ptts.serve.asking import _Body
from ptts.strategies import STRATEGIES
from ptts.verifiers import VERIFIERS
from tests.scripted import ScriptedEngine, says, solve

# Built-in plug-ins need these, and they take or give private types.
PRIVATE = {
    "ptts.Context.compute()": None,
    "ptts.Context.grader()": None,
    "ptts.Context.room()": None,
    "ptts.Context.untimed()": None,
    "ptts.Context.short_replies()": None,
    "ptts.Context": {"scorer"},
    "ptts.Usage.add()": None,
    "ptts.Context.start()": {"decoding="},
    "ptts.Needs": {"helpers"},
    "ptts.Needs()": {"helpers="},
    "ptts.Trace": {"spans"},
    "ptts.option()": {"plugin="},
    "Token": {"state"},
    "Question": {"briefing", "code", "verbatim"},
    **dict.fromkeys(["ptts.Context()", "ptts.Trace()", "Tally()", "Token()"]),
    **dict.fromkeys(["Camp()", "Aggregator()"]),
}


def surface():
    """Each name, with its parts: arguments, attributes, flags or options."""
    found = _python() | _commands() | _plugins() | _http()
    for name, private in PRIVATE.items():
        if private is None:
            del found[name]
        else:
            found[name] = [part for part in found[name] if part not in private]
    return found


def _python():
    found = {}
    for module in (ptts, rl):
        for name in module.__all__:
            found |= _described(f"{module.__name__}.{name}", getattr(module, name))
    for handed_out in (Tally, AnswerGroup, Token, Aggregator):
        found |= _described(handed_out.__name__, handed_out)
    for name, instance in _handed_to_a_strategy().items():
        own = (key for key in vars(instance) if not key.startswith("_"))
        found[name] = sorted({*found.get(name, ()), *own})
    return found | {"sampling": list(options_of(Sampling))}


def _handed_to_a_strategy():
    seen = {}

    class Looking(ptts.Strategy):
        async def solve(self, ctx):
            [trace] = await ctx.wait(ctx.start())
            seen.update({"ptts.Context": ctx, "ptts.Trace": trace, "Question": ctx.question})
            return ptts.Choice.of(trace)

    solve(ScriptedEngine([says(1)]), Looking())
    return seen


def _commands():
    return {
        f"ptts {name}": [
            word
            for each in command.params
            for word in (each.opts if isinstance(each, click.Option) else [each.name.upper()])
        ]
        for name, command in main.commands.items()
    }


def _plugins():
    """`name:value` sets the first option, and the settings of stored runs hold the class's name."""
    found = {f"engine {name}": sorted(entry.features) for name, entry in ENGINES.items()}
    for registry in (STRATEGIES, VERIFIERS, JUDGES, AGGREGATORS):
        found[f"{registry.kind} entry points"] = [registry._group]
        for name in registry.builtin:
            options = list(options_of(plugin := registry.load(name)))
            first = [f"0:{option}" for option in options[:1]]
            found[f"{registry.kind} {name}"] = [f"class:{plugin.__name__}", *first, *options[1:]]
    return found


def _http():
    paths = Service(None, None, None, 1, 1).app().openapi()["paths"]
    routes = [f"{verb.upper()}:{path}" for path, verbs in paths.items() for verb in verbs]
    return {"routes": routes, "request fields": list(_Body.model_fields)}


def _described(name, value):
    if not inspect.isclass(value):
        return {f"{name}()": _arguments(value)}
    owners = [owner for owner in value.__mro__ if owner.__module__.startswith("ptts")]
    members = {key for owner in owners for key in vars(owner) if not key.startswith("_")}
    members |= {spec.name for spec in fields(value)} if is_dataclass(value) else set()
    methods = {key for key in members if inspect.isroutine(inspect.getattr_static(value, key, 0))}
    methods -= {key for key in methods if not callable(getattr(value, key))}
    found = {name: sorted(members - methods)}
    if not issubclass(value, Exception):
        found[f"{name}()"] = _arguments(value)
    return found | {f"{name}.{key}()": _arguments(getattr(value, key)) for key in sorted(methods)}


def _arguments(function):
    """`0:x` may be given first, `x=` may be left out."""
    given = [
        each for each in inspect.signature(function).parameters.values() if each.name != "self"
    ]
    prefixes = {inspect.Parameter.VAR_KEYWORD: "**", inspect.Parameter.VAR_POSITIONAL: "*"}
    return [
        ("" if each.kind is each.KEYWORD_ONLY else prefixes.get(each.kind, f"{at}:"))
        + each.name
        + "=" * (each.default is not each.empty)
        for at, each in enumerate(given)
    ]


if __name__ == "__main__":
    for name, parts in surface().items():
        print(" ".join([name, "|", *parts]))
