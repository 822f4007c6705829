"""The fields of a plug-in are its options: described, checked, and settable from text."""

import json
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, field, fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ptts.core.errors import UsageError, unknown
from ptts.core.limits import MOST_TRACES, check_limit

_BOUNDS: dict[str, Callable[[float, float], bool]] = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
    "below": operator.lt,
}
# Each is a number of traces that may start at once.
_TRACE_COUNTS = ("n", "oversample", "branches", "paths", "test_samples")
_TYPE_NAMES: dict[Any, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    tuple[float, ...]: "a list of numbers",
}


def option(
    default: Any,
    help: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    plugin: object = None,
) -> Any:
    """A dataclass field with a line for `ptts list`, and bounds that are checked.

    A field that holds another plug-in names its registry in `plugin`.
    """
    limits = zip(_BOUNDS, (at_least, above, at_most, below), strict=True)
    bounds = {word: limit for word, limit in limits if limit is not None}
    return field(default=default, metadata={"help": help, "bounds": bounds, "plugin": plugin})


class Configurable:
    """Base of frozen dataclasses whose fields are checked when an instance is made."""

    def __post_init__(self) -> None:
        cls: type = type(self)
        hints = _hints(cls)
        for name, spec in options_of(self).items():
            value = getattr(self, name)
            _check_type(name, value, hints.get(name, Any))
            for word, limit in spec.metadata.get("bounds", {}).items():
                if value is not None and not _BOUNDS[word](value, limit):
                    raise UsageError(f"{name} must be {word} {limit}, not {value}")
            if name in _TRACE_COUNTS and _fits(value, int):
                check_limit(MOST_TRACES, name, value)


def options_of(plugin: Any) -> dict[str, Field[Any]]:
    """The options of a class or an instance. Only dataclasses have any."""
    return {f.name: f for f in fields(plugin) if f.init} if is_dataclass(plugin) else {}


def default_of(spec: Field[Any]) -> Any:
    if spec.default_factory is not MISSING:
        return spec.default_factory()
    return None if spec.default is MISSING else spec.default


def parse_options(cls: type, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """Keyword arguments for `cls`, with values that came as text turned into their field's type."""
    known = options_of(cls)
    parsed = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in known:
            raise unknown(f"{owner} option", key, known)
        hint = _hints(cls).get(name, Any)
        parsed[name] = _from_text(value, hint) if isinstance(value, str) else value
    return parsed


def whole_number(name: str, value: Any, at_least: int | None = None) -> int:
    """As a plain `int`, since seeds hash the `repr`, and NumPy's integers have another."""
    if not _fits(value, int) or (at_least is not None and value < at_least):
        bound = "" if at_least is None else f" of at least {at_least}"
        raise UsageError(f"{name} must be a whole number{bound}, not {value!r}")
    return int(value)


def parse_value(text: str) -> Any:
    """JSON where it is JSON (Python's True, False and None too), and otherwise the text itself."""
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except (ValueError, RecursionError):
        return text


def _from_text(text: str, hint: Any) -> Any:
    kinds = _alternatives(hint)
    if str in kinds or any(text in get_args(kind) for kind in kinds):
        return text
    value = parse_value(text)
    if any(get_origin(kind) is tuple for kind in kinds) and value is not None:
        items = value if isinstance(value, list) else [part.strip() for part in text.split(",")]
        numbers = tuple[float, ...] in kinds
        return tuple(parse_value(i) if numbers and isinstance(i, str) else i for i in items)
    return value


def _check_type(name: str, value: Any, hint: Any) -> None:
    kinds = _alternatives(hint)
    if any(_fits(value, kind) for kind in kinds):
        return
    if words := [str(word) for k in kinds if get_origin(k) is Literal for word in get_args(k)]:
        raise unknown(name, str(value), words)
    wanted = " or ".join(_TYPE_NAMES.get(kind, "a list") for kind in kinds if kind is not NoneType)
    raise UsageError(f"{name} must be {wanted}, not {value!r}")


def _fits(value: Any, kind: Any) -> bool:
    if kind is int:
        return isinstance(value, Integral) and not isinstance(value, bool)
    if kind is float:
        return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if kind in (bool, str, NoneType):
        return isinstance(value, kind)
    if get_origin(kind) is Literal:
        return value in get_args(kind)
    if get_origin(kind) is tuple:
        return isinstance(value, tuple | list) and all(_fits(v, get_args(kind)[0]) for v in value)
    return True


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


@cache
def _hints(cls: type) -> dict[str, Any]:
    try:
        return get_type_hints(cls)
    except NameError:  # a hint that is imported only for type checkers
        return {}
