"""What `keep_traces` adds to a result: each trace, the vote, and where the tokens went."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

from ptts.core.kept import Fate, KeptTrace
from ptts.core.result import Result
from ptts.runtime.choice import Choice
from ptts.runtime.plugins import Preparing
from ptts.runtime.problem_state import LOST
from ptts.runtime.session import FUSER, GRADER, GUESSER, Session
from ptts.runtime.source import Place
from ptts.runtime.tally import Tally
from ptts.runtime.trace import Trace

_ASIDES = {GRADER: "grader", GUESSER: "guesser", FUSER: "fuser"}


async def with_votes(result: Result, session: Session, choice: Choice) -> Result:
    """The vote that decided or, where none did, a count of the finished attempts."""
    if choice.votes is not None:
        return replace(result, votes=dict(choice.votes))
    problem, grader = session.problem, session.problem.grader
    # The strategy has ended, so a grader that has yet to sample its tests cannot compare.
    can_compare = session.grader_prepared or not isinstance(grader, Preparing)

    async def same(first: str, second: str) -> bool:
        return can_compare and await problem.decided(grader.same(first, second))

    async def admits(answer: str) -> bool:
        return True

    tally = Tally(same, admits, grader.keys)
    for trace in session.tips:
        await tally.add(trace)
    return replace(result, votes=tally.votes)


def with_traces(
    result: Result, session: Session, choice: Choice | None, verdicts: Sequence[bool | None]
) -> Result:
    """For a session that is closed, so that its bill is complete."""
    bill = Counter(session.problem.tokens_by_place)
    right = dict(zip(session.traces, verdicts, strict=False))
    probes: defaultdict[Place, list[tuple[int, str | None]]] = defaultdict(list)
    for (state, length), probe in session.probes.items():
        if probe.status == "finished":
            probes[state.place].append((length, probe.answer))
    shown = session.states[choice.trace].generation if choice and choice.trace else None
    states = {trace: state for trace, state in session.states.items() if not state.is_view}
    traces = [
        KeptTrace(
            id=_id(trace.place),
            parent=_id(state.lineage[-1][0]) if state.lineage else None,
            role=_ASIDES.get(trace.place[0], state.role),
            text=trace.text,
            answer=trace.answer,
            correct=right.get(trace),
            score=score if isfinite(score := session.scores.get(trace, float("nan"))) else None,
            fate=_fate(trace, session),
            chosen=state.generation is shown,
            tokens=bill.pop(trace.place, 0),
            length=trace.length,
            probes=tuple(sorted(probes[trace.place])),
            calls=tuple(_calls(trace)),
        )
        for trace, state in sorted(states.items(), key=lambda item: _order(item[0].place))
    ]
    if lost := bill.pop(LOST, 0):
        traces.append(KeptTrace(id="lost", fate="lost", tokens=lost))
    return replace(
        result, votes=result.votes or {}, traces=tuple(traces), probe_tokens=bill.total()
    )


def _fate(trace: Trace, session: Session) -> Fate:
    if trace.lost:
        return "lost"
    if trace.finished:
        return "truncated" if trace.truncated else "finished"
    return "continued" if session.was_continued(trace) else "cancelled"


def _calls(trace: Trace) -> Iterator[dict[str, Any]]:
    for exchange in trace.exchanges:
        for call, result in exchange.answered:
            asked = {"name": call.name, "arguments": dict(call.arguments)}
            yield asked | {"output": result.text, "ok": result.ok, "at": exchange.span.start}


def _id(place: Place) -> str:
    return ".".join(map(str, place))


def _order(place: Place) -> tuple[bool, Place]:
    """What is no attempt comes last."""
    return place[0] < 0, place
