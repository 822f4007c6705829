import json
from dataclasses import dataclass, fields
from html.parser import HTMLParser
from pathlib import Path

import pytest

import ptts
from ptts.core.result import Usage
from ptts.engines.selection import load_engine
from tests.scripted import ScriptedEngine, says

HERE = "tests.cli.test_eval"
REPLAY = ("r.jsonl", "--engine", "replay")
HOSTILE = "</title></svg></pre><script>alert(1)</script> $\\frac{$ [red] \x1b[2J {{ 7 * 7 }}"


@dataclass(frozen=True)
class TwoRounds(ptts.Strategy):
    n: int = 1

    async def solve(self, ctx):
        await ctx.wait(ctx.start(self.n))
        return await ctx.choose(ctx.start(self.n))


def below_the_limit(answer, reference, limit):
    return None if limit is None else int(answer) < limit


class Broken(ptts.Strategy):
    async def solve(self, ctx):
        raise RuntimeError("a bug")


class ForkAndRace(ptts.Strategy):
    async def solve(self, ctx):
        [root] = await ctx.wait(ctx.start(limit=2))
        return ptts.Choice.of(await ctx.first(ctx.fork(root, 2)))


@pytest.fixture(autouse=True)
def recording(cli):
    """Two problems with 2 right samples of 4, and one that is always right."""
    mixed = [(10, "1"), (20, "1"), (30, "2"), (40, None)]
    write(
        "r.jsonl",
        *(
            {"problem": "Q", "answer": 1, "samples": [{"tokens": t, "answer": a} for t, a in own]}
            for own in (mixed, mixed, [(25, "1")] * 4)
        ),
    )


@pytest.fixture
def script(monkeypatch):
    def use(script, **options):
        engine = ScriptedEngine(script, **options)
        monkeypatch.setattr("ptts.solver.models.load_engine", lambda *_: engine)
        return engine

    return use


@pytest.fixture
def no_report(monkeypatch):
    """Drawing takes most of the time."""
    monkeypatch.setattr("ptts.eval.folder.render_report", lambda *_: "")


