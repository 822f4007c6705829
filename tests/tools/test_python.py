"""Each cell here is small and bounded, so that it would do no harm if its limit failed."""

import asyncio
import gzip
import json
import os
import socket
import time
from contextlib import closing
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import interpreter as measured
from benchmarks.interpreter import alive, descendants
from ptts.sandbox.cells import CellLimits
from ptts.sandbox.inside.printed import Printed
from ptts.tools.python import PythonTool
from tests.scripted_tools import boxed, cell, playing, run_with

pytestmark = pytest.mark.slow

LIMITS = CellLimits(
    seconds=20, memory_bytes=2**29, processes=4, output_bytes=2**20, output_characters=400
)


@pytest.fixture(scope="module")
def tool():
    with closing(PythonTool(LIMITS, workers=1)) as tool:
        yield tool


def run(tool, *cells, state=None, seed=0):
    """The last cell's result, and the state after it."""
    for code in cells:
        result, state = asyncio.run(tool.run({"code": code}, state, seed))
    return result, state


def text(tool, *cells, **given):
    return run(tool, *cells, **given)[0].text


def evict(tool, state):
    while state:
        tool.release([state])
        state = state.previous


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        (["x = 6", "x * 7"], "42"),
        (["x = 6"], ""),
        (["6;"], ""),
        (["6", "_ + 1"], "7"),
        (["print('é', end='')\n'b'"], "é\n'b'"),
        (["import sys\nprint(1)\nprint(2, file=sys.stderr)\n3"], "1\n2\n3"),
        (["import sys\nsys.stdout.close()", "print(1)"], "1"),
        (["from sympy import *", "solve(Symbol('x') ** 2 - 2)"], "[-sqrt(2), sqrt(2)]"),
        (
            ["import numpy\nnumpy.log([0])"],
            "RuntimeWarning: divide by zero encountered in log\narray([-inf])",
        ),
        (["object()"], "<object object>"),
        (["import sys\nsys.flags.hash_randomization"], "0"),
        (["x = 1\n1 / 0\nx = 2", "x"], "1"),
        (["import signal\nsignal.alarm(5)", "signal.alarm(0)"], "0"),
    ],
)
def test_it_shows_what_a_notebook_shows(tool, cells, shown):
    result, _ = run(tool, *cells)
    assert (result.text, result.ok, result.repeatable) == (shown, True, True)


def test_an_error_names_only_lines_of_cells(tool):
    result, _ = run(tool, "import json\ndef f():\n    return json.loads('')", "print('a')\nf()")
    assert not result.ok
    assert result.text.split("\n") == [
        "a",
        "Traceback (most recent call last):",
        '  File "<cell 2>", line 2',
        "    f()",
        '  File "<cell 1>", line 3, in f',
        "    return json.loads('')",
        "json.decoder.JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
    ]
    assert text(tool, "from sympy import nothing").endswith("(sympy/__init__.py)")
    assert text(tool, "x = (").endswith("SyntaxError: '(' was never closed")


@pytest.mark.parametrize("arguments", [{}, {"code": 1}, {"code": "\0"}, {"code": "'\ud800'"}])
def test_bad_code_is_the_model_s_error(tool, arguments):
    result, _ = asyncio.run(tool.run(arguments, None, 0))
    assert not result.ok
    assert "Error" in result.text


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text("aé€", max_size=30), st.integers(1, 9))
def test_output_keeps_its_head_and_tail_however_it_arrives(whole, size):
    printed, data = Printed(10), whole.encode()
    for start in range(0, len(data), size):
        printed.add(data[start : start + size])
    cut = f"{whole[:5]}\n[... {len(whole) - 10} characters left out ...]\n{whole[-5:]}"
    assert printed.text() == (whole if len(whole) <= 10 else cut)


def test_long_output_still_ends_with_the_value(tool):
    shown = text(tool, "print('a' * 200_000)\n7")
    assert shown == f"{'a' * 200}\n[... 199,603 characters left out ...]\n{'a' * 197}\n7"


