import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptts.verifiers.maths import MathsGrader
from ptts.verifiers.maths.canonical import canonical


@pytest.fixture(scope="module")
def grader():
    grader = MathsGrader()
    yield grader
    grader.close()


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\\boxed{14}, oops, \\boxed{\\frac{1}{3}}", "1/3"),
        ("So \\boxed{12.0}. I used \\boxed{} as asked.", "12"),
        ("<think>\\boxed{20}</think>The answer is 21.", "21"),
        ("<think>There are 36", None),
        ("Check: 6 + 45 = 51.\nFinal Answer: **17**", "17"),
        ("So the answer is 12 + 15 = 27 flowers.", "27"),
        ("#### 30 is the sample's.\n#### 1,056", "1056"),
        ("She has 21-9 left, which is 12.", "12"),
        ("It falls to -3.5 degrees.", "-3.5"),
        ("So it is \\boxed{12", None),
        ("I do not know.", None),
    ],
)
def test_extraction(grader, text, answer):
    assert grader.extract(text, truncated=False) == answer


def test_a_trace_that_was_cut_off_counts_only_with_a_closed_answer(grader):
    assert grader.extract("The answer is 1", truncated=True) is None
    assert grader.extract("It is \\boxed{12}. To check,", truncated=True) == "12"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("0.5", "\\frac12", True),
        ("047", "47.0", True),
        ("0.38", "3/8", False),
        ("\\sqrt{45}", "3\\sqrt{5}", True),
        ("(x-4)(x+6)", "x^2+2x-24", True),
        ("(3,8)", "(8,3)", False),
    ],
)
def test_equivalence(grader, first, second, same):
    assert asyncio.run(grader.same(first, second)) is same


@given(st.fractions(max_denominator=10**6), st.integers(1, 99))
def test_a_rational_has_one_spelling(number, factor):
    top, bottom = number.numerator * factor, number.denominator * factor
    assert canonical(f"\\dfrac{{{top}}}{{{bottom}}}") == canonical(str(number))
    assert canonical(str(number)) != canonical(str(number + 1))


@given(
    st.lists(st.sampled_from(["\\boxed{", "\\text{", "answer is ", *"{}$.,/-\\ 10x"])).map("".join)
)
def test_whatever_is_extracted_is_already_canonical(grader, text):
    answer = grader.extract(text, truncated=False)
    assert answer is None or canonical(answer) == answer != ""
