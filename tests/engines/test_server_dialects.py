"""What is asked of a server, and what is believed of its log-probabilities."""

from contextlib import contextmanager
from math import inf, nan

import pytest

import ptts
from tests.scripted import as_strategy
from tests.served import GOOD, chunk, one, served

NEUTRAL = {"top_k": 0, "min_p": 0, "repetition_penalty": 1, "presence_penalty": 0}
LIMITS = {"max_tokens", "max_completion_tokens"}


def reply(body, logprob=-1.0, tops=((5, -1.0), (6, -3.0))):
    """One token, in the dialect of the request."""
    if "messages" in body:
        likeliest = [{"token": str(id_), "logprob": value} for id_, value in tops]
        content = [{"token": "4", "logprob": logprob, "top_logprobs": likeliest}]
        choice = {"delta": {"content": "4"}, "logprobs": {"content": content}}
    else:
        echoed = [None, *[-2.0] * (len(body["prompt"]) - 1)] if body.get("echo") else []
        row = {f"token_id:{id_}": value for id_, value in tops}
        logprobs = {"token_logprobs": [*echoed, logprob], "top_logprobs": [row]}
        choice = {"text": "4", "token_ids": [5], "logprobs": logprobs}
    return [{"choices": [choice | {"finish_reason": "stop"}]}]


@pytest.fixture
def speaking(tiny_model):
    """A server that passes the trials, and whose replies a test then sets."""

    @contextmanager
    def start(dialect):
        arguments = {"dialect": dialect}
        if dialect != "chat":
            arguments["tokenizer"] = tiny_model(weights=False)
        with served(reply, arguments=arguments, answers_trials=False) as pair:
            yield pair

    return start


def traced(solver, k=2):
    """The result, and the trace if there was one."""

    async def body(ctx):
        traces.extend(await ctx.wait(ctx.start()))

    traces = []
    strategy = as_strategy(body, ptts.Needs(logprobs=k, alternatives=True))
    return solver.solve(["Q"], strategy)[0], *traces


@pytest.mark.parametrize("dialect", ["ids", "chat"])
def test_neutral_values_are_sent_if_they_were_set(speaking, dialect):
    with speaking(dialect) as (server, solver):
        one(solver)
        one(solver, **NEUTRAL)
        one(solver, presence_penalty=1.5)
    unset, neutral, penalised = (
        {key: body[key] for key in NEUTRAL if key in body} for *_, body in server.requests[-3:]
    )
    if dialect == "ids":
        assert unset == neutral == NEUTRAL | {"top_k": -1}
    else:
        assert (unset, neutral) == ({}, NEUTRAL | {"top_k": -1})
    assert penalised == unset | {"presence_penalty": 1.5}


def test_a_chat_has_the_servers_own_limit_unless_one_is_given():
    def thinker(body):
        if (limit := body.get("max_tokens", inf)) < 6000:
            return [chunk(reasoning_content=" hm")] * limit + [chunk(finish="length")]
        return [chunk(reasoning_content=" hm")] * 6000 + GOOD

    async def glance(ctx):
        await ctx.wait(ctx.start(limit=7))

    with served(thinker) as (server, solver):
        assert one(solver).answer == "4"
        assert one(solver, max_tokens=9).answer is None
        solver.solve(["Q"], as_strategy(glance))
    limits = [[body[key] for key in LIMITS if key in body] for *_, body in server.requests]
    assert limits == [[], [9], [7]]


@pytest.mark.parametrize("dialect", ["ids", "chat"])
def test_a_broken_logprob_fails_its_problem(speaking, dialect):
    with speaking(dialect) as (server, solver):
        for broken in (None, nan, inf):
            for where in ({"logprob": broken}, {"tops": [(5, -1.0), (6, broken)]}):
                server.respond = lambda body, where=where: reply(body, **where)
                assert "a log-probability is" in str(traced(solver)[0].error)
        server.respond = lambda body: reply(body, tops=[])
        assert "no log-probabilities" in traced(solver)[0].error


def test_the_first_token_of_an_echoed_prompt_needs_no_logprob(speaking):
    async def body(ctx):
        scores.extend(await ctx.likelihood(" a time", after="Once upon"))

    scores = []
    with speaking("ids") as (_, solver):
        assert solver.solve(["Q"], as_strategy(body, ptts.Needs(("scoring",))))[0].error is None
    assert scores == [-2.0, -2.0]


@pytest.mark.parametrize("dialect", ["ids", "chat"])
def test_a_short_row_has_the_confidence_of_what_it_holds(speaking, dialect):
    with speaking(dialect) as (server, solver):
        assert traced(solver, k=5)[1].confidences[0] == 2.0
        server.respond = lambda body: reply(body, tops=[(5, -1.0), (6, -9999.0), (7, -inf)])
        _, masked = traced(solver, k=4)
    assert list(masked.tokens(0)[0].top_logprobs) == [-1.0]


def test_alternatives_with_one_text_all_count(speaking):
    with speaking("chat") as (server, solver):
        server.respond = lambda body: reply(body, tops=[(5, -1.0), (5, -3.0)])
        _, trace = traced(solver)
    assert (trace.confidences[0], trace.tokens(0)[0].alternatives) == (2.0, {"5": -1.0})


def test_tokens_that_a_server_keeps_to_itself_are_not_taken_for_certain(speaking):
    with speaking("chat") as (server, solver):
        server.respond = lambda body: [*reply(body), {"usage": {"completion_tokens": 4}}]
        _, trace = traced(solver)
    assert (trace.logprobs, trace.confidences) == ([-1.0] * 4, [2.0] * 4)
