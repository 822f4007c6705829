"""Dividing the first GPU among the models of a run. vLLM would take it all for the first to load.

Each model gets its weights and, if it only scores, some room to work in. Those that generate
share the rest equally, for their caches.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from math import floor

from ptts.core.errors import ModelError
from ptts.engines import GPU_MODEL
from ptts.engines.checkpoints import weight_bytes
from ptts.engines.diffusion import is_diffusion
from ptts.engines.loading import ModelSpec, spec_of
from ptts.engines.selection import vllm_obstacle

log = logging.getLogger("ptts")

_SHARE = "gpu_memory_utilization"
_GIB = 2**30
# vLLM's default up to 0.32. What it leaves holds an embedder or a cross-encoder.
_USABLE = 0.92
# A language model that scores needs the cache and activations of an input of 16,384 tokens.
_LM_ROOM = 4 * _GIB
_FIRST_GPU = (None, "cuda", "cuda:0")


@dataclass(frozen=True)
class _Claim:
    weights: float = 0
    room: float | None = None
    """To work in. None for an equal part of all that is left."""


def with_shares(specs: Sequence[ModelSpec], known: Sequence[object] | None) -> list[ModelSpec]:
    """The same models, each vLLM with its share unless the user has set one. `known` are all the
    helpers that will be loaded, or None if later calls may name any."""
    specs = list(specs)
    helpers = [helper for helper in known or () if spec_of(helper).device in _FIRST_GPU]
    local = [spec for spec in specs if isinstance(spec.engine, str) and spec.entry.local]
    unset = [spec for spec in local if spec.entry.reserves_gpu and _share_of(spec) is None]
    alone = len(local) == 1 and not helpers
    if not unset or (alone and known is not None) or (total := gpu_memory()) is None:
        return specs
    # For these, `auto` is transformers.
    unset = [spec for spec in unset if not (spec.engine == "auto" and is_diffusion(spec))]
    if alone:
        return [_given(spec, _USABLE) if spec in unset else spec for spec in specs]

    claims = [_claim(spec, total) for spec in local]
    for helper in helpers:
        claims.append(_claim(spec_of(helper), total, _LM_ROOM if hasattr(helper, "spec") else _GIB))
    cache = _cache_each(claims, total)
    for spec, claim in zip(local, claims, strict=False):
        if spec in unset:
            share = floor(1000 * (claim.weights + cache) / total) / 1000
            log.info("%s shares the GPU: %s=%s.", spec.model or GPU_MODEL, _SHARE, share)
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
            f"role elsewhere, or divide it yourself with each one's engine argument {_SHARE}."
        )
    equal = spare / sum(claim.room != 0 for claim in claims)
    rooms = [min(claim.room, equal) for claim in claims if claim.room is not None]
    return (spare - sum(rooms)) / (len(claims) - len(rooms))


def _claim(spec: ModelSpec, total: int, room: float | None = None) -> _Claim:
    if (share := _share_of(spec)) is not None:
        return _Claim(share * total, room=0)
    if spec.device not in _FIRST_GPU:
        return _Claim(room=0)
    name = GPU_MODEL if spec.model is None else spec.model  # a helper of the user's may name none
    weights = weight_bytes(name, spec.engine_args.get("revision")) if name else 0
    return _Claim(weights / spec.gpus, room)


def _share_of(spec: ModelSpec) -> float | None:
    share: float | None = spec.engine_args.get(_SHARE)
    if spec.is_loaded:
        return spec.model.llm_engine.vllm_config.cache_config.gpu_memory_utilization or 1.0
    return share


def _given(spec: ModelSpec, share: float) -> ModelSpec:
    return replace(spec, engine_args={**spec.engine_args, _SHARE: share})