def write(name, *rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


class Page(HTMLParser):
    def __init__(self, path="out/report.html"):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def classes(self, name):
        return [own["class"] for tag, own in self.tags if tag == name and "class" in own]


def test_a_replayed_sweep_has_one_row_for_each_strategy_and_budget(cli):
    sweep = ("--strategy", "vote", "--strategy", "single", "-n", "2,4", "--repeats", 5)
    done = cli("eval", *REPLAY, *sweep, "-o", "out")
    assert done.exit_code == 0
    found = summary()
    rows = {(row["strategy"], row["n"]): row for row in found["rows"]}
    assert list(rows) == [("vote", 2), ("vote", 4), ("single", 2), ("single", 4)]
    vote, single = rows["vote", 4], rows["single", 4]
    assert vote.keys() >= {spec.name for spec in fields(Usage)}
    assert (vote["accuracy"], vote["generated_tokens"], vote["sequential_tokens"]) == (1, 100, 35)
    assert round(vote["accuracy_low"], 2) == 0.44  # of 3 problems, and not of 15 attempts
    assert vote["traces_unanswered"] == pytest.approx(2 / 12)
    assert (vote["median_seconds"], vote["gpu_seconds"], found["latency"]) == (None, None, None)
    assert single["accuracy"] < 1
    assert single["vote_at_same_n"]["difference"] == pytest.approx(single["accuracy"] - 1)
    assert single["vote_at_equal_cost"]["n"] == pytest.approx(1, abs=0.2)
    assert single["vote_at_equal_cost"]["accuracy"] == pytest.approx(2 / 3, abs=0.02)
    assert found["pass_at_k"] == pytest.approx({"1": 2 / 3, "2": 8 / 9, "4": 1})
    for shown in (done.stdout, Page().text):
        assert "3 problems, 5 repeats, replayed" in shown
        assert "100.0 (43.9 to 100.0)" in shown


def test_a_modelled_card_gives_each_row_its_seconds_and_says_that_they_are_modelled(cli):
    command = ("eval", *REPLAY, "--strategy", "vote", "-n", "1,4", "--gpu", "h100", "-o", "out")
    done = cli(*command)
    one, four = rows = summary()["rows"]
    assert summary()["modelled_gpu"] == "Qwen/Qwen3-4B on h100"
    # The three problems share 40 steps, each of which reads 8 GB of weights in 3 ms.
    assert four["gpu_seconds"] == pytest.approx(40 * 0.003 / 3, rel=0.05)
    assert one["gpu_seconds"] < four["gpu_seconds"] < four["gpu_median_wait"]
    assert four["gpu_median_wait"] <= four["gpu_p95_wait"]
    assert 0 < one["gpu_cache_full"] < four["gpu_cache_full"] < 0.01
    for shown in (done.stdout, Page().text):
        assert "Modelled for Qwen/Qwen3-4B on h100, and not measured" in shown
    assert "Modelled GPU seconds for a problem" in Page().text
    cli(*command)
    assert summary()["rows"] == rows
    assert "gpu was" in cli(*command, "--gpu", "a100").stderr


@pytest.mark.usefixtures("no_report")
class TestSweep:
    def test_one_model_load_serves_all_and_problems_without_a_reference_are_left_out(self, cli):
        done = cli("eval", "p.jsonl", "--strategy", "single", "-n", "2,3", "-o", "out")
        assert len(cli.loads) == 1
        assert [(row["strategy"], row["accuracy"]) for row in summary()["rows"]] == [
            ("single", 0.5)
        ] * 2
        assert "lack of a reference: 1 of 3" in done.stderr

    def test_a_grader_that_needs_no_reference_is_used_and_its_undecided_are_counted(self, cli):
        write("q.jsonl", *({"problem": "Say 2", "limit": limit} for limit in (1, 3, 3, None)))
        flags = ("--strategy", "single", "--grader", f"{HERE}:below_the_limit")
        done = cli("eval", "q.jsonl", *flags, "-o", "out")
        [row] = summary()["rows"]
        assert (row["accuracy"], row["undecided"]) == (0.5, 1)
        assert row["calibration_error"] == pytest.approx(row["confidence"] - 0.5)
        assert "Undecided" in done.stdout
        assert "Undecided" not in cli("eval", *REPLAY, "-n", 2, "-o", "other").stdout

    def test_the_baseline_is_one_vote(self, cli, script):
        engine = script([says(1)] * 8)
        cli("eval", "p.jsonl", "--strategy", "single", "-n", "2,4,8", "--limit", 1, "-o", "out")
        assert len(engine.traces) == 1 + 8
        assert [row["vote_at_same_n"]["generated_tokens"] for row in summary()["rows"]] == [
            10,
            20,
            40,
        ]

    def test_the_baseline_widens_to_the_cost_of_the_dearest_row(self, cli):
        cli("eval", "p.jsonl", "--strategy", f"{HERE}:TwoRounds", "-n", 2, "-o", "out")
        [row] = summary()["rows"]
        assert (row["vote_at_same_n"]["n"], row["vote_at_equal_cost"]["n"]) == (2, 4)
        assert row["vote_at_equal_cost"]["matched"]

    def test_a_cost_that_no_vote_has_is_marked(self, cli, script):
        script(lambda ask: says(1, 3 if ask.length else 50))
        done = cli("eval", "p.jsonl", "--strategy", f"{HERE}:ForkAndRace", "-o", "out")
        assert not summary()["rows"][0]["vote_at_equal_cost"]["matched"]
        assert "(n = 1.0*)" in done.stdout

    def test_a_vote_with_another_aggregator_is_not_the_baseline(self, cli):
        samples = [{"tokens": 5, "answer": a, "reward": r} for a, r in [(1, 9), (2, -9), (2, -9)]]
        write("r.jsonl", {"problem": "Q", "answer": 1, "samples": samples})
        cli("eval", *REPLAY, "--strategy", "vote", "-n", 3, "--aggregator", "weighted", "-o", "out")
        [row] = summary()["rows"]
        assert (row["accuracy"], row["vote_at_same_n"]["accuracy"]) == (1, 0)

    @pytest.mark.parametrize("alone", [False, True])
    def test_latency_is_measured_under_load_or_alone(self, cli, script, alone):
        engine = script([says(1, 40), says(1, 99)], pause=0.002)
        flags = ("--strategy", "vote", "-n", 2, "--max-tokens", 50, *["--one-at-a-time"] * alone)
        done = cli("eval", "p.jsonl", *flags, "-o", "out")
        together = max(len({ask.position for ask in batch}) for batch in engine.batches)
        assert together == (1 if alone else 2)
        assert summary()["latency"] == ("one problem at a time" if alone else "under load")
        assert f"measured {summary()['latency']}" in done.stdout
        assert summary()["source"].startswith("live with scripted on ")
        [row] = summary()["rows"]
        assert 0 < row["median_seconds"] <= row["p95_seconds"]
        assert row["traces_cut_off"] == 0.5

    def test_multiple_choice_is_graded_by_its_letter(self, cli, script):
        script([says("A"), says("B"), says("B")])
        write("c.jsonl", {"problem": "Which?", "choices": ["red", "blue"], "answer": "B"})
        cli("eval", "c.jsonl", "--strategy", "vote", "-n", "1,3", "-o", "out")
        assert [row["accuracy"] for row in summary()["rows"]] == pytest.approx([2 / 3, 1])

    def test_code_votes_by_behaviour_and_pays_for_tests_only_once_it_needs_them(self, cli, script):
        def reply(ask):
            if ask.so_far:
                return "(2) == 4\n```"
            body = ["x + 1", "x + 1", "2 * x", "x + x", "x * 2"][ask.index]
            return f"```python\ndef double(x):\n    return {body}\n```"

        script(reply)
        tests = ["assert double(3) == 6"]
        write("c.jsonl", {"problem": "Double.", "entry_point": "double", "hidden_tests": tests})
        cli("eval", "c.jsonl", "--strategy", "vote", "-n", "2,3,5", "-o", "out")
        rows, votes = summary()["rows"], summary()["baseline"]["votes"]
        assert [row["accuracy"] for row in rows] == pytest.approx([0.6, 0.7, 1])
        for name in ("accuracy", "generated_tokens", "sequential_tokens"):
            assert [row[name] for row in rows] == [votes[n - 1][name] for n in (2, 3, 5)]
        assert summary()["pass_at_k"]["1"] == pytest.approx(3 / 5)


@pytest.mark.usefixtures("no_report")
class TestNothingLost:
    COMMAND = ("eval", *REPLAY, "--strategy", f"{HERE}:TwoRounds", "--repeats", 3, "-o", "out")

    @pytest.mark.parametrize("share", [0.1, 0.45, 0.9])
    def test_a_journal_torn_anywhere_resumes_to_the_same_figures(self, cli, share):
        def figures():
            return [row | {"seconds": 0} for row in summary()["rows"]], summary()["baseline"]

        cli(*self.COMMAND)
        expected, journal = figures(), Path("out/attempts.jsonl")
        whole = journal.read_bytes()
        journal.write_bytes(torn := whole[: int(len(whole) * share)])
        assert cli(*self.COMMAND).exit_code == 0
        assert figures() == expected
        assert journal.read_bytes().startswith(torn.rpartition(b"\n")[0])
        assert journal.read_bytes().count(b"\n") == whole.count(b"\n")

    def test_a_finished_run_is_shown_again_without_a_model(self, cli):
        first, again = (cli("eval", "p.jsonl", "-n", 2, "-o", "out") for _ in range(2))
        assert (again.exit_code, again.stdout, len(cli.loads)) == (0, first.stdout, 1)

    @pytest.mark.parametrize("change", [("--seed", 1), ("--max-tokens", 20), ("--one-at-a-time",)])
    def test_other_settings_need_overwrite(self, cli, change):
        cli(*self.COMMAND)
        before = contents()
        refused = cli(*self.COMMAND, *change)
        assert (refused.exit_code, contents()) == (2, before)
        assert "--overwrite" in refused.stderr
        assert cli(*self.COMMAND, *change, "--overwrite").exit_code == 0
        assert contents()["summary.json"] != before["summary.json"]

    def test_an_overwrite_that_is_stopped_leaves_no_old_report(self, cli, monkeypatch):
        cli(*self.COMMAND)
        monkeypatch.setattr("ptts.eval.folder.save", lambda *_: None)
        cli(*self.COMMAND, "--seed", 1, "--overwrite")
        assert contents().keys() == {"attempts.jsonl", "attempts.jsonl.run.json"}

    def test_a_foreign_line_in_the_journal_is_named(self, cli):
        cli(*self.COMMAND)
        with Path("out/attempts.jsonl").open("a") as journal:
            journal.write('{"mine": 1}\n')
        ended = cli(*self.COMMAND)
        assert (ended.exit_code, "did not write" in ended.stderr) == (2, True)

    def test_a_row_that_always_fails_is_reported_beside_the_rest(self, cli):
        both = ("--strategy", "vote", "--strategy", f"{HERE}:Broken")
        ended = cli("eval", "p.jsonl", *both, "-n", 2, "-o", "out")
        assert (ended.exit_code, [row["failed"] for row in summary()["rows"]]) == (1, [0, 2])
        assert [row["accuracy_in_common"] for row in summary()["rows"]] == [0.5, None]

    def test_a_report_of_someone_else_is_left_alone(self, cli):
        Path("out").mkdir()
        Path("out/report.html").write_text("mine")
        assert cli(*self.COMMAND).exit_code == 2
        assert contents() == {"report.html": b"mine"}

    def test_a_failure_is_left_out_and_is_tried_again(self, cli, script):
        write("p.jsonl", {"problem": "Q", "answer": 1}, {"problem": "long " * 60, "answer": 1})
        command = ("eval", "p.jsonl", "--strategy", "vote", "-n", 2, "--max-tokens", 9, "-o", "out")
        script([says(1)] * 2, context_length=40)
        done = cli(*command)
        [row] = summary()["rows"]
        assert (done.exit_code, row["failed"], row["accuracy"]) == (1, 1, 1)
        assert "failed with" in done.stderr
        engine = script([says(1)] * 2)
        assert cli(*command).exit_code == 0
        assert (summary()["rows"][0]["accuracy"], len(engine.traces)) == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("p.jsonl", "--strategy", "vote", "--strategy", "vot"), "Did you mean 'vote'"),
        (("p.jsonl", "-n", "4,x"), "'x' is not a valid integer"),
        (("p.jsonl", "-n", "4,0"), "0 is not in the range"),
        (("p.jsonl", "--set", "colour=red"), "option 'colour'"),
        (("p.jsonl", "--timeline", "9"), "has the id '9'"),
        (("q.jsonl",), "no reference answers"),
        (("p.jsonl", "--engine", "replay"), "needs a recording"),
        ((*REPLAY, "--strategy", "vote", "-n", "2,5"), "only 4 samples"),
    ],
)
def test_a_mistake_costs_no_model_load_and_leaves_no_files(cli, arguments, cause):
    write("q.jsonl", {"problem": "Q"})
    done = cli("eval", *arguments, "-o", "out")
    assert (done.exit_code, cli.loads, Path("out").exists()) == (2, [], False)
    assert cause in done.stderr


