"""All of the reward verifiers that needs no model."""

from math import log

import pytest

import ptts
from ptts.core.errors import UsageError
from ptts.scoring.reading import log_odds, sigmoid
from ptts.scoring.vllm_process import environment
from ptts.verifiers import VERIFIERS
from ptts.verifiers.reward_formats import guess_format
from ptts.verifiers.reward_model import RewardModel
from tests.scripted import ScriptedEngine, run, says, solve


@pytest.fixture
def model(monkeypatch):
    """Stands in for a reward model: `model.odds` maps a response to its raw scores."""

    def score(attempts):
        score.attempts += attempts
        score.read += [attempt.response for attempt in attempts]
        return [(score.odds(attempt.response), 7) for attempt in attempts]

    def load(helper):
        score.loads += 1
        return score

    score.read, score.loads, score.odds = [], 0, lambda response: [0.0]
    score.attempts = []
    monkeypatch.setattr(RewardModel, "load", load)
    return score


def scored(script, verifier, limit=None, **options):
    """The score and the weight of one trace."""
    seen = []

    async def body(ctx):
        traces = await ctx.wait(ctx.start(limit=limit))
        seen.extend([*await ctx.score(traces), *await ctx.weigh(traces)])

    options = {f"verifier.{key}": value for key, value in options.items()}
    run(ScriptedEngine([script]), body, ptts.Needs(scores=True), verifier=verifier, options=options)
    return seen


@pytest.mark.parametrize(
    ("reduce", "score"), [("last", 0.8), ("min", 0.2), ("product", 0.144), ("mean", 1.9 / 3)]
)
def test_steps_reduce_to_one_score(model, reduce, score):
    model.odds = lambda response: [log(p / (1 - p)) for p in (0.9, 0.2, 0.8)]
    assert scored(says(1), "prm:m", reduce=reduce) == pytest.approx([score, score])


def test_a_step_score_is_the_share_of_plus_among_the_two_signs():
    assert sigmoid(log_odds([-3, -5])) == pytest.approx(0.881, abs=1e-3)


def test_an_outcome_reward_is_raw_and_its_weight_is_the_sigmoid(model):
    model.odds = lambda response: [2.0]
    assert scored(says(1), "orm:m") == pytest.approx([2.0, 0.881], abs=1e-3)


def test_high_rewards_do_not_tie(model):
    model.odds = lambda response: [41.0 if "{2}" in response else 40.0]
    engine = ScriptedEngine([says(1), says(2), says(1)])
    result = solve(engine, "best-of-n", n=3, verifier="orm:m")
    assert (result.answer, result.usage.verifier_tokens) == ("2", 14)


@pytest.mark.parametrize(
    ("limit", "thinking", "read"),
    [(None, False, "so 5"), (3, False, "let me"), (None, True, "let me see\n\nso 5")],
)
def test_it_reads_the_reply_or_else_the_thinking_without_its_tags(model, limit, thinking, read):
    scored("<think> let me see </think> so 5", "orm:m", limit, thinking=thinking)
    assert model.read == [read]


def test_changing_the_reduction_loads_nothing_again(model):
    with ptts.Solver(engine=ScriptedEngine([says(1)])) as solver:
        for reduce in ("min", "last"):
            options = {"verifier.reduce": reduce, "verifier.engine_args": '{"dtype": "auto"}'}
            solver.solve(["Q"], "best-of-n", n=1, verifier="prm:m", options=options)
    assert (model.loads, len(model.read)) == (1, 2)


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("orm", {}, "orm:MODEL"),
        ("prm:m", {"format": "qwn"}, "Did you mean 'qwen'"),
        ("prm:m", {"engine_args": "dtype=auto"}, "JSON object"),
    ],
)
def test_bad_options_are_refused_before_anything_loads(spec, options, message):
    with pytest.raises(UsageError, match=message):
        VERIFIERS.build(spec, options)


@pytest.mark.parametrize(
    ("name", "architecture", "format_"),
    [
        ("my-folder", "Qwen2ForProcessRewardModel", "qwen"),
        ("Skywork/Skywork-o1-Open-PRM-Qwen-2.5-1.5B", "Qwen2ForRewardModel", "skywork"),
        ("RLHFlow/Llama3.1-8B-PRM-Mistral-Data", "LlamaForCausalLM", "rlhflow"),
        ("peiyi9979/math-shepherd-mistral-7b-prm", "MistralForCausalLM", "math-shepherd"),
        ("Skywork/Skywork-Reward-V2-Qwen3-0.6B", "Qwen3ForSequenceClassification", None),
    ],
)
def test_the_format_is_guessed_from_the_head_or_the_name(name, architecture, format_):
    assert guess_format(name, architecture) == format_


