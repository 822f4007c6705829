"""Grading under load: threads, time limits, and processes that must not be left behind."""

import asyncio
import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ptts.core.errors import PttsError, UndecidedError
from ptts.graders.maths import MathsGrader

pytestmark = pytest.mark.slow

ENDLESS = [f"(10^{{{power}}})!!" for power in (12, 13, 14)]


def script(source):
    """Like a user's, it has no main guard."""
    head = "import asyncio, os\nfrom ptts.graders.maths import MathsGrader\n"
    command = [sys.executable, "-c", head + source]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_any_thread_may_grade():
    with closing(MathsGrader()) as grader, ThreadPoolExecutor(8) as threads:

        def check(n):
            answer = grader.extract(f"\\boxed{{\\sqrt{{{64 * n * n}}}/{2 * n}}}", truncated=False)
            return asyncio.run(grader.same(answer, "4"))

        assert list(threads.map(check, range(1, 9))) == [True] * 8


def test_a_tower_in_a_thread_is_wrong_within_the_limit():
    with closing(MathsGrader()) as grader, ThreadPoolExecutor(1) as thread:
        assert thread.submit(asyncio.run, grader.same("7^{7^{11}}", "343")).result() is False


def test_hung_checks_are_reported_and_do_not_use_up_the_workers():
    async def check(grader):
        pairs = [*((answer, "5") for answer in ENDLESS), ("\\sqrt{25}", "5")]
        return await asyncio.gather(*(grader.same(*pair) for pair in pairs), return_exceptions=True)

    with closing(MathsGrader(workers=2, seconds=0.2)) as grader:
        *hung, last = asyncio.run(check(grader))
    assert last is True
    assert all(isinstance(error, UndecidedError) and "timed out" in str(error) for error in hung)


def test_others_go_on_while_one_hangs_and_closing_ends_it():
    async def check(grader):
        hung = asyncio.create_task(grader.same(ENDLESS[0], "5"))
        await asyncio.sleep(0)
        assert await grader.same("\\sqrt{25}", "5")
        assert not hung.done()
        grader.close()
        with pytest.raises(UndecidedError, match="died"):
            await hung

    asyncio.run(check(MathsGrader(seconds=30)))


def test_time_in_the_queue_does_not_count():
    async def check(grader):
        return await asyncio.gather(*(grader.same(f"{n}+1", f"{n + 1}") for n in range(1000)))

    with closing(MathsGrader(workers=1, seconds=0.2)) as grader:
        assert all(asyncio.run(check(grader)))


def test_one_who_stops_waiting_does_not_spoil_the_answer_for_others():
    async def check(grader):
        checks = [asyncio.create_task(grader.same(f"\\sqrt{{{n}}}", "2")) for n in (9, 4, 4)]
        await asyncio.sleep(0)
        checks[1].cancel()
        return await checks[2]

    with closing(MathsGrader(workers=1)) as grader:
        assert asyncio.run(check(grader))


def test_answers_that_were_seen_before_compare_without_suspending():
    with closing(MathsGrader()) as grader:
        for answer in ("\\sqrt{8}", "2\\sqrt{2}"):
            asyncio.run(grader.same(answer, "x"))
        with pytest.raises(StopIteration) as finished:
            grader.same("\\sqrt{8}", "2\\sqrt{2}").send(None)
    assert finished.value.value is True


def test_a_worker_that_cannot_start_is_an_error_and_not_a_verdict(monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    with closing(MathsGrader()) as grader, pytest.raises(PttsError, match="did not start"):
        asyncio.run(grader.same("x", "y"))


def test_python_in_an_answer_is_only_text(tmp_path):
    call = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    with closing(MathsGrader()) as grader:
        for answer in (call, f"\\sum_{{j=1}}^2 \\text{{{call}}}"):
            assert not asyncio.run(grader.same(answer, "1"))
    assert not list(tmp_path.iterdir())


def test_a_forked_process_gets_workers_of_its_own():
    source = """
grader = MathsGrader()
check = lambda n: print(asyncio.run(grader.same(f"{n}x+x", f"{n + 1}x")), flush=True)
check(1)
if not os.fork():
    check(2)
    raise SystemExit
os.wait()
check(3)
"""
    assert script(source).communicate(timeout=120)[0].split() == ["True"] * 3


@pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="needs Linux to watch an orphan")
def test_a_busy_worker_does_not_run_on_after_its_parent_is_killed():
    source = f"""
grader = MathsGrader(workers=1, seconds=0.5)
asyncio.run(grader.same("x", "y"))
[worker] = grader._pool._all
grader._pool.submit({ENDLESS[0]!r})
print(worker.process.pid, flush=True)
import signal; signal.pause()
"""
    with script(source) as parent:
        worker = os.pidfd_open(int(parent.stdout.readline()))
        parent.send_signal(signal.SIGKILL)
    assert select.select([worker], [], [], 120)[0]
    os.close(worker)
