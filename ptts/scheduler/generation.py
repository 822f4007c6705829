"""One trace on a live engine: each stretch of decoding is a request, resubmitted as token ids."""

from array import array
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from typing import Any, Literal, Protocol

from ptts.core.decoding import Decoding
from ptts.core.engine import Block, Capacity, Output, ProbePrompt, PromptFormat, Request
from ptts.core.errors import ModelError, RequestLostError
from ptts.core.sampling import Sampling, derive_seed
from ptts.core.thinking import Parts
from ptts.core.tokens import DECODE_CONTEXT, Condition, Statistics, Token, Tokens, Watch
from ptts.core.trials import TrialPrompt
from ptts.runtime.clock import Clock
from ptts.runtime.conditions import Strings, new_watch
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.session import GRADER
from ptts.runtime.source import Finish, Generation, Piece, Place, Splice
from ptts.scheduler.admission import Scheduler
from ptts.scheduler.claims import Prefix, ProblemQueue
from ptts.scheduler.driver import Stops
from ptts.scheduler.scheduled import ScheduledGeneration

_BROKEN = "the model gave a log-probability that is not a finite number: are its weights sound?"

GREEDY = frozenset({"temperature", "max_tokens"})
"""What a probe or a verdict sets."""


def named(values: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(name for name, value in values.items() if value is not None)


@dataclass(frozen=True, eq=False)
class Prompt:
    ids: list[int]
    opened: str
    """The start of the reply, such as `<think>`, where the template has written it."""
    schema: str | None = None
    parent: None = None
    inherited: int = 0

    @property
    def length(self) -> int:
        return len(self.ids)

    @cached_property
    def packed(self) -> "array[int]":
        """Its requests share it: n copies of a prompt that quotes n traces cost n squared."""
        return array("I", self.ids)


class Requester(Protocol):
    """What a generation needs of its `LiveSource`."""

    problem: ProblemState
    features: frozenset[str]
    format: PromptFormat
    capacity: Capacity
    queue: ProblemQueue
    scheduler: Scheduler

    def changed(self, sampling: Sampling, values: Mapping[str, Any]) -> Sampling: ...

    def check(self, sampling: Sampling, *, continued: bool) -> None: ...


class LiveGeneration(ScheduledGeneration):
    _is_alike_in_parts = True
    """Whether it would decode in the same way if its request were broken off and made anew."""

    def __init__(
        self,
        source: Requester,
        place: Place,
        prompt: Prompt,
        sampling: Sampling,
        tokens: Tokens,
        *,
        parent: Prefix,
    ) -> None:
        super().__init__(source.scheduler, source.queue, place, parent, len(tokens.ids))
        self.tokens = tokens
        self.inserted: list[range] = []
        self.prompt_ids: Sequence[int] = prompt.ids
        self.reward: float | None = None
        self.is_verdict = False
        self.scored = 0
        self.seed_place: Hashable = place
        """What its seeds derive from."""
        self.asked: frozenset[str] = frozenset()
        self.decoding: Decoding | None = None
        self._source = source
        self._usage = source.problem.usage
        self._prompt = prompt
        self._sampling = sampling
        self._probe_prompt: ProbePrompt | None = None
        self._requests = self._restarts = 0
        self._answer: tuple[str | None] | None = None

    def _decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        ceiling = self._sampling.max_tokens
        if self.finish == "end":  # it was given its end token
            return
        if self.length >= ceiling:
            self.finish = "cutoff"
            return
        self._source.check(self._sampling, continued=self.length > sum(map(len, self.inserted)))
        self._set_watches(halt)
        self._is_alike_in_parts = not (
            self.decoding or self._sampling.presence_penalty or self._prompt.schema
        )
        target = ceiling if limit is None else min(self.length + limit, ceiling)
        self._submit(clock, target, whole=self.decoding is not None)

    def _set_watches(self, halt: Condition | None) -> None:
        self._halt = halt
        self._watches: dict[Literal["end", "halt"], Watch] = {}
        if self._probe_prompt:
            self._watches["end"] = new_watch(self._probe_prompt.done)
        elif stop := self._sampling.stop:
            # A stop string may have begun before the halt or the fork.
            before = self.tokens.decode(self.tokens.ids[-max(map(len, stop)) :])
            self._watches["end"] = Strings(stop, before)
        if halt is not None:
            self._watches["halt"] = new_watch(halt)
            self.was_read |= self._watches["halt"] is halt  # a closure cannot start afresh

    def pause(self, paused: bool) -> None:
        if "resumes" in self._source.features and self._is_alike_in_parts:
            super().pause(paused)

    def fork(
        self, place: Place, length: int, suffix: Sequence[Piece], sampling: Mapping[str, Any]
    ) -> "LiveGeneration":
        length = _without_end(self, length)
        tokens = self.tokens.head(length)
        values = self._source.changed(self._sampling, sampling)
        child = self._child(place, values, tokens)
        child.asked = self.asked | named(sampling)
        child.take_from(self, 0, length, 0)
        for piece in suffix:
            at = len(tokens.ids)
            if isinstance(piece, Splice):
                stop = _without_end(*piece)
                tokens.splice(piece.generation.tokens, length, stop)
                child.take_from(piece.generation, length, stop, at - length)
            elif piece != "":
                tokens.insert(
                    self._source.format.encode(piece) if isinstance(piece, str) else [piece]
                )
                child.inserted.append(range(at, len(tokens.ids)))
        child.length = len(tokens.ids)
        if suffix and isinstance(suffix[-1], int) and not tokens.decode(tokens.ids[-1:]):
            child.finish = "end"
        return child

    def _child(self, place: Place, sampling: Sampling, tokens: Tokens) -> "LiveGeneration":
        return LiveGeneration(self._source, place, self._prompt, sampling, tokens, parent=self)

    def take_from(self, other: Generation, start: int, stop: int, by: int) -> None:
        """What is known of another's tokens from `start` to `stop`, which lie `by` later here."""
        self.inserted += _shifted(other.inserted, start, stop, by)

    def _probe(self, place: Place, length: int) -> "LiveGeneration":
        return self._ask(place, length, self._source.format.probe_prompt(self._own_text(length)))

    def trial(self, place: Place, length: int) -> "LiveGeneration":
        trial = self._ask(place, length, TrialPrompt.within(self.parts(length).unclosed))
        trial.tokens.k = 0  # so its log-probabilities are those of its own tokens alone
        return trial

    def confidence(self) -> float:
        assert isinstance(self._probe_prompt, TrialPrompt)
        said = [Token(self.tokens, at).text for at in range(self._given, self.length)]
        return self._probe_prompt.confidence(said, self.tokens.logprobs[: len(said)])

    def recorded_waits(self) -> None:
        pass

    def _ask(self, place: Place, length: int, probe_prompt: ProbePrompt) -> "LiveGeneration":
        tokens = self.tokens.head(length, statistics=False)
        tokens.insert(self._source.format.encode(probe_prompt.lead + probe_prompt.text))
        room = self._source.capacity.context_length - len(self.prompt_ids)
        greedy = Sampling(
            temperature=0, max_tokens=min(len(tokens.ids) + probe_prompt.max_tokens, room)
        )
        probe = LiveGeneration(self._source, place, self._prompt, greedy, tokens, parent=self)
        probe._probe_prompt, probe.asked = probe_prompt, GREEDY
        probe.inherited, probe.is_aside = length, True
        return probe

    def text(self, length: int) -> str:
        text = self.tokens.text(length)
        if self._sampling.stop and self.finish == "end" and length == self.length:
            # Only a stop string that the last token completed has ended the trace.
            before = len(self.tokens.text(length - 1))
            starts = [text.find(stop, max(before - len(stop), 0)) for stop in self._sampling.stop]
            text = text[: min((at for at in starts if at >= 0), default=None)]
        return self._prompt.opened + text

    def parts(self, length: int) -> Parts:
        whole = self.finish == "end" and length == self.length
        return self._source.format.thinking.split(self._own_text(length), cut=not whole)

    def _own_text(self, length: int) -> str:
        return self.text(length)

    def _reply(self) -> str:
        """What the answer is read from."""
        return self.parts(self.length).reply

    def answer(self) -> str | None:
        if self._answer is None:
            grader = self._source.problem.grader
            if self._probe_prompt:
                said = self.tokens.decode(self.tokens.ids[self._given :])
                read, reply = grader.probed, self._probe_prompt.text + said
            else:
                read, reply = grader.extract, self._reply()
            self._answer = (read(reply, truncated=self.finish == "cutoff"),)
        return self._answer[0]

    def request(self, id_: int) -> tuple[Request, Stops | None]:
        problem = self._source.problem
        self._requests += 1
        request = Request(
            id_,
            self._prompt.packed + self.tokens.ids if self.length else self._prompt.packed,
            self._sampling,
            max_tokens=self.target - self.length,
            seed=derive_seed(problem.seed, self.seed_place, self._requests),
            logprobs=self.tokens.k,
            logprobs_kind=problem.run.logprobs_kind if self._sampling.reshapes else None,
            alternatives=self.tokens.alternatives,
            origin=(problem.position, *self._place),
            scored=self.scored,
            decoding=self.decoding,
            reply_from=len(self.prompt_ids),
            asked=self.asked,
            schema=self._prompt.schema,
            priority=self.priority,
        )
        self.decoding = None
        if not self._watches:
            return request, None
        lead_in = self.tokens.head(0)
        lead_in.insert(request.prompt[-DECODE_CONTEXT:])
        return request, Stops(self._watches, lead_in)

    def receive(self, output: Output) -> None:
        count = len(output.tokens)
        self._source.problem.bill(self._place, count)
        if output.drafted:
            self._usage.drafted_tokens += output.drafted
            self._usage.accepted_tokens += output.accepted
        if self._stopped or output.is_eventful():
            self._receive_more_than_tokens(output)
        elif output.statistics and not output.statistics.is_sound():
            self._fail(ModelError(_BROKEN))
        else:
            self.tokens.extend(output.tokens, output.statistics)
            self._grow(count)

    def _receive_more_than_tokens(self, output: Output) -> None:
        if self.is_verdict:
            self._usage.verifier_tokens += output.prefilled
        else:
            self._usage.prefill_tokens += output.prefilled
        if self._stopped:
            return
        if isinstance(output.error, RequestLostError):
            self._lose(output.error)
            return
        if output.error:
            self._fail(output.error)
            return
        if not (isfinite(sum(output.scores)) and (output.statistics or Statistics()).is_sound()):
            self._fail(ModelError(_BROKEN))
            return
        if output.scores:
            self.tokens.logprobs[-self.scored :] = array("f", output.scores)
        self.tokens.states.update(enumerate(output.states, self.length))
        self.tokens.extend(output.tokens, output.statistics)
        gained = len(output.tokens) - output.surplus
        if output.surplus:
            self.tokens.truncate(self.length + gained)
        if output.blocks:
            self._time(output.blocks, self.length + gained)
        self._grow(gained, self._finish_of(output, self.length + gained))

    def _time(self, blocks: Sequence[Block], length: int) -> None:
        """The clock counts their passes. Beyond `length` they are surplus."""
        before = self.length
        for tokens, passes in blocks:
            after = min(before + tokens, length)
            time = self.times.frontier(before) + passes
            self.times.add_pass(time, before, after, dropped=before + tokens - after)
            before = after
        if self.clock.budget:
            self.clock.budget.recount()

    def _lose(self, error: RequestLostError) -> None:
        """Sample it afresh, if nobody has seen the old sample. Or else leave it to the others."""
        problem = self._source.problem
        if self._restarts < error.restarts and not self.was_read:
            self._restarts += 1
            self._sample_afresh()
            self.clock.running.add(self)  # which now has to wait until it has caught up
            self.clock.revision += 1
        elif self.is_aside or self._place[0] == GRADER or problem.run.needs.every_trace:
            self._fail(error)
        else:
            problem.losses.append(error)
            self._answer = (None,)
            self._grow(0, "lost")

    def _sample_afresh(self) -> None:
        self.tokens, self.length = self.tokens.head(self._given), self._given
        self._set_watches(self._halt)
        self._scheduler.submit(self)

    def _finish_of(self, output: Output, length: int) -> Finish | None:
        if output.finish in (None, "abort"):  # the scheduler has halted it, and will resume it
            return None
        if output.finish == "end":
            return "end"
        # A server that counts tokens in its own way may reach the limit before we do.
        reached = self.target if output.finish == "limit" else length
        return "halt" if reached < self._sampling.max_tokens else "cutoff"


def _without_end(generation: Generation, length: int) -> int:
    """The length less any end-of-sequence token, after which nothing could follow."""
    ended = generation.finish == "end" and length == generation.length
    return length - (ended and not generation.tokens.decode(generation.tokens.ids[-1:]))


def _shifted(spans: Sequence[range], start: int, stop: int, by: int) -> list[range]:
    """The parts of the spans between `start` and `stop`, moved along."""
    parts = (range(max(span.start, start) + by, min(span.stop, stop) + by) for span in spans)
    return [part for part in parts if part]
