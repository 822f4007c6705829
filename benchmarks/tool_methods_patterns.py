"""How often mined patterns foresee GPT-4o's next call on tau-bench's airline tasks.

Each task is predicted by patterns that were mined from all the others. Its problem is the
chat before its first call; later messages are not seen. No model or tool runs.
"""

from argparse import ArgumentParser
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

from tool_methods_script import rows_of

from ptts.core.tools import ToolCall, ToolResult
from ptts.guessers.mining import Miner, Run

READ_ONLY = ("get_", "search_", "list_", "calculate", "think")


def runs_by_task(path: Path) -> dict[int, list[Run]]:
    runs = defaultdict(list)
    for row in rows_of(path):
        steps = [step for step in row["steps"] if "tool" in step]
        calls = [ToolCall(step["tool"], step["arguments"]) for step in steps]
        results = [ToolResult(s["output"], not s["output"].startswith("Error")) for s in steps]
        opening = takewhile(lambda step: "tool" not in step, row["steps"])
        problem = "\n\n".join(step.get("user") or step.get("text", "") for step in opening)
        runs[row["task"]].append(Run(problem, list(zip(calls, results, strict=True))))
    return runs


def held_out(runs: dict[int, list[Run]], miner: Miner) -> Counter[str]:
    counts: Counter[str] = Counter()
    for task, unseen in runs.items():
        others = [run for other in runs if other != task for run in runs[other]]
        patterns = miner.mine(others)
        [(commonest, _)] = Counter(c.name for run in others for c, _ in run.done).most_common(1)
        for events in map(Run.events, unseen):
            for at, event in enumerate(events[1:], 1):
                matching = miner.matching(patterns, events[:at])
                named = list(dict.fromkeys(pattern.tool for pattern in matching))
                guesses: dict[str, ToolCall] = {}
                for pattern in matching:
                    if pattern.tool.startswith(READ_ONLY) and (call := pattern.call(events[:at])):
                        guesses.setdefault(call.name, call)
                counts["calls"] += 1
                counts["commonest"] += event.call.name == commonest
                counts["named"] += event.call.name in named[:1]
                counts["guesses"] += len(guesses)
                counts["foreseen"] += event.call in guesses.values()
    return counts


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="agent-airline.jsonl.gz")
    for name, default in vars(Miner()).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    args = parser.parse_args()
    runs, miner = runs_by_task(args.file), Miner(args.context, args.support, args.threshold)
    counts = held_out(runs, miner)
    print(f"Replayed: {counts['calls']} calls of {len(runs)} tasks, each left out in turn; {miner}")
    for key, label in [
        ("commonest", "always the commonest tool"),
        ("named", "the likeliest pattern names the next tool"),
        ("foreseen", f"the whole call is among the {counts['guesses']} guesses that would run"),
    ]:
        print(f"{counts[key] / counts['calls']:6.1%}  {label}")


if __name__ == "__main__":
    main()
