"""Starting and stopping vLLM in this process, and leaving the process as it was found."""

import logging
import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import fields
from inspect import signature
from typing import Any

from ptts.core.errors import ModelError, UsageError, describe, unknown
from ptts.engines.chat import ChatFormat
from ptts.engines.devices import cpu_dtype, random_state_kept
from ptts.engines.loading import ModelSpec, find_adapter, hub_arguments
from ptts.engines.longrope import longrope_threshold, short_context
from ptts.engines.overrides import environment_defaults, replaced
from ptts.engines.ray.start import private_ray
from ptts.engines.vllm.diffusion import VllmDiffusionEngine
from ptts.engines.vllm.engine import VllmEngine
from ptts.engines.vllm.speculation import speculative_config
from ptts.engines.vllm.weight_checks import check_loaded
from ptts.scheduler.live import default_limit

log = logging.getLogger("ptts")

# Otherwise vLLM refuses a cache that is smaller than the model's whole context.
_AUTO_FIT = -1
# By default, sliding-window and Mamba layers are cached only where a prompt ends, so every probe,
# resume and fork would prefill what was decoded. None keeps each block, and suits all models.
_RETENTION = "prefix_cache_retention_interval"
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_CPU_CACHE_BYTES = 4 * 2**30


class _Owned:
    """Shutting an `LLM` down destroys the process groups of every other, and of a trainer.

    So ours are shut down together, after the last is closed, and never if the groups were there
    before them.
    """

    def __init__(self) -> None:
        self._llms: list[Any] = []
        self._open = 0
        self._groups_are_ours = True
        self._workspaces: list[Any] = []
        self._stream: Any = None

    def create(self, model: str, arguments: Mapping[str, Any]) -> Any:
        import torch
        from vllm import LLM
        from vllm.distributed import cleanup_dist_env_and_memory

        if not self._llms:
            self._groups_are_ours = not torch.distributed.is_initialized()
        elif self._stream is not None:
            self._join_the_others()
        try:
            ray = private_ray(local=False) if _uses_ray(arguments) else nullcontext()
            _find_own_tools()
            settings = _environment(_settings_for(arguments))
            with ray, settings, random_state_kept(), _kernels_registered_once():
                self._llms.append(LLM(model, **arguments))
        except Exception:
            # Or the next attempt would take the groups that this one made for someone else's.
            if not self._llms and self._groups_are_ours:
                cleanup_dist_env_and_memory()
            raise
        if torch.cuda.is_initialized():
            self._stream = torch.cuda.current_stream()
        self._open += 1
        return self._llms[-1]

    def release(self) -> None:
        self._open -= 1
        while self._llms and not self._open and self._groups_are_ours:
            self._llms.pop().llm_engine.engine_core.shutdown()
        if not self._llms:
            self._workspaces.clear()

    def _join_the_others(self) -> None:
        """The CUDA graphs of a process share one pool of memory, so two engines must not run on
        two streams. And a new engine drops the scratch space that the others' graphs write to."""
        import torch
        from vllm.v1.worker import workspace

        torch.cuda.set_stream(self._stream)
        if workspace.is_workspace_manager_initialized():
            self._workspaces.append(workspace.current_workspace_manager())


OWNED = _Owned()


def device() -> str:
    """The kind of device that vLLM will use. It raises if vLLM cannot run here."""
    try:
        with _environment({}):
            from vllm.platforms import current_platform
    except Exception as error:
        raise ModelError(f"vLLM cannot be imported ({describe(error)})") from error
    if not current_platform.device_type:
        raise ModelError("this build of vLLM finds no device to run on")
    return str(current_platform.device_type)


