"""`--tool` on the command line."""

import json
from pathlib import Path

import pytest

SOLVE = "solve", "p.jsonl", "--strategy", "vote", "-n", 2, "-o", "out.jsonl"
FIRST, SECOND = (f"tests.cli.test_tools:{name},read_only" for name in ("first", "second"))


def first(x: int) -> int:
    """One tool."""
    return x


def second(x: int) -> int:
    """Another."""
    return x


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "tools was"),
        (("--tool", SECOND), "tools was"),
        (("--tool", FIRST, "--tool-format", "llama"), "tool_format was not set"),
        (("--tool", FIRST, "--set", "max_calls=3"), "tool_options was not set"),
    ],
)
def test_a_run_does_not_go_on_with_other_tools(cli, flags, message):
    assert cli(*SOLVE, "--tool", FIRST).exit_code == 0
    run = cli(*SOLVE, *flags)
    assert (run.exit_code, len(cli.loads)) == (2, 1)
    assert message in " ".join(run.stderr.split())


def test_a_run_does_not_go_on_once_a_tool_is_described_otherwise(cli, monkeypatch):
    cli(*SOLVE, "--tool", FIRST)
    Path("out.jsonl").write_text(Path("out.jsonl").read_text().splitlines(keepends=True)[0])
    monkeypatch.setattr(first, "__doc__", "Changed.")
    run = cli(*SOLVE, "--tool", FIRST)
    assert (run.exit_code, "tools.described" in run.stderr) == (2, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--set", "width=2"), "add --tool"),
        (("--tool", "pyton"), "Did you mean 'python'"),
        (("--tool", FIRST, "--tool-format", "fences"), "has only Python cells"),
        (("--tool", FIRST, "--engine", "replay"), "a run with tools needs forks"),
    ],
)
def test_a_mistake_costs_no_model_load(cli, flags, message):
    run = cli(*SOLVE, *flags)
    assert (run.exit_code, cli.loads) == (2, [])
    assert message in " ".join(run.stderr.split())


def test_an_evaluation_repeats_no_write_without_leave(cli):
    flags = "eval", "p.jsonl", "--strategy", "single", "--tool"
    run = cli(*flags, FIRST.removesuffix(",read_only"), "-o", "out")
    assert (run.exit_code, "may write" in run.stderr) == (2, True)
    assert cli(*flags, FIRST.replace("read_only", "allow_writes"), "-o", "out").exit_code == 0


def test_an_evaluation_sweeps_an_option_of_the_tools(cli):
    flags = "--strategy", "single", "--tool", FIRST, "--set", "width=1,descending"
    assert cli("eval", "p.jsonl", *flags, "-o", "out").exit_code == 0
    rows = json.loads(Path("out/summary.json").read_text())["rows"]
    widths = [row["options"].get("tools.width") for row in rows if row["strategy"] == "single"]
    assert widths == [1, "descending"]
