"""Files as earlier releases wrote them. Never make them anew: each new format gets a folder."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from ptts.files.problems import read_problems
from tests.cli.conftest import cli  # noqa: F401

REPLAY = ["recording.jsonl", "--engine", "replay", "-n", "4"]
STORED = Path(__file__).with_name("stored")
FORMATS = sorted(STORED.glob("format-*"))


@pytest.fixture(params=FORMATS, ids=lambda p: p.name)
def stored(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return tmp_path


def lines(text):
    return list(map(json.loads, text.splitlines()))


def test_a_recording_opens_whole_and_its_run_is_known_to_be_done(cli, stored):  # noqa: F811
    path = stored / "recording.jsonl"
    for line, problem in zip(lines(path.read_text()), read_problems(path), strict=True):
        for given, sample in zip(line["samples"], problem.recording.samples, strict=True):
            assert given.keys() >= {"text", "probes", "logprobs", "confidences"}
            for key, value in given.items():
                read = getattr(sample, key)
                assert (list(read) if isinstance(value, list) else read) == pytest.approx(value)
    flags = ["-n", 4, "--max-tokens", 40, "--probe-every", 8, "--confidences"]
    ended = cli("record", "problems.jsonl", *flags, "-o", "recording.jsonl")
    assert (ended.exit_code, cli.loads) == (0, [])


def test_a_zipped_recording_keeps_each_kind_of_problem(cli, stored):  # noqa: F811
    recorded = list(read_problems(stored / "kinds.jsonl.gz"))
    given = list(read_problems(stored / "kinds.jsonl"))
    assert [replace(problem, recording=None) for problem in recorded] == given
    assert [len(problem.recording.samples) for problem in recorded] == [2] * 4
    ended = cli("record", "kinds.jsonl", "-n", 2, "-o", "kinds.jsonl.gz")
    assert (ended.exit_code, cli.loads) == (0, [])


def test_a_recording_of_format_2_keeps_its_tool_calls(cli):  # noqa: F811
    path = STORED / "recording-2" / "tools.jsonl"
    flags = ["--engine", "replay", "--strategy", "vote", "-n", 2, "--keep-traces"]
    [result] = lines(cli("solve", path, *flags).stdout)
    assert (result["votes"], result["usage"]["tool_calls"]) == ({"7": 2}, 2)
    assert [call["output"] for trace in result["traces"] for call in trace["calls"]] == ["7"] * 2
    *_, calling, output, reply = lines(cli("export", path, "--format", "sft").stdout)[0]["messages"]
    assert (calling["role"], calling["content"].endswith("</tool_call>")) == ("assistant", True)
    assert output == {"role": "tool", "name": "add", "content": "7"}
    assert reply == {"role": "assistant", "content": " step \\boxed{7}"}


def test_results_are_kept_and_a_stopped_run_goes_on(cli, stored):  # noqa: F811
    path = stored / "results.jsonl"
    *kept, last = path.read_text().splitlines(keepends=True)
    path.write_text("".join(kept) + last[:20])
    ended = cli("solve", *REPLAY, "--strategy", "vote", "-o", "results.jsonl")
    assert ended.exit_code == 0, ended.stderr
    assert path.read_text().startswith("".join(kept))
    assert lines(path.read_text())[-1]["answer"] == json.loads(last)["answer"]


def test_an_evaluation_gives_its_summary_again_from_its_attempts(cli, stored):  # noqa: F811
    summary, attempts = stored / "eval" / "summary.json", stored / "eval" / "attempts.jsonl"
    before, journal = json.loads(summary.read_text()), attempts.read_text()
    summary.unlink()
    ended = cli("eval", *REPLAY, "--strategy", "race", "-o", "eval")
    assert (ended.exit_code, attempts.read_text()) == (0, journal)
    [old], [new] = before["rows"], json.loads(summary.read_text())["rows"]
    figures = {key: value for key, value in old.items() if not isinstance(value, dict)}
    assert {key: new[key] for key in figures} == pytest.approx(figures)


def test_grading_still_gives_each_field_of_its_lines(cli, stored):  # noqa: F811
    old, new = (stored / "graded.jsonl").read_text(), cli("grade", "problems.jsonl").stdout
    for before, now in zip(lines(old), lines(new), strict=True):
        assert (before | {"format": now["format"]}).items() <= now.items()


@pytest.mark.parametrize("stored", FORMATS[1:], indirect=True, ids=lambda path: path.name)
def test_a_stopped_run_knows_its_code_and_its_weights_again(cli, stored, monkeypatch):  # noqa: F811
    monkeypatch.syspath_prepend(stored)
    path, command = stored / "scored.jsonl", ["solve", "problems.jsonl", "--model", "weights"]
    command += ["--strategy", "best-of-n", "-n", 2, "--verifier", "brevity:score", "-o", path]
    sidecar = path.with_name("scored.jsonl.run.json")
    used = json.loads(sidecar.read_text())["used"]
    assert used["weights"].keys() == {"weights"}
    assert used["rules"]["verifier"].keys() == {"name", "source"}
    path.write_text(first := path.read_text().splitlines(keepends=True)[0])
    ended = cli(*command, "--max-tokens", 40)
    assert ended.exit_code == 0, ended.stderr
    assert (path.read_text().startswith(first), len(lines(path.read_text()))) == (True, 4)
    assert json.loads(sidecar.read_text())["used"] == used


@pytest.mark.model
@pytest.mark.parametrize("stored", FORMATS[:1], indirect=True, ids=lambda path: path.name)
def test_a_trained_judge_still_judges(cli, stored):  # noqa: F811
    ended = cli("solve", *REPLAY, "--strategy", "deepprune", "--set", "judge=trained:judge")
    assert ended.exit_code == 0, ended.stderr
    assert sum(line["usage"]["verifier_tokens"] for line in lines(ended.stdout)) > 0
