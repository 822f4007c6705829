"""What the runtime costs by itself, on an engine that costs nothing: a token a trace a step."""

import argparse
from collections.abc import Sequence
from statistics import median
from time import perf_counter
from typing import NamedTuple

from harness import hardware, summary

import ptts
from ptts.core.engine import Capacity, Output, ProbePrompt, Request
from ptts.core.families import ANY_THINKING
from ptts.core.grader import Grader
from ptts.core.problem import Question
from ptts.core.sampling import Sampling
from ptts.core.tokens import Statistics
from ptts.engines import TOKEN_LEVEL

N = 8
WORD, END, PROBE_PROMPT, ANSWER = range(4)


class PromptFormat:
    sampling = Sampling()
    length_scale = sampling.max_tokens
    thinking = ANY_THINKING

    def instruction(self, grader: Grader) -> str:
        return ""

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        return [WORD] * 50, ""

    def encode(self, text: str) -> list[int]:
        return [PROBE_PROMPT]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(map([" word", "", "\\boxed{", "1}"].__getitem__, ids))

    def probe_prompt(self, text: str) -> ProbePrompt:
        return ProbePrompt("\\boxed{", 4, lambda token: token.id == ANSWER)


class FreeEngine:
    """Its traces all have one length, and its outputs are made anew for each token."""

    name, features, format = "free", TOKEN_LEVEL, PromptFormat()
    capacity = Capacity(context_length=10**6, kv_tokens=10**12, max_requests=10**6)

    def __init__(self, length: int) -> None:
        self.widest = 0
        self._length = length
        self._live: dict[int, tuple[list[int], int | None, str]] = {}

    def add(self, request: Request) -> None:
        probe = request.prompt[-1] == PROBE_PROMPT
        left = 2 if probe else self._length - len(request.prompt) + request.reply_from
        # The tokens to come, backwards.
        beyond = max(left - request.max_tokens, 0)
        script = [END, ANSWER, PROBE_PROMPT][beyond:left] + [WORD] * (left - max(beyond, 3))
        self._live[request.id] = script, request.logprobs, "limit" if beyond else "end"
        self.widest = max(self.widest, len(self._live))

    def abort(self, ids: Sequence[int]) -> None:
        for id_ in ids:
            del self._live[id_]

    def step(self) -> list[Output]:
        outputs, ended = [], []
        top_logprobs = [-1.0] * 20
        for id_, (script, k, ending) in self._live.items():
            output = Output(id_, [script.pop()])
            if k is not None:
                output.statistics = Statistics.of(-1.0, top_logprobs[:k], [])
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


class Load(NamedTuple):
    problems: int
    length: int
    calls: int = 1
    """A light load is repeated, so that both sides are timed over as many tokens."""


def speed(strategy: str, load: Load) -> tuple[float, int]:
    """Tokens a second, and the most traces that were alive at once."""
    # DeepConf's warm-up would otherwise agree, and end each problem before its watch has run.
    options = {"consensus": 2} if strategy == "deepconf" else {}
    questions, engine = ["Q"] * load.problems, FreeEngine(load.length)
    with ptts.Solver(engine=engine, max_tokens=load.length, length_scale=load.length) as solver:
        began = perf_counter()
        calls = [solver.solve(questions, strategy, n=N, options=options) for _ in range(load.calls)]
        seconds = perf_counter() - began
        if wrong := [result for results in calls for result in results if result.answer != "1"]:
            raise SystemExit(f"{strategy} failed: {wrong[0]}")
        return solver.generated_tokens / seconds, engine.widest


def compare(strategy: str, light: Load, heavy: Load, rounds: int) -> None:
    pairs = [(speed(strategy, light), speed(strategy, heavy)) for _ in range(rounds)]
    (_, few), (_, many) = pairs[-1]
    print(
        f"{strategy}, {many:,} live traces of {heavy.length:,} tokens against {few:,} of "
        f"{light.length:,}: time a token {summary(a / b for (a, _), (b, _) in pairs)}; "
        f"{median(rate for _, (rate, _) in pairs):,.0f} tokens a second",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_known_args()[0].rounds
    print(f"No model, on {hardware()}")
    # DeepConf runs half of a problem's traces at a time.
    for strategy, problems in {"vote": 4096 // N, "deepconf": 4096 // N * 2}.items():
        compare(strategy, Load(problems // 10, 250, calls=10), Load(problems, 250), rounds)
    for strategy in ("vote", "race", "deepconf", "parallel-probe", "dpts"):
        compare(strategy, Load(2, 3200, calls=10), Load(2, 32_000), rounds)


if __name__ == "__main__":
    main()
