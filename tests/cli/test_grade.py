import gzip
import json
from functools import partial
from pathlib import Path

import pytest

from ptts.core.errors import UsageError
from ptts.graders.maths import MathsGrader
from tests.scripted import ScriptedEngine, says

pytestmark = pytest.mark.slow

ROWS = [
    {"id": "slow", "problem": "?", "answer": "2\\sqrt2", "response": "\\boxed{\\sqrt{8}}"},
    {"id": "wrong", "problem": "?", "answer": 3, "response": "It is 12.0"},
    {"id": "silent", "problem": "?", "answer": 3, "response": ""},
    {"id": "open", "problem": "?", "response": "It is 4."},
    {"id": "pick", "problem": "?", "choices": ["cat", "dog"], "answer": "B", "response": "A dog."},
]
CODE = {
    "prompt": "def double(x):\n",
    "entry_point": "double",
    "test": "def check(candidate):\n    assert candidate(2) == 4\n",
}


def write(rows):
    Path("r.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "r.jsonl"


def column(text, name):
    return [json.loads(line)[name] for line in text.splitlines()]


def test_a_line_for_each_response_in_order(cli):
    run = cli("grade", write(ROWS))
    assert run.exit_code == 0
    assert column(run.stdout, "id") == [row["id"] for row in ROWS]
    assert column(run.stdout, "answer") == ["\\sqrt{8}", "12", None, "4", "B"]
    assert column(run.stdout, "correct") == [True, False, False, None, True]
    assert set(json.loads(run.stdout.splitlines()[0])) == {
        "format",
        "id",
        "answer",
        "correct",
        "error",
    }
    assert "2 of 4" in run.stderr
    assert "Ungraded  1 without a reference" in run.stderr
    assert "1 without an answer" in run.stderr


def test_a_tools_output_is_no_answer(cli):
    used = "```python\nf()\n```\n```output\n\\boxed{9}\n```\n"
    rows = [{"problem": "?", "response": used + said} for said in ("Hm.", "The answer is 7.")]
    assert column(cli("grade", write(rows)).stdout, "answer") == [None, "7"]


def test_order_holds_beyond_what_is_graded_at_once(cli):
    rows = [
        {"problem": "?", "answer": "x" if n % 99 == 0 else n, "response": n} for n in range(1100)
    ]
    run = cli("grade", write(rows))
    assert column(run.stdout, "answer") == list(map(str, range(1100)))


def test_a_timeout_is_written_and_counted(cli, monkeypatch):
    monkeypatch.setattr("ptts.graders.MathsGrader", partial(MathsGrader, seconds=0.2))
    endless = {"problem": "?", "answer": 1, "response": "\\boxed{(10^{12})!!}"}
    run = cli("grade", write([endless, ROWS[0]]))
    assert run.exit_code == 1
    assert column(run.stdout, "correct") == [None, True]
    assert "timed out" in column(run.stdout, "error")[0]
    assert "Undecided 1" in run.stderr


def test_a_grader_that_raises_is_a_counted_error(cli, monkeypatch):
    monkeypatch.setattr(MathsGrader, "meets", lambda *_: 1 / 0)
    run = cli("grade", write([ROWS[1] | {"response": "It is 1.5"}, ROWS[2]]))
    assert run.exit_code == 1
    assert column(run.stdout, "error") == ["ZeroDivisionError: division by zero", None]
    assert "Failed    1" in run.stderr


def test_nothing_is_overwritten_unasked(cli):
    Path("out.jsonl").write_text("precious")
    assert cli("grade", write(ROWS), "-o", "out.jsonl").exit_code == 2
    assert Path("out.jsonl").read_text() == "precious"
    assert cli("grade", "r.jsonl", "-o", "r.jsonl", "--overwrite").exit_code == 2
    assert cli("grade", "r.jsonl", "-o", "out.jsonl", "--overwrite").exit_code == 0
    assert len(column(Path("out.jsonl").read_text(), "id")) == len(ROWS)


def test_a_bad_line_is_found_before_anything_is_written(cli):
    run = cli("grade", write([*ROWS, {"problem": "?"}]), "-o", "out.jsonl")
    assert run.exit_code == 2
    assert "line 6" in run.stderr
    assert not Path("out.jsonl").exists()


def test_standard_input_with_other_field_names_into_gzip(cli):
    table = "problem,answer,said\n?,7,It is 7\n"
    cli("grade", "-", "--response-field", "said", "-o", "out.jsonl.gz", input=table)
    assert column(gzip.decompress(Path("out.jsonl.gz").read_bytes()), "correct") == [True]


def test_code(cli):
    rows = [CODE | {"response": f"    return x {sign} 2\n"} for sign in "*-"]
    assert column(cli("grade", write(rows)).stdout, "correct") == [True, False]


@pytest.mark.parametrize(("flags", "exit_code", "lines"), [([], 2, 0), (["--unsafe-code"], 0, 2)])
def test_without_a_sandbox_code_runs_only_on_request(cli, monkeypatch, flags, exit_code, lines):
    def refuse():
        raise UsageError("no sandbox")

    monkeypatch.setattr("ptts.sandbox.pool.check_sandbox", refuse)
    run = cli("grade", write([ROWS[1], CODE | {"response": "    return x * 2\n"}]), *flags)
    assert (run.exit_code, len(run.stdout.splitlines())) == (exit_code, lines)


def test_a_list_of_responses_also_gives_pass_at_k_and_the_vote(cli):
    rows = [
        {"problem": "?", "answer": 1, "response": ["2", "1", "1.0", "3"]},
        {"problem": "?", "answer": 1, "response": ["2", "2", "It is 1", "1"]},
    ]
    rows[1]["finish_reason"] = ["stop", "stop", "length", "stop"]
    run = cli("grade", write(rows))
    assert column(run.stdout, "sample") == [0, 1, 2, 3] * 2
    assert column(run.stdout, "correct") == [False, True, True, False, False, False, False, True]
    assert run.stderr.splitlines()[2:] == [
        "pass@1    37.5%",
        "pass@2    66.7%",
        "pass@4    100.0%",
        "Vote      50.0% (1 of 2)",
    ]


def test_results_are_regraded_only_against_their_problems(cli):
    cli("solve", "p.jsonl", "--strategy", "single", "-o", "results.jsonl")
    refused = cli("grade", "results.jsonl", "--response-field", "text")
    assert (refused.exit_code, "--problems FILE" in refused.stderr) == (2, True)
    run = cli("grade", "results.jsonl", "--problems", "p.jsonl")
    assert column(run.stdout, "correct") == [True, False, None]


def test_regrading_shuffles_options_as_the_run_did(cli, monkeypatch):
    options = {f"Incorrect Answer {n}": f"wrong{n}" for n in (1, 2, 3)}
    monkeypatch.setattr("ptts.solver.models.load_engine", lambda _: ScriptedEngine([says("A")]))
    write([{"Question": f"Pick {n}.", "Correct Answer": "ok"} | options for n in range(20)])
    flags = ["--strategy", "single", "--seed", 5, "-o", "results.jsonl"]
    cli("solve", "r.jsonl", *flags)
    verdicts = column(Path("results.jsonl").read_text(), "correct")
    regrade = ["grade", "results.jsonl", "--problems", "r.jsonl"]
    assert column(cli(*regrade).stdout, "correct") == verdicts
    assert column(cli(*regrade, "--seed", 0).stdout, "correct") != verdicts
