"""The ptts side of the live benchmarks: a strategy, with no instruction added."""

from argparse import Namespace

from harness import TEMPERATURE, Job

import ptts


def solving(strategy: str, engine: str, args: Namespace) -> Job:
    untruncated = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
    solver = ptts.Solver(args.model, engine=engine, seed=args.seed, instruction="", **untruncated)

    def job(questions: list[str], n: int, max_tokens: int) -> int:
        results = solver.solve(
            questions, strategy, n=n, max_tokens=max_tokens, temperature=TEMPERATURE
        )
        if errors := [result.error for result in results if result.error]:
            raise SystemExit(errors[0])
        return sum(result.usage.generated_tokens for result in results)

    return job
