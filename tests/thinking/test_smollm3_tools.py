"""SmolLM3-3B calls tools of its own accord. No answer can be known without its tool's result."""

import shlex
import sys

import pytest

import ptts
from ptts.core.problem import Question
from ptts.core.tool_format import Stretch
from ptts.core.tools import ToolResult
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import ModelSpec
from tests import mcp_server
from tests.engines.tool_formats.test_templates import (
    CALL,
    FIND,
    QUESTION,
    RESULT,
    exchange,
    rendered,
)

pytestmark = [pytest.mark.thinking, pytest.mark.timeout(1200)]

MODEL = "HuggingFaceTB/SmolLM3-3B"
EMPTY = "<think>\n\n</think>\n"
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
    results = [(call.name, result.text.strip()) for call, result in rollout.calls if result.ok]
    assert (tool, answer) in results
    assert answer in rollout.last_turn.replace(",", "")
    assert (rollout.mask[0], rollout.ending, rollout.reward) == (1, "end", 1)


def test_its_tokenizer_gives_an_exchange_the_ids_of_its_template():
    format = (model := ChatFormat(MODEL, ModelSpec())).tool_format(None, [FIND])
    assert (format.name, format.prompt(QUESTION)[0]) == ("hermes", rendered(model))
    stretch, system = Stretch(format.write([CALL]), ended=True), {"role": "system"}
    turns = {"role": "assistant", "content": stretch.text}, exchange(1)[1]
    ids = format.insertion(stretch, [(CALL, ToolResult(RESULT))]).ids
    said = model.encode(stretch.text + "<|im_end|>")
    assert rendered(model) + said + ids == rendered(model, *turns)
    told = Question("Q", [system | {"content": "/no_think"}])
    ids = format.insertion(stretch, [(CALL, ToolResult("</think><code>"))], question=told).ids
    assert model.decode(ids).endswith("/think><code><|im_end|>\n<|im_start|>assistant\n" + EMPTY)
    assert ids.count(*model.encode("</think>")) == 1
    assert model.encode("<code>")[0] not in ids
