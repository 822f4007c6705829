"""A language model that scores: from a plug-in's options to a function that a helper returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, Generic, Literal, TypeVar, cast

from ptts.core.errors import UsageError
from ptts.core.options import Configurable, option
from ptts.engines import require_packages
from ptts.engines.loading import ModelSpec, announced, explained, hub_arguments, read_config
from ptts.engines.selection import choose_engine
from ptts.scoring.reading import MEMORY_ADVICE, Head, Reader, Reading

Item = TypeVar("Item")

_READERS = {
    "vllm": "ptts.scoring.vllm_process:start",
    "transformers": "ptts.scoring.transformers_reader:TransformersReader",
}
# vLLM must find room for one input of the longest kind, and contexts of 128k are common.
_LONGEST_BY_DEFAULT = 16_384


@dataclass(frozen=True)
class ModelOptions(Configurable):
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
    def spec(self) -> ModelSpec:
        """Without a subclass's options, so that changing one of them loads nothing again."""
        named = {"device": self.device, "max_model_len": self.max_length}
        arguments = {"trust_remote_code": False, **self.engine_args}
        arguments |= {key: value for key, value in named.items() if value}
        return ModelSpec(model=self.model, engine=self.engine, engine_args=arguments)


class Opened:
    """A model's configuration and tokenizer. They are checked before any weight is loaded."""

    def __init__(self, spec: ModelSpec) -> None:
        require_packages("transformers")
        from transformers import AutoTokenizer

        self._spec, self.name, self.hub_args = spec, spec.model, hub_arguments(spec.engine_args)
        with explained(f"cannot load {self.name}"):
            self.config = read_config(self.name, **self.hub_args)
            self.tokenizer = AutoTokenizer.from_pretrained(self.name, **self.hub_args)
        self.architecture: str = (self.config.architectures or ["model of no stated kind"])[0]
        positions = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        context = min(positions or _LONGEST_BY_DEFAULT, self.tokenizer.model_max_length)
        asked = spec.engine_args.get("max_model_len")
        self.max_length: int = asked or min(context, _LONGEST_BY_DEFAULT)
        if positions and self.max_length > positions:
            raise UsageError(f"max_length is {self.max_length}, and {self.name} holds {positions}")

    def room(self, head: Head) -> int:
        """The longest input. vLLM must generate a token to give a language model's odds."""
        return self.max_length - (head == "tokens")

    def reader(self, head: Head) -> Reader:
        spec = self._spec
        engine = choose_engine(spec, f"Engine of {self.name}", lambda: self._not_on_vllm(head))
        spec = replace(spec, engine_args={**spec.engine_args, "max_model_len": self.max_length})
        with announced(f"{self.name} on {engine}", MEMORY_ADVICE):
            return cast(Reader, resolve_name(_READERS[engine])(spec, head))

    def _not_on_vllm(self, head: Head) -> str | None:
        unserved = f"ptts has no other way to run a {self.architecture}"
        if head == "skywork":
            return unserved
        from ptts.engines.vllm import setup as vllm_setup

        own, asked = vllm_setup.device(), self._spec.device
        if asked and asked.partition(":")[0] != own:
            return f"this build of vLLM cannot use the device {asked}"
        from vllm import ModelRegistry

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
            results = self.reader(list(fitting.values())) if fitting else []
        scores: list[tuple[Scores, int]] = [(None, 0)] * len(items)
        for at, (rows, tokens) in zip(fitting, results, strict=True):
            scores[at] = list(map(self.score, rows)), tokens
        return scores

    def close(self) -> None:
        self.reader.close()
