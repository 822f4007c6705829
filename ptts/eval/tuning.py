"""The cheapest setting that stays close to a full vote, found by replay and cross-validated."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from math import ceil, sqrt
from random import Random
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ptts.core.errors import UsageError
from ptts.core.limits import MOST_ATTEMPTS, check_limit
from ptts.core.problem import Problem
from ptts.core.recording import Recording
from ptts.core.result import Result
from ptts.eval.metrics import Estimate, Scores, doublings, paired_difference
from ptts.files.problems import read_problems
from ptts.runtime.context import PAPER_SCALE
from ptts.scheduler.dispatcher import Job
from ptts.solver.plan import Plan, make_plan
from ptts.solver.runner import Runner

Cost = Literal["generated", "sequential", "gpu"]

FOLDS = 5
_WIDEST = 64
# Replays of each setting, shared out among the problems. Those on a modelled GPU are slower.
_REPLAYS = 600
_MODELLED_REPLAYS = 120
_FOLLOW_THE_SCALE = ("parallel-probe", "deepprune", "deepconf")


@dataclass(frozen=True)
class Setting:
    strategy: str
    n: int
    options: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        options = "".join(f" --set {key}={value}" for key, value in self.options.items())
        return f"--strategy {self.strategy} -n {self.n}{options}"

    @property
    def plan(self) -> Plan:
        return make_plan(self.strategy, n=self.n, options=self.options, engine="replay")


@dataclass(frozen=True)
class Means:
    """For each problem, over its repeats."""

    right: NDArray[np.float64]
    generated: NDArray[np.float64]
    sequential: NDArray[np.float64]
    gpu: NDArray[np.float64]
    """Modelled seconds, or zeros without a card."""


@dataclass(frozen=True)
class Tuning:
    chosen: Setting
    flags: str
    tried: Sequence[tuple[Setting, Means]]
    """The baseline first."""
    held_out: Means
    """Each problem under the setting that was chosen without it."""
    difference: Estimate
    """The accuracy of `held_out`, less the baseline's."""
    repeats: int
    skipped: Mapping[str, str]
    """Why a strategy could not be replayed."""


def read_recordings(sources: Sequence[str]) -> list[Problem]:
    """The problems that have a reference."""
    graded = []
    for source in sources:
        problems = list(read_problems(source))
        if bare := next((problem for problem in problems if not problem.recording), None):
            raise UsageError(f"{source}: problem {bare.id} has no samples: see `ptts record`")
        if not any(problem.has_reference for problem in problems):
            raise UsageError(f"{source}: no problem has a reference, so none can be tuned on")
        graded += [problem for problem in problems if problem.has_reference]
    return graded


def replays(
    runner: Runner, plan: Plan, problems: Sequence[Problem], repeats: int, seed: int = 0
) -> Iterator[tuple[int, Result]]:
    """Each result with its problem's position. Under one seed all plans draw the same samples."""
    jobs = (Job(at, problem, r) for at, problem in enumerate(problems) for r in range(repeats))
    for outcome in runner.stream(plan, jobs, seed=seed):
        if outcome.result.error:
            raise UsageError(f"problem {outcome.result.id}: {outcome.result.error}")
        yield outcome.job.position, outcome.result


def measure(
    runner: Runner, plan: Plan, problems: Sequence[Problem], repeats: int, seed: int = 0
) -> Means:
    totals = np.zeros((len(problems), len(fields(Means))))
    for position, result in replays(runner, plan, problems, repeats, seed):
        tokens = result.usage.generated_tokens, result.usage.sequential_tokens
        seconds = result.modelled.gpu_seconds if result.modelled else 0.0
        totals[position] += bool(result.correct), *tokens, seconds
    return Means(*totals.T / repeats)


