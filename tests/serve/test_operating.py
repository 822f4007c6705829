"""What an operator relies on: no field dropped, limits, metrics, the log, and a clean stop."""

import asyncio
import json
import logging
import signal
import subprocess
import sys
import time
from collections import Counter

import httpx
import openai
import pydantic
import pytest
from prometheus_client.parser import text_string_to_metric_families

import ptts
from tests.scripted import ScriptedEngine
from tests.serve.test_api import (  # noqa: F401
    ask,
    client,
    engine,
    health,
    log,
    post,
    script,
    serving,
    solver,
    url,
)
from tests.served import GOOD, chunk, eventually, mock_server

# ruff: noqa: F811


def asking(url, model="single", content="Say 4", **fields):
    return post(url, json.dumps({"model": model, "messages": ask(content), **fields}))


@pytest.mark.parametrize(
    "field",
    [
        {"frequency_penalty": 0.5},
        {"guided_json": {"type": "object"}},
        {"structured_outputs": {"regex": "a"}},
        {"tempreature": 0},
        {"tool_choice": "required"},
        {"chat_template_kwargs": {"chat_template": "{{ 1 }}"}},
        {"response_format": {"type": "json_schema"}},
        {"max_tokens": 9001},
        {"max_completion_tokens": 10**40},
        {"token_budget": 10**40},
        {"deadline": 0},
        {"repetition_penalty": 1e-300},
        {"temperature": 1e300},
        {"top_k": 10**30},
    ],
)
def test_a_field_that_is_not_honoured_is_refused(url, engine, field):
    asks = len(engine.asks)
    assert (asking(url, **field).status_code, len(engine.asks)) == (400, asks)


def test_what_changes_nothing_is_taken(url):
    idle = {"frequency_penalty": 0.0, "logprobs": False, "tools": [], "user": "u", "audio": None}
    turns = [*ask("Hi"), {"role": "assistant", "content": None, "tool_calls": []}, *ask()]
    message = asking(url, messages=turns, **idle).json()["choices"][0]["message"]
    assert (message["reasoning"], message["reasoning_content"]) == ("hm", "hm")


def test_a_strategy_that_needs_tools_is_not_listed_without_them(url):
    assert {model.id for model in client(url).models.list()} & {"vote", "llm-compiler"} == {"vote"}


def test_other_routes_name_the_right_one(url):
    for create in client(url).responses.create, client(url).completions.create:
        with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
            create(model="vote", prompt="Hi")


@pytest.mark.parametrize("limit", [{"token_budget": 20}, {"deadline": 0.2}])
def test_a_request_sets_its_budget_and_its_deadline(limit):
    engine = ScriptedEngine(script, probe=lambda ask: 6, pause=0.002)
    with ptts.Solver(engine=engine) as solver, serving(solver) as url:
        [choice] = asking(url, content="forever", **limit).json()["choices"]
    assert choice["ptts"]["stop_reason"] == next(iter(limit)).removeprefix("token_")
    assert (choice["finish_reason"], choice["message"]["content"][-9:]) == ("length", "Answer: 6")


def test_the_vote_is_on_the_object():
    objects = ['{"a": 1, "b": [2]}', '{"answer": 3}', '{ "b":[2.0],\n"a":1}', '{"a":', '{"a":']
    engine = ScriptedEngine([f"<think> hm </think>{each}" for each in objects])
    engine.features |= {"schemas"}
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "object"}}}
    with ptts.Solver(engine=engine) as solver, serving(solver) as url:
        [choice] = asking(url, "vote", traces=5, response_format=form).json()["choices"]
        resuming = asking(url, "deepprune", response_format=form)
        assert asking(url, "skeleton-of-thought", response_format=form).status_code == 400
    assert (choice["message"]["content"], choice["ptts"]["confidence"]) == (objects[0], 0.4)
    assert {ask.request.schema for ask in engine.asks} == {'{"type": "object"}'}
    assert (resuming.status_code, "resumes its traces" in resuming.text) == (400, True)


def test_an_engine_without_grammars_refuses_a_schema(url):
    reply = asking(url, response_format={"type": "json_object"})
    assert (reply.status_code, "vllm" in reply.text) == (400, True)


