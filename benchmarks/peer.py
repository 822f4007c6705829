"""`race` on vLLM against its-hub's self-consistency and its Beta stop, on a vLLM server.

The server has all the cores, all problems are sent at once, and both read answers with our grader.
"""

import asyncio
import atexit
import re
from argparse import Namespace
from contextlib import ExitStack
from functools import partial
from typing import Any

import aiohttp
import httpx
from harness import TEMPERATURE, Job, arguments, in_fresh_processes, print_speed
from solving import solving

from ptts.core.problem import Question
from ptts.graders import AllGraders
from tests.vllm_server import vllm_server

PEERS = ("SelfConsistency", "BetaSelfConsistency")


def its_hub_on_a_server(args: Namespace) -> dict[str, Job]:
    import its_hub

    atexit.register((stack := ExitStack()).close)
    address = stack.enter_context(vllm_server(args.model, generation_config="vllm", seed=args.seed))
    extract = partial(AllGraders()(Question("")).extract, truncated=False)

    async def solve(name: str, questions: list[str], n: int, max_tokens: int) -> None:
        model = its_hub.OpenAICompatibleLanguageModel(
            endpoint=f"{address}/v1",
            api_key="none",
            model_name=args.model,
            temperature=TEMPERATURE,
            max_completion_tokens=max_tokens,
        )
        algorithm = getattr(its_hub, name)(
            consistency_space_projection_func=extract,
            orchestrator=its_hub.LMOrchestrator(max_concurrency=-1),
        )
        # Its own connection pool holds back all but 100 requests, and gives up after 300 s.
        unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
        async with aiohttp.ClientSession(**unlimited) as client:
            model._get_session = lambda loop: client
            await asyncio.gather(*(algorithm.ainfer(model, each, budget=n) for each in questions))

    def job(name: str, *work: Any) -> float:
        before = _generated(address)
        asyncio.run(solve(name, *work))
        return _generated(address) - before

    return {name: partial(job, name) for name in PEERS}


def _generated(address: str) -> float:
    """By the server's count, as its-hub's own leaves out the requests that it cancels."""
    metrics = httpx.get(f"{address}/metrics", trust_env=False).text
    return sum(map(float, re.findall(r"^vllm:generation_tokens_total\S* (\S+)", metrics, re.M)))


if __name__ == "__main__":
    args = arguments(problems=40, max_tokens=256)
    rounds = in_fresh_processes(args, its_hub_on_a_server, solving("race"))
    for peer in PEERS:
        print_speed(rounds, "race", peer)
