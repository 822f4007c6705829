"""A client's say in the thinking, and a grammar that waits for its end, under real templates."""

import json

import pytest
import torch  # noqa: F401
import xgrammar
from xgrammar.testing import _is_grammar_accept_string as accepts

import ptts
from ptts.core.problem import Question
from ptts.engines.vllm.schemas import structured_outputs
from tests.engines.test_families import CASES, Reciting, chat, of  # noqa: F401
from tests.serve.test_api import ask, post, serving

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("template", "fields", "in_prompt"),
    [
        ("qwen3", {"chat_template_kwargs": {"enable_thinking": False}}, "</think>"),
        ("qwen3", {"reasoning_effort": "none"}, "</think>"),
        ("qwen3", {"reasoning_effort": "high"}, None),
        ("deepseek_r1_distill", {"chat_template_kwargs": {"thinking": False}}, "</think>"),
        ("gptoss", {"reasoning_effort": "high"}, "Reasoning: high"),
        ("gemma4", {"chat_template_kwargs": {"enable_thinking": True}}, "<|think|>"),
        ("llama3", {"chat_template_kwargs": {"enable_thinking": True}}, None),
    ],
)
def test_a_switch_reaches_the_prompt_or_is_refused(chat, template, fields, in_prompt):
    engine = Reciting(chat(template), "4")
    with ptts.Solver(engine=engine) as solver, serving(solver) as url:
        replies = [
            post(url, json.dumps({"model": "single", "messages": ask(), **each}))
            for each in (fields, {})
        ]
    assert [reply.status_code for reply in replies] == [200 if in_prompt else 400, 200]
    if in_prompt:
        assert [in_prompt in prompt for prompt in engine.prompts] == [True, False]


@pytest.mark.parametrize("case", CASES)
def test_the_grammar_frees_the_thinking_and_binds_the_reply(chat, case):
    model, (*_, opening, closing, _) = of(chat, case), CASES[case]
    thought = model.thought_after(model.prompt(Question("Q"))[0])
    tag = structured_outputs('{"type": "object"}', thought).structural_tag
    grammar, thinking = xgrammar.Grammar.from_structural_tag(tag), f"{opening}Is it [1]?{closing}"
    assert accepts(grammar, thinking + '{"a": 1}')
    assert not accepts(grammar, thinking + "It is 1.")
    assert model.thought_after(model.prompt(Question("Q"), think=False)[0]) is None


def chain(length):
    links = {f"d{at}": {"$ref": f"#/$defs/d{at + 1}"} for at in range(length)}
    return {"$ref": "#/$defs/d0", "$defs": links | {f"d{length}": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "string", "pattern": "(" * 40_000 + ")" * 40_000}, "in a pattern"),
        ({"patternProperties": {"(" * 40_000 + ")" * 40_000: {}}}, "in a pattern"),
        (chain(2000), "objects"),
        ({"enum": list(range(99_999))}, "characters"),
        ({"properties": {"a": {"not": {"type": "integer"}}}}, "cannot enforce"),
        ({"$ref": "other.json"}, "cannot enforce"),
        ({"type": "string", "format": []}, "not valid"),
    ],
)
def test_a_schema_that_would_crash_xgrammar_or_be_passed_over_is_refused(schema, cause):
    with pytest.raises(ptts.PttsError, match=cause):
        structured_outputs(json.dumps(schema), None)


@pytest.mark.parametrize(
    "schema",
    [
        chain(998),
        {"type": "string", "pattern": "(" * 499 + "a" + ")" * 499},
        {"properties": {"not": {}, "pattern": {}, "properties": {}, "$ref": {}}},
    ],
)
def test_a_schema_within_the_limits_is_taken(schema):
    assert structured_outputs(json.dumps(schema), None).json
