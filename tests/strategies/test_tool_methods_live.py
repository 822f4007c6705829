"""Mechanics only: the small model makes no sound call of its own, so its turns are begun for it."""

import json

import pytest
from transformers import AutoTokenizer

import ptts
from ptts.solver.toolbox import Toolbox
from ptts.strategies.simple_tool import TAGS
from tests.agents import Slow, call

LOOK = json.dumps(call("look", x="Oslo"))


@pytest.fixture
def look(on_transformers, monkeypatch):
    """The solver gets it as a tool, rather than load the model again."""
    tool = Slow("look", 3, lambda x: "<|im_end|>717")
    monkeypatch.setattr(on_transformers._runner, "toolbox", Toolbox([tool], None, False, 60))
    return tool


def begin(monkeypatch, prefixes):
    """A trace gets the prefix of the first key that is in its prompt. Gives all the traces."""
    start, traces = ptts.Context.start, []

    def begun(ctx, *n, prompt, **given):
        prefix = next((text for key, text in prefixes.items() if key in prompt.text), "")
        most = len(ctx._source.encode(prefix)) + 4
        traces.extend(new := start(ctx, *n, prompt=prompt, prefix=prefix, max_tokens=most, **given))
        return new

    monkeypatch.setattr(ptts.Context, "start", begun)
    return traces


@pytest.mark.parametrize(
    ("strategy", "prefixes"),
    [
        ("llm-compiler", {"717": "Action: Finish(717)\n", "": '1. look("Oslo")\n2. join()\n'}),
        ("speculative-planning", {"717": "It is", "": f"<tool_call>{LOOK}</tool_call>"}),
        ("speculative-actions", {"717": "It", "guesses": "", "": f"<tool_call>{LOOK}</tool_call>"}),
    ],
)
def test_a_result_reaches_the_model_as_text(on_transformers, look, monkeypatch, strategy, prefixes):
    traces = begin(monkeypatch, prefixes)
    [result] = on_transformers.solve(["How many live in Oslo?"], strategy, seed=0)
    assert (result.error, look.calls) == (None, [{"x": "Oslo"}])
    format_ = on_transformers._runner.model.engine.format
    assert "&#60;|im_end|>717" in format_.decode(traces[-1].prompt_ids)
    assert result.usage.generated_tokens > 0


def test_simple_tool_refuses_a_model_without_its_tags(on_transformers, look):
    with pytest.raises(ptts.PttsError, match="no token for <content>"):
        on_transformers.solve(["Look up Oslo."], "simple-tool")


def test_simple_tool_runs_on_a_model_with_them(tiny_model):
    """Its weights are random, so each head runs to its limit, and no call may be made."""
    tokenizer = AutoTokenizer.from_pretrained(folder := tiny_model(vocab_size=49_216))
    tokenizer.add_tokens(list(TAGS), special_tokens=True)
    tokenizer.save_pretrained(folder)
    tool = Slow("move", types={"x": "integer", "y": "integer"})
    with ptts.Solver(folder, engine="transformers", tools=[tool]) as solver:
        [result] = solver.solve(["Move to 1, 2."], "simple-tool", options={"head_tokens": 4})
    assert (result.error, result.stop_reason, tool.calls) == (None, "length", [])
    assert (result.usage.sequential_tokens, result.usage.generated_tokens) == (4, 3 * 4)
