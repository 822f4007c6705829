"""`ptts serve` on a real socket, through the official client."""

import asyncio
import json
import logging
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import httpx
import openai
import pytest

import ptts
from ptts.judges.embedding import EmbeddingJudge
from ptts.serve.app import Service
from ptts.serve.gate import Gate
from ptts.serve.requests import RequestParser
from ptts.serve.server import Server, bound, offered
from ptts.solver.plan import make_plan
from tests.scripted import ScriptedEngine, says
from tests.served import GOOD, chunk, eventually, mock_server, served


def ask(content="Say 4"):
    return [{"role": "user", "content": content}]


def script(ask):
    last = ask.question.split()[-1]
    return " on" * 9999 if last == "forever" else f"<think> hm </think>{says(last, 3 + ask.index)}"


@contextmanager
def serving(solver, api_key=None, max_queue=500, grace=0):
    parser = RequestParser(
        plans=offered(solver._runner, make_plan()),
        aliases=["mine"],
        max_n=32,
        max_tokens=9000,
        open_ended=False,
    )
    running = Server(Service(solver._runner, parser, api_key, 10_000, Gate(max_queue, grace)))
    with bound("127.0.0.1", 0) as listener:
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            running.should_exit = True
            thread.join()
            solver._runner.dispatcher.helpers.sealed = False


@pytest.fixture(scope="module")
def engine():
    return ScriptedEngine(script, pause=0.002, context_length=12_000)


@pytest.fixture(scope="module")
def solver(engine):
    with ptts.Solver(engine=engine, max_tokens=9000) as solver:
        yield solver


@pytest.fixture(scope="module")
def url(solver):
    with serving(solver) as url:
        yield url


def client(url, key="none"):
    http = httpx.Client(trust_env=False)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http)


def post(url, content=None, **headers):
    content = content or json.dumps({"model": "single", "messages": ask()})
    headers = {"content-type": "application/json; charset=utf-8", **headers}
    route = f"{url}/v1/chat/completions"
    return httpx.post(route, content=content, headers=headers, trust_env=False)


def health(url):
    return httpx.get(f"{url}/health", trust_env=False).json()


def test_a_completion_holds_the_winner_and_the_whole_bill(url, engine):
    before = engine.generated
    reply = client(url).chat.completions.create(model="mine", messages=ask())
    [choice] = reply.choices
    assert (choice.message.role, choice.message.content) == ("assistant", "step \\boxed{4}")
    assert (choice.message.reasoning_content, choice.finish_reason) == ("hm", "stop")
    assert (choice.ptts["strategy"], choice.ptts["answer"]) == ("race", "4")
    assert reply.usage.completion_tokens == engine.generated - before
    assert reply.usage.total_tokens == reply.usage.completion_tokens + reply.usage.prefill_tokens


def test_a_stream_and_the_fields_that_pick_a_strategy(url):
    create = client(url).chat.completions.create
    *chunks, last = create(
        model="vote", messages=ask(), n=2, stream=True,
        stream_options={"include_usage": True}, extra_body={"traces": 3},
    )  # fmt: skip
    second = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == 1]
    assert "".join(choice.delta.content or "" for choice in second) == "step \\boxed{4}"
    assert (second[-1].finish_reason, last.usage.traces_started) == ("stop", 6)
    cut = create(model="any", messages=ask(), max_tokens=2, extra_body={"strategy": "single"})
    assert (cut.choices[0].finish_reason, cut.usage.traces_started) == ("length", 1)


