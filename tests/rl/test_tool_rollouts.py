"""Rollouts with tools: the ids as sampled, and nothing trained on or rewarded that a tool said."""

import asyncio

import pytest

import ptts
from ptts import rl
from ptts.rl.trl_trainer import columns_of
from tests.scripted import END
from tests.scripted_tools import boxed, call, cell, interpreter, playing, reader, turn, words

PROBLEM = {"problem": "Q", "answer": "9"}
PRINTS = 'print("\\boxed{9}")'
WAYS = {
    "fences": (interpreter, cell(PRINTS, 3)),
    "hermes": (lambda reply: reader("find", reply), turn(call("find", key="\\boxed{9}"), length=3)),
}


def solver_of(way):
    """The first sample leaves the answer to its tool, and the second says it."""
    tool, calling = WAYS[way]
    engine = playing([*calling, *words(2, "unsure"), ""], [*calling, *boxed(9, 4)], jitter=0)
    return ptts.Solver(engine=engine, tools=[tool("\\boxed{9}")], tool_format=way), engine


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("streamed", [False, True])
def test_only_sampled_tokens_are_in_the_mask(way, streamed):
    solver, engine = solver_of(way)
    with solver:
        if streamed:
            with solver.rollout_stream([PROBLEM], n=2) as stream:
                [group] = stream.take(1)
        else:
            [group] = solver.rollouts([PROBLEM], n=2)
    silent, right = group.rollouts
    assert (silent.reward, right.reward) == (0, 1)
    assert right.mask.tolist() == [1] * 3 + [0] * right.tool_tokens + [1] * 4
    assert right.logprobs.tolist() == [-kept for kept in right.mask]
    assert (right.completion_ids[2] == END) == (way == "hermes")
    prompts = [list(ask.request.prompt) for ask in engine.asks]
    assert [*right.prompt_ids, *right.completion_ids[:-4]] in prompts
    assert [result.text for _, result in right.calls] == ["\\boxed{9}"]
    assert (len(right.weights_versions), rl.report([group]).trained_tokens) == (right.length, 13)


@pytest.mark.parametrize("way", WAYS)
def test_no_reward_function_is_shown_a_printed_box(way):
    def reward(problem, response, reference):
        return "\\boxed{9}" in response

    with solver_of(way)[0] as solver:
        [group] = solver.rollouts([PROBLEM], n=2, reward=reward)
    assert [each.reward for each in group.rollouts] == [0, 1]
    texts = [each.text for each in group.rollouts]
    assert "\\boxed{9}" in texts[0]
    assert rl.trl_reward(["Q"] * 2, texts, answer=["9"] * 2, **columns_of(group.rollouts)) == [0, 1]


def test_an_async_tool_runs_on_its_callers_loop():
    async def find(key: str) -> bool:
        return asyncio.get_running_loop() in loops

    async def main():
        loops.append(asyncio.get_running_loop())
        engine = playing([*turn(call("find", key="a")), *boxed(9)])
        with ptts.Solver(engine=engine, tools=[ptts.tool(find, read_only=True)]) as solver:
            return await solver.arollouts([PROBLEM], n=1)

    loops = []
    [group] = asyncio.run(main())
    assert group.rollouts[0].calls[0][1].text == "true"
