"""How well a pair judge tells, from two prefixes, whether their traces end in the same answer.

The baseline is chance, an AUROC of 0.5. Both judges get the same pairs of unseen problems.
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import fmean, quantiles
from tempfile import TemporaryDirectory

from ptts.eval.judge_pairs import Pair, auroc, labelled_pairs, split_by_problem, subsample
from ptts.eval.judge_settings import Training
from ptts.eval.judge_training import fit, trained_scores
from ptts.files.problems import read_problems
from ptts.scoring.embeddings import Embedder

RECORDING = "recordings/text/r1-distill-llama-8b-math100.jsonl.gz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("judge", choices=["embedding", "trained"])
    parser.add_argument("--recording", type=Path, help=f"by default $PTTS_TEST_DATA/{RECORDING}")
    parser.add_argument("--pairs", type=int, default=400, help="to fit on")
    parser.add_argument("--test-pairs", type=int, default=600)
    parser.add_argument("--max-length", type=int, default=128, help="of the trained judge")
    args = parser.parse_args()
    path = args.recording or Path(os.environ.get("PTTS_TEST_DATA", "."), RECORDING)

    training = Training(held_out=0.4, max_length=args.max_length, batch_size=8)
    pairs = labelled_pairs(read_problems(path), training.depth)
    seen, unseen = split_by_problem(pairs, training.held_out, training.seed)
    seen = subsample(seen, args.pairs, training.seed)
    unseen = subsample(unseen, args.test_pairs, training.seed)
    for name, part in [("all", pairs), ("fitted on", seen), ("tested on", unseen)]:
        problems, same = len({p.problem for p in part}), fmean(p.same for p in part)
        print(f"{name}: {len(part)} pairs of {problems} problems, {same:.0%} agree", flush=True)

    if args.judge == "embedding":
        cosines = _cosines(seen + unseen)
        known, scores = cosines[: len(seen)], cosines[len(seen) :]
        threshold = max(range(100), key=lambda t: sum(_recalls(known, seen, t / 100))) / 100
    else:
        with TemporaryDirectory() as folder:
            fit(seen, Path(folder), training)
            scores, threshold = trained_scores(Path(folder), unseen), 0.0
    for name, within in [("AUROC", False), ("AUROC within problems", True)]:
        low, high = _interval(scores, unseen, within)
        print(f"{name}: {auroc(scores, unseen, within=within):.2f} ({low:.2f} to {high:.2f})")
    joined, parted = _recalls(scores, unseen, threshold)
    print(f"at {threshold}: joins {joined:.0%} of agreeing pairs, parts {parted:.0%} of the others")


def _cosines(pairs: list[Pair]) -> list[float]:
    texts = sorted({text for pair in pairs for text in (pair.first, pair.second)})
    vectors = {text: v for text, (v, _) in zip(texts, Embedder().load()(texts), strict=True)}
    return [float(vectors[pair.first] @ vectors[pair.second]) for pair in pairs]


def _recalls(scores: list[float], pairs: list[Pair], threshold: float) -> tuple[float, float]:
    verdicts = [(score >= threshold, pair.same) for score, pair in zip(scores, pairs, strict=True)]
    return fmean(v for v, same in verdicts if same), fmean(
        not v for v, same in verdicts if not same
    )


def _interval(scores: list[float], pairs: list[Pair], within: bool) -> tuple[float, float]:
    """95%, from resampling whole problems."""
    problems = defaultdict(list)
    for score, pair in zip(scores, pairs, strict=True):
        problems[pair.problem].append((score, pair))
    random, values = Random(0), []
    for _ in range(500):
        drawn = enumerate(random.choices(list(problems.values()), k=len(problems)))
        rows = [(s, pair._replace(problem=str(i))) for i, group in drawn for s, pair in group]
        values.append(auroc(*zip(*rows, strict=True), within=within))
    low, *_, high = quantiles([value for value in values if value is not None], n=40)
    return low, high


if __name__ == "__main__":
    main()
