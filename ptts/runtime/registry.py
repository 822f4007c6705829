"""Finding a plug-in by name, by entry point or by import path, and setting its options."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar

from ptts.core.errors import PttsError, UsageError, describe, unknown
from ptts.core.options import default_of, options_of, parse_options

T = TypeVar("T")


class Origin(NamedTuple):
    """Which code a plug-in is."""

    name: str
    """Its registered name, or its import path."""
    revision: int | None
    """Of a built-in rule."""
    modules: tuple[str, ...] = ()
    """Of a user's: where it was found, and where it was defined."""


class Registry(Generic[T]):
    """All plug-ins of one kind. Nothing is imported until it is asked for.

    A spec is `name`, `name:value` (which sets the first option), `package.module:Name`,
    a class or an instance. Options with a dot, such as `judge.model`, go to a nested plug-in.

    A built-in rule is at revision 1 unless `revisions` has it. Raise that whenever the same
    options come to give other results, so that no stopped run goes on under another rule.
    """

    def __init__(
        self,
        kind: str,
        group: str,
        method: str,
        builtin: Mapping[str, str],
        from_function: Any = None,
        revisions: Mapping[str, int] | None = None,
    ) -> None:
        self.kind = kind
        self._group = group
        self._method = method
        self.builtin = builtin
        self._from_function = from_function
        self._revisions = revisions or {}

    def paths(self) -> dict[str, str]:
        """Import paths by name. An entry point cannot take a built-in's name."""
        from importlib.metadata import entry_points  # slow to import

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
        origins: dict[str, Origin] | None = None,
        slot: str = "",
    ) -> T:
        """`origins` is given this plug-in's under `slot`, and those of the nested ones below it."""
        options, label, name = dict(options or {}), label_of(spec), None
        origins = {} if origins is None else origins
        if isinstance(spec, str):
            name, colon, value = spec.partition(":")
            if colon and name in self.builtin and (known := options_of(self.load(name))):
                label, spec, options = name, name, {next(iter(known)): value, **options}
            name, spec = spec, self.load(spec)
        origins[slot] = self.origin(name, spec)
        if not self.accepts(spec):
            if not (self._from_function and callable(spec)):
                raise UsageError(f"{label} is no {self.kind}: it has no {self._method}() method")
            if isinstance(spec, type):
                spec, options = self._configure(spec, options, label, origins, slot), {}
            spec = self._from_function(spec)
        options |= {k: v for k, v in (if_it_has or {}).items() if k in options_of(spec)}
        plugin: T = self._configure(spec, options, label, origins, slot)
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
            entries.append(listing(name, self.kind, summary, plugin))
        return entries

    def origin(self, name: str | None, plugin: Any) -> Origin:
        defined = plugin if hasattr(plugin, "__qualname__") else type(plugin)
        module = getattr(defined, "__module__", None) or ""
        path = f"{module}:{defined.__qualname__}"
        known = next((key for key, each in self.builtin.items() if each == path), None)
        if name is None and module.startswith("ptts."):
            known = known or path
        if known and (name is None or plugin is defined):
            return Origin(known, self._revisions.get(known, 1))
        found = self.paths().get(name, name).partition(":")[0] if name else module
        return Origin(name or path, None, tuple(dict.fromkeys([found, module])))

    def _configure(
        self,
        plugin: Any,
        options: Mapping[str, Any],
        label: str,
        origins: dict[str, Origin],
        slot: str,
    ) -> Any:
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
        dotted = {k: v for k, v in options.items() if k not in own}
        return _with_nested(plugin, dotted, label, origins, slot)


def label_of(spec: Any) -> str:
    return spec if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__)


def under(prefix: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that start with `prefix` and a dot, without it."""
    dotted = f"{prefix}."
    return {k.removeprefix(dotted): v for k, v in options.items() if k.startswith(dotted)}


def _with_nested(
    plugin: Any, dotted: Mapping[str, Any], label: str, origins: dict[str, Origin], slot: str
) -> Any:
    slots = {n: r for n, f in options_of(plugin).items() if (r := f.metadata.get("plugin"))}
    for key in dotted:
        if key.partition(".")[0] not in slots:
            raise unknown(f"{label} option", key, options_of(plugin))
    built = {}
    for name, registry in slots.items():
        if (spec := getattr(plugin, name)) is not None:
            built[name] = registry.build(
                spec, under(name, dotted), origins=origins, slot=f"{slot}.{name}"
            )
        elif under(name, dotted):
            raise UsageError(f"{label}: name a {name} before you set its options")
    return replace(plugin, **built) if built else plugin


def listing(name: str, kind: str, summary: str, plugin: Any = None) -> dict[str, Any]:
    """An entry of `ptts list`."""
    options = [
        {"name": key, "default": default_of(spec), "help": spec.metadata.get("help", "")}
        for key, spec in options_of(plugin).items()
    ]
    return {"name": name, "kind": kind, "summary": summary, "options": options}
