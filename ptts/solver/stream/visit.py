"""One group while it is sampled, under however many versions of the weights."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

from ptts.core.errors import EngineLostError, describe
from ptts.core.result import Usage
from ptts.runtime.context import Context
from ptts.runtime.plugins import Plugins
from ptts.runtime.problem_state import NOT_RUN_AGAIN
from ptts.runtime.session import Session
from ptts.runtime.trace import Trace
from ptts.scheduler.dispatcher import Job, Metered
from ptts.solver.rewarder import Rewarder
from ptts.solver.rollout import Group, Rollout
from ptts.solver.stream.settings import StreamSettings


class Visit:
    def __init__(
        self, job: Job, session: Session, rewarder: Rewarder, settings: StreamSettings, version: int
    ) -> None:
        self.job = job
        self.oldest_version = self._version = version
        """That of its first token, or the present one while it has none."""
        self.group = Group(
            id=job.problem.id,
            rollouts=[],
            logprobs_kind=settings.logprobs,
            max_tokens=session.source.max_tokens,
            usage=session.problem.usage,
        )
        self._session, self._rewarder, self._settings = session, rewarder, settings
        self._versions: defaultdict[Trace, list[tuple[int, int]]] = defaultdict(
            lambda: [(self._version, 0)]
        )
        """For each trace, each version with the index of its first token."""

    @property
    def usage(self) -> Usage:
        return self._session.problem.usage

    @property
    def gpu_seconds(self) -> float | None:
        source = self._session.source
        return source.modelled.gpu_seconds if isinstance(source, Metered) else None

    async def sample(self, plugins: Plugins) -> None:
        """Into `group`. A lost replica is raised, unless a tool may have written."""
        session, n, began = self._session, self._settings.n, perf_counter()
        ctx = Context(session, plugins)
        try:
            rollouts = await self._add(ctx, [], self._settings.screen or n)
            if len(rollouts) < n and self.group.useful:
                await self._add(ctx, rollouts, n - len(rollouts))
        except EngineLostError:
            if not session.problem.may_have_written:
                raise
            self.group = replace(self.group, rollouts=[], error=NOT_RUN_AGAIN)
        except Exception as error:
            self.group = replace(self.group, rollouts=[], error=describe(error))
        finally:
            session.stop()
            self.usage.sequential_tokens, self.usage.seconds = ctx.now, perf_counter() - began
            await session.close()
        self.group = replace(self.group, notes=tuple(session.problem.notes))

    def go_on_under(self, version: int) -> None:
        """Called while the engine is halted, so all tokens of the earlier version have arrived."""
        lengths = {trace: state.generation.length for trace, state in self._session.states.items()}
        for trace, length in lengths.items():
            self._versions[trace].append((version, length))
        self._version = version
        if not any(lengths.values()):
            self.oldest_version = version

    def cut(self) -> None:
        """Its traces become stragglers, as far as they were decoded, which the clock hides."""
        stragglers = []
        for trace, state in self._session.states.items():
            decoded = Trace(state.view(state.generation.length))
            with suppress(Exception):  # of a user's `extract`, which must not fail an update
                stragglers.append(Rollout.of(decoded, self._versions[trace]))
        self.group = replace(self.group, rollouts=[], stragglers=stragglers)
        self._session.stop()

    async def _add(self, ctx: Context, earlier: list[Rollout], count: int) -> list[Rollout]:
        """Score the group with so many more. It returns them all, each with its own reward."""
        problem, rewarder = self.job.problem, self._rewarder
        traces = await ctx.wait(ctx.start(count))
        sampled = [Rollout.of(trace, self._versions[trace]) for trace in traces]
        rollouts = earlier + await rewarder.rewarded(problem, sampled)
        self.group = await rewarder.scored(problem, replace(self.group, rollouts=rollouts))
        return rollouts
