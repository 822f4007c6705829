"""A trainer's own async `generate` as an engine. Its contract is that of verl's `LLMServerClient`.

That neither streams nor aborts, so a request is made in chunks, each of which goes on from the ids
so far. The trainer's prefix cache makes this cheap.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple
from uuid import uuid4

from ptts.concurrency.functions import contained
from ptts.concurrency.loop import LoopThread
from ptts.core.engine import Capacity, Output, Request
from ptts.core.errors import ModelError, UsageError, describe, unknown
from ptts.core.options import Configurable, option, parse_options
from ptts.core.tokens import Statistics
from ptts.engines import TOKEN_LEVEL
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import LOGPROBS_MODES, ModelSpec, hub_arguments

Generate = Callable[..., Awaitable[Any]]

# How long a step may keep the driver from its next command.
_PATIENCE = 0.005
# verl's words for it, on vLLM and on SGLang.
_ABORTED = ("aborted", "abort")


@dataclass(frozen=True)
class _Arguments(Configurable):
    chunk: int = option(1024, "the most tokens that one call asks for", at_least=1)
    concurrency: int = option(256, "the most calls at once", at_least=1)
    max_model_len: int | None = option(None, "the context of the trainer's servers", at_least=2)
    logprobs_mode: str = option("processed_logprobs", "as the trainer's servers were started")


class _Call(NamedTuple):
    request: Request
    tokens: list[int]
    """Those of the earlier calls."""
    asked: int
    reply: Future[Any]


class TrainerEngine:
    name = "trainer"
    features = TOKEN_LEVEL - {"scoring", "trials"}

    def __init__(self, spec: ModelSpec) -> None:
        if not spec.model or spec.lora or spec.speculate:
            raise UsageError(
                "a generate function needs the model's id or folder, for its tokenizer, "
                "and takes no adapter or speculation"
            )
        hub_args = hub_arguments(spec.engine_args)
        given = {k: v for k, v in spec.engine_args.items() if k not in ("loop", *hub_args)}
        arguments = _Arguments(**parse_options(_Arguments, given, "trainer engine"))
        if arguments.logprobs_mode not in LOGPROBS_MODES:
            raise unknown("logprobs_mode", arguments.logprobs_mode, LOGPROBS_MODES)
        if not isinstance(loop := spec.engine_args.get("loop"), asyncio.AbstractEventLoop | None):
            raise UsageError(f"loop must be an event loop, not {type(loop).__name__}")
        self.format = ChatFormat(spec.model, spec, **hub_args)
        context = arguments.max_model_len or self.format.config.max_position_embeddings
        self.capacity = Capacity(
            context_length=context,
            kv_tokens=context * arguments.concurrency,
            max_requests=arguments.concurrency,
            max_logprobs=0,
            logprobs=(LOGPROBS_MODES[arguments.logprobs_mode],),
            preempts=True,
        )
        self._generate: Generate = spec.engine
        self._chunk, self._name = arguments.chunk, uuid4().hex
        self._thread = LoopThread("ptts-generate")
        self._loop = loop or self._thread.loop
        self._calls: dict[int, _Call] = {}
        self._unfinished: dict[int, tuple[Request, list[int]]] = {}
        """Their next chunks wait for the next step, as a cell or another stop may end them here."""
        self._answered: SimpleQueue[int] = SimpleQueue()

    def add(self, request: Request) -> None:
        self._ask(request, [])

    def abort(self, ids: Sequence[int]) -> list[Output]:
        """The server goes on to the end of the chunk, unseen. So all of it is billed."""
        for id_ in ids:
            self._unfinished.pop(id_, None)
        calls = [self._calls.pop(id_) for id_ in ids if id_ in self._calls]
        for call in calls:
            call.reply.cancel()
        return [Output(call.request.id, [0] * call.asked) for call in calls]

    def step(self) -> list[Output]:
        for id_ in list(self._unfinished):
            self._ask(*self._unfinished.pop(id_))
        answered: list[int] = []
        with suppress(Empty):
            while True:
                answered.append(self._answered.get(timeout=0 if answered else _PATIENCE))
        return [self._advance(self._calls.pop(id_)) for id_ in answered if id_ in self._calls]

    def preemptions(self) -> None:
        return None

    def load_weights(self, weights: Any) -> None:
        if weights is not None:
            raise UsageError("the trainer updates its own servers: then call update_weights(None)")

    def sleep(self, discard_weights: bool) -> None:
        """The servers are the trainer's to put to sleep. No call is made until `wake`."""

    def wake(self) -> None:
        pass

    def close(self) -> None:
        self._thread.cancel_all()
        self._thread.close()

    def _ask(self, request: Request, tokens: list[int]) -> None:
        sampling, left = request.sampling, request.max_tokens - len(tokens)
        # A penalty would start afresh with each chunk.
        is_penalised = sampling.presence_penalty or sampling.repetition_penalty != 1
        asked = left if is_penalised else min(left, self._chunk)
        values = {
            "max_tokens": asked,
            "temperature": sampling.temperature,
            "top_p": sampling.top_p,
            "top_k": sampling.top_k if sampling.top_k > 0 else -1,
            "min_p": sampling.min_p,
            "repetition_penalty": sampling.repetition_penalty,
            "presence_penalty": sampling.presence_penalty,
            "stop_token_ids": sorted(self.format.end_ids),
            "logprobs": request.logprobs is not None,
        }
        # verl keeps one id on one server, which then has the trace's prefix in its cache.
        work = self._call(f"{self._name}-{request.id}", [*request.prompt, *tokens], values)
        reply = asyncio.run_coroutine_threadsafe(work, self._loop)
        self._calls[request.id] = _Call(request, tokens, asked, reply)
        reply.add_done_callback(lambda _: self._answered.put(request.id))

    async def _call(self, name: str, prompt: list[int], values: dict[str, Any]) -> Any:
        with contained:
            return await self._generate(request_id=name, prompt_ids=prompt, sampling_params=values)

    def _advance(self, call: _Call) -> Output:
        try:
            output = self._read(call)
            if not output.finish:
                self._unfinished[call.request.id] = call.request, call.tokens + output.tokens
        except Exception as error:
            failure = ModelError(f"the trainer's generate failed: {describe(error)}")
            return Output(call.request.id, error=failure)
        return output

    def _read(self, call: _Call) -> Output:
        request, reply = call.request, call.reply.result()
        reason, tokens = getattr(reply, "stop_reason", None), list(map(int, reply.token_ids))
        if reason in _ABORTED:
            raise ModelError("it aborted a request. Call the solver's sleep() before a weight sync")
        if not 0 < len(tokens) <= call.asked:
            raise ModelError(f"it gave {len(tokens)} tokens, and 1 to {call.asked} were asked for")
        output = Output(request.id, tokens, prefilled=_prefilled(call, reply))
        if request.logprobs is not None:
            output.statistics = Statistics([] if reply.log_probs is None else [*reply.log_probs])
            if len(output.statistics.logprobs) != len(tokens):
                raise ModelError("it must give one log-probability for each token")
        # verl on vLLM says "completed" for both, so the tokens must tell an end from a limit.
        if tokens[-1] in self.format.end_ids or reason == "stop":
            output.finish = "end"
        elif len(tokens) < call.asked or len(call.tokens) + len(tokens) == request.max_tokens:
            output.finish = "limit"
        return output


def _prefilled(call: _Call, reply: Any) -> int:
    """Unless the server says, the prompt counts once."""
    cached = getattr(reply, "extra_fields", {}).get("num_cached_tokens")
    if cached is None:
        return 0 if call.tokens else len(call.request.prompt)
    return int(len(call.request.prompt) + len(call.tokens) - cached)
