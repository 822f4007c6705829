"""One strategy at one budget, over all problems and repeats."""

from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ptts.core.runtime import Job, Outcome
from ptts.eval.baseline import RunningMajority, VoteCurve
from ptts.eval.metrics import Scores
from ptts.eval.summary import Summary
from ptts.eval.timeline import Timeline, timeline
from ptts.files.results import result_of
from ptts.plan import Plan


class Trial:
    """It keeps totals only, and builds them from entries: the lines of a journal."""

    def __init__(self, plan: Plan, graded: Mapping[int, int], repeats: int) -> None:
        """`graded` numbers the problems that take part, by their position in the file."""
        self.plan = plan
        self.summary = Summary()
        self.traces: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.latencies = array("d")
        self.wall_seconds = 0.0
        self.timelines: dict[int, Timeline] = {}
        self._graded, self._repeats = graded, repeats
        self._done = np.zeros((len(graded), repeats), bool)
        self._right = np.zeros(len(graded))

    @property
    def scores(self) -> Scores:
        return self._right / self._repeats

    @property
    def remaining(self) -> int:
        return self._done.size - self.summary.problems

    def mean(self, usage_field: str) -> float:
        return float(getattr(self.summary.usage, usage_field) / self.summary.problems)

    def lacks(self, job: Job) -> bool:
        return not self._done[self._graded[job.position], job.repeat]

    def entry(self, outcome: Outcome, wall_seconds: float, *, drawn: bool) -> dict[str, Any]:
        """All that is kept of an outcome. `wall_seconds` is the time since the one before."""
        finished = [trace for trace in outcome.traces if trace.finished]
        entry = {
            "position": outcome.job.position,
            "repeat": outcome.job.repeat,
            "result": replace(outcome.result, text="").to_dict(),
            "wall_seconds": round(wall_seconds, 6),
            "traces": {
                "finished": len(finished),
                "cut_off": sum(trace.truncated for trace in finished),
                "unanswered": sum(trace.answer is None for trace in finished),
            },
        }
        if drawn and not outcome.result.error:
            entry["timeline"] = timeline(outcome)
        return entry

    def add(self, entry: Mapping[str, Any]) -> None:
        result = result_of(entry["result"])
        problem = self._graded[entry["position"]]
        self._done[problem, entry["repeat"]] = True
        self._right[problem] += bool(result.correct)
        self.summary.add(result)
        self.traces.update(entry["traces"])
        self.wall_seconds += entry["wall_seconds"]
        if result.error:
            self.errors[result.error] += 1
        else:
            self.latencies.append(result.usage.seconds)
        if "timeline" in entry:
            self.timelines[entry["position"]] = entry["timeline"]


class Baseline(Trial):
    """A plain vote that also gives every smaller vote."""

    def __init__(self, plan: Plan, graded: Mapping[int, int], repeats: int, width: int) -> None:
        self._majority = RunningMajority()
        super().__init__(replace(plan, aggregator=self._majority), graded, repeats)
        self.curve = VoteCurve(width, len(graded), repeats)

    def entry(self, outcome: Outcome, wall_seconds: float, *, drawn: bool) -> dict[str, Any]:
        entry = super().entry(outcome, wall_seconds, drawn=drawn)
        if not outcome.result.error:
            entry["ballots"] = self._majority.ballots(outcome)
        return entry

    def add(self, entry: Mapping[str, Any]) -> None:
        super().add(entry)
        if "ballots" in entry:
            self.curve.add(self._graded[entry["position"]], entry["ballots"])
