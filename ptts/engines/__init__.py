"""The engines, and the choice between them. Nothing heavy is imported until one is loaded."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from time import monotonic

from ptts.core.engine import Engine
from ptts.core.errors import ModelError, UsageError, install_hint, unknown
from ptts.core.needs import Needs
from ptts.engines.loading import ModelSpec, explained
from ptts.engines.replay import ReplayModel

log = logging.getLogger("ptts")

GPU_MODEL = "Qwen/Qwen3-4B"
DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_TOKEN_LEVEL = frozenset({"text", "prompts", "resumes", "forks", "probes", "logprobs", "scoring"})
FEATURES = {
    "vllm": _TOKEN_LEVEL,
    "transformers": _TOKEN_LEVEL | {"shared-attention", "hidden-states"},
    "server": _TOKEN_LEVEL,  # the most: each server is asked what it can do
    "replay": ReplayModel.features,
}


def check_engine(name: str, needs: Needs, owner: str) -> None:
    """Refuse, before anything is loaded, an engine that is unknown or cannot serve."""
    if name != "auto" and name not in FEATURES:
        raise unknown("engine", name, ["auto", *FEATURES])
    check_features(name, FEATURES.get(name, _TOKEN_LEVEL), needs, owner)


def check_features(name: str, features: frozenset[str], needs: Needs, owner: str) -> None:
    wanted = {*needs.features, *(["logprobs"] if needs.logprobs is not None else [])}
    if missing := sorted(wanted - features):
        serving = [
            engine for engine, offered in FEATURES.items() if wanted <= offered and engine != name
        ]
        raise UsageError(
            f"{owner} needs {' and '.join(missing)}, which the {name} engine lacks. "
            + (f"Use the engine {' or '.join(serving)}." if serving else "No engine serves it.")
        )


def load_engine(spec: ModelSpec) -> Engine:
    check_engine(name := spec.engine, Needs(), "")
    if not isinstance(spec.model, str | None):
        return _adopt(name, spec)
    if name == "auto":
        name = _choose()
    if spec.speculate and name != "vllm":
        raise UsageError(f"speculative decoding needs the engine vllm, and this is {name}")
    if name == "server":
        from ptts.engines.server import connect

        return connect(spec)
    require_packages(name)
    from ptts.engines.devices import random_state_kept

    with random_state_kept():
        return _load_local(name, spec)


def _load_local(name: str, spec: ModelSpec) -> Engine:
    if name == "vllm":
        from ptts.engines.vllm import setup as vllm_setup

        spec = _with_default_model(spec, vllm_setup.device() != "cpu")
        what = f"{spec.model} on vLLM"
        with announced(what), explained(f"cannot load {what}", vllm_setup.MEMORY_ADVICE):
            return vllm_setup.start(spec)
    from ptts.engines import devices
    from ptts.engines.transformers import engine as transformers_engine

    spec = _with_default_model(spec, devices.best_device() == "cuda")
    what = f"{spec.model} on transformers"
    with announced(what), explained(f"cannot load {what}"):
        return transformers_engine.TransformersEngine(spec)


@contextmanager
def announced(what: str) -> Iterator[None]:
    """A load is silent for minutes where it downloads, compiles and captures graphs."""
    progress = log.getChild("progress")
    progress.info("Loading %s. The first time can take minutes.", what)
    began = monotonic()
    yield
    progress.info("Loaded %s in %.0f s.", what, monotonic() - began)


def _adopt(name: str, spec: ModelSpec) -> Engine:
    if not hasattr(spec.model, "llm_engine"):
        kind = type(spec.model).__name__
        raise UsageError(f"model must be an id, a folder or a vllm.LLM, not {kind}")
    if name not in ("auto", "vllm") or spec.engine_args or spec.speculate:
        raise UsageError("a vllm.LLM is used as it is: it takes no other engine and no engine_args")
    from ptts.engines.vllm import setup as vllm_setup

    return vllm_setup.adopt(spec)


def require_packages(name: str) -> None:
    packages = ["vllm"] if name == "vllm" else ["torch", "transformers"]
    if missing := [package for package in packages if find_spec(package) is None]:
        raise ModelError(f"the {name} engine needs {' and '.join(missing)}: {install_hint(name)}")


def _choose() -> str:
    obstacle = vllm_obstacle()
    log.info("Engine: %s", f"transformers, as {obstacle}." if obstacle else "vllm.")
    return "transformers" if obstacle else "vllm"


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


def _with_default_model(spec: ModelSpec, gpu: bool) -> ModelSpec:
    if spec.model is not None:
        return spec
    if gpu:
        log.info("Model: %s. Choose another with --model.", GPU_MODEL)
    else:
        log.warning(
            "Model: %s, a demonstration model for machines without a CUDA GPU. "
            "Choose another with --model ID_OR_FOLDER (model= in Python).",
            DEMO_MODEL,
        )
    return replace(spec, model=GPU_MODEL if gpu else DEMO_MODEL)
