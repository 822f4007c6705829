"""All that a strategy can do."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from ptts.concurrency.functions import contained
from ptts.core.decoding import Decoding
from ptts.core.errors import UsageError
from ptts.core.grader import Grader, Keys
from ptts.core.needs import Helper
from ptts.core.problem import Question
from ptts.core.tokens import Condition
from ptts.runtime.branch import Branch
from ptts.runtime.choice import Choice
from ptts.runtime.clock import Clock
from ptts.runtime.plugins import Plugins, Preparing
from ptts.runtime.scope import Scope
from ptts.runtime.session import GRADER, Session
from ptts.runtime.source import StartRequest, ToolMode
from ptts.runtime.tally import Tally
from ptts.runtime.tools.context import ToolContext
from ptts.runtime.trace import Trace
from ptts.runtime.trace_state import TraceState
from ptts.runtime.trial import Trial, next_trial
from ptts.runtime.waits import Awaited

T = TypeVar("T")
Item = TypeVar("Item", bound=Hashable)

PAPER_SCALE = 32_768


class Context(ToolContext):
    """A strategy's handle on one problem.

    Where a method takes `limit` and `halt`, the traces halt after that many new tokens or on the
    token that meets the condition, and can then be resumed or forked.
    """

    def __init__(self, session: Session, plugins: Plugins, scope: Scope | None = None) -> None:
        scope = scope or Scope.at((), Clock(playback=session.source.playback), session, plugins)
        self.question = scope.question or session.problem.question
        self.length_scale = session.problem.run.length_scale or session.source.length_scale
        self.probe_every = scope.source.probe_every
        """Not public. A trace can be probed at multiples of this: 1, except in a recording."""
        self.random = scope.random
        """Seeded like the traces, so that a run can be repeated."""
        self.plugins, self.scorer = plugins, scope.scorer  # not public
        self.earlier_samples = session.problem.earlier_samples  # not public
        self._session, self._scope = session, scope
        self._source, self._clock, self._waits = scope.source, scope.clock, scope.waits
        if plugins.guesser:
            self._guess_with(plugins.guesser)

    @property
    def instruction(self) -> str:
        """What asks this model for an answer in a readable form, for use in prompts of your own."""
        return self._source.instruction

    @property
    def features(self) -> frozenset[str]:
        """What the engine offers, for a strategy that can do without some of it."""
        return self._source.features

    @property
    def max_tokens(self) -> int:
        return self._source.max_tokens

    @property
    def now(self) -> int:
        """The sequential tokens so far."""
        return self._clock.now

    def scaled(self, tokens: float) -> int:
        """A depth that suits traces of 32,768 tokens, scaled to this run's `length_scale`."""
        return max(round(tokens * self.length_scale / PAPER_SCALE), 1)

    def note(self, message: str) -> None:
        """Add a remark to the result, and to the run's summary."""
        self._session.problem.note(message)

    def is_token(self, text: str) -> bool:
        """Whether this model has a single token for it, as it has for tags it was trained on."""
        return len(self._source.encode(text)) == 1

    def room(
        self, prompt: Question, *, prefix: str = "", think: bool = True, tools: ToolMode = "run"
    ) -> int:
        """Not public. The tokens of this model's context that such a start would leave."""
        room = self._source.room(prompt, think=think, tools=self._mode(tools))
        return room - len(self._source.encode(prefix))

    def role(self, name: str, index: int = 0) -> "Context":
        """This context, with its traces started on the model that plays a role. Where several
        do, they take turns by `index`. Where none does, the main model stands in."""
        source = self._session.source_for_role(name, index)
        role = None if source is self._session.source else name
        return Context(self._session, self.plugins, self._scope._replace(source=source, role=role))

    def start(
        self,
        n: int = 1,
        *,
        prompt: str | Question | None = None,
        prefix: str = "",
        limit: int | None = None,
        halt: Condition | None = None,
        think: bool = True,
        decoding: Decoding | None = None,
        probe_at: Sequence[int] = (),
        tools: ToolMode = "run",
        seed: Hashable = None,
        **sampling: Any,
    ) -> list[Trace]:
        """Start n traces on the problem, or on a prompt of your own, with replies that begin
        with `prefix`. `think=False` makes a thinking model reply at once. Sampling values, such
        as `temperature`, replace the run's. `probe_at` names the lengths that you will probe, so
        that a full cache need not compute them twice. With `tools="offer"` a trace finishes on its
        first calls, which are not run. A `seed` takes the place of its position in the tree."""
        question = Question(prompt) if isinstance(prompt, str) else prompt
        start = StartRequest(
            question,
            prefix,
            sampling,
            think,
            decoding=decoding,
            probe_at=probe_at,
            tools=self._mode(tools),
            seed=seed,
        )
        return [self._session.begin(state, limit, halt) for state in self._open(start, n)]

    def fork(
        self,
        trace: Trace,
        n: int = 1,
        *,
        at: int | None = None,
        suffix: str | Sequence[str | int | Trace] = "",
        limit: int | None = None,
        halt: Condition | None = None,
        **sampling: Any,
    ) -> list[Trace]:
        """Start n traces that go on from where this one is, or was `at` a length, after `suffix`.

        That is text, or a list of texts, token ids and earlier forks from the same point, each of
        which adds the tokens that it has decoded since.
        """
        parts = [suffix] if isinstance(suffix, str) else suffix
        forks = (self._session.fork(trace, at, parts, sampling, self._clock) for _ in range(n))
        return [self._session.begin(state, limit, halt) for state in forks]

    def resume(
        self, traces: Iterable[Trace], *, limit: int | None = None, halt: Condition | None = None
    ) -> list[Trace]:
        """Let halted traces go on. Finished ones stay as they are."""
        traces = list(traces)
        for trace in traces:
            if trace.status == "halted":
                self._session.resume(trace, self._clock, limit, halt)
            elif not trace.finished:
                raise UsageError(f"a {trace.status} trace cannot be resumed")
        return traces

    def cancel(self, traces: Iterable[Trace | Branch[Any]]) -> None:
        """Stop traces or branches for good. What a trace has said so far stays readable."""
        for item in traces:
            if isinstance(item, Branch):
                self._session.cancel_branch(item, self.now)
            else:
                self._session.cancel([item])

    async def wait(
        self, traces: Iterable[Awaited], until: int | Condition | None = None
    ) -> list[Awaited]:
        """Wait until each trace or branch has stopped, or reached a length or met a condition."""
        traces = list(traces)
        await self._waits.all_of(traces, until)
        return traces

    async def first(
        self,
        traces: Iterable[Awaited],
        until: int | Condition | None = None,
        *,
        within: int | None = None,
    ) -> Awaited | None:
        """Like `wait`, for the first trace or branch. None if none is, `within` so many tokens."""
        return await self._waits.first(traces, until, within)

    def as_finished(self, traces: Sequence[Trace]) -> AsyncIterator[Trace]:
        """Yield each trace as it finishes or halts. The list may grow meanwhile, and traces that
        are cancelled are passed over."""
        return self._waits.as_finished(traces)

    async def probe(self, traces: Iterable[Trace], at: int | None = None) -> list[str | None]:
        """Each trace's answer so far, from a short side request that leaves it undisturbed.

        `at` asks as of an earlier length. A trace that had finished by then gives its own answer,
        and a repeated probe is free.
        """
        askers = [self._session.probe(trace, at, self._clock) for trace in traces]
        await self._waits.all(askers)
        return [asker.answer for asker in askers]

    async def trial(self, trace: Trace) -> Trial | None:
        """Wait for the next "Wait" in its thinking, and try for the answer there, from a side
        request. The trace decodes on. None if it stops without another."""
        return await next_trial(self._session, trace, self._clock)

    async def next_token(self, prompts: Sequence[str]) -> list[dict[str, float]]:
        """For each prompt, the log-probabilities of the likeliest texts to begin the reply.
        It lets the generator be a judge, and is billed as verifier tokens."""
        starts = [
            StartRequest(Question(p), "", {}, think=False, verdict=True, tools="none")
            for p in prompts
        ]
        return [trace.tokens(-1)[0].alternatives for trace in await self._verdicts(starts)]

    async def short_replies(self, prompts: Sequence[str]) -> list[str]:
        """Not public. `next_token` for an engine without log-probabilities: the first words."""
        # Where no reply can be begun for it, a model may insist on thinking, and needs its time.
        sampling = {"temperature": 0, "max_tokens": 16} if "forks" in self.features else {}
        starts = [
            StartRequest(Question(p), "", sampling, think=False, tools="none") for p in prompts
        ]
        return [trace.reply for trace in await self._verdicts(starts)]

    async def likelihood(self, text: str, *, after: str = "") -> list[float]:
        """The log-probability of each token of `text`, were this model's reply to the problem to
        begin with `after`. It is billed as verifier tokens."""
        [trace] = await self._verdicts([StartRequest(None, after, {}, verdict=True, scored=text)])
        return trace.logprobs[trace.length - 1 - len(self._source.encode(text)) : -1]

    async def same(self, first: str | None, second: str | None) -> bool:
        """Whether two answers are equivalent. None is equivalent to nothing."""
        if first is None or second is None or first == second:
            return first is not None and first == second
        return await self._decided((await self.grader()).same(first, second))

    async def admits(self, answer: str | None) -> bool:
        """False for no answer, or one known to be wrong, like code that fails a public test."""
        return answer is not None and await self._decided(
            self._session.problem.grader.admits(answer)
        )

    async def grader(self) -> Grader:
        """Not public. What compares this question's answers, ready for use."""
        session, grader = self._session, self._session.problem.grader
        async with session.grader_lock:
            if not session.grader_prepared and isinstance(grader, Preparing):
                await grader.prepare(self.aside(GRADER))
            session.grader_prepared = True
        return grader

    def aside(self, place: int) -> "Context":
        """Not public. On this clock, for traces that are no attempts and change no seed."""
        scope = Scope.at((place,), self._clock, self._session, self.plugins)
        return Context(self._session, self.plugins, scope)

    def tally(self, *, order: Sequence[Trace] = ()) -> Tally:
        """An empty vote. `order`, which must hold all that will be counted, breaks its ties."""
        return Tally(self.same, self.admits, self._keys, order)

    async def score(self, traces: Iterable[Trace]) -> list[float]:
        """What the run's verifier makes of each trace so far. A repeated call is free.
        One that is too long for a reward model, or for `self-judge`, gets minus infinity."""
        return await self.scorer.score(self, list(traces))

    async def weigh(self, traces: Iterable[Trace]) -> list[float]:
        """`score` on a scale that starts at 0, for adding or multiplying."""
        return self.scorer.weights(await self.score(traces))

    async def choose(self, traces: Iterable[Trace], stop_reason: str = "finished") -> Choice:
        """Wait for the traces, and let the run's aggregator pick among them."""
        candidates = sorted(await self.wait(traces), key=lambda trace: trace.place)
        return await self.pick(candidates, stop_reason)

    async def pick(
        self, candidates: Sequence[Trace] | Sequence[Choice], stop_reason: str = "finished"
    ) -> Choice:
        """Let the aggregator pick among finished traces or choices. A tie goes to the earlier."""
        traces = [self._session.as_trace(candidates[at], at) for at in range(len(candidates))]
        self.scorer.searching = False
        choice = await self.plugins.aggregator.choose(self, traces)
        return replace(choice, stop_reason=stop_reason)

    async def compute(self, helper: Helper[Item, T], items: Sequence[Item]) -> list[T]:
        """Not public. A helper's value for each item: batched across problems, cached, billed."""
        return await self.untimed(self._session.compute(helper, items))

    async def call_function(
        self, function: Callable[..., T], calls: Iterable[Sequence[Any]]
    ) -> list[T]:
        """Not public. A user's function, plain or async, on each set of arguments."""
        return await self.untimed(self.plugins.functions.call_all(function, calls))

    def untimed(self, work: Awaitable[T]) -> Awaitable[T]:
        """Not public. For work that waits for no trace, such as grading: a replay pauses for it."""
        return self._clock.hold(work)

    def branch(self, work: Callable[..., Awaitable[T]], *args: Any) -> Branch[T]:
        """Run `work(ctx, *args)`, such as another strategy's `solve`, on a clock of its own and on
        this problem's bill. What it leaves running is cancelled."""
        return self._branch(self._scope.below(self._session, self.plugins), work, *args)

    def _branch(self, scope: Scope, work: Callable[..., Awaitable[T]], *args: Any) -> Branch[T]:
        clock = scope.clock

        async def run() -> T:
            try:
                with contained:
                    return await work(Context(self._session, self.plugins, scope), *args)
            finally:
                self._session.end_branch(clock)

        return self._session.add_branch(Branch(run(), clock, scope.place), clock.lineage[-2])

    async def join(self, branches: Sequence[Branch[T]]) -> list[T]:
        """Wait for all the branches, and return their results in the order given."""
        return await self._waits.join(branches)

    def as_joined(self, branches: Sequence[Branch[T]]) -> AsyncIterator[T]:
        """Yield the branches' results, those that took the fewest sequential tokens first."""
        return self._waits.as_joined(branches)

    def _keys(self, answer: str) -> Awaitable[Keys]:
        return self.untimed(self._session.problem.grader.keys(answer))

    def _decided(self, verdict: Awaitable[bool]) -> Awaitable[bool]:
        return self.untimed(self._session.problem.decided(verdict))

    def _open(self, start: StartRequest, n: int) -> list[TraceState]:
        places = [next(self._scope.places) for _ in range(n)]
        pairs = zip(self._source.open(places, start), places, strict=True)
        return [TraceState(each, place, self._clock, self._scope.role) for each, place in pairs]

    async def _verdicts(self, starts: Sequence[StartRequest]) -> list[Trace]:
        """The session does not keep them, as their prompts quote whole traces."""
        states = [self._open(start, 1)[0] for start in starts]
        for state, start in zip(states, starts, strict=True):
            state.decode(self._clock, 1 if start.verdict else None, None)
        await self._waits.all(states)
        return [Trace(state) for state in states]