class Sum(pydantic.BaseModel):
    is_even: bool
    total: int


def test_live_vllm_gives_a_valid_object_by_vote_and_refuses_a_bad_schema(on_vllm):
    with serving(on_vllm) as url:
        for schema in [{"type": "nonsense"}, {"type": "integer", "multipleOf": 3}] * 2:
            form = {"type": "json_schema", "json_schema": {"schema": schema}}
            assert asking(url, response_format=form).status_code == 400
        [choice] = (
            client(url)
            .chat.completions.parse(
                model="vote",
                messages=ask("What is 7 + 5?"),
                response_format=Sum,
                max_tokens=40,
                seed=0,
                extra_body={"traces": 3},
            )
            .choices
        )
    assert choice.message.parsed == Sum.model_validate_json(choice.ptts["answer"])


def test_metrics_and_the_log_count_every_request_and_hold_no_text(solver, log):
    log.set_level(logging.INFO, "ptts")
    with serving(solver, api_key="k") as url:
        create = client(url, "k").chat.completions.create
        reply = create(model="single", messages=ask("private 4"))
        with pytest.raises(openai.NotFoundError):
            create(model="private", messages=ask())
        create(model="single", messages=ask("forever"), stream=True).close()
        eventually(lambda: "status=499" in log.text)
        with httpx.Client(base_url=url, trust_env=False) as http:
            assert http.get("/metrics").status_code == 401
            text = http.get("/metrics", headers={"authorization": "Bearer k"}).text
    families = text_string_to_metric_families(text)
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    for labels in ("200", "single"), ("404", "-"), ("499", "single"):
        assert values["ptts_requests_total", *labels] == 1
    assert values["ptts_usage_total", "generated_tokens", "single"] == reply.usage.completion_tokens
    assert values["ptts_generated_tokens_total",] == solver.generated_tokens
    assert (log.text.count("status="), reply.id in log.text) == (3, True)
    assert "private" not in text + log.text


async def stopped_amid(address, run, count):
    """What each of so many requests got, of which every other one streams."""
    limits = httpx.Limits(max_connections=None)
    async with httpx.AsyncClient(
        base_url=address, limits=limits, timeout=60, trust_env=False
    ) as http:

        async def outcome(index):
            content = "forever" if index % 4 < 2 else "soon"
            body = {"model": "single", "messages": ask(content), "stream": index % 2 == 1}
            reply = await http.post("/v1/chat/completions", json=body)
            if "event-stream" in reply.headers["content-type"]:
                *_, last, done = reply.text.strip().split("\n\n")
                assert done == "data: [DONE]"
                return json.loads(last.removeprefix("data: ")).get("error", {}).get("code")
            assert reply.status_code == (503 if "error" in reply.json() else 200)
            return reply.json().get("error", {}).get("code")

        tasks = [asyncio.create_task(outcome(index)) for index in range(count)]
        while (await http.get("/health")).json()["requests"] < count:
            await asyncio.sleep(0.05)
        run.send_signal(signal.SIGTERM)
        while (await http.get("/health")).status_code == 200:
            await asyncio.sleep(0.02)
        late = await outcome(2)
        run.release = True
        return late, Counter(await asyncio.gather(*tasks))


@pytest.mark.slow
def test_on_sigterm_each_open_request_gets_a_reply_or_an_error():
    def respond(body):
        yield chunk("So")
        while "forever" in str(body) or not run.release:
            time.sleep(0.1)
            yield ": wait"
        yield from GOOD

    with mock_server(respond) as upstream:
        command = [sys.executable, "-m", "ptts", "serve", "--port", "0", "--grace", "3"]
        with subprocess.Popen(
            [*command, "--base-url", upstream.url], stderr=subprocess.PIPE, text=True
        ) as run:
            try:
                run.release = False
                address = next(line for line in run.stderr if "Serving" in line).split()[-1]
                late, got = asyncio.run(stopped_amid(address.removesuffix("/v1"), run, 40))
                log = run.communicate(timeout=30)[1]
            finally:
                run.kill()
    assert (late, got) == ("shutting_down", {None: 20, "shutting_down": 20})
    assert (run.returncode, "Traceback" in log) == (0, False)
