"""From `speculate` to vLLM's `speculative_config`, with all that can be refused before a load."""

import logging
from collections.abc import Mapping
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, get_args

from ptts.core.errors import UsageError, unknown
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import hub_arguments
from ptts.engines.vllm.drafters import Drafter, has_mtp_head

log = logging.getLogger("ptts")


class Method(NamedTuple):
    in_vllm: str
    tokens: int | None = 3
    """How many it drafts, unless the drafter says. None leaves that to vLLM."""
    takes_model: bool = False


METHODS = {
    "ngram": Method("ngram"),
    "suffix": Method("suffix", None),
    "mtp": Method("mtp", 1),
    "draft": Method("draft_model", takes_model=True),
    "eagle": Method("eagle", takes_model=True),
    "eagle3": Method("eagle3", takes_model=True),
    "dflash": Method("dflash", takes_model=True),
    "dspark": Method("dspark", takes_model=True),
}

# The most requests for which `auto` drafts. On a GPU that is one problem at the default n: its 64
# positions take less time to compute than the weights take to read. A CPU has little to spare.
_GPU_BATCH, _CPU_BATCH = 16, 1
_SCHEDULE = "num_speculative_tokens_per_batch_size"
_SUFFIX_DRAFTER = "vllm.v1.spec_decode.suffix_decoding"


def speculative_config(
    option: str, chat: ChatFormat, engine_args: Mapping[str, Any], device: str
) -> dict[str, Any]:
    """The user's own `speculative_config` has the last word."""
    name, _, model = option.partition(":")
    automatic, own = name == "auto", engine_args.get("speculative_config") or {}
    _check_form(name, model)
    _check_arguments(engine_args, automatic)
    _check_installed(name)
    config: dict[str, Any] = {}
    if model:
        name, config = _with_drafter(name, Drafter(model, own.get("revision")), chat, own)
    elif name in ("auto", "mtp"):
        has_head = "mtp" in installed() and has_mtp_head(chat.model, hub_arguments(engine_args))
        if not (has_head or automatic or "model" in own):
            raise UsageError(f"{chat.model} has no multi-token head that this vLLM can load")
        name = "ngram" if automatic and not has_head else "mtp"
        if has_head and "revision" in engine_args and "model" not in own:
            config["revision"] = engine_args["revision"]  # or the head would come from main
    config = _defaults(name, device) | config | own
    if automatic:
        most = _CPU_BATCH if device == "cpu" else _GPU_BATCH
        # The ranges are inclusive, and the last one has no end.
        schedule = [(1, most, config["num_speculative_tokens"]), (most + 1, most + 1, 0)]
        if config.setdefault(_SCHEDULE, schedule) is schedule:
            log.info("Speculation: %s, up to a batch of %d.", name, most)
    return config


def installed() -> list[str]:
    """The methods that this vLLM can run here."""
    from vllm.config.speculative import SpeculativeConfig, SpeculativeMethod

    known = get_args(SpeculativeMethod)
    runs = {name: each.in_vllm in known for name, each in METHODS.items()}
    from_arctic = find_spec("arctic_inference") and find_spec(_SUFFIX_DRAFTER)
    runs["suffix"] &= bool(from_arctic) or _v2_runner_has("suffix")
    runs["dspark"] &= _v2_runner_has("dspark")
    runs["auto"] = any(field.name == _SCHEDULE for field in fields(SpeculativeConfig))
    return sorted(name for name in runs if runs[name])


def _check_form(name: str, model: str) -> None:
    if name == "auto":
        return
    if name not in METHODS:
        raise unknown("method of speculation", name, installed())
    if bool(model) != METHODS[name].takes_model:
        raise UsageError(f"{name} takes no model" if model else f"speculate takes {name}:MODEL")


def _check_installed(name: str) -> None:
    if name not in (methods := installed()):
        from vllm import __version__

        hint = " suffix needs the package arctic-inference." if name == "suffix" else ""
        raise UsageError(
            f"vLLM {__version__}, as installed here, cannot speculate with {name}. "
            f"It has {', '.join(methods)}.{hint}"
        )


def _check_arguments(engine_args: Mapping[str, Any], automatic: bool) -> None:
    if not isinstance(engine_args.get("speculative_config") or {}, Mapping):
        raise UsageError("the engine argument speculative_config must be a JSON object")
    if engine_args.get("logits_processors"):
        raise UsageError("vLLM cannot speculate with the engine argument logits_processors")
    if automatic and engine_args.get("data_parallel_size", 1) > 1:
        raise UsageError(
            "with data_parallel_size, vLLM drafts at every batch size: "
            "use replicas, or name a method in place of auto"
        )


def _with_drafter(
    name: str, drafter: Drafter, chat: ChatFormat, own: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    config = drafter.declared()
    declared = config.get("method")
    if name == "auto":
        _check_installed(name := declared or "draft")
    elif declared and declared != name:
        raise UsageError(
            f"{drafter.model} is a head for {declared}: use {declared}:{drafter.model}"
        )
    if not own.get("use_heterogeneous_vocab"):
        drafter.check_fits(chat.config, is_head=name != "draft")
    return name, config | {"model": drafter.model}


def _defaults(name: str, device: str) -> dict[str, Any]:
    method = METHODS[name]
    config: dict[str, Any] = {"method": method.in_vllm}
    if method.tokens:
        config["num_speculative_tokens"] = method.tokens
    if name == "ngram":
        config["prompt_lookup_max"] = 3
        # Plain `ngram` turns asynchronous scheduling off. On V1, this one cannot stop drafting.
        if device == "cuda" and _v2_runner_has("ngram"):
            config["method"] = "ngram_gpu"
    return config


def _v2_runner_has(drafter: str) -> bool:
    """Whether vLLM will take its V2 model runner, and that has this drafter."""
    import vllm
    from vllm.triton_utils import HAS_TRITON

    asked = getattr(vllm.envs, "VLLM_USE_V2_MODEL_RUNNER", None)  # 0.35 has no other runner
    # Looked for as a folder: an import would load the whole runner.
    folder = Path(vllm.__file__).parent / "v1/worker/gpu/spec_decode" / drafter
    return bool(HAS_TRITON if asked is None else asked) and folder.is_dir()
