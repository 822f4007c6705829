from pathlib import Path

import pytest

from ptts.files.problems import read_problems
from ptts.strategies.skeleton_of_thought import SkeletonOfThought
from tests.scripted import ScriptedEngine, says, solve

QUESTION = "What should I weigh when I choose a laptop?"


def write(skeleton, lengths=(), question=QUESTION, letter="A", **options):
    def script(ask):
        if "one letter" in ask.question:
            return [letter]
        if "only the outline" in ask.question:
            return skeleton.removeprefix("1.")
        if "has this outline" not in ask.question:
            return says(7)
        number = int(ask.so_far.split(".")[0])
        return f" more{number}" * (lengths[number - 1] - 1) if lengths else " more\n2. Stray"

    engine = ScriptedEngine(script)
    return solve(engine, SkeletonOfThought(**options), question), engine.asks


def test_a_repeated_number_keeps_its_first_point_and_an_expansion_ends_at_the_next_number():
    result, asks = write("1. Cost.\n2. Speed.\n2. Size.\n4. Risk")
    assert [ask.so_far for ask in asks[1:]] == ["1. Cost.", "2. Speed.", "4. Risk"]
    assert result.text == "1. Cost. more\n2. Speed. more\n4. Risk more"


def test_a_decimal_number_is_no_point():
    _, asks = write("1. Use Python 3.11 now\nTakes 2.5 hours\n2.5 at most\n3. Done")
    assert [ask.so_far for ask in asks[1:]] == ["1. Use Python 3.11 now", "3. Done"]


def test_points_are_joined_in_order_see_only_the_outline_and_decode_side_by_side():
    outline = "\n".join(f"{number}. a b c d e" for number in (1, 2, 3))
    result, asks = write(outline, lengths=(40, 50, 30))
    assert [line.split()[-1] for line in result.text.splitlines()] == ["more1", "more2", "more3"]
    assert all(outline in ask.question and "more" not in ask.question for ask in asks[1:])
    assert len({ask.question[:-2] for ask in asks[1:]}) == 1
    assert (result.usage.sequential_tokens, result.usage.generated_tokens) == (70, 140)


@pytest.mark.parametrize("letter", "BC")
def test_the_model_as_router_can_choose_ordinary_decoding(letter):
    result, asks = write("1. A\n2. B", letter=letter, router="model")
    assert (result.stop_reason, [ask.question for ask in asks[1:]]) == ("routed", [QUESTION])
    assert write("1. A\n2. B", letter="A", router="model")[0].stop_reason == "expanded"


def test_the_rules_send_maths_and_code_to_ordinary_decoding():
    examples = read_problems(Path(__file__).parents[2] / "examples" / "problems.jsonl")
    others = ["What is 7 + 5?", "Write a Python function that sorts.", "Find $x$ if $x^2 = 4$."]
    for question in [problem.question.text for problem in examples] + others:
        result, asks = write("1. A\n2. B", question=question)
        assert (result.answer, len(asks)) == ("7", 1), question


def test_one_point_is_no_outline():
    assert write("1. Only this")[0].stop_reason == "no-outline"


def test_live(live):
    question = {"problem": "What are some ways to sleep better?", "open_ended": True}
    [result] = live.solve([question], "skeleton-of-thought", n=3, max_tokens=64, temperature=0)
    assert (result.stop_reason, result.correct) == ("expanded", None)
    assert result.usage.sequential_tokens < result.usage.generated_tokens


def test_the_essay_is_the_answer_only_to_an_open_ended_question():
    essay, _ = write("1. A\n2. B", question={"problem": QUESTION, "open_ended": True})
    assert essay.answer == essay.text
    assert write("1. A\n2. B")[0].answer is None
