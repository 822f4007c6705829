"""The server engine against a real vLLM server."""

import re

import httpx
import pytest

import ptts
from ptts.engines import DEMO_MODEL
from tests.scripted import as_strategy
from tests.served import eventually
from tests.strategies.test_deer import leaves_where_it_says_wait
from tests.vllm_server import vllm_server

pytestmark = pytest.mark.live

STORY = "Tell a very long story about a lighthouse keeper."


@pytest.fixture(scope="module")
def url():
    # In bfloat16 a near tie falls either way with the batch, and these tests compare greedy texts.
    arguments = {"dtype": "float32", "max_model_len": 2048, "kv_cache_memory_bytes": 2**29}
    with vllm_server(DEMO_MODEL, **arguments) as address:
        yield address


@pytest.fixture(scope="module")
def solver(url):
    with ptts.Solver(base_url=url) as solver:
        yield solver


def running(url):
    metrics = httpx.get(f"{url}/metrics", trust_env=False).text
    return sum(
        map(float, re.findall(r"^vllm:num_requests_(?:running|waiting)\{.* (.+)", metrics, re.M))
    )


def test_cancelling_frees_the_servers_requests(url, solver):
    async def body(ctx):
        traces = await ctx.wait(ctx.start(5), until=3)
        seen.append(running(url))
        ctx.cancel(traces[:3])
        await ctx.wait(traces[3:], until=20)
        seen.append(running(url))

    seen = []
    assert solver.solve([STORY], as_strategy(body), temperature=0, max_tokens=999)[0].error is None
    assert seen == [5, 2]
    eventually(lambda: running(url) == 0, seconds=5)


@pytest.mark.parametrize("strategy", ["deepprune", "race"])
def test_strategies_drop_traces_through_it(url, solver, strategy):
    question = "A spider has 8 legs. How many legs does a spider have?"
    options = {"depth": 6, "finish": 2} if strategy == "deepprune" else {}
    [result] = solver.solve([question], strategy, n=8, options=options, max_tokens=48, seed=0)
    assert (result.error, result.usage.traces_cancelled > 0) == (None, True)
    eventually(lambda: running(url) == 0, seconds=5)


def test_deer_leaves_through_it(solver):
    leaves_where_it_says_wait(solver)


def test_ids_logprobs_and_scores_are_those_of_a_local_engine(solver, on_vllm):
    async def body(ctx):
        [trace] = await ctx.wait(ctx.resume(await ctx.wait(ctx.start(limit=2))))
        scores = await ctx.likelihood(" a time", after="Once upon")
        seen.append((trace.ids, trace.logprobs + trace.confidences + scores))

    seen = []
    for each in (solver, on_vllm):
        strategy = as_strategy(body, ptts.Needs(("scoring",), logprobs=5))
        assert each.solve([STORY], strategy, temperature=0, max_tokens=4)[0].error is None
    assert seen[0][0] == seen[1][0]
    assert seen[0][1] == pytest.approx(seen[1][1], abs=0.2)


def test_a_chat_says_the_same(url, solver):
    def said(each):
        asked = ["Say hello.", STORY]
        results = each.solve(asked, "single", temperature=0, max_tokens=16)
        return [(r.text, r.error, r.usage.generated_tokens) for r in results]

    with ptts.Solver(base_url=url, engine_args={"dialect": "chat"}, instruction="") as other:
        assert other._runner.model.features == {"text", "prompts", "logprobs"}
        assert said(other) == said(solver)
