"""How many problems a bad network costs, on a loopback mock: `python benchmarks/server_faults.py`.

It needs no model, and takes about three minutes, most of them spent waiting.
"""

import time
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import ptts
from tests.served import GOOD, chunk, mock_server

Body = dict[str, Any]

REPLY = [*[chunk(" hm")] * 8, *GOOD]


def cutting(body: Body) -> list[Any]:
    random = Random(body["seed"])
    return REPLY[: random.randrange(1, 11)] if random.random() < 0.05 else REPLY


def forever(event: Any, pause: float) -> Callable[[Body], Iterator[Any]]:
    def respond(_: Body) -> Iterator[Any]:
        while True:
            time.sleep(pause)
            yield event

    return respond


def refusing(seconds: float) -> Callable[[Body], Any]:
    began: list[float] = []

    def respond(_: Body) -> Any:
        began.append(now := time.monotonic())
        return (429, {}, {"error": "slow down"}) if now < began[0] + seconds else REPLY

    return respond


def report(
    fault: str,
    respond: Callable[[Body], Any],
    strategy: str,
    problems: int,
    max_tokens: int | None = None,
    **arguments: Any,
) -> None:
    with (
        mock_server(respond) as server,
        ptts.Solver(base_url=server.url, engine_args=arguments, seed=0) as solver,
    ):
        began = time.monotonic()
        results = solver.solve(["Q"] * problems, strategy, n=16, max_tokens=max_tokens)
        seconds = time.monotonic() - began
    failed = sum(result.error is not None for result in results)
    noted = sum(bool(result.notes) for result in results)
    print(
        f"{fault}, {strategy}: {failed} of {problems} failed, {noted} with a note, "
        f"{len(server.requests):,} requests, {seconds:.0f} s",
        flush=True,
    )


if __name__ == "__main__":
    report("5% of streams cut", cutting, "vote", 100)
    report("5% of streams cut", cutting, "race", 100)
    report("5% of streams cut, no retries", cutting, "vote", 100, retries=0)
    report("endless streams", forever(chunk(" on"), 0.002), "vote", 1, max_tokens=1000)
    report("only comments", forever(": keep-alive", 0.5), "vote", 1, timeout=2)
    report("429 for a minute", refusing(60), "vote", 100)
