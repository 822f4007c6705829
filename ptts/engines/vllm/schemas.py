"""Holds a reply to a JSON schema through vLLM's structured output, and leaves its thinking free."""

import json
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.thinking import Markers


def structured_outputs(schema: str, thought: Markers | None) -> Any:
    """vLLM's reasoning parsers would need to be named as it starts, and know fewer families."""
    from vllm.sampling_params import StructuredOutputsParams
    from vllm.v1.structured_output.backend_xgrammar import has_xgrammar_unsupported_json_features
    from xgrammar import Grammar

    # Within a tag vLLM would pass over such keywords, and an engine keeps its first backend.
    if has_xgrammar_unsupported_json_features(parsed := json.loads(schema)):
        raise UsageError("the schema has a keyword that vLLM's xgrammar cannot enforce")
    try:
        Grammar.from_json_schema(schema)
    except RuntimeError as error:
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
