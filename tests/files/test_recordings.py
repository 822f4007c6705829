import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptts.core.errors import UsageError
from ptts.core.problem import CodeTask, CodeTest, Problem, Question
from ptts.core.recording import Recording, Sample
from ptts.files.problems import as_problems, read_problems
from ptts.files.recordings import recording_line

SAMPLES = (
    Sample(tokens=2, answer="4", text="4", probes=("3", None), reward=-0.5, logprobs=(-1.0, 0.0)),
    Sample(tokens=1, text="so", answer_in_text=True, confidences=(2.5,)),
    Sample(tokens=9, truncated=True),
)
RECORDING = Recording(samples=SAMPLES, probe_every=1, confidence_k=20, length_scale=160)
TESTS = (CodeTest("assert f() == 1"), CodeTest(stdin="", stdout="1\n"))


def recorded(**line):
    [problem] = as_problems([{"problem": "Q", **line}])
    return problem.recording


def round_trip(problem):
    [back] = as_problems([json.loads(json.dumps(recording_line(problem)))])
    return back


@pytest.mark.parametrize(
    ("question", "reference"),
    [
        (Question("Sum?"), {"answer": "007"}),
        (Question("Write.", open_ended=True), {}),
        (Question("And?", earlier=({"role": "system", "content": "S"},)), {"answer": "1"}),
        (Question("Which?\n\nA. B\nB. A", choices=("B", "A")), {"answer": "A"}),
        (Question("f?", code=CodeTask("f", "def f():\n", "x = 1", TESTS)), {"hidden_tests": TESTS}),
        (Question("A program.", code=CodeTask()), {}),
    ],
)
def test_a_problem_of_any_kind_comes_back_with_its_recording(question, reference):
    problem = Problem("7", question, recording=RECORDING, **reference)
    assert round_trip(problem) == problem


words = st.text(min_size=1).filter(str.strip)


@given(words, st.lists(words, max_size=4), st.text(), st.none() | words)
def test_what_was_read_once_is_read_the_same_again(text, choices, sample_text, answer):
    sample = {"tokens": 1, "text": sample_text, "answer": answer}
    row = {"problem": "Q" + text, "choices": choices, "samples": [sample]}
    [problem] = as_problems([row | {"answer": "A" if choices else answer}])
    assert round_trip(problem) == problem


def test_null_is_no_answer_and_a_missing_answer_is_read_from_the_text():
    samples = [{"tokens": 1, "text": "4", "answer": None}, {"tokens": 1, "text": "4"}]
    assert [sample.answer_in_text for sample in recorded(samples=samples).samples] == [False, True]


def test_other_uses_of_the_name_are_no_recording():
    assert recorded(samples=["a completion"]) is None
    assert recorded(samples=[{"input": "1", "output": "2"}]) is None


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        ({"answer": "1"}, '"tokens" must be a whole number'),
        ({"tokens": -1, "answer": "1"}, '"tokens" must be a whole number'),
        ({"tokens": 1}, 'it needs "answer" or "text"'),
        ({"tokens": 1, "answer": ["1"]}, "an answer must be text"),
        ({"tokens": 1, "answer": "1", "reward": "high"}, '"reward" must hold numbers'),
        ({"tokens": 2, "answer": "1", "logprobs": [-1]}, '"logprobs" must be .* each of the 2'),
        ("text", "expected an object"),
    ],
)
def test_a_bad_sample_is_named(sample, cause):
    with pytest.raises(UsageError, match=f"item 0: sample 2: {cause}"):
        recorded(samples=[{"tokens": 1, "answer": "1"}, sample])


def test_probes_need_their_spacing():
    with pytest.raises(UsageError, match='no "probe_every"'):
        recorded(samples=[{"tokens": 1, "answer": "1", "probes": ["1"]}])


def test_a_newer_format_is_refused():
    with pytest.raises(UsageError, match=r"has format 3.*Upgrade"):
        recorded(format=3, samples=[{"unheard of": 1}])


def test_scout_as_published(tmp_path):
    branches = [[["ERR", "12"], 1100, "12"], [["3"], 700, "ERR"]]
    row = {"question": "Q", "gold_answer": "12", "probe_freq": 500, "each_branch": branches}
    (tmp_path / "scout.json").write_text(json.dumps([row], indent=2))
    samples = (
        Sample(tokens=1100, answer="12", probes=(None, "12")),
        Sample(tokens=700, probes=("3",)),
    )
    recording = Recording(samples=samples, probe_every=500)
    assert list(read_problems(tmp_path / "scout.json")) == [
        Problem("0", Question("Q"), "12", recording=recording)
    ]


def test_best_of_infinity_as_published(tmp_path):
    row = {"problem_num": 3, "gold_answer": "33", "all_answers": [["33", 2141], ["", 90]]}
    (tmp_path / "boinf.jsonl").write_text(json.dumps(row))
    recording = Recording(samples=(Sample(tokens=2141, answer="33"), Sample(tokens=90)))
    assert list(read_problems(tmp_path / "boinf.jsonl")) == [
        Problem("3", Question("Problem 3"), "33", recording=recording)
    ]
