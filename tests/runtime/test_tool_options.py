"""`width`, `results=interrupt` and `results=notify`: their schedules, under random real delays."""

import pytest

import ptts
from ptts.core.errors import UsageError
from ptts.runtime.tools.delivery import INTERRUPTED
from ptts.runtime.tools.width import Width
from ptts.solver.plan import make_plan
from tests.scripted_tools import (
    ScriptedTool,
    boxed,
    call,
    playing,
    reader,
    run_with,
    solve_with,
    turn,
    words,
)

TRAP = " [TRAP][END]"


@pytest.fixture(params=range(3))
def played(request):
    """One trace that says a script, with a tool `f` whose latency is its argument `takes`."""

    def play(script, *tools, **options):
        f = reader(
            "f",
            lambda takes: f"took-{takes}",
            latency=lambda made: made.arguments["takes"],
            jitter=request.param,
        )
        traces = []

        async def body(ctx):
            traces.extend(await ctx.wait(ctx.start()))

        run_with(playing(script, jitter=request.param), [f, *tools], body, options=options)
        return traces[0]

    return play


def results(trace):
    """The time of each result, and its text."""
    return [(each.ended, result.text) for each in trace.exchanges for _, result in each.answered]


def test_a_descending_width_narrows_and_the_last_turn_asks_for_the_answer():
    width = Width("descending", 100)
    assert [width.at(turn) for turn in (25, 26, 50, 51)] == [3, 2, 2, 1]
    assert [Width("ascending", 100).at(turn) for turn in (25, 26, 51)] == [1, 2, 3]
    assert "76 turns left. If you need a tool, make 3 to 4 calls" in width.notice(25)
    assert "exactly one call" in width.notice(99)
    assert "give your answer" in width.notice(100)
    assert "1 to 4 calls" in Width("automatic", 100).notice(1)


def test_width_is_asked_for_and_not_enforced(played):
    one, five = (turn(*[call("f", takes=n) for n in range(count)]) for count in (1, 5))
    trace = played([*one, *five, *one, *boxed(7)], width=3, turns=3)
    assert [sum(result.ok for _, result in each.answered) for each in trace.exchanges] == [1, 5, 0]
    assert trace.text.index("2 turns left") < trace.text.index("This is your last turn")
    assert (sum(trace.mask), trace.answer) == (12, "7")


def test_the_first_turn_is_told_its_width_in_the_prompt():
    async def body(ctx):
        await ctx.wait(ctx.start())

    run_with(engine := playing(boxed(7)), [reader("f")], body, options={"width": "3"})
    assert engine.asks[0].question.endswith("make 3 to 4 calls in this turn.")


def test_a_turn_waits_for_its_slowest_read_and_gets_results_in_call_order(played):
    calls = [call("f", takes=takes) for takes in (30, 10, 20)]
    trace = played([*turn(*calls), *boxed(7)], width=3)
    assert results(trace) == [(34, "took-30"), (34, "took-10"), (34, "took-20")]


def asynchronous(takes, length=10):
    return [f" [CALL] c{takes} [HEAD]", *[" "] * (length - 2), f" f(takes={takes}) [END]"]


@pytest.mark.parametrize(("order", "last"), [((50, 30, 10), 60), ((10, 30, 50), 80)])
def test_interrupts_favour_the_longest_call_first(played, order, last):
    script = [token for takes in order for token in asynchronous(takes)]
    traps = [TRAP] * (3 if order[0] == 50 else 2)
    assert results(played([*script, *traps, *boxed(7)], results="interrupt"))[-1][0] == last


def test_blocking_calls_take_longer(played):
    calls = [[*words(9), call("f", takes=takes)] for takes in (50, 30, 10)]
    together = [*calls[0], *calls[1], *calls[2][1:], ""]
    assert results(played([*together, *boxed(7)]))[-1][0] == 80
    apart = [token for each in calls for token in [*each[1:], ""]]
    assert results(played([*apart, *boxed(7)]))[-1][0] == 120


def test_a_result_waits_for_the_end_of_a_block(played):
    trace = played([*asynchronous(5), *asynchronous(4), *words(9), *boxed(7)], results="interrupt")
    assert results(trace) == [(20, "took-5"), (24, "took-4")]
    given = len(trace.exchanges[1].span)
    assert trace.mask[: 21 + given] == [1] * 20 + [0] * given + [1]
    assert "[END] [INTR] c5 [HEAD] took-5 [END] step" in trace.text


def test_a_trap_pauses_until_the_next_result_and_never_hangs(played):
    script = [*asynchronous(40), *words(10), *asynchronous(30), " step", TRAP, TRAP, TRAP]
    trace = played([*script, *boxed(7)], results="interrupt")
    assert results(trace) == [(50, "took-40"), (60, "took-30")]
    assert trace.spans == [(0, 32), (50, 51), (60, 61), (61, 63)]
    assert "No call is pending." in trace.text


def test_a_forged_interrupt_is_cut_off_and_gets_the_true_result(played):
    trace = played([*asynchronous(20), " [INTR]", *boxed(7)], results="interrupt")
    assert (results(trace), trace.spans[0]) == ([(30, "took-20")], (0, 11))


