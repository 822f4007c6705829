import asyncio

import pytest

from ptts.core.problem import Problem, Question
from ptts.graders import AllGraders

NUMBERS = ("12", "2√2", "40", "$1,500", "None of these")
WORDS = ("A red giant", "a white dwarf", "I only", "a dwarf", "not a star")


@pytest.fixture(scope="module")
def graders():
    graders = AllGraders()
    yield graders
    graders.close()


@pytest.mark.parametrize(
    ("choices", "reply", "answer"),
    [
        (NUMBERS, "C", "C"),
        (NUMBERS, " (c)\n", "C"),
        (NUMBERS, "C. 40", "C"),
        (NUMBERS, "B) 2√2\n\nThe diagonal of a side of 2.", "B"),
        (NUMBERS, "\\boxed{\\textbf{(C)}\\ 40}", "C"),
        (NUMBERS, "\\boxed{\\text{C) } 40}", "C"),
        (NUMBERS, "\\boxed{C\\ 40}", "C"),
        (NUMBERS, "\\boxed{40.0}", "C"),
        (NUMBERS, "\\boxed{1500}", "D"),
        (NUMBERS, "\\boxed{\\text{none of these}}", "E"),
        (NUMBERS, "A check rules out B.\nAnswer: **D**", "D"),
        (NUMBERS, "The correct option is C because 5 * 8 = 40.", "C"),
        (NUMBERS, "The answer is 5 * 8 = 40 metres.", "C"),
        (NUMBERS, "So she walks 40 metres.", "C"),
        (NUMBERS, "Option A is too small. Hence C is correct, unlike 12.", "C"),
        (NUMBERS, "That matches option B.", "B"),
        (NUMBERS, "The answer is A or C.", "A, C"),
        (NUMBERS, "\\boxed{A, C}", "A, C"),
        (NUMBERS, "\\boxed{41}", "41"),
        (NUMBERS, "A. 12\nB. 2√2\nC. 40", None),
        (NUMBERS, "It is not (B).", None),
        (NUMBERS, "I cannot determine whether it is (A).", None),
        (WORDS, "The answer is a white dwarf.", "B"),
        (WORDS, "The answer is A white dwarf.", "B"),
        (WORDS, "The answer is A.", "A"),
        (WORDS, "Answer: I only", "C"),
        (WORDS, "It ends its life as a white dwarf.", "B"),
        (WORDS, "So Jupiter is not a star.", "E"),
        (WORDS, "It is not a red giant.", None),
        (WORDS, "It is a red giant or a white dwarf.", None),
        (WORDS, "A star is born.", None),
        (("B", "A"), "\\boxed{B}", "B"),
    ],
)
def test_extraction(graders, choices, reply, answer):
    assert graders(Question("?", choices=choices)).extract(reply, truncated=False) == answer


@pytest.mark.parametrize(("letter", "correct"), [("B", True), ("A", False)])
def test_an_option_may_be_given_by_its_value(graders, letter, correct):
    problem = Problem("0", Question("?", choices=NUMBERS), letter)
    grader = graders(problem.question)
    answer = grader.extract("\\boxed{\\sqrt{8}}", truncated=False)
    assert asyncio.run(grader.correct(answer, problem)) is correct


def test_an_answer_that_names_no_option_gets_no_vote(graders):
    grader = graders(Question("?", choices=NUMBERS))
    admitted = [asyncio.run(grader.admits(answer)) for answer in ("C", "\\sqrt{8}", "41", "F")]
    assert admitted == [True, True, False, False]


def test_only_a_model_that_can_box_is_asked_to(graders):
    grader = graders(Question("?", choices=NUMBERS))
    assert "\\boxed{}" in grader.instruction("Put it in \\boxed{}.")
    assert "boxed" not in grader.instruction("")
    assert "letter" in grader.instruction("")
