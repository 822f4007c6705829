import pytest

from ptts.files.problems import read_problems


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Saves the content under a name, and gives each problem's id, text and reference."""
    folder = tmp_path_factory.mktemp("problems")

    def read(content, name="p.jsonl", **fields):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        problems = read_problems(folder / name, fields=fields)
        return [(p.id, p.question.text, p.answer) for p in problems]

    return read
