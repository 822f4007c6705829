import json
from pathlib import Path

import pytest

from tests.cli.test_shards import lines, write


def said(*answers, **fields):
    return [{"tokens": 9, "text": f"So \\boxed{{{answer}}}.", **fields} for answer in answers]


@pytest.fixture
def export(cli):
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Q1"}]
    rows = [
        {"id": "easy", "problem": "Q0", "answer": 1, "samples": said(1, 1.0)},
        {"id": "mixed", "messages": chat, "answer": 1, "samples": said(2, 1, 1.0, 3)},
        {"id": "hard", "problem": "Q2", "answer": 1, "samples": said(2) + said(3, truncated=True)},
        {"id": "open", "problem": "Q3", "samples": said(2)},
    ]
    write("r.jsonl", [row | {"fields": {"level": at}} for at, row in enumerate(rows)])

    def run(*flags):
        ended = cli("export", "r.jsonl", "--format", *flags)
        assert ended.exit_code == 0, ended.stderr
        return [json.loads(line) for line in ended.stdout.splitlines()]

    return run


def test_each_whole_sample_becomes_a_chat(export):
    assert [line["id"] for line in export("sft")] == ["easy"] * 2 + ["mixed"] * 4 + ["hard", "open"]
    easy, mixed = export("sft", "--correct", "--keep", 1)
    assert [turn["content"] for turn in easy["messages"]] == ["Q0", "So \\boxed{1}."]
    assert [tuple(turn.values()) for turn in mixed["messages"]] == [
        ("system", "Be brief."),
        ("user", "Q1"),
        ("assistant", "So \\boxed{1}."),
    ]


def test_problems_within_a_pass_rate_can_be_solved_again(cli, export):
    assert [line["pass_rate"] for line in export("problems")] == [1, 0.5, 0, None]
    assert [line["id"] for line in export("problems", "--pass-rate", ":0.5")] == ["mixed", "hard"]
    export("problems", "--pass-rate", "0.1:0.9", "-o", "next.jsonl")
    assert [(line["id"], line["level"]) for line in lines("next.jsonl")] == [("mixed", 1)]
    assert json.loads(cli("solve", "next.jsonl", "--strategy", "single").stdout)["id"] == "mixed"


@pytest.mark.parametrize(
    ("text", "turn"),
    [
        ("<think>\nHm.\n</think>\n\nYes.", {"content": "<think>\nHm.\n</think>\n\nYes."}),
        ("Hm.\n</think>\n\nYes.", {"content": "<think>\nHm.\n</think>\n\nYes."}),
        (
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
            "<|channel|>final<|message|>Yes.",
            {"content": "Yes.", "thinking": "Hm.", "reasoning_content": "Hm."},
        ),
    ],
)
def test_thinking_is_kept_as_a_chat_template_takes_it(export, text, turn):
    samples = [{"tokens": 3, "text": "<think>Never closed"}, {"tokens": 9, "text": text}]
    write("r.jsonl", [{"problem": "Q", "samples": samples}])
    assert [line["messages"][-1] for line in export("sft")] == [{"role": "assistant", **turn}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["p.jsonl", "--format", "sft"], "p.jsonl, line 1: this is no recording"),
        (["r.jsonl", "--format", "problems", "--keep", 1], "need --format sft"),
        (["r.jsonl", "--format", "sft", "--pass-rate", "0.9:0.1"], "LOW:HIGH"),
        (["r.jsonl", "--format", "sft", "--pass-rate", "10:90"], "LOW:HIGH"),
        (["r.jsonl", "--format", "sft", "--pass-rate", "0.6:0.7"], "nothing to export"),
    ],
)
def test_an_export_that_fails_leaves_the_old_file(cli, export, arguments, message):
    Path("out").write_text("old")
    ended = cli("export", *arguments, "-o", "out", "--overwrite")
    assert (ended.exit_code, Path("out").read_text()) == (2, "old")
    assert message in ended.stderr
