"""Rollouts of the real small model against a plain forward pass."""

import asyncio
import random
from statistics import fmean

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

import ptts
from ptts.engines import DEMO_MODEL
from tests.scripted import as_strategy

STORY = "Tell a long story about the sea, and about a keeper of a lighthouse who lived beside it."


@pytest.fixture(scope="module")
def policy():
    return AutoModelForCausalLM.from_pretrained(DEMO_MODEL, dtype=torch.float32)


def gaps(model, groups, temperature=1):
    found = []
    for rollout in groups[0].rollouts:
        prompt, ids = rollout.prompt_ids, rollout.completion_ids
        with torch.inference_mode():
            logits = model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1]
        expected = (logits / temperature).log_softmax(-1)[range(len(ids)), ids]
        found += (expected - torch.tensor(rollout.logprobs)).abs().tolist()
    return found


def assert_close(solver, found):
    if solver._runner.model.name == "transformers":
        assert max(found) < 0.001
    assert fmean(found) < 0.05


def states():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


async def halting(ctx):
    await ctx.wait(ctx.resume(await ctx.wait(ctx.start(2, limit=5))))


def test_logprobs_match_across_a_resume_and_the_callers_randomness_is_left_alone(live, policy):
    before = states()
    groups = live.rollouts([STORY], strategy=as_strategy(halting), max_tokens=12, seed=0)
    assert states() == before
    assert [len(rollout.logprobs) for rollout in groups[0].rollouts] == [12, 12]
    assert_close(live, gaps(policy, groups))


def test_after_an_update_they_match_the_new_weights(live, policy, tmp_path):
    policy.save_pretrained(tmp_path)
    trained = AutoModelForCausalLM.from_pretrained(tmp_path)
    for name, weight in trained.named_parameters():
        if "v_proj" in name:  # so that a stale cache would show
            weight.data *= 0.8
    sample = lambda: live.rollouts([STORY], n=2, max_tokens=6, seed=0)  # noqa: E731
    sample()
    try:
        live.sleep()
        live.update_weights(trained.state_dict())
        groups = sample()
        assert_close(live, gaps(trained, groups))
        assert fmean(gaps(policy, groups)) > 0.1
    finally:
        live.update_weights(tmp_path)
    assert_close(live, gaps(policy, sample()))


def test_weights_of_another_model_are_refused_and_change_nothing(live, policy, tmp_path):
    weights = policy.state_dict()
    some = dict(list(weights.items())[:9])
    policy.save_pretrained(tmp_path, state_dict=dict(some))
    for wrong in ({f"module.{k}": v for k, v in weights.items()}, some, tmp_path):
        with pytest.raises(ptts.PttsError, match="weight"):
            live.update_weights(wrong)
    assert_close(live, gaps(policy, live.rollouts([STORY], n=1, max_tokens=3)))


def test_an_answer_is_the_same_after_sleep(live):
    greedy = lambda: live.solve([STORY], "single", temperature=0, max_tokens=4)[0].text  # noqa: E731
    before = greedy()
    live.sleep()
    live.wake()
    assert greedy() == before


def test_a_likelihood_is_that_of_the_scored_text_alone(live, policy):
    async def body(ctx):
        [trace] = await ctx.wait(ctx.start(prefix="Once upon a time there was", limit=1))
        scores = await ctx.likelihood(" a time there was", after="Once upon")
        with torch.inference_mode():
            logits = policy(torch.tensor([trace.prompt_ids + trace.ids[:-2]])).logits[0, -4:]
        expected = logits.log_softmax(-1)[range(4), trace.ids[-5:-1]].tolist()
        assert scores == pytest.approx(expected, abs=0.2)

    assert live.solve([STORY], as_strategy(body))[0].error is None


def test_logprobs_are_those_of_the_distribution_that_was_sampled(live, policy):
    async def together():
        kinds = ("processed", "raw", "processed")
        settings = {"n": 2, "temperature": 0.5, "max_tokens": 8}
        return await asyncio.gather(
            *(live.arollouts([STORY], logprobs=k, **settings) for k in kinds)
        )

    for groups, temperature in zip(asyncio.run(together()), (0.5, 1, 0.5), strict=True):
        assert max(gaps(policy, groups, temperature)) < 0.01


def test_a_presence_penalty_makes_repeats_rarer(live):
    def distinct(**penalty):
        [group] = live.rollouts([STORY], n=1, temperature=0, max_tokens=48, **penalty)
        return len(set(group.rollouts[0].completion_ids))

    assert distinct(presence_penalty=2) > distinct()


@pytest.mark.model
def test_weights_that_are_not_numbers_fail_the_problem(tiny_model):
    with ptts.Solver(folder := tiny_model(), engine="transformers") as solver:
        weights = AutoModelForCausalLM.from_pretrained(folder).state_dict()
        solver.update_weights({name: tensor * torch.nan for name, tensor in weights.items()})
        [group] = solver.rollouts([{"problem": "Q", "answer": 1}], n=2, max_tokens=4)
    assert "are its weights sound" in group.error
