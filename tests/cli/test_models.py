"""The flags that choose models: all mistakes are caught before one is loaded."""

import pytest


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
