"""DiffusionGemma on transformers. The decoding is its own `generate`; only the batching is ours."""

from collections import deque
from collections.abc import Mapping, Sequence
from time import sleep
from typing import Any

import torch
from transformers import AutoModelForImageTextToText
from transformers.models.diffusion_gemma import generation_diffusion_gemma as generation

from ptts.core.engine import Block, Capacity, Output, Request
from ptts.core.errors import UsageError
from ptts.core.options import whole_number
from ptts.core.tokens import Statistics
from ptts.engines import WHOLE_TRACES
from ptts.engines.chat import ChatFormat
from ptts.engines.diffusion import check_sampling, neutral
from ptts.engines.loading import ModelSpec, hub_arguments
from ptts.engines.transformers.canvases import Batch, Canvas
from ptts.engines.transformers.pretrained import load_pretrained

# As in vLLM: each row holds several copies of a canvas's logits, at 268 MB a copy.
_ROWS = 8
# Problems open one after another, and the first should not take a batch for itself.
_GATHER_SECONDS = 0.02
_COUNTS = {"max_denoising_steps": 1, "stability_threshold": 0}
_REALS = ("entropy_bound", "confidence_threshold", "t_min", "t_max")


class DiffusionEngine:
    """A step is one canvas of one batch, and the batches take turns.

    Engine arguments: `device`, `max_num_seqs`, `max_model_len`, and those of `denoising`.
    Any other goes to `from_pretrained`.
    """

    name = "transformers"
    features = WHOLE_TRACES

    def __init__(self, spec: ModelSpec) -> None:
        if spec.lora:
            raise UsageError("on transformers a diffusion model takes no adapter: merge it first")
        arguments = dict(spec.engine_args)
        self.settings = denoising(
            {name: arguments.pop(name) for name in (*_COUNTS, *_REALS) if name in arguments}
        )
        rows = whole_number("max_num_seqs", arguments.pop("max_num_seqs", _ROWS), 1)
        self.format = ChatFormat(spec.model, spec, **hub_arguments(arguments))
        self.format.sampling = neutral(self.format.sampling)
        longest = self.format.config.max_position_embeddings
        context = whole_number("max_model_len", arguments.get("max_model_len", longest), 1)
        self.capacity = Capacity(
            context_length=context, kv_tokens=rows * context, max_requests=rows, max_logprobs=0
        )
        self.model = load_pretrained(AutoModelForImageTextToText, spec.model, arguments)
        self._waiting: dict[int, Request] = {}
        self._batches: deque[Batch] = deque()
        self._is_gathering = False

    def add(self, request: Request) -> None:
        check_sampling(request.sampling, self.name)
        prompt = request.prompt
        if not 0 < len(prompt) < self.capacity.context_length:
            raise UsageError(f"a prompt of {len(prompt)} tokens does not fit the context")
        if not 0 <= min(prompt) <= max(prompt) < self.format.config.vocab_size:
            raise UsageError("a token id is outside the model's vocabulary")
        self._waiting[request.id] = request
        self._is_gathering = not self._batches and len(self._waiting) < self.capacity.max_requests

    def abort(self, ids: Sequence[int]) -> None:
        for id_ in ids:
            self._waiting.pop(id_, None)
        for batch in self._batches:
            batch.drop(set(ids))
        self._batches = deque(batch for batch in self._batches if batch.requests)

    def step(self) -> list[Output]:
        if self._is_gathering:
            self._is_gathering = False
            sleep(_GATHER_SECONDS)
            return []
        self._admit()
        batch = self._batches[0]
        self._batches.rotate(-1)
        before = batch.written
        canvases = zip(batch.requests, batch.next_canvases(self.settings), strict=True)
        outputs = [self._output(request, canvas, before) for request, canvas in canvases]
        self.abort([output.id for output in outputs if output.finish])
        return outputs

    def preemptions(self) -> int:
        return 0

    def close(self) -> None:
        self.model = None
        self._batches.clear()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def _admit(self) -> None:
        """Only once half the rows are free, or a long run would end up in batches of one."""
        rows = self.capacity.max_requests
        free = rows - sum(len(batch.requests) for batch in self._batches)
        if self._waiting and 2 * free >= rows:
            requests = [self._waiting.pop(id_) for id_ in list(self._waiting)[:free]]
            self._batches.append(Batch(self.model, requests))

    def _output(self, request: Request, canvas: Canvas, before: int) -> Output:
        tokens, room = canvas.tokens, request.max_tokens - before
        output = Output(request.id, tokens, blocks=[Block(len(tokens), canvas.passes)])
        if not before:
            output.prefilled = len(request.prompt)
        if request.logprobs is not None:
            output.statistics = Statistics(canvas.logprobs)
        ends = (at for at, token in enumerate(tokens[:room], 1) if token in self.format.end_ids)
        if end := next(ends, None):
            output.finish, output.surplus = "end", len(tokens) - end
        elif room <= len(tokens):
            output.finish, output.surplus = "limit", len(tokens) - room
        return output


def denoising(given: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for `generate`, checked. What is left out is as the checkpoint recommends."""
    settings: dict[str, Any] = {}
    for name, value in given.items():
        if name in _COUNTS:
            settings[name] = whole_number(name, value, _COUNTS[name])
        elif isinstance(value, int | float) and value > 0:
            settings[name] = float(value)
        else:
            raise UsageError(f"{name} must be a number above 0, not {value!r}")
    if ("t_min" in settings or "t_max" in settings) and not (
        0 < settings.get("t_min", 0) < settings.get("t_max", 0)
    ):
        raise UsageError("set both t_min and t_max, with t_min the lower")
    if bound := settings.pop("entropy_bound", None):
        settings["sampler_config"] = generation.EntropyBoundSamplerConfig(bound)
    return settings
