"""A live engine as a source of traces."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ptts.core.account import Account
from ptts.core.engine import Engine, Trainable
from ptts.core.errors import PromptTooLongError, UsageError
from ptts.core.live_tape import GREEDY, LiveTape, Prompt, named
from ptts.core.problem import Question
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
        self.logprobs: str = self.engine.capacity.logprobs
        recommended = self.engine.format.sampling
        roomy = int(self.engine.capacity.context_length * _REPLY_SHARE)
        self.sampling = replace(recommended, max_tokens=min(recommended.max_tokens, roomy))
        scale = getattr(self.engine.format, "length_scale", recommended.max_tokens)
        self.length_scale: int = min(scale, self.engine.capacity.context_length)
        self._mean_length: float | None = None

    @property
    def lost(self) -> bool:
        return self.scheduler.driver.lost

    async def open(self, account: Account, recording: Recording | None) -> "LiveSource":
        await self.scheduler.room()
        return self.join(account)

    def join(self, account: Account) -> "LiveSource":
        """Take a problem at once, as when another model has admitted it."""
        if (wanted := account.run.needs.logprobs or 0) > self.engine.capacity.max_logprobs:
            raise UsageError(
                f"{wanted} log-probabilities a token are needed, and the engine gives "
                f"{self.engine.capacity.max_logprobs}: raise the engine argument max_logprobs"
            )
        return LiveSource(self, self.scheduler.enter(), account)

    async def change(self, action: Callable[[Trainable], None]) -> None:
        if not isinstance(engine := self.engine, Trainable):
            raise UsageError(f"the {self.name} engine has no weights that ptts could change")
        await asyncio.wrap_future(self.scheduler.driver.call(lambda: action(engine)))

    def typical_length(self, max_tokens: int) -> float:
        """How long traces have been of late, and so how much cache to keep for the next."""
        return self._mean_length or min(self.length_scale, max_tokens) / 2

    def observe(self, length: int, max_tokens: int) -> None:
        """The first to end are the shortest, so even they move the estimate only a little."""
        mean = self.typical_length(max_tokens)
        self._mean_length = mean + _FORGETTING * (length - mean)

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
        self.encode = self.format.encode
        self._sampling = self.changed(model.sampling, account.run.sampling)
        self.max_tokens = self._sampling.max_tokens
        self._capacity = model.engine.capacity
        self.length_scale = min(self.max_tokens, model.length_scale)
        self.instruction = self.format.instruction(account.grader)
        self._in_flight: set[LiveTape] = set()
        self._idle = asyncio.Event()

    def room(self, question: Question | None = None, *, think: bool = True) -> int:
        return self._capacity.context_length - len(self._prompt(question, think).ids)

    def open(self, places: Sequence[Place], opening: Opening) -> Sequence[Tape]:
        prompt = self._prompt(opening.question, opening.think)
        # Where the template has opened the thinking, a prefix from another trace repeats that.
        given = [opening.prefix.removeprefix(prompt.opened), opening.scored]
        sampling, needs = self.changed(self._sampling, opening.sampling), self.account.run.needs
        tokens = Tokens(self.format.decode, needs.logprobs, needs.alternatives)
        needed = 1 + sum(len(self.encode(text)) for text in given if text)
        if opening.verdict:
            sampling = Sampling(temperature=0, max_tokens=needed)
            k = 0 if opening.scored else min(_VERDICT_LOGPROBS, self._capacity.max_logprobs)
            tokens = Tokens(self.format.decode, k, alternatives=True)
        sampling = self._fit(prompt, needed, sampling)
        root = LiveTape(self, (), prompt, sampling, tokens, parent=prompt)
        root.asked = named(self.account.run.sampling) | named(opening.sampling)
        if opening.verdict:
            root.asked = GREEDY
        tapes = [root.fork(place, 0, given, {}) for place in places]
        for tape in tapes:
            tape.is_verdict, tape.decoding = opening.verdict, opening.decoding
            tape.scored = len(self.encode(opening.scored)) if opening.scored else 0
        return tapes

    def changed(self, sampling: Sampling, values: Mapping[str, Any]) -> Sampling:
        """A base model keeps its own stop strings, or it would never end."""
        sampling = sampling.updated(**values)
        if values.get("stop") is None:
            return sampling
        return replace(sampling, stop=(*sampling.stop, *self.model.sampling.stop))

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

    def _prompt(self, question: Question | None, think: bool) -> Prompt:
        if question is None:
            question = self.account.question
            if self.instruction and not question.verbatim:
                question = replace(question, text=f"{question.text}\n\n{self.instruction}")
        return Prompt(*self.format.prompt(question, think=think))

    def _fit(self, prompt: Prompt, needed: int, sampling: Sampling) -> Sampling:
        context = self._capacity.context_length
        room = context - len(prompt.ids)
        if room < needed:
            raise PromptTooLongError(
                f"the prompt has {len(prompt.ids) + needed - 1:,} tokens, which leaves no room "
                f"in the model's context of {context:,}"
            )
        if room < sampling.max_tokens:
            self.account.note(f"max_tokens was lowered to fit the context of {context:,} tokens")
            return replace(sampling, max_tokens=room)
        return sampling
