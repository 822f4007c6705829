"""SmolLM3-3B calls tools of its own accord. No answer can be known without its tool's result."""

import shlex
import sys

import pytest

import ptts
from tests import mcp_server

pytestmark = [pytest.mark.thinking, pytest.mark.timeout(1200)]

MODEL = "HuggingFaceTB/SmolLM3-3B"
CASES = {
    "python": ("Run Python code to compute pow(7, 222, 100003).", str(pow(7, 222, 100003))),
    "stock": ("How many units of the item K-42 are in stock?", "8317"),
    "temperature": ("What is the temperature in Reykjavik now, in degrees Celsius?", "19.5"),
}


def stock(item: str) -> int:
    """How many units of an item are in stock."""
    return {"K-42": 8317}[item]


@pytest.fixture(scope="module")
def rollouts():
    """One for each case, from one batch. It does not think, as a CPU would take too long."""
    server = "mcp:" + shlex.join([sys.executable, mcp_server.__file__, "--only-temperature"])
    problems = [{"problem": problem, "answer": answer} for problem, answer in CASES.values()]
    with ptts.Solver(
        MODEL,
        engine="vllm",
        engine_args={"max_model_len": 2048},
        template_args={"enable_thinking": False},
        instruction="",
        tools=["python", stock, server],
    ) as solver:
        groups = solver.rollouts(problems, n=1, temperature=0, max_tokens=192)
    assert [group.error for group in groups] == [None] * len(CASES)
    return {tool: group.rollouts[0] for tool, group in zip(CASES, groups, strict=True)}


@pytest.mark.parametrize("tool", CASES)
def test_it_makes_a_call_and_answers_with_the_result(rollouts, tool):
    rollout, (_, answer) = rollouts[tool], CASES[tool]
    print(rollout.text)
    results = [(call.name, result.text.strip()) for call, result in rollout.calls if result.ok]
    assert (tool, answer) in results
    assert answer in rollout.last_turn.replace(",", "")
    assert (rollout.mask[0], rollout.ending, rollout.reward) == (1, "end", 1)
