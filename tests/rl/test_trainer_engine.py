"""A trainer's own `generate` as the engine. The server behind it is scripted, and answers as
verl 0.9.1's vLLM server does. With verl installed, its own client is tested too."""

import asyncio
from types import SimpleNamespace

import pytest

import ptts
from ptts.engines import DEMO_MODEL
from tests.scripted import as_strategy
from tests.scripted_tools import interpreter
from tests.served import eventually

pytestmark = pytest.mark.model

PROMPT = [1, 500, 501]
Q = {"prompt_ids": PROMPT, "answer": "12"}


class Server:
    def __init__(self, tokenizer):
        self.ids = [*tokenizer.encode("Let me see now: it is \\boxed{12}"), tokenizer.eos_token_id]
        self.calls, self.loops, self.reply = [], set(), SimpleNamespace

    async def generate(self, request_id, prompt_ids, sampling_params, **_):
        self.calls.append((request_id, prompt_ids, sampling_params))
        self.loops.add(asyncio.get_running_loop())
        at = len(prompt_ids) - len(PROMPT)
        ids = self.ids[at : at + sampling_params["max_tokens"]]
        logprobs = [-float(at + step) for step in range(len(ids))]
        return self.reply(token_ids=ids, log_probs=logprobs, stop_reason="completed")


@pytest.fixture(autouse=True)
def _one_tokenizer(_tokenizer, monkeypatch):
    monkeypatch.setattr("transformers.AutoTokenizer.from_pretrained", lambda *_, **__: _tokenizer)


@pytest.fixture
def server(_tokenizer):
    return Server(_tokenizer)


def solver_on(generate, **arguments):
    return ptts.Solver(DEMO_MODEL, engine=generate, engine_args={"chunk": 4} | arguments)


def assert_whole(rollout, server):
    assert (list(rollout.completion_ids), rollout.ending) == (server.ids, "end")
    assert (list(rollout.logprobs), rollout.reward) == ([-at for at in range(rollout.length)], 1)


def test_a_trace_is_made_in_chunks_on_one_server(server):
    with solver_on(server.generate) as solver:
        [group] = solver.rollouts([Q], n=2, temperature=0.5)
        calls = server.calls[:]
        [short] = solver.rollouts([Q], n=1, max_tokens=6)
        with pytest.raises(ptts.PttsError, match=r"update_weights\(None\)"):
            solver.update_weights({})
    assert_whole(group.rollouts[1], server)
    assert (group.usage.generated_tokens, group.usage.prefill_tokens) == (2 * len(server.ids), 6)
    prompts = [prompt for name, prompt, _ in calls if name == calls[0][0]]
    assert prompts == [PROMPT + server.ids[:at] for at in range(0, len(server.ids), 4)]
    assert calls[0][2].items() >= {"temperature": 0.5, "top_k": -1, "logprobs": True}.items()
    assert (short.rollouts[0].length, short.rollouts[0].ending) == (6, "length")


def test_a_cell_ends_a_chunk_and_no_other_is_asked_for(_tokenizer):  # noqa: PT019
    async def generate(request_id, prompt_ids, sampling_params):
        prompts.append(prompt_ids)
        ids = [*cell, *_tokenizer.encode(" unseen" * 9)][:16] if len(prompts) == 1 else answer
        return SimpleNamespace(token_ids=ids, log_probs=[-1.0] * len(ids))

    prompts, cell = [], _tokenizer.encode("```python\nprint(1)\n```")
    answer = [*_tokenizer.encode("\\boxed{12}"), _tokenizer.eos_token_id]
    arguments = {"engine_args": {"chunk": 16}, "tools": [interpreter("12")]}
    with ptts.Solver(DEMO_MODEL, engine=generate, **arguments) as solver:
        [group] = solver.rollouts([Q], n=1)
    [rollout], output = group.rollouts, _tokenizer.encode("\n```output\n12\n```\n")
    assert prompts == [PROMPT, PROMPT + cell + output]
    assert list(rollout.mask) == [1] * len(cell) + [0] * len(output) + [1] * len(answer)
    assert (rollout.reward, group.usage.generated_tokens) == (1, 16 + len(answer))


