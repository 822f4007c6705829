import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ptts
from tests.scripted import ScriptedEngine, says

EXAMPLES = Path(__file__).parents[2] / "examples"


def echo(ask):
    return says(ask.question, length=30 - int(ask.question))


def endless():
    return ScriptedEngine(lambda ask: says(1, 900), pause=0.01)


def test_results_come_in_input_order_and_mirror_a_result_line():
    with ptts.Solver(engine=ScriptedEngine(echo)) as solver:
        results = solver.solve(["1", {"id": "x", "problem": "20", "answer": 20.0}], "vote", n=3)
    assert [(r.id, r.answer, r.correct) for r in results] == [("0", "1", None), ("x", "20", True)]
    line = results[1].to_dict()
    assert line["usage"].pop("seconds") > 0
    assert line == {
        "format": 1,
        "id": "x",
        "answer": "20",
        "text": says(20, 10),
        "correct": True,
        "undecided": False,
        "compared_as": "maths",
        "confidence": 1.0,
        "stop_reason": "finished",
        "error": None,
        "usage": {
            "generated_tokens": 30,
            "sequential_tokens": 10,
            "prefill_tokens": 6,
            "verifier_tokens": 0,
            "traces_started": 3,
            "traces_cancelled": 0,
            **dict.fromkeys(["drafted_tokens", "accepted_tokens"], 0),
            **dict.fromkeys(["tool_calls", "tool_executions", "tool_seconds"], 0),
        },
        "notes": [],
    }


def test_sampling_given_to_a_call_wins_over_the_solvers_for_that_call_alone():
    engine = ScriptedEngine(echo)
    with ptts.Solver(engine=engine, temperature=0.3, top_p=0.5) as solver:
        solver.solve(["1"], "single", temperature=0)
        solver.solve(["1"], "single")
    used = [(ask.request.sampling.temperature, ask.request.sampling.top_p) for ask in engine.asks]
    assert used == [(0, 0.5), (0.3, 0.5)]


def test_solve_and_asolve_work_inside_a_running_loop():
    async def notebook(solver):
        both = await asyncio.gather(solver.asolve(["2"]), solver.asolve(["3"]))
        return [results[0].answer for results in (solver.solve(["1"]), *both)]

    with ptts.Solver(engine=ScriptedEngine(echo)) as solver:
        assert asyncio.run(notebook(solver)) == ["1", "2", "3"]


def test_threads_can_share_a_solver():
    with ptts.Solver(engine=ScriptedEngine(echo)) as solver, ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda i: solver.solve([str(i)])[0].answer, range(8))
        assert list(answers) == list("01234567")


def test_cancelling_asolve_cancels_its_traces():
    async def impatient(solver):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(solver.asolve(["Q"]), 0.1)

    with ptts.Solver(engine=(engine := endless())) as solver:
        asyncio.run(impatient(solver))
        assert engine.asks
        assert not engine.live


def test_ctrl_c_leaves_an_idle_solver_that_still_works():
    with ptts.Solver(engine=(engine := endless())) as solver:
        main = threading.main_thread().ident
        threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            solver.solve(["Q"] * 3)
        assert not engine.live
        assert solver.solve(["Q"], "single", max_tokens=2)[0].usage.generated_tokens == 2


def test_closing_ends_a_call_in_another_thread_and_leaves_no_thread():
    before = set(threading.enumerate())
    solver = ptts.Solver(engine=(engine := endless()))
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(solver.solve, ["Q"])
        while not engine.batches:
            threading.Event().wait(0.01)
        solver.close()
        with pytest.raises(ptts.PttsError, match="closed"):
            call.result()
    with pytest.raises(ptts.PttsError, match="closed"):
        solver.solve(["Q"])
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize(
    ("problems", "message"),
    [("Q", "must be a list"), (["1", {"answer": "1"}], "item 1"), ([7], "item 0")],
)
def test_bad_problems_are_refused_before_any_starts(problems, message):
    engine = ScriptedEngine(echo)
    with ptts.Solver(engine=engine) as solver, pytest.raises(ptts.PttsError, match=message):
        solver.solve(problems)
    assert not engine.asks


def test_the_example_strategy_stops_at_its_quorum(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    engine = ScriptedEngine([says(3, 4), says(5, 5), says("3.0", 6), says(5, 900)], pause=0.001)
    with ptts.Solver(engine=engine) as solver:
        [result] = solver.solve(["Q"], "own_strategy:FirstToAgree", n=4, options={"quorum": 2})
    assert (result.answer, result.usage.traces_cancelled, result.usage.sequential_tokens) == (
        "3",
        1,
        6,
    )
