"""speculative-planning and speculative-actions."""

import json
from random import Random

import pytest

import ptts
from ptts.strategies.speculative.predictor import (
    Episode,
    Predictor,
    lambda_returns,
    read_episodes,
)
from tests.agents import Slow, call, delays, outcome, turn
from tests.even_pace import even_pace
from tests.scripted import ScriptedEngine

ANSWER = " \\boxed{7}"


def step_of(ask):
    return ask.question.count("You called") + 1


def agent(steps, length, jitter, wrong=(), tool="look"):
    """Step i calls a tool with i, and the last answers."""

    def script(ask):
        step = step_of(ask)
        x = "wrong" if step in wrong else str(step)
        return turn(length, call(tool, x=x) if step < steps else ANSWER)

    return ScriptedEngine(script, jitter=jitter)


def speculator(length, guesses, jitter):
    def script(ask):
        return turn(length, "".join(f"\n{json.dumps(each)}" for each in guesses(ask)))

    return ScriptedEngine(script, jitter=jitter)


class TestPlanning:
    @delays
    @pytest.mark.parametrize(("k", "tokens"), [(1, 40), (2, 24), (4, 16)])
    def test_a_deeper_round_is_sooner_over(self, jitter, k, tokens):
        target, draft, look = agent(4, 10, jitter), agent(4, 2, jitter), Slow("look")
        result = outcome(target, [look], "speculative-planning", draft, k=k).result
        assert (result.answer, result.usage.sequential_tokens) == ("7", tokens)
        assert look.calls == [{"x": "1"}, {"x": "2"}, {"x": "3"}]

    @delays
    def test_a_wrong_draft_costs_the_steps_after_it(self, jitter):
        target, draft = agent(4, 10, jitter), agent(4, 2, jitter, wrong=[2])
        with even_pace() as decoded:
            ended = outcome(target, [Slow("look")], "speculative-planning", draft, k=4)
        assert ended.result.usage.sequential_tokens == 24
        assert decoded[None] == 40 + 14
        assert ended.result.usage.generated_tokens >= decoded.total()
        last = next(ask for ask in target.asks if ask.place == ended.choice.trace.place)
        assert "wrong" not in last.question

    def test_an_episode_ends_with_the_wrong_draft_and_spans_rounds(self, tmp_path):
        target, draft = agent(4, 10, None), agent(4, 2, None, wrong=[3])
        path = tmp_path / "episodes.jsonl"
        outcome(target, [Slow("look")], "speculative-planning", draft, k=2, episodes=str(path))
        assert [(each.start, len(each.steps)) for each in read_episodes(path)] == [(0, 3), (3, 4)]

    def test_right_values_are_their_own_returns(self):
        assert lambda_returns([3, 2, 1]) == pytest.approx([3, 2, 1])
        assert lambda_returns([0, 10, 0], 0.5) == pytest.approx([1 + 5 + 0.75, 1.5, 1])

    @pytest.mark.parametrize(
        ("tau", "offset", "value", "k"), [(0.5, 0, 3, 3), (0.8, 0, 4.2, 4), (0.5, 2, 3, 5)]
    )
    def test_the_depth_is_an_expectile_of_the_labels(self, tmp_path, tau, offset, value, k):
        episodes = [Episode("Q", ["look"] * length, 0) for length in (1, 5)] * 50
        assert Predictor(tau).trained(episodes).value("Q", []) == pytest.approx(value, abs=0.05)
        path = tmp_path / "episodes.jsonl"
        path.write_text("".join(json.dumps(each._asdict()) + "\n" for each in episodes))
        target, options = agent(9, 20, None), {"tau": tau, "offset": offset, "episodes": str(path)}
        ended = outcome(
            target, [Slow("look")], "speculative-planning", agent(9, 2, None), **options
        )
        assert sum(t.spans[0][0] < 20 for t in ended.traces if t._state.role is None) == k

    @pytest.mark.parametrize(("k", "discarded"), [(2, 11 * 8), (None, 2 * 8)])
    def test_a_drafter_that_is_always_wrong_is_soon_not_followed(self, k, discarded):
        target, draft = agent(12, 10, None), agent(12, 2, None, wrong=range(12))
        with even_pace() as decoded:
            outcome(target, [Slow("look")], "speculative-planning", draft, k=k)
        assert decoded[None] == 120 + discarded

    def test_a_file_of_something_else_is_refused_by_its_line(self, tmp_path):
        (path := tmp_path / "problems.jsonl").write_text('\n{"problem": "Q"}\n')
        with pytest.raises(ptts.PttsError, match=r"problems\.jsonl:2: this is no episode"):
            outcome(agent(1, 2, None), [Slow("look")], "speculative-planning", episodes=str(path))


