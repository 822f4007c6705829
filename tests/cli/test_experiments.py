"""Several files, runs that grow, and reports that join them."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path
from random import Random
from xml.etree import ElementTree

import pytest

from ptts.eval.inputs import expanded
from ptts.eval.report import joined
from ptts.eval.report.tables import tables
from ptts.eval.summary_json import read_summary
from tests.cli.test_eval import HOSTILE, Page, contents, summary, write
from tests.scripted import ScriptedEngine, says

REPLAY = ("--engine", "replay")
STORED = Path(__file__).parents[1] / "stored"
ATTEMPTS_2 = STORED / "attempts-2"


def recording(name, skill=0.6, problems=6, samples=8, about="Q"):
    def line(at):
        draw = Random(f"{skill} {at}")
        answers = [1 if draw.random() < skill else draw.choice([2, 3]) for _ in range(samples)]
        own = [{"tokens": 10 + 7 * k, "text": rf"so \boxed{{{a}}}"} for k, a in enumerate(answers)]
        return {"problem": f"{about}{at}", "answer": 1, "level": 9 + at % 2, "samples": own}

    Path(name).parent.mkdir(exist_ok=True)
    write(name, *map(line, range(problems)))


@pytest.fixture(autouse=True)
def _recordings(cli, monkeypatch):
    """Drawing takes most of the time, so only `drawn` tests do it."""
    recording("r/small-aime.jsonl", 0.4)
    recording("r/large-aime.jsonl", 0.8)
    monkeypatch.setattr("ptts.eval.report.page.chart_of", lambda *_: None)
    monkeypatch.setattr("ptts.eval.report.page.as_svg", lambda _: "")


@pytest.fixture
def engine(monkeypatch):
    def script(ask):
        return says(["1", "2", "1.0", "1", "2"][(ask.position + ask.index) % 5], 5 + ask.index)

    engine = ScriptedEngine(script, probe=lambda ask: "1")
    monkeypatch.setattr("ptts.solver.models.load_engine", lambda *_: engine)
    return engine


def run(cli, *arguments, output="out"):
    ended = cli("eval", *" ".join(arguments).split(), "-o", output)
    assert ended.exit_code == 0, ended.stderr
    return ended


def figures(folder="out", *, without=()):
    found = summary(folder)
    rows = [row | dict.fromkeys(["seconds", *without]) for row in found["rows"]]
    return found | {"rows": rows, "settings": found["settings"] | {"used": None}}


def lines(folder="out"):
    return Path(folder, "attempts.jsonl").read_text().splitlines()


def table(name="joined/table.csv"):
    with open(name, newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_the_files_of_a_folder_stay_apart_and_their_mean_is_marked(cli):
    recording("r/tiny-gpqa.jsonl", 0.1, problems=2, samples=4, about="R")
    Path("r/tiny-gpqa.jsonl.run.json").write_text('{"settings": {"model": "T"}}')
    ended = run(cli, "r --engine replay --strategy single --by level")
    *own, mean = summary()["rows"]
    names = ["r/large-aime.jsonl", "r/small-aime.jsonl", "r/tiny-gpqa.jsonl"]
    assert [(row["file"], row["mean"]) for row in own] == [(name, False) for name in names]
    assert (mean["file"], mean["mean"]) == ("mean of 3 files", True)
    for key in ("accuracy", "accuracy_low", "generated_tokens"):
        assert mean[key] == pytest.approx(sum(row[key] for row in own) / 3)
    assert [each["model"] for each in summary()["files"]] == [None, None, "T"]
    assert list(summary()["pass_at_k"]) == ["1", "2", "4"]
    assert "mean of 3 files" in ended.stdout
    assert "Tools" not in ended.stdout
    run(cli, names[1], "--engine replay --strategy single --by level", output="alone")
    assert figures("alone")["rows"] == [figures()["rows"][1]]


def test_a_folder_that_is_one_data_set_is_not_split():
    recording("set/train.jsonl")
    recording("set/test.jsonl")
    files = ["r/small-aime.jsonl", "r/large-aime.jsonl"]
    assert expanded(["set", files[0], "r"]) == ["set", *files]
    assert expanded(["."]) == ["p.jsonl", *sorted(files), "set/test.jsonl", "set/train.jsonl"]


def test_a_row_is_split_by_a_field(cli):
    ended = run(cli, "r/small-aime.jsonl --engine replay --strategy vote -n 1 --by level")
    [row] = summary()["rows"]
    problems = list(map(json.loads, Path("r/small-aime.jsonl").read_text().splitlines()))
    assert list(row["by"]) == ["9", "10"]
    for level, found in row["by"].items():
        texts = [s["text"] for p in problems if p["level"] == int(level) for s in p["samples"]]
        assert found["problems"] == 3
        assert found["accuracy"] == pytest.approx(sum("{1}" in text for text in texts) / 24)
    assert "By level" in ended.stdout
    refused = cli("eval", "r", *REPLAY, "--by", "topic", "-o", "other")
    assert (refused.exit_code, 'a value for "topic"' in refused.stderr) == (2, True)


def test_a_vote_of_one_is_pass_at_one_under_any_seed(cli):
    found = set()
    for seed in "01":
        run(
            cli,
            "r/small-aime.jsonl --engine replay --strategy vote -n 1,3 --seed",
            seed,
            output=seed,
        )
        one, three = (row["accuracy"] for row in summary(seed)["rows"])
        assert one == summary(seed)["baseline"]["votes"][0]["accuracy"]
        assert one == pytest.approx(summary(seed)["pass_at_k"]["1"], abs=1e-12)
        found.add((round(one, 9), round(three, 9)))
    assert len(found) == 1


def test_a_vote_of_one_is_pass_at_one_for_free_form_replies_too(cli):
    replies = [{"tokens": 9, "text": text} for text in ("Paris", "Rome", "Oslo", "Bern")]
    write("o.jsonl", {"problem": "Where?", "answer": "Paris", "samples": replies})
    run(cli, "o.jsonl --engine replay --open-ended --strategy vote -n 1,4")
    assert summary()["rows"][0]["accuracy"] == summary()["pass_at_k"]["1"] == 0.25


class TestExtending:
    FIRST = "r/small-aime.jsonl --engine replay --strategy adaptive-consistency -n 4 --limit 4"

    @pytest.mark.parametrize(
        "more",
        [
            "--strategy vote --repeats 2",
            "-n 8 --limit 6",
            "r/large-aime.jsonl --set threshold=0.8,0.95",
            "--aggregator majority --aggregator similarity --by level",
        ],
    )
    def test_only_the_new_work_is_done_and_the_figures_are_those_from_scratch(self, cli, more):
        run(cli, self.FIRST)
        before = lines()
        run(cli, self.FIRST, more)
        run(cli, self.FIRST, more, output="fresh")
        assert figures() == figures("fresh")
        assert (lines()[: len(before)], len(lines())) == (before, len(lines("fresh")))

    @pytest.mark.parametrize("more", ["--limit 6", "--keep-traces --timeline 3"])
    def test_a_replay_that_would_now_differ_is_made_again(self, cli, more):
        run(cli, self.FIRST, "--gpu h100")
        run(cli, self.FIRST, "--gpu h100", more)
        run(cli, self.FIRST, "--gpu h100", more, output="fresh")
        assert (figures(), len(lines())) == (figures("fresh"), len(lines("fresh")))
        assert ("Problem 3\n" in Page().text) == ("worst first" in Page().text) == ("keep" in more)

    def test_budgets_are_rows_that_can_be_added(self, cli):
        run(cli, self.FIRST, "--strategy vote --token-budget 40")
        ended = run(cli, self.FIRST, "--strategy vote --token-budget 20,40")
        run(cli, self.FIRST, "--strategy vote --token-budget 20,40", output="fresh")
        assert (figures(), len(lines())) == (figures("fresh"), len(lines("fresh")))
        rows = summary()["rows"]
        assert [row["token_budget"] for row in rows] == [20, 40] * 2
        assert all(0 < row["generated_tokens"] <= row["token_budget"] for row in rows)
        assert "budget" in ended.stdout

    def test_a_recording_that_has_gained_samples_is_replayed_anew(self, cli):
        run(cli, self.FIRST)
        recording("r/small-aime.jsonl", 0.4, samples=16)
        run(cli, self.FIRST)
        run(cli, self.FIRST, output="fresh")
        assert figures() == figures("fresh")

    def test_what_is_not_asked_for_is_kept_and_named(self, cli):
        run(cli, self.FIRST, "--set threshold=0.8 --repeats 2")
        first, ended = figures(), run(cli, self.FIRST)
        assert "this time: adaptive-consistency threshold=0.8, n = 4; 8 attempts" in ended.stderr
        before = lines()
        run(cli, self.FIRST, "--set threshold=0.8 --repeats 2")
        assert (figures(), lines()) == (first, before)

    def test_a_changed_or_missing_file_is_refused_and_a_moved_one_is_not(self, cli):
        run(cli, self.FIRST)
        before, flags = contents(), [*self.FIRST.split()[1:], "-o", "out"]
        assert "give that file too" in cli("eval", "r/large-aime.jsonl", *flags).stderr
        Path("r/small-aime.jsonl").rename("moved.jsonl")
        recording("r/small-aime.jsonl", 0.4, about="Other")
        assert "has changed, at problem 1" in cli("eval", "r/small-aime.jsonl", *flags).stderr
        assert contents() == before
        assert cli("eval", "moved.jsonl", *flags).exit_code == 0
        assert contents()["attempts.jsonl"] == before["attempts.jsonl"]

    def test_a_function_of_the_same_name_is_another_row_and_edited_code_is_refused(self, cli):
        flags = "r/small-aime.jsonl --engine replay --strategy best-of-n -n 4 --verifier"
        for name, sign in (("likes", ""), ("hates", "-")):
            Path(f"{name}.py").write_text(f"def score(p, r):\n    return {sign}('{{1}}' in r)\n")
        run(cli, flags, "likes:score")
        run(cli, flags, "hates:score --verifier likes:score")
        hates, likes = summary()["rows"]
        assert hates["label"] == "best-of-n verifier=hates:score"
        assert hates["accuracy"] < likes["accuracy"]
        Path("likes.py").write_text("def score(p, r):\n    return 0\n")
        assert cli("eval", *flags.split(), "likes:score", "-o", "out").exit_code == 2

    def test_a_live_vote_samples_only_its_further_traces(self, cli, engine):
        flags = "p.jsonl --strategy vote --keep-traces -n"
        run(cli, flags, "2")
        run(cli, flags, "2,5")
        asked = sorted((ask.position, ask.index) for ask in engine.asks)
        assert asked == [(position, index) for position in range(2) for index in range(5)]
        assert summary()["rows"][1]["median_seconds"] is None
        run(cli, flags, "2,5", output="fresh")
        assert all(row["median_seconds"] for row in summary("fresh")["rows"])
        timed = ("tokens_per_second", "median_seconds", "p95_seconds", "prefill_tokens")
        assert figures(without=timed) == figures("fresh", without=timed)
        widened, whole = (
            {e["position"]: e for e in map(json.loads, own)}[0]
            for own in (lines()[2:], lines("fresh")[:2])
        )
        assert widened["timeline"] == whole["timeline"]
        assert widened["result"] | {"usage": 0} == whole["result"] | {"usage": 0}

    def test_a_live_run_uses_a_wider_vote_that_it_has_and_says_what_was_not_kept(self, cli, engine):
        run(cli, "p.jsonl --strategy vote -n 5")
        ended = run(cli, "p.jsonl --strategy single -n 2 --keep-traces")
        assert len(engine.asks) == 2 * (5 + 1)
        assert "plain vote, n = 5: was sampled without --keep-traces (2 of 2)" in ended.stderr

    def test_a_live_baseline_costs_what_the_budget_does_and_is_sampled_once(self, cli, engine):
        flags = "p.jsonl --strategy vote -n 48 --token-budget 60"
        run(cli, flags)
        assert 1 < len(summary()["baseline"]["votes"]) < 48
        assert summary()["rows"][0]["vote_at_equal_cost"]["matched"]
        votes = [entry for entry in map(json.loads, lines()) if "ballots" in entry]
        assert all("widened_from" in entry for entry in votes[2:])
        asked = len(engine.asks)
        run(cli, flags)
        assert len(engine.asks) == asked

    def test_a_folder_of_the_first_release_grows(self, cli, tmp_path):
        shutil.copytree(STORED / "format-1", tmp_path, dirs_exist_ok=True)
        flags = "recording.jsonl --engine replay -n 4 --strategy vote --repeats 2"
        run(cli, flags, output="eval")
        once = lines("eval")
        run(cli, flags, output="eval")
        run(cli, flags, output="fresh")
        assert (figures("eval")["rows"], lines("eval")) == (figures("fresh")["rows"], once)
        race = ["eval", "recording.jsonl", *REPLAY, "-n", 4, "--strategy", "race", "-o", "eval"]
        assert "before the rule of race changed" in cli(*race).stderr
        assert cli(*race, "--repeats", 2).exit_code == 2


def test_a_stored_folder_of_several_files_is_known_to_be_done(cli, tmp_path):
    shutil.copytree(ATTEMPTS_2, tmp_path, dirs_exist_ok=True)
    before, rows = lines("eval"), summary("eval")["rows"]
    assert cli("eval", "--config", "eval.toml").exit_code == 0
    assert lines("eval") == before
    for old, new in zip(rows, summary("eval")["rows"], strict=True):
        numbers = {key: value for key, value in old.items() if not isinstance(value, dict)}
        assert {key: new[key] for key in numbers} == pytest.approx(numbers)


class TestKeptTraces:
    COMMAND = "h.jsonl --engine replay --strategy vote -n 2 --keep-traces"

    @pytest.fixture(autouse=True)
    def _hostile(self):
        def line(id_, answer):
            samples = [{"tokens": 9, "answer": answer, "text": f"{id_}{k} {HOSTILE}"} for k in "12"]
            return {"id": id_, "problem": HOSTILE, "answer": "1", "samples": samples}

        write("h.jsonl", line("easy", "1"), line("hard", "<img src=x>"))

    def test_a_problem_opens_to_its_traces_which_stay_text(self, cli):
        run(cli, self.COMMAND)
        page = Page()
        listed = page.text.partition("the worst first")[2]
        assert listed.index(f"hard2 {HOSTILE}") < listed.index(f"easy1 {HOSTILE}")
        assert not {"script", "img"} & {tag for tag, _ in page.tags}
        assert not Path("out/traces").exists()

    def test_show_does_not_ask_for_traces_that_were_kept(self, cli):
        samples = [{"tokens": 9, "answer": answer} for answer in "11222"]
        write("h.jsonl", *({"problem": at, "answer": "1", "samples": samples} for at in "abcd"))
        run(cli, "h.jsonl --engine replay --strategy single --keep-traces --repeats 2")
        shown = [cli("show", "out", "--wrong", "--id", at) for at in range(4)]
        assert "repeat 2)" in shown[0].stdout
        assert any("Trace" not in each.stdout for each in shown)
        assert not any("--keep-traces" in each.stderr for each in shown)

    def test_those_that_do_not_fit_get_pages_which_go_with_their_report(self, cli, monkeypatch):
        monkeypatch.setattr("ptts.eval.report.traces._MOST_CHARACTERS", 1000)
        run(cli, self.COMMAND, "--timeline hard")
        page = Page()
        [link] = [own["href"] for _, own in page.tags if "traces/" in own.get("href", "")]
        assert ("hard1" in page.text, "easy1" in page.text) == (True, False)
        own = Page(f"out/{link}")
        assert (f"easy2 {HOSTILE}" in own.text, "script" in dict(own.tags)) == (True, False)
        Path("out/traces/mine.html").touch()
        run(cli, "h.jsonl --engine replay --strategy single --overwrite")
        assert [path.name for path in Path("out/traces").iterdir()] == ["mine.html"]


def test_usage_of_tools_and_drafts_is_shown_only_if_there_is_any():
    [found], _ = read_summary(STORED / "format-1/eval/summary.json")
    [row] = found.rows
    used = replace(found, rows=[replace(row, figures={**row.figures, "tool_calls": 1.5})])
    before, after = ({each.title: each for each in tables([one])} for one in (found, used))
    assert after.keys() - before.keys() == {"Tools"}
    assert after["Tools"].rows == [["race", "4", "1.5", "-", "-"]]


class TestReport:
    @pytest.fixture
    def undrawn(self, monkeypatch):
        for name, made in {"pass_and_vote": 0, "chart_of": 0, "as_svg": "", "as_pdf": b""}.items():
            monkeypatch.setattr(joined, name, lambda *_, made=made: made)

    def test_it_has_models_by_benchmarks_and_vector_figures(self, cli):
        run(cli, "r/small-aime.jsonl --engine replay --strategy vote -n 4", output="a")
        ended = cli("report", "a", "-o", "joined")
        assert ended.exit_code == 0, ended.stderr
        [chart] = Path("joined").glob("accuracy-cost-*.svg")
        assert "plain vote" in set(ElementTree.parse(chart).getroot().itertext())
        curves = ElementTree.parse("joined/pass-at-k.svg").getroot()
        assert {"pass@k", "vote", "small-aime"} <= set(curves.itertext())
        assert Path("joined/pass-at-k.pdf").read_bytes().startswith(b"%PDF")
        assert ("a", {"href": "../a/report.html"}) in Page("joined/report.html").tags

    @pytest.mark.usefixtures("undrawn")
    def test_rows_are_labelled_by_what_differs_between_the_runs(self, cli):
        recording("more/small-gpqa.jsonl", about="R")
        flags = "--engine replay --strategy race -n 4 --set"
        run(cli, "r more", flags, "care=1", output="a")
        run(cli, "r/small-aime.jsonl", flags, "care=2", output="b")
        cli("report", "a", "b/summary.json", "-o", "joined")
        large, small, gpqa, _ = (f"{round(100 * r['accuracy'], 2)}" for r in summary("a")["rows"])
        header, *rows = table()
        assert header == ["model", "strategy", "n", "token_budget", "aime", "gpqa", "mean"]
        assert rows[0] == ["large", "race care=1", "4", "", large, "", ""]
        assert rows[1][:6] == ["small", "race care=1", "4", "", small, gpqa]
        assert float(rows[1][6]) == pytest.approx((float(small) + float(gpqa)) / 2, abs=0.01)
        assert (rows[2][:2], len(table("joined/rows.csv"))) == (["small", "race care=2"], 5)

    @pytest.mark.usefixtures("undrawn")
    def test_no_result_hides_another_and_no_cell_is_a_formula(self, cli):
        for folder, flags in {"a": [], "b": ["--seed", 1], "c": ["--temperature", 0.5]}.items():
            cli("eval", "p.jsonl", "-n", 2, "--model", "=1+é", *flags, "-o", folder)
        cli("report", "a", "b", "c", "-o", "joined")
        models = ["temperature=none (a)", "temperature=none (b)", "temperature=0.5"]
        for name in ("table", "rows"):
            assert [row[0] for row in table(f"joined/{name}.csv")[1:]] == [
                f"'=1+é {each}" for each in models
            ]

    @pytest.mark.usefixtures("undrawn")
    @pytest.mark.parametrize("stored", sorted(STORED.glob("*/eval")), ids=lambda p: p.parent.name)
    def test_a_stored_summary_opens_whole(self, cli, stored):
        assert cli("report", stored, "-o", "joined").exit_code == 0
        header, *rows = table("joined/rows.csv")
        own = [row for row in summary(stored)["rows"] if not row.get("mean")]
        for row, cells in zip(own, rows, strict=True):
            numbers = {k: v for k, v in row.items() if type(v) is float and k in header}
            assert len(numbers) > 10
            assert {key: float(cells[header.index(key)]) for key in numbers} == numbers

    @pytest.mark.usefixtures("undrawn")
    def test_it_replaces_only_itself_and_names_what_it_cannot_read(self, cli):
        run(cli, "r/small-aime.jsonl --engine replay --strategy single")
        assert [cli("report", "out", "-o", "joined").exit_code for _ in range(2)] == [0, 0]
        Path("r/table.csv").write_text("mine")
        Path("bad").mkdir()
        Path("bad/summary.json").write_text(json.dumps(summary() | {"rows": [{"n": 1}]}))
        for arguments, cause in {
            "out -o r": "r/table.csv exists",
            "out -o out --overwrite": "out is the folder of an evaluation",
            "r": "r/summary.json: No such file",
            "bad": "bad/summary.json is not a summary",
        }.items():
            ended = cli("report", *arguments.split())
            assert (ended.exit_code, cause in ended.stderr) == (2, True)
        assert Path("r/table.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--shard 1/2", "Shard `ptts record`"),
        ("--repeats 1000000000", "not in the range"),
        ("--repeats 100000 -n 60000", "times the widest vote must be at most"),
        ("--strategy single -n 1000000000", "must be at most"),
        ("--set care=1,x", "care must be a number"),
        ("out/summary.json", "input"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(cli, flags, cause):
    Path("out").mkdir()
    shutil.copy("p.jsonl", "out/summary.json")
    ended = cli("eval", "p.jsonl", *flags.split(), "-o", "out", "--overwrite")
    assert (ended.exit_code, cli.loads, list(contents())) == (2, [], ["summary.json"])
    assert cause in ended.stderr


def test_a_run_of_solve_does_not_go_on_under_another_budget(cli):
    command = ("solve", "r/small-aime.jsonl", *REPLAY, "-n", 4, "-o", "results.jsonl")
    assert cli(*command, "--token-budget", 30).exit_code == 0
    assert "token_budget was 30" in cli(*command).stderr
