"""Runs that the release before format 2 began."""

import json
import shutil
from pathlib import Path

import pytest

from ptts.engines.chat import ChatFormat
from ptts.engines.selection import load_engine
from tests.scripted import ScriptedEngine, says
from tests.served import GOOD, mock_server

REPLAY = ("solve", "recording.jsonl", "--engine", "replay", "-n", 4, "-o", "results.jsonl")
RECORD = ("record", "kinds.jsonl", "-n", 2, "-o", "kinds.jsonl.gz")
SOLVE = ("solve", "p.jsonl", "--strategy", "vote", "-n", 2, "-o", "results.jsonl")
SIDECAR = Path("results.jsonl.run.json")


@pytest.fixture(autouse=True)
def _stored(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1", tmp_path, dirs_exist_ok=True)


def stop(name="results.jsonl"):
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: len(content) // 2])


def set_settings(path=SIDECAR, **settings):
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"settings": content["settings"] | settings}))


def begin(cli, *flags, **settings):
    """The stored sidecar, beside the stopped results of a live run. Gives the whole results."""
    earlier = SIDECAR.read_text()
    assert cli(*SOLVE, *flags, "--overwrite").exit_code == 0
    asked = json.loads(SIDECAR.read_text())["settings"]
    SIDECAR.write_text(earlier)
    kept = ("input", "strategy", "aggregator", "verifier", "engine")
    set_settings(**{key: asked.get(key) for key in kept}, **settings)
    whole = Path("results.jsonl").read_text()
    stop()
    return whole


def advised(ended):
    assert ended.exit_code == 2
    return ended.stderr.partition("To go on, add ")[2].partition(". Or")[0].split()


def test_a_revised_rule_still_reports_but_does_not_go_on(cli):
    command = (*SOLVE, "--strategy", "dpts")
    whole = begin(cli, "--strategy", "dpts", "--set", "deep_seek=0.8")
    ended = cli(*command)
    assert ended.exit_code == 2
    assert "the rule of dpts has changed" in ended.stderr
    before = SIDECAR.read_text()
    Path("results.jsonl").write_text("".join(reversed(whole.splitlines(keepends=True))))
    ended = cli(*command)
    assert (ended.exit_code, SIDECAR.read_text()) == (0, before)
    assert "3 of 3 problems are done already" in ended.stderr
    assert "deep_seek was" in cli(*command, "--set", "deep_seek=2").stderr


def test_a_run_that_goes_on_is_of_format_2_from_then(cli):
    stop()
    assert cli(*REPLAY, "--strategy", "vote").exit_code == 0
    content = json.loads(SIDECAR.read_text())
    assert content["format"] == 2
    assert content["used"]["rules"]["strategy"] == {"name": "vote", "revision": 1}


@pytest.mark.parametrize("flags", [["--max-tokens", 320], ["--family", "qwen3"], ["--model", "m"]])
def test_a_finished_run_is_not_returned_for_other_flags(cli, flags):
    ended = cli(*RECORD, *flags)
    assert (ended.exit_code, "was not set and is now" in ended.stderr) == (2, True)


def test_a_live_run_goes_on_if_it_stored_its_limit(cli):
    begin(cli, max_tokens=40)
    assert cli(*SOLVE, "--max-tokens", 40).exit_code == 0


def test_a_live_run_without_a_limit_goes_on_only_under_the_one_that_it_had(cli):
    begin(cli)
    assert (
        advised(cli(*SOLVE)) == advised(cli(*SOLVE, "--max-tokens", 99)) == ["--max-tokens", "320"]
    )
    assert "model was not set" in cli(*SOLVE, "--max-tokens", 320, "--model", "other").stderr
    assert cli(*SOLVE, "--max-tokens", 320).exit_code == 0
    assert len(Path("results.jsonl").read_text().splitlines()) == 3


def test_a_server_run_goes_on_under_the_values_that_were_sent(cli, monkeypatch):
    monkeypatch.setattr("ptts.solver.models.load_engine", load_engine)
    with mock_server(lambda _: GOOD) as server:
        begin(cli, "--base-url", server.url, base_url=server.url.replace("/v1", "/SECRET/v1"))
        command = (*SOLVE, "--base-url", server.url)
        assert "name that model with --model" in cli(*command).stderr
        flags = advised(cli(*command, "--model", "mock"))
        assert cli(*command, "--model", "mock", *flags).exit_code == 0
    *_, body = server.requests[-1]
    assert (body["max_tokens"], body["temperature"]) == (4096, 0.7)
    assert "SECRET" not in SIDECAR.read_text()


@pytest.mark.model
@pytest.mark.parametrize(
    ("template", "flags"),
    [
        ("{{ messages[0].content }}", "--max-tokens 256"),
        ("{{ messages[0].content }}<think>", "--max-tokens 32768"),
        ("{{ messages[0].content }}[THINK]", "--max-tokens 256 --top-p 1.0"),
    ],
)
def test_a_real_format_is_told_its_former_defaults(cli, monkeypatch, tiny_model, template, flags):
    def load(spec):
        engine = ScriptedEngine(lambda _: says(1))
        engine.format = ChatFormat(spec.model, spec)
        return engine

    folder = tiny_model(template=template, weights=False)
    begin(cli, model=folder)
    monkeypatch.setattr("ptts.solver.models.load_engine", load)
    command = (*SOLVE, "--model", folder)
    named = advised(cli(*command))
    assert named == flags.split()
    assert "earlier ptts" not in cli(*command, *named).stderr


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("was_on", [False, True])
def test_a_run_that_holds_a_removed_option_opens_and_goes_on_if_it_was_off(cli, version, was_on):
    command = (*REPLAY, "--strategy", "adaptive-consistency")
    assert cli(*command, "--overwrite").exit_code == 0
    content = json.loads(SIDECAR.read_text())
    content["settings"]["strategy"]["in_order"] = was_on
    SIDECAR.write_text(json.dumps(content | {"format": version}))
    ended = cli(*command)
    assert (ended.exit_code, "made with in_order" in ended.stderr) == (0, was_on)
    stop()
    ended = cli(*command)
    assert (ended.exit_code, "begun with in_order" in ended.stderr) == (2 * was_on, was_on)
