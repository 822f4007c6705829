"""From the attempts on one file to its findings.

No figure counts an attempt that failed, and what is compared is compared on the same attempts.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from functools import reduce
from math import isclose
from operator import and_

import numpy as np

from ptts.core.result import Usage
from ptts.eval.baseline import FIGURES, VoteCurve
from ptts.eval.findings import COSTS, Comparison, Findings, Point, Row, RunDescription
from ptts.eval.metrics import (
    Attempts,
    Measurements,
    accuracy,
    calibration_error,
    doublings,
    paired_difference,
)
from ptts.eval.sweep import Cell, Sweep, plain_vote
from ptts.eval.trial import Trial

COST_TOLERANCE = 0.1
"""Costs within this share of each other count as equal."""


def gather(
    sweep: Sweep,
    trials: Mapping[str, Trial],
    curve: VoteCurve,
    description: RunDescription,
    groups: Sequence[str],
) -> Findings:
    """`groups` holds each problem's value of the field `sweep.by`."""
    sizes = range(1, curve.width + 1) if curve.completed.any() else ()
    # A row that never succeeded must not take the others' figures with it.
    shown = [curve.completed, *(trials[cell.trial].completed for cell in sweep.cells)]
    common = reduce(and_, [each for each in shown if each.any()] or shown)
    latency = "one problem at a time" if sweep.one_at_a_time else "under load"
    failed = sum(trial.summary.failed for trial in trials.values())
    return Findings(
        description=description,
        repeats=sweep.repeats,
        latency=latency if description.live or description.gpu else None,
        by=sweep.by,
        rows=[_row(cell, trials, curve, common, description, groups) for cell in sweep.cells],
        votes=[_point(curve.vote(n), n, curve.completed) for n in sizes],
        common_votes=[_point(curve.vote(n), n, common) for n in sizes if common.any()],
        baseline_method=_method(curve),
        attempts_in_common=int(common.sum()),
        pass_at_k={k: curve.pass_at(k) for k in doublings(curve.width) if k in sizes},
        notes=[*description.notes, *_remarks(trials, sweep.keep_traces and description.live)],
        failed=failed,
        succeeded=sum(trial.summary.problems for trial in trials.values()) - failed,
    )


def _method(curve: VoteCurve) -> str:
    older = f" An earlier ptts made {curve.unaveraged:,} attempts, which give their first k."
    return (
        f"Plain vote at each size k is averaged over all subsets of k of one vote of {curve.width}."
        f"{older if curve.unaveraged else ''} At equal cost it mixes the two sizes nearest in "
        "generated tokens. pass@k is estimated from the same traces."
    )


def _remarks(trials: Mapping[str, Trial], wants_traces: bool) -> Iterator[str]:
    for trial in trials.values():
        bare = int((trial.completed & (trial.kept_characters == 0)).sum()) * wants_traces
        for remark, times in [
            *((f"failed with {error}", times) for error, times in trial.errors.most_common(3)),
            *trial.summary.notes.most_common(3),
            *[("was sampled without --keep-traces", bare)] * bool(bare),
        ]:
            yield f"{trial.cell.title}: {remark} ({times:,} of {trial.summary.problems:,})"


