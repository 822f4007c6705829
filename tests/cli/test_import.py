import json
import re
from collections import Counter
from pathlib import Path

import pytest

from ptts.engines import DEMO_MODEL
from tests.cli.test_shards import lines, write

SAMPLES = Path(__file__).with_name("samples")
JOINED = ["--problems", SAMPLES / "problems.jsonl"]
WORDS = ["--tokenizer", "words"]
# The flags of docs/recordings.md, and each line's texts and endings by the tool's own layout.
REAL = {
    "vllm-offline": (
        ["--response-field", "outputs"],
        lambda line: [(each["text"], each["finish_reason"]) for each in line["outputs"]],
    ),
    "vllm-request-outputs": (
        ["--response-field", "outputs"],
        lambda line: [(each["text"], each["finish_reason"]) for each in line["outputs"]],
    ),
    "vllm-run-batch": (
        [*JOINED, *WORDS, "--id-field", "custom_id", "--response-field", "response.body.choices"],
        lambda line: [
            (each["message"]["content"], each["finish_reason"])
            for each in line["response"]["body"]["choices"]
        ],
    ),
    "lm-eval": (
        [
            *WORDS,
            "--id-field",
            "doc_id",
            "--problem-field",
            "doc.problem",
            "--answer-field",
            "target",
            "--response-field",
            "resps.0",
        ],
        lambda line: [(text, None) for text in line["resps"][0]],
    ),
}


@pytest.fixture
def imported(cli, monkeypatch):
    monkeypatch.setattr("ptts.cli.import_._counter", lambda name: lambda text: len(text.split()))

    def run(*arguments):
        ended = cli("import", *arguments, "-o", "r.jsonl", "--overwrite")
        assert ended.exit_code == 0, ended.stderr
        run.said = ended.stderr
        return lines("r.jsonl")

    return run


def lengths(recording):
    return [[sample["tokens"] for sample in line["samples"]] for line in recording]


@pytest.mark.parametrize("tool", REAL)
def test_a_vote_on_what_a_real_tool_wrote_equals_a_plain_count(cli, imported, tool):
    (flags, said_in), path = REAL[tool], SAMPLES / f"{tool}.jsonl"
    given = [said_in(line) for line in lines(path)[:3]]
    texts = [[text for text, _ in said] for said in given]
    recording = imported(path, *flags)
    assert [[sample["text"] for sample in line["samples"]] for line in recording] == texts
    last_number = r"(?s).*(?<!\d)(\d+)"
    flags = ["--strategy", "vote", "-n", 5, "--keep-traces", "--extract", f"regex:{last_number}"]
    assert cli("solve", "r.jsonl", "--engine", "replay", *flags, "-o", "out").exit_code == 0
    for result, said in zip(lines("out"), given, strict=True):
        whole = (text for text, reason in said if reason != "length")
        count = Counter(found[1] for text in whole if (found := re.match(last_number, text)))
        assert result["votes"] == count
        assert count[result["answer"]] == max(count.values(), default=0)
    assert sum(sum(result["votes"].values()) for result in lines("out")) >= 3


def test_lengths_and_cuts_are_those_that_vllm_gave(imported):
    path = SAMPLES / "vllm-offline.jsonl"
    given = [each for line in lines(path) for each in line["outputs"]]
    kept = [each for line in imported(path, *REAL["vllm-offline"][0]) for each in line["samples"]]
    assert [(each["tokens"], "truncated" in each) for each in kept] == [
        (len(each["token_ids"]), each["finish_reason"] == "length") for each in given
    ]


@pytest.mark.model
def test_a_tokenizer_gives_the_lengths_that_vllm_counted(cli):
    path, flags = SAMPLES / "vllm-run-batch.jsonl", REAL["vllm-run-batch"][0]
    assert cli("import", path, *flags, "--tokenizer", DEMO_MODEL, "-o", "r.jsonl").exit_code == 0
    totals = [line["response"]["body"]["usage"]["completion_tokens"] for line in lines(path)]
    assert list(map(sum, lengths(lines("r.jsonl")))) == totals


