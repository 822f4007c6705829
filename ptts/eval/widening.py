"""A live plain vote from a narrower one in the journal: only its further traces are sampled."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from ptts.aggregators.majority import are_mostly_long
from ptts.core.problem import Problem
from ptts.core.result import Usage
from ptts.eval.attempts import AttemptLog
from ptts.eval.baseline import Samples, ballots_of
from ptts.eval.inputs import Input
from ptts.eval.samples import answer_classes
from ptts.eval.sweep import PLAIN_VOTE
from ptts.eval.trial import Baseline, Trial
from ptts.files.journal import Entry
from ptts.scheduler.dispatcher import Job
from ptts.solver.runner import Runner

Attempt = tuple[int, int]
"""A position and a repeat."""


class Widening:
    def __init__(self, log: AttemptLog, file: Input, trial: Baseline, runner: Runner) -> None:
        self._log, self._file, self._trial, self._runner = log, file, trial, runner

    def entries(self, run: Callable[[Trial, Iterable[Job]], Generator[Entry]]) -> Iterator[Entry]:
        """Those of the attempts that the trial lacks, and that a narrower vote has begun."""
        widths: dict[Attempt, int] = {}
        for attempt, entry in self._narrower():
            widths[attempt] = max(widths.get(attempt, 0), len(entry["ballots"]["right"]))
        problems = {job.position: job.problem for job in self._file.jobs()} if widths else {}
        waiting: dict[Attempt, Entry] = {}

        def jobs(width: int) -> Iterator[Job]:
            for attempt, entry in self._narrower():
                if widths.get(attempt) == len(entry["ballots"]["right"]) == width:
                    waiting[attempt], widths[attempt] = entry, 0
                    yield Job(attempt[0], problems[attempt[0]], attempt[1], earlier_samples=width)

        for width in sorted(set(widths.values())):
            cell = self._trial.cell
            strategy = replace(cell.plan.strategy, n=cell.n - width)  # type: ignore[type-var]
            rest = replace(cell, plan=replace(cell.plan, strategy=strategy))
            with closing(run(Baseline(rest, {}, 1), jobs(width))) as made:
                for new in made:
                    old = waiting.pop((position := new["position"], new["repeat"]))
                    if new["result"]["error"]:
                        yield new
                    elif joined := self._runner.call(self._joined(old, new, problems[position])):
                        yield joined

    def _narrower(self) -> Iterator[tuple[Attempt, Entry]]:
        for file, entry in self._log.entries():
            attempt = entry["position"], entry["repeat"]
            if file is self._file and entry["trial"].startswith(f"{PLAIN_VOTE},"):
                answers = entry.get("ballots", {}).get("samples", {}).get("answers")
                if answers and len(answers) < self._trial.cell.n and self._trial.lacks(*attempt):
                    yield attempt, entry

    async def _joined(self, old: Entry, new: Entry, problem: Problem) -> Entry | None:
        """None where the replies turn out to need `similarity`, which reads all their text."""
        first, rest = (each["ballots"]["samples"] for each in (old, new))
        if "answers" not in rest:
            return None
        answers = first["answers"] + rest["answers"]
        grader = self._runner.graders(problem.question).with_fields(problem.row)
        classes = await answer_classes(answers, grader)
        votes = Counter(filter(None, classes))
        if len(votes) > 1 and are_mostly_long(grader, votes):
            return None
        numbers: dict[str | None, int] = {answer: at for at, answer in enumerate(votes)}
        samples = Samples(
            classes=[numbers.get(answer) for answer in classes],
            right=first["right"] + rest["right"],
            tokens=first["tokens"] + rest["tokens"],
            lengths=first["lengths"] + rest["lengths"],
            counted=True,
            answers=answers,
        )
        ballots = ballots_of(samples)
        answer, count = votes.most_common(1)[0] if votes else (None, 0)
        usage = Usage(**old["result"]["usage"])
        usage.add(Usage(**new["result"]["usage"]))
        usage.sequential_tokens = ballots["sequential_tokens"][-1]
        verdict = {"answer": answer, "correct": bool(ballots["right"][-1])}
        shown = old if answer in first["answers"] else new
        result = shown["result"] | verdict | _kept(old["result"], new["result"], answer, votes)
        result |= {"confidence": round(count / len(answers), 6), "usage": asdict(usage)}
        traces = {key: count + new["traces"][key] for key, count in old["traces"].items()}
        entry = new | {"result": result, "traces": traces, "ballots": ballots}
        if entry.pop("timeline", None) and "timeline" in old:
            costs = {key: result["usage"][key] for key in ("generated_tokens", "sequential_tokens")}
            lanes = old["timeline"]["lanes"] + new["timeline"]["lanes"]
            entry["timeline"] = shown["timeline"] | verdict | costs | {"lanes": lanes}
        return entry | {"widened_from": len(first["answers"])}


def _kept(old: Entry, new: Entry, answer: str | None, votes: Counter[str]) -> dict[str, Any]:
    """The kept traces of both, as far as each has any."""
    if not (traces := [*old.get("traces", ()), *new.get("traces", ())]):
        return {}
    chosen = next((each for each in traces if each["answer"] == answer), None)
    traces = [each | {"chosen": each is chosen} for each in traces]
    text = chosen["text"] if chosen else ""
    return {"traces": traces, "votes": dict(votes.most_common()), "text": text}
