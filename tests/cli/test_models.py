"""The flags that choose models: all mistakes are caught before one is loaded."""

import pytest

from tests.served import mock_server


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--strategy group-think --engine vllm", "Use the engine transformers."),
        ("--strategy latent --base-url http://127.0.0.1:1", "Use the engine transformers."),
        ("--strategy rsa --engine replay", "Use the engine vllm or transformers or server."),
        ("--strategy a2r --role synthesiser=big", "Did you mean 'synthesizer'?"),
        ('--strategy a2r --role synthesizer={"modle":"big"}', "Did you mean 'model'?"),
        ("--engine server", "needs --base-url"),
        ("--engine vllm --base-url http://127.0.0.1:1", "is for the server engine"),
    ],
)
def test_refused_before_any_model_loads(cli, flags, said):
    ended = cli("solve", "p.jsonl", *flags.split())
    assert (ended.exit_code, cli.loads) == (2, [])
    assert said in ended.stderr


def test_auto_takes_transformers_where_only_that_serves(cli):
    cli("solve", "p.jsonl", "--strategy", "group-think")
    assert [spec.engine for spec in cli.loads] == ["transformers"]


def test_roles_name_local_or_served_models_and_each_is_loaded_once(cli):
    roles = ["proposer=main", "proposer=b", "proposer=c@http://127.0.0.1:1/v1", "aggregator=b"]
    flags = [word for role in roles for word in ("--role", role)]
    cli("solve", "p.jsonl", "--strategy", "mixture-of-agents", "--model", "main", *flags)
    loaded = [(spec.model, spec.engine) for spec in cli.loads]
    assert loaded == [("main", "auto"), ("b", "auto"), ("c", "server")]


@pytest.mark.parametrize(
    "strategy",
    ["rsa", "debate", "a2r", "mixture-of-agents", "m1-parallel", "parallel-r1", "atts", "dts"],
)
def test_each_method_gets_a_row_and_a_timeline(cli, tmp_path, strategy):
    ended = cli("eval", "p.jsonl", "--strategy", strategy, "-n", 2, "--max-tokens", 50, "-o", "out")
    assert ended.exit_code == 0, ended.stderr
    assert strategy in (tmp_path / "out" / "report.html").read_text()


def test_a_role_on_the_main_models_server_keeps_its_key(cli):
    server = ["--base-url", "http://127.0.0.1:1", "--engine-arg", "api_key_env=MINE"]
    roles = ["--role", "proposer=b", "--role", "aggregator=c@http://127.0.0.1:2"]
    cli("solve", "p.jsonl", "--strategy", "mixture-of-agents", *server, *roles)
    assert [spec.engine_args.get("api_key_env") for spec in cli.loads] == ["MINE", "MINE", None]


def test_no_secret_of_a_url_is_stored_and_a_server_may_move(cli, tmp_path):
    with mock_server(None, ["m", "big"]) as first, mock_server(None, ["m"]) as second:
        host = f"127.0.0.1:{first.server_port}"
        solve = ["solve", "p.jsonl", "--model", "m", "--strategy", "a2r", "-o", "r.jsonl"]
        solve += ["--role", f"synthesizer=big@http://me:SEC@RET@{host}/v1?key=SECRET"]
        assert cli(*solve, "--base-url", f"{first.url}?key=SECRET").exit_code == 0
        stored = (tmp_path / "r.jsonl.run.json").read_text()
        assert f'"big@http://{host}"' in stored
        assert "RET" not in stored
        moved = ["--base-url", second.url, "--engine-arg", "concurrency=2"]
        assert cli(*solve, *moved).exit_code == 0


@pytest.mark.parametrize("flags", ["m1-parallel -n 8 --set k=5", "dvts -n 6 --set branches=3"])
def test_options_are_checked_against_the_n_that_is_given(cli, flags):
    assert cli("solve", "p.jsonl", "--strategy", *flags.split()).exit_code == 0


def test_eval_refuses_a_later_strategy_before_it_runs_an_earlier_one(cli, tmp_path):
    ended = cli("eval", "p.jsonl", "--strategy", "vote", "--strategy", "latent", "-o", "out")
    assert (ended.exit_code, (tmp_path / "out").exists()) == (2, False)
