"""What an evaluation found, and its form in summary.json.

No figure counts an attempt that failed, and what is compared is compared on the same attempts.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import reduce
from math import isclose
from operator import and_
from typing import Any

from ptts.core.result import Usage
from ptts.eval.baseline import VoteCurve
from ptts.eval.metrics import Attempts, Estimate, Scores, accuracy, doublings, paired_difference
from ptts.eval.sweep import Cell, Sweep, plain_vote
from ptts.eval.timeline import Timeline
from ptts.eval.trial import Trial

SUMMARY_FORMAT = 1
COST_TOLERANCE = 0.1
"""Costs within this share of each other count as equal."""

_COSTS = ("generated_tokens", "sequential_tokens")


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
    """Of a row and a vote, on the attempts that both completed."""

    vote: VotePoint
    difference: Estimate
    cost_is_matched: bool
    """False where the row costs less than one trace, or more than the widest vote."""
    attempts: int
    left_out: int

    def to_dict(self) -> dict[str, Any]:
        counts = {"attempts": self.attempts, "left_out": self.left_out}
        return self.vote.to_dict() | self.difference.named("difference") | counts


@dataclass(frozen=True)
class Point:
    n: int
    accuracy: float
    costs: Mapping[str, float]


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
    accuracy: Estimate | None
    """Like `usage`, over the attempts that it completed."""
    usage: Mapping[str, float | None]
    common: Point | None
    """On the attempts that all rows completed."""
    same_n: Comparison | None
    equal_cost: Comparison | None
    traces_cut_off: float | None
    """Like `traces_unanswered`, a share of the traces that finished; None if none did."""
    traces_unanswered: float | None
    speed: Speed | None
    failed: int
    timelines: Sequence[Timeline]

    def to_dict(self) -> dict[str, Any]:
        speed = asdict(self.speed) if self.speed else {spec.name: None for spec in fields(Speed)}
        unknown = dict.fromkeys(["accuracy", "accuracy_low", "accuracy_high"])
        equal = self.equal_cost
        return {
            "strategy": self.strategy,
            "n": self.n,
            **(self.accuracy.named("accuracy") if self.accuracy else unknown),
            "accuracy_in_common": self.common and self.common.accuracy,
            **self.usage,
            **speed,
            "traces_cut_off": self.traces_cut_off,
            "traces_unanswered": self.traces_unanswered,
            "failed": self.failed,
            "vote_at_same_n": self.same_n and self.same_n.to_dict(),
            "vote_at_equal_cost": equal and equal.to_dict() | {"matched": equal.cost_is_matched},
        }


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What was evaluated, and where."""

    title: str
    source: str
    live: bool
    problems: int
    shares_cache: bool = False
    """Whether the rows ran on a server, whose prefix cache cannot be emptied between them."""
    notes: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Findings:
    setting: Setting
    repeats: int
    latency: str | None
    rows: Sequence[Row]
    votes: Sequence[VotePoint]
    """Plain voting at each size from 1 up."""
    common_votes: Sequence[Point]
    """The same, on the attempts that all rows completed."""
    attempts_in_common: int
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
            "failed": self.failed,
            "attempts_in_common": self.attempts_in_common,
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
    sizes = range(1, curve.width + 1) if curve.completed.any() else ()
    # A row that never succeeded must not take the others' figures with it.
    shown = [curve.completed, *(trials[cell.trial].completed for cell in sweep.cells)]
    common = reduce(and_, [each for each in shown if each.any()] or shown)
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
        rows=[_row(cell, trials, curve, common, setting.live) for cell in sweep.cells],
        votes=[_from_curve(curve, n, curve.completed)[0] for n in sizes],
        common_votes=[_vote_point(curve, n, common) for n in sizes if common.any()],
        attempts_in_common=int(common.sum()),
        pass_at_k={k: curve.pass_at(k) for k in doublings(curve.width) if k in sizes},
        notes=[*setting.notes, *remarks],
        failed=failed,
        succeeded=sum(trial.summary.problems for trial in trials.values()) - failed,
    )


def _row(
    cell: Cell, trials: Mapping[str, Trial], curve: VoteCurve, common: Attempts, live: bool
) -> Row:
    trial = trials[cell.trial]
    own, finished = trial.completed, trial.traces["finished"]
    ran = own.any()
    same_n = equal_cost = None
    if not cell.is_plain_vote:
        if (both := own & curve.completed).any():
            size = curve.size_costing(trial.mean("generated_tokens", both), both)
            equal_cost = _against(trial, *_from_curve(curve, size, both), both)
            if cell.n <= curve.width:
                same_n = _against(trial, *_from_curve(curve, cell.n, both), both)
        # A live engine's sums depend on its batch, so a vote in the table is used as it ran.
        if (vote := trials.get(plain_vote(cell.n).trial)) and (both := own & vote.completed).any():
            same_n = _against(trial, *_from_trial(vote, cell.n, both), both)
    return Row(
        strategy=cell.plan.name,
        n=cell.n,
        is_plain_vote=cell.is_plain_vote,
        accuracy=accuracy(trial.scores(own)) if ran else None,
        usage={spec.name: trial.mean(spec.name, own) if ran else None for spec in fields(Usage)},
        common=_point(trial, cell.n, common, live) if ran and common.any() else None,
        same_n=same_n,
        equal_cost=equal_cost,
        traces_cut_off=trial.traces["cut_off"] / finished if finished else None,
        traces_unanswered=trial.traces["unanswered"] / finished if finished else None,
        speed=_speed(trial) if live and ran else None,
        failed=trial.summary.failed,
        timelines=[trial.timelines[position] for position in sorted(trial.timelines)],
    )


def _against(trial: Trial, vote: VotePoint, scores: Scores, both: Attempts) -> Comparison:
    cost = trial.mean("generated_tokens", both)
    return Comparison(
        vote,
        paired_difference(trial.scores(both), scores),
        cost_is_matched=isclose(vote.generated_tokens, cost, rel_tol=COST_TOLERANCE),
        attempts=int(both.sum()),
        left_out=int((~both).sum()),
    )


def _from_curve(curve: VoteCurve, n: float, among: Attempts) -> tuple[VotePoint, Scores]:
    scores = curve.scores(n, among)
    return VotePoint(n, accuracy(scores), *(curve.mean(n, cost, among) for cost in _COSTS)), scores


def _from_trial(vote: Trial, n: int, among: Attempts) -> tuple[VotePoint, Scores]:
    scores = vote.scores(among)
    return VotePoint(n, accuracy(scores), *(vote.mean(cost, among) for cost in _COSTS)), scores


def _vote_point(curve: VoteCurve, n: int, among: Attempts) -> Point:
    costs = {cost: curve.mean(n, cost, among) for cost in _COSTS}
    return Point(n, float(curve.scores(n, among).mean()), costs)


def _point(trial: Trial, n: int, among: Attempts, live: bool) -> Point:
    costs = {cost: trial.mean(cost, among) for cost in _COSTS}
    seconds = {"median_seconds": trial.latency(50, among)} if live else {}
    return Point(n, float(trial.scores(among).mean()), costs | seconds)


def _speed(trial: Trial) -> Speed:
    median, p95 = (trial.latency(percentile, trial.completed) for percentile in (50, 95))
    return Speed(trial.summary.usage.generated_tokens / trial.wall_seconds, median, p95)
