import json

from hypothesis import given
from hypothesis import strategies as st

from ptts.core.tools import ToolCall, ToolResult
from ptts.guessers.mining import Miner, Run


def done(name, output="", ok=True, **arguments):
    text = output if isinstance(output, str) else json.dumps(output)
    return ToolCall(name, arguments), ToolResult(text, ok)


def search(at):
    return done("search", {"hits": [{"url": f"u{at}{rank}"} for rank in "abc"]}, query=f"{at}?")


def guesses(runs, *so_far, problem=""):
    events = Run(problem, so_far).events()
    return [(each.call(events), each.p) for each in Miner().matching(Miner().mine(runs), events)]


def test_p_counts_the_tool_and_its_arguments_over_all_the_contexts():
    urls = [f"u{at}a" for at in range(6)] + ["x", "y"]
    runs = [Run("", [search(at), done("fetch", url=url)]) for at, url in enumerate(urls)]
    runs += [Run("", [search(8)]), Run("", [search(9), done("other")])]
    found = guesses(runs, search("new"))
    assert {(call and call.arguments["url"], p) for call, p in found} == {
        (None, 0.8),
        ("unewa", 0.6),
    }


def test_an_index_moves_on_after_a_failure():
    def failed(at, rank):
        return done("fetch", ok=False, url=f"u{at}{rank}")

    runs = [Run("", [search(at), *(failed(at, rank) for rank in "abc")]) for at in range(5)]
    for tried, url in ("a", "u9b"), ("ab", "u9c"):
        found = guesses(runs, search(9), *(failed(9, rank) for rank in tried))
        assert {call.arguments["url"] for call, _ in found if call} == {url}


def test_an_argument_may_be_formatted_constant_or_from_the_problem():
    def run(user):
        return Run(f"I am {user}, seat 4.", [done("open", path=f"/home/{user}/notes", mode="r")])

    [(call, p), *_] = guesses([run(f"ann_{at}") for at in range(5)], problem="Hi, it is bob_77.")
    assert (call, p) == (ToolCall("open", {"path": "/home/bob_77/notes", "mode": "r"}), 1)


def test_a_pattern_needs_support():
    runs = [Run("", [search(at), done("fetch", url=f"u{at}a")]) for at in range(4)]
    assert guesses(runs, search(9)) == []


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("ab1/[", max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=6,
)


@given(st.lists(st.tuples(st.sampled_from("fg"), VALUES, VALUES), max_size=4))
def test_any_run_gives_patterns_that_fit_it(calls):
    run = Run("", [done(name, output, x=x) for name, output, x in calls])
    miner, events = Miner(support=1, threshold=0), run.events()
    patterns = miner.mine([run])
    for at in range(1, len(events)):
        found = miner.matching(patterns, events[:at])
        assert events[at].call.name in {pattern.tool for pattern in found}
        assert all(0 < pattern.p <= 1 for pattern in found)