def test_a_call_without_an_id_is_run_and_gets_no_reply(played):
    book = ScriptedTool("book", latency=20, pause=0.01)
    trace = played([" [CALL] book() [END]", *boxed(7)], book, results="interrupt")
    assert (len(book.finished), trace.mask, trace.answer) == (1, [1, 1, 1], "7")


def test_a_fork_gets_the_results_that_its_parent_was_waiting_for():
    tool = reader("f", "here", latency=20, pause=0.02)

    async def body(ctx):
        [parent] = await ctx.wait(ctx.start(), until=11)
        [fork] = ctx.fork(parent)
        ctx.cancel([parent])
        await ctx.wait([fork])
        assert results(fork) == [(30, "here")]

    engine = playing([*asynchronous(20), " step", TRAP, *boxed(7)])
    run_with(engine, [tool], body, ptts.Needs(("forks",)), options={"results": "interrupt"})
    assert len(tool.started) == 1


def test_a_user_is_answered_while_a_call_runs(played):
    called, inbox = turn(call("f", takes=100), length=10), [{"at": 40, "text": "Any news?"}]
    script = [*called, *turn(length=3), *turn(length=20), *boxed(7, 15)]
    trace = played(script, results="notify", inbox=inbox)
    assert trace.spans == [(0, 10), (10, 13), (40, 60), (110, 125)]
    assert "Call 1 (f) has started" in trace.text
    assert (results(trace), trace.answer) == ([(110, "took-100")], "7")

    blocking = played([*called, *turn(length=15), *boxed(7, 20)], inbox=inbox)
    assert blocking.spans == [(0, 10), (110, 125), (125, 145)]


def test_what_arrives_while_the_user_speaks_goes_in_by_priority(played):
    timings = {"a": (20, 1), "c": (22, 1), "b": (24, 0)}
    tools = [reader(name, name.upper() * 3, at, priority=p) for name, (at, p) in timings.items()]
    script = [*turn(*map(call, timings)), *turn(length=2), *boxed(7)]
    trace = played(script, *tools, results="notify", inbox=[{"since": 10, "at": 50, "text": "UUU"}])
    assert results(trace) == [(50, "BBB"), (50, "AAA"), (50, "CCC")]
    assert trace.text.index("UUU") < trace.text.index("BBB") < trace.text.index("AAA")


@pytest.mark.parametrize(("priority", "said"), [(-1, 12), (1, 12), (2, 30)])
def test_an_urgent_message_cuts_a_reply_short(played, priority, said):
    def script(ask):
        return [*words(ask.length and said), *boxed(7)] if said == 12 and ask.length else whole

    whole = [*turn(length=30), *boxed(7)]
    trace = played(script, results="notify", inbox=[{"at": 12, "text": "No", "priority": priority}])
    assert trace.exchanges[0].span.start == said
    assert (INTERRUPTED in trace.text) == (said == 12)


def test_a_strategy_keeps_an_option_of_the_same_name():
    plan = make_plan("deepconf", options={"width": "2", "tools.width": "descending"})
    assert (plan.strategy.width, plan.tool_options.width) == (2, "descending")
    assert make_plan("vote", options={"max-calls": "3"}).tool_options.max_calls == 3
    assert make_plan("deepconf", options={"width": "2"}).tool_options is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": "0"}, "at least 1"),
        ({"width": "wide"}, "unknown width"),
        ({"results": "notfy"}, "Did you mean 'notify'"),
        ({"tools.widht": "2"}, "Did you mean 'width'"),
        ({"width": "2", "results": "notify"}, "width counts turns"),
        ({"inbox": "hello"}, "inbox must be a list"),
        ({"inbox": '[{"at": 3}]'}, "needs a `text`"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        make_plan("vote", options=options)


def test_a_measured_result_goes_in_once_it_has_come():
    tool = reader("f", "here", latency=5)
    engine = playing([*asynchronous(1), *words(60), TRAP, *boxed(7)], pause=0.001)
    tool.wait_for = lambda: engine.generated >= 30

    async def body(ctx):
        [trace] = await ctx.wait(ctx.start())
        [(time, text)] = results(trace)
        assert (time >= 30, text, ctx.now) == (True, "here", 73)

    options = {"results": "interrupt", "latency": "measured"}
    assert "may not repeat" in run_with(engine, [tool], body, options=options).notes[0]


def test_a_live_message_is_answered_while_a_call_runs():
    inbox, tool = ptts.Inbox(), reader("f", "here")
    engine = playing([*turn(call("f")), *turn(length=2), *turn(length=5), *boxed(7)])

    def has_answered():
        if engine.generated == 4 and not inbox.messages:
            inbox.put("Any news?")
        return engine.generated == 9

    tool.wait_for = has_answered
    result = solve_with(engine, [tool], options={"results": "notify", "inbox": inbox})
    assert result.text.index("Any news?") < result.text.index("here")
    assert (result.answer, result.usage.sequential_tokens) == ("7", 11)
