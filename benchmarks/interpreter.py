"""The interpreter's fidelity, speed, memory and cleaning up. PTTS_TEST_DATA names the data."""

import argparse
import asyncio
import gzip
import json
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter, sleep
from typing import Any

from ptts.core.tools import State, ToolResult
from ptts.sandbox.cells import CellLimits
from ptts.tools.python import PythonTool

RECORDED_ERROR = re.compile(r"-{20,} (.+?) +Traceback \(most recent call last\)")
ALGEBRA = [
    "import numpy as np\nfrom sympy import *\nx = symbols('x')\nn = {n}\nsolve(x**2 - n)",
    "a = np.arange(10_000) * n\nfactorint(int(a.sum()) + 1)",
    "f = expand((x + n) ** 4)\nfactor(diff(f, x))",
]
# It returns only if it is not killed, and its children leave its session.
SLEEPERS = """
import os, time
for _ in range(3):
    if not os.fork():
        os.setsid()
        break
time.sleep(60)
"""
RUN_TO_KILL = f"""
import asyncio
from ptts.tools.python import PythonTool
async def main(tool):
    _, state = await tool.run({{"code": "x = 1"}}, None, 0)
    print(flush=True)
    await tool.run({{"code": {SLEEPERS!r}}}, state, 0)
asyncio.run(main(PythonTool(workers=1)))
"""
# Bubblewrap, the supervisor, the empty state and one more; then a cell and its three children.
IDLE, SLEEPING = 4, 4


def compare(result: ToolResult, recorded: str) -> str:
    """Models were shown IPython's output, which wraps values and has its own tracebacks."""
    if result.text == recorded:
        return "the same text"
    ours, theirs = " ".join(result.text.split()), " ".join(recorded.split())
    if ours == theirs:
        return "the same but for white space"
    if (error := RECORDED_ERROR.match(recorded)) and not result.ok:
        if error[1].startswith("Timeout") and "s of CPU time" in ours:
            return "a timeout in both"
        if (last := result.text.rpartition("\n")[2]).startswith(error[1]) and theirs.endswith(last):
            return "the same error and message"
    return "different"


async def reproduce(tool: PythonTool, row: dict[str, Any]) -> list[tuple[str, str, str]]:
    """For each cell of a problem: the verdict, our output and the recorded one."""
    ran: dict[tuple[State, str], tuple[ToolResult, State]] = {}
    verdicts = []
    for seed, trace in enumerate(row["traces"]):
        state = None
        for step in (step for step in trace["steps"] if "code" in step):
            if (key := (state, step["code"])) not in ran:
                ran[key] = await tool.run({"code": step["code"]}, state, seed)
            result, state = ran[key]
            verdicts.append((compare(result, step["output"]), result.text, step["output"]))
    tool.release([state for _, state in ran.values()])
    return verdicts


async def fidelity(args: argparse.Namespace) -> None:
    with gzip.open(args.data / f"tools/{args.file}.jsonl.gz") as lines:
        rows = list(map(json.loads, lines))[: args.problems]
    turns = asyncio.Semaphore(4)

    async def in_turn(row: dict[str, Any]) -> list[tuple[str, str, str]]:
        async with turns:
            return await reproduce(tool, row)

    with closing(PythonTool(CellLimits(seconds=args.seconds))) as tool:
        cells = [cell for row in await asyncio.gather(*map(in_turn, rows)) for cell in row]
    if args.show:
        for _, ours, theirs in {cell for cell in cells if cell[0] == "different"}:
            print(f"  ours {ours[-100:]!r}, recorded {theirs[-100:]!r}")
    verdicts = Counter(verdict for verdict, *_ in cells)
    share = 1 - verdicts["different"] / len(cells)
    print(f"{args.file}: {share:.1%} of {len(cells):,} outputs reproduced")
    for verdict, count in verdicts.most_common():
        print(f"  {verdict}: {count:,}")


async def latency(args: argparse.Namespace) -> None:
    """Against a stateless tool's way: a new Python, here unconfined, that imports the two."""
    seconds = []
    with closing(PythonTool(workers=1)) as tool:
        _, first = await tool.run({"code": "import numpy, sympy\ntotal = 0"}, None, 0)
        for _ in range(30):
            states = [first]
            for number in range(1, 11):
                began = perf_counter()
                result, state = await tool.run({"code": "total += 1\ntotal"}, states[-1], 0)
                seconds.append(perf_counter() - began)
                assert result.text == str(number)
                states.append(state)
            tool.release(states[1:])
    fresh = []
    for _ in range(3):
        began = perf_counter()
        subprocess.run([sys.executable, "-c", "import numpy, sympy"], check=True)
        fresh.append(perf_counter() - began)
    ours, slow, theirs = median(seconds), quantiles(seconds, n=20)[-1], median(fresh)
    print(f"a warm cell: {ours * 1e3:.1f} ms (median), {slow * 1e3:.1f} ms (95th percentile)")
    print(f"a new Python: {theirs * 1e3:.0f} ms, {theirs / ours:.0f} times as long")


