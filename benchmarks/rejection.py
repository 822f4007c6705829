"""Speculative rejection against best-of-n: its tokens, and the reward and accuracy of its choice.

The reward is that of the default verifier, the mean log-probability of a reply.
"""

from statistics import fmean

from harness import announce, arguments, problems_of
from solving import solver_of

from ptts.scheduler.dispatcher import Job
from ptts.solver.plan import make_plan


def main() -> None:
    announce(args := arguments(problems=12, max_tokens=256))
    jobs = [Job(*each) for each in enumerate(problems_of(args))]
    tokens = []
    with solver_of(args, max_tokens=args.max_tokens) as solver:
        for name in ("best-of-n", "speculative-rejection"):
            outcomes = list(solver._runner.stream(make_plan(name, n=args.n), jobs, seed=args.seed))
            tokens.append(sum(each.result.usage.generated_tokens for each in outcomes))
            reward = fmean(each.choice.trace.mean("logprobs") for each in outcomes)
            right = sum(each.result.correct for each in outcomes)
            print(f"  {name}: {tokens[-1]:,} tokens, reward {reward:.3f}, {right} right")
    print(f"speculative-rejection / best-of-n, tokens: {tokens[1] / tokens[0]:.2f}")


if __name__ == "__main__":
    main()
