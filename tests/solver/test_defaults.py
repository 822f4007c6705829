"""What a user gets who sets nothing, where the easy default would be a wrong result."""

import secrets
from functools import reduce
from math import inf, nan

import pytest

import ptts
from ptts.core.errors import EngineLostError
from ptts.core.sampling import Sampling
from ptts.core.tokens import Statistics
from tests.scripted import ScriptedEngine, says, solve
from tests.served import served

ESSAY = {"problem": "Write.", "open_ended": True}


def test_a_reply_that_was_cut_says_so():
    cut = solve(ScriptedEngine([" word" * 50]), "single", ESSAY, max_tokens=10)
    whole = solve(ScriptedEngine([" word" * 5]), "single", ESSAY, max_tokens=10)
    assert (cut.stop_reason, cut.confidence, cut.text) == ("length", 0, " word" * 10)
    assert (whole.stop_reason, whole.confidence) == ("finished", 1)


def test_the_limit_is_apart_from_the_length_scale():
    engine = ScriptedEngine([says(1, 900)])
    engine.format.length_scale = 100
    assert solve(engine, "single").answer == "1"


def test_solvers_without_a_seed_differ_and_can_be_repeated(monkeypatch):
    def seeds(seed=None):
        engine = ScriptedEngine(lambda ask: says(1))
        with ptts.Solver(engine=engine, seed=seed) as solver:
            solver.rollouts(["Q"], n=2)
        return solver.seed, [ask.request.seed for ask in engine.asks]

    monkeypatch.setattr("ptts.solver.runner.randbits", secrets.randbits)
    (drawn, first), (_, second) = seeds(), seeds()
    assert first != second
    assert seeds(drawn) == (drawn, first)


@pytest.mark.parametrize("broken", [nan, -inf])
def test_a_broken_log_probability_fails_its_problem(broken):
    engine = ScriptedEngine([says(1)], top=lambda text: {text: broken})
    with ptts.Solver(engine=engine) as solver:
        [group] = solver.rollouts([{"problem": "Q", "answer": 1}], n=1)
    assert ("not a finite number" in group.error, group.rollouts) == (True, [])


@pytest.mark.parametrize("masked", [-inf, -9999.0])
def test_a_masked_alternative_lets_no_trace_outvote_the_rest(masked):
    def statistics(tokens, k):
        odd = engine.format.encode(" odd")
        rows = [[-1.0] * (k - 1) + [masked if token in odd else -1.0] for token in tokens]
        return reduce(Statistics.join, (Statistics.of(-1.0, row, []) for row in rows))

    engine = ScriptedEngine([says(2, word="odd")] + [says(1)] * 7)
    engine._statistics = statistics
    assert solve(engine, "deepconf", n=8).answer == "1"


def test_a_users_stop_string_keeps_a_base_models_own():
    engine = ScriptedEngine([" It is 4\nQuestion: and then \\boxed{9}"])
    engine.format.sampling = Sampling(max_tokens=100, stop=("\nQuestion:",))
    assert solve(engine, "single", stop=["END"]).answer == "4"


@pytest.mark.parametrize(
    "greedy", [{"temperature": 0}, {"top_k": 1}, {"min_p": 1}, {"top_p": 1e-9}]
)
def test_copies_of_one_greedy_trace_are_refused(greedy):
    with ptts.Solver(engine=(engine := ScriptedEngine([says(1)] * 8))) as solver:
        for call in (solver.solve, solver.rollouts):
            with pytest.raises(ptts.PttsError, match="all 8 samples would be the same"):
                call(["Q"], n=8, **greedy)
        assert not engine.asks
        assert solver.solve(["Q"], "single", **greedy)[0].answer == "1"


def test_an_engine_that_keeps_failing_ends_the_run():
    class Dead(ScriptedEngine):
        def step(self):
            raise RuntimeError("CUDA error")

    engine = Dead([says(1)], max_requests=1)
    with ptts.Solver(engine=engine) as solver, pytest.raises(EngineLostError, match="CUDA error"):
        solver.solve(["Q"] * 50, "single")
    assert len(engine.asks) < 6


def test_a_server_that_stays_down_ends_the_run():
    arguments = {"retries": 0, "concurrency": 1}
    with served((503, {}, {}), arguments=arguments) as (server, solver):
        with pytest.raises(EngineLostError, match="503"):
            solver.solve(["Q"] * 50, "single")
        assert len(server.requests) < 10
