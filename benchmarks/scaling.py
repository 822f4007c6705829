"""How processor time grows with ten times the tokens or the traces, for each strategy.

No model runs, so all that is timed is ptts. The smaller job is run ten times over, in turn with the
larger, so that both sides are timed for about as long.
"""

import argparse
import gc
import logging
import resource
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from time import process_time
from typing import Any, NamedTuple
from zlib import crc32

import psutil
from harness import hardware
from varied_engine import Shape, VariedEngine

import ptts
from ptts.core.needs import needs_of
from ptts.core.problem import Problem, Question
from ptts.core.recording import RecordedTrial, Recording, Sample
from ptts.runtime.plugins import TextVerifier
from ptts.strategies import STRATEGIES

logging.disable(logging.INFO)

GROWTH, GOAL = 10, 15
LONG, FEW = 1_500, 8
"""The smaller job along the tokens: the length of a trace, and n."""
SHORT, MANY = 200, 64
"""And along the traces."""
REPLAYED = {
    *("vote", "race", "adaptive-consistency", "early-stopping-consistency", "best-of-n"),
    *("parallel-probe", "deepprune", "deepconf", "deer", "speculative-rejection", "m1-parallel"),
}
ANSWER_FORMS = {"integers": "{}", "roots": "1+\\sqrt[3]{{{}}}", "expressions": "x^2+{}x"}


@dataclass(frozen=True)
class Case:
    strategy: str
    label: str = ""
    options: Callable[[int, int], dict[str, Any]] = lambda n, length: {}
    """From n and the length of a trace."""
    short_steps: bool = False
    """Defaults scale a method's steps with the length. If these stay short, there are more."""


VARIANTS = [
    Case("dpts", "step=100", lambda n, length: {"step": 100}, short_steps=True),
    Case("beam-search", "steps of 100", lambda n, length: {"steps": length}, short_steps=True),
    Case("parallel-probe", "interval=100", lambda n, length: {"interval": 100}, short_steps=True),
    Case("deer", "at every Wait", lambda n, length: {"trials": length}, short_steps=True),
    Case("adaptive-consistency", "width=n", lambda n, length: {"width": n}),
    Case("m1-parallel", "k=n", lambda n, length: {"k": n}),
]
# Without these, the method would do little of its work on this engine, or no more for a larger n.
OPTIONS: dict[str, Callable[[int, int], dict[str, Any]]] = {
    "skeleton-of-thought": lambda n, length: {"router": "off"},
    "group-think": lambda n, length: {"budget": length},
}


class Cost(NamedTuple):
    seconds: float
    tokens: int
    """Generated or tokenised."""


Job = Callable[[], Cost]


def processor_seconds() -> float:
    """With those of the processes that compare answers."""
    workers = psutil.Process().children(recursive=True)
    return process_time() + sum(sum(worker.cpu_times()[:2]) for worker in workers)


def timed(solve: Callable[[], Sequence[ptts.Result]], tokens: Callable[[], int]) -> Cost:
    before, began = tokens(), processor_seconds()
    for result in solve():
        if result.error:
            sys.exit(f"failed: {result.error}")
    return Cost(processor_seconds() - began, tokens() - before)


def arguments(case: Case, n: int, length: int) -> dict[str, Any]:
    size = {} if case.strategy == "single" else {"n": n}
    return {"strategy": case.strategy, "options": case.options(n, length), **size}


