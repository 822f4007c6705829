"""Tree searches on many problems at once, against the same search on one problem at a time."""

from harness import arguments, in_this_process, print_rate
from solving import job_of, solver_of

SEARCHES = ("dpts", "beam-search")

if __name__ == "__main__":
    args = arguments(problems=8, n=8, max_tokens=96, scalable=False)
    with solver_of(args) as solver:
        jobs = {}
        for name in SEARCHES:
            jobs[name] = job_of(solver, name)
            jobs[f"{name} alone"] = job_of(solver, name, one_at_a_time=True)
        rounds = in_this_process(args, jobs)
    for name in SEARCHES:
        print_rate(rounds, name, f"{name} alone")
