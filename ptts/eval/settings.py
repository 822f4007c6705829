"""What a run's output depends on, so that only the same run may take it up again."""

import re
from collections.abc import Mapping
from typing import Any

from ptts.core.options import options_of
from ptts.files.problems import ProblemSet
from ptts.plan import Plan

# These say where the work is done, and how much at once. After running out of memory or into
# a server's limits, a user must be able to change them and go on.
_CAPACITY = frozenset(
    {
        *("replicas", "pipeline_parallel_size", "tensor_parallel_size", "unsafe_code"),
        *("enforce_eager", "gpu_memory_utilization", "kv_cache_memory_bytes", "kv_tokens"),
        *("max_num_batched_tokens", "max_num_seqs"),
        *("api_key_env", "backoff", "concurrency", "retries", "timeout"),
    }
)
# The model reads all of these, so nothing is left out of them.
_PROMPTS = ("system_prompt", "instruction", "template_args")
_PLUGINS = ("strategy", "aggregator", "verifier")
_SECRET = re.compile(r"(^|[_-])(key|token|secret|password|authorization|headers)$", re.IGNORECASE)
_URL = re.compile(r"(https?://)(?:[^/\s]*@)?([^?\s]*)\S*")


def run_settings(
    command: str,
    problems: ProblemSet,
    model: Mapping[str, Any],
    plan: Plan | None = None,
    **more: Any,
) -> dict[str, Any]:
    """For `open_journal`. `model` holds the values of `model_options`, the seed among them.

    Options are taken from the plan as resolved, so naming a default changes nothing.
    """
    if model.get("base_url"):
        model = {**model, "engine": "server"}
    settings = {"command": command, "input": {"problems": len(problems), "sha256": problems.digest}}
    return {**settings, **_described(plan or {}), **_described({**model, **more})}


def _described(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return _URL.sub(r"\1\2", value)  # its login and its query may hold a key
    if isinstance(value, Plan):
        return {part: _described(getattr(value, part)) for part in _PLUGINS}
    if isinstance(value, Mapping):
        # A model that has a name is the same at any address.
        ignored = _CAPACITY | ({"base_url"} if value.get("model") else set())
        kept = [key for key in value if key not in ignored and not _SECRET.search(str(key))]
        return {str(k): value[k] if k in _PROMPTS else _described(value[k]) for k in kept}
    if isinstance(value, list | tuple):
        return list(map(_described, value))
    name = getattr(value, "__qualname__", type(value).__qualname__)
    options = {} if isinstance(value, type) else options_of(value)
    return {"name": name} | {key: _described(getattr(value, key)) for key in options}