def _row(
    cell: Cell,
    trials: Mapping[str, Trial],
    curve: VoteCurve,
    common: Attempts,
    run: RunDescription,
    groups: Sequence[str],
) -> Row:
    trial = trials[cell.trial]
    ran = trial.completed.any()
    measured: Measurements = trial
    same_n = equal_cost = None
    if cell.is_plain_vote:
        averaged, own = curve.vote(cell.n).values, trial.values
        # One reply is its own winner, however long it is.
        is_exact = curve.counted if cell.n > 1 else curve.completed
        better = {name: np.where(is_exact, averaged[name], own[name]) for name in FIGURES}
        measured = Measurements(trial.completed, {**own, **better})
    else:
        if (both := trial.completed & curve.completed).any():
            size = curve.size_costing(trial.mean("generated_tokens", both), both)
            equal_cost = _against(trial, curve.vote(size), size)
        if cell.n <= curve.width:
            same_n = _against(trial, curve.first(cell.n), cell.n)
        # A live engine's sums depend on its batch, so a vote in the table is used as it ran.
        if vote := trials.get(plain_vote(cell.n).trial):
            same_n = _against(trial, vote, cell.n) or same_n
    point = None
    if ran and common.any():
        timed = run.live and trial.is_timed
        seconds = {"median_seconds": trial.latency(50, common)} if timed else {}
        seconds |= {"gpu_seconds": trial.mean("gpu_seconds", common)} if run.gpu else {}
        point = _point(measured, cell.n, common, **seconds)
    return Row(
        strategy=cell.plan.name,
        label=cell.label,
        options=cell.options,
        n=cell.n,
        token_budget=cell.token_budget,
        is_plain_vote=cell.is_plain_vote,
        accuracy=accuracy(measured.scores(trial.completed)) if ran else None,
        figures=_figures(trial, measured, run.live) | _modelled_figures(trial, bool(run.gpu)),
        common=point,
        same_n=same_n,
        equal_cost=equal_cost,
        failed=trial.summary.failed,
        undecided=trial.summary.undecided,
        groups=dict(_split(measured, groups)),
        timelines=[trial.timelines[position] for position in sorted(trial.timelines)],
    )


def _split(measured: Measurements, groups: Sequence[str]) -> Iterator[tuple[str, Point]]:
    def natural(text: str) -> list[tuple[int, str]]:
        return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", text)]

    values = np.array(groups, object)[:, None]
    for value in sorted(set(groups), key=natural):
        if (among := measured.completed & (values == value)).any():
            yield value, _point(measured, int(among.any(axis=1).sum()), among)


def _figures(trial: Trial, measured: Measurements, live: bool) -> dict[str, float | None]:
    own, finished = trial.completed, trial.traces["finished"]
    timed, tokens = live and trial.is_timed and own.any(), trial.summary.usage.generated_tokens
    confidences, right = (trial.values[name][own] for name in ("confidence", "right"))
    return {
        "confidence": float(confidences.mean()) if own.any() else None,
        "calibration_error": calibration_error(confidences, right) if own.any() else None,
        **{
            spec.name: measured.mean(spec.name, own) if own.any() else None
            for spec in fields(Usage)
        },
        "tokens_per_second": tokens / trial.wall_seconds if timed else None,
        "median_seconds": trial.latency(50, own) if timed else None,
        "p95_seconds": trial.latency(95, own) if timed else None,
        "traces_cut_off": trial.traces["cut_off"] / finished if finished else None,
        "traces_unanswered": trial.traces["unanswered"] / finished if finished else None,
    }


def _modelled_figures(trial: Trial, is_modelled: bool) -> dict[str, float | None]:
    own = trial.completed
    known = is_modelled and own.any()
    return {
        "gpu_seconds": trial.mean("gpu_seconds", own) if known else None,
        "gpu_median_wait": trial.latency(50, own, "wait_seconds") if known else None,
        "gpu_p95_wait": trial.latency(95, own, "wait_seconds") if known else None,
        "gpu_cache_full": trial.summary.cache_full if known else None,
    }


def _against(trial: Trial, vote: Measurements, n: float) -> Comparison | None:
    if not (both := trial.completed & vote.completed).any():
        return None
    costs = (each.mean("generated_tokens", both) for each in (vote, trial))
    return Comparison(
        _point(vote, n, both),
        paired_difference(trial.scores(both), vote.scores(both)),
        cost_is_matched=isclose(*costs, rel_tol=COST_TOLERANCE),
        attempts=int(both.sum()),
        left_out=int((~both).sum()),
    )


def _point(measured: Measurements, n: float, among: Attempts, **more_costs: float) -> Point:
    costs = {cost: measured.mean(cost, among) for cost in COSTS}
    return Point(n, accuracy(measured.scores(among)), costs | more_costs)
