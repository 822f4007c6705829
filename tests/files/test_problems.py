import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptts.core.errors import UsageError
from ptts.files.problems import read_problems


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("problems") / "p.jsonl"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(p.id, p.question.text, p.answer) for p in read_problems(path)]

    return read


def test_only_the_problem_is_required(read):
    content = '{"problem": "A"}\n\n{"id": 7, "question": "B", "answer": 0}\n'
    assert read(content) == [("0", "A", None), ("7", "B", "0")]


@pytest.mark.parametrize(
    ("line", "cause"), [('{"problem": ', "not valid JSON"), ('{"answer": "1"}', '"problem"')]
)
def test_an_error_names_the_file_the_line_and_the_cause(read, line, cause):
    with pytest.raises(UsageError, match=rf"p\.jsonl, line 3: .*{cause}"):
        read('{"problem": "A"}\n\n' + line)


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=4), st.booleans())
def test_any_text_survives(read, texts, escaped):
    content = "\n".join(json.dumps({"problem": text}, ensure_ascii=escaped) for text in texts)
    assert [text for _, text, _ in read(content)] == texts


@given(st.binary(max_size=60))
def test_any_bytes_are_read_or_refused_cleanly(read, content):
    try:
        assert all(text.strip() for _, text, _ in read(content))
    except UsageError as error:
        assert "p.jsonl" in str(error)  # noqa: PT017
