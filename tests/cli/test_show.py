"""`--keep-traces`, `--keep-fields` and `ptts show`."""

import json
from pathlib import Path

import pytest

from tests.cli.test_shards import lines, write

VOTE = ["--strategy", "vote", "-n", 2]


def test_a_wrong_answer_leads_to_its_traces(cli):
    cli("solve", "p.jsonl", *VOTE, "--keep-traces", "-o", "out.jsonl.gz")
    shown = cli("show", "out.jsonl.gz", "--wrong")
    assert shown.stdout.startswith("Problem 1: 2, wrong\n")
    assert "Votes    2 for 2\n" in shown.stdout
    assert "Trace 1: 2, wrong, finished, 5 tokens\n    |  step step step \\boxed{2}" in shown.stdout
    assert shown.stderr == "Shown: 1 of 3 results.\n"
    assert cli("show", "out.jsonl.gz", "--id", 2, "--id", 0).stdout.count("Problem ") == 2
    assert "has the id '9'" in cli("show", "out.jsonl.gz", "--id", 9).stderr


def test_without_kept_traces_the_chosen_text_is_shown(cli):
    shown = cli("show", "-", input=cli("solve", "p.jsonl", *VOTE).stdout)
    assert (shown.stdout.count("    |  step"), "--keep-traces" in shown.stderr) == (3, True)


def test_the_text_of_a_model_cannot_act_on_the_terminal_or_pass_for_ours(cli):
    evil = "\x1b[2J\x9b1m\r\u202e\ud800\nProblem 7: 1, right\u2028Problem 8"
    sample = {"tokens": 3, "text": evil, "answer": evil}
    write("r.jsonl", [{"id": evil, "problem": "Q", "level": evil, "samples": [sample] * 2}])
    flags = ["--engine", "replay", "--keep-traces", "--keep-fields", "--grader", "text"]
    cli("solve", "r.jsonl", *VOTE, *flags, "-o", "out")
    shown = cli("show", "out", color=True).stdout
    assert "| \\x1b[2J" in shown
    assert not any(char in shown for char in ("\x1b[2J", "\x9b", "\r", "\u202e"))
    assert not any(line.startswith("Problem") for line in shown.splitlines())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "newer version"),
        ({"usage": 3}, "not a result"),
        ({"confidence": "high"}, "not a result"),
        ({"traces": [{"id": "0"}]}, "not a result"),
        ({"samples": []}, "this is a recording"),
    ],
)
def test_what_is_no_result_is_refused_with_its_line(cli, change, message):
    first, second, _ = map(json.loads, cli("solve", "p.jsonl", *VOTE).stdout.splitlines())
    write("out", [first, second | change])
    ended = cli("show", "out")
    assert (ended.exit_code, "line 2" in ended.stderr, message in ended.stderr) == (2, True, True)


def test_other_fields_go_through_a_recording_into_results(cli):
    row = {"problem": "Say 1", "answer": 1, "level": 3, "meta": {"kind": "sum", "x": float("nan")}}
    write("p.jsonl", [row])
    cli("record", "p.jsonl", "-n", 2, "--keep-fields", "-o", "r.jsonl")
    others = {"level": 3, "meta": {"kind": "sum", "x": None}}
    replay = ["solve", "r.jsonl", "--engine", "replay", *VOTE]
    assert json.loads(cli(*replay, "--keep-fields").stdout)["fields"] == others
    named = json.loads(cli(*replay, "--keep-fields", "meta.kind,answer").stdout)
    assert named["fields"] == {"meta.kind": "sum", "answer": "1"}
    assert "fields" not in json.loads(cli(*replay).stdout)
    assert 'no row has a value for "levle"' in cli(*replay, "--keep-fields", "levle").stderr


def test_tests_and_ignored_fields_go_along_only_by_name(cli):
    row = {"problem": "Say 1", "answer": 1, "tests": "none", "email": "a@b", "context": "A tale."}
    write("p.jsonl", [row | {"level": 3}])
    cli("solve", "p.jsonl", *VOTE, "--ignore-fields", "email", "--keep-fields", "-o", "out")
    assert lines("out")[0]["fields"] == {"level": 3}
    cli("record", "p.jsonl", "-n", 1, "--keep-fields", "context", "-o", "r.jsonl")
    assert lines("r.jsonl")[0]["problem"] == "A tale.\n\nSay 1"
    assert "a@b" not in Path("r.jsonl").read_text()
