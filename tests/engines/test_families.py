"""Each family under its real chat template, as TRL ships it, with an engine that says set words."""

import json
import shutil
from importlib.resources import files

import pytest
from transformers import AutoConfig, AutoTokenizer

import ptts
from ptts import rl
from ptts.core.engine import Capacity, Output
from ptts.core.families import FAMILIES
from ptts.core.problem import Question
from ptts.engines import DEMO_MODEL
from ptts.engines.chat import ChatFormat
from ptts.engines.loading import ModelSpec
from tests.scripted import ScriptedEngine, as_strategy

THINK, CLOSE = "<think>\n", "\n</think>\n\n"
HARMONY = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
# A template, what turns thinking on, what the model writes around its thinking, its temperature.
CASES = {
    "qwen3": ("qwen3", {}, THINK, CLOSE, 0.6),
    "qwen3 thinking": ("qwen3_thinking_2507", {}, "", CLOSE, 0.6),
    "qwen3.5": ("qwen3_5_think", {}, "", CLOSE, 1.0),
    "deepseek-r1": ("deepseek_r1_distill", {}, "", CLOSE, 0.6),
    "deepseek-r1 first": ("deepseek_r1_distill_v2", {}, "", CLOSE, 0.6),
    "gpt-oss": ("gptoss", {}, *HARMONY, 1.0),
    "gemma-4": ("gemma4", {"enable_thinking": True}, "<|channel>thought\n", "\n<channel|>", 1.0),
    "mistral": ("mistral_medium_3_5", {"reasoning_effort": "high"}, "[THINK]", "[/THINK]", 0.7),
    "phi-4-reasoning": ("phi4_mini_reasoning", {}, THINK, CLOSE, 0.8),
    "nemotron": ("nemotron_3_nano", {}, "", CLOSE, 0.6),
    "glm": ("glm4moe", {}, "\n<think>", CLOSE, 1.0),
    "glm opened": ("glm5", {}, "", CLOSE, 1.0),
    "smollm3": ("qwen3", {}, THINK, CLOSE, 0.6),  # TRL lacks its template: see `make thinking`
}
DRAFT = "Perhaps \\boxed{12}, but wait."
each_family = pytest.mark.parametrize("case", CASES)


class Reciting(ScriptedEngine):
    """Says `text` after a real prompt, and `7}` to a probe."""

    def __init__(self, chat, text):
        super().__init__([])
        self.format, self.text, self.prompts = chat, text, []
        self.capacity = Capacity(context_length=131_072, kv_tokens=10**9, max_requests=8)

    def add(self, request):
        self.prompts.append(prompt := self.format.decode(request.prompt))
        said = self.format.encode("7}" if prompt.endswith("\\boxed{") else self.text)
        self.live[request.id] = [*said, min(self.format.end_ids)][: request.max_tokens]

    def step(self):
        live, self.live = self.live, {}
        ends = self.format.end_ids
        return [Output(i, t, finish="end" if t[-1] in ends else "limit") for i, t in live.items()]


@pytest.fixture(scope="module")
def chat(tmp_path_factory):
    AutoConfig.for_model("llama").save_pretrained(folder := tmp_path_factory.mktemp("model"))
    tokenizer = AutoTokenizer.from_pretrained(DEMO_MODEL)

    def make(template, **spec):
        tokenizer.chat_template = (files("trl") / f"chat_templates/{template}.jinja").read_text()
        return ChatFormat(str(folder), ModelSpec(**spec), tokenizer)

    return make


def of(chat, case):
    template, arguments, *_ = CASES[case]
    return chat(template, template_args=arguments, family="smollm3" if case == "smollm3" else None)


def solved(model, text, strategy="single", **arguments):
    with ptts.Solver(engine=(engine := Reciting(model, text))) as solver:
        [result] = solver.solve(["Q"], strategy, **arguments)
    assert result.error is None
    return result, engine


def test_every_family_has_a_case():
    assert {case.split()[0] for case in CASES} == set(FAMILIES)


@each_family
def test_a_draft_is_never_the_answer(chat, case):
    model, (*_, opening, closing, _) = of(chat, case), CASES[case]
    thought = opening + DRAFT
    assert solved(model, thought + closing + "The answer is 13.")[0].answer == "13"
    assert solved(model, thought + closing)[0].answer is None
    assert solved(model, thought)[0].answer is None
    assert solved(model, thought + " Hmm." * 50, max_tokens=60)[0].answer is None


