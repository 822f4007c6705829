import csv
import gzip
import io
import json
import os
import sys
from threading import Thread

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptts.core.errors import UsageError
from ptts.files import arrow_rows, json_rows, limits
from ptts.files.problems import open_problems, read_problems

CLEAN = [("a", 'Zoë says "hi"; 2 × 7,\nplease?', "14"), ("b", "Half of 5?", "2.5")]
ROWS = [dict(zip(("id", "problem", "answer"), row, strict=True)) for row in CLEAN]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
ARRAY = json.dumps(ROWS, indent=2, ensure_ascii=False)

texts = st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=4)


def table(delimiter=",", header=("id", "problem", "answer"), rows=CLEAN):
    writer = csv.writer(out := io.StringIO(), delimiter=delimiter, lineterminator="\n")
    writer.writerows([header, *rows])
    return out.getvalue()


SAVED = {
    "with a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "as UTF-16": lambda text: text.encode("utf-16"),
    "as UTF-16 with no mark": lambda text: text.encode("utf-16-be"),
    "as UTF-32": lambda text: text.encode("utf-32"),
    "as Windows-1252": lambda text: text.encode("cp1252"),
    "with CRLF": lambda text: text.replace("\n", "\r\n"),
    "with CR": lambda text: text.replace("\n", "\r"),
    "among blank lines": lambda text: f"\n \n{text}\n\n",
    "with no last line break": str.rstrip,
    "in a Markdown fence": lambda text: f"```\n{text}\n```\n",
    "gzipped": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("how", SAVED)
def test_the_way_a_file_is_saved_changes_nothing(read, how):
    for content in (LINES, ARRAY, table(), table("\t"), table(";"), table("|")):
        assert read(SAVED[how](content), "no-ending") == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        ARRAY,
        ARRAY.replace('"\n', '",\n').replace("}\n", "},\n"),
        "// notes\n" + LINES.replace("}\n", "},\n"),
        LINES.replace("\n", "\n\ufeff"),
        LINES.replace('"problem"', '"Question"').replace('"answer"', '"Final Answer"'),
        "".join(json.dumps(row, indent=1) for row in ROWS),
        json.dumps({"version": 2, "tags": ["x"], "data": ROWS}),
        json.dumps({id_: {"problem": text, "answer": answer} for id_, text, answer in CLEAN}),
        json.dumps({name: {"0": ROWS[0][name], "1": ROWS[1][name]} for name in ROWS[0]}),
    ],
)
def test_json_of_any_shape(read, content):
    assert read(content) == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        "Problem\nExported today, by me\n\n" + table(),
        "sep=;\n" + table(";").replace("2.5", "2,5"),
        table(header=(" ID", "Question ", "ANSWER")),
        table() + ",,\n# the end\n",
        table(rows=CLEAN[:1]) + table(rows=CLEAN[1:]),
        table(header=("", "id", "problem", "answer", ""), rows=[(0, *row, "") for row in CLEAN]),
        table().replace(",14", ',="14"'),
        table().replace("id,problem,", "id, problem, ").replace("a,", "a, ").replace("b,", "b, "),
    ],
)
def test_tables_as_spreadsheets_and_people_write_them(read, content):
    assert read(content, "p.csv") == CLEAN


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("problem\nIs 1, 2 a list?\n", [("Is 1, 2 a list?", None)]),
        ('problem\tanswer\n"Five" is?\t5\n', [('"Five" is?', "5")]),
        ("problem,answer\nx,007\ny,NA\n", [("x", "007"), ("y", None)]),
        ("problem;answer\nx;1,250\ny;0,5\n", [("x", "1.250"), ("y", "0.5")]),
        ("problem;answer\nx;1.250\ny;0,5\n", [("x", "1250"), ("y", "0.5")]),
        ("problem;answer\nx;1,250\ny;0.5\n", [("x", "1,250"), ("y", "0.5")]),
        ("problem;answer\nx;1\xa0250,5\n", [("x", "1250.5")]),
    ],
)
def test_cells_that_need_care(read, content, expected):
    assert [problem[1:] for problem in read(content, "p.csv")] == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.jsonl", '{"problem": "A"}\n\n{"problem": ', "line 3: not valid JSON"),
        ("p.jsonl", '{"problem": "A\n{"problem": "B"}', "line 1: .*closing quote is missing"),
        ("p.jsonl", r'{"problem": "\sqrt 4"}', "each backslash twice"),
        ("p.jsonl", '{"problem": "A", "answer": 1, "answer": 2}', '"answer" is there twice'),
        ("p.jsonl", '{"problem": "A", "answer": ' + "1" * 5000 + "}", "number is too long"),
        ("p.jsonl", '{"problem": "A", "x": ' + "[" * 100 + "]" * 100 + "}", "limit of 100 levels"),
        ("p.jsonl", "[" * 100_000, "limit of 100 levels"),
        ("p.json", '[{"problem": "A"},\n{"answer": 1}]', 'line 2, item 2: no "problem" field'),
        ("p.json", '[{"problem": "A"},', "never closed"),
        ("p.json", json.dumps({"train": ROWS, "test": ROWS}), "several lists"),
        ("p.csv", "problem,answer\nAdd 1, 2,3\n", "line 2: .* 2 columns and this row has 3"),
        ("p.csv", "problem,answer\nx,1\nExported today\n", "line 3: .* this row has 1"),
        ("p.csv", 'problem,answer\nx,1\n"y,2\nz,3\n', "line 3: a quoted cell does not end"),
        ("p.csv", "problem;answer\nx;1,250\n", "line 2: .* could be 1250 or 1.250"),
        ("p.csv", 'problem,answer\nx,"(1,2)"\ny,(7)\n', "line 3: .* could be a negative number"),
        ("p.csv", "problem,answer,Answer\nx,1,2\n", "there twice"),
        ("p.csv", "problem,answer\n,1\n", '"problem" is empty'),
        ("p.csv", "What is 1 + 1?,2\n", "no header .* --problem-field"),
        ("p.csv", "problem\nСколько будет?\n".encode("cp1251"), "line 2: neither UTF-8 nor"),
        ("p.csv", "problem\nZoë ".encode() + b"\xff", "line 2: neither UTF-8 nor"),
        ("p.csv", table().encode("utf-16")[:-1], "not valid UTF-16"),
        ("p.gz", gzip.compress(LINES.encode())[:-9], "damaged or cut short"),
        ("p.xlsx", b"PK\x03\x04....", "save it as CSV"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_the_file_the_place_and_the_cause(read, name, content, message):
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        read(content, name)


@pytest.mark.parametrize(
    ("name", "content"), [("p.jsonl", '{"problem": "%s"}'), ("p.csv", "problem\n%s")]
)
def test_a_long_row_is_read_up_to_the_limit(read, monkeypatch, name, content):
    monkeypatch.setattr(limits, "LONGEST_JSON_ROW", 500_000)
    monkeypatch.setattr(limits, "LONGEST_TABLE_ROW", 500_000)
    assert len(read(content % ("x" * 499_000), name)[0][1]) == 499_000
    with pytest.raises(UsageError, match="limit of 500,000 characters"):
        read(content % ("x" * 501_000), name)


@given(texts, st.booleans(), st.booleans(), st.integers(1, 40))
def test_any_text_survives_json_wherever_the_chunks_end(read, texts, escaped, as_array, chunk):
    rows = [json.dumps({"problem": t, "x": [None, -1.5e3]}, ensure_ascii=escaped) for t in texts]
    content = f"[{','.join(rows)},]" if as_array else "\n// a note\n".join(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "_CHUNK", chunk)
        assert [text for _, text, _ in read(content)] == texts


@given(texts, st.sampled_from(",;\t"))
def test_any_text_survives_a_table(read, texts, delimiter):
    rows = [(str(at), "Q" + text.replace("\r", ""), "1") for at, text in enumerate(texts)]
    assert read(table(delimiter, rows=rows), "p.csv") == rows


@given(st.sampled_from([LINES, ARRAY, table(), table(";")]), st.binary(max_size=9), st.data())
def test_a_damaged_file_is_read_or_refused_cleanly(read, content, junk, data):
    content = content.encode()
    start = data.draw(st.integers(0, len(content)))
    end = data.draw(st.integers(start, len(content)))
    try:
        assert all(text.strip() for _, text, _ in read(content[:start] + junk + content[end:], "f"))
    except UsageError as error:
        assert "/f" in str(error)  # noqa: PT017


def test_a_pipe_can_be_read_more_than_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_bytes, args=[gzip.compress(LINES.encode())], daemon=True).start()
    with open_problems(pipe) as problems:
        pairs = [(first.id, second.id) for first in problems for second in problems]
    assert pairs == [("a", "a"), ("a", "b"), ("b", "a"), ("b", "b")]


