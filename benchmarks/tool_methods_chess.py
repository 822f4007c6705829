"""What the two speculative strategies save on recorded games of chess between GPT-5 and itself.

Each move and each guess takes its recorded tokens. A move that follows a wrong guess was never
recorded, and is taken to be as long as the true one.
"""

import json
import logging
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tool_methods_script import Canned, ScriptEngine, rows_of

import ptts
from ptts.core.engine import Request
from ptts.core.result import Usage
from ptts.core.tools import ToolSpec
from tests.even_pace import even_pace
from tests.scripted import END, Words

logging.disable(logging.INFO)

MOVE = ToolSpec("move", "", {"properties": {"to": {"type": "string"}}}, read_only=True)
RUNS = [
    *(("speculative-actions", k) for k in range(4)),
    *(("speculative-planning", k) for k in (2, 4, None)),
]


def played(games: Sequence[dict[str, Any]], strategy: str, k: int | None) -> Usage:
    words = Words()

    def moves_left(request: Request) -> list[dict[str, Any]]:
        return games[request.origin[0]]["steps"][words.decode(request.prompt).count("You called") :]

    def said(tokens: int, text: str) -> list[int]:
        return words.encode([" so"]) * (tokens - 2) + [*words.encode([text]), END]

    def written(move: str) -> str:
        return json.dumps({"name": "move", "arguments": {"to": move}})

    def player(request: Request) -> list[int]:
        step, *later = moves_left(request)
        call = f"<tool_call>{written(step['move'])}</tool_call>"
        return said(step["tokens"], call if later else f" \\boxed{{{step['move']}}}")

    def speculator(request: Request) -> list[int]:
        guess = moves_left(request)[0]["guesses"][str(k)]
        return said(guess["tokens"], "".join(f"\n{written(move)}" for move in guess["moves"]))

    def drafter(request: Request) -> list[int]:
        step, *later = moves_left(request)
        guess = step["guesses"]["1"]
        calls = "".join(f"<tool_call>{written(move)}</tool_call>" for move in guess["moves"][:1])
        return said(guess["tokens"], calls if later else " \\boxed{0}")

    draft = ScriptEngine(words, speculator if "actions" in strategy else drafter, stride=64)
    engine, total = ScriptEngine(words, player, stride=64), Usage()
    with ptts.Solver(
        engine=engine,
        roles={"draft": {"engine": draft}},
        tools=[Canned(MOVE)],
        max_tokens=10**5,
        seed=0,
    ) as solver:
        for result in solver.solve([game["game"] for game in games], strategy, options={"k": k}):
            assert result.error is None, result.error
            total.add(result.usage)
    return total


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="speculation-chess.jsonl.gz")
    games = rows_of(parser.parse_args().file)
    print(f"Replayed: {sum(len(game['steps']) for game in games)} moves of {len(games)} games")
    print(f"{'':32}{'sequential':>12}{'saved':>8}{'generated':>12}{'times':>7}")
    alone = None
    for strategy, k in RUNS:
        with even_pace() as decoded:
            usage = played(games, strategy, k)
        usage.generated_tokens = decoded.total()
        alone = alone or usage
        print(
            f"{f'{strategy} k={k}'.replace('=None', ' learnt'):32}{usage.sequential_tokens:12,}"
            f"{1 - usage.sequential_tokens / alone.sequential_tokens:8.1%}"
            f"{usage.generated_tokens:12,}{usage.generated_tokens / alone.generated_tokens:7.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
