"""`--speculate auto` against plain decoding, with one trace in the batch and with a full one."""

from argparse import Namespace
from functools import partial

from harness import Job, arguments, in_fresh_processes, print_rate
from solving import job_of, solver_of


def decoding(speculate: str | None, args: Namespace) -> dict[str, Job]:
    solver, name = solver_of(args, speculate=speculate), speculate or "plain"
    return {
        f"{name}, batch 1": job_of(solver, "single", one_at_a_time=True),
        f"{name}, batch {args.problems * args.n}": job_of(solver, "vote"),
    }


if __name__ == "__main__":
    args = arguments(problems=4, n=8, max_tokens=64, scalable=False)
    rounds = in_fresh_processes(args, partial(decoding, None), partial(decoding, "auto"))
    for batch in (1, args.problems * args.n):
        print_rate(rounds, f"auto, batch {batch}", f"plain, batch {batch}")
