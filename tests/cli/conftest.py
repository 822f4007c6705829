import json
import logging

import pytest
from click.testing import CliRunner

from ptts.cli import main
from tests.scripted import ScriptedEngine, says


@pytest.fixture
def cli(monkeypatch, tmp_path):
    """Runs `ptts` in a scratch folder, on a scripted engine that answers with a question's last
    word. `cli.loads` holds the specs of the models that it was asked to load."""

    def load(spec):
        invoke.loads.append(spec)
        return ScriptedEngine(lambda ask: says(ask.question.split()[-1]), context_length=400)

    def invoke(*arguments, **options):
        return CliRunner().invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )

    invoke.loads = []
    monkeypatch.setattr("ptts.solver.models.load_engine", load)
    monkeypatch.setattr("ptts.engines.gpu_shares.gpu_memory", lambda: None)  # asking imports vLLM
    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("ptts")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))
    rows = [{"problem": "Say 1", "answer": 1}, {"problem": "Say 2", "answer": 3}, {"problem": "4"}]
    (tmp_path / "p.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return invoke
