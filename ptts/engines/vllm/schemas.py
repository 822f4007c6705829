"""Holds a reply to a JSON schema through vLLM's structured output, and leaves its thinking free."""

import json
from collections.abc import Iterator
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.thinking import Markers

# xgrammar recurses without a limit, and a stack that overflows there ends the whole process.
_MOST_OBJECTS = 1000
_LONGEST_PATTERN = 1000
# It compiles for many seconds at ten times this, while the engine waits.
_LONGEST_SCHEMA = 100_000
# It passes over these, and vLLM's own check does not know them.
_UNENFORCED = frozenset({"not", "if", "dependentRequired", "dependentSchemas", "dependencies"})
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")


def structured_outputs(schema: str, thought: Markers | None) -> Any:
    """vLLM's reasoning parsers would need to be named as it starts, and know fewer families."""
    from vllm.sampling_params import StructuredOutputsParams
    from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features
    from xgrammar import Grammar

    parsed = json.loads(schema)
    try:
        _check_size(schema, objects := list(_objects(parsed)))
        # Within a tag vLLM would pass over such keywords, and an engine keeps its first backend.
        if any(map(_is_unenforced, objects)) or has_xgrammar_unsupported_json_features(parsed):
            raise UsageError("the schema has a keyword that vLLM's xgrammar cannot enforce")
        Grammar.from_json_schema(schema)
    except (RuntimeError, TypeError) as error:
        cause = str(error).strip().splitlines()[0].rpartition(".cc:")[2].lstrip("0123456789: ")
        raise UsageError(f"the schema is not valid: {cause}") from error
    if thought is None:
        return StructuredOutputsParams(json=schema)
    breaks = {"type": "regex", "pattern": r"\n{0,2}"}
    parts = [
        breaks,
        {
            "type": "tag",
            "begin": thought.open,
            "content": {"type": "any_text"},
            "end": thought.close,
        },
        breaks,
        {"type": "json_schema", "json_schema": parsed},
    ]
    tag = {"type": "structural_tag", "format": {"type": "sequence", "elements": parts}}
    return StructuredOutputsParams(structural_tag=json.dumps(tag))


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """All within it, as a reference may point anywhere, except the maps from names to schemas."""
    if isinstance(value, dict):
        yield value
        for key, part in value.items():
            is_map = key in _BY_NAME and isinstance(part, dict)
            yield from _objects(list(part.values()) if is_map else part)
    elif isinstance(value, list):
        for part in value:
            yield from _objects(part)


def _check_size(schema: str, objects: list[dict[str, Any]]) -> None:
    patterns = [
        pattern
        for each in objects
        for pattern in (each.get("pattern"), *each.get("patternProperties", ()))
        if isinstance(pattern, str)
    ]
    for size, most, what in [
        (len(schema), _LONGEST_SCHEMA, "characters"),
        (len(objects), _MOST_OBJECTS, "objects"),
        (max(map(len, patterns), default=0), _LONGEST_PATTERN, "characters in a pattern"),
    ]:
        if size > most:
            raise UsageError(f"the schema has {size:,} {what}, and {most:,} are allowed")


def _is_unenforced(schema: dict[str, Any]) -> bool:
    """A reference is followed only within the schema. One to a map of names would hide its parts
    from `_objects`."""
    target = str(schema.get("$ref", "#"))
    is_followed = target.startswith("#") and target.rpartition("/")[2] not in _BY_NAME
    return not (is_followed and _UNENFORCED.isdisjoint(schema))
