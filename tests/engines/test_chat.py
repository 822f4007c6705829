import pytest

from ptts.core.problem import Question
from ptts.core.tokens import Token, Tokens
from ptts.engines.chat import BOX_INSTRUCTION, ChatFormat
from ptts.engines.loading import ModelSpec
from ptts.graders.maths import MathsGrader
from ptts.runtime.conditions import first_hit

TURNS = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}[assistant] "
SWITCHABLE = TURNS + "{% if enable_thinking is false %}<think></think>{% endif %}"
LARGE = {"hidden_size": 2048, "num_hidden_layers": 28}


@pytest.fixture
def chat(tiny_model):
    def make(template=TURNS, spec=None, **model):
        return ChatFormat(
            tiny_model(template=template, weights=False, **model), spec or ModelSpec()
        )

    return make


def rendered(chat, question=Question("Q")):  # noqa: B008
    ids, opened = chat.prompt(question)
    return chat.decode(ids), opened


def tokens_of(chat, text):
    tokens = Tokens(chat.decode, None)
    tokens.insert(chat.encode(text))
    return tokens


def test_the_instruction_follows_the_model_and_can_be_replaced(chat):
    def instruction(*arguments, **options):
        return chat(*arguments, **options).instruction(MathsGrader())

    assert instruction() == ""
    assert instruction(**LARGE) == instruction(SWITCHABLE) == BOX_INSTRUCTION
    assert instruction(spec=ModelSpec(instruction="Be brief."), **LARGE) == "Be brief."


@pytest.mark.parametrize("template", [SWITCHABLE, TURNS + "<think>"])
def test_thinking_can_be_skipped_for_one_prompt(chat, template):
    model = chat(template)
    ids, opened = model.prompt(Question("Q"), think=False)
    assert (model.decode(ids).split("<think>")[1].strip(), opened) == ("</think>", "")


def test_the_recommended_sampling_values_and_end_tokens_are_taken(chat):
    assert chat().sampling.temperature == 0.7
    recommended = '{"do_sample": true, "temperature": 0.6, "top_k": 20, "eos_token_id": [7, 8]}'
    model = chat(generation=recommended)
    sampling = model.sampling
    assert (sampling.temperature, sampling.top_k, sampling.top_p) == (0.6, 20, 1)
    assert model.end_ids == {2, 7, 8}


def test_no_default_limit_cuts_an_ordinary_reply(chat):
    small, large = chat(), chat(**LARGE)
    assert (small.length_scale, small.sampling.max_tokens) == (256, 2048)
    assert (large.length_scale, large.sampling.max_tokens) == (2048, 8192)


def test_a_checkpoint_that_asks_for_greedy_decoding_is_still_sampled(chat):
    assert not chat(generation='{"do_sample": true, "top_k": 1}').sampling.is_greedy


def test_a_system_prompt_and_template_arguments_reach_the_template(chat):
    spec = ModelSpec(system_prompt="S", template_args={"enable_thinking": False})
    quiet = chat(SWITCHABLE, spec)
    assert rendered(quiet) == ("[system] S\n[user] Q\n[assistant] <think></think>", "")
    assert quiet.sampling.max_tokens < chat(SWITCHABLE).sampling.max_tokens


def test_a_thought_that_the_template_opens_belongs_to_the_trace(chat):
    assert rendered(chat(TURNS + "<think>{{ '\\n' }}"))[1] == "<think>\n"


def test_a_base_model_gets_a_plain_prompt_and_stops_at_its_next_question(chat):
    base = chat(None, ModelSpec(system_prompt="Solve these."))
    assert rendered(base)[0] == "Solve these.\nQuestion: Q\nAnswer:"
    assert base.sampling.stop == ("\nQuestion:",)


def test_a_cue_closes_a_thought_only_if_it_is_open(chat):
    model = chat(SWITCHABLE)
    assert model.probe_prompt("<think>Hmm").lead == "\n</think>\n\n"
    assert "</think>" not in model.probe_prompt("<think>Hmm</think>So").lead


@pytest.mark.parametrize(
    ("template", "said", "kept"),
    [
        (SWITCHABLE, "\\frac{1}{2}} and so on", "\\frac{1}{2}}"),
        (SWITCHABLE, "\\left.x\\right\\} + 1} and so on", "\\left.x\\right\\} + 1}"),
        (TURNS, " 2.5 dollars. Next", " 2.5 dollars."),
        (TURNS, ":\n12\nNext", ":\n12\n"),
    ],
)
def test_a_probe_ends_as_soon_as_its_answer_is_whole(chat, template, said, kept):
    model = chat(template)
    tokens = tokens_of(model, said)
    length = first_hit(model.probe_prompt("").done, tokens, 0, len(tokens.ids))
    assert model.decode(tokens.ids[:length]) == kept


def test_the_texts_of_tokens_add_up_even_where_a_character_is_split(chat):
    text = "naïve 答案 🙂 x"
    tokens = tokens_of(chat(), text)
    assert "".join(Token(tokens, at).text for at in range(len(tokens.ids))) == text
