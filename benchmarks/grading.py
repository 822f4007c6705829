"""`ptts grade` against math-verify: how many verdicts agree with the labels, and how fast.

PTTS_TEST_DATA names a folder whose `grading/` holds files with `answer`, `response` and `expected`.
Each side is timed as a whole command, start-up included.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

LABELLED = ["answer-forms.jsonl", "hard-answers.jsonl"]
TIMED = "gsm8k-solutions.jsonl.gz"


def read(path: Path) -> list[dict]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def grade_with_math_verify(path: Path) -> None:
    from math_verify import parse, verify

    for row in read(path):
        correct = verify(parse(f"\\boxed{{{row['answer']}}}"), parse(row["response"]))
        print(json.dumps({"correct": correct}))


def run(side: str, path: Path) -> tuple[str, float]:
    """How a side's verdicts compare with the labels, and the seconds that it took."""
    arguments = ["-m", "ptts", "grade"] if side == "ptts" else [__file__, "--baseline"]
    began = perf_counter()
    child = subprocess.run([sys.executable, *arguments, path], capture_output=True, text=True)
    seconds = perf_counter() - began
    verdicts = [json.loads(line)["correct"] for line in child.stdout.splitlines()]
    labels = [row["expected"] for row in read(path)]
    if len(verdicts) != len(labels):
        sys.exit(child.stderr)
    pairs = list(zip(labels, verdicts, strict=True))
    right, wrong = pairs.count((True, True)), pairs.count((False, True))
    return (
        f"{right + pairs.count((False, False)):,} of {len(pairs):,} agree; "
        f"accepts {right:,} of {sum(labels):,} right answers and {wrong} wrong"
    ), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--baseline", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.baseline:
        grade_with_math_verify(args.baseline)
        return
    if "PTTS_TEST_DATA" not in os.environ:
        sys.exit("Set PTTS_TEST_DATA to the folder that holds grading/.")
    folder = Path(os.environ["PTTS_TEST_DATA"], "grading")
    sides = ["math-verify", "ptts"]

    for name in LABELLED:
        for side in sides:
            print(f"{name}, {side}: {run(side, folder / name)[0]}")
    ratios = []
    for round_ in range(args.rounds):
        seconds = {}
        for side in reversed(sides) if round_ % 2 else sides:
            agreement, seconds[side] = run(side, folder / TIMED)
            print(f"{TIMED}, {side}: {seconds[side]:.2f} s; {agreement}")
        ratios.append(seconds["math-verify"] / seconds["ptts"])
    spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
    print(f"ptts is {median(ratios):.1f} times as fast (median of {len(ratios)}; {spread})")


if __name__ == "__main__":
    main()
