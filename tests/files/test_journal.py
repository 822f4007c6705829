import errno
import gzip
import json
import os

import pytest

from ptts.core.errors import PttsError, UsageError
from ptts.files.differences import Default
from ptts.files.journal import open_journal

SETTINGS = {
    "input": "abc",
    "seed": 0,
    "top_p": None,
    "strategy": {"name": "Vote", "n": 4},
    "engine_args": {},
}


@pytest.fixture(params=["out.jsonl", "out.jsonl.gz"])
def path(request, tmp_path):
    return tmp_path / request.param


def add(path, *numbers, overwrite=False, **changes):
    with open_journal(path, SETTINGS | changes, overwrite=overwrite) as journal:
        kept = [entry["n"] for entry in journal.entries()]
        for number in numbers:
            journal.append({"n": number})
    return kept


def on_disk(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [json.loads(line)["n"] for line in file]


def files(path):
    return {each.name: each.read_bytes() for each in path.parent.iterdir()}


def test_a_file_cut_at_any_byte_keeps_its_whole_lines(path):
    add(path, 0)
    first = len(path.read_bytes())
    add(path, 1)
    content = path.read_bytes()
    for length in range(len(content) + 1):
        path.write_bytes(content[:length])
        whole = [n for n, end in enumerate([first, len(content)]) if end <= length]
        assert add(path, 9) == whole
        assert on_disk(path) == [*whole, 9]


@pytest.mark.parametrize("zeros", [300, 9000])
def test_the_zeros_of_a_power_cut_are_dropped(path, zeros):
    add(path, 0)
    path.write_bytes(path.read_bytes() + bytes(zeros))
    add(path, 1)
    assert on_disk(path) == [0, 1]


def test_a_later_releases_flags_and_options_do_not_disown_a_run(path):
    add(path, 0)
    assert add(path, 1, new_flag=None, strategy={"name": "Vote", "n": 4, "new": Default(1.0)}) == [
        0
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"input": "abd"}, "the input has changed"),
        ({"strategy": {"name": "Vote", "n": 8}}, r"strategy\.n was 4 and is now 8"),
        ({"strategy": {"name": "Race", "k": 1}}, r'strategy was "Vote" and is now "Race"\. '),
        ({"new_flag": "set"}, "new_flag was not set"),
        ({"strategy": {"name": "Vote", "n": 4, "new": 2}}, r"strategy\.new was not set"),
        ({"top_p": 0.9}, "top_p was not set and is now 0.9"),
        ({"engine_args": {"dtype": "half"}}, "engine_args.dtype was not set"),
    ],
)
def test_other_settings_are_refused_by_name_unless_overwriting(path, changes, message):
    add(path, 0)
    before = files(path)
    with pytest.raises(UsageError, match=message):
        add(path, 1, **changes)
    assert files(path) == before
    assert add(path, 1, overwrite=True, **changes) == []
    assert add(path, **changes) == [1]


@pytest.mark.parametrize("content", [b"precious", b'{"n": 0}\nprecious\n{"n": 1}\n'])
@pytest.mark.parametrize("stale_sidecar", [False, True])
def test_a_foreign_file_is_left_alone(path, content, stale_sidecar):
    if stale_sidecar:
        add(path, 0)
    path.write_bytes(content)
    with pytest.raises(UsageError, match="--overwrite"):
        add(path, 1)
    assert path.read_bytes() == content


def test_a_run_that_writes_nothing_changes_nothing(path):
    add(path)
    assert files(path) == {}
    add(path, 0)
    before = files(path)
    add(path, overwrite=True, seed=5)
    assert files(path) == before


def test_a_second_run_is_refused_even_after_the_file_was_sorted(path):
    with open_journal(path, SETTINGS, overwrite=False) as journal:
        for number in (1, 0):
            with pytest.raises(UsageError, match="another run"):
                add(path, 7, overwrite=True)
            journal.append({"n": number})
        journal.arrange(lambda entry: entry["n"])
        with pytest.raises(UsageError, match="another run"):
            add(path, 7)
        journal.append({"n": 2})
    assert on_disk(path) == [0, 1, 2]


def test_arranging_sorts_drops_and_keeps_the_file_as_it_was_set_up(path):
    real = path.with_name("real")
    path.symlink_to(real)
    add(path, 5, 2, -1, 5, 0)
    real.chmod(0o600)
    with open_journal(path, SETTINGS, overwrite=False) as journal:
        journal.arrange(lambda entry: None if entry["n"] < 0 else entry["n"])
    assert (on_disk(path), path.is_symlink(), real.stat().st_mode & 0o777) == (
        [0, 2, 5],
        True,
        0o600,
    )
    assert set(files(path)) == {"real", path.name, f"{path.name}.run.json"}


def test_a_disk_that_fills_during_sorting_loses_nothing(path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    add(path, 1, 0)
    before = files(path)
    monkeypatch.setattr(os, "fchmod", full)
    with (
        pytest.raises(PttsError, match="No space left"),
        open_journal(path, SETTINGS, overwrite=False) as journal,
    ):
        journal.arrange(lambda entry: entry["n"])
    assert files(path) == before


def test_other_versions_are_recorded_and_a_newer_sidecar_is_refused(path, caplog):
    add(path, 0)
    sidecar = path.with_name(f"{path.name}.run.json")
    content = json.loads(sidecar.read_text())
    assert content["settings"] | {"top_p": None} == SETTINGS
    content["versions"][0]["python"] = "2.7"
    sidecar.write_text(json.dumps(content))
    add(path, 1)
    assert 'python was "2.7"' in caplog.text
    assert len(json.loads(sidecar.read_text())["versions"]) == 2
    sidecar.write_text('{"format": 3}')
    with pytest.raises(UsageError, match="newer version"):
        add(path, 2)
