import json
from pathlib import Path

import pytest

from ptts.engines.selection import load_engine
from tests.served import GOOD, mock_server

ROW = {"Body": "A jar has 9 \x1b[2J beans.", "Question": "How many?", "Answer": 9, "note": "x"}
ONE = ["--strategy", "single", "--limit", 1, "--system-prompt", "Be kind."]


@pytest.mark.parametrize(
    "command", [["solve"], ["eval", "-o", "out"], ["record", "-n", 2, "-o", "out"]]
)
def test_it_shows_fields_grader_and_prompt_and_does_nothing(cli, command):
    Path("q.jsonl").write_text(json.dumps(ROW))
    run = cli(*command, "q.jsonl", "--dry-run", "--base-url", "http://127.0.0.1:9/v1")
    assert (run.exit_code, cli.loads, Path("out").exists()) == (0, [], False)
    for shown in (
        "Body",
        "Unused    note",
        "Grader    maths for 1",
        "9 \\x1b[2J beans.",
        "\\boxed",
    ):
        assert shown in run.stdout


def test_grade_shows_the_response(cli):
    run = cli("grade", "-", "--dry-run", input=json.dumps(ROW | {"response": "Nine"}))
    assert (run.exit_code, run.stdout.endswith("Its response:\nNine\n")) == (0, True)
    assert "response: response\nUnused    note\n" in run.stdout


@pytest.mark.parametrize("row", [ROW, ROW | {"options": ["8", "9"], "Answer": "B"}])
def test_the_messages_are_those_that_a_server_gets(cli, monkeypatch, row):
    monkeypatch.setattr("ptts.solver.models.load_engine", load_engine)
    Path("q.jsonl").write_text(json.dumps(row | {"Body": "A jar has 9 beans."}))
    with mock_server(lambda _: GOOD) as server:
        flags = [*ONE, "--base-url", server.url, "--engine-arg", "dialect=chat"]
        shown = cli("solve", "q.jsonl", *flags, "--dry-run").stdout
        assert (server.requests, server.fetched) == ([], [])
        cli("solve", "q.jsonl", *flags)
    [(*_, body)] = server.requests
    sent = "".join(f"\nThe first prompt, {m['role']}:\n{m['content']}\n" for m in body["messages"])
    assert shown.endswith(sent)


@pytest.mark.model
def test_the_prompt_is_the_one_that_a_local_model_gets(cli, monkeypatch, tiny_model):
    flags = [*ONE, "--model", tiny_model(), "--engine", "transformers", "--max-tokens", 1]
    flags += ["--instruction", "Be brief."]
    shown = cli("solve", "p.jsonl", *flags, "--dry-run").stdout
    assert cli.loads == []
    prompts = []

    def load(spec):
        engine = load_engine(spec)
        add = engine.add

        def noting(request):
            prompts.append(engine.format.tokenizer.decode(list(request.prompt)))
            add(request)

        monkeypatch.setattr(engine, "add", noting)
        return engine

    monkeypatch.setattr("ptts.solver.models.load_engine", load)
    cli("solve", "p.jsonl", *flags)
    assert "user\nSay 1\n\nBe brief.<|im_end|>" in prompts[0]
    assert shown.partition(" tokens:\n")[2].rstrip() == prompts[0].rstrip()


def double(x: int) -> int:
    """Twice a number."""
    return 2 * x


@pytest.mark.model
def test_the_prompt_describes_the_tools(cli, tiny_model):
    flags = ["--model", tiny_model(weights=False), "--tool", f"{__name__}:double,read_only"]
    shown = cli("solve", "p.jsonl", *flags, "--tool-format", "hermes", "--dry-run")
    assert '"name": "double"' in shown.stdout, shown.stderr
