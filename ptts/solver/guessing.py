"""Setting up the option `guess`, with any recording that it learns from."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.core.tools import ToolCall, ToolResult
from ptts.files.problems import read_problems
from ptts.guessers import GUESSERS
from ptts.guessers.mining import Mined, Miner, Run
from ptts.guessers.patterns import Patterns
from ptts.runtime.plugins import Guesser
from ptts.runtime.prompting import whole_problem
from ptts.runtime.registry import Origin


def make_guesser(
    spec: Any, options: Mapping[str, Any], origins: dict[str, Origin]
) -> Guesser | None:
    if spec in (None, "none"):
        if options:
            raise UsageError("set guess before its options, as in --set guess=draft")
        return None
    guesser = GUESSERS.build(spec, options, origins=origins, slot="guesser")
    if not isinstance(guesser, Patterns) or guesser.patterns is not None:
        return guesser
    if not guesser.recording:
        raise UsageError("guess=patterns needs a recording to mine: --set guess=patterns:FILE")
    path = Path(guesser.recording).absolute()
    if not path.is_file():
        raise UsageError(f"there is no recording {guesser.recording} to mine")
    return guesser.knowing(_mined(path, path.stat().st_mtime_ns, guesser.miner))


@lru_cache(maxsize=4)  # each call to `solve` makes a plan
def _mined(path: Path, _written: int, miner: Miner) -> Mined:
    runs = list(_runs(path))
    if not any(run.done for run in runs):
        raise UsageError(f"{path} holds no tool calls: make it with `ptts record --tool ...`")
    return miner.mine(runs)


def _runs(path: Path) -> Iterator[Run]:
    for problem in read_problems(path):
        for sample in problem.recording.samples if problem.recording else ():
            calls = (call for each in sample.exchanges for call in each.calls if call.execution)
            done = [(ToolCall(c.name, c.arguments), ToolResult(c.output, c.ok)) for c in calls]
            yield Run(whole_problem(problem.question), done)
