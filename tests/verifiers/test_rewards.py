"""All of the reward verifiers that needs no model."""

from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.core.errors import UsageError
from ptts.verifiers.rewards.checkpoint import Scores
from ptts.verifiers.rewards.formats import guess_format
from ptts.verifiers.rewards.model import RewardModel
from ptts.verifiers.rewards.reading import Reading, log_odds, shortened
from ptts.verifiers.rewards.vllm_process import environment
from ptts.verifiers.scores import VERIFIERS
from ptts.verifiers.scores.steps import sigmoid
from tests.scripted import ScriptedEngine, run, says, solve


@pytest.fixture
def model(monkeypatch):
    """Stands in for a reward model: `model.odds` maps a response to its raw scores."""

    def score(attempts):
        score.read += [attempt.response for attempt in attempts]
        return [(Scores(score.odds(attempt.response), False), 7) for attempt in attempts]

    def load(helper):
        score.loads += 1
        return score

    score.read, score.loads, score.odds = [], 0, lambda response: [0.0]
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
    [(None, False, "so 5"), (3, False, "let me"), (None, True, "let me see \n so 5")],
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


@given(st.lists(st.text(max_size=60), min_size=1, max_size=2), st.integers(30, 90))
def test_shortening_fits_the_room_and_keeps_the_ends(texts, room):
    written = []

    def write(*parts):
        written.append(parts)
        return Reading(b"frame" + "".join(parts).encode(errors="replace"))

    fits = len(write(*texts).ids) <= room
    reading, cut = shortened(write, texts, room)
    assert len(reading.ids) <= room
    assert cut is not fits
    assert all(text.endswith(kept) for text, kept in zip(texts, written[-1], strict=True))


def test_a_second_vllm_sees_only_its_own_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert environment("cuda:1")["CUDA_VISIBLE_DEVICES"] == "6"
    assert environment(None)["CUDA_VISIBLE_DEVICES"] == "4,6"
    with pytest.raises(UsageError, match="no device cuda:2"):
        environment("cuda:2")