def load(spec: ModelSpec) -> VllmEngine:
    if spec.is_loaded:
        return _adopt(spec)
    given = dict(spec.engine_args)
    chat = ChatFormat(spec.model, spec, given.get("tokenizer"), **hub_arguments(given))
    if spec.speculate:
        with _environment({}):
            given["speculative_config"] = speculative_config(spec.speculate, chat, given, device())
    # Statistics are how vLLM reports preemptions.
    arguments: dict[str, Any] = {"enable_prefix_caching": True, "disable_log_stats": False}
    # Or a probe would wait behind preempted traces until its prefix had left the cache.
    arguments["scheduling_policy"] = "priority"
    arguments["use_tqdm_on_load"] = sys.stderr.isatty()
    if _RETENTION in _argument_names():  # before it came, every block was kept
        arguments[_RETENTION] = None
    if spec.lora:
        _, rank = find_adapter(spec.lora)
        max_rank = next((size for size in _LORA_RANKS if size >= rank), rank)
        arguments |= {"enable_lora": True, "max_lora_rank": max_rank}
    arguments |= with_device_defaults(given)
    if "max_model_len" in given:
        llm = OWNED.create(spec.model, arguments)
    else:
        llm = _fitted(spec.model, arguments, chat)
    with ExitStack() as unless_sound:
        unless_sound.callback(OWNED.release)
        check_loaded(llm.llm_engine.vllm_config)
        engine = _kind(llm)(llm, chat, spec.lora, on_close=OWNED.release)
        unless_sound.pop_all()
    return engine


def _fitted(model: str, arguments: Mapping[str, Any], chat: ChatFormat) -> Any:
    """An `LLM` whose context is as long as the model and the cache allow."""
    short = short_context(chat)
    full = short or getattr(chat.config, "max_position_embeddings", 0)
    with _fitted_from(full) if longrope_threshold(chat.config) and not short else nullcontext():
        llm = OWNED.create(model, {**arguments, "max_model_len": _AUTO_FIT})
    context = llm.llm_engine.vllm_config.model_config.max_model_len
    limit = default_limit(chat.sampling.max_tokens, context)
    if limit < default_limit(chat.sampling.max_tokens, full):
        log.warning(
            "The context was cut to %s tokens to fit the KV cache, so by default a trace ends at "
            "%s. For longer ones, choose a smaller model, or set the engine argument %s.",
            f"{context:,}",
            f"{limit:,}",
            "kv_cache_memory_bytes" if device() == "cpu" else "kv_cache_dtype=fp8",
        )
    return llm


def _fitted_from(length: int) -> AbstractContextManager[None]:
    """vLLM fits a LongRoPE model from its short context down, and has no argument for another."""
    with _environment({}):
        from vllm.config import ModelConfig

    original = ModelConfig.get_and_verify_max_len

    def longer(config: Any, asked: int | None) -> Any:
        return original(config, length if asked == _AUTO_FIT else asked)

    return replaced(ModelConfig, "get_and_verify_max_len", longer)


def _adopt(spec: ModelSpec) -> VllmEngine:
    """Drive a `vllm.LLM` that stays its owner's: it is never shut down."""
    llm = spec.model
    config = llm.llm_engine.vllm_config
    parallel = config.parallel_config
    if parallel.distributed_executor_backend == "external_launcher" and parallel.world_size > 1:
        raise UsageError(
            "this vllm.LLM needs all its ranks to make the same calls in the same steps, "
            "and ptts cancels as results arrive. Give each rank an LLM of its own."
        )
    if spec.lora and config.lora_config is None:
        raise UsageError("a LoRA adapter needs a vllm.LLM that was made with enable_lora=True")
    if not config.cache_config.enable_prefix_caching:
        log.warning("This vllm.LLM has no prefix cache: every resume and probe prefills again.")
    elif getattr(config.cache_config, _RETENTION, None) == 0 and _keeps_recent_state(config):
        log.warning(
            "This vllm.LLM prefills again at each resume and probe: set %s=None.", _RETENTION
        )
    if device() == "cpu" and config.scheduler_config.enable_chunked_prefill:
        log.warning("vLLM's CPU build can crash on seeds: set enable_chunked_prefill=False.")
    model = config.model_config
    hub_args = {"revision": model.revision, "trust_remote_code": model.trust_remote_code}
    return _kind(llm)(llm, ChatFormat(model.model, spec, model.tokenizer, **hub_args), spec.lora)


