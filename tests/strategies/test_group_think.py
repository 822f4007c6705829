from unittest.mock import patch

import pytest
import torch

import ptts
from ptts.core.decoding import Together
from ptts.core.engine import Request
from ptts.core.sampling import Sampling
from ptts.engines.transformers.groups import together
from ptts.engines.transformers.row import Row
from tests.scripted import ScriptedEngine, as_strategy, solve


def decoded(solver, tokens):
    """Each step's logits when two thinkers are made to write these tokens, and their positions."""
    network, logits, positions = solver._runner.model.engine._network, [], []
    requests = [
        Request(i, [*range(5, 105), *[200 + i] * 10], Sampling(), 50, 0, reply_from=100)
        for i in range(2)
    ]
    rows = [Row(request, (), 999, processed=False) for request in requests]

    def draw(live, scores):
        logits.append(scores)
        return [row.advance(own[len(logits) - 1]) for row, own in zip(live, tokens, strict=True)]

    def note(module, args, kwargs):
        positions.append(kwargs["position_ids"][0].tolist())

    hook = network.model.register_forward_pre_hook(note, with_kwargs=True)
    with hook, patch("ptts.engines.transformers.groups.draw", draw):
        steps = together(network, rows, 8192)
        for _ in tokens[0]:
            next(steps)
    return torch.stack(logits), positions


def test_a_thinkers_token_changes_anothers_next_logits_and_no_earlier_ones(on_transformers):
    before, positions = decoded(on_transformers, [[300, 301, 302, 303], [400, 401, 402, 403]])
    after, _ = decoded(on_transformers, [[300, 301, 302, 303], [400, 401, 999, 403]])
    assert torch.equal(before[:3], after[:3])
    assert (before[3, 0] - after[3, 0]).abs().max() > 0.01
    assert positions == [[*range(100, 110), *range(160, 170)], [110, 170], [111, 171], [112, 172]]


def test_one_thinker_is_ordinary_decoding(on_transformers):
    async def body(ctx):
        how = {"prefix": "Thinker 1:", "limit": 8}
        alone, plain = await ctx.wait(ctx.start(**how, decoding=Together()) + ctx.start(**how))
        assert alone.ids == plain.ids
        assert alone.logprobs == pytest.approx(plain.logprobs, abs=0.05)

    strategy = as_strategy(body, ptts.Needs(logprobs=0))
    assert on_transformers.solve(["Tell a story."], strategy, temperature=0)[0].error is None


def test_the_answer_is_written_from_all_the_chains():
    engine = ScriptedEngine(lambda ask: f" idea{ask.index}" * 9 if ask.so_far else " \\boxed{3}")
    engine.features |= {"shared-attention"}
    assert solve(engine, "group-think", n=2, options={"budget": 2}).answer == "3"
    *thinkers, final = engine.asks
    assert len({ask.request.decoding for ask in thinkers} - {None}) == 1
    assert "Thinker 1: idea0 idea0\n\nThinker 2: idea1 idea1" in final.question


def test_live_beside_ordinary_traces_and_a_group_that_cannot_fit(on_transformers):
    results = on_transformers.solve(["What is 7 + 5?"] * 2, "group-think", n=2, max_tokens=12)
    assert [(result.error, result.usage.traces_started) for result in results] == [(None, 3)] * 2
    [result] = on_transformers.solve(
        ["Q"], "group-think", options={"budget": 3000}, max_tokens=4000
    )
    assert "do not fit the model's context" in result.error
