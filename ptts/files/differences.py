"""How the settings of two runs differ, in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ptts.files.row import shown


@dataclass(frozen=True)
class Default:
    """An option that was left alone. A run from before there was such an option is the same."""

    value: Any


def differences(old: Mapping[str, Any], new: Mapping[str, Any], path: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        was, now = old.get(key), new.get(key)
        if isinstance(now, Default):
            now = now.value if key in old else None
        if key == "input" and not path:
            yield from ["the input has changed"] if was != now else ()
        elif isinstance(was or {}, dict) and isinstance(now or {}, dict) and (was or now):
            was, now = was or {}, now or {}
            # Two plug-ins differ in all their options, which would hide what matters.
            if was.get("name") != now.get("name"):
                yield from differences({key: was.get("name")}, {key: now.get("name")}, path)
            else:
                yield from differences(was, now, f"{path}{key}.")
        elif (was if was != {} else None) != (now if now != {} else None):
            yield f"{path}{key} was {_said(was)} and is now {_said(now)}"


def _said(value: Any) -> str:
    return "not set" if value is None else shown(value)