@each_family
def test_a_reward_never_pays_for_a_draft(chat, case):
    model, (*_, opening, closing, _) = of(chat, case), CASES[case]
    prompt = model.decode(model.prompt(Question("Q"))[0])
    said = [opening + DRAFT + closing + "The answer is 13.", opening + DRAFT]
    assert rl.trl_reward([prompt] * 2, said, answer=["12"] * 2) == [0, 0]
    assert rl.trl_reward([prompt] * 2, said, answer=["13"] * 2) == [1, 0]
    assert rl.verl_reward("any", said[0], "13")["score"] == 1


@each_family
def test_a_probe_closes_the_thinking_as_the_model_would(chat, case):
    async def probing(ctx):
        [trace] = await ctx.wait(ctx.start(limit=40))
        assert (trace.reply, trace.thinking[: len(DRAFT)]) == ("", DRAFT)
        [answer] = await ctx.probe([trace])
        return ptts.Choice(answer, "")

    model, (*_, opening, closing, _) = of(chat, case), CASES[case]
    result, engine = solved(model, opening + DRAFT + " Hmm" * 50, as_strategy(probing))
    assert engine.prompts[-1].endswith(f"{closing}The final answer is \\boxed{{")
    assert result.answer == "7"


@each_family
def test_thinking_has_room_and_the_recommended_temperature(chat, case):
    model = of(chat, case)
    assert (model.sampling.max_tokens, model.sampling.temperature) == (81_920, CASES[case][-1])
    assert 20_000 < model.length_scale <= 32_768


@each_family
def test_thinking_can_be_skipped(chat, case):
    model, closing = of(chat, case), CASES[case][3]
    ids, opened = model.prompt(Question("Q"), think=False)
    prompt = model.decode(ids).rstrip()
    switched = {"gemma-4": "<|think|>" not in prompt, "mistral": '"none"' in prompt}
    assert not opened
    assert switched.get(case, prompt.endswith(closing.strip().rpartition("assistant")[2]))


@pytest.mark.parametrize("template", ["llama3_2", "qwen2_5", "qwen3_instruct_2507", "gemma4"])
def test_a_model_that_does_not_think_keeps_a_plain_scale_and_a_roomy_limit(chat, template):
    model = chat(template)
    assert model.length_scale <= 4096 < model.sampling.max_tokens < 32_768


def test_a_user_can_name_the_family_or_its_markers(chat):
    assert chat("llama3", family="phi-4-reasoning").sampling.temperature == 0.8
    assert chat("qwen3", family="none").length_scale == 2048
    own = chat("llama3", thinking_markers=("<muse>", "</muse>"))
    assert solved(own, f"<muse>{DRAFT}</muse>It is 13.")[0].answer == "13"
    assert own.probe_prompt("<muse>Hmm").lead == "\n</muse>\n\n"
    with pytest.raises(ptts.PttsError, match="qwen3"):
        ptts.Solver(family="qwen")
    with pytest.raises(ptts.PttsError, match="two texts"):
        ptts.Solver(thinking_markers="<muse>")


def test_a_presence_penalty_is_never_restarted_by_a_resume(chat):
    def penalties(strategy, **arguments):
        engine = ScriptedEngine(lambda ask: " \\boxed{1}")
        engine.format.sampling = chat("qwen3_5_think").sampling
        with ptts.Solver(engine=engine) as solver:
            solver.solve(["Q"], strategy, **arguments)
        return {ask.request.sampling.presence_penalty for ask in engine.asks}

    assert (penalties("vote"), penalties("deepprune")) == ({1.5}, {0})
    with pytest.raises(ptts.PttsError, match="start afresh"):
        penalties("deepprune", presence_penalty=1.5)


def test_a_mistral_tokenizer_gets_its_own_chat_and_not_a_base_models(tmp_path):
    shutil.copy(files("mistral_common") / "data/tekken_240911.json", tmp_path / "tekken.json")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mistral"}))
    model = ChatFormat(str(tmp_path), ModelSpec())
    ids, _ = model.prompt(Question("Q"))
    assert (model.tokenizer.decode(ids), len(ids)) == ("<s>[INST]Q[/INST]", 4)
    assert model.sampling.stop == ()
