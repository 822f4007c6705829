"""What to load, for the generator and every second model, and what is said of a load."""

import json
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from time import monotonic
from typing import Any

from ptts.core.engine import LogprobsKind
from ptts.core.errors import ModelError, PttsError, UsageError, describe
from ptts.core.families import Family, named_family, recognised_family
from ptts.core.needs import Needs
from ptts.engines import EngineEntry, check_engine, entry_of

LOGPROBS_MODES: dict[str, LogprobsKind] = {
    "raw_logprobs": "raw",
    "processed_logprobs": "processed",
}

_OUT_OF_MEMORY = re.compile(
    r"out of memory|(available|free|enough|allocate) (\w+ ){0,2}memory|KV cache is needed"
    r"|MemoryError",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    model: Any = None
    """An id, a folder, or a `vllm.LLM`."""
    engine: Any = "auto"
    """A name, an `Engine`, or a trainer's async `generate`."""
    base_url: str | None = None
    engine_args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    gpu: Any = field(default=None, hash=False)
    """Under replay, the card to model."""
    speculate: str | None = None
    lora: str | None = None
    system_prompt: str | None = None
    template_args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    instruction: str | None = None
    family: str | None = None
    thinking_markers: Sequence[str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        named_family(self.family, self.thinking_markers)  # a mistake should not cost a model load
        for name in "model", "lora":
            if isinstance(path := getattr(self, name), os.PathLike):
                object.__setattr__(self, name, os.fspath(path))
        if not (self.is_loaded or isinstance(self.model, str | None)):
            kind = type(self.model).__name__
            raise UsageError(f"model must be an id, a folder or a vllm.LLM, not {kind}")
        if self.engine == "auto" and (self.base_url or self.is_loaded):
            object.__setattr__(self, "engine", "server" if self.base_url else "vllm")
        if isinstance(self.engine, str):
            check_engine(self.engine, Needs(), "")
        if self.is_loaded and (self.engine != "vllm" or self.engine_args or self.speculate):
            raise UsageError("a vllm.LLM is used as it is: it takes no other engine or engine_args")
        if self.entry.remote and not self.base_url:
            raise UsageError(f"the {self.engine} engine needs --base-url (base_url= in Python)")
        if self.gpu is not None and not self.entry.recorded:
            raise UsageError("--gpu (gpu= in Python) models a card for --engine replay only")
        if self.base_url and not self.entry.remote:
            raise UsageError(f"a base URL is for the server engine, not for {self.engine}")

    @property
    def entry(self) -> EngineEntry:
        return entry_of(self.engine)

    @property
    def is_loaded(self) -> bool:
        """Whether the model is a caller's own `vllm.LLM`."""
        return hasattr(self.model, "llm_engine")

    @property
    def device(self) -> str | None:
        """None for the best there is."""
        return self.engine_args.get("device")

    @property
    def gpus(self) -> int:
        """How many its weights are spread over."""
        sizes = (self.engine_args.get(f"{k}_parallel_size", 1) for k in ("tensor", "pipeline"))
        return int(prod(sizes))

    def family_of(self, model: str, template: str | None) -> Family | None:
        """As the user has said, or else as the model shows."""
        if self.family or self.thinking_markers:
            return named_family(self.family, self.thinking_markers)
        return recognised_family(model, template)


def spec_of(helper: object) -> ModelSpec:
    """What a helper loads: its `spec`, or else as much as its `model` and `device` tell."""
    if isinstance(spec := getattr(helper, "spec", None), ModelSpec):
        return spec
    model, device = getattr(helper, "model", None), getattr(helper, "device", None)
    return ModelSpec(model=model if isinstance(model, str) else "", engine_args={"device": device})


@contextmanager
def explained(what: str, memory_advice: str = EngineEntry.memory_advice) -> Iterator[None]:
    """Turn whatever a library raises into a `ModelError` of one line."""
    try:
        yield
    except PttsError:
        raise
    except Exception as error:
        cause = describe(error)
        if _OUT_OF_MEMORY.search(cause):
            raise ModelError(f"{what}: too little memory. {memory_advice} ({cause})") from error
        raise ModelError(f"{what}: {cause}") from error


@contextmanager
def announced(what: str, memory_advice: str = EngineEntry.memory_advice) -> Iterator[None]:
    """Around a load, which is silent for minutes as it downloads, compiles and captures graphs."""
    progress, began = logging.getLogger("ptts.progress"), monotonic()
    progress.info("Loading %s. The first time can take minutes.", what)
    with explained(f"cannot load {what}", memory_advice):
        yield
    progress.info("Loaded %s in %.0f s.", what, monotonic() - began)


def both_kinds(mode: str) -> tuple[LogprobsKind, ...]:
    """Both kinds of log-probabilities, with that of a `logprobs_mode` first."""
    return tuple(dict.fromkeys([LOGPROBS_MODES[mode], *LOGPROBS_MODES.values()]))


def hub_arguments(engine_args: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a model's configuration and tokenizer must be fetched with too."""
    return {k: engine_args[k] for k in ("revision", "trust_remote_code") if k in engine_args}


def read_config(model: str, **hub_args: Any) -> Any:
    """The model's configuration. It is the first thing fetched, so a wrong name fails here."""
    from transformers import AutoConfig

    try:
        return AutoConfig.from_pretrained(model, **hub_args)
    except (OSError, ValueError) as error:
        where = {key: hub_args[key] for key in ("revision", "local_files_only") if key in hub_args}
        if drafter := read_settings(model, **where).get("speculators_config"):
            target = drafter.get("verifier", {}).get("name_or_path", "MODEL")
            raise UsageError(
                f"{model} is a drafter: use --model {target} --speculate auto:{model}"
            ) from error
        raise


def read_settings(model: str, revision: str | None = None, **hub_args: Any) -> dict[str, Any]:
    """Its config.json as it stands, whether or not transformers knows such a model."""
    from transformers.utils import cached_file

    if Path(model).is_dir() and not (Path(model) / "config.json").exists():
        raise ModelError(f"the folder {model} holds no model: no config.json")
    try:
        path = Path(str(cached_file(model, "config.json", revision=revision, **hub_args)))
    except (OSError, ValueError) as error:
        raise ModelError(
            f"unknown model {model!r}: it is no folder, and the Hugging Face Hub did not serve "
            "it. Check the name, the connection and, for a gated model, HF_TOKEN."
        ) from error
    with explained(f"cannot read {path}"):
        return dict(json.loads(path.read_text(encoding="utf-8")))


def find_adapter(lora: str) -> tuple[str, int]:
    """The folder and the rank of a LoRA adapter, fetched first if it is on the Hub."""
    from huggingface_hub import snapshot_download

    with explained(f"cannot read the LoRA adapter {lora}"):
        folder = lora if Path(lora).is_dir() else str(snapshot_download(lora))
        return folder, json.loads((Path(folder) / "adapter_config.json").read_text())["r"]
