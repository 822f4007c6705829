"""guess=draft and guess=patterns, under the tool loop."""

import asyncio
from random import Random

import pytest

import ptts
from ptts.core.tools import ToolCall, ToolResult
from ptts.guessers.mining import Miner, Run
from ptts.guessers.patterns import Patterns
from tests.agents import Slow, call, delays, outcome, turn
from tests.scripted import ScriptedEngine
from tests.served import eventually


def turns(*said, jitter=None, after=lambda: True):
    """Then it ends with one token. The last of these waits until `after` holds, since a script
    is so quick that a wrong guess could be dropped before it had really started."""

    def script(ask):
        if (at := ask.so_far.count("</tool_response>")) == len(said) - 1:
            eventually(after)
        return [*said, []][at]

    return ScriptedEngine(script, jitter=jitter)


def drafter(length, samples, jitter=None):
    """It drafts the first turn only."""

    def script(ask):
        return [] if "You called" in ask.question else turn(length, samples[ask.place[-1]])

    return ScriptedEngine(script, jitter=jitter)


def recorded(*steps):
    return Run("", [(ToolCall(name, {"x": x}), ToolResult(output)) for name, x, output in steps])


def mined(runs, **options):
    return Patterns(**options).knowing(Miner().mine(runs))


class TestDraft:
    def turn_takes(self, jitter, x, g=20, latency=100):
        main, tool = turns(turn(100, call("f", x="a")), jitter=jitter), Slow("f", latency)
        draft = drafter(g, [call("f", x=x)], jitter)
        usage = outcome(main, [tool], "single", draft, guess="draft").result.usage
        assert tool.calls.count({"x": "a"}) == usage.tool_calls == 1
        return usage.sequential_tokens - 1

    @delays
    def test_a_hit_hides_the_tool_behind_the_turn(self, jitter):
        taken = [self.turn_takes(jitter, x) for x in "aaaab"]
        assert (taken[0], taken[-1], sum(taken) / 5) == (120, 200, 136)
        assert self.turn_takes(jitter, "a", latency=50) == 100

    @delays
    def test_a_late_draft_is_cancelled(self, jitter):
        assert self.turn_takes(jitter, "a", g=120) == 200

    @delays
    def test_equal_calls_run_once(self, jitter):
        calls = [call("f", a=1, b=2), call("f", b=2, a=1), call("f", a=2, b=2)]
        tool = Slow("f", 100, types={"a": "integer", "b": "integer"})
        main = turns(turn(100, calls[0]), jitter=jitter, after=lambda: len(tool.calls) > 1)
        draft = drafter(20, calls, jitter)
        ended = outcome(main, [tool], "single", draft, guess="draft", **{"guess.samples": 3})
        assert (ended.result.usage.tool_executions, len(ended.traces)) == (2, 1)
        assert ended.result.usage.generated_tokens >= 101 + 3 * 20

    @pytest.mark.parametrize("stateful", [False, True])
    def test_only_a_read_only_tool_is_run(self, stateful):
        tool = Slow("f", 100, read_only=False, stateful=stateful)
        read = Slow("read")
        main = turns(turn(100, call("f", x="a")), after=lambda: read.calls)
        draft = ScriptedEngine(lambda ask: turn(20, call("f", x="b"), call("read")))
        outcome(main, [tool, read], "single", draft, guess="draft")
        assert tool.calls == [{"x": "a"}]

    def test_a_read_after_a_write_takes_no_guess_from_before_it(self):
        stock = [3]
        read = Slow("read", reply=lambda: f"{stock[0]} left")
        sell = Slow("sell", reply=lambda: stock.insert(0, 2) or "sold", read_only=False)
        main = ScriptedEngine(
            lambda ask: [] if ask.so_far else turn(50, call("sell"), call("read")), pause=0.001
        )
        ended = outcome(main, [read, sell], "single", drafter(2, [call("read")]), guess="draft")
        assert "2 left" in ended.result.text