def test_models_are_the_strategies_that_the_engine_can_serve(url):
    names = [model.id for model in client(url).models.list()]
    assert names[0] == "race"
    assert {"deepprune", "mine"} <= set(names)
    assert "latent" not in names


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ({"model": "tests.scripted:as_strategy"}, 404, "not served"),
        ({"strategy": "m1-parallel:os:system"}, 404, "not served"),
        ({"model": "Qwen/Qwen3-4B"}, 404, "not served"),
        ({"n": 3}, 400, "48 traces"),
        ({"traces": 10**4}, 400, "allows 32"),
        ({"n": 0}, 400, "n:"),
        ({"temperature": -1}, 400, "temperature must be"),
        ({"messages": []}, 400, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "text in"),
        ({"messages": [*ask(), {"role": "assistant", "content": "4"}]}, 400, "the user's"),
        ({"tools": [{}]}, 400, "not supported"),
        ({"messages": ask("x" * 10_000)}, 413, "10,000 bytes"),
        ("[" * 5000, 400, "JSON"),
    ],
)
def test_bad_requests_get_a_4xx_in_openais_form(url, engine, body, status, said):
    asks = len(engine.asks)
    content = body if isinstance(body, str) else json.dumps({"messages": ask(), **body})
    reply = post(url, content)
    assert (reply.status_code, len(engine.asks)) == (status, asks)
    assert said in reply.json()["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_that_is_too_long_is_the_clients_fault(stream):
    with (
        ptts.Solver(engine=ScriptedEngine(script, context_length=5)) as solver,
        serving(solver) as url,
        pytest.raises(openai.APIError, match="no room") as refusal,
    ):
        list(
            client(url).chat.completions.create(model="vote", messages=ask("a " * 9), stream=stream)
        )
    assert refusal.value.code == "context_length_exceeded"


def test_the_key_and_the_queue(solver):
    with serving(solver, api_key="sesame", max_queue=1) as url:
        with pytest.raises(openai.AuthenticationError):
            client(url).models.list()
        create = client(url, "sesame").chat.completions.create
        with create(model="single", messages=ask("forever"), stream=True):
            with pytest.raises(openai.RateLimitError):
                create(model="single", messages=ask())
            assert health(url) == {"requests": 1, "traces": 1}
        eventually(lambda: health(url) == {"requests": 0, "traces": 0})


async def crowd(url, lasting, brief, **fields):
    """200 requests at once, streamed and not. Each third is abandoned once it is at work."""
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(base_url=url, limits=limits, timeout=300, trust_env=False) as http:

        async def post(index):
            messages = ask(brief(index) if index % 3 else lasting)
            body = {"messages": messages, "stream": index % 2 == 0, **fields}
            body |= {} if index % 3 else {"max_tokens": 1500, "temperature": 0.01}
            return await http.post("/v1/chat/completions", json=body)

        tasks = [asyncio.create_task(post(index)) for index in range(200)]
        replies = await asyncio.gather(*(task for index, task in enumerate(tasks) if index % 3))
        still_open = (await http.get("/health")).json()["requests"]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return replies, still_open


def test_abandoned_requests_leave_no_trace_running():
    engine = ScriptedEngine(script, pause=0.05)
    with ptts.Solver(engine=engine) as solver, serving(solver) as url:
        replies, abandoned = asyncio.run(crowd(url, "forever", str, model="vote", traces=2))
        eventually(lambda: health(url) == {"requests": 0, "traces": 0})
        assert (abandoned, engine.live) == (67, {})
    wanted = [f'"answer": "{index}"' for index in range(200) if index % 3]
    assert all(text in reply.text for text, reply in zip(wanted, replies, strict=True))
    assert max(len({ask.question for ask in batch}) for batch in engine.batches) > 10


def test_live_vllm_holds_nothing_after_a_crowd(on_vllm):
    story = "Tell a very long story about a lighthouse keeper."
    with serving(on_vllm) as url:
        replies, abandoned = asyncio.run(
            crowd(url, story, lambda _: "Hi", model="single", max_tokens=2)
        )
        eventually(lambda: health(url) == {"requests": 0, "traces": 0})
    assert ({reply.status_code for reply in replies}, abandoned) == ({200}, 67)
    assert not on_vllm._runner.model.engine.llm.llm_engine.has_unfinished_requests()


@pytest.mark.slow
def test_the_command_serves_a_model_by_its_name_on_another_server():
    with mock_server(lambda _: [chunk("It is 4"), chunk(finish="stop")]) as upstream:
        command = [sys.executable, "-m", "ptts", "serve", "--port", "0", "--base-url", upstream.url]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            try:
                address = next(line for line in run.stderr if "Serving" in line).split()[-1]
                client = openai.OpenAI(base_url=address, api_key="none")
                reply = client.chat.completions.create(model="mock", messages=ask())
            finally:
                run.terminate()
    assert reply.choices[0].ptts["answer"] == "4"


def test_no_request_makes_it_load_a_judge(monkeypatch):
    async def judging(self, ctx):
        await EmbeddingJudge().prepare(ctx, await ctx.wait(ctx.start(2)))

    monkeypatch.setattr("ptts.strategies.single.Single.solve", judging)
    with ptts.Solver(engine=ScriptedEngine(script)) as solver, serving(solver) as url:
        body = {"model": "single", "messages": ask()}
        reply = httpx.post(f"{url}/v1/chat/completions", json=body, trust_env=False)
    assert (reply.status_code, "second model" in reply.text) == (400, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "text/plain; application/json"}, 415),
        ({"origin": "https://page.example"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "page.example", "origin": "http://page.example"}, 400),
        ({"host": "localhost.page.example"}, 400),
    ],
)
def test_without_a_key_no_web_page_gets_work_done(url, engine, headers, status):
    asks = len(engine.asks)
    assert (post(url, **headers).status_code, len(engine.asks)) == (status, asks)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:8000"])
