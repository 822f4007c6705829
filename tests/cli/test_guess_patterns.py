"""From a user's own runs to patterns: `record`, and then `guess=patterns:FILE`."""

import json
from pathlib import Path

import pytest

from tests.agents import call, turn
from tests.scripted import ScriptedEngine

TOOLS = [f"--tool={__name__}:{name},read_only,latency=40" for name in ("search", "fetch")]


def search(topic: str) -> list[str]:
    return [f"{topic}.html", "other.html"]


def fetch(page: str) -> str:
    return "text"


def script(ask):
    topic = ask.question.split()[-1]
    turns = turn(10, call("search", topic=topic)), turn(30, call("fetch", page=f"{topic}.html")), []
    return turns[ask.so_far.count("</tool_response>")]


@pytest.fixture
def cli(cli, monkeypatch):
    monkeypatch.setattr(
        "ptts.solver.models.load_engine", lambda spec: ScriptedEngine(script, probe=lambda ask: 7)
    )
    Path("old.jsonl").write_text("".join(f'{{"problem": "On {topic}"}}\n' for topic in "abcde"))
    Path("new.jsonl").write_text('{"problem": "On z"}')
    return cli


def test_a_recording_is_mined(cli):
    def solved(*options):
        output = cli("solve", "new.jsonl", "--strategy=single", *TOOLS, *options).stdout
        usage = json.loads(output)["usage"]
        return usage["sequential_tokens"], usage["tool_executions"]

    recorded = cli("record", "old.jsonl", "-n", 1, *TOOLS, "-o", "runs.jsonl.gz")
    assert recorded.exit_code == 0, recorded.output
    mined = "--set=guess=patterns:runs.jsonl.gz"
    assert solved(mined, "--set=guess.support=6") == solved() == (10 + 40 + 30 + 40 + 1, 2)
    assert solved(mined) == (10 + 40 + 40 + 1, 2)


def test_a_file_without_calls_is_refused(cli):
    result = cli("solve", "new.jsonl", *TOOLS, "--set=guess=patterns:old.jsonl")
    assert result.exit_code
    assert "old.jsonl holds no tool calls" in result.output
