"""No code of a user's can hang a solver, or lose it a problem."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from math import nan

import pytest

import ptts
from tests.recorded import replay, sample
from tests.scripted import ScriptedEngine, as_strategy, says
from tests.served import eventually

pytestmark = pytest.mark.timeout(60)

THREE = ["first", "bad", "last"]
SIGNALS = [
    SystemExit(3),
    KeyboardInterrupt(),
    StopIteration(),
    asyncio.CancelledError(),
    BaseException(),
]
each_signal = pytest.mark.parametrize("raised", SIGNALS, ids=repr)


def scripted(length=5, **settings):
    engine = ScriptedEngine(lambda ask: says(1, length), pause=0.001 * (length > 100))
    return ptts.Solver(engine=engine, max_tokens=length, **settings), engine


@pytest.fixture
def solver():
    with scripted()[0] as solver:
        yield solver


def raising(error, *, plain=True):
    def function(problem, *_):
        if problem == "bad":
            raise error
        return 1

    async def awaited(*arguments):
        return function(*arguments)

    return function if plain else awaited


def only_the_bad_one_failed(results, raised):
    assert [each.error is not None for each in results] == [False, True, False]
    return type(raised).__name__ in results[1].error


def interrupt():
    os.kill(os.getpid(), signal.SIGINT)


def program(code):
    """The output of a script, which must end by itself."""
    head = "import ptts\nfrom tests.solver.test_user_code import *\n"
    ended = subprocess.run([sys.executable, "-c", head + code], capture_output=True, timeout=50)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout.decode()


@each_signal
@pytest.mark.parametrize("plain", [True, False])
def test_a_function_that_exits_or_stops_fails_its_problem(solver, raised, plain):
    function = raising(raised, plain=plain)
    assert only_the_bad_one_failed(solver.rollouts(THREE, n=2, reward=function), raised)
    assert only_the_bad_one_failed(solver.solve(THREE, "best-of-n", verifier=function), raised)


@each_signal
@pytest.mark.parametrize("place", ["strategy", "branch", "task", "halt", "until"])
def test_so_does_a_strategy_a_branch_or_a_condition(solver, raised, place):
    async def body(ctx):
        def check(*_):
            return raising(raised)(ctx.question.text) is None

        async def work(*_):
            check()

        await ctx.wait(
            ctx.start(halt=check if place == "halt" else None),
            until=check if place == "until" else None,
        )
        if place == "branch":
            await ctx.join([ctx.branch(work)])
        elif place in ("strategy", "task"):
            await (work() if place == "strategy" else asyncio.create_task(work()))

    assert only_the_bad_one_failed(solver.solve(THREE, as_strategy(body)), raised)


@each_signal
def test_and_a_condition_under_replay(raised):
    async def body(ctx):
        await ctx.wait(ctx.start(halt=lambda token: raising(raised)("bad")))

    assert type(raised).__name__ in replay([sample("1", 9)], as_strategy(body)).result.error


def test_and_code_that_cancels_its_own_task(solver):
    async def impatient(problem, *_):
        if problem == "bad":
            asyncio.current_task().cancel()
        return await asyncio.sleep(0, 1)

    cancelled, strategy = SIGNALS[3], as_strategy(lambda ctx: impatient(ctx.question.text))
    assert only_the_bad_one_failed(solver.rollouts(THREE, n=1, reward=impatient), cancelled)
    assert only_the_bad_one_failed(solver.solve(THREE, strategy), cancelled)


@pytest.mark.slow
def test_a_forked_child_gets_a_clear_error_and_exits():
    code = """
solver, _ = scripted()
for solves in (True, False):
    if not (child := os.fork()):
        try:
            solves and solver.solve(["Q"])
        except ptts.PttsError as error:
            print(error, flush=True)
        sys.exit()
    print(os.waitpid(child, 0)[1], flush=True)
print(solver.solve(["Q"])[0].answer)
"""
    said, *rest = program(code).splitlines()
    assert ("does not survive a fork" in said, rest) == (True, ["0", "0", "1"])


@pytest.mark.parametrize("plain", [True, False])
def test_rewards_that_never_return_time_out_and_leave_room_for_others(plain):
    def stuck(problem, *_):
        return problem != "bad" or release.wait()

    async def awaited(problem, *_):
        return problem != "bad" or await asyncio.Event().wait()

    release = threading.Event()
    with scripted(function_timeout=1)[0] as solver:
        groups = solver.rollouts(["bad"] * 12 + ["good"], n=1, reward=stuck if plain else awaited)
    release.set()
    assert all("function_timeout, 1 s" in group.error for group in groups[:-1])
    assert groups[-1].rollouts[0].reward == 1


def test_an_async_reward_that_blocks_its_loop_stops_no_later_one():
    async def reward(problem, *_):
        return problem != "bad" or release.wait()

    release = threading.Event()
    with scripted(function_timeout=1)[0] as solver:
        bad, good = (solver.rollouts([each], n=1, reward=reward)[0] for each in ("bad", "good"))
    release.set()
    assert ("function_timeout" in bad.error, good.error) == (True, None)


@pytest.mark.slow
def test_a_forked_child_leaves_the_sandbox_of_the_rewards_alone():
    code = """
from ptts import rl
problem = {"problem": "Q", "entry_point": "f", "hidden_tests": ["assert f() == 1"]}
for _ in range(2):
    print(rl.verl_reward("", "def f(): return 1", problem)["score"], flush=True)
    os.waitpid(os.fork() or sys.exit(), 0)
