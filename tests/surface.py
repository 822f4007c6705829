"""What programs may rely on. To add to it: python -m tests.surface > tests/surface.txt"""

import inspect
from dataclasses import fields, is_dataclass

import click

import ptts
from ptts import rl
from ptts.cli import main
from ptts.core.tally import Tally
from ptts.core.tokens import Token
from ptts.plan import catalogue
from ptts.serve.app import Service
from ptts.serve.asking import _Body


def surface():
    """Each name, with its parts: arguments, attributes, flags or options."""
    found = {}
    for module in (ptts, rl):
        for name in module.__all__:
            found |= _described(f"{module.__name__}.{name}", getattr(module, name))
    for handed_out in (Tally, Token):
        found |= _described(handed_out.__name__, handed_out)
        del found[f"{handed_out.__name__}()"]
    for made_by_ptts in ("Context", "Trace"):
        del found[f"ptts.{made_by_ptts}()"]
    for name, command in main.commands.items():
        found[f"ptts {name}"] = [
            word
            for each in command.params
            for word in (each.opts if isinstance(each, click.Option) else [each.name.upper()])
        ]
    for entries in catalogue().values():
        for entry in entries:
            found[f"{entry['kind']} {entry['name']}"] = [each["name"] for each in entry["options"]]
    paths = Service(None, None, None, 1, 1).app().openapi()["paths"]
    found["routes"] = [f"{verb.upper()}:{path}" for path, verbs in paths.items() for verb in verbs]
    found["request fields"] = list(_Body.model_fields)
    return found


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
