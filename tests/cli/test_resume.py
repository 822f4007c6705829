import json
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import pytest

from ptts.core.errors import ModelError
from tests.scripted import ScriptedEngine, says

SOLVE = ("solve", "p.jsonl", "--strategy", "vote", "-n", 2, "-o", "out.jsonl")
REPLAY = ("solve", "r.jsonl", "--engine", "replay", "--strategy", "vote", "-n", "3")
PROBLEMS = 400


def results(name="out.jsonl"):
    lines = [json.loads(line) for line in Path(name).read_text().splitlines()]
    return [line | {"usage": line["usage"] | {"seconds": 0}} for line in lines]


def keep_lines(*numbers):
    lines = Path("out.jsonl").read_text().splitlines(keepends=True)
    Path("out.jsonl").write_text("".join(lines[number] for number in numbers))


def test_only_what_is_missing_is_solved_and_the_summary_covers_all(cli):
    cli(*SOLVE)
    last = Path("out.jsonl").read_text().splitlines()[2]
    keep_lines(2)
    with open("out.jsonl", "a") as file:
        file.write('{"format": 1, "id": "0", "ans')
    run = cli(*SOLVE)
    assert [line["id"] for line in results()] == ["0", "1", "2"]
    assert Path("out.jsonl").read_text().splitlines()[2] == last
    assert "1 of 3 problems are done already" in run.stderr
    assert "6 started" in run.stderr


def test_a_finished_run_loads_no_model_and_is_put_in_order(cli):
    cli(*SOLVE)
    expected = results()
    keep_lines(1, 2, 0, 1)
    run = cli(*SOLVE)
    assert (run.exit_code, len(cli.loads), results()) == (0, 1, expected)
    assert "50.0% (1 of 2)" in run.stderr


def test_a_problem_that_failed_is_tried_again(cli, monkeypatch):
    with open("p.jsonl", "a") as file:
        print(json.dumps({"problem": "word " * 500 + "8"}), file=file)
    assert [cli(*SOLVE).exit_code for _ in range(2)] == [1, 1]
    assert [line["error"] is None for line in results()] == [True, True, True, False]
    roomy = ScriptedEngine(lambda _: says("8"), context_length=9000)
    monkeypatch.setattr("ptts.solver.models.load_engine", lambda *_: roomy)
    assert "To go on, add --max-tokens 320 --length-scale 320." in cli(*SOLVE).stderr
    assert cli(*SOLVE, "--max-tokens", 320, "--length-scale", 320).exit_code == 0
    assert [line["answer"] for line in results()] == ["1", "2", "4", "8"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-n", 3], "strategy.n was 2 and is now 3"),
        (["--seed", 1], "seed was 0 and is now 1"),
        (["--model", "other"], 'model was not set and is now "other"'),
        (["--engine-arg", "dtype=float16"], "engine_args.dtype"),
        (["--template-arg", "eos_token=x"], "template_args.eos_token"),
        (["--limit", 2], "the input has changed"),
        (["--open-ended"], "the input has changed"),
    ],
)
def test_another_run_is_refused_before_a_model_loads(cli, flags, message):
    cli(*SOLVE)
    before = Path("out.jsonl").read_bytes()
    run = cli(*SOLVE, *flags)
    assert (run.exit_code, len(cli.loads), Path("out.jsonl").read_bytes()) == (2, 1, before)
    assert message in run.stderr


def test_capacity_and_secrets_are_no_settings(cli):
    cli(*SOLVE, "--engine-arg", "api_key=hunter2", "--engine-arg", "gpu-memory-utilization=0.9")
    assert "hunter2" not in Path("out.jsonl.run.json").read_text()
    assert cli(*SOLVE, "--aggregator", "majority", "--unsafe-code").exit_code == 0


def test_a_model_that_fails_to_load_destroys_nothing(cli, monkeypatch):
    def fail(*_):
        raise ModelError("no such model")

    cli(*SOLVE)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("ptts.solver.models.load_engine", fail)
    assert cli(*SOLVE, "--overwrite", "--seed", 4).exit_code == 2
    assert cli(*SOLVE, "-o", "new.jsonl").exit_code == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_results_that_were_redirected_over_the_file_are_foreign(cli):
    cli(*SOLVE)
    Path("out.jsonl").write_text(cli("solve", "p.jsonl", "--strategy", "single").stdout)
    assert "did not write" in cli(*SOLVE).stderr


def test_the_input_is_never_the_output(cli):
    before = Path("p.jsonl").read_text()
    run = cli("solve", "p.jsonl", "-o", "./p.jsonl", "--overwrite")
    assert (run.exit_code, Path("p.jsonl").read_text()) == (2, before)


def test_standard_input_resumes_too(cli):
    command, piped = ("solve", "-", *SOLVE[2:]), "Task;Key\nSay 5;5\nSay 6;7\n"
    flags = ("--problem-field", "task", "--answer-field", "key")
    cli(*command, *flags, input=piped)
    keep_lines(1)
    cli(*command, *flags, input=piped)
    assert [line["correct"] for line in results()] == [True, False]


@pytest.fixture
def uninterrupted(cli):
    """The results for a recording whose ids repeat or are missing, and whose draws matter."""
    samples = [{"tokens": 10 + at, "answer": str(at % 4)} for at in range(9)]
    row = {"problem": "Q", "answer": "0", "samples": samples}
    lines = [json.dumps(row | {"id": "same" if at % 2 else None}) for at in range(PROBLEMS)]
    Path("r.jsonl").write_text("\n".join(lines))
    cli(*REPLAY, "-o", "whole.jsonl")
    expected = results("whole.jsonl")
    assert [line["position"] for line in expected] == list(range(PROBLEMS))
    assert len({line["answer"] for line in expected}) > 1
    return expected


def start(**options):
    command = [sys.executable, "-m", "ptts", *REPLAY, "-o", "out.jsonl"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.slow
def test_a_run_stopped_at_random_points_ends_as_one_that_never_was(cli, uninterrupted):
    out, random = Path("out.jsonl"), Random(0)
    out.touch()
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        target = out.stat().st_size + random.randint(1, 10_000)
        # A shell starts its background jobs with Ctrl-C ignored.
        with start(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as run:
            while run.poll() is None and out.stat().st_size < target:
                time.sleep(0.002)
            run.send_signal(stop)
            assert "Traceback" not in run.communicate()[1]
    assert cli(*REPLAY, "-o", "out.jsonl").exit_code == 0
    assert results() == uninterrupted


@pytest.mark.slow
def test_a_run_that_fills_the_disk_goes_on_once_there_is_room(cli, uninterrupted):
    with start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))) as run:
        errors = run.communicate()[1]
    assert (run.returncode, "Traceback" in errors) == (2, False)
    assert "the same command will go on" in errors
    assert 0 < len(results()) < PROBLEMS
    assert cli(*REPLAY, "-o", "out.jsonl").exit_code == 0
    assert results() == uninterrupted


def test_a_dash_never_names_a_file(cli):
    Path("r.jsonl").write_text('{"problem": "Q", "answer": 1, "response": "1", "format": 3}\n')
    assert json.loads(cli("grade", "r.jsonl", "-o", "-").stdout)["correct"] is True
    assert cli("record", "p.jsonl", "-n", 1, "-o", "-").exit_code == 2
    assert not Path("-").exists()
