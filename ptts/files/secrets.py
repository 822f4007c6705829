"""What may be a secret, and so is kept out of all that a run stores."""

import re
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from typing import Any

from ptts.core.result import Result

_ORIGIN = r"(https?://)(?:[^/\s]*@)?([^/?#\s]*)"
_URL = re.compile(rf"{_ORIGIN}\S*", re.IGNORECASE)
_ADDRESS = re.compile(rf"([^@\s]*@)?{_ORIGIN}.*", re.IGNORECASE)
_BARE_PATH = re.compile(r"(?<=with url: )/\S*")  # as urllib3 gives it, apart from the host
_ARGUMENT = re.compile(r"(^|[_-])(key|token|secret|password|authorization|headers)$", re.IGNORECASE)
# A plug-in's `stop_token` or `sort_key` is no secret, and changes its results.
_OPTION = re.compile(
    r"((.*_)?(secret|password|authorization|headers)|((.*_)?(api|access|auth|hf)_?)?(key|token))",
    re.IGNORECASE,
)
_MCP_SERVER = re.compile(rf"\s*mcp:\s*(?:{_ORIGIN}|(?:[\w.~+-]*/)*([\w.+-]+)(?=[\s,]|$))?", re.I)
_MCP_STORED = re.compile(r"mcp:\S* \[hidden \w{4}\]")
_EITHER = ("key", "token")
# The model reads all of these, so nothing is left out of them.
_PROMPTS = ("system_prompt", "instruction", "template_args")


def origins_only(text: str) -> str:
    """A key can stand in a URL's login, its path or its query."""
    return _BARE_PATH.sub("[hidden]", _URL.sub(r"\1\2", text))


def storable(result: Result) -> Result:
    """A user's verifier that calls a server fails with that server's whole URL."""
    error = result.error and origins_only(result.error)
    return replace(result, error=error, notes=tuple(map(origins_only, result.notes)))


def without_secrets(value: Any) -> Any:
    """Of settings."""
    if isinstance(value, str) and (server := _MCP_SERVER.match(value)):
        shown = server.expand(rf"mcp:\1\2\3 [hidden {_hint(value)}]")  # any argument may be a key
        return value if _MCP_STORED.fullmatch(value) else shown
    if isinstance(value, str):
        address = _ADDRESS.fullmatch(value)
        return address.expand(r"\1\2\3") if address else origins_only(value)
    if isinstance(value, list | tuple):
        return list(map(without_secrets, value))
    if isinstance(value, Mapping):
        is_secret = _OPTION.fullmatch if "name" in value else _ARGUMENT.search
        kept = {
            key: each if key in _PROMPTS else without_secrets(each)
            for key, each in value.items()
            if not is_secret(key)
        }
        texts = {k: v for k, v in value.items() if isinstance(v, str) and "name" in value}
        if lost := sorted((k, v) for k, v in texts.items() if k in _EITHER or kept.get(k, v) != v):
            kept["hidden"] = _hint(lost)
        return kept
    return value


def _hint(hidden: object) -> str:
    """Enough to notice a change, and too little to confirm a guess."""
    return sha256(ascii(hidden).encode()).hexdigest()[:4]
