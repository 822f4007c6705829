"""Failures and long silences, as the commands report them."""

import json
import re
from pathlib import Path

import pytest

from ptts.engines.selection import load_engine
from ptts.eval.report.charts import series_of
from tests.scripted import ScriptedEngine, says
from tests.served import chunk, mock_server

COMMANDS = {
    "solve": ("solve", "p.jsonl", "--strategy", "vote", "-n", 2, "-o", "out"),
    "record": ("record", "p.jsonl", "-n", 2, "--probe-every", 0, "-o", "out"),
    "eval": ("eval", "p.jsonl", "--strategy", "vote", "-n", 2, "-o", "out"),
}


@pytest.fixture(autouse=True)
def reported(monkeypatch):
    """The findings that a report would be drawn from. Drawing takes most of the time."""
    findings = []
    monkeypatch.setattr("ptts.eval.folder.render_report", lambda f, *_: findings.extend(f) or "")
    return findings


def use(monkeypatch, engine):
    monkeypatch.setattr("ptts.solver.models.load_engine", lambda *_: engine)


def write_problems(count):
    rows = (json.dumps({"problem": f"Q{at}", "answer": 1}) for at in range(count))
    Path("p.jsonl").write_text("\n".join(rows))


def summary():
    return json.loads(Path("out/summary.json").read_text())


def test_a_server_that_drops_some_traces_changes_no_accuracy(cli, monkeypatch):
    def respond(_):
        if len(server.requests) % 10 == 0:
            return 503, {}, {"error": "busy"}
        return [chunk(r"\boxed{1}", "stop")]

    write_problems(12)
    monkeypatch.setattr("ptts.solver.models.load_engine", load_engine)
    with mock_server(respond) as server:
        flags = ["--base-url", server.url, "--engine-arg", "retries=0", "--one-at-a-time"]
        sweep = ["--strategy", "single", "--strategy", "vote", "-n", 4]
        ended = cli("eval", "p.jsonl", *flags, *sweep, "-o", "out")
    single, vote = summary()["rows"]
    assert (ended.exit_code, single["accuracy"], vote["accuracy"]) == (1, 1, 1)
    assert vote["failed"] > single["failed"]
    for comparison in (single["vote_at_same_n"], single["vote_at_equal_cost"]):
        assert (comparison["difference"], comparison["accuracy"]) == (0, 1)
        assert comparison["left_out"] == 12 - comparison["attempts"] >= vote["failed"]
    assert set(summary()["pass_at_k"].values()) == {1}
    assert f"{summary()['failed']} failed attempts left out" in ended.stdout


def test_losing_the_hard_problems_is_no_advantage(cli, monkeypatch, reported):
    def script(ask):
        hard = ask.position >= 2
        if hard and ask.index == 1:
            raise RuntimeError("down")
        return says(2, 50) if hard else says(1, 10)

    write_problems(4)
    use(monkeypatch, ScriptedEngine(script))
    sweep = ["--strategy", "single", "--strategy", "vote", "-n", 2, "--one-at-a-time"]
    ended = cli("eval", "p.jsonl", *sweep, "-o", "out")
    single, vote = summary()["rows"]
    assert (single["accuracy"], single["accuracy_in_common"], vote["failed"]) == (0.5, 1, 2)
    assert (single["generated_tokens"], vote["generated_tokens"]) == (30, 20)
    equal = single["vote_at_equal_cost"]
    assert (equal["n"], equal["matched"], equal["difference"], equal["left_out"]) == (1, True, 0, 2)
    assert single["vote_at_same_n"]["difference"] == 0
    drawn = {one.name: one.points[0] for one in series_of(*reported)}
    assert [(p.accuracy.mean, p.costs["generated_tokens"]) for p in drawn.values()] == [(1, 10)] * 2
    assert "all rows have 2 in common" in " ".join(ended.stdout.split())


def test_solve_does_not_count_a_failure_as_a_wrong_answer(cli):
    rows = [{"problem": "Say 1", "answer": 1}, {"problem": "long " * 500, "answer": 1}]
    Path("p.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ended = cli(*COMMANDS["solve"])
    assert "1 failed" in ended.stderr
    assert "100.0% (1 of 1)" in ended.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_a_log_gets_lines_while_no_problem_ends(cli, monkeypatch, command):
    monkeypatch.setattr("ptts.cli.progress._LOG_EVERY_SECONDS", 0.02)
    use(monkeypatch, ScriptedEngine(lambda _: says(1, 40), pause=0.01))
    lines = cli(*COMMANDS[command], "--limit", 1).stderr.splitlines()
    assert len({line.split(", ")[-2] for line in lines if ": 0/1 after" in line}) >= 3


def test_a_terminal_counts_tokens_while_no_problem_ends(cli, monkeypatch):
    monkeypatch.setattr("ptts.cli.progress._REFRESHES_A_SECOND", 100)
    use(monkeypatch, ScriptedEngine(lambda _: says(1, 40), pause=0.01))
    terminal = {"TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1", "TERM": "xterm", "COLUMNS": "120"}
    shown = cli(*COMMANDS["solve"], "--limit", 1, env=terminal).stderr
    assert len(set(re.findall(r"0/1\S* (\d+) tokens,", shown))) >= 3


@pytest.mark.parametrize("command", COMMANDS)
def test_a_lost_engine_ends_the_run_which_then_goes_on(cli, monkeypatch, command):
    class Dying(ScriptedEngine):
        def step(self):
            if any(ask.position >= 2 for ask, *_ in self.live.values()):
                raise RuntimeError("CUDA error")
            return super().step()

    write_problems(30)
    use(monkeypatch, dying := Dying([says(1)] * 2, max_requests=2))
    ended = cli(*COMMANDS[command])
    assert (ended.exit_code, len(dying.asks) < 30) == (1, True)
    assert re.search("CUDA error.*run the same command again", ended.stderr.splitlines()[-1])
    use(monkeypatch, engine := ScriptedEngine([says(1)] * 2))
    assert cli(*COMMANDS[command]).exit_code == 0
    assert {ask.position for ask in engine.asks} == set(range(2, 30))
