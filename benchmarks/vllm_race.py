"""How much sooner `race` on vLLM is done than a bare `LLM.generate(n=N)`, whose vote is free.

A few live runs say little of accuracy, so both are then replayed on the baseline's own samples.
"""

import json
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import arguments, in_fresh_processes, print_speed, problems_of
from recorded import replayed
from solving import solving
from vllm_vote import bare_generate

from ptts.files.recordings import recording_line
from ptts.plan import make_plan

REPEATS = 400


def recording(args: Namespace, scratch: Path) -> Path:
    seeds = [json.loads(path.read_text()) for path in sorted(scratch.glob("*.json"))]
    with (path := scratch / "recording.jsonl").open("w") as file:
        for problem, *groups in zip(problems_of(args), *seeds, strict=True):
            samples = [sample for group in groups for sample in group]
            line = {"length_scale": args.max_tokens, "samples": samples}
            print(json.dumps(recording_line(problem) | line), file=file)
    return path


def main() -> None:
    args = arguments(problems=40, max_tokens=256)
    with TemporaryDirectory() as scratch:
        rounds = in_fresh_processes(args, bare_generate, solving("race"), scratch=scratch)
        print_speed(rounds, "race", "LLM.generate")
        path = recording(args, Path(scratch))
        vote, race = (replayed(make_plan(s, n=args.n), path, REPEATS) for s in ("vote", "race"))
    print(f"Replayed {REPEATS} times: vote {vote.accuracy:.1f}% right; race {race.against(vote)}")


if __name__ == "__main__":
    main()
