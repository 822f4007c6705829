import pytest
from hypothesis import given
from hypothesis import strategies as st

import ptts
from ptts.core.families import ANY_THINKING, FAMILIES, thinking_of
from tests.scripted import ScriptedEngine, solve
from tests.served import chunk, mock_server

PROGRAM = "```python\ndef f(text):\n    return text.split('</think>')[-1]\n```"
MARKERS = sorted({family.markers for family in FAMILIES.values()})
words = st.text(st.characters(exclude_characters="<[\"'`\u25c1", codec="utf-8"))


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("<think>a</think>b", "b"),
        ("\n <think>a</think>b", "b"),
        ("a</think>b", "b"),  # the prompt opened it
        ("<think>a", ""),
        ("<think>a</think><think>b", ""),
        ("<think>a</think>b <think>c</think> d", "b <think>c</think> d"),
        ("Models write <think> and then </think>.", "Models write <think> and then </think>."),
        ("It ends with `</think>` there.", "It ends with `</think>` there."),
        ("<think>I must look for '</think>' in it</think>b", "b"),
        ("<think>Try r'<think>.*</think>\\s' on it</think>b", "b"),
        ("[THINK]So f'(2) = 4.[/THINK]We get f'(2) = 4", "We get f'(2) = 4"),
        (PROGRAM, PROGRAM),
        ("```python\n# until </think>\n```", "```python\n# until </think>\n```"),
        (f"<think>a</think>{PROGRAM}", PROGRAM),
        (f"a</think>{PROGRAM}", PROGRAM),
    ],
)
def test_only_thinking_at_the_start_is_thinking(text, reply):
    assert ANY_THINKING.split(text).reply == reply


@given(st.sampled_from(MARKERS), words, words, st.sampled_from(["written", "unknown", "hidden"]))
def test_a_reply_is_all_that_follows_the_thinking(markers, thought, reply, opener):
    thinking = thinking_of(opener=opener)
    parts = thinking.split(markers.open + thought + markers.closing + reply)
    assert (parts.thought, parts.reply.strip()) == (thought.strip(), reply.strip())
    assert thinking.split(markers.open + thought) == (thought.strip(), "", markers)
    assert thinking.split(reply) == ("", reply, None)


def test_a_program_that_mentions_a_marker_is_an_answer():
    engine = ScriptedEngine([f"<think> hm </think>{PROGRAM}"])
    problem = {
        "problem": "Q",
        "entry_point": "f",
        "hidden_tests": ["assert f('a</think>b') == 'b'"],
    }
    assert solve(engine, "single", problem).correct is True


@pytest.mark.parametrize(("finish", "answer"), [("length", None), ("stop", "12")])
def test_a_chat_server_may_hide_that_its_prompt_opened_the_thinking(finish, answer):
    reply = [chunk("Perhaps \\boxed{12}"), chunk(finish=finish)]
    with (
        mock_server(lambda _: reply, models=["deepseek-r1"]) as server,
        ptts.Solver(base_url=server.url) as solver,
    ):
        assert solver.solve(["Q"], "single")[0].answer == answer


@pytest.mark.parametrize(
    ("model", "arguments"), [("Qwen3-8B", {"enable_thinking": False}), ("gemma-4-31b-it", {})]
)
def test_a_cut_reply_of_a_served_model_that_does_not_think_is_kept(model, arguments):
    reply = [chunk("It is \\boxed{4}. To check"), chunk(finish="length")]
    with (
        mock_server(lambda _: reply, models=[model]) as server,
        ptts.Solver(base_url=server.url, template_args=arguments) as solver,
    ):
        assert solver.solve(["Q"], "single")[0].answer == "4"
