"""A small continuous batcher on transformers, for machines without vLLM."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from random import Random
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from ptts.core.engine import Capacity, Output, Request
from ptts.core.errors import UsageError
from ptts.engines import FEATURES, devices
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import ModelSpec, find_adapter
from ptts.engines.transformers_cache import ATTENTION, Pass, RowCache, unsupported
from ptts.engines.transformers_sampler import sample, statistics

_PREFILL_CHUNK = 512
# Rows are padded to the longest, a buffer grows by copying, and left rows are kept for a while.
_CACHE_SLACK = 6


@dataclass
class _Row:
    request: Request
    random: Random
    ids: list[int]
    cached: int = 0
    """How many of `ids` have their keys and values in the cache."""
    unbilled: int = 0


class TransformersEngine:
    """Row i of the batch is row i of the cache. When one leaves, the last takes its place.

    Engine arguments: `device`, `max_num_seqs`, `max_model_len` and `kv_tokens`. Any other goes
    to `from_pretrained`.
    """

    name = "transformers"
    features = FEATURES["transformers"]

    def __init__(self, spec: ModelSpec) -> None:
        arguments = dict(spec.engine_args)
        limits = {k: arguments.pop(k, None) for k in ("max_num_seqs", "max_model_len", "kv_tokens")}
        hub_args = {k: arguments[k] for k in ("revision", "trust_remote_code") if k in arguments}
        self.format = ChatFormat(spec.model, spec, **hub_args)
        config = self.format.config
        if set(getattr(config, "layer_types", None) or ()) - {
            "full_attention",
            "sliding_attention",
        }:
            raise unsupported()
        self._model = _load(spec, arguments)
        self._vocabulary = self._model.get_input_embeddings().weight.shape[0]
        self._cache = RowCache(config.num_hidden_layers)
        self._rows: list[_Row] = []
        self._waiting: dict[int, Request] = {}
        self._left: deque[tuple[np.ndarray, Tensor]] = deque()
        """The ids and cache entries of rows that have left, for resumes, forks and probes."""
        self._left_tokens = 0

        self._forward(0, [[0]], [0])
        bytes_per_token = self._cache.read(0, 1).nbytes
        room = devices.free_memory(self._model.device) // (_CACHE_SLACK * bytes_per_token)
        self.capacity = Capacity(
            context_length=limits["max_model_len"] or config.max_position_embeddings,
            kv_tokens=limits["kv_tokens"] or room,
            max_requests=limits["max_num_seqs"] or 128,
            max_logprobs=self._vocabulary,
        )

    def add(self, request: Request) -> None:
        if not 0 < len(request.prompt) < self.capacity.context_length:
            raise UsageError(f"a prompt of {len(request.prompt)} tokens does not fit the context")
        if not 0 <= min(request.prompt) <= max(request.prompt) < self._vocabulary:
            raise UsageError("a token id is outside the model's vocabulary")
        self._waiting[request.id] = request

    @torch.inference_mode()
    def abort(self, ids: Sequence[int]) -> None:
        self._remove({id_ for id_ in ids if self._waiting.pop(id_, None) is None})

    @torch.inference_mode()
    def step(self) -> list[Output]:
        self._admit()
        rows = self._rows
        logits = self._forward(0, [row.ids[-1:] for row in rows], [row.cached for row in rows])
        settings = [row.request.sampling for row in rows]
        draws = [row.random.random() for row in rows]
        tokens = sample(logits, settings, [row.ids for row in rows], draws)
        outputs = [self._advance(*each) for each in zip(rows, tokens, logits, strict=True)]
        self._remove({output.id for output in outputs if output.finish})
        return outputs

    def preemptions(self) -> int:
        return 0

    def close(self) -> None:
        self._model = self._cache.data = None
        self._left.clear()
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def _admit(self) -> None:
        """Bring waiting requests in, with all but their last token cached."""
        ids = list(self._waiting)[: self.capacity.max_requests - len(self._rows)]
        if not ids:
            return
        twins: dict[tuple[int, ...], list[_Row]] = {}
        for request in map(self._waiting.pop, ids):
            row = _Row(request, Random(request.seed), list(request.prompt))
            twins.setdefault(tuple(row.ids), []).append(row)
        self._cache.reserve(len(self._rows) + len(ids), max(map(len, twins)))
        live = enumerate(self._rows)
        known = [(np.array(r.ids[: r.cached]), self._cache.read(i, r.cached)) for i, r in live]
        known += self._left
        leaders = []
        for row, *_ in twins.values():
            entries = _longest_prefix(np.array(row.ids[:-1]), known)
            row.cached = 0 if entries is None else entries.shape[-2]
            row.unbilled = len(row.ids) - row.cached
            leaders.append((row, entries))
        # Rows with equally many tokens to go, such as the probes of one cue, share a pass.
        leaders.sort(key=lambda leader: leader[0].unbilled)
        first = len(self._rows)
        for _, group in groupby(leaders, key=lambda leader: leader[0].unbilled):
            self._prefill(list(group))
        for index, (leader, _) in enumerate(leaders, first):
            for row in twins[tuple(leader.ids)][1:]:
                self._cache.write(len(self._rows), self._cache.read(index, leader.cached))
                row.cached, row.unbilled = leader.cached, 1
                self._rows.append(row)

    def _prefill(self, group: list[tuple[_Row, Tensor | None]]) -> None:
        first = len(self._rows)
        for row, entries in group:
            if entries is not None:
                self._cache.write(len(self._rows), entries)
            self._rows.append(row)
        rows = self._rows[first:]
        while missing := len(rows[0].ids) - 1 - rows[0].cached:
            size = min(missing, max(_PREFILL_CHUNK // len(rows), 16))
            chunks = [row.ids[row.cached : row.cached + size] for row in rows]
            self._forward(first, chunks, [row.cached for row in rows], with_logits=False)
            for row in rows:
                row.cached += size

    @torch.inference_mode()
    def _forward(
        self, first_row: int, chunks: list[list[int]], starts: list[int], with_logits: bool = True
    ) -> Tensor:
        ids = torch.tensor(chunks, device=self._model.device)
        positions = ids.new_tensor(starts)[:, None] + torch.arange(ids.shape[1], device=ids.device)
        forward = Pass(self._cache, first_row, positions, max(starts) + ids.shape[1])
        module = self._model if with_logits else self._model.base_model
        output = module(input_ids=ids, position_ids=positions, use_cache=False, ptts_pass=forward)
        if forward.layers_run != self.format.config.num_hidden_layers:
            raise unsupported()
        last: Tensor = output[0][:, -1]
        return last.float()

    def _advance(self, row: _Row, token: int, logits: Tensor) -> Output:
        request = row.request
        output = Output(request.id, [token], prefilled=row.unbilled)
        row.cached, row.unbilled = len(row.ids), 0
        row.ids.append(token)
        if request.logprobs is not None:
            output.statistics = statistics(logits, token, request.logprobs)
        ceiling = min(len(request.prompt) + request.max_tokens, self.capacity.context_length)
        if token in self.format.end_ids:
            output.finish = "end"
        elif len(row.ids) >= ceiling:
            output.finish = "limit"
        return output

    def _remove(self, ids: set[int]) -> None:
        for index in reversed([i for i, row in enumerate(self._rows) if row.request.id in ids]):
            row, last = self._rows[index], self._rows.pop()
            if row.cached and row.ids[-1] not in self.format.end_ids:
                self._keep(row.ids[: row.cached], self._cache.read(index, row.cached))
            if last is not row:
                self._cache.write(index, self._cache.read(len(self._rows), last.cached))
                self._rows[index] = last
        if ids:
            self._cache.shrink(len(self._rows), max((row.cached for row in self._rows), default=0))

    def _keep(self, ids: list[int], entries: Tensor) -> None:
        self._left.append((np.array(ids), entries.clone()))
        self._left_tokens += len(ids)
        most_rows = 8 * self.capacity.max_requests
        while self._left_tokens > self.capacity.kv_tokens or len(self._left) > most_rows:
            self._left_tokens -= len(self._left.popleft()[0])


def _longest_prefix(ids: np.ndarray, known: list[tuple[np.ndarray, Tensor]]) -> Tensor | None:
    best, best_length = None, 0
    for other, entries in reversed(known):
        length = min(len(ids), len(other))
        if length > best_length and ids[best_length] == other[best_length]:
            differences = np.flatnonzero(ids[:length] != other[:length])
            length = int(differences[0]) if len(differences) else length
            if length > best_length:
                best, best_length = entries[..., :length, :], length
    return best


def _load(spec: ModelSpec, arguments: dict[str, Any]) -> Any:
    device = arguments.pop("device", None) or devices.best_device()
    arguments.setdefault("dtype", devices.cpu_dtype() if device == "cpu" else "auto")
    model: Any = AutoModelForCausalLM.from_pretrained(
        spec.model, attn_implementation=ATTENTION, **arguments
    )
    if spec.lora:
        model.load_adapter(find_adapter(spec.lora)[0])
    return (model if "device_map" in arguments else model.to(device)).eval()