def test_rows_of_several_files_are_gathered_by_problem(imported):
    row = {"problem": "A", "answer": 1, "level": 2, "finish_reason": "stop"}
    write(
        "a", [row | {"response": "x", "tokens": 3}, {"problem": "B", "response": "", "tokens": 1}]
    )
    write(
        "b", [{"problem": "C", "response": "y", "tokens": 2}, row | {"response": "z", "tokens": 4}]
    )
    recording = imported("a", "b", "--keep-fields")
    assert [line["id"] for line in recording] == ["0", "1", "2"]
    assert (lengths(recording), recording[0]["fields"]) == ([[3, 4], [1], [2]], {"level": 2})


def test_samples_of_one_problem_must_agree_on_its_reference(cli):
    row = {"id": "a", "problem": "A", "response": "x", "tokens": 3}
    write("a", [row | {"answer": 5}, row | {"answer": 6}])
    assert "a, line 2: the id and the question are" in cli("import", "a", "-o", "r").stderr


def test_ids_of_samples_are_noticed(imported):
    write("a", [{"id": at, "problem": "A", "response": "x", "tokens": 3} for at in range(2)])
    assert (lengths(imported("a")), "--ignore-fields" in imported.said) == ([[3], [3]], True)
    assert lengths(imported("a", "--ignore-fields", "id")) == [[3, 3]]


@pytest.mark.parametrize(
    ("row", "flags", "expected"),
    [
        ({"responses": ["a", "b"], "num_tokens": [3, 4]}, [], [3, 4]),
        ({"responses": ["a", "b"], "completion_ids": [[7], [8, 9]]}, [], [1, 2]),
        ({"responses": ["a"], "token_ids": [500]}, [], [1]),
        ({"response": "a", "usage": {"completion_tokens": 6}}, WORDS, [6]),
        ({"responses": ["a b", "c"], "usage": {"completion_tokens": 60}}, WORDS, [3, 2]),
        ({"responses": ["a b", "c"], "finish_reason": ["length", "stop"]}, WORDS, [2, 2]),
        ({"response": "a", "size": "12"}, ["--tokens-field", "size"], [12]),
        ({"responses": ["a", None], "tokens": [5, None]}, [], [5]),
        ({"response": {"text": "a", "meta_info": {"completion_tokens": 8}}}, [], [8]),
    ],
)
def test_lengths_come_from_the_file_or_else_the_tokenizer(imported, row, flags, expected):
    write("a", [{"problem": "Q"} | row])
    assert lengths(imported("a", *flags)) == [expected]


def test_a_batch_keeps_its_thinking_and_loses_its_failures(imported):
    first, second, third = lines(SAMPLES / "vllm-run-batch.jsonl")
    first["response"]["body"]["choices"][0]["message"] |= {"reasoning": "Hm.", "content": "5"}
    second["response"]["body"] = None
    write("a", [third, second, first])
    recording = imported("a", *REAL["vllm-run-batch"][0])
    assert ([line["id"] for line in recording], "null" in imported.said) == (["a", "c"], True)
    assert recording[0]["samples"][0]["text"] == "<think>\nHm.\n</think>\n\n5"


@pytest.mark.parametrize(
    ("row", "flags", "message"),
    [
        ({}, [], "a, line 1: the length of each response in tokens is not given. Pass --tokenizer"),
        ({"tokens": -3}, [], '"tokens" must be a count of tokens'),
        ({"tokens": "2.000"}, [], '"tokens" must be a count of tokens'),
        ({}, ["--tokens-field", "size"], 'there is no "size"'),
        ({"tokens": 3}, ["./a"], "is given 2 times"),
        ({"response": None}, [], "no responses in a"),
    ],
)
def test_what_cannot_be_imported_leaves_no_file(cli, row, flags, message):
    Path("a").write_text(json.dumps({"problem": "Q", "response": "x"} | row))
    ended = cli("import", "a", *flags, "-o", "r.jsonl")
    assert (ended.exit_code, list(Path().glob("*r.jsonl*"))) == (2, [])
    assert message in ended.stderr
