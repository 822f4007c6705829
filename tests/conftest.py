import os
import re
import signal
from copy import copy
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import ptts
from ptts.engines import DEMO_MODEL
from tests.offline import LOOPBACK_ONLY

os.environ.update(LOOPBACK_ONLY)

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Markers follow from these, and from the fixture `data`.
LIVE_FIXTURES = {"live", "on_vllm", "on_transformers"}
TINY_FIXTURES = {"tiny_model", "tiny_reward"}
HEAVY_IMPORT = re.compile(r"^(import|from) (torch|transformers|peft|vllm)\b", re.MULTILINE)


@pytest.fixture(scope="session", autouse=True)
def _seeded():
    """A solver that is given no seed draws 0."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ptts.solver.runner.randbits", lambda bits: 0)
        yield


@cache
def imports_torch(path):
    return bool(HEAVY_IMPORT.search(path.read_text(encoding="utf-8")))


def pytest_ignore_collect(collection_path, config):
    """A run that leaves out the models does not wait for their libraries either."""
    asked = config.option.markexpr.startswith("not model") and collection_path.match("test_*.py")
    return True if asked and imports_torch(collection_path) else None


def pytest_collection_modifyitems(items):
    for item in items:
        if LIVE_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.live)
        if (
            item.get_closest_marker("live")
            or TINY_FIXTURES & set(item.fixturenames)
            or imports_torch(item.path)
        ):
            item.add_marker(pytest.mark.model)
        if "data" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def on_vllm():
    """One solver for the whole run, as vLLM is slow to start."""
    arguments = {"dtype": "float32", "max_model_len": 2048, "kv_cache_memory_bytes": 2**30}
    with ptts.Solver(DEMO_MODEL, engine="vllm", max_tokens=256, engine_args=arguments) as solver:
        yield solver


@pytest.fixture(scope="session")
def on_transformers():
    with ptts.Solver(
        DEMO_MODEL, engine="transformers", max_tokens=256, engine_args={"dtype": "float32"}
    ) as solver:
        yield solver


@pytest.fixture(params=["vllm", "transformers"])
def live(request):
    """A solver on the real small model, on each engine in turn."""
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which may not be redistributed with the project."""
    if not (folder := os.environ.get("PTTS_TEST_DATA")):
        pytest.skip("PTTS_TEST_DATA does not name the folder of public test data")
    return Path(folder)


@pytest.fixture(scope="session")
def _tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(DEMO_MODEL)


@pytest.fixture
def tiny_model(tmp_path, _tokenizer):
    """Saves a model of random weights with the small model's tokenizer; returns its folder."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    def save(kind="llama", template=..., generation=None, weights=True, **config):
        tokenizer = copy(_tokenizer)
        if template is not ...:
            tokenizer.chat_template = template
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
        heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}
        ids = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 2}
        config = AutoConfig.for_model(kind, **sizes | heads | ids | config)
        tokenizer.save_pretrained(tmp_path)
        config.save_pretrained(tmp_path)
        if weights:
            torch.manual_seed(0)
            AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
        if generation:
            (tmp_path / "generation_config.json").write_text(generation)
        return str(tmp_path)

    return save


@pytest.fixture(scope="session")
def tiny_reward(tmp_path_factory):
    """The folder of a tiny model in the given format, saved once."""
    from tests import tiny

    @cache
    def folder(format_, kind=None, **settings):
        return tiny.save(tmp_path_factory.mktemp("model"), format_, kind, **settings)

    return folder
