"""What an evaluation found, and its form in summary.json."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from math import isclose
from typing import Any

import numpy as np

from ptts.core.result import Usage
from ptts.eval.baseline import VoteCurve
from ptts.eval.metrics import Estimate, Scores, accuracy, doublings, paired_difference
from ptts.eval.sweep import Cell, Sweep, plain_vote
from ptts.eval.timeline import Timeline
from ptts.eval.trial import Trial

SUMMARY_FORMAT = 1
COST_TOLERANCE = 0.1
"""Costs within this share of each other count as equal."""


@dataclass(frozen=True)
class VotePoint:
    n: float
    accuracy: Estimate
    generated_tokens: float
    sequential_tokens: float

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | self.accuracy.named("accuracy")


@dataclass(frozen=True)
class Comparison:
    vote: VotePoint
    difference: Estimate

    def to_dict(self) -> dict[str, Any]:
        return self.vote.to_dict() | self.difference.named("difference")


@dataclass(frozen=True)
class Speed:
    tokens_per_second: float
    median_seconds: float
    p95_seconds: float


@dataclass(frozen=True, kw_only=True)
class Row:
    strategy: str
    n: int
    is_plain_vote: bool
    accuracy: Estimate
    usage: Mapping[str, float]
    same_n: Comparison | None
    equal_cost: Comparison | None
    traces_cut_off: float | None
    """Like `traces_unanswered`, a share of the traces that finished; None if none did."""
    traces_unanswered: float | None
    speed: Speed | None
    failed: int
    timelines: Sequence[Timeline]

    @property
    def cost_is_matched(self) -> bool:
        """False where the row costs less than one trace, or more than the widest vote."""
        return self.equal_cost is not None and isclose(
            self.equal_cost.vote.generated_tokens,
            self.usage["generated_tokens"],
            rel_tol=COST_TOLERANCE,
        )

    def to_dict(self) -> dict[str, Any]:
        speed = asdict(self.speed) if self.speed else {spec.name: None for spec in fields(Speed)}
        matched = {"matched": self.cost_is_matched}
        return {
            "strategy": self.strategy,
            "n": self.n,
            **self.accuracy.named("accuracy"),
            **self.usage,
            **speed,
            "traces_cut_off": self.traces_cut_off,
            "traces_unanswered": self.traces_unanswered,
            "failed": self.failed,
            "vote_at_same_n": self.same_n and self.same_n.to_dict(),
            "vote_at_equal_cost": self.equal_cost and self.equal_cost.to_dict() | matched,
        }


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What was evaluated, and where."""

    title: str
    source: str
    live: bool
    problems: int
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Findings:
    setting: Setting
    repeats: int
    latency: str | None
    rows: Sequence[Row]
    votes: Sequence[VotePoint]
    """Plain voting at each size from 1 up."""
    pass_at_k: Mapping[int, float]
    notes: Sequence[str]
    failed: int
    succeeded: int

    @property
    def baseline_method(self) -> str:
        width = len(self.votes)
        return (
            f"Plain vote at each size k is the majority of the first k traces of one vote of "
            f"{width}. At equal cost it mixes the two sizes nearest in generated tokens. "
            f"pass@k is estimated from all {width} traces of that vote."
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": SUMMARY_FORMAT,
            "source": self.setting.source,
            "problems": self.setting.problems,
            "repeats": self.repeats,
            "latency": self.latency,
            "rows": [row.to_dict() for row in self.rows],
            "pass_at_k": {str(k): share for k, share in self.pass_at_k.items()},
            "baseline": {
                "method": self.baseline_method,
                "votes": [vote.to_dict() for vote in self.votes],
            },
            "notes": list(self.notes),
        }


def gather(
    sweep: Sweep, trials: Mapping[str, Trial], curve: VoteCurve, setting: Setting
) -> Findings:
    sizes = range(1, curve.width + 1) if curve.votes else ()
    latency = "one problem at a time" if sweep.one_at_a_time else "under load"
    remarks = [
        f"{name}: {remark} ({times:,} of {trial.summary.problems:,})"
        for name, trial in trials.items()
        for remark, times in [
            *((f"failed with {error}", times) for error, times in trial.errors.most_common(3)),
            *trial.summary.notes.most_common(3),
        ]
    ]
    failed = sum(trial.summary.failed for trial in trials.values())
    return Findings(
        setting=setting,
        repeats=sweep.repeats,
        latency=latency if setting.live else None,
        rows=[_row(cell, trials, curve, sweep.repeats, setting.live) for cell in sweep.cells],
        votes=[_from_curve(curve, n)[0] for n in sizes],
        pass_at_k={k: curve.pass_at(k) for k in doublings(curve.width) if k in sizes},
        notes=[*setting.notes, *remarks],
        failed=failed,
        succeeded=sum(trial.summary.problems for trial in trials.values()) - failed,
    )


def _row(
    cell: Cell, trials: Mapping[str, Trial], curve: VoteCurve, repeats: int, live: bool
) -> Row:
    trial = trials[cell.trial]
    usage = {spec.name: trial.mean(spec.name) for spec in fields(Usage)}

    def against(vote: VotePoint, scores: Scores) -> Comparison:
        return Comparison(vote, paired_difference(trial.scores, scores, repeats))

    same_n = equal_cost = None
    if curve.votes and not cell.is_plain_vote:
        equal_cost = against(*_from_curve(curve, curve.size_costing(usage["generated_tokens"])))
        # A live engine's sums depend on its batch, so a vote in the table is used as it ran.
        if vote := trials.get(plain_vote(cell.n).trial):
            same_n = against(*_from_trial(vote, cell.n))
        elif cell.n <= curve.width:
            same_n = against(*_from_curve(curve, cell.n))
    finished = trial.traces["finished"]
    return Row(
        strategy=cell.plan.name,
        n=cell.n,
        is_plain_vote=cell.is_plain_vote,
        accuracy=accuracy(trial.scores),
        usage=usage,
        same_n=same_n,
        equal_cost=equal_cost,
        traces_cut_off=trial.traces["cut_off"] / finished if finished else None,
        traces_unanswered=trial.traces["unanswered"] / finished if finished else None,
        speed=_speed(trial) if live and trial.latencies else None,
        failed=trial.summary.failed,
        timelines=[trial.timelines[position] for position in sorted(trial.timelines)],
    )


def _from_curve(curve: VoteCurve, n: float) -> tuple[VotePoint, Scores]:
    scores, costs = curve.scores(n), (curve.generated_tokens(n), curve.sequential_tokens(n))
    return VotePoint(n, accuracy(scores), *costs), scores


def _from_trial(vote: Trial, n: int) -> tuple[VotePoint, Scores]:
    costs = vote.mean("generated_tokens"), vote.mean("sequential_tokens")
    return VotePoint(n, accuracy(vote.scores), *costs), vote.scores


def _speed(trial: Trial) -> Speed:
    median, p95 = np.percentile(trial.latencies, [50, 95]).tolist()
    return Speed(trial.summary.usage.generated_tokens / trial.wall_seconds, median, p95)
