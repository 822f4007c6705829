"""What the runtime costs by itself, on an engine that costs nothing: a token a trace a step."""

import argparse
from collections.abc import Sequence
from statistics import median
from time import perf_counter

from harness import hardware, summary

import ptts
from ptts.core.engine import Capacity, Cue, Output, Request
from ptts.core.plugins import Grader
from ptts.core.problem import Question
from ptts.core.sampling import Sampling
from ptts.core.tokens import Statistics
from ptts.engines import FEATURES

N = 8
WORD, END, CUE, ANSWER = range(4)


class Format:
    sampling = Sampling()

    def instruction(self, grader: Grader) -> str:
        return ""

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        return [WORD] * 50, ""

    def encode(self, text: str) -> list[int]:
        return [CUE]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(map([" word", "", "\\boxed{", "1}"].__getitem__, ids))

    def cue(self, text: str) -> Cue:
        return Cue("\\boxed{", 4, lambda token: token.id == ANSWER)


class FreeEngine:
    """Its traces all have one length, and its outputs are made anew for each token."""

    name, features, format = "free", FEATURES["vllm"], Format()

    def __init__(self, traces: int, length: int) -> None:
        self.capacity = Capacity(context_length=10**6, kv_tokens=10**12, max_requests=traces)
        self._length = length
        self._live: dict[int, tuple[list[int], int | None, str]] = {}

    def add(self, request: Request) -> None:
        left = self._length - len(request.prompt) + request.reply_from
        backwards = [END, ANSWER, CUE][: max(left, 0)] + [WORD] * (left - 3)
        script = [END, ANSWER] if request.prompt[-1] == CUE else backwards
        ending = "end" if len(script) <= request.max_tokens else "limit"
        self._live[request.id] = script[-request.max_tokens :], request.logprobs, ending

    def abort(self, ids: Sequence[int]) -> None:
        for id_ in ids:
            del self._live[id_]

    def step(self) -> list[Output]:
        outputs, ended = [], []
        top_ids, top_logprobs = list(range(20)), [-1.0] * 20
        for id_, (script, k, ending) in self._live.items():
            output = Output(id_, [script.pop()])
            if k is not None:
                output.statistics = Statistics([-1.0], top_ids[:k], top_logprobs[:k])
            if not script:
                output.finish = ending
                ended.append(id_)
            outputs.append(output)
        self.abort(ended)
        return outputs

    def preemptions(self) -> int:
        return 0

    def close(self) -> None:
        pass


def speed(strategy: str, traces: int, length: int, problems: int) -> float:
    """Tokens a second, with so many traces alive."""
    # DeepConf's warm-up would otherwise agree, and end each problem before its watch has run.
    options = {"consensus": 2} if strategy == "deepconf" else {}
    with ptts.Solver(engine=FreeEngine(traces, length), max_tokens=length) as solver:
        began = perf_counter()
        results = solver.solve(["Q"] * problems, strategy, n=N, options=options)
        seconds = perf_counter() - began
    if wrong := [result for result in results if result.answer != "1"]:
        raise SystemExit(f"{strategy} failed: {wrong[0]}")
    return sum(result.usage.generated_tokens for result in results) / seconds


def compare(
    label: str, strategy: str, small: tuple[int, int, int], large: tuple[int, int, int], rounds: int
) -> None:
    pairs = [(speed(strategy, *small), speed(strategy, *large)) for _ in range(rounds)]
    fastest = median(large for _, large in pairs)
    ratios = summary(small / large for small, large in pairs)
    print(f"{strategy}, {label}: time a token {ratios}; {fastest:,.0f} tokens a second", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_known_args()[0].rounds
    print(f"No model, on {hardware()}")
    for strategy in ("vote", "deepconf"):
        # DeepConf runs half of a problem's traces at a time.
        filling = 4096 // N * (1 if strategy == "vote" else 2)
        small, large = (410, 500, filling // 4), (4096, 500, filling)
        compare("4,096 live traces / 410", strategy, small, large, rounds)
    for strategy in ("vote", "race", "deepconf", "parallel-probe", "dpts"):
        compare("32,000 tokens / 3,200", strategy, (256, 3200, 4), (256, 32_000, 4), rounds)


if __name__ == "__main__":
    main()