def _kind(llm: Any) -> type[VllmEngine]:
    diffusion = getattr(llm.llm_engine.vllm_config, "diffusion_config", None)
    return VllmDiffusionEngine if diffusion else VllmEngine


def _keeps_recent_state(config: Any) -> bool:
    model = config.model_config
    return bool(model.get_sliding_window() or model.is_hybrid or model.is_attention_free)


def with_device_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    """The user's arguments, checked, over what a CPU needs. A GPU keeps vLLM's own defaults."""
    known = _argument_names()
    for name in given.keys() - known:
        hint = str(unknown("vLLM engine argument", name, known)).partition(" Choices")[0]
        raise UsageError(hint)
    return (_cpu_defaults(given) if device() == "cpu" else {}) | dict(given)


def _argument_names() -> set[str]:
    with _environment({}), random_state_kept():
        from vllm import LLM, EngineArgs

    return {field.name for field in fields(EngineArgs)} | set(signature(LLM).parameters)


def _cpu_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    import psutil

    defaults: dict[str, Any] = {
        "dtype": cpu_dtype(),
        "enforce_eager": True,  # compiling takes longer than most runs on a CPU
        "enable_chunked_prefill": False,  # a seeded request crashes if its prefill is chunked
        "max_num_seqs": 128,  # a wider batch is no faster, and holds the first results back
        "block_size": 32,  # the least allowed; forks reuse whole blocks only
    }
    if "gpu_memory_utilization" not in given:  # vLLM would take nine tenths of the machine
        cache = min(_CPU_CACHE_BYTES, psutil.virtual_memory().available // 3)
        defaults |= {"kv_cache_memory_bytes": cache, "gpu_memory_utilization": 0.2}
    return defaults


def _settings_for(arguments: Mapping[str, Any]) -> dict[str, str]:
    settings = {}
    if not _uses_ray(arguments) and arguments.get("nnodes", 1) <= 1:
        # No other machine has to reach vLLM's dozen listening ports.
        loopback = "lo" if os.uname().sysname == "Linux" else "lo0"
        settings = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback}
    sizes = (value for key, value in arguments.items() if key.endswith("_parallel_size"))
    if any(size != 1 for size in sizes) and not log.isEnabledFor(logging.DEBUG):
        settings["VLLM_LOGGING_LEVEL"] = "ERROR"  # a worker's log alone says why it failed
    return settings


def _kernels_registered_once() -> AbstractContextManager[None]:
    """Each engine on a CPU scans all modules for kernels to replace, and fails on one that the
    n-gram drafter imports. The first engine has replaced them already."""
    from vllm.platforms import current_platform

    dispatcher = sys.modules.get("vllm.triton_utils.dispatcher")
    if not getattr(dispatcher, "_registry", None):
        return nullcontext()
    return replaced(current_platform, "register_triton_kernel_overrides", lambda: None)


def _find_own_tools() -> None:
    """FlashInfer runs `ninja`, which is beside this Python, and not on the path unless its
    environment was activated. It stays there, as kernels are also compiled at their first use."""
    tools, path = sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)
    if not shutil.which("ninja") and shutil.which("ninja", path=tools):
        os.environ["PATH"] = f"{path}{os.pathsep}{tools}"


def _uses_ray(arguments: Mapping[str, Any]) -> bool:
    return "ray" in map(arguments.get, ("distributed_executor_backend", "data_parallel_backend"))


def _environment(extra: Mapping[str, str]) -> AbstractContextManager[None]:
    wanted = {
        "VLLM_ENABLE_V1_MULTIPROCESSING": "0",  # no main guard, and aborts act at once
        "VLLM_LOGGING_STREAM": "ext://sys.stderr",
        "VLLM_LOGGING_LEVEL": "INFO" if log.isEnabledFor(logging.DEBUG) else "CRITICAL",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_USE_FLASHINFER_SAMPLER": "0",  # it needs nvcc, and seeded requests never use it
    }
    return environment_defaults({**wanted, **extra})