CHAT = [("user", "Add 2 and 3."), ("assistant", "5"), ("user", "And 4 more?")]
FOLLOW_UP = {"messages": [{"role": role, "content": content} for role, content in CHAT]}


@pytest.mark.parametrize("verifier", ["orm:m", "prm:m"])
def test_a_reward_model_gets_the_earlier_turns(model, verifier):
    solve(ScriptedEngine([says(9)]), "best-of-n", FOLLOW_UP, n=1, verifier=verifier)
    [attempt] = model.attempts
    assert [*attempt.earlier, ("user", attempt.problem)] == CHAT


def test_so_does_the_generator_as_verifier():
    engine = ScriptedEngine(lambda ask: "Yes" if "Yes or No" in ask.question else says(9))
    solve(engine, "best-of-n", FOLLOW_UP, n=1, verifier="self-judge")
    assert "User: Add 2 and 3.\n\nAssistant: 5\n\nUser: And 4 more?" in engine.asks[-1].question


@pytest.mark.parametrize("aggregator", ["best-score", "weighted", "borda"])
@pytest.mark.parametrize(("short", "answer"), [(5, "1"), (20, "2")])
def test_what_is_too_long_has_no_score_and_if_all_are_the_majority_wins(
    model, aggregator, short, answer
):
    model.odds = lambda response: None if len(response.split()) > 10 else [-3.0]
    engine = ScriptedEngine([says(3, 20), says(1, short), says(2, 20), says(2, 20)])
    result = solve(engine, "best-of-n", n=4, verifier="orm:m", aggregator=aggregator)
    assert result.answer == answer
    assert any("got no score" in note for note in result.notes)


@pytest.mark.parametrize("strategy", ["speculative-rejection", "dpts"])
def test_traces_that_outgrow_the_reward_model_are_finished_and_vote(model, strategy):
    model.odds = lambda response: None if len(response.split()) > 8 else [0.0]
    engine = ScriptedEngine(lambda ask: says(7 if ask.index else 1, 60 - ask.length, ask.place[-1]))
    result = solve(engine, strategy, verifier="orm:m", length_scale=100)
    assert result.answer == "7"


def thinker(quality, thinks, answer):
    return "<think>" + f" {quality}" * thinks + " </think> The" + says(answer, 30, word="so")


@pytest.mark.parametrize("verifier", ["orm:m", "self-judge"])
def test_a_trace_that_has_begun_its_reply_is_ranked_on_the_same_view_as_the_rest(model, verifier):
    def odds(text):
        return [2.0 if "sound" in text else 0.0 if "fair" in text else -2.0]

    def script(ask):
        if "Yes or No" in ask.question:
            return f"Yes{odds(ask.question.partition('unfinished:')[2].partition('Is')[0])[0]}"
        traces = [thinker("fair", 40, 1), thinker("sound", 7, 7)]
        return engine.format.decode(engine.format.encode(traces[ask.index])[ask.length :])

    def top(text):
        return {text: -9, "Yes": float(text[3:]) - 3, "No": -3} if "Yes" in text else {text: -1}

    model.odds, engine = odds, ScriptedEngine(script, top=top)
    result = solve(engine, "speculative-rejection", n=2, verifier=verifier, length_scale=100)
    assert (result.answer, result.usage.traces_cancelled) == ("7", 1)


def test_a_tree_search_reads_every_node_whole_and_the_final_vote_the_replies(model):
    def script(ask):
        step = f" w{ask.place[-1]}" * 4
        return ["<think>" + step, step + " </think>", " The" + step, " \\boxed{7}"][ask.length // 5]

    solve(ScriptedEngine(script), "dpts", n=4, verifier="orm:m", length_scale=100)
    whole = [text.startswith("w") for text in model.read]
    assert whole == sorted(whole, reverse=True)
    assert all(text.endswith("{7}") for text in model.read if not text.startswith("w"))
    assert any(text.startswith("w") and text.endswith("{7}") for text in model.read)


def test_a_trace_that_was_cut_while_it_thought_is_not_ranked_against_replies(model):
    model.odds = lambda response: [9.0 if "long" in response else 0.0]
    engine = ScriptedEngine(["<think>" + " long" * 99, "<think> a </think> Paris"])
    result = solve(engine, "best-of-n", n=2, verifier="orm:m", aggregator="borda", max_tokens=20)
    assert (model.read, result.error) == (["Paris"], None)


def test_a_second_vllm_sees_only_its_own_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert environment("cuda:1")["CUDA_VISIBLE_DEVICES"] == "6"
    assert environment(None)["CUDA_VISIBLE_DEVICES"] == "4,6"
    with pytest.raises(UsageError, match="no device cuda:2"):
        environment("cuda:2")
