"""What a run was asked for, so that only the same run may take it up again."""

import json
from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from ptts.core.options import default_of, options_of
from ptts.files.differences import Default
from ptts.files.problems import ProblemSet
from ptts.files.secrets import without_secrets
from ptts.solver.plan import Plan

# These say where the work is done, and how much at once. After running out of memory or into
# a server's limits, a user must be able to change them and go on.
_CAPACITY = frozenset(
    {
        *("replicas", "pipeline_parallel_size", "tensor_parallel_size", "unsafe_code"),
        *("enforce_eager", "gpu_memory_utilization", "kv_cache_memory_bytes", "kv_tokens"),
        *("max_num_batched_tokens", "max_num_seqs", "function_timeout", "helpers", "graders"),
        *("api_key_env", "backoff", "concurrency", "retries", "timeout"),
    }
)
_PLAN = ("strategy", "aggregator", "verifier", "token_budget", "deadline")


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
    if model.get("base_url") and model.get("engine", "auto") == "auto":
        model = {**model, "engine": "server"}
    settings = {"command": command, "input": {"problems": len(problems), "sha256": problems.digest}}
    settings |= described(plan or {}) | described({**model, **more})
    return settings | {"base_url": model.get("base_url")}


def as_flags(values: Mapping[str, Any]) -> str:
    return " ".join(f"--{key.replace('_', '-')} {value}" for key, value in values.items())


def described(value: Any) -> Any:
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Plan):
        if_set = [part for part in ("tool_options", "guesser") if getattr(value, part)]
        return {part: described(getattr(value, part)) for part in (*_PLAN, *if_set)}
    if isinstance(value, Mapping):
        # A model that has a name is the same at any address.
        ignored = _CAPACITY | ({"base_url"} if value.get("model") else set())
        return {
            str(key): each if key == "template_args" else described(each)
            for key, each in value.items()
            if key not in ignored
        }
    if isinstance(value, list | tuple):
        return [_as_json(described(each)) for each in value]
    values: dict[str, Any] = {"name": getattr(value, "__qualname__", type(value).__qualname__)}
    for key, spec in ({} if isinstance(value, type) else options_of(value)).items():
        given = described(getattr(value, key))
        has_default = spec.default is not MISSING or spec.default_factory is not MISSING
        is_default = has_default and key != "name" and given == described(default_of(spec))
        values[key] = Default(without_secrets(given)) if is_default else given
    return values


def stored(value: Any) -> Any:
    """What is `described`, as plain values and with no secret."""
    return without_secrets(_as_json(value))


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value, default=lambda default: default.value))
