"""Mocks with the requests and replies of each server, written from its source or its spec."""

from contextlib import contextmanager

import pytest

import ptts
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import ModelSpec
from tests.scripted import as_strategy
from tests.served import GOOD, chunk, one, served

ALL = {"text", "prompts", "resumes", "forks", "probes", "logprobs", "trials", "scoring"}


def features(solver):
    return solver._runner.model.features


def refusal(message, status=400):
    return status, {}, {"error": {"message": message}}


def traced(solver, k=2, **sampling):
    async def body(ctx):
        traces.extend(await ctx.wait(ctx.start()))

    traces = []
    strategy = as_strategy(body, ptts.Needs(logprobs=k, alternatives=True))
    return solver.solve(["Q"], strategy, **sampling)[0], *traces


@pytest.fixture
def by_ids(tiny_model):
    """A mock whose tokenizer is known. `respond` also gets that tokenizer's format."""
    folder = tiny_model(weights=False)
    known = ChatFormat(folder, ModelSpec(model=folder))

    @contextmanager
    def start(respond, owner, **options):
        options |= {"arguments": {"tokenizer": folder}, "card": {"owned_by": owner}}
        with served(lambda body: respond(body, known), answers_trials=False, **options) as pair:
            yield pair

    return start


def test_openais_reasoning_models_get_only_what_was_set():
    def respond(body):
        if body.get("temperature", 1) != 1 or {"top_p", "max_tokens", "logprobs"} & set(body):
            return refusal("Unsupported parameter")
        hidden = min(body.get("max_completion_tokens", 6000), 6000)
        said = [chunk(finish="length")] if hidden < 6000 else GOOD[:-1]
        return [*said, {"choices": [], "usage": {"completion_tokens": hidden}}, "[DONE]"]

    arguments = {"extra_body": '{"reasoning_effort": "high"}'}
    with served(respond, arguments=arguments, answers_trials=False) as (server, solver):
        result = one(solver)
        assert (result.answer, result.usage.generated_tokens) == ("4", 6000)
        assert server.requests[-1][2]["reasoning_effort"] == "high"
        assert "Unsupported parameter" in one(solver, temperature=0.7).error


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"extra_body": "high"}, "must be a JSON object"),
        ({"extra_body": {"temperature": 0}}, "cannot hold temperature"),
        ({"dialect": "text"}, "unknown dialect 'text'"),
    ],
)
def test_bad_arguments_are_refused(arguments, error):
    with pytest.raises(ptts.PttsError, match=error), served(GOOD, arguments=arguments):
        pass


def test_a_server_that_takes_no_ids_never_gets_a_templated_text(by_ids):
    """Ollama would apply the template again, and vLLM would drop the special tokens."""

    def respond(body, _):
        if isinstance(body.get("prompt"), str):
            return [{"choices": [{"text": "twice", "finish_reason": "stop"}]}]
        return GOOD if "messages" in body else refusal("cannot unmarshal array")

    with by_ids(respond, "library") as (server, solver):
        assert (one(solver).answer, features(solver)) == ("4", {"text", "prompts"})
    assert not any(isinstance(body.get("prompt"), str) for *_, body in server.requests)


def by_text(known):
    """One token with its alternatives, as SGLang and TensorRT-LLM give them."""
    logprobs = {"token_logprobs": [-1.0], "top_logprobs": [{" four": -1.0, " five": -3.0}]}
    return {"token_ids": known.encode(" four"), "logprobs": logprobs, "finish_reason": "stop"}


def test_sglang_gives_logprobs_by_text_and_scores_only_above_0(by_ids):
    def respond(body, known):
        choice = by_text(known) | {"text": " four"}
        if body.get("echo") and body["logprobs"]:
            before = len(body["prompt"]) - 1
            choice["logprobs"]["token_logprobs"][:0] = [None, *[-2.0] * before]
            choice["logprobs"]["top_logprobs"][:0] = [None, *[{" a": -0.5}] * before]
        return [{"choices": [choice]}] if body["stream"] else (200, {}, {"choices": [choice]})

    async def scoring(ctx):
        scores.extend(await ctx.likelihood(" a time", after="Once upon"))

    scores = []
    routes = {"/server_info": {"dllm_algorithm": None}}
    with by_ids(respond, "sglang", routes=routes) as (_, solver):
        assert features(solver) == ALL
        _, trace = traced(solver)
        solver.solve(["Q"], as_strategy(scoring, ptts.Needs(("scoring",))))
    assert (trace.confidences, scores) == ([2.0], [-2.0, -2.0])
    assert trace.tokens()[0].alternatives == {" four": -1.0, " five": -3.0}


def test_sglangs_diffusion_models_serve_whole_traces_in_blocks(by_ids, caplog):
    def respond(body, known):
        assert "logprobs" not in body
        ids = [*known.encode(" hm" * 35 + " \\boxed{4}"), min(known.end_ids)]
        blocks = [{"text": "x", "token_ids": ids[at : at + 32]} for at in range(0, len(ids), 32)]
        blocks[-1]["finish_reason"] = "stop"
        return [{"choices": [block]} for block in blocks]

    routes = {"/server_info": {"dllm_algorithm": "LowConfidence"}}
    with by_ids(respond, "sglang", routes=routes) as (_, solver):
        for strategy in ("vote", "race", "adaptive-consistency"):
            assert solver.solve(["Q"], strategy, n=4)[0].answer == "4"
        cut = one(solver, max_tokens=5)
        with pytest.raises(ptts.PttsError, match="needs probes"):
            solver.solve(["Q"], "deepprune")
    usage = cut.usage
    assert (cut.stop_reason, usage.sequential_tokens, usage.generated_tokens) == ("length", 5, 32)
    assert "all samples will be alike" in caplog.text


