"""A replay of traces that called tools decides and bills as the live run did, and runs no tool."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import ptts
from tests.scripted import as_strategy
from tests.scripted_tools import boxed, call, playing, turn, words

HERE = "tests.cli.test_record_tools"
TOOL = ["--tool", f"{HERE}:find,read_only,latency=20"]
ASKED = []
SCRIPTS = [
    [*turn(call("find", key="a"), length=4), *words(5, "then"), *boxed(1)],
    [
        *turn(call("find", key="a"), call("lost"), length=3),
        *turn(call("find", key="b"), length=6),
        *words(3, "unsure"),
        "",
    ],
    [*words(26), *boxed(2)],
]


def find(key: str) -> str:
    ASKED.append(key)
    return "then <i>\\boxed{9}</i>"


@pytest.fixture
def cli(cli, monkeypatch):
    def load(spec):
        return playing(*SCRIPTS, probe=lambda ask: "7", jitter=0)

    monkeypatch.setattr("ptts.solver.models.load_engine", load)
    Path("p.jsonl").write_text('{"problem": "Q", "answer": "1"}')
    arguments = ["-n", 3, "--probe-every", 4, "--confidences", "-o", "r.jsonl"]
    assert cli("record", "p.jsonl", *TOOL, *arguments).exit_code == 0
    ASKED.clear()
    return cli


def recorded():
    return json.loads(Path("r.jsonl").read_text())


def replayed(strategy, line=None, gpu=None, **arguments):
    model = {"gpu": gpu, "model": "Qwen/Qwen3-4B"} if gpu else {}
    with ptts.Solver(engine="replay", **model) as solver:
        [result] = solver.solve([line or recorded()], strategy, **arguments)
    assert (result.error, ASKED) == (None, [])
    return result


def live(strategy, **arguments):
    tool = ptts.tool(find, read_only=True, latency=20)
    with ptts.Solver(engine=playing(*SCRIPTS), tools=[tool]) as solver:
        [result] = solver.solve(["Q"], strategy, **arguments)
    ASKED.clear()
    return result


def bill(result):
    return replace(result.usage, seconds=0, tool_seconds=0, prefill_tokens=0)


def test_a_recording_keeps_the_calls(cli):
    line = recorded()
    first, second, third = line["samples"]
    assert (line["format"], first["tokens"], len(first["logprobs"])) == (2, 11, 11)
    assert (len(first["probes"]), second["answer"], "exchanges" in third) == (2, None, False)
    [exchange] = first["exchanges"]
    [made] = exchange["calls"]
    assert (exchange["tokens"], exchange["wait"], made["latency"]) == (4, 20, 20)
    assert (made["arguments"], made["output"]) == ({"key": "a"}, "then <i>\\boxed{9}</i>")
    inserted = first["text"][slice(*exchange["characters"])]
    assert inserted.split() == ["<tool_response>", *made["output"].split(), "</tool_response>"]


@pytest.mark.parametrize("gpu", [None, "h100"])
def test_a_vote_is_billed_as_it_was_live(cli, gpu):
    again = replayed("vote", n=3, gpu=gpu)
    assert bill(again) == bill(live("vote", n=3))
    usage = again.usage
    assert (usage.sequential_tokens, usage.tool_calls, usage.tool_executions) == (53, 4, 2)
    calls = [c for s in recorded()["samples"] for e in s.get("exchanges", ()) for c in e["calls"]]
    assert usage.tool_seconds == pytest.approx(sum({c["seconds"] for c in calls}))


@pytest.mark.parametrize("gpu", [None, "h100"])
@pytest.mark.parametrize("how", ["plainly", "halt", "until", "limit", "late"])
def test_waits_fall_where_they_did(cli, how, gpu):
    seen = []

    async def first_to_finish(ctx):
        never = {"halt": {"halt": "boxed{9}"}, "limit": {"limit": 4}}.get(how, {})
        traces = ctx.start(3, **never)
        if how == "limit":
            ctx.resume(await ctx.wait(traces))
        if how == "late":
            await ctx.wait([await ctx.first(traces, until=10)])
        first = await ctx.first(traces, until="boxed{9}" if how in ("until", "late") else None)
        lengths = sorted(trace.own_length for trace in traces)
        seen.append((ctx.now, first.answer, lengths, sorted(len(t.calls) for t in traces)))

    strategy = as_strategy(first_to_finish)
    again, _ = replayed(strategy, gpu=gpu), live(strategy)
    assert seen[0] == seen[1]
    if how != "limit":
        assert seen[0] == (28, "2", [8, 8, 28], [0, 1, 2])
        assert (again.usage.tool_calls, again.usage.tool_executions) == (3, 1)
        assert gpu or again.usage.generated_tokens == 44


def test_a_printed_box_is_no_answer_under_replay_either(cli):
    line = recorded()
    line["samples"] = [line["samples"][1]]
    del line["samples"][0]["answer"]
    assert replayed("single", line).answer is None
    assert replayed("single", line, max_tokens=4).answer is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokens": "many"}, r"sample 1: \"exchanges\"\[0\]\['tokens'\]: .*integer"),
        ({"tokens": 12}, "beyond the sample's end"),
        ({"wait": -1}, "not 0 or more"),
    ],
)
def test_a_damaged_exchange_is_explained(cli, change, message):
    line = recorded()
    line["samples"][0]["exchanges"][0] |= change
    with pytest.raises(ptts.PttsError, match=message):
        replayed("single", line)


def test_the_report_draws_the_calls(cli):
    assert (
        cli(
            "eval", "r.jsonl", "--engine", "replay", "-n", 3, "--strategy", "vote", "-o", "out"
        ).exit_code
        == 0
    )
    page = Path("out/report.html").read_text()
    assert (page.count('<g class="call '), page.count('<g class="call failed')) == (4, 1)
    assert ("a tool call and its latency" in page, "<i>\\boxed" in page) == (True, False)


def test_a_tools_output_is_exported_as_a_turn_of_its_own(cli):
    done = cli("export", "r.jsonl", "--format", "sft", "-o", "chats.jsonl")
    assert (done.exit_code, '"role": "tool"' in Path("chats.jsonl").read_text()) == (0, True)
    assert "tool_response" not in Path("chats.jsonl").read_text()
