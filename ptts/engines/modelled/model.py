"""A recording as a source of traces that wait for the scheduler, and take time on a card."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil, inf

from ptts.core.engine import Capacity, Output
from ptts.core.errors import UsageError
from ptts.core.recording import Recording, Sample
from ptts.core.result import Modelled
from ptts.core.tokens import Condition, Watch
from ptts.engines.loading import ModelSpec
from ptts.engines.modelled.cache import Segment
from ptts.engines.modelled.card import Card, CardRequest, Meter
from ptts.engines.modelled.costs import Costs
from ptts.engines.modelled.hardware import hardware_of
from ptts.engines.modelled.pace import Pace, PacedPlayback
from ptts.engines.modelled.shape import shape_of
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
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import Finish, Generation, Place, StartRequest
from ptts.scheduler.admission import Scheduler
from ptts.scheduler.claims import Prefix
from ptts.scheduler.scheduled import ScheduledGeneration

# A recording holds no prompt, so its length is estimated from the problem's text.
_CHARACTERS_A_TOKEN = 3
_TEMPLATE_TOKENS = 30
# Only whole blocks of the cache are shared.
_BLOCK = 16
_PROBE_PROMPT_TOKENS = 8


class ModelledGpu(RecordedModel):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._costs = costs = Costs(hardware_of(spec.gpu), shape_of(spec.model))
        self.capacity = Capacity(
            context_length=costs.kv_tokens,
            kv_tokens=costs.kv_tokens,
            max_requests=costs.max_requests,
            preempts=True,
        )
        self.card_tokens = costs.kv_tokens // costs.cards
        """The cache of one card. A trace cannot be spread over several."""
        self.pace = Pace(self._advance)
        self.decoding: dict[int, ModelledGeneration] = {}
        self._earlier_preemptions = 0
        self._start_afresh()

    @property
    def seconds(self) -> float:
        """The card's clock. It starts from 0 whenever a run begins on an idle card."""
        return self.card.total.seconds

    @contextmanager
    def working(self) -> Iterator[None]:
        if not self.pace.tasks["working"]:
            self._earlier_preemptions += self.card.preemptions
            self._start_afresh()
        with self.pace.counting("working"):
            yield

    async def open(self, problem: ProblemState, recording: Recording | None) -> "ModelledSource":
        recording = checked(recording, problem)
        with self.pace.counting("queueing"):
            await self.scheduler.room()
        return ModelledSource(self, problem, recording)

    @property
    def schedulers(self) -> Sequence[Scheduler]:
        return [self.scheduler]

    async def change(self, action: object) -> None:
        self.card.reset_prefix_cache()

    def preemptions(self) -> int:
        return self._earlier_preemptions + self.card.preemptions

    def submit(self, requests: Sequence[CardRequest]) -> None:
        self.card.submit(requests)

    def abort(self, ids: Sequence[int]) -> None:
        self.card.abort(ids)
        self._deliver([Output(id_, finish="abort") for id_ in ids])

    def _start_afresh(self) -> None:
        """Or a run's figures would depend on what ran before it."""
        self.card = Card(self._costs)
        self.scheduler = Scheduler(self, self.capacity, self.pace.soon)

    def _advance(self) -> None:
        if self.card.is_idle:
            return
        self.card.schedule()
        running = [self.decoding[id_] for id_ in self.card.running]
        dues = {clock: clock.next_due() for clock in {each.clock for each in running}}
        budgets = {clock.budget for clock in dues}
        horizons = {budget: budget.reach(inf) if budget else inf for budget in budgets}
        ahead = (g.steps_until(dues[g.clock], horizons[g.clock.budget]) for g in running)
        steps = min(self.scheduler.steps_left, *ahead)
        self._deliver(self.card.decode(max(ceil(steps), 1)))

    def _deliver(self, outputs: Sequence[Output]) -> None:
        for output in outputs:
            self.generated_tokens += len(output.tokens)
            if output.finish:
                self.decoding.pop(output.id, None)
        self.scheduler.receive(outputs)
        self.pace.notify()


@dataclass(frozen=True, eq=False)
class _Prompt:
    length: int
    segment: Segment = field(default_factory=Segment)
    parent: None = None
    inherited: int = 0


