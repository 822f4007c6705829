"""Small recordings, and one run of a strategy on them."""

import ptts
from ptts.core.problem import Problem, Question
from ptts.core.recording import Recording, Sample
from ptts.scheduler.dispatcher import Job
from ptts.solver.plan import make_plan


def sample(answer, tokens, **fields):
    return Sample(tokens=tokens, answer=answer, **fields)


def recorded(samples, reference=None, id="p", probe_every=500, **settings):
    recording = Recording(samples=tuple(samples), probe_every=probe_every, **settings)
    return Problem(id, Question("Q"), reference, recording=recording)


def replay(problem, strategy, *, options=None, n=None, probe_tokens=10, repeat=0, **settings):
    """The outcome for a problem or a list of samples. By default n is all the samples."""
    problem = problem if isinstance(problem, Problem) else recorded(problem)
    plan = make_plan(
        strategy, n=n or len(problem.recording.samples), options=options, engine="replay"
    )
    with ptts.Solver(engine="replay", seed=0, engine_args={"probe_tokens": probe_tokens}) as solver:
        [outcome] = solver._runner.stream(plan, [Job(0, problem, repeat)], **settings)
    return outcome
