"""Times a baseline and ptts in turn, each in a fresh process, and prints the median ratio."""

import argparse
import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter

from ptts.engines import DEMO_MODEL

EXAMPLES = Path(__file__).parent.parent / "examples" / "problems.jsonl"
TEMPERATURE = 0.7

Job = Callable[[list[str], int, int], int]
"""Solves questions with n traces of at most so many tokens each; returns the tokens generated."""
Side = Callable[[argparse.Namespace], Job]


def compare(
    baseline_name: str,
    baseline: Side,
    ours: Side,
    *,
    problems: int,
    max_tokens: int = 160,
    by_time: bool = False,
) -> None:
    """The ratio is of tokens a second or, `by_time`, of the time for the whole job."""
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--model", default=DEMO_MODEL)
    parser.add_argument("--file", type=Path, default=EXAMPLES, help="JSON Lines of problems")
    parser.add_argument("--problems", type=int, default=problems)
    parser.add_argument("-n", type=int, default=16)
    parser.add_argument("--max-tokens", type=int, default=max_tokens)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", choices=["baseline", "ours"], help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=int, default=0, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        _measure((baseline if args.side == "baseline" else ours)(args), args)
        return

    print(f"{args.model}, {args.problems} problems x {args.n}, live on {hardware()}")
    ratios = []
    for seed in range(args.rounds):
        order = ["baseline", "ours"] if seed % 2 == 0 else ["ours", "baseline"]
        runs = {side: _in_subprocess(side, seed) for side in order}
        speed = {side: (1 if by_time else tokens) / time for side, (tokens, time) in runs.items()}
        ratios.append(speed["ours"] / speed["baseline"])
        said = {
            side: f"{tokens:,.0f} tokens in {time:.1f} s" for side, (tokens, time) in runs.items()
        }
        print(f"  {baseline_name} {said['baseline']}; ptts {said['ours']}", flush=True)
    print(f"ptts / {baseline_name}: {summary(ratios)}")


def summary(ratios: list[float]) -> str:
    return f"{median(ratios):.2f} (median of {len(ratios)}; {min(ratios):.2f} to {max(ratios):.2f})"


def _measure(job: Job, args: argparse.Namespace) -> None:
    lines = args.file.read_text().splitlines()[: args.problems]
    job(["A warm-up."], 2, 8)
    began = perf_counter()
    tokens = job([json.loads(line)["problem"] for line in lines], args.n, args.max_tokens)
    print(f"\nmeasured {tokens} {perf_counter() - began}")


def _in_subprocess(side: str, seed: int) -> tuple[float, float]:
    private = {
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    command = [sys.executable, *sys.argv, "--side", side, "--seed", str(seed)]
    child = subprocess.run(command, capture_output=True, text=True, env=os.environ | private)
    if child.returncode:
        sys.exit(child.stderr)
    tokens, seconds, *_ = child.stdout.rpartition("\nmeasured ")[2].split()
    return float(tokens), float(seconds)


def hardware() -> str:
    try:
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).splitlines()[0]
    except (OSError, subprocess.CalledProcessError):
        return f"{os.cpu_count()} {platform.machine()} CPU cores"
