"""A small continuous batcher on transformers, for machines without vLLM."""

from collections import deque
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ptts.core.decoding import Decoding, Latent
from ptts.core.engine import Capacity, Output, Request
from ptts.core.errors import UsageError, unknown
from ptts.core.options import whole_number
from ptts.engines import ENGINES, devices
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import LOGPROBS_MODES, ModelSpec, both_kinds, hub_arguments
from ptts.engines.transformers.groups import Steps, latent, together
from ptts.engines.transformers.network import PREFILL_CHUNK, Network
from ptts.engines.transformers.row import Row, draw

# Rows are padded to the longest, a buffer grows by copying, and left rows are kept for a while.
_CACHE_SLACK = 6


class TransformersEngine:
    """Row i of the batch is row i of the cache. When one leaves, the last takes its place.

    Engine arguments: `device`, `max_num_seqs`, `max_model_len`, `kv_tokens` and `logprobs_mode`.
    Any other goes to `from_pretrained`.
    """

    name = "transformers"
    features = ENGINES[name].features

    def __init__(self, spec: ModelSpec) -> None:
        arguments = dict(spec.engine_args)
        given = {k: arguments.pop(k, None) for k in ("max_num_seqs", "max_model_len", "kv_tokens")}
        limits = {k: whole_number(k, v, 1) for k, v in given.items() if v is not None}
        if (mode := arguments.pop("logprobs_mode", "raw_logprobs")) not in LOGPROBS_MODES:
            raise unknown("logprobs_mode", str(mode), LOGPROBS_MODES)
        self.format = ChatFormat(spec.model, spec, **hub_arguments(arguments))
        self._network = Network(spec, self.format, arguments)
        self._vocabulary = self._network.model.get_input_embeddings().weight.shape[0]
        self._cache = self._network.new_cache()
        self._rows: list[Row] = []
        self._waiting: dict[int, Row] = {}
        self._groups: dict[Decoding, tuple[list[Row], Steps]] = {}
        self._left: deque[tuple[np.ndarray, Tensor]] = deque()
        """The ids and cache entries of rows that have left, for resumes, forks and probes."""
        self._left_tokens = 0

        self._network.forward(self._cache, [[0]], [0])
        bytes_per_token = self._cache.read(0, 1).nbytes
        room = devices.free_memory(self._network.device) // (_CACHE_SLACK * bytes_per_token)
        self.capacity = Capacity(
            context_length=self._network.context_length,
            kv_tokens=limits.get("kv_tokens", max(room, 1)),
            max_requests=limits.get("max_num_seqs", 128),
            max_logprobs=self._vocabulary,
            logprobs=both_kinds(mode),
            penalises_whole_reply=True,
        )

    def add(self, request: Request) -> None:
        prompt, context = request.prompt, self.capacity.context_length
        if not 0 < len(prompt) < context:
            raise UsageError(f"a prompt of {len(prompt)} tokens does not fit the context")
        if not 0 <= min(prompt) <= max(prompt) < self._vocabulary:
            raise UsageError("a token id is outside the model's vocabulary")
        kind = request.logprobs_kind or self.capacity.logprobs[0]
        processed = kind == "processed" and request.logprobs is not None
        ceiling = min(len(prompt) + request.max_tokens, context)
        row = Row(request, self.format.end_ids, ceiling, processed)
        if (decoding := request.decoding) is None:
            self._waiting[request.id] = row
            return
        if decoding not in self._groups:
            rows: list[Row] = []  # whole by the next step, when the generator first runs
            self._groups[decoding] = (
                rows,
                (
                    latent(self._network, rows, decoding, self.format.encode)
                    if isinstance(decoding, Latent)
                    else together(self._network, rows, context)
                ),
            )
        self._groups[decoding][0].append(row)

    @torch.inference_mode()
    def abort(self, ids: Sequence[int]) -> None:
        started = {id_ for id_ in ids if self._waiting.pop(id_, None) is None}
        for rows in [self._rows, *(rows for rows, _ in self._groups.values())]:
            for row in rows:
                row.done |= row.request.id in started
        self._remove_done()

    @torch.inference_mode()
    def step(self) -> list[Output]:
        self._admit()
        outputs = [output for group in self._groups.values() for output in _step_of(*group)]
        if rows := self._rows:
            lasts, starts = [row.ids[-1:] for row in rows], [row.cached for row in rows]
            outputs += draw(rows, self._network.forward(self._cache, lasts, starts)[:, -1])
        self._remove_done()
        return outputs

    def preemptions(self) -> int:
        return 0

    def load_weights(self, weights: Any) -> None:
        if weights is not None:
            self._network.load_weights(weights)
        self._forget()
        self.wake()

    def sleep(self, discard_weights: bool) -> None:
        self._network.move("cpu")
        self._forget()

    def wake(self) -> None:
        self._network.move(self._network.device)

    def close(self) -> None:
        self._network.model = None
        self._forget()

    @torch.inference_mode()
    def _forget(self) -> None:
        self._cache.keep([])
        self._left.clear()
        self._left_tokens = 0
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()

    def _admit(self) -> None:
        """Bring waiting requests in, with all but their last token cached."""
        ids = list(self._waiting)[: self.capacity.max_requests - len(self._rows)]
        if not ids:
            return
        twins: dict[tuple[int, ...], list[Row]] = {}
        for row in map(self._waiting.pop, ids):
            twins.setdefault((row.request.scored, *row.ids), []).append(row)
        self._cache.reserve(len(self._rows) + len(ids), max(map(len, twins)))
        live = enumerate(self._rows)
        known = [(np.array(r.ids[: r.cached]), self._cache.read(i, r.cached)) for i, r in live]
        known += self._left
        leaders = []
        for row, *_ in twins.values():
            entries = _longest_prefix(np.array(row.ids[: -1 - row.request.scored]), known)
            row.cached = 0 if entries is None else entries.shape[-2]
            row.unbilled = len(row.ids) - row.cached
            leaders.append((row, entries))
        # Rows with equally many tokens to go, such as the probes of one round, share a pass.
        leaders.sort(key=_work_left)
        first = len(self._rows)
        for _, group in groupby(leaders, key=_work_left):
            self._prefill(list(group))
        for index, (leader, _) in enumerate(leaders, first):
            for row in twins[leader.request.scored, *leader.ids][1:]:
                self._cache.write(len(self._rows), self._cache.read(index, leader.cached))
                row.cached, row.unbilled, row.scores = leader.cached, 1, leader.scores
                self._rows.append(row)

    def _prefill(self, group: list[tuple[Row, Tensor | None]]) -> None:
        first = len(self._rows)
        for row, entries in group:
            if entries is not None:
                self._cache.write(len(self._rows), entries)
            self._rows.append(row)
        rows = self._rows[first:]
        scored = rows[0].request.scored
        while missing := len(rows[0].ids) - 1 - rows[0].cached:
            scoring = missing <= scored
            size = min(
                missing if scoring else missing - scored, max(PREFILL_CHUNK // len(rows), 16)
            )
            chunks = [row.ids[row.cached : row.cached + size] for row in rows]
            starts = [row.cached for row in rows]
            outputs = self._network.forward(
                self._cache, chunks, starts, first_row=first, logits=scoring
            )
            for row, output in zip(rows, outputs, strict=True):
                if scoring:
                    following = row.ids[row.cached + 1 : row.cached + size + 1]
                    row.scores += output.float().log_softmax(-1)[range(size), following].tolist()
                row.cached += size

    def _remove_done(self) -> None:
        groups = self._groups.items()
        self._groups = {key: group for key, group in groups if not all(r.done for r in group[0])}
        done = [index for index, row in enumerate(self._rows) if row.done]
        for index in reversed(done):
            row, last = self._rows[index], self._rows.pop()
            if row.cached and row.ids[-1] not in self.format.end_ids:
                self._keep(row.ids[: row.cached], self._cache.read(index, row.cached))
            if last is not row:
                self._cache.write(index, self._cache.read(len(self._rows), last.cached))
                self._rows[index] = last
        if done:
            self._cache.shrink(len(self._rows), max((row.cached for row in self._rows), default=0))

    def _keep(self, ids: list[int], entries: Tensor) -> None:
        self._left.append((np.array(ids), entries.clone()))
        self._left_tokens += len(ids)
        most_rows = 8 * self.capacity.max_requests
        while self._left_tokens > self.capacity.kv_tokens or len(self._left) > most_rows:
            self._left_tokens -= len(self._left.popleft()[0])


def _step_of(rows: Sequence[Row], steps: Steps) -> list[Output]:
    """A group's failure is its own."""
    try:
        return next(steps)
    except Exception as error:
        failed = [Output(row.request.id, error=error) for row in rows if not row.done]
        for row in rows:
            row.done = True
        return failed


def _work_left(leader: tuple[Row, Tensor | None]) -> tuple[int, int]:
    return leader[0].unbilled, leader[0].request.scored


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
