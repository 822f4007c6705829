from contextlib import closing

import pytest

from ptts.concurrency.pipe_worker import PipeWorker, WorkerDiedError
from ptts.core.errors import UsageError

DIVIDER = """
from pathlib import Path
from ptts.core.errors import UsageError

class Divider:
    def __init__(self, number):
        if number < 0:
            raise UsageError("too low")
        self.number = number

    def __call__(self, by):
        print("chatter", flush=True)
        if by < 0:
            raise UsageError("negative")
        return self.number / by

    def close(self):
        Path(__file__).with_name("closed").touch()
"""


@pytest.fixture(autouse=True)
def _divider(tmp_path, monkeypatch):
    (tmp_path / "divider.py").write_text(DIVIDER)
    monkeypatch.syspath_prepend(tmp_path)


def test_it_outlives_our_errors_and_what_is_printed_and_closes_its_function(tmp_path):
    with closing(PipeWorker("6", "divider:Divider", 6, grace=60)) as worker:
        with pytest.raises(UsageError, match="negative"):
            worker(-1)
        assert worker(3) == 2
    assert (worker.process.returncode, (tmp_path / "closed").exists()) == (0, True)


def test_a_failed_start_is_raised_and_a_crash_ends_the_pipe():
    with pytest.raises(UsageError, match="too low"):
        PipeWorker("6", "divider:Divider", -1)
    with closing(PipeWorker("6", "divider:Divider", 6)) as worker:
        for by in 0, 3:
            with pytest.raises(WorkerDiedError, match="the process of 6 has died"):
                worker(by)
