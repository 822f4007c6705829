"""`--keep-fields`: the columns of the input that go along into results and recordings."""

from collections.abc import Container, Mapping
from math import isfinite
from typing import Any

from ptts.files.row import ABSENT, Ambiguous, Row, fold, plain, shown
from ptts.files.unread import is_test_or_picture

ALL_OTHERS = "*"
CARRIED = "fields"
"""Where a line of ours holds them."""


def carried_fields(row: Row) -> Mapping[str, Any]:
    """Those that the line of a recording brings along."""
    carried = row.peek(CARRIED)
    return carried if isinstance(carried, Mapping) else {}


def kept_fields(row: Row, read: Container[str], carried: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are named, or else all that nothing has read, less tests and pictures."""
    names = row.named("keep")
    if names == [ALL_OTHERS]:
        own = (CARRIED, "position") if "samples" in row else ()
        others = {
            str(name): value
            for name, value in row.given.items()
            if name in row and name not in own and fold(name) not in read
            if not is_test_or_picture(name)
        }
        return {name: _as_json(value) for name, value in {**carried, **others}.items()}
    rows = Row(row.given, row.where), Row(carried, row.where)
    found = {name: [each.find(name) for each in rows] for name in names}
    return {
        name: _as_json(next((value for value in values if value is not ABSENT), None))
        for name, values in found.items()
    }


def refuse_unknown(row: Row, filled: Container[str]) -> None:
    """A named field may be missing from some rows, but not from all."""
    for name in row.named("keep"):
        if name != ALL_OTHERS and name not in filled:
            known = ", ".join(map(shown, [*row.names, *carried_fields(row)][:12]))
            raise row.error(f'--keep-fields: no row has a value for "{name}". This has {known}.')


def _as_json(value: Any) -> Any:
    """Parquet also has dates, bytes and NaN."""
    value = plain(value)
    if isinstance(value, Mapping):
        return {str(key): _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, bytes | Ambiguous) or (isinstance(value, float) and not isfinite(value)):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
