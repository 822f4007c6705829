"""A live engine as a source of traces."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from ptts.core.account import Account
from ptts.core.engine import Engine
from ptts.core.errors import PromptTooLongError, UsageError
from ptts.core.live_tape import LiveTape, Prompt
from ptts.core.recording import Recording
from ptts.core.sampling import Sampling
from ptts.core.scheduler import Scheduler, Tenant
from ptts.core.source import Opening, Place, Tape
from ptts.core.tokens import Tokens

_FORGETTING = 0.05
# Unless the user sets `max_tokens`, a fifth of the context is left for the prompt.
_REPLY_SHARE = 0.8
_VERDICT_LOGPROBS = 20


class LiveModel:
    """An engine with its thread and its scheduler."""

    def __init__(self, load: Callable[[], Engine], loop: asyncio.AbstractEventLoop) -> None:
        self.scheduler = Scheduler(load, loop)
        self.engine = self.scheduler.driver.engine
        self.name, self.features = self.engine.name, self.engine.features
        self.mean_length: float | None = None
        """How long traces have been of late, and so how much cache to keep for the next."""

    @property
    def generated_tokens(self) -> int:
        return self.scheduler.generated_tokens

    def default_sampling(self) -> Sampling:
        recommended = self.engine.format.sampling
        roomy = int(self.engine.capacity.context_length * _REPLY_SHARE)
        return replace(recommended, max_tokens=min(recommended.max_tokens, roomy))

    async def open(self, account: Account, recording: Recording | None) -> "LiveSource":
        if (wanted := account.run.needs.logprobs or 0) > self.engine.capacity.max_logprobs:
            raise UsageError(
                f"{wanted} log-probabilities a token are needed, and the engine gives "
                f"{self.engine.capacity.max_logprobs}: raise the engine argument max_logprobs"
            )
        return LiveSource(self, await self.scheduler.enter(), account)

    def observe(self, length: int) -> None:
        mean = length if self.mean_length is None else self.mean_length
        self.mean_length = mean + _FORGETTING * (length - mean)

    def preemptions(self) -> int | None:
        return self.scheduler.driver.call(self.engine.preemptions).result()

    def close(self) -> None:
        self.scheduler.driver.close()


class LiveSource:
    def __init__(self, model: LiveModel, tenant: Tenant, account: Account) -> None:
        self.model = model
        self.tenant = tenant
        self.account = account
        self.features = model.features
        self.format = model.engine.format
        self.max_tokens = account.run.sampling.max_tokens
        self.length_scale = min(self.max_tokens, model.engine.capacity.context_length)
        self.instruction = self.format.instruction(account.grader)
        self._in_flight: set[LiveTape] = set()
        self._idle = asyncio.Event()

    def open(self, places: Sequence[Place], opening: Opening) -> Sequence[Tape]:
        question = opening.question
        if question is None:
            text = "\n\n".join(filter(None, [self.account.question.text, self.instruction]))
            question = replace(self.account.question, text=text)
        prompt = Prompt(*self.format.prompt(question, think=opening.think))
        sampling = self._fit(prompt, self.account.run.sampling.updated(**opening.sampling))
        k = self.account.run.needs.logprobs
        if opening.verdict:
            k = min(_VERDICT_LOGPROBS, self.model.engine.capacity.max_logprobs)
        root = LiveTape(self, (), prompt, sampling, Tokens(self.format.decode, k), parent=prompt)
        tapes = [root.fork(place, 0, opening.prefix) for place in places]
        for tape in tapes:
            tape.is_verdict = opening.verdict
        return tapes

    async def close(self) -> None:
        try:
            for tape in list(self._in_flight):
                tape.cut(tape.length)
            while self._in_flight:
                self._idle.clear()
                await self._idle.wait()
        finally:
            self.model.scheduler.leave(self.tenant)

    def submit(self, tape: LiveTape, *, urgent: bool) -> None:
        self._in_flight.add(tape)
        self.tenant.halted.discard(tape)
        self.model.scheduler.submit(self.tenant, tape, urgent=urgent)

    def withdraw(self, tape: LiveTape) -> None:
        self.tenant.halted.discard(tape)
        if tape in self._in_flight:
            self.model.scheduler.withdraw(self.tenant, tape)

    def landed(self, tape: LiveTape) -> None:
        self._in_flight.remove(tape)
        if not self._in_flight:
            self._idle.set()

    def _fit(self, prompt: Prompt, sampling: Sampling) -> Sampling:
        context = self.model.engine.capacity.context_length
        room = context - len(prompt.ids)
        if room < 1:
            raise PromptTooLongError(
                f"the prompt has {len(prompt.ids):,} tokens, which leaves no room "
                f"in the model's context of {context:,}"
            )
        if room < sampling.max_tokens:
            self.account.note(f"max_tokens was lowered to fit the context of {context:,} tokens")
            return replace(sampling, max_tokens=room)
        return sampling
