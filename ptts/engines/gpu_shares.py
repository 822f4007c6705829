"""Dividing the first GPU among the models of a run. vLLM would take it all for the first to load.

Each model gets its weights and, if it only scores, some room to work in. Those that generate
share the rest equally, for their caches.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import floor, prod
from typing import Any

from ptts.core.errors import ModelError
from ptts.core.needs import Helper
from ptts.engines import GPU_MODEL
from ptts.engines.checkpoints import weight_bytes
from ptts.engines.loading import ModelSpec
from ptts.engines.selection import vllm_obstacle

log = logging.getLogger("ptts")

SHARE = "gpu_memory_utilization"
SECOND_MODEL_ADVICE = (
    f"The generator loads first: leave room with its engine argument {SHARE}, "
    "or give this model another device."
)
_GIB = 2**30
# vLLM's default up to 0.32. What it leaves holds an embedder or a cross-encoder.
_USABLE = 0.92
# A language model that scores needs the cache and activations of an input of 16,384 tokens.
_ROOM = {"language model": 4 * _GIB, "encoder": _GIB}
_FIRST_GPU = (None, "cuda", "cuda:0")


@dataclass(frozen=True)
class Beside:
    """As the main model's `gpu_memory_utilization`: what these helpers, and no others, leave."""

    helpers: tuple[Helper[Any, Any], ...]


@dataclass(frozen=True)
class _Claim:
    weights: float = 0
    room: float | None = None
    """To work in. None for an equal part of all that is left."""


def parted(spec: ModelSpec) -> tuple[ModelSpec, Beside | None]:
    arguments = dict(spec.engine_args)
    beside = arguments.pop(SHARE) if isinstance(arguments.get(SHARE), Beside) else None
    return replace(spec, engine_args=arguments), beside


def with_shares(specs: Sequence[ModelSpec], beside: Beside | None) -> list[ModelSpec]:
    """The same models, each vLLM with its share unless the user has set one."""
    specs = list(specs)
    helpers = [each for each in beside.helpers if _on_first_gpu(each)] if beside else []
    local = [spec for spec in specs if isinstance(spec.engine, str) and spec.entry.local]
    unset = [spec for spec in local if spec.entry.reserves_gpu and _share_of(spec) is None]
    alone = len(local) == 1 and not helpers
    if not unset or (alone and beside) or (total := gpu_memory()) is None:
        return specs
    if alone:  # a later call may name a verifier
        return [_given(spec, _USABLE) if spec in unset else spec for spec in specs]

    claims = [_generator(spec, total) for spec in local] + [_scorer(h, total) for h in helpers]
    cache = _cache_each(claims, total)
    for spec, claim in zip(local, claims, strict=False):
        if spec in unset:
            share = floor(1000 * (claim.weights + cache) / total) / 1000
            log.info("%s shares the GPU: %s=%s.", spec.model or GPU_MODEL, SHARE, share)
            specs[specs.index(spec)] = _given(spec, share)
    return specs


def gpu_memory() -> int | None:
    """The first GPU's, if vLLM will run on it. It is asked without starting CUDA."""
    if find_spec("vllm") is None:
        return None
    from ptts.engines import devices
    from ptts.engines.vllm import setup as vllm_setup

    with devices.random_state_kept():
        if vllm_obstacle() or vllm_setup.device() != "cuda":
            return None
    from vllm.platforms import current_platform

    return int(current_platform.get_device_total_memory())


def _cache_each(claims: Sequence[_Claim], total: int) -> float:
    weights = sum(claim.weights for claim in claims)
    if (spare := _USABLE * total - weights) <= 0:
        raise ModelError(
            f"these models need more than {weights / _GIB:.1f} GiB, and their GPU has "
            f"{total / _GIB:.1f}. Choose smaller ones, give a verifier another device, serve a "
            f"role elsewhere, or divide it yourself with each one's engine argument {SHARE}."
        )
    equal = spare / sum(claim.room != 0 for claim in claims)
    rooms = [min(claim.room, equal) for claim in claims if claim.room is not None]
    return (spare - sum(rooms)) / (len(claims) - len(rooms))


def _generator(spec: ModelSpec, total: int) -> _Claim:
    if (share := _share_of(spec)) is not None:
        return _Claim(share * total, room=0)
    if spec.engine_args.get("device") not in _FIRST_GPU:
        return _Claim(room=0)
    return _Claim(_weights(spec.model or GPU_MODEL, spec.engine_args))


def _scorer(helper: Any, total: int) -> _Claim:
    checkpoint = getattr(helper, "checkpoint", helper)
    arguments = getattr(checkpoint, "engine_args", {})
    if share := arguments.get(SHARE):
        return _Claim(share * total, room=0)
    name = getattr(checkpoint, "model", None)  # a helper of the user's may not say
    weights = _weights(name, arguments) if isinstance(name, str) else 0
    return _Claim(weights, _ROOM["encoder" if checkpoint is helper else "language model"])


def _on_first_gpu(helper: Any) -> bool:
    return getattr(getattr(helper, "checkpoint", helper), "device", None) in _FIRST_GPU


def _share_of(spec: ModelSpec) -> float | None:
    share: float | None = spec.engine_args.get(SHARE)
    if spec.is_loaded:
        return spec.model.llm_engine.vllm_config.cache_config.gpu_memory_utilization or 1.0
    return share


def _weights(model: str, arguments: Mapping[str, Any]) -> float:
    gpus = prod(arguments.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline"))
    return float(weight_bytes(model, arguments.get("revision")) / gpus)


def _given(spec: ModelSpec, share: float) -> ModelSpec:
    return replace(spec, engine_args={**spec.engine_args, SHARE: share})
