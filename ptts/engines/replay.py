"""Recorded traces in place of a model.

A sample is played to its next stop at once, and the strategy's clock decides how much of it is
seen. One that a token condition reads goes at the pace of the `Playback`. The bill holds all that
user code was shown, so it is exact and the same in every run.
"""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext

from ptts.core.recording import RecordedCall, Recording
from ptts.core.tokens import Condition, Watch
from ptts.engines.loading import ModelSpec
from ptts.engines.modelled.model import ModelledGpu
from ptts.engines.recorded import (
    BLANK,
    Recorded,
    RecordedModel,
    RecordedProbe,
    RecordedSource,
    checked,
)
from ptts.runtime.clock import Clock
from ptts.runtime.conditions import first_hit, new_watch
from ptts.runtime.playback import Playback
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import Generation, Place, StartRequest
from ptts.runtime.token_times import TokenTimes

_MOST_OPEN = 64


def load(spec: ModelSpec) -> "ReplayModel | ModelledGpu":
    return ReplayModel(spec) if spec.gpu is None else ModelledGpu(spec)


class ReplayModel(RecordedModel):
    working = nullcontext
    schedulers = ()

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self.room = asyncio.Semaphore(_MOST_OPEN)

    async def open(self, problem: ProblemState, recording: Recording | None) -> "ReplaySource":
        recording = checked(recording, problem)
        await self.room.acquire()
        return ReplaySource(self, problem, recording)

    def preemptions(self) -> int:
        return 0


class ReplaySource(RecordedSource):
    model: ReplayModel

    def __init__(self, model: ReplayModel, problem: ProblemState, recording: Recording) -> None:
        super().__init__(model, problem, recording)
        self.playback: Playback = Playback()
        self.generations: list[ReplayGeneration] = []

    def open(self, places: Sequence[Place], start: StartRequest) -> Sequence[Generation]:
        generations = [ReplayGeneration(self, sample) for sample in self.draw(len(places), start)]
        for generation, place in zip(generations, places, strict=True):
            generation.place = place
        self.generations += generations
        return generations

    async def close(self) -> None:
        calls: list[RecordedCall] = []
        for generation in self.generations:
            self.problem.bill(generation.place, tokens := max(generation.length, generation.played))
            self.model.generated_tokens += tokens
            if self.has_calls:
                calls += generation.calls_made(tokens)
        self.bill_calls(calls)
        self.model.room.release()


class ReplayGeneration(Recorded):
    _source: ReplaySource
    place: Place
    played = 0
    """How far the playback had come when it was cut, which a branch may have seen."""
    _is_watched = False
    _halt: Watch | None = None

    def decode(
        self, clock: Clock, times: TokenTimes, limit: int | None, halt: Condition | None
    ) -> None:
        self._clock, self._times = clock, times
        self._halt = None if halt is None else new_watch(halt)
        self._target = self._end if limit is None else min(self.length + limit, self._end)
        if (halt is None and not self._is_watched) or self.length == self._target:
            self._wait_for_tools(times, self._target)
            self._stop(self._target)
        else:
            self.finish = None
            self._source.playback.watched[self] = None
            self.play_to(self._source.playback.time)

    def watch(self) -> None:
        self._is_watched = True
        if (played := self._times.length_at(self._source.playback.time)) < self.length:
            self.length, self.finish = played, None
            self._source.playback.watched[self] = None
            if self.exchanges:  # the waits ahead would make its frontier too late
                self._times.cut(self._times.time_of(played))
                self.exchanges = [each for each in self.exchanges if each.span.start < played]
            self._wait_for_tools(self._times, played + 1)

    def play_to(self, time: int) -> None:
        stop = min(self._times.length_at(time), self._target, self._next_exchange)
        try:
            hit = self._halt and first_hit(self._halt, self.tokens, self.length, stop)
        except Exception as error:
            self._clock.fail(error)
            hit = stop
        self.length = stop
        if hit or stop == self._target:
            del self._source.playback.watched[self]
            self._stop(hit or stop)
        elif stop == self._next_exchange:
            self._wait_for_tools(self._times, stop + 1)
            self.play_to(time)

    def pause(self, paused: bool) -> None:
        """The playback keeps it within the budget."""

    def stop_at(self, length: int) -> None:
        playback = self._source.playback
        self.played = max(self.played, min(self.length, self._times.length_at(playback.time)))
        playback.watched.pop(self, None)
        self.length, self.finish = length, "halt"

    def probe(self, place: Place, length: int) -> Generation:
        said, probe = self._probed(length), self._probe(place, length)
        probe.said = said
        return probe

    def _probe(self, place: Place, length: int) -> "ReplayGeneration":
        self._source.generations.append(probe := _Probe(self._source, place))
        return probe

    def _stop(self, length: int) -> None:
        self.length, self.finish = length, self._finish_at(length)


class _Probe(RecordedProbe, ReplayGeneration):
    """A replay makes millions of these, so they have no sample of their own."""

    def __init__(self, source: ReplaySource, place: Place) -> None:
        self.length, self.finish, self._source, self._sample = 0, "halt", source, BLANK
        self.place = place

    def decode(
        self, clock: Clock, times: TokenTimes, limit: int | None, halt: Condition | None
    ) -> None:
        self.length, self.finish, self._times = self._source.model.probe_tokens, "end", times