@pytest.mark.parametrize(
    ("make", "change", "read"),
    [
        ("x = ['a']", "x.append('{}')", "''.join(x)"),
        ("open('f', 'w').write('a')", "open('f', 'a').write('{}')", "open('f').read()"),
        (
            "open('/tmp/f', 'w').write('a')",
            "open('/tmp/f', 'a').write('{}')",
            "open('/tmp/f').read()",
        ),
        (
            "import os\nos.mkdir('d')\nos.chdir('d')\nf = open('f', 'wb', 0)\nf.write(b'a')",
            "f.write(b'{}')",
            "open('../d/f').read()",
        ),
        ("import mmap\nm = mmap.mmap(-1, 2)\nm.write(b'a')", "m.write(b'{}')", "m[:].decode()"),
        (
            "import os\nr, w = os.pipe()\nos.write(w, b'a')",
            "os.write(w, b'{}')",
            "os.read(r, 9).decode()",
        ),
    ],
    ids=["variable", "file", "temporary file", "open file", "mapping", "pipe"],
)
def test_forks_share_their_past_and_nothing_after(tool, make, change, read):
    _, parent = run(tool, make)
    forks = [run(tool, change.format(letter), state=parent)[1] for letter in "bc"]
    assert [text(tool, read, state=fork) for fork in forks] == ["'ab'", "'ac'"]
    assert text(tool, "import os\nos.listdir(), os.path.exists('/tmp/f')") == "([], False)"


def test_a_fork_of_a_warm_state_replays_nothing(tool):
    _, state = run(tool, "import time\nt = time.time_ns()")
    assert text(tool, "t", state=state) == text(tool, "u = t", "u", state=state)


def test_equal_histories_are_equal_states_and_are_released_apart(tool):
    (_, one), (_, other) = run(tool, "x = 1", seed=1), run(tool, "x = 1", seed=2)
    assert one == other != run(tool, "y = 2", "x = 1")[1]
    replayed = tool._interpreter.replayed
    tool.release([one, None])
    assert text(tool, "x", state=other) == "1"
    assert tool._interpreter.replayed == replayed


@pytest.mark.parametrize(
    "draw",
    [
        "random.random()",
        "random.Random().random()",
        "np.random.rand()",
        "np.random.default_rng().random()",
        "np.random.seed(); np.random.rand()",
        "x = random.random(); random.seed(0); x",
        "sympy.randprime(1, 10**9)",
        "os.urandom(8)",
    ],
)
def test_a_draw_follows_the_trace_s_seed_and_is_not_shared(tool, draw):
    _, state = run(tool, "import os, random, sympy, numpy as np")
    (a, after_a), (again, _), (b, after_b) = [
        run(tool, draw, state=state, seed=s) for s in (1, 1, 2)
    ]
    assert a.ok
    assert not a.repeatable
    assert a.text == again.text != b.text
    assert after_a != after_b
    assert text(tool, draw, state=after_a, seed=1) != a.text


def test_under_a_solver_traces_share_a_cell_and_draw_their_own_numbers(tool, monkeypatch):
    monkeypatch.setattr(tool, "close", lambda: None)
    script = [*cell("import random"), *cell("random.random()"), *boxed(1)]
    draws = []

    async def body(ctx):
        traces = await ctx.wait(ctx.start(3))
        draws.append([trace.exchanges[1].answered[0][1].text for trace in traces])

    for _ in range(2):
        assert run_with(playing(script), [tool], body).usage.tool_executions == 1 + 3
    assert draws[0] == draws[1]
    assert len(set(map(float, draws[0]))) == 3


def test_a_cell_s_own_seed_holds_in_later_cells(tool):
    seeds = "import random, numpy as np\nrandom.seed(0)\nnp.random.seed(0)"
    result, _ = run(tool, seeds, "random.random(), np.random.rand()", seed=5)
    assert (result.text, result.repeatable) == ("(0.8444218515250481, 0.5488135039273248)", True)


def test_an_evicted_state_is_replayed_with_its_draws_and_files(tool):
    drawn, state = run(tool, "import random\nx = random.random()\nx", seed=1)
    _, state = run(tool, "open('f', 'w').write(str(x))\n1 / 0", state=state)
    evict(tool, state)
    replayed = tool._interpreter.replayed
    result, _ = run(tool, "print(open('f').read())", state=state, seed=2)
    assert (result.text, result.note) == (drawn.text, "")
    assert tool._interpreter.replayed == replayed + 2