def test_tensorrt_llm_gives_ids_in_place_of_text(by_ids):
    fields = {"model", "prompt", "max_tokens", "seed", "stream", "stream_options", "logprobs"}
    fields |= {"temperature", "top_p", "top_k", "min_p", "detokenize"}
    fields |= {"repetition_penalty", "presence_penalty", "frequency_penalty"}

    def respond(body, known):
        if set(body) - fields or body["top_k"] < 0 or body["detokenize"]:
            return refusal("Extra inputs are not permitted")
        choice = by_text(known) | {"text": ""}
        return [{"choices": [choice if body.get("logprobs") else choice | {"logprobs": None}]}]

    with by_ids(respond, "tensorrt_llm") as (_, solver):
        assert features(solver) == ALL - {"scoring"}
        assert traced(solver)[1].confidences == [2.0]
        _, trace = traced(solver, k=0)
    assert (trace.text, trace.logprobs) == (" four", [-1.0])


def test_tgi_gets_no_value_that_it_would_refuse_drop_or_misread():
    def respond(body):
        if body.get("top_p") == 1 or body.get("top_logprobs", 0) > 5:
            return [{"error": "Input validation error", "error_type": "validation"}]
        if len(server_said) == 3:
            return [{"error": "Model is overloaded", "error_type": "overloaded"}]
        entry = {"token": "4", "logprob": -1, "top_logprobs": [{"token": "4", "logprob": -1}]}
        events = [chunk("\\boxed{4}"), chunk("", "stop")]
        for event in events:
            event["choices"][0]["logprobs"] = {"content": [entry]}
        return events

    server_said = []
    options = {"card": {"owned_by": "mock"}, "routes": {"/info": {"max_total_tokens": 4096}}}
    options |= {"arguments": {"retries": 0}, "answers_trials": False}
    with served(lambda body: server_said.append(body) or respond(body), **options) as (_, solver):
        assert one(solver, top_p=1, presence_penalty=0, top_k=0).answer == "4"
        assert not {"top_p", "presence_penalty", "top_k"} & set(server_said[-1])
        for name in ("top_k", "min_p", "repetition_penalty", "presence_penalty"):
            value = 5 if name == "top_k" else 0.5
            assert f"cannot honour {name}" in one(solver, **{name: value}).error
        assert len(server_said) == 4
        assert traced(solver, k=5)[1].logprobs == [-1, -1]
        assert solver._runner.model.engine.capacity.context_length == 4096


def test_triton_gets_a_limit_and_its_cut_replies_count_as_cut():
    def respond(body):
        if body.get("logprobs"):
            return 400, {}, {"detail": "logprobs are currently available only for the vLLM backend"}
        words = [*["so "] * 20, "4"][: body.get("max_tokens", 16)]
        usage = {"choices": [], "usage": {"completion_tokens": len(words), "prompt_tokens": 9}}
        return [chunk("", role="assistant"), *map(chunk, words), chunk("", "stop"), usage, "[DONE]"]

    card = {"owned_by": "Triton Inference Server"}
    with served(respond, card=card, answers_trials=False) as (_, solver):
        whole, cut = one(solver), one(solver, max_tokens=9)
        assert "cannot honour top_k" in one(solver, top_k=5).error
        assert features(solver) == {"text", "prompts"}
    assert (whole.answer, whole.stop_reason) == ("4", "finished")
    assert (cut.stop_reason, cut.usage.generated_tokens) == ("length", 9)


def llama(body, known):
    """As build 9222 replies, with " 🦊" in three tokens, and a last one within a character."""
    [word], fox = known.encode(" four"), known.encode(" 🦊")
    timings = {"prompt_n": 7, "draft_n": 6, "draft_n_accepted": 2}
    events = []
    for id_, text, count, logprob in [(word, " four", 1, -2.0), (fox[-1], " 🦊", 4, -0.5)]:
        tops = [{"id": id_, "logprob": logprob}] * (body["temperature"] != 0.5)
        entries = [{"id": id_, "logprob": logprob if tops else 0.0, "top_logprobs": tops}]
        event = {"content": text, "tokens": [id_], "tokens_predicted": count, "stop": False}
        events.append(event | {"completion_probabilities": entries, "timings": timings})
    last = {"tokens": [], "tokens_predicted": 5, "stop": True, "stop_type": "limit"}
    return [*events, last | {"timings": timings}]


def test_llama_cpp_loses_no_character_and_no_token_of_the_bill(by_ids):
    with by_ids(llama, "llamacpp", routes={"/tokenize": {}}) as (server, solver):
        result, trace = traced(solver, k=0, max_tokens=5, repetition_penalty=1.1)
        sent = server.requests[-1][2]
        assert "speculation hides" in traced(solver, k=0, temperature=0.5)[0].error
    assert (trace.text, trace.logprobs) == (" four 🦊", [-2.0, -2.0, -2.0, -0.5])
    usage = result.usage
    assert (usage.generated_tokens, usage.prefill_tokens) == (5, 7)
    assert (usage.drafted_tokens, usage.accepted_tokens) == (6, 2)
    sampling = [sent[key] for key in ("top_k", "top_p", "min_p", "repeat_penalty")]
    assert sampling == [0, 1, 0, 1.1]


def test_llama_cpp_refuses_another_models_tokenizer(by_ids):
    routes = {"/tokenize": {"tokens": [1, 2, 3]}}
    refused = pytest.raises(ptts.PttsError, match="is not that of the model")
    with refused, by_ids(llama, "llamacpp", routes=routes):
        pass
