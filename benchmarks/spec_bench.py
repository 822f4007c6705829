"""Spec-Bench at batch 1: tokens a pass, and the speed-up over plain decoding, for each subtask.

It also runs the best-of-N and multi-round settings of "Scaling Up, Speeding Up" (arXiv 2509.04474).
"""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from harness import hardware

import ptts
from ptts.core.problem import Question
from ptts.core.result import Usage
from ptts.core.sampling import NEUTRAL
from ptts.engines.selection import model_for_device

MT_BENCH = {
    "writing",
    "roleplay",
    "reasoning",
    "math",
    "coding",
    "extraction",
    "stem",
    "humanities",
}
TEMPERATURES = {"spec-bench": 0.0, "best-of-n": 0.6, "multi-round": 0.0}
SAMPLES = 4
SPEC_BENCH_TOKENS = 1024
AGAIN = (
    "{}\n\nAn earlier attempt gave this answer:\n\n{}\n\nCheck it, and answer the question again."
)


class Row(NamedTuple):
    id: int
    subtask: str
    turns: list[str]


class Measured(NamedTuple):
    usage: Usage
    text: str


@dataclass(frozen=True)
class InTurn(ptts.Strategy):
    """All that one row asks for in one setting, a request at a time."""

    setting: str
    turns: Sequence[str]

    async def solve(self, ctx: ptts.Context) -> ptts.Choice:
        texts, chat, first = [], [], self.turns[0]

        async def reply(question: Question) -> str:
            [trace] = await ctx.wait(ctx.start(prompt=question))
            texts.append(trace.text)
            return trace.reply

        if self.setting == "best-of-n":
            for _ in range(SAMPLES):
                await reply(Question(first))
        elif self.setting == "multi-round":
            answer = await reply(Question(first))
            await reply(Question(AGAIN.format(first, answer) if answer else first))
        else:
            for turn in self.turns:
                said = await reply(Question(turn, tuple(chat)))
                chat += [{"role": "user", "content": turn}, {"role": "assistant", "content": said}]
        return ptts.Choice(None, "\n".join(texts))


def read_rows(path: Path, most: int | None) -> list[Row]:
    """With `most`, so many of each subtask, evenly spaced: MT-Bench is sorted by category."""
    subtasks = defaultdict(list)
    try:
        lines = path.read_text(encoding="utf-8").split("\n")
    except (OSError, ValueError) as error:
        sys.exit(f"Error: cannot read {path}: {error}")
    for number, line in enumerate(lines, 1):
        match _parsed(line):
            case {"question_id": id_, "category": str(category), "turns": [str(), *_] as turns}:
                subtask = "mt_bench" if category in MT_BENCH else category
                subtasks[subtask].append(Row(id_, subtask, turns))
            case _ if line.strip():
                sys.exit(f"Error: {path}, line {number}: expected question_id, category and turns")
    if not subtasks:
        sys.exit(f"Error: {path} has no rows")
    return [row for rows in subtasks.values() for row in _spaced(rows, most)]