"""
    assert program(code).split() == ["1.0", "1.0"]


@pytest.mark.slow
def test_rewards_that_never_return_do_not_block_the_exit():
    code = """
solver, _ = scripted(function_timeout=0.1)
print(solver.rollouts(["Q"], n=1, reward=lambda *_: threading.Event().wait())[0].error)
"""
    assert "function_timeout" in program(code)


def test_a_reward_may_solve_while_an_update_waits(solver):
    def reward(*_):
        updates.append(pool.submit(solver.update_weights, None))
        eventually(solver._weights._changing.locked)
        return float(solver.solve(["Q"], "single")[0].answer)

    with ThreadPoolExecutor() as pool:
        updates = []
        [group] = solver.rollouts(["Q"], n=1, reward=reward)
        updates[0].result()
    assert (group.rollouts[0].reward, group.rollouts[0].weights_version) == (1, 0)
    assert solver.weights_version == 1


def test_a_call_that_would_wait_for_itself_is_refused(solver):
    async def blocking(*_):
        return solver.solve(["Q"])

    async def awaiting(*_):
        return float((await solver.asolve(["Q"]))[0].answer)

    def group(reward):
        return solver.rollouts(["Q"], n=1, reward=reward)[0]

    assert "await its asolve" in group(blocking).error
    assert "await its asolve" in solver.solve(["Q"], as_strategy(blocking))[0].error
    assert "from within a call" in group(lambda *_: solver.update_weights(None)).error
    assert group(awaiting).rollouts[0].reward == 1


def test_an_async_reward_runs_on_its_callers_loop(solver):
    async def main():
        async def reward(*_):
            asked.set()
            return await verdict

        asked, verdict = asyncio.Event(), asyncio.get_running_loop().create_future()
        call = asyncio.create_task(solver.arollouts(["Q"], n=2, reward=reward))
        await asked.wait()
        with pytest.raises(ptts.PttsError, match="needs this event loop"):
            solver.update_weights(None)
        verdict.set_result(0.5)
        [group] = await call
        solver.update_weights(None)
        return [rollout.reward for rollout in group.rollouts]

    assert asyncio.run(main()) == [0.5, 0.5]


def test_weights_that_were_discarded_under_ctrl_c_are_never_sampled():
    def sleep(discard_weights):
        interrupt()
        interrupted.wait()

    (solver, engine), interrupted = scripted(), threading.Event()
    engine.sleep = sleep
    with solver:
        with pytest.raises(KeyboardInterrupt):
            solver.sleep(discard_weights=True)
        interrupted.set()
        with pytest.raises(ptts.PttsError, match="update_weights"):
            solver.rollouts(["Q"])
        solver.update_weights({})
        assert solver.rollouts(["Q"])[0].error is None


@pytest.mark.parametrize("poll", ["wait", "first"])
def test_a_strategy_that_polls_holds_up_no_other_and_yields_to_ctrl_c(solver, poll):
    async def body(ctx):
        traces = await ctx.wait(ctx.start())
        if ctx.question.text == "bad":
            polling.set()
            while True:
                await (ctx.wait(traces) if poll == "wait" else ctx.first([]))
        await polling.wait()
        await ctx.wait(ctx.start())
        interrupt()

    polling = asyncio.Event()
    with pytest.raises(KeyboardInterrupt):
        solver.solve(["bad", "good"], as_strategy(body))
    assert solver.solve(["Q"])[0].answer == "1"


def test_a_solver_that_is_dropped_is_closed():
    closed, threads = [], threading.active_count()
    for _ in range(5):
        solver, engine = scripted()
        engine.close = lambda: closed.append(True)
        solver.rollouts(["Q"])
    del solver
    gc.collect()
    eventually(lambda: len(closed) == 5 and threading.active_count() <= threads)


@pytest.mark.parametrize("scheduled", [False, True])
def test_ctrl_c_as_a_call_begins_leaves_nothing_decoding(monkeypatch, scheduled):
    def interrupted(*arguments):
        monkeypatch.undo()
        if scheduled:
            loop.call_soon_threadsafe(*arguments)
        raise KeyboardInterrupt

    solver, engine = scripted(10_000)
    with solver:
        monkeypatch.setattr(loop := solver._runner.thread.loop, "call_soon_threadsafe", interrupted)
        with pytest.raises(KeyboardInterrupt):
            solver.solve(["Q"])
        solver.solve(["Q"], "single", max_tokens=5)
        assert not engine.live


def test_a_call_that_is_cancelled_twice_stops_cleanly(caplog):
    async def main():
        call = asyncio.create_task(solver.asolve(["Q"]))
        await asyncio.to_thread(eventually, lambda: engine.live)
        for _ in range(2):
            call.cancel()
            await asyncio.sleep(0)
        with pytest.raises(asyncio.CancelledError):
            await call

    solver, engine = scripted(10_000)
    with solver:
        asyncio.run(main())
        eventually(lambda: not engine.live and not solver._runner.thread._tasks)
    assert "Error" not in caplog.text


def test_a_confidence_that_is_no_number_fails_its_problem(solver):
    async def body(ctx):
        return ptts.Choice("1", "", nan if ctx.question.text == "bad" else 1)

    results = solver.solve(THREE, as_strategy(body))
    assert [each.confidence for each in results] == [1, 0, 1]
    assert "finite number" in results[1].error
