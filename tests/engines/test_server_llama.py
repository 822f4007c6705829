"""The server engine against a real `llama-server`. `make llama` sets it up, and runs these."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

import ptts
from tests.scripted import as_strategy
from tests.served import eventually

FOLDER = Path(os.environ.get("PTTS_TEST_LLAMA", ""))
EXAMPLES = Path(__file__).parents[2] / "examples" / "problems.jsonl"
STORY = "Tell a very long story about a lighthouse keeper."

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif("PTTS_TEST_LLAMA" not in os.environ, reason="`make llama` runs it"),
]


@contextmanager
def llama_server(size, *flags):
    """Yields its address. The alias leads ptts to the model's tokenizer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [FOLDER / "env/bin/llama-server", "--model", FOLDER / f"{size}.gguf", *flags]
    command += ["--alias", f"HuggingFaceTB/SmolLM2-{size}-Instruct", "--log-disable"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--threads", "1"]
    command += ["--parallel", "8", "--ctx-size", "4096"]

    def ready():
        assert server.poll() is None, "the server has ended"
        with suppress(httpx.HTTPError):
            return httpx.get(f"{address}/health", trust_env=False).is_success

    with subprocess.Popen(command) as server:
        try:
            eventually(ready, seconds=120)
            yield address
        finally:
            server.kill()


def drafting_server():
    draft = ["--model-draft", FOLDER / "135M.gguf", "--spec-type", "draft-simple"]
    return llama_server("360M", *draft, "--spec-draft-n-max", "4", "--threads-draft", "1")


@pytest.fixture(scope="module")
def url():
    with llama_server("135M") as address:
        yield address


@pytest.fixture(scope="module")
def solver(url):
    with ptts.Solver(base_url=url) as solver:
        yield solver


@pytest.fixture(scope="module")
def drafting():
    with drafting_server() as address, ptts.Solver(base_url=address) as solver:
        yield solver


def busy(url):
    return sum(slot["is_processing"] for slot in httpx.get(f"{url}/slots", trust_env=False).json())


def solve_examples(solver, strategy, count):
    problems = [json.loads(line) for line in EXAMPLES.read_text().splitlines()[:count]]
    options = {"depth": 16, "finish": 3} if strategy == "deepprune" else {}
    return solver.solve(problems, strategy, n=6, options=options, max_tokens=96, seed=0)


@pytest.mark.parametrize("strategy", ["vote", "race", "deepprune"])
def test_strategies_solve_the_examples(url, solver, strategy):
    results = solve_examples(solver, strategy, 3)
    assert [result.error for result in results] == [None] * 3
    assert any(result.correct for result in results)
    assert not any(result.usage.drafted_tokens for result in results)
    eventually(lambda: busy(url) == 0)


def test_cancelling_frees_the_slots(url, solver):
    async def body(ctx):
        await ctx.wait(ctx.start(3), until=3)
        seen.append(busy(url))

    seen = []
    [result] = solver.solve([STORY], as_strategy(body), temperature=0, max_tokens=400)
    assert (seen, result.error) == ([3], None)
    eventually(lambda: busy(url) == 0, seconds=5)


def test_ids_and_logprobs_are_those_of_transformers(solver):
    async def body(ctx):
        [trace] = await ctx.wait(ctx.resume(await ctx.wait(ctx.start(limit=1))))
        seen.append((trace.ids, trace.logprobs + trace.confidences))

    seen, strategy = [], as_strategy(body, ptts.Needs(logprobs=5))
    with ptts.Solver(solver._runner.model.engine.served_as, engine="transformers") as local:
        for each in (solver, local):
            [result] = each.solve(["Say hello."], strategy, temperature=0, max_tokens=6)
            assert result.error is None
    assert seen[0][0] == seen[1][0]
    assert seen[0][1] == pytest.approx(seen[1][1], abs=0.3)  # its weights have 8 bits


def test_its_own_top_k_of_40_does_not_apply(solver):
    async def body(ctx):
        firsts.extend(trace.ids[0] for trace in await ctx.wait(ctx.start(48, limit=1)))

    firsts = []
    solver.solve(["Hi"], as_strategy(body), temperature=50, seed=0)
    assert len(set(firsts)) > 40


def test_characters_of_several_tokens_are_whole(solver):
    async def body(ctx):
        traces.extend(await ctx.wait(ctx.start(prefix="🦊" + " 🦊" * 7, limit=8)))

    traces = []
    [result] = solver.solve(["Foxes!"], as_strategy(body, ptts.Needs(logprobs=2)), temperature=0)
    assert (traces[0].text, result.usage.generated_tokens) == ("🦊" + " 🦊" * 9, 8)


def test_a_chat_says_the_same(url, solver):
    with ptts.Solver(base_url=url, engine_args={"dialect": "chat"}, instruction="") as chat:
        assert chat._runner.model.features == {"text", "prompts", "logprobs"}
        ours, theirs = (
            each.solve(["Say hello."], "single", temperature=0, max_tokens=6)[0]
            for each in (solver, chat)
        )
    assert (ours.text, ours.usage.generated_tokens) == (theirs.text, theirs.usage.generated_tokens)


def test_drafts_are_billed_and_change_no_text(drafting):
    def count(solver):
        question = "Repeat this: one, two, three, four, five, six, seven."
        return solver.solve([question], "single", temperature=0, max_tokens=20)[0]

    with llama_server("360M") as address, ptts.Solver(base_url=address) as plain:
        drafted, usual = count(drafting), count(plain)
    assert drafted.text == usual.text
    assert 0 < drafted.usage.accepted_tokens <= drafted.usage.drafted_tokens


def test_drafted_tokens_are_never_taken_for_certain(drafting):
    with pytest.raises(ptts.PttsError, match="needs logprobs"):
        drafting.solve(["Q"], "deepconf")