class ModelledSource(RecordedSource):
    def __init__(self, model: ModelledGpu, problem: ProblemState, recording: Recording) -> None:
        super().__init__(model, problem, recording)
        tokens = len(problem.question.text) // _CHARACTERS_A_TOKEN + _TEMPLATE_TOKENS
        self.gpu, self.meter = model, Meter()
        self.prompt, self.unshared = _Prompt(tokens - tokens % _BLOCK), tokens % _BLOCK
        longest = min(max(sample.tokens for sample in recording.samples), self.ceiling)
        if longest > model.card_tokens - tokens - 2 * _BLOCK - model.probe_tokens:
            raise UsageError(
                f"a trace of {longest:,} tokens does not fit this GPU's cache of "
                f"{model.card_tokens:,}: choose a larger GPU, or lower max_tokens"
            )
        self.playback: PacedPlayback = PacedPlayback(model.pace)
        self.queue = model.scheduler.enter(problem.run, self.length_scale)
        self._traces: list[ModelledGeneration] = []
        if self.has_calls:
            problem.note("the modelled GPU leaves out tools' time, and the cache that output takes")
        self._began = model.seconds
        self._ended: float | None = None
        model.pace.problems.add(self.playback)

    def open(self, places: Sequence[Place], start: StartRequest) -> Sequence[Generation]:
        drawn = zip(places, self.draw(len(places), start), strict=True)
        generations = [ModelledGeneration(self, sample, at, self.prompt) for at, sample in drawn]
        for generation in generations:
            generation.probe_at = start.probe_at
        self._traces += generations
        return generations

    async def close(self) -> None:
        gpu, meter = self.gpu, self.meter
        gpu.pace.problems.remove(self.playback)
        with gpu.pace.counting("queueing"):
            await gpu.scheduler.leave(self.queue)
        self.problem.usage.prefill_tokens += meter.prefilled
        self.bill_calls(call for each in self._traces for call in each.calls_made(each.length))
        self._ended = gpu.seconds

    @property
    def modelled(self) -> Modelled:
        meter = self.meter
        ended = self.gpu.seconds if self._ended is None else self._ended
        return Modelled(
            gpu_seconds=meter.seconds,
            wait_seconds=ended - self._began,
            cache_full=meter.full_seconds / meter.seconds if meter.seconds else 0.0,
        )


class ModelledGeneration(ScheduledGeneration, Recorded):
    _source: ModelledSource
    _halt: Watch | None = None
    _error: Exception | None = None

    def __init__(
        self, source: ModelledSource, sample: Sample, place: Place, parent: Prefix, length: int = 0
    ) -> None:
        Recorded.__init__(self, source, sample)
        super().__init__(source.gpu.scheduler, source.queue, place, parent, length)
        self._segment = Segment()
        self._shared = [(source.prompt.segment, source.prompt.length)]
        self._own_from = -source.unshared
        """The length at which its own segment begins."""

    def steps_until(self, time: float, horizon: float) -> float:
        """Until a probe or a trial is due, its strategy's wait ends, or its budget does."""
        ahead = time - self.frontier()
        stop = self.next_probe
        if len(self.exchanges) < len(self._sample.exchanges):
            stop = min(stop, self._next_exchange)
        if "trials" in self._source.problem.run.needs.features and not self.is_aside:
            stop = min([stop, *(at + 1 for at in self._trials if at >= self.length)])
        return min(ahead if ahead > 0 else inf, horizon - self.frontier(), stop - self.length)

    def request(self, id_: int) -> CardRequest:
        self._source.gpu.decoding[id_] = self
        own, left = self.length - self._own_from, self._next_stop() - self.length
        meter = self._source.meter
        return CardRequest(id_, self._shared, self._segment, own, left, meter, self.priority)

    def receive(self, output: Output) -> None:
        self._source.problem.bill(self._place, count := len(output.tokens))
        if self._stopped:
            return
        if output.finish and self._error:
            self._fail(self._error)
        else:
            has_stopped = output.finish == "limit"
            self._wait_for_tools(self.times, self.length + count + (not has_stopped))
            self._grow(count, self._finish_at(self.length + count) if has_stopped else None)

    def probe(self, place: Place, length: int) -> "ModelledGeneration":
        said = self._probed(length)
        probe = super().probe(place, length)
        probe.said = said
        return probe

    def _decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        self._halt = None if halt is None else new_watch(halt)
        if self.length == self._end:
            self.finish = self._finish_at(self.length)
            return
        self._wait_for_tools(self.times, self.length + 1)
        # The scheduler is told how long it may get, and not how long it will.
        most = min(self._source.ceiling, self._source.gpu.capacity.context_length)
        self._submit(clock, most if limit is None else min(self.length + limit, most))

    def _next_stop(self) -> int:
        stop = min(self.target, self._end)
        if self._halt is None:
            return stop
        for length in range(self.length, stop):
            try:
                if first_hit(self._halt, self.tokens, length, length + 1):
                    return length + 1
            except Exception as error:  # which counts only if the trace gets that far
                self._error = error
                return length + 1
        return stop

    def _probe(self, place: Place, length: int) -> "ModelledGeneration":
        own = length - self._own_from
        probe = _Probe(self._source, BLANK, place, self, length)
        probe.follow(self._segment, own - own % _BLOCK, own % _BLOCK + _PROBE_PROMPT_TOKENS)
        return probe


class _Probe(RecordedProbe, ModelledGeneration):
    def follow(self, trace: Segment, shared: int, unshared: int) -> None:
        self._shared.append((trace, shared))
        self._own_from, self.is_aside = self.length - unshared, True

    def _decode(self, clock: Clock, limit: int | None, halt: Condition | None) -> None:
        if tokens := self._source.model.probe_tokens:
            self._submit(clock, self.length + tokens)
        else:
            self.finish = "end"

    def _next_stop(self) -> int:
        return self.target

    def _finish_at(self, length: int) -> Finish:
        return "end"
