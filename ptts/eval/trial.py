"""One strategy at one budget, over all problems and repeats."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from ptts.core.result import Modelled, Result, Usage
from ptts.eval.baseline import RunningMajority, VoteCurve
from ptts.eval.metrics import Attempts, Measurements
from ptts.eval.summary import Summary
from ptts.eval.timeline import Timeline, timeline
from ptts.files.secrets import storable
from ptts.scheduler.dispatcher import Job, Outcome
from ptts.solver.plan import Plan


class Trial(Measurements):
    """It keeps a few numbers for each attempt, read from entries: the lines of a journal.

    An attempt that failed says nothing of the strategy, so it is counted and has no figures.
    """

    def __init__(self, plan: Plan, graded: Mapping[int, int], repeats: int) -> None:
        """`graded` numbers the problems that take part, by their position in the file."""
        self.plan = plan
        self.summary = Summary()
        self.traces: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.wall_seconds = 0.0
        self.timelines: dict[int, Timeline] = {}
        self._graded, shape = graded, (len(graded), repeats)
        self._done = np.zeros(shape, bool)
        names = [
            "right",
            "confidence",
            *(spec.name for spec in (*fields(Usage), *fields(Modelled))),
        ]
        super().__init__(np.zeros(shape, bool), {name: np.zeros(shape) for name in names})

    @property
    def remaining(self) -> int:
        return self._done.size - self.summary.problems

    def latency(self, percentile: float, among: Attempts, name: str = "seconds") -> float:
        return float(np.percentile(self.values[name][among], percentile))

    def lacks(self, job: Job) -> bool:
        return not self._done[self._graded[job.position], job.repeat]

    def entry(self, outcome: Outcome, wall_seconds: float, *, drawn: bool) -> dict[str, Any]:
        """All that is kept of an outcome. `wall_seconds` is the time since the one before."""
        finished = [trace for trace in outcome.traces if trace.finished and not trace.lost]
        entry = {
            "position": outcome.job.position,
            "repeat": outcome.job.repeat,
            "result": replace(storable(outcome.result), text="").to_dict(),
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
        result = Result.from_dict(entry["result"])
        attempt = self._graded[entry["position"]], entry["repeat"]
        self._done[attempt] = True
        self.summary.add(result)
        self.wall_seconds += entry["wall_seconds"]
        if result.error:
            self.errors[result.error] += 1
            return
        self.completed[attempt] = True
        verdict = {"right": bool(result.correct), "confidence": result.confidence}
        modelled = asdict(result.modelled) if result.modelled else {}
        for name, value in (verdict | asdict(result.usage) | modelled).items():
            self.values[name][attempt] = value
        self.traces.update(entry["traces"])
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
            entry["ballots"] = self._majority.prefix_votes(outcome)
        return entry

    def add(self, entry: Mapping[str, Any]) -> None:
        super().add(entry)
        if "ballots" in entry:
            self.curve.add(self._graded[entry["position"]], entry["repeat"], entry["ballots"])