def _parsed(line: str) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _spaced(rows: list[Row], most: int | None) -> list[Row]:
    count = min(most or len(rows), len(rows))
    return [rows[at * len(rows) // count] for at in range(count)]


def cases(rows: list[Row], args: Namespace) -> list[tuple[str, Row]]:
    """Of Spec-Bench's subtasks, only maths suits the test-time settings."""
    reasoning = [row for row in rows if row.subtask == "math_reasoning"] or rows
    reasoning = _spaced(reasoning, args.test_time_rows)
    return [(s, row) for s in args.settings for row in (rows if s == "spec-bench" else reasoning)]


def measure(speculate: str | None, work: list[tuple[str, Row]], args: Namespace) -> list[Measured]:
    def run(setting: str, turns: Sequence[str], max_tokens: int | None) -> Measured:
        temperature = TEMPERATURES[setting] if args.temperature is None else args.temperature
        sampling = NEUTRAL | {"temperature": temperature, "max_tokens": max_tokens}
        [result] = solver.solve(turns[:1], InTurn(setting, turns), **sampling)
        if result.error:
            sys.exit(f"Error: {result.error}")
        return Measured(result.usage, result.text)

    limits = dict.fromkeys(args.settings, args.max_tokens)
    limits["spec-bench"] = args.max_tokens or SPEC_BENCH_TOKENS
    try:
        with ptts.Solver(args.model, engine="vllm", speculate=speculate, seed=args.seed) as solver:
            for setting in args.settings:  # a drafter's kernels are compiled at their first use
                run(setting, ["Go on: a b c a b c a b c"], 4)
            return [run(setting, row.turns, limits[setting]) for setting, row in work]
    except ptts.PttsError as error:
        sys.exit(f"Error: {error}")


def tokens_a_pass(bills: Sequence[Usage]) -> float:
    """Over every pass. vLLM's own ratio leaves out those that had no draft."""
    tokens = sum(bill.generated_tokens for bill in bills)
    return tokens / (tokens - sum(bill.accepted_tokens for bill in bills))


def speed(bills: Sequence[Usage]) -> float:
    """The mean of each row's tokens a second, as Spec-Bench takes it."""
    return mean(bill.generated_tokens / bill.seconds for bill in bills)


def report(work: list[tuple[str, Row]], plain: list[Measured], ours: list[Measured]) -> None:
    groups = defaultdict(lambda: defaultdict(list))
    for (setting, row), *pair in zip(work, plain, ours, strict=True):
        groups[setting][row.subtask].append(pair)
    print("| Setting | Subtask | Rows | Tokens | Tokens a pass | Plain, tokens a second |", end="")
    print(" Speed-up | Same text |\n" + "|---" * 8 + "|")
    for setting, subtasks in groups.items():
        if len(subtasks) > 1:
            subtasks["overall"] = [pair for pairs in subtasks.values() for pair in pairs]
        for subtask, pairs in subtasks.items():
            base, bills = ([each.usage for each in side] for side in zip(*pairs, strict=True))
            cells = [setting, subtask, len(pairs)]
            cells += [f"{sum(bill.generated_tokens for bill in bills):,}"]
            cells += [f"{tokens_a_pass(bills):.2f}", f"{speed(base):.1f}"]
            cells += [f"{speed(bills) / speed(base):.2f}", sum(a.text == b.text for a, b in pairs)]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", type=Path, help="Spec-Bench's question.jsonl, or another of its shape")
    add("--model")
    add("--speculate", nargs="+", default=["auto"], metavar="METHOD")
    add("--settings", nargs="+", choices=TEMPERATURES, default=list(TEMPERATURES))
    add("--rows", type=int, help="of each subtask (default: all)")
    add("--test-time-rows", type=int, help="of those, for best-of-n and multi-round (default: all)")
    add("--max-tokens", type=int, help="default: 1,024 for spec-bench, and else the model's limit")
    add("--temperature", type=float, help="default: 0.6 for best-of-n, and else 0")
    add("--seed", type=int, default=0)
    args = parser.parse_args()
    if any(count is not None and count < 1 for count in (args.rows, args.test_time_rows)):
        parser.error("a number of rows must be at least 1")
    return args


def main() -> None:
    args = arguments()
    work = cases(read_rows(args.file, args.rows), args)
    args.model = args.model or model_for_device()
    print(f"{args.model}, live on {hardware()}")
    for setting in args.settings:
        print(f"{setting}, rows:", *(row.id for each, row in work if each == setting), flush=True)
    # A process for each engine, so that each has the whole device.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        plain = pool.submit(measure, None, work, args).result()
        for method in args.speculate:
            print(f"\n--speculate {method}\n")
            report(work, plain, pool.submit(measure, method, work, args).result())


if __name__ == "__main__":
    main()
