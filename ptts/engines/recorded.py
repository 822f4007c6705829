"""What a recording says of its traces, however they are played."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import nan
from random import Random
from typing import Any, NoReturn, Self

from ptts.core.errors import UsageError
from ptts.core.families import thinking_of
from ptts.core.options import Configurable, option, parse_options
from ptts.core.problem import Question
from ptts.core.recording import RecordedCall, RecordedTrial, Recording, Sample
from ptts.core.sampling import Sampling, derive_seed
from ptts.core.thinking import Parts
from ptts.core.tokens import Statistics, Tokens
from ptts.core.tools import ToolCall, ToolResult
from ptts.engines import ENGINES
from ptts.engines.loading import ModelSpec
from ptts.engines.tool_formats import without_calls
from ptts.runtime.context import PAPER_SCALE
from ptts.runtime.exchange import Exchange
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import Finish, Generation, Piece, Place, StartRequest, ToolMode
from ptts.runtime.token_times import TokenTimes

# What each sample must hold for a recording to have a feature.
_SAMPLE_FIELDS = {
    "text": "text",
    "probes": "probes",
    "trials": "trials",
    "rewards": "reward",
    "logprobs": "logprobs",
    "resumes": "tokens",
}
# Recordings are of any length, so nothing is cut off unless the user sets `max_tokens`.
_UNLIMITED = Sampling(max_tokens=2**31)
_PLAIN = StartRequest(None, "", {})
BLANK = Sample(tokens=0)


@dataclass(frozen=True)
class _Arguments(Configurable):
    probe_tokens: int = option(10, "generated tokens billed for each probe", at_least=0)


class RecordedModel:
    name = "replay"
    features = ENGINES[name].features

    def __init__(self, spec: ModelSpec) -> None:
        if spec.system_prompt or spec.instruction or spec.template_args:
            _refuse("other prompts")
        self.thinking = thinking_of(spec.family_of("", None))
        arguments = _Arguments(**parse_options(_Arguments, spec.engine_args, "replay engine"))
        self.probe_tokens = arguments.probe_tokens
        self.generated_tokens = 0

    async def change(self, action: object) -> None:
        """A recording has no weights. Only their version goes up, by which a stream ages."""


def checked(recording: Recording | None, problem: ProblemState) -> Recording:
    if recording is None:
        raise UsageError('the replay engine needs a recording, and there are no "samples"')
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
    return recording


class RecordedSource:
    instruction = ""

    def __init__(self, model: RecordedModel, problem: ProblemState, recording: Recording) -> None:
        self.model, self.problem, self.recording = model, problem, recording
        self.ceiling = _UNLIMITED.updated(**problem.run.sampling).max_tokens
        scale = recording.length_scale or PAPER_SCALE
        unlimited = self.ceiling == _UNLIMITED.max_tokens
        self.max_tokens = scale if unlimited else self.ceiling
        self.length_scale = min(scale, self.max_tokens)
        self.probe_every, self.probe_tokens = recording.probe_every or 1, model.probe_tokens
        self.features = frozenset(
            feature
            for feature, name in _SAMPLE_FIELDS.items()
            if all(getattr(sample, name) is not None for sample in recording.samples)
        )
        self.has_calls = any(sample.exchanges for sample in recording.samples)
        if ignored := sorted(problem.run.sampling.keys() - {"max_tokens"}):
            problem.note(f"a recording is as it was sampled, whatever {' and '.join(ignored)} say")
        self._undrawn = list(recording.samples)
        Random(derive_seed(problem.seed, "replay")).shuffle(self._undrawn)

    def encode(self, text: str) -> list[int]:
        _refuse("token ids")

    def plain(self, text: str) -> str:
        return text

    def room(
        self, question: Question | None = None, *, think: bool = True, tools: ToolMode = "run"
    ) -> int:
        return _UNLIMITED.max_tokens

    def draw(self, count: int, start: StartRequest) -> list[Sample]:
        if start != _PLAIN:
            _refuse("other prompts or sampling values")
        if count > len(self._undrawn):
            _refuse(f"more than its {len(self.recording.samples)} samples")
        return [self._undrawn.pop() for _ in range(count)]

    def bill_calls(self, calls: Iterable[RecordedCall]) -> None:
        """As a live run of these samples would, in which equal calls shared an execution."""
        usage, seconds = self.problem.usage, {}
        for call in calls:
            usage.tool_calls += 1
            if call.execution is not None:
                seconds[call.execution] = call.seconds
        usage.tool_executions += len(seconds)
        usage.tool_seconds = round(usage.tool_seconds + sum(seconds.values()), 6)


class Recorded:
    """The half of a `Generation` that reads a sample."""

    prompt_ids: Sequence[int] = ()
    inserted: Sequence[range] = ()
    exchanges: Sequence[Exchange] = ()
    """Those that it has come to. Their spans are empty: a recording has only sampled tokens."""
    offered: Sequence[ToolCall] = ()
    was_read = False
    said: str | None = None
    """A probe's answer."""
    said_confidence = 0.0

    def __init__(self, source: RecordedSource, sample: Sample) -> None:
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

    def fork(
        self, place: Place, length: int, suffix: Sequence[Piece], sampling: Mapping[str, Any]
    ) -> Generation:
        _refuse("forks")

    def trial(self, place: Place, length: int) -> Self:
        trial = self._probe(place, length)
        _, trial.said, trial.said_confidence = self._trials[length]
        return trial

    def confidence(self) -> float:
        return self.said_confidence

    def recorded_waits(self) -> Sequence[int]:
        return list(self._trials)

    def _probe(self, place: Place, length: int) -> Self:
        """A side request at a length, which has yet to be given its answer."""
        raise NotImplementedError

    @cached_property
    def _trials(self) -> dict[int, RecordedTrial]:
        if self._sample.trials is None:
            _refuse("trials, as it has none")
        return {trial.tokens: trial for trial in self._sample.trials}

    def text(self, length: int) -> str:
        sample = self._sample
        if sample.text is None and length == sample.tokens:
            return sample.answer or ""
        return (sample.text or "")[: sample.characters(length)]

    def own_text(self, length: int) -> str:
        sample = self._sample
        return sample.part(0, length, last_turn=True) if sample.exchanges else self.text(length)

    def calls_made(self, length: int) -> list[RecordedCall]:
        """By a trace that has been stopped at this length, perhaps while it waited for them."""
        return [
            call
            for at, exchange in enumerate(self._sample.exchanges)
            for call in exchange.calls
            if call.tokens < length + (at < len(self.exchanges))
        ]

    @property
    def _next_exchange(self) -> int:
        """The length at which the first that it has not come to is due; else its end."""
        coming = self._sample.exchanges[len(self.exchanges) :]
        return coming[0].tokens if coming else self._sample.tokens

    def _wait_for_tools(self, times: TokenTimes, length: int) -> None:
        """Put all the waits on the clock that lie before the token which gives it this length."""
        for each in self._sample.exchanges[len(self.exchanges) :]:
            if (at := each.tokens) >= length:
                return
            began, made = times.time_of(at), [times.time_of(call.tokens) for call in each.calls]
            exchange = Exchange(
                span=range(at, at),
                answered=[
                    (ToolCall(c.name, c.arguments), ToolResult(c.output, c.ok)) for c in each.calls
                ],
                waits=[(time, time + c.latency) for time, c in zip(made, each.calls, strict=True)],
                ended=began + each.wait,
                stands_for=each.stands_for,
                new_turn=each.new_turn,
            )
            self.exchanges = [*self.exchanges, exchange]
            if each.wait:
                times.add_pass(exchange.ended + 1, at, at + 1)

    def parts(self, length: int) -> Parts:
        thinking, text = self._source.model.thinking, self.own_text(length)
        parts, whole = thinking.split(text), thinking.split(self._sample.own_text)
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
            reply = self.parts(self.length).reply
            if sample.exchanges and not self._source.problem.question.code:
                reply = without_calls(reply)
            return grader.extract(reply, truncated=self.finish == "cutoff")
        return grader.answer_of(sample, self._source.model.thinking)

    @property
    def _end(self) -> int:
        return min(self._sample.tokens, self._source.ceiling)

    def _finish_at(self, length: int) -> Finish:
        whole = length == self._sample.tokens and not self._sample.truncated
        return "halt" if length < self._end else "end" if whole else "cutoff"

    def _probed(self, length: int) -> str | None:
        source, probes = self._source, self._sample.probes
        every = source.recording.probe_every
        if probes is None or not every:
            _refuse("probes, as it has none")
        if length < every:
            _refuse(f"a probe at {length} tokens: its first is at {every}")
        if length % every:
            source.problem.note(f"probes were read at the last multiple of {every} tokens")
        return probes[min(length // every, len(probes)) - 1] if probes else None


class RecordedProbe(Recorded):
    def answer(self) -> str | None:
        return self.said and self._source.problem.grader.canonical(self.said)


def _refuse(what: str) -> NoReturn:
    raise UsageError(f"a recording cannot serve {what}")
