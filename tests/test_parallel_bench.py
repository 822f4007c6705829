"""The rules of the list tasks, against answers worked out here."""

import json

import pytest

from benchmarks.parallel_bench import TASKS, Case, cases

RIGHT = {
    "copy": "bca",
    "reverse": "acb",
    "sort": "abc",
    "shuffle": "abc acb bac cab cba",
    "insert index": "bXca",
    "remove index": "ba",
    "replace index": "bXa",
    "insert random": "Xbca bXca bcXa bcaX",
    "remove random": "ca ba bc",
    "replace random": "Xca bXa bcX",
}


@pytest.mark.parametrize("task", TASKS)
def test_a_task_has_these_answers_and_no_other(task):
    answers = TASKS[task][1](list("bca"), 1, "X")
    assert sorted(map("".join, answers)) == sorted(RIGHT[task].split())


def test_the_last_list_of_a_reply_counts():
    case = Case("copy", "", [["A B", "C D"]])
    assert case.accepts("""From ["C D"] we get ['A B', "C D"].""")
    assert not any(map(case.accepts, ["A B, C D", '["A B", "A B"]', '["A B", "C D"] or []']))


def test_cases_are_seeded_and_their_examples_give_nothing_away():
    drawn = list(cases(2, seed=0))
    assert drawn == list(cases(2, seed=0)) != list(cases(2, seed=1))
    assert len({case.prompt for case in drawn}) == 10 * 4 * 2
    assert all(case.accepts(json.dumps(case.answers[0])) for case in drawn)
    assert not any(case.accepts(case.prompt.rpartition("\n\n")[0]) for case in drawn)
