from dataclasses import dataclass
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.core.errors import UsageError
from ptts.core.options import parse_value
from ptts.solver.plan import make_plan


@dataclass(frozen=True)
class Knobs(ptts.Strategy):
    count: int | None = ptts.option(None, "", at_least=1)
    share: float = ptts.option(0.5, "", below=1)
    flag: bool = False
    label: str = ""
    mode: Literal["fixed", "adaptive"] = "fixed"
    words: tuple[str, ...] = ()

    async def solve(self, ctx):
        raise NotImplementedError


def test_text_becomes_the_type_of_its_field():
    options = {"count": "3", "share": "1e-1", "flag": "true", "label": "007", "words": "a, b"}
    assert make_plan(Knobs, options=options).strategy == Knobs(
        3, 0.1, True, "007", "fixed", ("a", "b")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "deeprune"}, "unknown strategy 'deeprune'. Did you mean 'deepprune'?"),
        ({"aggregator": "majorty"}, "Did you mean 'majority'?"),
        ({"strategy": "deepprune", "options": {"treshold": 1}}, "Did you mean 'threshold'?"),
        ({"strategy": "deepprune", "options": {"judge": "prob"}}, "Did you mean 'probe'?"),
        ({"strategy": "deepprune", "options": {"judge.x": "1"}}, "unknown probe option 'x'"),
        ({"strategy": Knobs, "options": {"count": "0"}}, "count must be at least 1, not 0"),
        ({"strategy": Knobs, "options": {"count": "2.5"}}, "count must be a whole number"),
        ({"strategy": Knobs, "options": {"share": "NaN"}}, "share must be a number"),
        ({"strategy": Knobs, "options": {"mode": "adaptiv"}}, "Did you mean 'adaptive'?"),
        ({"strategy": "no_such_module:Mine"}, "No module named 'no_such_module'"),
        ({"strategy": "json:JSONDecoder"}, "has no solve() method"),
        ({"n": 0}, "n must be a whole number of at least 1"),
    ],
)
def test_a_mistake_is_explained(arguments, message):
    with pytest.raises(UsageError) as error:
        make_plan(**arguments)
    assert message in str(error.value)


def test_nested_plugins_take_dotted_options_and_a_first_option_after_a_colon():
    plan = make_plan("deepprune", options={"judge": "embedding:my/model", "judge.threshold": "0.7"})
    assert (plan.strategy.judge.model, plan.strategy.judge.threshold) == ("my/model", 0.7)


@given(st.sampled_from(["count", "share", "flag", "label", "mode", "words"]), st.text())
def test_any_text_is_taken_or_refused_cleanly(key, text):
    try:
        strategy = make_plan(Knobs, options={key: text}).strategy
    except UsageError as error:
        assert key in str(error)  # noqa: PT017
    else:
        assert key != "label" or strategy.label == text


def test_engine_arguments_are_json_or_text():
    texts = ["2", "False", '{"method": "ngram"}', "fp8"]
    assert list(map(parse_value, texts)) == [2, False, {"method": "ngram"}, "fp8"]