@contextmanager
def live(case: Case, n: int, length: int, verifier: Any = None, **shape: Any) -> Iterator[Job]:
    paragraph = 100 if case.short_steps else max(length // 30, 25)
    engine = VariedEngine(Shape(length, paragraph, **shape))

    def solve() -> list[ptts.Result]:
        engine.first_answer += engine.shape.answers  # or the grader would remember them
        return solver.solve(["Q"], **arguments(case, n, length), verifier=verifier)

    with ptts.Solver(
        engine=engine, max_tokens=2 * length, length_scale=2 * length, seed=0
    ) as solver:
        yield partial(timed, solve, lambda: solver.generated_tokens + engine.format.tokenised)


@contextmanager
def replayed(case: Case, n: int) -> Iterator[Job]:
    """A recording costs nothing for each token, so what is spent on each trace shows most."""
    # Several problems to a call, or its fixed cost would hide growth. A watch is slow enough.
    every, problems = 32, 1 if case.strategy == "deepconf" else 8

    def sample(index: int) -> Sample:
        length, answer = SHORT + index * 7919 % SHORT, str(index % 2)
        values = [1 + index * 0.618 % 1] * length
        probes = [answer] * (length // every)
        return Sample(
            tokens=length,
            answer=answer,
            probes=probes,
            trials=[RecordedTrial(at, answer, 0.5) for at in range(50, length, 100)],
            reward=values[0],
            logprobs=[-values[0]] * length,
            confidences=values,
        )

    recording = Recording(samples=list(map(sample, range(n))), probe_every=every)
    problem = Problem(id="0", question=Question("Q"), recording=recording)
    with ptts.Solver(engine="replay", length_scale=4 * SHORT) as solver:
        solve = partial(solver.solve, [problem] * problems, **arguments(case, n, SHORT), seed=0)
        yield partial(timed, solve, lambda: solver.generated_tokens)


def growth(job: Callable[[int], Any], rounds: int) -> str:
    """The ratio of the quickest rounds, as others on the machine can only add time."""
    with job(1) as small, job(GROWTH) as large:
        small()
        less, more = [], []
        for _ in range(rounds):
            gc.collect()
            less.append(Cost(*map(sum, zip(*(small() for _ in range(GROWTH)), strict=True))))
            gc.collect()
            more.append(large())
    seconds, tokens = (GROWTH * b / a for a, b in zip(min(less), min(more), strict=True))
    return (
        f"{seconds:5.1f}{'!' if seconds > GOAL else ' '}({tokens:4.1f}) {min(more).seconds:5.2f} s"
    )


def measure(case: Case, rounds: int) -> None:
    jobs: list[Callable[[int], Any]] = [lambda times: live(case, FEW, LONG * times)]
    if case.strategy != "single" and not case.short_steps:
        jobs.append(lambda times: live(case, MANY * times, SHORT))
        if case.strategy in REPLAYED:
            jobs.append(lambda times: replayed(case, MANY * times))
    print(f"{case.strategy} {case.label}".ljust(30), *(growth(job, rounds) + "  " for job in jobs))


def distinct_answers(rounds: int) -> None:
    """With more rounds, since the first may start a worker."""
    for name, form in ANSWER_FORMS.items():

        def job(times: int, form: str = form) -> Any:
            return live(Case("vote"), 20 * times, 10, answers=20 * times, form=form)

        print(f"vote among 20 and 200 {name}".ljust(40), growth(job, rounds + 2))


class Reader(TextVerifier):
    """Like a reward model, it is given the whole text of every node."""

    async def read(self, ctx: ptts.Context, texts: Sequence[str]) -> list[float]:
        return [crc32(text.encode()) / 2**32 for text in texts]


def peak_megabytes(step: int | None, verifier: Any) -> float:
    case = Case("dpts", options=lambda n, length: {"step": step} if step else {})
    with live(case, 64, 15_000, verifier, spread=0) as job:
        job()
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def memory() -> None:
    runs = {
        "": (None, None),
        ", step=100": (100, None),
        ", step=100, read as text": (100, Reader()),
    }
    # A process that is forked or spawned from this one would start with this one's peak.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for label, run in runs.items():
            peak = pool.submit(peak_megabytes, *run).result()
            print(f"dpts, 15,000 tokens, n = 64{label}: {peak:.0f} MB at the peak")


def main() -> None:
    # Those for tools have no n, and no tool is called here.
    names = [name for name in STRATEGIES.paths() if not needs_of(STRATEGIES.build(name)).tools]
    names += ["answers", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="strategies, answers or memory; by default all")
    parser.add_argument("--rounds", type=int, default=1)
    args = parser.parse_args()
    if unknown := set(args.names) - set(names):
        parser.error(f"{min(unknown)} is not one of {', '.join(names)}")
    sys.stdout.reconfigure(line_buffering=True)
    print(f"No model, on {hardware()}")
    print(f"Growth in processor time (in tokens handled), ! if over {GOAL}; the larger job's time")
    axes = "10 x tokens", "10 x traces", "10 x traces, replayed"
    print(" " * 30, *(axis.ljust(22) for axis in axes))
    for name in args.names or names:
        if name == "answers":
            distinct_answers(args.rounds)
        elif name == "memory":
            memory()
        else:
            plain = Case(name, options=OPTIONS.get(name, Case.options))
            for case in plain, *(each for each in VARIANTS if each.strategy == name):
                measure(case, args.rounds)


if __name__ == "__main__":
    main()