def test_a_penalty_is_not_reset_by_chunks(server):
    with solver_on(server.generate) as solver:
        solver.rollouts([Q], n=1, presence_penalty=1)
    assert len(server.calls) == 1


def test_a_chunk_that_is_given_up_is_billed_whole(server):
    async def generate(request_id, prompt_ids, sampling_params):
        if request_id == names.setdefault("slow", request_id) and len(prompt_ids) > len(PROMPT):
            await asyncio.Event().wait()
        return await server.generate(request_id, prompt_ids, sampling_params)

    async def cutting(ctx):
        slow, fast = ctx.start(2)
        await ctx.wait([slow], until=4)
        ctx.cancel([slow])
        await ctx.wait([fast])

    names = {}
    with solver_on(generate) as solver:
        [group] = solver.rollouts([Q], strategy=as_strategy(cutting))
    assert group.usage.generated_tokens == len(server.ids) + 2 * 4


def test_a_stream_goes_on_across_the_trainers_weight_sync(server):
    async def generate(request_id, prompt_ids, sampling_params):
        is_first = request_id == names.setdefault("first", request_id)
        if len(prompt_ids) > len(PROMPT) and not (is_first or solver.weights_version):
            names["held"] = request_id
            await asyncio.Event().wait()
        return await server.generate(request_id, prompt_ids, sampling_params)

    names, settings = {}, {"n": 1, "keep": "all", "max_staleness": 1}
    with solver_on(generate) as solver, solver.rollout_stream([Q], **settings) as stream:
        stream.take(1)
        eventually(lambda: "held" in names)
        solver.sleep()
        solver.update_weights(None)
        [rollout] = stream.take(1)[0].rollouts
    assert_whole(rollout, server)
    assert list(rollout.weights_versions) == [0] * 4 + [1] * (rollout.length - 4)


def test_it_runs_on_the_trainers_loop_which_must_not_be_blocked(server):
    async def main():
        with solver_on(server.generate, loop=(loop := asyncio.get_running_loop())) as solver:
            [group] = await solver.arollouts([Q], n=1)
            with pytest.raises(ptts.PttsError, match="would block the event loop"):
                solver.rollouts([Q], n=1)
        assert_whole(group.rollouts[0], server)
        assert server.loops == {loop}

    asyncio.run(main())


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"token_ids": [], "log_probs": None, "stop_reason": "aborted"}, "aborted a request"),
        ({"token_ids": [5], "log_probs": None}, "one log-probability for each"),
        ({"token_ids": [5] * 5, "log_probs": [0] * 5}, "1 to 4 were asked for"),
        ({"text": "12"}, "token_ids"),
    ],
)
def test_a_reply_that_cannot_be_trained_on_fails_its_problem(reply, message):
    async def generate(**_):
        return SimpleNamespace(**reply)

    with solver_on(generate) as solver:
        assert message in solver.rollouts([Q], n=1)[0].error


def test_verls_own_client(server):
    verl = pytest.importorskip("verl.workers.rollout.llm_server")

    def remote(method):
        return SimpleNamespace(remote=lambda **given: asyncio.ensure_future(method(**given)))

    def giving(value):
        return remote(lambda **_: asyncio.sleep(0, value))

    server.reply = verl.TokenOutput
    balancer = SimpleNamespace(
        require_acquire_fields=giving([]),
        require_release_fields=giving([]),
        acquire_server=giving(("0", SimpleNamespace(generate=remote(server.generate)))),
        release_server=giving(None),
    )
    config = verl.DictConfig({"actor_rollout_ref": {"rollout": {"name": "vllm"}}})
    for client in (verl.LLMServerClient, verl.FullyAsyncLLMServerClient):
        with solver_on(client(config, balancer).generate) as solver:
            assert_whole(solver.rollouts([Q], n=1)[0].rollouts[0], server)
