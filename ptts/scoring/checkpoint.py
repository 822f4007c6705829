"""Which second model to load, where, and on which engine."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Generic, Literal, TypeVar

from ptts.core.errors import UsageError
from ptts.core.options import Configurable, option
from ptts.engines import require_packages
from ptts.engines.loading import explained, hub_arguments, read_config
from ptts.engines.selection import vllm_obstacle
from ptts.scoring.reading import Head, Reader, Reading

Item = TypeVar("Item")

log = logging.getLogger("ptts")

MEMORY_ADVICE = (
    "The generator loads first: leave room with its engine argument gpu_memory_utilization, "
    "or give this model another device or a lower max_length."
)
# vLLM must find room for one input of the longest kind, and contexts of 128k are common.
_LONGEST_BY_DEFAULT = 16_384


@dataclass(frozen=True)
class Checkpoint(Configurable):
    """The options of every plug-in that runs a second language model."""

    model: str = option("", "an id or a folder")
    engine: Literal["auto", "vllm", "transformers"] = option("auto", "auto, vllm or transformers")
    device: str | None = option(None, "such as cuda:1 or cpu; by default the best there is")
    max_length: int | None = option(
        None, "the most tokens it reads; by default its context, up to 16,384", at_least=8
    )
    engine_args: Mapping[str, Any] = field(
        default_factory=dict, hash=False, metadata={"help": "a JSON object for its engine"}
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.engine_args, Mapping):
            raise UsageError(f"engine_args must be a JSON object, not {self.engine_args!r}")

    @property
    def checkpoint(self) -> "Checkpoint":
        """Without a subclass's options, so that changing one of them loads nothing again."""
        return Checkpoint(**{spec.name: getattr(self, spec.name) for spec in fields(Checkpoint)})

    @property
    def hub_args(self) -> dict[str, Any]:
        return {"trust_remote_code": False, **hub_arguments(self.engine_args)}


class Opened:
    """A checkpoint's configuration and tokenizer. They are checked before any weight is loaded."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        require_packages("transformers")
        from transformers import AutoTokenizer

        self.checkpoint = checkpoint
        self.name = checkpoint.model
        with explained(f"cannot load {self.name}"):
            self.config = read_config(self.name, **checkpoint.hub_args)
            self.tokenizer = AutoTokenizer.from_pretrained(self.name, **checkpoint.hub_args)
        self.architecture: str = (self.config.architectures or ["model of no stated kind"])[0]
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        context = min(positions or _LONGEST_BY_DEFAULT, self.tokenizer.model_max_length)
        self.max_length: int = checkpoint.max_length or min(context, _LONGEST_BY_DEFAULT)
        if positions and self.max_length > positions:
            raise UsageError(f"max_length is {self.max_length}, and {self.name} holds {positions}")

    def room(self, head: Head) -> int:
        """The longest input. vLLM must generate a token to give a language model's odds."""
        return self.max_length - (head == "tokens")

    def reader(self, head: Head) -> Reader:
        engine = self.checkpoint.engine
        if engine != "transformers":
            if (obstacle := self._not_on_vllm(head)) is None:
                from ptts.scoring.vllm_process import VllmProcess

                log.info("%s runs on vllm.", self.name)
                return VllmProcess(self.checkpoint, head, self.max_length)
            if engine == "vllm":
                raise UsageError(f"{self.name} cannot run on vLLM, as {obstacle}")
            log.info("%s runs on transformers, as %s.", self.name, obstacle)
        from ptts.scoring.transformers_reader import TransformersReader

        with explained(f"cannot load {self.name} on transformers", MEMORY_ADVICE):
            return TransformersReader(self.checkpoint, head)

    def _not_on_vllm(self, head: Head) -> str | None:
        unserved = f"ptts has no other way to run a {self.architecture}"
        if head == "skywork":
            return unserved
        if obstacle := vllm_obstacle():
            return obstacle
        from vllm import ModelRegistry

        from ptts.engines.vllm import setup as vllm_setup

        device = self.checkpoint.device
        if device and device.partition(":")[0] != vllm_setup.device():
            return f"this build of vLLM cannot use the device {device}"
        # vLLM makes a classifier of any decoder it knows. Encoders are small, and need token types.
        wanted = self.architecture.replace("ForSequenceClassification", "ForCausalLM")
        return None if wanted in ModelRegistry.get_supported_archs() else unserved


Scores = list[float] | None
"""One for each position that was read. None for an input that is too long."""


@dataclass(frozen=True)
class Loaded(Generic[Item]):
    """The function that a helper's `load` returns."""

    encode: Callable[[Item], Reading]
    room: int
    reader: Reader
    score: Callable[[Sequence[float]], float]

    def __call__(self, items: Sequence[Item]) -> list[tuple[Scores, int]]:
        readings = enumerate(map(self.encode, items))
        fitting = {at: reading for at, reading in readings if len(reading.ids) <= self.room}
        with explained("a scoring model failed", MEMORY_ADVICE):
            results = self.reader.read(list(fitting.values())) if fitting else []
        scores: list[tuple[Scores, int]] = [(None, 0)] * len(items)
        for at, (rows, tokens) in zip(fitting, results, strict=True):
            scores[at] = list(map(self.score, rows)), tokens
        return scores

    def close(self) -> None:
        self.reader.close()
