"""Sampling once, with all that a replay may later ask for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress, count
from weakref import WeakKeyDictionary

from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.problem import Problem
from ptts.core.recording import RecordedTrial, Recording, Sample
from ptts.eval.recorded_calls import recorded_exchanges
from ptts.files.journal import Entry
from ptts.files.problem_journal import ProblemJournal
from ptts.files.recordings import read_recording
from ptts.files.row import Row
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.trace import Trace
from ptts.scheduler.dispatcher import Job, Outcome
from ptts.strategies.parallel_probe import default_interval

_CONFIDENCE_K = 20
_DECIMALS = 4
# Thresholds lie close to 1.
_TRIAL_DECIMALS = 6


@dataclass(frozen=True)
class Recorder(Strategy):
    """Finishes n traces. Each is probed while it runs, when its prefix is surely in the cache."""

    n: int = option(16, "traces to record", at_least=1)
    probe_every: int | None = option(None, "0 for no probes", at_least=0)
    confidences: bool = False
    trials: int = option(0, "the most trials of one trace", at_least=0)
    _recordings: WeakKeyDictionary[Trace, Recording] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False, compare=False
    )

    @property
    def needs(self) -> Needs:
        features = ("prompts",) if self.probe_every == 0 else ("prompts", "probes")
        needs = Needs(features, logprobs=_CONFIDENCE_K if self.confidences else None)
        return needs | Needs(("trials",) if self.trials else (), every_trace=True)

    async def solve(self, ctx: Context) -> Choice:
        every = default_interval(ctx) if self.probe_every is None else self.probe_every
        traces = ctx.start(self.n - ctx.earlier_samples)
        if ctx.earlier_samples:
            ctx.note(f"These figures leave out the {ctx.earlier_samples} earlier samples.")
        probes: dict[Trace, list[str | None]] = {trace: [] for trace in traces}
        for depth in count(every, every) if every else ():
            await ctx.wait(traces, until=depth)
            if not (open_ := [t for t in traces if t.own_length > depth or not t.finished]):
                break
            for trace, answer in zip(open_, await ctx.probe(open_, at=depth), strict=True):
                probes[trace].append(answer)
        await ctx.wait(traces)
        samples = [self._sample(ctx, trace, probes[trace] if every else None) for trace in traces]
        if self.trials:
            tries = [ctx.branch(self._tried, *each) for each in zip(traces, samples, strict=True)]
            samples = await ctx.join(tries)
        self._recordings[traces[0]] = Recording(
            samples=samples,
            probe_every=every or None,
            confidence_k=_CONFIDENCE_K if self.confidences else None,
            length_scale=ctx.length_scale,
        )
        return await ctx.choose(traces)

    def recorded(self, outcome: Outcome) -> Problem:
        """The problem of an outcome that did not fail, with its recording."""
        job, new = outcome.job, self._recordings.pop(outcome.traces[0])
        if job.earlier_samples and job.problem.recording:
            new = replace(new, samples=[*job.problem.recording.samples, *new.samples])
        return replace(job.problem, recording=new)

    def is_whole(self, line: Entry) -> bool:
        return not isinstance(samples := line.get("samples"), list) or len(samples) >= self.n

    async def _tried(self, ctx: Context, trace: Trace, sample: Sample) -> Sample:
        trials: list[RecordedTrial] = []
        while len(trials) < self.trials and (trial := await ctx.trial(trace)):
            confidence = round(trial.confidence, _TRIAL_DECIMALS)
            trials.append(RecordedTrial(trial.own_length, trial.answer, confidence))
        return replace(sample, trials=trials)

    def _sample(self, ctx: Context, trace: Trace, probes: list[str | None] | None) -> Sample:
        sample = Sample(
            tokens=trace.own_length,
            answer=trace.answer,
            text=trace.text,
            truncated=trace.truncated,
            probes=probes,
            exchanges=recorded_exchanges(trace, ctx.earlier_samples),
        )
        if not self.confidences:
            return sample
        return replace(
            sample,
            logprobs=[
                round(logprob, _DECIMALS) for logprob in compress(trace.logprobs, trace.mask)
            ],
            confidences=[round(confidence, _DECIMALS) for confidence in trace.confidences],
        )


def going_on(stored: ProblemJournal, jobs: Iterable[Job]) -> Iterator[Job]:
    """Each job with the samples that a run with a smaller n has drawn for it. Both are in order."""
    lines = stored.partial()
    line = next(lines, None)
    for job in jobs:
        if line and line["position"] == job.position:
            where = f"{stored.path}, position {job.position}"
            if recording := read_recording(Row(line, where)):
                problem = replace(job.problem, recording=recording)
                job = replace(job, problem=problem, earlier_samples=len(recording.samples))
            line = next(lines, None)
        yield job
