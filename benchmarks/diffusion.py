"""A diffusion model beside an autoregressive one, on one device, library and precision.

It gives accuracy against tokens a pass on ParallelBench's list tasks, and then speed over output
lengths and batch sizes.
"""

import gc
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from itertools import product
from statistics import fmean, median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import torch
from harness import hardware, summary
from parallel_bench import TASKS, Case, cases
from transformers import AutoModelForCausalLM, AutoTokenizer

import ptts
from ptts.core.errors import PttsError
from ptts.engines.loading import ModelSpec, explained
from ptts.engines.selection import load_engine
from ptts.engines.transformers.diffusion import DiffusionEngine, denoising
from ptts.engines.transformers.pretrained import load_pretrained

# Ignoring the end token would flatter diffusion, whose canvases of padding settle at once.
LONG_REPLY = "Write a history of {} in twenty long chapters, with at least 10,000 words."
SUBJECTS = ("bridges", "glass", "maps", "clocks", "bread", "printing", "sailing", "medicine")

Scores = dict[str, float]
"""One column of the table of accuracy."""


class Run(NamedTuple):
    replies: list[str]
    tokens: int
    """Of the replies, without the rest of a last canvas."""
    passes: int
    seconds: float

    @property
    def tokens_a_pass(self) -> float:
        return self.tokens / self.passes

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds


Writer = Callable[[Sequence[str], int], Run]
"""Replies to prompts, in at most so many tokens each."""
Speeds = dict[tuple[int, int], list[Run]]
"""By output length and batch size."""


def arguments() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/diffusiongemma-26B-A4B-it", help="or: tiny")
    parser.add_argument("--baseline", default="google/gemma-4-26B-A4B-it")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--cases", type=int, default=25, help="for each task and length of list")
    parser.add_argument("--max-tokens", type=int, default=256, help="of a reply to a list task")
    parser.add_argument("--steps", type=int, nargs="+", default=[1, 2, 4, 8, 48], help="at most")
    parser.add_argument("--lengths", type=int, nargs="+", default=[256, 1024, 4096])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def through_ptts(solver: ptts.Solver) -> Writer:
    def write(prompts: Sequence[str], max_tokens: int) -> Run:
        began = perf_counter()
        results = solver.solve(prompts, "single", max_tokens=max_tokens, keep_traces=True)
        seconds = perf_counter() - began
        if error := next((result.error for result in results if result.error), None):
            sys.exit(f"Error: {error}")
        tokens = sum(trace.length for result in results for trace in result.traces or ())
        passes = sum(result.usage.sequential_tokens for result in results)
        return Run([result.text for result in results], tokens, passes, seconds)

    return write


def through_generate(args: Namespace) -> Writer:
    """The baseline has transformers' own decoding too."""
    with explained(f"cannot load {args.baseline}"):
        model = load_pretrained(AutoModelForCausalLM, args.baseline, {"dtype": args.dtype})
        tokenizer = AutoTokenizer.from_pretrained(args.baseline, padding_side="left")
    ends = torch.tensor(model.generation_config.eos_token_id, device=model.device)
    size = max(args.batches)
    torch.manual_seed(args.seed)

    def write(prompts: Sequence[str], max_tokens: int) -> Run:
        replies, tokens, began = [], 0, perf_counter()
        for first in range(0, len(prompts), size):
            chats = [[{"role": "user", "content": text}] for text in prompts[first : first + size]]
            batch = tokenizer.apply_chat_template(
                chats, add_generation_prompt=True, padding=True, return_tensors="pt"
            ).to(model.device)
            rows = model.generate(**batch, max_new_tokens=max_tokens)
            rows = rows[:, batch["input_ids"].shape[1] :]
            ended = torch.isin(rows, ends).int()
            tokens += int((ended.cumsum(1) - ended == 0).sum())
            replies += tokenizer.batch_decode(rows, skip_special_tokens=True)
        return Run(replies, tokens, tokens, perf_counter() - began)

    return write


def scores(write: Writer, problems: Sequence[Case], max_tokens: int) -> Scores:
    run = write([case.prompt for case in problems], max_tokens)
    right: dict[str, list[bool]] = {name: [] for name in (*TASKS, "all")}
    for case, reply in zip(problems, run.replies, strict=True):
        for name in case.task, "all":
            right[name].append(case.accepts(reply))
    shares = {f"{name}, %": 100 * fmean(verdicts) for name, verdicts in right.items()}
    return {"tokens a pass": run.tokens_a_pass} | shares


def speeds(write: Writer, args: Namespace) -> Speeds:
    runs: Speeds = {}
    for length, batch in product(args.lengths, args.batches):
        prompts = [LONG_REPLY.format(SUBJECTS[row % len(SUBJECTS)]) for row in range(batch)]
        write(prompts, 4)  # a warm-up
        runs[length, batch] = [write(prompts, length) for _ in range(args.rounds)]
    return runs


def print_scores(columns: dict[str, Scores]) -> None:
    print("\n" + " " * 18 + "".join(f"{name:>16}" for name in columns))
    for row in next(iter(columns.values())):
        print(f"{row:18}" + "".join(f"{column[row]:16.1f}" for column in columns.values()))


def print_speeds(diffusion: Speeds, baseline: Speeds) -> None:
    print("\nEach pair is diffusion / autoregressive. Prefill is timed too.")
    print("limit  batch    mean length    tokens a second  tokens a pass  times as fast")
    for (length, batch), ours in diffusion.items():
        sides = ours, baseline[length, batch]
        lengths = " / ".join(f"{fmean(run.tokens for run in runs) / batch:.0f}" for runs in sides)
        rates = " / ".join(f"{median(run.rate for run in runs):,.0f}" for runs in sides)
        a_pass = fmean(run.tokens_a_pass for run in ours)
        ratio = summary(first.rate / second.rate for first, second in zip(*sides, strict=True))
        print(f"{length:5}{batch:7}{lengths:>15}{rates:>19}{a_pass:15.1f}  {ratio}")


def of_diffusion(args: Namespace, problems: Sequence[Case]) -> tuple[Speeds, dict[str, Scores]]:
    settings = {"dtype": args.dtype, "max_num_seqs": max(args.batches)}
    spec = ModelSpec(model=args.model, engine="transformers", engine_args=settings, instruction="")
    if not isinstance(engine := load_engine(spec), DiffusionEngine):
        sys.exit(f"Error: {args.model} is not a diffusion model")
    with ptts.Solver(engine=engine, seed=args.seed, extract=lambda reply: None) as solver:
        write, columns = through_ptts(solver), {}
        runs = speeds(write, args)
        for steps in args.steps:
            engine.settings = denoising({"max_denoising_steps": steps})
            columns[f"steps <= {steps}"] = scores(write, problems, args.max_tokens)
    return runs, columns


def main(args: Namespace, scratch: str) -> None:
    print(f"{args.model} beside {args.baseline}, {args.dtype}, live on {hardware()}", flush=True)
    if args.model == "tiny":
        from tests.tiny import save_diffusion

        args.model = save_diffusion(scratch, max_denoising_steps=8)
        print("Its weights are random: these figures show only that the benchmark runs.")
    problems = list(cases(args.cases, args.seed))
    diffusion, columns = of_diffusion(args, problems)
    gc.collect()  # the two do not fit one card, so they cannot take turns
    write = through_generate(args)
    baseline = speeds(write, args)
    columns["autoregressive"] = scores(write, problems, args.max_tokens)
    print_scores(columns)
    print_speeds(diffusion, baseline)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        try:
            main(arguments(), folder)
        except PttsError as error:
            sys.exit(f"Error: {error}")
