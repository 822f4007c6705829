"""Recorded traces in place of a model.

A sample is played to its next stop at once, and the strategy's clock decides how much of it is
seen. One that a token condition reads goes at the pace of the `Playback`. The bill holds all that
user code was shown, so it is exact and the same in every run.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan
from random import Random
from typing import Any, NoReturn

from ptts.core.errors import UsageError
from ptts.core.families import thinking_of
from ptts.core.options import Configurable, option, parse_options
from ptts.core.problem import Question
from ptts.core.recording import Recording, Sample
from ptts.core.sampling import Sampling, derive_seed
from ptts.core.thinking import Parts
from ptts.core.tokens import Condition, Statistics, Tokens, Watch
from ptts.engines import ENGINES
from ptts.engines.loading import ModelSpec
from ptts.runtime.clock import Clock
from ptts.runtime.conditions import first_hit, new_watch
from ptts.runtime.context import PAPER_SCALE
from ptts.runtime.playback import Playback
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import Finish, Generation, Piece, Place, StartRequest

_MOST_OPEN = 64
# What each sample must hold for a recording to have a feature.
_SAMPLE_FIELDS = {
    "text": "text",
    "probes": "probes",
    "rewards": "reward",
    "logprobs": "logprobs",
    "resumes": "tokens",
}
# Recordings are of any length, so nothing is cut off unless the user sets `max_tokens`.
_UNLIMITED = Sampling(max_tokens=2**31)
_PLAIN = StartRequest(None, "", {})
_BLANK = Sample(tokens=0)


@dataclass(frozen=True)
class _Arguments(Configurable):
    probe_tokens: int = option(10, "generated tokens billed for each probe", at_least=0)


class ReplayModel:
    name = "replay"
    features = ENGINES[name].features

    def __init__(self, spec: ModelSpec) -> None:
        if spec.system_prompt or spec.instruction or spec.template_args:
            _refuse("other prompts")
        self.thinking = thinking_of(spec.family_of("", None))
        arguments = _Arguments(**parse_options(_Arguments, spec.engine_args, "replay engine"))
        self.probe_tokens = arguments.probe_tokens
        self.generated_tokens = 0
        self.room = asyncio.Semaphore(_MOST_OPEN)

    async def open(self, problem: ProblemState, recording: Recording | None) -> "ReplaySource":
        if recording is None:
            raise UsageError('the replay engine needs a recording, and there are no "samples"')
        _check(recording, problem)
        await self.room.acquire()
        return ReplaySource(self, problem, recording)

    async def change(self, action: object) -> None:
        raise UsageError("a recording has no weights")

    def preemptions(self) -> int:
        return 0


def _check(recording: Recording, problem: ProblemState) -> None:
    needs, samples = problem.run.needs, recording.samples
    wanted = [_SAMPLE_FIELDS[feature] for feature in needs.features]
    if needs.logprobs is not None:
        wanted.append("confidences" if needs.logprobs else "logprobs")
    for name in wanted:
        if any(getattr(sample, name) is None for sample in samples):
            raise UsageError(f'the run needs each sample\'s "{name}", which this recording lacks')
    if needs.logprobs and needs.logprobs != (recording.confidence_k or needs.logprobs):
        raise UsageError(
            f"confidences over {needs.logprobs} tokens are needed, "
            f"and those recorded are over {recording.confidence_k}"
        )
    if (n := problem.run.n) > len(samples):
        raise UsageError(f"n is {n}, and only {len(samples)} samples were recorded")


class ReplaySource:
    instruction = ""

    def __init__(self, model: ReplayModel, problem: ProblemState, recording: Recording) -> None:
        self.model, self.problem, self.recording = model, problem, recording
        self.ceiling = _UNLIMITED.updated(**problem.run.sampling).max_tokens
        scale = recording.length_scale or PAPER_SCALE
        unlimited = self.ceiling == _UNLIMITED.max_tokens
        self.max_tokens = scale if unlimited else self.ceiling
        self.length_scale = min(scale, self.max_tokens)
        self.features = frozenset(
            feature
            for feature, name in _SAMPLE_FIELDS.items()
            if all(getattr(sample, name) is not None for sample in recording.samples)
        )
        if ignored := sorted(problem.run.sampling.keys() - {"max_tokens"}):
            problem.note(f"a recording is as it was sampled, whatever {' and '.join(ignored)} say")
        self.playback: Playback = Playback()
        self.generations: list[ReplayGeneration] = []
        self._undrawn = list(recording.samples)
        Random(derive_seed(problem.seed, "replay")).shuffle(self._undrawn)

    def encode(self, text: str) -> list[int]:
        _refuse("token ids")

    def room(self, question: Question | None = None, *, think: bool = True) -> int:
        return _UNLIMITED.max_tokens

    def open(self, places: Sequence[Place], start: StartRequest) -> Sequence[Generation]:
        if start != _PLAIN:
            _refuse("other prompts or sampling values")
        if len(places) > len(self._undrawn):
            _refuse(f"more than its {len(self.recording.samples)} samples")
        generations = [ReplayGeneration(self, self._undrawn.pop()) for _ in places]
        self.generations += generations
        return generations

    async def close(self) -> None:
        tokens = sum(max(generation.length, generation.played) for generation in self.generations)
        self.problem.usage.generated_tokens += tokens
        self.model.generated_tokens += tokens
        self.model.room.release()


class ReplayGeneration:
    prompt_ids: Sequence[int] = ()
    inserted: Sequence[range] = ()
    played = 0
    """How far the playback had come when it was cut, which a branch may have seen."""
    _offset, _is_watched = 0, False
    _halt: Watch | None = None

    def __init__(self, source: ReplaySource, sample: Sample) -> None:
        self.length = 0
        self.finish: Finish | None = "halt"
        self._source = source
        self._sample, self.reward = sample, sample.reward

    @cached_property
    def tokens(self) -> Tokens:
        """Stand-ins for the real ones: a token's id is its position, and its text an even share."""
        sample, k = self._sample, self._source.problem.run.needs.logprobs
        tokens = Tokens(lambda ids: sample.part(ids[0], ids[-1] + 1) if ids else "", k)
        statistics = None
        if k is not None:
            logprobs = list(sample.logprobs or [nan] * sample.tokens)
            statistics = Statistics(logprobs, list(sample.confidences or ()) if k else [])
        tokens.extend(range(sample.tokens), statistics)
        return tokens

    def decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        self._clock, self._offset = clock, clock.now - self.length
        self._halt = None if halt is None else new_watch(halt)
        self._target = self._end if limit is None else min(self.length + limit, self._end)
        if (halt is None and not self._is_watched) or self.length == self._target:
            self._finish_at(self._target)
        else:
            self.finish = None
            self._source.playback.watched[self] = None
            self.play_to(self._source.playback.time)

    def watch(self) -> None:
        self._is_watched = True
        if (played := self._source.playback.time - self._offset) < self.length:
            self.length, self.finish = played, None
            self._source.playback.watched[self] = None

    def play_to(self, time: int) -> None:
        stop = min(time - self._offset, self._target)
        try:
            hit = self._halt and first_hit(self._halt, self.tokens, self.length, stop)
        except Exception as error:
            self._clock.fail(error)
            hit = stop
        self.length = stop
        if hit or stop == self._target:
            del self._source.playback.watched[self]
            self._finish_at(hit or stop)

    def stop_at(self, length: int) -> None:
        playback = self._source.playback
        self.played = max(self.played, min(self.length, playback.time - self._offset))
        playback.watched.pop(self, None)
        self.length, self.finish = length, "halt"

    @property
    def _end(self) -> int:
        return min(self._sample.tokens, self._source.ceiling)

    def _finish_at(self, length: int) -> None:
        whole = length == self._sample.tokens and not self._sample.truncated
        self.length = length
        self.finish = "halt" if length < self._end else "end" if whole else "cutoff"

    def fork(
        self, place: Place, length: int, suffix: Sequence[Piece], sampling: Mapping[str, Any]
    ) -> Generation:
        _refuse("forks")

    def probe(self, place: Place, length: int) -> Generation:
        source, probes = self._source, self._sample.probes
        every = source.recording.probe_every
        if probes is None or not every:
            _refuse("probes, as it has none")
        if length < every:
            _refuse(f"a probe at {length} tokens: its first is at {every}")
        if length % every:
            source.problem.note(f"probes were read at the last multiple of {every} tokens")
        answer = probes[min(length // every, len(probes)) - 1] if probes else None
        source.generations.append(probe := _Probe(source, answer))
        return probe

    def text(self, length: int) -> str:
        sample = self._sample
        if sample.text is None and length == sample.tokens:
            return sample.answer or ""
        return sample.part(0, length)

    def parts(self, length: int) -> Parts:
        thinking, text = self._source.model.thinking, self.text(length)
        parts, whole = thinking.split(text), thinking.split(self._sample.text or "")
        # Where the recorded text lacks the opening marker, only its end shows that it thinks.
        if (
            whole.thought
            and not parts.thought
            and not parts.unclosed
            and length < self._sample.tokens
        ):
            return Parts(text.strip(), "")
        return parts

    def answer(self) -> str | None:
        return self._answer

    @cached_property
    def _answer(self) -> str | None:
        sample, grader = self._sample, self._source.problem.grader
        if self.length < sample.tokens:
            return grader.extract(self.parts(self.length).reply, truncated=self.finish == "cutoff")
        return grader.answer_of(sample, self._source.model.thinking)


class _Probe(ReplayGeneration):
    """A replay makes millions of these, so they have no sample of their own."""

    def __init__(self, source: ReplaySource, answer: str | None) -> None:
        self.length, self.finish, self._source, self._sample = 0, "halt", source, _BLANK
        self._said = answer

    def decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        self.length, self.finish, self._offset = self._source.model.probe_tokens, "end", clock.now

    def answer(self) -> str | None:
        return self._said and self._source.problem.grader.canonical(self._said)


def _refuse(what: str) -> NoReturn:
    raise UsageError(f"a recording cannot serve {what}")
