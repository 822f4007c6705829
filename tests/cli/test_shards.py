"""Runs in parts, and runs that grow."""

import json
from pathlib import Path
from random import Random

import pytest

from tests.scripted import ScriptedEngine, says

REPLAY = ["r.jsonl", "--engine", "replay", "-n", 4, "--keep-traces"]


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def timeless(name):
    return [line | {"usage": line["usage"] | {"seconds": 0}} for line in lines(name)]


@pytest.fixture
def shards(cli):
    """Three shards of a recording without ids."""
    random = Random(0)
    samples = [{"tokens": random.randint(5, 900), "answer": str(at % 3)} for at in range(9)]
    write("r.jsonl", [{"problem": f"Q{at}", "answer": 1, "samples": samples} for at in range(8)])
    for number in (1, 2, 3):
        assert cli("solve", *REPLAY, "--shard", f"{number}/3", "-o", number).exit_code == 0
    return cli


@pytest.fixture
def engines(cli, monkeypatch):
    """A trace says its seed, so that another draw would show."""

    def load(spec):
        script = lambda ask: says(ask.request.seed % 1000)  # noqa: E731
        loaded.append(ScriptedEngine(script, probe=lambda ask: ask.index))
        return loaded[-1]

    loaded = []
    monkeypatch.setattr("ptts.solver.models.load_engine", load)
    return loaded


def test_merged_shards_equal_the_unsplit_run_and_are_known_as_that(shards):
    assert [line["id"] for line in lines("2")] == ["1", "4", "7"]
    assert shards("solve", *REPLAY, "-o", "whole").exit_code == 0
    assert shards("merge", 3, 1, 2, "1.run.json", "-o", "merged").exit_code == 0
    assert timeless("merged") == timeless("whole")
    assert Path("merged.run.json").read_text() == Path("whole.run.json").read_text()
    assert "8 of 8 problems are done" in shards("solve", *REPLAY, "-o", "merged").stderr
    piped = shards("solve", *REPLAY, "--shard", "2/3").stdout.splitlines()
    assert [json.loads(line)["id"] for line in piped] == ["1", "4", "7"]


@pytest.mark.parametrize(
    ("change", "files", "message"),
    [
        (None, [1, 3], "missing shards: 2/3"),
        (None, [1, 2, 2, 3], "shard 2/3 is there twice"),
        (["--shard", "2/3", "--seed", 1], [1, "x", 3], "seed was 0 and is now 1"),
        (["--shard", "2/3", "--limit", 7], [1, "x", 3], "the input has changed"),
        (["--shard", "2/2"], [1, "x"], "x is shard 2/2, and 1 is shard 1/3"),
        ([], [1, "x"], "x is no shard"),
        (None, [1, "r.jsonl"], "has no r.jsonl.run.json"),
        (slice(2), [1, 2, 3], "2 lacks 1 of its problems"),
        (slice(None, None, 2), [1, 2, 3], "position 4 should come first"),
    ],
)
def test_merge_refuses_gaps_doubles_and_mixed_settings(shards, change, files, message):
    if isinstance(change, slice):
        write("2", lines("2")[change])
    elif change is not None:
        shards("solve", *REPLAY, *change, "-o", "x")
    ended = shards("merge", *files, "-o", "merged")
    assert (ended.exit_code, list(Path().glob("*merged*"))) == (2, [])
    assert message in ended.stderr


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "a/b", "4/4"])
def test_a_shard_that_cannot_be_is_refused(cli, shard):
    ended = cli("solve", "p.jsonl", "--shard", shard, "-o", "out")
    assert (ended.exit_code, cli.loads, Path("out").exists()) == (2, [], False)


def test_shards_of_a_zipped_recording_merge_to_the_same_bytes(cli, engines):
    for name, shard in {"a.gz": "1/2", "b.gz": "2/2", "whole.gz": "1/1"}.items():
        cli("record", "p.jsonl", "-n", 2, "--shard", shard, "-o", name)
    assert cli("merge", "a.gz", "b.gz", "-o", "merged.gz").exit_code == 0
    assert Path("merged.gz").read_bytes() == Path("whole.gz").read_bytes()


def test_a_wider_recording_samples_only_the_new_traces(cli, engines):
    record = ["record", "p.jsonl", "--probe-every", 2, "--confidences"]
    cli(*record, "-n", 4, "-o", "at-once")
    cli(*record, "-n", 2, "--limit", 2, "-o", "grown")
    assert cli(*record, "-n", 4, "-o", "grown").exit_code == 0
    asked = sorted((ask.position, ask.index) for ask in engines[-1].traces)
    assert asked == [(0, 2), (0, 3), (1, 2), (1, 3), (2, 0), (2, 1), (2, 2), (2, 3)]
    for suffix in ("", ".run.json"):
        assert Path(f"grown{suffix}").read_text() == Path(f"at-once{suffix}").read_text()
    assert "n was 4 and is now 2" in cli(*record, "-n", 2, "-o", "grown").stderr


def test_a_widening_that_was_killed_goes_on(cli, engines):
    for n in (2, 4):
        cli("record", "p.jsonl", "-n", n, "-o", "grown")
        Path(f"at-{n}").write_text(Path("grown").read_text())
    write("grown", [*lines("at-2"), lines("at-4")[1]])
    assert "line 4: this problem stands twice" in cli("solve", "grown", "--dry-run").stderr
    assert cli("record", "p.jsonl", "-n", 4, "-o", "grown").exit_code == 0
    assert {ask.position for ask in engines[-1].traces} == {0, 2}
    assert lines("grown") == lines("at-4")


def test_a_shard_that_gains_no_problem_merges_with_those_that_do(shards):
    write("r.jsonl", [*(rows := lines("r.jsonl")), rows[0]])
    for number in (1, 2, 3):
        shards("solve", *REPLAY, "--shard", f"{number}/3", "-o", number)
    assert "9 problems from 3 shards" in shards("merge", 1, 2, 3, "-o", "merged").stderr


def test_a_shard_that_is_half_widened_is_not_merged(cli, engines):
    cli("record", "p.jsonl", "-n", 2, "--shard", "1/2", "-o", 1)
    narrow = lines("1")
    widened = cli("record", "p.jsonl", "-n", 4, "--shard", "1/2", "-o", 1)
    assert "leave out the 2 earlier samples" in widened.stderr
    cli("record", "p.jsonl", "-n", 4, "--shard", "2/2", "-o", 2)
    write("1", [lines("1")[0], narrow[1]])
    assert "1, line 2: this has 2 of 4 samples" in cli("merge", 1, 2, "-o", "merged").stderr


def test_a_finished_run_takes_more_problems_but_no_others(cli, engines):
    solve, rows = ["solve", "p.jsonl", "--strategy", "single", "-o"], lines("p.jsonl")
    cli(*solve, "grown")
    write("p.jsonl", [{"problem": "New"}, *rows])
    assert "the input has changed" in cli(*solve, "grown").stderr
    write("p.jsonl", [*rows, {"problem": "New"}])
    assert cli(*solve, "grown").exit_code == 0
    assert [ask.question for ask in engines[-1].traces] == ["New"]
    cli(*solve, "at-once")
    assert timeless("grown") == timeless("at-once")
    assert "4 of 4 problems are done" in cli(*solve, "grown").stderr
