"""Who is sent a key or a model's name, and what is shown of a URL."""

import logging
import os
import subprocess
import sys
from base64 import b64encode

import pytest

import ptts
from ptts.engines.server.endpoint import Endpoint
from tests.served import GOOD, mock_server, one, served


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    monkeypatch.setenv("MINE", "sk-mine")


def keys_seen(server):
    return {each[1]["authorization"] for each in [*server.fetched, *server.requests]}


@pytest.mark.parametrize(
    ("url", "is_openai"),
    [
        ("https://api.openai.com/v1", True),
        ("https://API.openai.com:443", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.other.example/v1", False),
        ("https://notapi.openai.com/v1", False),
        ("https://api.openai.com@other.example/v1", False),
        ("https://other.example/api.openai.com", False),
    ],
)
def test_openais_key_is_for_its_own_host_over_https(url, is_openai):
    assert (Endpoint(url, None).authorization == "Bearer sk-openai") == is_openai


def test_another_server_gets_no_key_unasked(monkeypatch, tmp_path):
    (netrc := tmp_path / ".netrc").write_text("default login me password hush")
    monkeypatch.setenv("NETRC", str(netrc))
    with served((401, {}, {"error": "who?"})) as (server, solver):
        error = one(solver).error
    assert keys_seen(server) == {None}
    assert "api_key_env" in error


def test_a_named_key_is_sent_and_never_shown():
    refusal = 401, {}, {"error": "bad key sk-mine"}
    with served(refusal, arguments={"api_key_env": "MINE"}) as (server, solver):
        assert one(solver).error.endswith("bad key [hidden] (the key is read from MINE)")
    assert keys_seen(server) == {"Bearer sk-mine"}
    assert "sk-mine" not in Endpoint(server.url, "sk-mine").key_advice


def test_a_role_at_another_server_gets_neither_key():
    with mock_server(lambda _: GOOD) as main, mock_server(lambda _: GOOD) as other:
        roles, arguments = {"synthesizer": f"mock@{other.url}"}, {"api_key_env": "MINE"}
        with ptts.Solver(base_url=main.url, engine_args=arguments, roles=roles) as solver:
            assert solver.solve(["Q"], "a2r", n=2)[0].answer == "4"
    assert (keys_seen(main), keys_seen(other)) == ({"Bearer sk-mine"}, {None})


def test_a_role_at_another_server_gets_the_key_that_is_named_for_it(monkeypatch):
    monkeypatch.setenv("ITS", "sk-its")
    with mock_server(lambda _: GOOD) as main, mock_server(lambda _: GOOD) as other:
        role = {"base_url": other.url, "engine_args": {"api_key_env": "ITS"}}
        settings = {"engine_args": {"api_key_env": "MINE"}, "roles": {"synthesizer": role}}
        with ptts.Solver(base_url=main.url, **settings) as solver:
            assert solver.solve(["Q"], "a2r", n=2)[0].answer == "4"
    assert (keys_seen(main), keys_seen(other)) == ({"Bearer sk-mine"}, {"Bearer sk-its"})


def test_a_redirect_is_not_followed():
    with mock_server(lambda _: GOOD) as other:
        moved = 307, {"Location": f"{other.url}/chat/completions"}, {}
        with served(moved, arguments={"api_key_env": "MINE"}) as (_, solver):
            assert "answered 307" in one(solver).error
    assert not other.requests


@pytest.mark.parametrize(
    ("url", "variable", "allowed"),
    [
        ("https://models.example", "MINE", True),
        ("http://models.example", None, True),
        ("http://models.example", "MINE", False),
        ("http://me:hush@models.example", None, False),
        ("http://models.example?key=hush", None, False),
        ("http://127.0.0.2", None, False),
        ("https://localhost", None, False),
    ],
)
def test_no_proxy_gets_to_read_a_key(url, variable, allowed):
    assert Endpoint(url, variable).allows_proxy == allowed


def test_only_the_origin_of_a_url_is_shown(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("ptts"), "propagate", True)
    caplog.set_level(logging.DEBUG)
    basic = b64encode(b"alice:pass word").decode()
    secrets = ["alice", "pass word", "pass%20word", basic, "t0k", "in-the-path", "q%2Bq", "q+q"]
    echo = 400, {}, {"error": f"no /t0k/in-the-path/v1?key=q%2Bq for {', '.join(secrets)}"}
    with mock_server(lambda _: echo) as server:
        address = f"127.0.0.1:{server.server_port}"
        url = f"http://alice:pass%20word@{address}/t0k/in-the-path/v1?key=q%2Bq"
        with ptts.Solver(base_url=url) as solver:
            error = one(solver).error
    assert server.fetched[0][0] == "/t0k/in-the-path/v1/models?key=q%2Bq"
    assert keys_seen(server) == {f"Basic {basic}"}
    assert [secret for secret in secrets if secret in error + caplog.text] == []
    assert error.startswith(f"the server at http://{address} answered 400: no /[hidden]/")
    assert "HTTP Request" in caplog.text


_CONNECT = """
import sys, ptts
for model in ("acme/private", "acme/cached"):
    with ptts.Solver(model, base_url=sys.argv[1]) as solver:
        print("forks" in solver._runner.model.features)
"""


def test_a_served_name_is_looked_for_in_the_cache_and_not_on_the_hub(tiny_model, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    repo, revision = home / "hub" / "models--acme--cached", "0" * 40
    for folder in ("refs", "snapshots"):
        (repo / folder).mkdir(parents=True)
    (repo / "refs" / "main").write_text(revision)
    (repo / "snapshots" / revision).symlink_to(tiny_model(weights=False))
    both = [{"choices": [{"token_ids": [5], "delta": {"content": "1"}, "finish_reason": "length"}]}]
    with mock_server(lambda _: both, ["acme/private", "acme/cached"], False) as server:
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {"HF_HOME": str(home), "HF_ENDPOINT": f"{server.url}/hub", "NO_PROXY": "127.0.0.1"}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1"}
        said = subprocess.check_output([sys.executable, "-c", _CONNECT, server.url], env=env)
    assert {path for path, _ in server.fetched} == {"/v1/models"}
    assert said.split() == [b"False", b"True"]