def test_parquet(read):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    row = {"prompt": [{"role": "user", "content": "Q"}], "reward_model": {"ground_truth": "4"}}
    parquet.write_table(arrow.Table.from_pylist([row]), out := io.BytesIO())
    assert read(out.getvalue(), "p.parquet") == [("0", "Q", "4")]
    with pytest.raises(UsageError, match="not a readable Parquet file"):
        read(out.getvalue()[:-20], "p.parquet")


def test_a_missing_library_is_named_with_its_extra(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UsageError, match=r"needs pyarrow: .*\[parquet\]"):
        read(b"PAR1", "p.parquet")


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    library = pytest.importorskip("datasets")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(library.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(library.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    return library


def test_a_data_set_folder_gives_its_test_split_unless_told_otherwise(datasets, tmp_path):
    (folder := tmp_path / "set").mkdir()
    for split, row in zip(("train", "test"), ROWS, strict=True):
        (folder / f"{split}.jsonl").write_text(json.dumps(row))
    assert [problem.id for problem in read_problems(folder)] == ["b"]
    assert [problem.id for problem in read_problems(f"{folder}@train")] == ["a"]

    splits = {name: datasets.Dataset.from_list(ROWS) for name in ("easy", "hard")}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "saved")
    assert [problem.id for problem in read_problems(f"{tmp_path}/saved@hard")] == ["a", "b"]
    with pytest.raises(UsageError, match="one of its splits: easy, hard"):
        list(read_problems(tmp_path / "saved"))


def test_a_name_on_the_hub_reaches_the_library_in_parts(datasets, monkeypatch):
    def load(name, config, split):
        return datasets.Dataset.from_list([{"problem": f"{name} {config} {split}"}])

    monkeypatch.setattr(datasets, "load_dataset", load)
    [problem] = read_problems("owner/sums:main@test[:10]")
    assert problem.question.text == "owner/sums main test[:10]"


def test_a_mistyped_path_is_not_taken_for_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    paths = ["sums", "data/sums", "dat/sums.jsonl", "a/b/c", "/nowhere/sums"]
    assert not any(map(arrow_rows.is_data_set, paths))
    assert all(map(arrow_rows.is_data_set, ["owner/sums-1.5", "hf:data/sums", "hf:sums"]))
