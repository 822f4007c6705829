import json
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.core.errors import UsageError
from ptts.eval.judge_pairs import Pair, auroc, labelled_pairs, split_by_problem
from ptts.eval.judge_training import Training, check_folder, fit, focal_loss, schedule
from ptts.files.problems import as_problems
from ptts.judges import JUDGES
from ptts.judges.trained import CARD
from tests.cli.conftest import cli  # noqa: F401


def recorded(problem, answers, text=lambda answer: "abcdefghij"):
    samples = [{"tokens": 1000, "answer": answer, "text": text(answer)} for answer in answers]
    return {"format": 1, "problem": problem, "samples": samples}


def test_pairs_are_labelled_by_equivalence_and_unanswered_traces_have_none():
    pairs = labelled_pairs(as_problems([recorded("Q", ["0.5", "1/2", None, "3"])]), depth=300)
    assert pairs == [Pair("Q", "abc", "abc", same) for same in (True, False, False)]


@pytest.mark.parametrize("depth", [333, 1000])
def test_training_sees_the_texts_that_a_judge_sees_under_replay(depth):
    problem, seen = (
        recorded("Q", "12", lambda answer: f"<think>hmm {answer}</think> so {answer}"),
        [],
    )
    # The judge is asked only if some trace is still running at the depth.
    problem["samples"].append({"tokens": 2000, "answer": None, "text": "long"})
    options = {"judge": lambda *texts: seen.extend(texts) or True, "depth": depth}
    with ptts.Solver(engine="replay") as solver:
        solver.solve([problem], "deepprune", n=3, options=options)
    [pair] = labelled_pairs(as_problems([problem]), depth)
    assert {pair.first, pair.second} <= set(seen)


def test_a_recording_without_text_is_refused():
    problem = {"id": "7", "problem": "Q", "samples": [{"tokens": 9, "answer": "1"}]}
    with pytest.raises(UsageError, match=r'problem 7: .* "text"'):
        labelled_pairs(as_problems([problem]), 500)


@given(st.lists(st.sampled_from("abcdef")), st.floats(0.01, 0.99), st.integers())
def test_no_problem_is_on_both_sides(more, share, seed):
    pairs = [Pair(problem, "", "", True) for problem in ["a", "b", *more]]
    seen, unseen = split_by_problem(pairs, share, seed)
    assert seen
    assert unseen
    assert sorted(seen + unseen) == sorted(pairs)
    assert not set(seen) & set(unseen)


def test_auroc_within_problems_gives_nothing_for_knowing_the_easy_ones():
    labels = {"easy": [True, True, True, False], "hard": [True, False, False, False]}
    pairs = [Pair(problem, "", "", same) for problem in labels for same in labels[problem]]
    scores = [float(pair.problem == "easy") for pair in pairs]
    assert (auroc(scores, pairs), auroc(scores, pairs, within=True)) == (0.75, 0.5)
    assert auroc(scores[:3], pairs[:3]) is None


def test_differing_pairs_are_oversampled():
    pairs = [Pair("Q", "a", "b", True)] * 4 + [Pair("Q", "a", "c", False)]
    shown = [pair.same for batch in schedule(pairs, Training(epochs=3)) for pair in batch]
    assert (shown.count(True), shown.count(False)) == (12, 6)


def test_pairs_of_one_kind_are_refused(tmp_path):
    with pytest.raises(UsageError, match="all 2 training pairs agree"):
        fit([Pair("Q", "a", "b", True)] * 2, tmp_path, Training())


def test_only_a_judge_is_ever_overwritten(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(UsageError, match="holds other files"):
        check_folder(tmp_path, overwrite=True)
    (tmp_path / CARD).write_text("{}")
    with pytest.raises(UsageError, match="--overwrite"):
        check_folder(tmp_path, overwrite=False)
    check_folder(tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("card", "message"),
    [('{"format": 2}', "has format 2"), ("{", "is not JSON"), ('{"format": 1}', '"depth" must')],
)
def test_a_folder_that_cannot_be_read_is_refused(tmp_path, card, message):
    (tmp_path / CARD).write_text(card)
    with pytest.raises(UsageError, match=message):
        JUDGES.build(f"trained:{tmp_path}")


@pytest.mark.model
def test_focal_loss_is_the_papers():
    import torch

    loss = focal_loss(torch.tensor([log(4)] * 2), torch.tensor([True, False]), 0.25, 2.0)
    assert loss.item() == pytest.approx(-(0.25 * 0.2**2 * log(0.8) + 0.75 * 0.8**2 * log(0.2)) / 2)


@pytest.mark.live
def test_a_trained_judge_learns_a_plain_signal_and_steers_deepprune(cli, tmp_path):  # noqa: F811
    def text(answer):
        return ("I am sure. " if answer == "1" else "I am lost. ") * 2

    lines = [json.dumps(recorded(f"Q{i}", "213141", text)) for i in range(10)]
    (tmp_path / "r.jsonl").write_text("\n".join(lines))
    trained = cli(
        "train-judge",
        "r.jsonl",
        "-o",
        "judge",
        "--learning-rate",
        3e-4,
        "--oversample",
        1,
        "--epochs",
        2,
    )
    assert trained.exit_code == 0, trained.stderr
    report = json.loads(trained.stdout)
    assert (report["trained_problems"], report["held_out_problems"]) == (8, 2)
    assert report["auroc"] > 0.95

    judge = ["--strategy", "deepprune", "-n", 6, "--set", "judge=trained:judge"]
    solved = cli("solve", "r.jsonl", "--engine", "replay", *judge)
    results = list(map(json.loads, solved.stdout.splitlines()))
    assert [(r["answer"], r["usage"]["traces_cancelled"]) for r in results] == [("1", 3)] * 10