def test_the_timeline_shows_a_fork_an_answer_and_a_cancellation(cli, script):
    script(lambda ask: says(3, 4 if ask.place == (0, 1) else 30))
    cli("eval", "p.jsonl", "--strategy", f"{HERE}:ForkAndRace", "--timeline", 1, "-o", "out")
    page = Page()
    assert page.classes("g") == ["forked", "cancelled", "right"]
    assert page.classes("line").count("fork") == 2
    assert "Problem 1" in page.text
    assert "Problem 0" not in page.text
    assert "Median latency in seconds" in page.text


def test_the_report_fetches_nothing_and_keeps_text_as_text(cli):
    samples = [{"tokens": 9, "answer": "<img src=x>", "text": HOSTILE + "\ud800"}]
    write("<b>.jsonl", {"id": HOSTILE, "problem": HOSTILE, "answer": "<i>", "samples": samples})
    done = cli("eval", "<b>.jsonl", "--engine", "replay", "--strategy", "single", "-o", "out")
    assert done.exit_code == 0
    page = Page()
    assert page.text.count(HOSTILE) >= 3
    assert not {"script", "img", "i", "iframe"} & {tag for tag, _ in page.tags}
    links = [v for _, own in page.tags for k, v in own.items() if k.endswith(("href", "src"))]
    assert links
    assert all(link.startswith(("#", "data:")) for link in links)


@pytest.mark.model
def test_a_row_is_no_cheaper_for_following_another(cli, monkeypatch, tiny_model):
    monkeypatch.setattr("ptts.solver.models.load_engine", load_engine)
    monkeypatch.setattr("ptts.eval.folder.render_report", lambda *_: "")
    flags = ["--model", tiny_model(), "--engine", "transformers", "--max-tokens", 4, "--limit", 1]
    cli(
        "eval",
        "p.jsonl",
        "--strategy",
        "single",
        "--strategy",
        "vote",
        "-n",
        1,
        *flags,
        "-o",
        "out",
    )
    first, second = (row["prefill_tokens"] for row in summary()["rows"])
    assert first == second > 10