async def memory(args: argparse.Namespace) -> None:
    """Every trace has a history of its own, and no state is released."""
    with closing(PythonTool()) as tool:
        states: list[State] = [None] * args.traces
        for code in ALGEBRA:
            for n in range(args.traces):
                result, states[n] = await tool.run({"code": code.format(n=n + 2)}, states[n], n)
                assert result.ok, result.text
        processes = alive(descendants())
        size = sum(kilobytes(f"/proc/{pid}/smaps_rollup", "Pss") for pid in processes) / 2**20
        tables = sum(kilobytes(f"/proc/{pid}/status", "VmPTE") for pid in processes) / 2**20
        for n, state in enumerate(states):
            assert (await tool.run({"code": "int(a[1])"}, state, n))[0].text == str(n + 2)
        print(f"{args.traces} traces of {len(ALGEBRA)} cells, in {len(processes)} processes:")
        print(f"  {size:.2f} GiB (PSS), and {tables:.2f} GiB of page tables")
        print(f"  cells replayed, with one more for each trace: {tool._interpreter.replayed}")


async def left_by_cancelling() -> set[int]:
    with closing(PythonTool(workers=1)) as tool:
        _, state = await tool.run({"code": "x = 1"}, None, 0)
        return await cancel_sleepers(tool, state)


async def cancel_sleepers(tool: PythonTool, state: State) -> set[int]:
    before = descendants()
    cell = asyncio.create_task(tool.run({"code": SLEEPERS}, state, 0))
    while len(started := descendants() - before) < SLEEPING:
        assert not cell.done()
        await asyncio.sleep(0.01)
    cell.cancel()
    with suppress(asyncio.CancelledError):
        await cell
    return alive(started)


def left_by_killing() -> set[int]:
    with subprocess.Popen([sys.executable, "-c", RUN_TO_KILL], stdout=subprocess.PIPE) as run:
        run.stdout.readline()
        while len(started := descendants(run.pid)) < IDLE + SLEEPING:
            assert run.poll() is None
            sleep(0.01)
        run.kill()
    deadline = perf_counter() + 5
    while alive(started) and perf_counter() < deadline:
        sleep(0.01)
    return alive(started)


async def leftovers(args: argparse.Namespace) -> None:
    print(f"processes left by a cancelled cell: {len(await left_by_cancelling())}")
    print(f"processes left by a run that got SIGKILL: {len(left_by_killing())}")


def descendants(pid: int | str = "self") -> set[int]:
    """A listing can miss the children of a process that dies meanwhile, so two must agree."""
    found = _listed(pid)
    while found != (found := _listed(pid)):
        pass
    return found


def _listed(pid: int | str) -> set[int]:
    found = set()
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found |= {child, *_listed(child)}
    return found


def alive(processes: set[int]) -> set[int]:
    """A zombie has ended."""
    found = set()
    for pid in processes:
        with suppress(OSError):
            if "State:\tZ" not in Path(f"/proc/{pid}/status").read_text():
                found.add(pid)
    return found


def kilobytes(path: str, name: str) -> int:
    """0 for a process that has just been evicted."""
    with suppress(FileNotFoundError, ProcessLookupError):
        if found := re.search(rf"^{name}:\s+(\d+)", Path(path).read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def main() -> None:
    parts = {part.__name__: part for part in (fidelity, latency, memory, leftovers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=os.environ.get("PTTS_TEST_DATA"))
    parser.add_argument("--file", default="notebook-gsm8k")
    parser.add_argument("--problems", type=int, help="only the first so many")
    parser.add_argument("--seconds", type=float, default=2, help="CPU time for a recorded cell")
    parser.add_argument("--show", action="store_true", help="print the outputs that differ")
    parser.add_argument("--traces", type=int, default=256)
    args = parser.parse_args()
    if "fidelity" in args.parts and args.data is None:
        parser.error("fidelity needs --data or PTTS_TEST_DATA")
    for name in args.parts:
        asyncio.run(parts[name](args))


if __name__ == "__main__":
    main()