def candidates(n: int) -> list[Setting]:
    """What is tried against a vote of n. Those that a recording cannot serve drop out later."""
    some, few = max(n // 4, min(n, 4)), max(n // 16, min(n, 2))
    settings = [Setting("vote", size) for size in reversed(doublings(n))]
    for most in dict.fromkeys([n, some]):
        settings += [
            Setting("race", most, {"pace": pace, "care": care})
            for pace in ("fast", "thrifty")
            for care in (0.5, 1, 2)
        ]
        settings += [Setting("parallel-probe", most), Setting("deepprune", most)]
    settings += [
        Setting("adaptive-consistency", n, {"threshold": threshold, "width": width})
        for threshold in (0.8, 0.9, 0.95)
        for width in dict.fromkeys([1, few, some])
    ]
    settings += [Setting("early-stopping-consistency", n, {"window": w}) for w in (3, 5) if w < n]
    return settings + [Setting("deepconf", n, {"keep": keep}) for keep in (10, 90)]


def cheapest(
    tried: Sequence[Means], among: NDArray[np.bool_], max_drop: float, cost: Cost = "generated"
) -> int:
    """The index of the cheapest whose drop from the first, on these problems, is within
    `max_drop` by a standard error. Without that margin, luck would pick the winner."""

    def is_close(means: Means) -> bool:
        drops = (tried[0].right - means.right)[among]
        return bool(drops.mean() + drops.std() / sqrt(len(drops)) <= max_drop + 1e-12)

    close = [index for index, means in enumerate(tried) if is_close(means)]
    return min(close, key=lambda index: getattr(tried[index], cost)[among].mean())


def cross_validated(
    tried: Sequence[Means], folds: NDArray[np.int_], max_drop: float, cost: Cost = "generated"
) -> Means:
    picks = {fold: tried[cheapest(tried, folds != fold, max_drop, cost)] for fold in set(folds)}
    rows = [[each[at] for each in vars(picks[fold]).values()] for at, fold in enumerate(folds)]
    return Means(*np.array(rows).T)


def tune(
    problems: Sequence[Problem],
    *,
    max_drop: float,
    cost: Cost = "generated",
    n: int | None = None,
    repeats: int | None = None,
    length_scale: int | None = None,
    gpu: str | None = None,
    model: str | None = None,
    seed: int = 0,
    watched: Callable[[Sequence[Setting]], Iterable[Setting]] = iter,
) -> Tuning:
    """`max_drop` is a share, and not in points. `watched` may show the progress."""
    folds = _folds(problems, seed)
    recordings = [problem.recording for problem in problems if problem.recording]
    settings = candidates(n or min(_WIDEST, *(len(each.samples) for each in recordings)))
    repeats = repeats or ceil((_MODELLED_REPLAYS if gpu else _REPLAYS) / len(problems))
    check_limit(MOST_ATTEMPTS, "problems times repeats", len(problems) * repeats)
    tried: list[tuple[Setting, Means]] = []
    skipped: dict[str, str] = {}
    with Runner(
        engine="replay", gpu=gpu, model=model, length_scale=length_scale, seed=seed
    ) as runner:
        for setting in watched(settings):
            try:
                tried.append((setting, measure(runner, setting.plan, problems, repeats, seed)))
            except UsageError as error:
                if not tried:
                    raise
                skipped[setting.strategy] = str(error)

    means = [each for _, each in tried]
    chosen, _ = tried[cheapest(means, np.ones(len(problems), bool), max_drop, cost)]
    held_out = cross_validated(means, folds, max_drop, cost)
    difference = paired_difference(*(_by_question(problems, m.right) for m in (held_out, means[0])))
    flags = _flags(chosen, recordings, length_scale)
    return Tuning(chosen, flags, tried, held_out, difference, repeats, skipped)


def _by_question(problems: Sequence[Problem], right: Scores) -> Scores:
    """A question that is in several recordings is one piece of evidence, as its repeats are."""
    index: dict[str, int] = {}
    questions = [index.setdefault(problem.question.text, len(index)) for problem in problems]
    return np.bincount(questions, right) / np.bincount(questions)


def _folds(problems: Sequence[Problem], seed: int) -> NDArray[np.int_]:
    """A question that is in several recordings is held out of them all at once."""
    questions = sorted({problem.question.text for problem in problems})
    if len(questions) < FOLDS:
        raise UsageError(
            f"tuning needs {FOLDS} different problems with a reference, not {len(questions)}"
        )
    Random(seed).shuffle(questions)
    fold_of = {question: index % FOLDS for index, question in enumerate(questions)}
    return np.array([fold_of[problem.question.text] for problem in problems])


def _flags(setting: Setting, recordings: Sequence[Recording], length_scale: int | None) -> str:
    """With the scale that it was tuned at, since a live run would otherwise take its own."""
    scales = {length_scale or each.length_scale or PAPER_SCALE for each in recordings}
    if setting.strategy in _FOLLOW_THE_SCALE and len(scales) == 1:
        return f"{setting} --length-scale {scales.pop()}"
    return str(setting)