class TestActions:
    def solved(self, steps, length, guesses, jitter, tools=None, **agent_options):
        actor, draft = (
            agent(steps, 100, jitter, **agent_options),
            speculator(length, guesses, jitter),
        )
        return outcome(actor, tools or [Slow("look")], "speculative-actions", draft)

    @staticmethod
    def right(ask):
        return [call("look", x="other"), call("look", x=str(step_of(ask)))]

    @delays
    def test_a_step_from_the_cache_starts_no_guesses(self, jitter):
        assert self.solved(4, 20, self.right, jitter).result.usage.sequential_tokens == 240

    @delays
    def test_wrong_guesses_cost_tokens_and_no_time(self, jitter):
        def wrong(ask):
            return [call("look", x=x) for x in "abcd"] if step_of(ask) == 1 else []

        with even_pace() as decoded:
            ended = self.solved(2, 20, wrong, jitter)
        assert ended.result.usage.sequential_tokens == 200
        assert decoded == {None: 200 + 240, "draft": 2 * 20}
        assert ended.result.usage.generated_tokens >= 200 + 240 + 2 * 20

    @delays
    def test_a_late_guess_delays_nothing(self, jitter):
        assert self.solved(2, 150, self.right, jitter).result.usage.sequential_tokens == 200

    @delays
    def test_a_slow_tool_is_a_step_whose_result_is_guessed(self, jitter):
        def guesses(ask):
            return ["full", "booked"] if "comes back from" in ask.question else []

        book = Slow("book", 100, lambda x: "booked", read_only=False)
        result = self.solved(2, 20, guesses, jitter, [book], tool="book").result
        assert (result.usage.sequential_tokens, len(book.calls)) == (100 + 20 + 100, 1)


@delays
@pytest.mark.parametrize("strategy", ["speculative-planning", "speculative-actions"])
@pytest.mark.parametrize("seed", [0, 2])
def test_guesses_change_no_token_and_run_no_write(strategy, seed, jitter):
    """The models sample from the seeds of their requests, and the agent reads what it is told."""

    def action(random):
        return call(random.choice(["look", "look", "book"]), x=random.choice("ab"))

    def act(ask):
        random = Random(f"{ask.request.seed} {ask.question}")
        said = action(random) if step_of(ask) < 8 else f" \\boxed{{{random.randrange(10**9)}}}"
        return turn(random.randint(10, 30), said)

    def guess(ask):
        random = Random(ask.request.seed)
        if strategy == "speculative-planning":
            return turn(3, action(random))
        lines = [action(random) for _ in range(3)] + ["booked"]
        return turn(3, "".join(f"\n{json.dumps(each)}" for each in lines))

    def run(k):
        tools = [Slow("look", 5), Slow("book", 9, lambda x: "booked", read_only=False)]
        engines = [ScriptedEngine(script, jitter=jitter) for script in (act, guess)]
        ended = outcome(engines[0], tools, strategy, engines[1], seed=seed, k=k)
        turns = {(*t.prompt_ids, *t.ids) for t in ended.traces if t._state.role is None}
        return ended.result, {engines[0].format.decode(ids) for ids in turns}, tools[1].calls

    (plain, turns, writes), (fast, more, same) = map(run, (int("planning" in strategy), 3))
    assert (fast.answer, same) == (plain.answer, writes)
    assert turns <= more
    assert fast.usage.sequential_tokens < plain.usage.sequential_tokens


@pytest.mark.parametrize("strategy", ["speculative-planning", "speculative-actions"])
def test_a_guessed_write_waits_for_the_agent(strategy):
    if strategy == "speculative-planning":
        draft = agent(9, 2, None, tool="book")
    else:
        draft = speculator(2, lambda ask: [call("book", x="1"), call("book", x="2")], None)
    tools = [Slow("book", read_only=False)]
    result = outcome(agent(2, 10, None, tool="book"), tools, strategy, draft).result
    assert (tools[0].calls, result.usage.sequential_tokens) == ([{"x": "1"}], 20)


def test_after_the_last_step_the_agent_must_answer():
    engine = ScriptedEngine(
        lambda ask: turn(5, ANSWER if "No more tools" in ask.question else call("look", x="a"))
    )
    result = outcome(engine, [Slow("look")], "speculative-actions", k=0, steps=3).result
    assert (result.answer, result.usage.sequential_tokens) == ("7", 20)
