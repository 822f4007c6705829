"""The ptts side of the live benchmarks: a strategy, with no instruction added."""

from argparse import Namespace
from typing import Any

from harness import TEMPERATURE, Job, Side

import ptts
from ptts.core.sampling import NEUTRAL


def solver_of(args: Namespace, engine: str = "vllm", **settings: Any) -> ptts.Solver:
    settings |= NEUTRAL | {"seed": args.seed, "temperature": TEMPERATURE}
    return ptts.Solver(args.model, engine=engine, instruction="", **settings)


def job_of(solver: ptts.Solver, strategy: Any, *, one_at_a_time: bool = False) -> Job:
    def job(questions: list[str], n: int, max_tokens: int) -> int:
        calls = [[question] for question in questions] if one_at_a_time else [questions]
        results = [r for c in calls for r in solver.solve(c, strategy, n=n, max_tokens=max_tokens)]
        if errors := [result.error for result in results if result.error]:
            raise SystemExit(errors[0])
        return sum(result.usage.generated_tokens for result in results)

    return job


def solving(strategy: str, engine: str = "vllm") -> Side:
    return lambda args: {strategy: job_of(solver_of(args, engine), strategy)}
