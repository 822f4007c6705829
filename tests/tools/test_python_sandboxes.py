"""Tests that each start a sandbox of their own."""

import asyncio
import os
from contextlib import closing
from dataclasses import replace

import pytest

from benchmarks import interpreter as measured
from benchmarks.interpreter import alive, descendants
from ptts.core.errors import UsageError
from ptts.sandbox.process import SandboxError
from ptts.tools.python import PythonTool
from tests.tools.test_python import LIMITS, assert_undone, run, text, until

pytestmark = pytest.mark.slow


def test_no_process_outlives_a_killed_run():
    assert not measured.left_by_killing()


def test_limits_on_cpu_time_and_on_warm_states():
    before = descendants()
    limits = replace(LIMITS, seconds=0.3, warm_states=3, warm_bytes=2**25)
    with closing(PythonTool(limits, workers=1)) as tool:
        assert_undone(tool, "sum(range(10**9))", "0.3 s of CPU time")
        states = [run(tool, f"x = {n}")[1] for n in range(6)]
        until(lambda: len(alive(descendants() - before)) == 3 + 3)  # with the sandbox's own
        assert [text(tool, "x", state=state) for state in states] == list("012345")
        assert run(tool, "x = b'a' * 2**25")[0].ok
        until(lambda: len(alive(descendants() - before)) == 3 + 1)
        processes = descendants() - before
    assert not alive(processes)


def test_a_sleeper_is_stopped_and_a_broken_sandbox_raises():
    before = descendants()
    with closing(PythonTool(replace(LIMITS, wall_seconds=0.2), workers=1)) as tool:
        assert "it took over 0.2 s." in text(tool, "import time\ntime.sleep(20)")
        [supervisor] = [pid for pid in descendants() - before if len(alive(descendants(pid))) == 1]
        os.kill(supervisor, 9)
        with pytest.raises(SandboxError):
            run(tool, "1")


def test_without_a_sandbox_on_request_and_a_slow_cell_holds_up_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="--unsafe-code"):
        PythonTool()

    async def beside_a_sleeper(tool, state):
        sleeper = asyncio.create_task(tool.run({"code": "time.sleep(60)"}, state, 0))
        await asyncio.sleep(0.05)
        result, _ = await tool.run({"code": "open('f').read()"}, state, 0)
        assert not sleeper.done()
        return result.text

    before = descendants()
    with closing(PythonTool(LIMITS, unsafe_code=True, workers=2)) as tool:
        _, state = run(tool, "import time\nopen('f', 'w').write('a')")
        assert asyncio.run(beside_a_sleeper(tool, state)) == "'a'"
        processes = descendants() - before
    until(lambda: not alive(processes))