def test_a_replay_that_differs_is_noted(tool):
    _, state = run(tool, "import time\ntime.time_ns()")
    evict(tool, state)
    assert "another output" in run(tool, "1", state=state)[0].note


def test_a_state_whose_process_was_killed_is_replayed(tool):
    run(tool, "0")
    before = descendants()
    _, state = run(tool, "x = 1")
    [process] = descendants() - before
    os.kill(process, 9)
    assert text(tool, "x", state=state) == "1"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("exit()", "exit()"),
        ("for _ in range(3):\n    try: input()\n    except Exception: pass", "input()"),
        ("os._exit(0)", "crashed"),
        ("os.kill(0, 9)", "crashed"),
        ("bytearray(2**29)", "out of memory"),
        ("for _ in range(10**4): print('a' * 999)", "printed too much"),
        ("for _ in range(4): os.fork()\ntime.sleep(9)", "too many processes"),
        ("os.chmod('f', 0)", "files could not be saved"),
    ],
)
def test_a_cell_that_is_stopped_is_undone(tool, code, cause):
    assert_undone(tool, code, cause)


def assert_undone(tool, code, cause):
    _, before = run(tool, "import os, time\nx = 1\nopen('f', 'w').write('a')")
    processes = descendants()
    result, after = run(
        tool, f"x = 2\nopen('f', 'w').write('b')\nprint('so far')\n{code}", state=before
    )
    assert (result.ok, result.repeatable, after) == (False, False, before)
    assert result.text.startswith("so far\n")
    assert cause in result.text
    assert not alive(descendants() - processes)
    assert text(tool, "x, open('f').read()", state=after) == "(1, 'a')"


def test_a_pool_works_and_what_a_cell_leaves_running_is_killed(tool):
    square = "from multiprocessing import Pool\ndef f(a): return a * a"
    assert text(tool, square, "with Pool(1) as p: r = p.map(f, [2, 3])", "r") == "[4, 9]"
    before = descendants()
    run(tool, "import os, time\nif not os.fork():\n    os.setsid()\n    time.sleep(20)")
    assert len(alive(descendants() - before)) == 1


@pytest.mark.parametrize(
    "attempt",
    [
        "os.kill(other, 0)",
        "os.killpg(other, 0)",
        "os.kill(os.getppid(), 0)",
        "signal.pidfd_send_signal(os.pidfd_open(other), 0)",
        "fcntl.fcntl(1, fcntl.F_SETOWN, other)",
        "resource.prlimit(other, resource.RLIMIT_CORE, (0, 0))",
        "os.setpriority(os.PRIO_PROCESS, other, 19)",
        "open(f'/proc/{other}/mem', 'rb')",
        "open(f'/proc/{other}/fd/0')",
    ],
)
def test_a_cell_cannot_reach_another_trace_s_process(tool, attempt):
    other = text(tool, "import os\nos.getpid()")
    shown = text(tool, f"import fcntl, os, resource, signal\nother = {other}\n{attempt}")
    assert "PermissionError" in shown


def test_a_cell_cannot_reach_the_host(tool, tmp_path):
    (secret := tmp_path / "secret").write_text("a")
    assert "FileNotFoundError" in text(tool, f"open({str(secret)!r})")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket\nsocket.create_connection({server.getsockname()})"
        assert "ConnectionRefusedError" in text(tool, connect)


def test_no_process_outlives_a_cancelled_cell_or_a_released_state(tool):
    run(tool, "0")
    before = descendants()
    _, state = run(tool, "x = 1")
    assert not asyncio.run(measured.cancel_sleepers(tool, state))
    assert text(tool, "exit(print(x))", state=state).startswith("1\n")
    tool.release([state])
    until(lambda: not alive(descendants() - before))


def test_recorded_outputs_are_reproduced(tool, data):
    with gzip.open(data / "tools/notebook-gsm8k.jsonl.gz") as lines:
        rows = list(map(json.loads, islice(lines, 1)))
    verdicts = [cell[0] for row in rows for cell in asyncio.run(measured.reproduce(tool, row))]
    assert set(verdicts) == {"the same text"}