class TestPatterns:
    RUNS = tuple(
        recorded(("search", f"q{i}", f'["u{i}"]'), ("fetch", f"u{i}", "")) for i in range(5)
    )

    def solved(self, main, tools, runs=RUNS, **options):
        return outcome(main, tools, "single", guess=mined(runs, **options)).result

    @delays
    def test_a_call_joins_its_guess(self, jitter):
        tools = [Slow("search", 90, lambda x: '["u"]'), Slow("fetch", 80)]
        main = turns(turn(10, call("search", x="q")), turn(50, call("fetch", x="u")), jitter=jitter)
        assert self.solved(main, tools).usage.sequential_tokens == 180 + 1
        assert tools[1].calls == [{"x": "u"}]

    @delays
    def test_the_budget_goes_to_the_best_saving_for_its_cost(self, jitter):
        # After two calls, b has followed them half of the time, and a the last nine times in ten.
        first, last = ("first", "", ""), ("last", "", "")
        runs = [recorded(first, last, (name, "x", "")) for name in "ab" * 5]
        runs += [recorded(last, ("a", "x", ""))] * 40
        tools = [
            Slow("a", 10),
            Slow("b", 40),
            *(Slow(n, read_only=False) for n, *_ in (first, last)),
        ]

        def started(budget):
            calls = [turn(5, call(name, x="")) for name in ("first", "last")]
            for tool in tools:
                tool.calls.clear()
            calls.append(turn(9, call("first", x="")))
            main = turns(*calls, jitter=jitter, after=lambda: tools[0].calls)
            self.solved(main, tools, runs, budget=budget, costs={"b": 2})
            return [tool.spec.name for tool in tools[:2] if tool.calls]

        assert (started(2), started(3)) == (["a"], ["a", "b"])

    @delays
    def test_a_real_call_does_not_wait_for_a_guess_that_holds_its_slot(self, jitter):
        slot = asyncio.Lock()

        class OneAtATime(Slow):
            async def run(self, arguments, state, seed):
                async with slot:
                    if arguments == {"x": "u"}:
                        self.calls.append(arguments)
                        await asyncio.Event().wait()
                    return await super().run(arguments, state, seed)

        tools = [Slow("search", 0, lambda x: '["u"]'), OneAtATime("fetch", 80)]
        said = turn(10, call("search", x="q")), turn(50, call("fetch", x="v"))
        main = turns(*said, jitter=jitter, after=slot.locked)
        assert self.solved(main, tools, budget=1).usage.sequential_tokens == 60 + 80 + 1
        assert tools[1].calls == [{"x": "u"}, {"x": "v"}]

    def test_a_tool_that_may_not_be_guessed_is_only_warmed(self):
        tools = [Slow("search", 0, lambda x: '["u"]'), Slow("fetch", read_only=False)]
        main = turns(turn(10, call("search", x="q")), turn(10), after=lambda: tools[1].warmed)
        self.solved(main, tools)
        assert (tools[1].calls, bool(tools[1].warmed)) == ([], True)


@delays
@pytest.mark.parametrize("guess", ["draft", "patterns"])
def test_guesses_change_no_token_and_run_no_write(guess, jitter):
    """Four traces sample from the seeds of their requests, and read what they are told."""

    def action(random):
        return call(random.choice(["look", "look", "book"]), x=random.choice("aab"))

    def script(ask):
        random = Random(f"{ask.request.seed} {ask.so_far}")
        last = ask.so_far.count("</tool_response>") == 6
        return turn(random.randint(10, 30), " \\boxed{7}" if last else action(random))

    def run(**options):
        tools = [Slow("look", 20), Slow("book", 9, read_only=False, allow_writes=True)]
        draft = ScriptedEngine(lambda ask: turn(3, action(Random(ask.request.seed))), jitter=jitter)
        ended = outcome(ScriptedEngine(script, jitter=jitter), tools, "vote", draft, n=4, **options)
        said = [(trace.text, trace.mask) for trace in ended.traces]
        return said, sorted(map(str, tools[1].calls)), ended.result.usage.sequential_tokens

    runs = [recorded(*[("look", "a", ""), ("look", "a", ""), ("book", "a", "")] * 2)] * 5
    (*plain, slow), (*guessed, fast) = run(), run(guess=guess if guess == "draft" else mined(runs))
    assert guessed == plain
    assert fast < slow


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guess": "patterns"}, "needs a recording"),
        ({"guess": "patterns:nowhere.jsonl"}, "nowhere.jsonl"),
        ({"guess": "drafts"}, "draft"),
        ({"guess.samples": 2}, "guess"),
    ],
)
def test_a_mistake_is_refused_before_any_work(options, message):
    with pytest.raises(ptts.PttsError, match=message):
        outcome(turns(), [Slow("f")], "single", **options)
