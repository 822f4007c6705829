"""One cell on one file, over all problems and repeats."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np

from ptts.core.result import Modelled, Result, Usage
from ptts.eval.baseline import RunningMajority, VoteCurve
from ptts.eval.metrics import Attempts, Measurements
from ptts.eval.summary import Summary
from ptts.eval.sweep import Cell
from ptts.eval.timeline import Timeline, timeline
from ptts.files.secrets import storable
from ptts.scheduler.dispatcher import Outcome

_MARKUP = 300


class Trial(Measurements):
    """It keeps a few numbers for each attempt, read from entries: the lines of a journal.

    An attempt that failed says nothing of the strategy, so it is counted and has no figures.
    """

    def __init__(self, cell: Cell, graded: Mapping[int, int], repeats: int) -> None:
        """`graded` numbers the problems that take part, by their position in the file."""
        self.cell, self.plan = cell, cell.plan
        self.summary = Summary()
        self.traces: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.wall_seconds = 0.0
        self.is_timed = True
        """False once an attempt was made in two runs."""
        self.timelines: dict[int, Timeline] = {}
        self._graded, shape = graded, (len(graded), repeats)
        self._done = np.zeros(shape, bool)
        self.kept_characters = np.zeros(shape, int)
        """About what an attempt's kept traces take on a page, and 0 if it has none."""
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

    def lacks(self, position: int, repeat: int) -> bool:
        return repeat < self._done.shape[1] and not self._done[self._graded[position], repeat]

    def entry(self, outcome: Outcome, *, drawn: bool, live: bool) -> dict[str, Any]:
        """All that is kept of an outcome."""
        finished = [trace for trace in outcome.traces if trace.finished and not trace.lost]
        result = storable(outcome.result)
        entry = {
            "position": outcome.job.position,
            "repeat": outcome.job.repeat,
            "result": (replace(result, text="") if result.traces is None else result).to_dict(),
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
        result = Result.from_dict({**entry["result"], "traces": ()})
        attempt = self._graded[entry["position"]], entry["repeat"]
        self._done[attempt] = True
        self.summary.add(result)
        self.wall_seconds += entry["wall_seconds"]
        if result.error:
            self.errors[result.error] += 1
            return
        self.completed[attempt] = True
        kept = entry["result"].get("traces", ())
        self.kept_characters[attempt] = sum(len(each["text"]) + _MARKUP for each in kept)
        self.is_timed &= "widened_from" not in entry
        verdict = {"right": bool(result.correct), "confidence": result.confidence}
        modelled = asdict(result.modelled) if result.modelled else {}
        for name, value in (verdict | asdict(result.usage) | modelled).items():
            self.values[name][attempt] = value
        self.traces.update(entry["traces"])
        if "timeline" in entry:
            self.timelines[entry["position"]] = entry["timeline"]


class Baseline(Trial):
    """A plain vote that also gives every smaller vote."""

    def __init__(self, cell: Cell, graded: Mapping[int, int], repeats: int) -> None:
        super().__init__(cell, graded, repeats)
        self._majority = RunningMajority()
        self.plan = replace(cell.plan, aggregator=self._majority)
        self.curve = VoteCurve(cell.n, len(graded), repeats)

    def entry(self, outcome: Outcome, *, drawn: bool, live: bool) -> dict[str, Any]:
        entry = super().entry(outcome, drawn=drawn, live=live)
        if not outcome.result.error:
            entry["ballots"] = self._majority.ballots(outcome, with_answers=live)
        return entry

    def add(self, entry: Mapping[str, Any]) -> None:
        super().add(entry)
        if "ballots" in entry:
            self.curve.add(self._graded[entry["position"]], entry["repeat"], entry["ballots"])