def test_loopback_goes_by_several_names(url, host):
    assert post(url, host=host, origin=f"http://{host}").status_code == 200


def test_with_a_key_it_may_stand_behind_a_proxy(solver):
    proxied = {"host": "models.example", "origin": "https://chat.example"}
    with serving(solver, api_key="sesame") as url:
        assert post(url, **proxied).status_code == 401
        assert post(url, **proxied, authorization="Bearer sesame").status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::"])
def test_only_with_a_key_does_it_listen_beyond_loopback(monkeypatch, host):
    addresses = []
    monkeypatch.setattr("socket.create_server", lambda address, **_: addresses.append(address))
    with pytest.raises(ptts.PttsError, match="set PTTS_API_KEY"):
        bound(host, 0)
    assert not addresses
    bound(host, 0, has_key=True)
    assert addresses[0][0] == (host or "0.0.0.0")


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ptts"), "propagate", True)
    return caplog


@pytest.mark.parametrize(("stream", "delay"), [(False, 0), (True, 0), (True, 0.3)])
def test_why_a_request_failed_is_for_the_log_alone(log, stream, delay):
    def refuse(_):
        time.sleep(delay)
        return 400, {}, {"error": "account 77 is overdrawn"}

    with served(refuse) as (upstream, solver), serving(solver) as url:
        reply = post(url, json.dumps({"model": "single", "messages": ask(), "stream": stream}))
    assert "server_error" in reply.text
    assert reply.status_code in ({200} if delay else {200, 500} if stream else {500})
    for secret in ("overdrawn", f":{upstream.server_port}"):
        assert (secret in reply.text, secret in log.text) == (False, True)


def test_nor_does_the_cause_travel_in_a_note(log):
    refusal = 400, {}, {"error": "account 77 is overdrawn"}
    with served(refusal, GOOD) as (upstream, solver), serving(solver) as url:
        reply = post(url, json.dumps({"model": "mixture-of-agents", "messages": ask()}))
    assert "a proposer was left out" in reply.text
    for secret in ("overdrawn", f":{upstream.server_port}"):
        assert (secret in reply.text, secret in log.text) == (False, True)


def test_a_clients_sampling_values_reach_the_model():
    values = {"top_k": 5, "presence_penalty": 1.5}
    with served(GOOD) as (upstream, solver), serving(solver) as url:
        post(url, json.dumps({"model": "single", "messages": ask(), **values}))
    assert upstream.requests[0][2].items() >= values.items()
