"""From a `ModelSpec` to an engine: what `auto` and an unnamed model stand for, and the load."""

import logging
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import cast

from ptts.core.engine import Engine
from ptts.core.errors import ModelError, UsageError
from ptts.engines import DEMO_MODEL, ENGINES, FALLBACK, GPU_MODEL, PREFERRED, require_packages
from ptts.engines.diffusion import is_diffusion
from ptts.engines.loading import ModelSpec, announced

log = logging.getLogger("ptts")


def load_engine(spec: ModelSpec) -> Engine:
    diffusion = is_diffusion(spec)
    entry = ENGINES[name := _choose_for_diffusion(spec) if diffusion else choose_engine(spec)]
    if spec.speculate and not entry.speculates:
        able = " or ".join(key for key, each in ENGINES.items() if each.speculates)
        raise UsageError(f"speculative decoding needs the engine {able}, and this is {name}")
    if not entry.local or spec.is_loaded:
        return cast(Engine, resolve_name(entry.loader)(spec))
    from ptts.engines.devices import random_state_kept

    spec = replace(spec, model=spec.model or default_model())
    loader = (diffusion and entry.diffusion_loader) or entry.loader
    with random_state_kept(), announced(f"{spec.model} on {name}", entry.memory_advice):
        return cast(Engine, resolve_name(loader)(spec))


def choose_engine(
    spec: ModelSpec, label: str = "Engine", unserved: Callable[[], str | None] = lambda: None
) -> str:
    """The name of an engine that is installed. `unserved` says why vLLM cannot run this model."""
    if (name := str(spec.engine)) == "auto":
        obstacle = vllm_obstacle() or unserved()
        name = FALLBACK if obstacle else PREFERRED
        log.info("%s: %s.", label, f"{name}, as {obstacle}" if obstacle else name)
    require_packages(name)
    if spec.engine == PREFERRED and (obstacle := unserved()):
        raise UsageError(f"{spec.model} cannot run on vLLM, as {obstacle}")
    return name


def _choose_for_diffusion(spec: ModelSpec) -> str:
    if spec.speculate:
        raise UsageError("a diffusion model decodes several tokens a pass, and takes no drafter")
    if spec.engine == "auto":
        log.info("Engine: %s, as vLLM takes no seed for a diffusion model.", FALLBACK)
        spec = replace(spec, engine=FALLBACK)
    return choose_engine(spec, unserved=_vllm_without_diffusion)


def _vllm_without_diffusion() -> str | None:
    from ptts.engines.vllm import setup as vllm_setup

    if vllm_setup.device() == "cpu":
        return f"its CPU build has no runner for diffusion models: use the engine {FALLBACK}"
    return None


def vllm_obstacle() -> str | None:
    if find_spec("vllm") is None:
        return "vLLM is not installed"
    from ptts.engines import devices
    from ptts.engines.vllm import setup as vllm_setup

    try:
        device = vllm_setup.device()
    except ModelError as error:
        return str(error)
    if device == "cpu" and devices.best_device() != "cpu":
        return "this build of vLLM cannot use the GPU"
    return None


def model_for_device() -> str:
    from ptts.engines.devices import best_device

    return GPU_MODEL if best_device() == "cuda" else DEMO_MODEL


def default_model() -> str:
    """`model_for_device`, and the user is told."""
    if model_for_device() == GPU_MODEL:
        log.info("Model: %s. Choose another with --model.", GPU_MODEL)
        return GPU_MODEL
    log.warning(
        "Model: %s, a demonstration model for machines without a CUDA GPU. "
        "Choose another with --model ID_OR_FOLDER (model= in Python).",
        DEMO_MODEL,
    )
    return DEMO_MODEL
