"""One batch of a diffusion model, taken through transformers' `generate` a canvas at a time."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from transformers import LogitsProcessorList

from ptts.core.engine import Request
from ptts.core.sampling import derive_seed


class Canvas(NamedTuple):
    tokens: list[int]
    logprobs: list[float]
    """As its last denoising pass gave them, before the temperature."""
    passes: int
    """Its own denoising passes, and the one that read the prompt or the canvas before it."""


class Batch:
    """Rows can leave but not join, as `generate` gives all rows the same positions."""

    def __init__(self, model: Any, requests: Sequence[Request]) -> None:
        self.requests = list(requests)
        self.written = 0
        """The tokens that each row has."""
        self._model, self._cache = model, None
        width = max(len(request.prompt) for request in requests)
        pads = torch.tensor([width - len(request.prompt) for request in requests])
        rows = [[0] * (width - len(each.prompt)) + list(each.prompt) for each in requests]
        self._unread = torch.tensor(rows, device=model.device)
        self._mask = (torch.arange(width) >= pads[:, None]).to(model.device)

    def next_canvases(self, settings: Mapping[str, Any]) -> list[Canvas]:
        length, best = self._model.config.canvas_length, _BestLogprobs()
        seeds = [derive_seed(request.seed, self.written) for request in self.requests]
        scored = any(request.logprobs is not None for request in self.requests)
        with _RowSeeds(seeds).except_in(self._model.model):
            output = self._model.generate(
                self._unread,
                attention_mask=self._mask,
                past_key_values=self._cache,
                logits_processor=LogitsProcessorList([best] if scored else []),
                max_new_tokens=length,
                max_length=None,
                cache_implementation=None,
                return_dict_in_generate=True,
                pad_token_id=None,  # so that `tokens_per_forward` is of the whole canvas
                **settings,
            )
        self._cache, self._unread = output.past_key_values, output.sequences[:, -length:]
        self._mask = torch.nn.functional.pad(self._mask, (0, length), value=True)
        self.written += length
        steps = (length / output.tokens_per_forward).round().int().tolist()
        return [
            Canvas(tokens, best.by_step[count - 1][row].tolist() if scored else [], count + 1)
            for row, (tokens, count) in enumerate(zip(self._unread.tolist(), steps, strict=True))
        ]

    def drop(self, ids: Collection[int]) -> None:
        kept = [row for row, request in enumerate(self.requests) if request.id not in ids]
        if len(kept) == len(self.requests):
            return
        self.requests = [self.requests[row] for row in kept]
        if kept:
            self._unread, self._mask = self._unread[kept], self._mask[kept]
            if self._cache is not None:
                self._cache.reorder_cache(torch.tensor(kept))


class _BestLogprobs:
    """A logits processor that only reads. A canvas ends as the likeliest tokens of a pass."""

    def __init__(self) -> None:
        self.by_step: list[Tensor] = []

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self.by_step.append(scores.amax(-1) - scores.logsumexp(-1))
        return scores


class _RowSeeds(TorchFunctionMode):
    """`generate` takes no generator, and draws for the whole batch from the global one. Here each
    row draws from its own, so it does not depend on its neighbours. Other threads are untouched."""

    def __init__(self, seeds: Sequence[int]) -> None:
        super().__init__()
        self._seeds = seeds
        self._generators: dict[torch.device, list[torch.Generator]] = {}

    @contextmanager
    def except_in(self, network: torch.nn.Module) -> Iterator[None]:
        """A mode slows every operation down, and a pass has thousands that draw nothing."""

        def leave(*_: object) -> None:
            self.__exit__(None, None, None)  # type: ignore[no-untyped-call]

        def enter(*_: object) -> None:
            self.__enter__()  # type: ignore[no-untyped-call]

        before, after = network.register_forward_pre_hook, network.register_forward_hook
        with self, before(leave), after(enter, always_call=True):
            yield

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.randint:
            row = {**kwargs, "size": (1, *kwargs["size"][1:])}
            generators = self._on(kwargs["device"])
            return torch.cat([func(*args, **row, generator=each) for each in generators])
        if func is torch.multinomial:
            rows = zip(args[0].chunk(len(self._seeds)), self._on(args[0].device), strict=True)
            return torch.cat([func(row, *args[1:], **kwargs, generator=each) for row, each in rows])
        return func(*args, **kwargs or {})

    def _on(self, device: torch.device) -> list[torch.Generator]:
        if device not in self._generators:
            self._generators[device] = [torch.Generator(device).manual_seed(s) for s in self._seeds]
        return self._generators[device]
