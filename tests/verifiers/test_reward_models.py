"""Against plain forward passes of tiny models of the published architectures."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

import ptts
from ptts.core.errors import ModelError, UsageError
from ptts.scoring import vllm_process
from ptts.scoring.reading import sigmoid
from ptts.scoring.second_model import ModelOptions
from ptts.verifiers.reward_model import Attempt, RewardModel
from tests.scripted import ScriptedEngine, as_strategy

pytestmark = pytest.mark.model

SMALL_VLLM = {"dtype": "float32", "kv_cache_memory_bytes": 2**24}
ATTEMPTS = [
    Attempt("What is 2 + 3?", "2 + 3 = 5\n\nSo it is 5.\nCheck: 5 - 3 = 2\n\n\\boxed{5}"),
    Attempt("Name a prime.", "7"),
    Attempt("What is 2 + 3?", "+\n\n-"),
]


@pytest.fixture
def plain():
    from tests.tiny import Plain

    return Plain


def load(folder, format_, label=None, **options):
    spec = ModelOptions(folder, **{"engine": "transformers", **options}).spec
    return closing(RewardModel(spec, format_, label).load())


def values(model, attempts):
    return [scores for scores, _ in model(attempts)]


@pytest.fixture
def vllm_here(monkeypatch):
    """Spares each test the start of a process. The live test goes through one."""
    from ptts.scoring.vllm_reader import VllmReader

    monkeypatch.setattr(vllm_process, "start", VllmReader)


@pytest.mark.usefixtures("vllm_here", "on_vllm")
@pytest.mark.parametrize("format_", ["outcome", "qwen", "rlhflow", "math-shepherd"])
def test_on_vllm_a_batch_scores_as_plain_passes_do(tiny_reward, plain, format_):
    check_format(tiny_reward(format_), format_, plain, engine="vllm", engine_args=SMALL_VLLM)


@pytest.mark.parametrize("format_", ["outcome", "qwen", "skywork", "rlhflow", "math-shepherd"])
def test_on_transformers_a_batch_scores_as_plain_passes_do(tiny_reward, plain, format_):
    check_format(tiny_reward(format_), format_, plain, engine_args={"dtype": "float32"})


def check_format(folder, format_, plain, **options):
    reference = plain(folder, format_)
    last_only = [attempt._replace(last_step_only=True) for attempt in ATTEMPTS]
    with load(folder, format_, **options) as model:
        every, last = values(model, ATTEMPTS), values(model, last_only)
    for attempt, steps, [final] in zip(ATTEMPTS, every, last, strict=True):
        scores = steps if format_ == "outcome" else list(map(sigmoid, steps))
        assert scores == pytest.approx(reference.scores(*attempt[:2]), abs=1e-3)
        assert final == pytest.approx(steps[-1], abs=1e-3)


def test_an_encoder_reads_a_pair_and_several_labels_need_a_choice(tiny_reward, plain):
    folder = tiny_reward("outcome", "bert", num_labels=2)
    with pytest.raises(ModelError, match=r"gives 2 numbers, not one reward: set verifier\.label"):
        load(folder, "outcome")
    with load(
        folder, "outcome", "LABEL_1", engine="auto", engine_args={"dtype": "float32"}
    ) as model:
        odds = [reward for [reward] in values(model, ATTEMPTS)]
    logits = [plain(folder, "outcome").scores(*attempt[:2]) for attempt in ATTEMPTS]
    assert odds == pytest.approx([good - bad for bad, good in logits], abs=1e-3)


@pytest.mark.parametrize(
    ("format_", "response", "steps"),
    [
        ("qwen", "a\n\nb", 2),
        ("skywork", "a\n\nb", 3),
        ("qwen", "a\n\nb\n\n", 2),
        ("qwen", "a<extra_0>b", 1),
        ("math-shepherd", "Step 1: a ки b\nStep 2: c", 2),
        ("rlhflow", "", 1),
    ],
)
def test_where_steps_end(tiny_reward, format_, response, steps):
    with load(tiny_reward(format_), format_) as model:
        [scores] = values(model, [Attempt("Q", response)])
    assert len(scores) == steps


@pytest.mark.parametrize(
    ("saved", "asked", "engine", "message"),
    [
        ("rlhflow", "outcome", "auto", "wrong head: it is a LlamaForCausalLM"),
        ("outcome", "qwen", "auto", "wrong head"),
        ("qwen", "skywork", "auto", "wrong head: it holds no weights for v_head"),
        ("rlhflow", "auto", "auto", "set verifier.format"),
        ("skywork", "auto", "vllm", "cannot run on vLLM"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tiny_reward, saved, asked, engine, message):
    with pytest.raises(ptts.PttsError, match=message):
        load(tiny_reward(saved), asked, engine=engine)


def test_a_classifier_in_name_only_is_refused(tiny_reward, tmp_path):
    folder = Path(shutil.copytree(tiny_reward("rlhflow"), tmp_path / "model"))
    config = json.loads((folder / "config.json").read_text())
    config |= {"architectures": ["LlamaForSequenceClassification"], "id2label": {"0": "good"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelError, match=r"no weights for score\.weight"):
        load(str(folder), "outcome")


def test_a_long_response_gets_no_score_unless_it_is_to_be_cut_or_to_fail(tiny_reward):
    run = {"n": 1, "verifier": f"orm:{tiny_reward('outcome')}"}
    with ptts.Solver(engine=ScriptedEngine([" word" * 400 + " \\boxed{1}"])) as solver:

        def outcome(**options):
            options = {f"verifier.{k}": v for k, v in {"engine": "transformers", **options}.items()}
            return solver.solve(["Q"], "best-of-n", **run, options=options)[0]

        unread, cut, strict = outcome(), outcome(truncate="true"), outcome(truncate="false")
    assert (unread.answer, unread.usage.verifier_tokens) == ("1", 0)
    assert "got no score" in unread.notes[0]
    assert 240 < cut.usage.verifier_tokens <= 256
    assert "raise verifier.max_length" in strict.error


@pytest.mark.parametrize("format_", ["outcome", "qwen", "skywork", "rlhflow", "math-shepherd"])
def test_every_format_holds_the_earlier_turns(tiny_reward, format_):
    from transformers import AutoTokenizer

    earlier = (("system", "Be brief."), ("user", "Add 2 and 3."), ("assistant", "Five."))
    with load(tiny_reward(format_), format_) as model:
        ids = model.encode(Attempt("And 4 more?", "Nine.", earlier=earlier)).ids
    text = AutoTokenizer.from_pretrained(tiny_reward(format_)).decode(ids)
    places = [text.index(part) for part in ("Be brief.", "Add 2", "Five.", "And 4", "Nine.")]
    assert places == sorted(places)


def test_a_max_length_beyond_the_context_is_refused(tiny_reward):
    with pytest.raises(UsageError, match="holds 256"):
        load(tiny_reward("outcome"), "outcome", max_length=257)


def test_best_of_n_on_vllm_takes_the_best_of_an_orm_on_vllm(on_vllm, tiny_reward, plain):
    from ptts.strategies.best_of_n import BestOfN

    folder, seen = tiny_reward("outcome"), {}
    reference = plain(folder, "outcome")

    async def body(ctx):
        choice = await BestOfN(n=4).solve(ctx)
        traces = ctx._session.traces
        seen[ctx.question.text] = traces, await ctx.score(traces)
        return choice

    problems = ["What is 7 + 5? Reply with a number.", "What is 9 - 4? Reply with a number."]
    results = on_vllm.solve(
        problems,
        as_strategy(body),
        aggregator="best-score",
        verifier=f"orm:{folder}",
        options={"verifier.engine": "vllm", "verifier.engine_args": json.dumps(SMALL_VLLM)},
        max_tokens=32,
        seed=0,
    )
    for problem, result in zip(problems, results, strict=True):
        assert result.error is None
        assert result.usage.verifier_tokens > 0
        traces, scores = seen[problem]
        rewards = {trace: reference.scores(problem, trace.reply)[0] for trace in traces}
        assert scores == pytest.approx(list(rewards.values()), abs=1e-3)
        best = max(traces, key=lambda t: (t.answer is not None, not t.truncated, rewards[t]))
        assert result.text == best.text
