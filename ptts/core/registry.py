"""Finding a plug-in by name, by entry point or by import path, and setting its options."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from ptts.core.errors import PttsError, UsageError, describe, unknown
from ptts.core.options import default_of, options_of, parse_options

T = TypeVar("T")


class Registry(Generic[T]):
    """All plug-ins of one kind. Nothing is imported until it is asked for.

    A spec is `name`, `name:value` (which sets the first option), `package.module:Name`,
    a class or an instance. Options with a dot, such as `judge.model`, go to a nested plug-in.
    """

    def __init__(
        self,
        kind: str,
        group: str,
        method: str,
        builtin: Mapping[str, str],
        from_function: Any = None,
    ) -> None:
        self.kind = kind
        self._group = group
        self._method = method
        self.builtin = builtin
        self._from_function = from_function

    def paths(self) -> dict[str, str]:
        """Import paths by name. An entry point cannot take a built-in's name."""
        found = {e.name: e.value for e in entry_points(group=self._group)}
        return {**self.builtin, **{k: v for k, v in found.items() if k not in self.builtin}}

    def load(self, name: str) -> Any:
        """The class, instance or function behind a name or an import path."""
        path = self.builtin.get(name) or self.paths().get(name, name)
        module, colon, attribute = path.partition(":")
        if not colon:
            raise unknown(self.kind, name, self.paths())
        # A console script, unlike `python -m`, does not see the user's folder.
        if path == name and os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        try:
            return getattr(import_module(module), attribute)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and not attribute.isidentifier():
                raise unknown(self.kind, module, self.paths()) from error
            raise UsageError(f"cannot load {self.kind} {name!r}: {describe(error)}") from error

    def accepts(self, plugin: object) -> bool:
        return hasattr(plugin, self._method)

    def build(
        self,
        spec: Any,
        options: Mapping[str, Any] | None = None,
        *,
        if_it_has: Mapping[str, Any] | None = None,
    ) -> T:
        options, label = dict(options or {}), label_of(spec)
        if isinstance(spec, str):
            name, colon, value = spec.partition(":")
            if colon and name in self.builtin and (known := options_of(self.load(name))):
                label, spec, options = name, name, {next(iter(known)): value, **options}
            spec = self.load(spec)
        if not self.accepts(spec):
            if not (self._from_function and callable(spec)):
                raise UsageError(f"{label} is no {self.kind}: it has no {self._method}() method")
            if isinstance(spec, type):
                spec, options = self._configure(spec, options, label), {}
            spec = self._from_function(spec)
        options |= {k: v for k, v in (if_it_has or {}).items() if k in options_of(spec)}
        plugin: T = self._configure(spec, options, label)
        return plugin

    def describe(self, own: Sequence[str] = ()) -> list[dict[str, Any]]:
        """Each plug-in with its options. One that fails to load is listed with the reason."""
        entries = []
        for name in [*self.paths(), *own]:
            try:
                plugin = self.load(name)
                summary = " ".join((plugin.__doc__ or "").strip().split("\n\n")[0].split())
            except UsageError as error:
                plugin, summary = None, str(error)
            options = [
                {"name": key, "default": default_of(spec), "help": spec.metadata.get("help", "")}
                for key, spec in options_of(plugin).items()
            ]
            entries.append(
                {"name": name, "kind": self.kind, "summary": summary, "options": options}
            )
        return entries

    def _configure(self, plugin: Any, options: Mapping[str, Any], label: str) -> Any:
        cls = plugin if isinstance(plugin, type) else type(plugin)
        own = {key: value for key, value in options.items() if "." not in key}
        values = parse_options(cls, own, label)
        try:
            if plugin is cls:
                plugin = cls(**values)
            elif values:
                plugin = replace(plugin, **values)
        except PttsError as error:
            raise UsageError(f"{label}: {error}") from error
        except Exception as error:
            raise UsageError(f"cannot set up {self.kind} {label}: {describe(error)}") from error
        return _with_nested(plugin, {k: v for k, v in options.items() if k not in own}, label)


def label_of(spec: Any) -> str:
    return spec if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__)


def under(prefix: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that start with `prefix` and a dot, without it."""
    dotted = f"{prefix}."
    return {k.removeprefix(dotted): v for k, v in options.items() if k.startswith(dotted)}


def _with_nested(plugin: Any, dotted: Mapping[str, Any], label: str) -> Any:
    slots = {n: r for n, f in options_of(plugin).items() if (r := f.metadata.get("plugin"))}
    for key in dotted:
        if key.partition(".")[0] not in slots:
            raise unknown(f"{label} option", key, options_of(plugin))
    built = {}
    for name, registry in slots.items():
        if (spec := getattr(plugin, name)) is not None:
            built[name] = registry.build(spec, under(name, dotted))
        elif under(name, dotted):
            raise UsageError(f"{label}: name a {name} before you set its options")
    return replace(plugin, **built) if built else plugin
