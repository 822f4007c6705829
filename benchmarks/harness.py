"""Times a baseline and ptts in turn, and prints the median ratio with its spread."""

import json
import os
import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any, NamedTuple

from ptts.core.errors import PttsError
from ptts.core.problem import Problem
from ptts.engines import DEMO_MODEL
from ptts.eval.hardware import processor
from ptts.files.problems import read_problems
from tests.offline import LOOPBACK_ONLY

EXAMPLES = Path(__file__).parent.parent / "examples" / "problems.jsonl"
TEMPERATURE = 0.7

os.environ.update(LOOPBACK_ONLY)


class Timing(NamedTuple):
    work: float
    """Tokens, unless the benchmark says otherwise."""
    seconds: float

    @property
    def rate(self) -> float:
        return self.work / self.seconds

    def __str__(self) -> str:
        return f"{self.work:,.0f} in {self.seconds:.1f} s"


Job = Callable[[list[str], int, int], float]
"""Solves questions with n traces of at most so many tokens each; returns the work done."""
Side = Callable[[Namespace], Mapping[str, Job]]
"""Loads a model, and names the jobs to time on it."""
Round = dict[str, Timing]


def arguments(
    *, problems: int, n: int = 16, max_tokens: int = 160, rounds: int = 3, scalable: bool = True
) -> Namespace:
    """Unless `scalable`, a baseline would take hours or all the memory at the size of a GPU's run.
    It then keeps to its number of problems, and to 2,048 tokens."""
    parser = ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--model", default=DEMO_MODEL)
    parser.add_argument("--file", type=Path, default=EXAMPLES, help="problems with answers")
    parser.add_argument("--problems", type=int, default=problems)
    parser.add_argument("-n", type=int, default=n)
    parser.add_argument("--max-tokens", type=int, default=max_tokens)
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    parser.add_argument("--child", nargs=3, help=SUPPRESS)
    args = parser.parse_args()
    if not scalable:
        args.problems, args.max_tokens = min(args.problems, problems), min(args.max_tokens, 2048)
    args.problems = len(problems_of(args))
    return args


def problems_of(args: Namespace) -> list[Problem]:
    try:
        problems = list(islice(read_problems(args.file), args.problems))
    except PttsError as error:
        sys.exit(f"Error: {error}")
    if not problems or not all(problem.answer for problem in problems):
        sys.exit(f"Error: {args.file} must hold problems that each have an answer")
    return problems


def announce(args: Namespace) -> None:
    print(f"{args.model}, {args.problems} problems x {args.n}, live on {hardware()}", flush=True)


def in_fresh_processes(args: Namespace, *sides: Side, scratch: str = "") -> list[Round]:
    """Each side has the machine to itself, and they take turns to go first."""
    if args.child:
        index, seed, args.scratch = args.child
        args.seed = int(seed)
        print(f"\nmeasured {json.dumps(timed(sides[int(index)](args).items(), args))}", flush=True)
        sys.exit()

    def one_round(turn: int) -> Round:
        order, seed = _in_turn(range(len(sides)), turn), args.seed + turn
        return {k: v for index in order for k, v in _in_child(index, seed, scratch).items()}

    return _rounds(one_round, args)


def in_this_process(args: Namespace, jobs: Mapping[str, Job]) -> list[Round]:
    """For jobs that share one loaded model."""
    return _rounds(lambda turn: timed(_in_turn(jobs.items(), turn), args), args)


def timed(jobs: Iterable[tuple[str, Job]], args: Namespace) -> Round:
    questions, timings = [problem.question.text for problem in problems_of(args)], {}
    for name, job in jobs:
        job(["A warm-up."], args.n, 4)
        began = perf_counter()
        timings[name] = Timing(job(questions, args.n, args.max_tokens), perf_counter() - began)
    return timings


def print_rate(rounds: list[Round], ours: str, baseline: str, unit: str = "tokens") -> None:
    ratios = (each[ours].rate / each[baseline].rate for each in rounds if each[baseline].work)
    print(f"{ours} / {baseline}, {unit} a second: {summary(ratios)}")


def print_speed(rounds: list[Round], ours: str, baseline: str) -> None:
    ratios = (each[baseline].seconds / each[ours].seconds for each in rounds)
    print(f"{ours} against {baseline}, times as fast: {summary(ratios)}")


def summary(values: Iterable[float]) -> str:
    if not (ratios := list(values)):
        return "undefined, as the baseline had none"
    return f"{median(ratios):.2f} (median of {len(ratios)}; {min(ratios):.2f} to {max(ratios):.2f})"


def hardware() -> str:
    try:
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).splitlines()[0]
    except (OSError, subprocess.CalledProcessError):
        return processor()


def _rounds(one_round: Callable[[int], Round], args: Namespace) -> list[Round]:
    announce(args)
    rounds = []
    for turn in range(args.rounds):
        rounds.append(one_round(turn))
        print("  " + "; ".join(f"{k}: {v}" for k, v in sorted(rounds[-1].items())), flush=True)
    return rounds


def _in_turn(items: Iterable[Any], turn: int) -> list[Any]:
    return list(items)[:: -1 if turn % 2 else 1]


def _in_child(index: int, seed: int, scratch: str) -> Round:
    command = [sys.executable, *sys.argv, "--child", str(index), str(seed), scratch]
    child = subprocess.run(command, capture_output=True, text=True)
    if child.returncode:
        sys.exit(child.stderr)
    measured = child.stdout.rpartition("\nmeasured ")[2].splitlines()[0]
    return {name: Timing(*timing) for name, timing in json.loads(measured).items()}
