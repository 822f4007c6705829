"""The server engine against a mock that misbehaves."""

import socket
import time
from dataclasses import replace
from email.utils import formatdate
from itertools import count

import pytest

import ptts
from ptts.engines.server.client import _seconds
from tests.served import GOOD, chunk, eventually, mock_server, one, served


def test_a_chat_is_billed_as_the_server_counts_it():
    usage = {
        "completion_tokens": 90,
        "prompt_tokens": 30,
        "prompt_tokens_details": {"cached_tokens": 8},
    }
    stream = [chunk(reasoning_content="5?"), chunk("a\u2028b"), *GOOD[:-1], {"usage": usage}]
    with served(stream) as (_, solver):
        result = one(solver)
    assert (result.answer, result.text) == ("4", "<think>5?</think>a\u2028bIt is \\boxed{4}")
    assert (result.usage.generated_tokens, result.usage.prefill_tokens) == (90, 22)


def test_a_reply_cut_off_or_empty_gives_no_answer():
    with served([chunk("So 4 and", "length")], [chunk(None, "stop")]) as (_, solver):
        assert [(r.answer, r.error) for r in (one(solver), one(solver))] == [(None, None)] * 2


def test_retry_after_is_honoured():
    with served((429, {"Retry-After": "0.4"}, {"error": "slow down"}), GOOD) as (server, solver):
        assert one(solver).answer == "4"
    assert server.requests[1][0] - server.requests[0][0] >= 0.4
    assert 8 < _seconds(formatdate(time.time() + 10, usegmt=True)) <= 10


@pytest.mark.parametrize(
    ("reply", "tries", "error"),
    [
        ((503, {}, {"error": {"message": "busy"}}), 4, "answered 503: busy (tried 4 times)"),
        ((429, {"Retry-After": "9999"}, {}), 1, "a wait of 9999 s"),
        ((400, {}, {"message": "too long"}), 1, "answered 400: too long"),
        ([{"error": {"message": "oops"}}], 4, "reported an error: oops"),
        (["<html>"], 1, "no JSON object"),
        ([{"choices": 5}], 1, "cannot be read"),
        ([chunk("\\boxed{4}", "content_filter")], 1, "gave up"),
        ([chunk("\\boxed{4}", "abort")], 4, "gave up"),
        ([{"error": {"message": "too long", "code": 400}}], 1, "reported an error: too long"),
        ((429, {}, {"error": {"message": "pay", "code": "insufficient_quota"}}), 1, "429: pay"),
        (GOOD[:2], 4, "broke off"),
        ([*GOOD[:2], "[DONE]"], 4, "broke off"),
    ],
)
def test_a_fault_fails_its_problem_after_bounded_tries(reply, tries, error):
    with served(*[reply] * tries, GOOD) as (server, solver):
        result = one(solver)
        assert (result.answer, len(server.requests)) == (None, tries)
        assert error in result.error
        assert one(solver).answer == "4"


def test_silence_times_out():
    def silent(body):
        time.sleep(1)
        return GOOD

    with served(silent, arguments={"timeout": 0.3, "retries": 0}) as (_, solver):
        assert "within the timeout" in one(solver).error


def test_a_broken_stream_goes_on_from_its_token_ids(tiny_model):
    def respond(body):
        if "prompt" not in body:
            return 404, {}, {}
        said = [id_ for id_ in body["prompt"] if id_ in (1001, 1002)]
        ids, finish = ([1003, 2], "stop") if said else ([1001, 1002], None)
        return [{"choices": [{"text": "x", "token_ids": ids, "finish_reason": finish}]}]

    arguments = {"tokenizer": tiny_model(weights=False)}
    with served(respond, arguments=arguments, answers_trials=False) as (server, solver):
        result = solver.solve(["Q"], "single", max_tokens=9)[0]
        assert result.text == solver._runner.model.engine.format.decode([1001, 1002, 1003])
    assert (result.usage.generated_tokens, server.requests[-1][2]["max_tokens"]) == (4, 7)


def test_a_stream_of_token_ids_that_keeps_stalling_leaves_the_vote_to_the_others(tiny_model):
    def respond(body):
        is_doomed = 1001 in body["prompt"] or (body["max_tokens"] == 9 and next(turn) == 0)
        ids, finish = ([1001], None) if is_doomed else ([*four, 2], "stop")
        yield {"choices": [{"text": "x", "token_ids": ids, "finish_reason": finish}]}
        time.sleep(is_doomed)

    arguments = {"tokenizer": tiny_model(weights=False), "retries": 1}
    four, turn = [], count()
    with served(respond, arguments=arguments, answers_trials=False) as (_, solver):
        engine = solver._runner.model.engine
        four += engine.format.encode("4")
        engine._client.settings = replace(engine._client.settings, timeout=0.3)
        [result] = solver.solve(["Q"], "vote", n=3, max_tokens=9)
    assert (result.error, result.answer) == (None, "4")
    assert "the server failed on some traces" in result.notes[-1]


def test_cancelling_hangs_up():
    def endless(body):
        while True:
            time.sleep(0.005)
            yield chunk(" on")

    with served(GOOD, endless) as (server, solver):
        assert solver.solve(["Q"], "m1-parallel", n=3)[0].answer == "4"
        eventually(lambda: server.hang_ups == len(server.requests) - 1 > 0)


def test_what_a_server_lacks_is_refused():
    with served(GOOD) as (server, solver):
        lacks = {"deepprune": "probes", "deepconf": "logprobs", "deer": "trials"}
        for strategy, lacking in lacks.items():
            with pytest.raises(ptts.PttsError, match=f"needs {lacking}.*vllm"):
                solver.solve(["Q"], strategy)
        with pytest.raises(ptts.PttsError, match="needs forks"):
            solver.rollouts(["Q"])
    assert not server.requests


def test_a_wrong_model_or_address_gets_one_line():
    with mock_server(None, models=["alpha", "beta"]) as server:
        with pytest.raises(ptts.PttsError, match="lists alpha, beta"):
            ptts.Solver(base_url=server.url)
        with pytest.raises(ptts.PttsError, match="Did you mean 'alpha'"):
            ptts.Solver("alpah", base_url=server.url)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ptts.PttsError, match=r"at http://127.0.0.1:\d+ failed"):
            ptts.Solver(base_url=url, engine_args={"retries": 0})
    with pytest.raises(ptts.PttsError, match="must look like"):
        ptts.Solver(base_url="localhost:8000")
