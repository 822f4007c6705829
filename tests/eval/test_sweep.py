from dataclasses import dataclass

import pytest

import ptts
from ptts.core.errors import UsageError
from ptts.eval.sweep import plan_cells


def test_each_strategy_meets_each_budget_once():
    cells = plan_cells(["vote", "single", "vote"], [4, 2, 4])
    assert [(cell.plan.name, cell.n) for cell in cells] == [
        ("vote", 4),
        ("vote", 2),
        ("single", 4),
        ("single", 2),
    ]
    assert len({cell.trial for cell in cells}) == 3


@pytest.mark.parametrize("order", [1, -1])
def test_an_option_goes_to_those_that_have_it_unless_one_is_named(order):
    options = dict([("best-of-n.n", ["3"]), ("n", ["5"])][::order])
    cells = plan_cells(["vote", "single", "best-of-n"], options=options)
    assert [cell.n for cell in cells] == [5, 1, 3]


def test_a_strategy_given_by_import_path_can_be_named_too():
    path = "ptts.strategies.vote:Vote"
    cells = plan_cells([path, "vote"], options={f"{path}.n": ["3"]})
    assert [cell.n for cell in cells] == [3, 16]


@pytest.mark.parametrize("key", ["nn", "single.n", "dpts.n"])
def test_an_option_that_nobody_has_is_refused(key):
    with pytest.raises(UsageError, match=r"unknown .*option"):
        plan_cells(["vote", "single"], options={key: ["3"]})


@dataclass(frozen=True)
class Own(ptts.Strategy):
    words: str = ""
    heats: tuple[float, ...] = ()
    key: str = ""

    async def solve(self, ctx): ...


def labels(*strategies, **flags):
    return [cell.label for cell in plan_cells(strategies, **flags)]


@pytest.mark.parametrize("values", [["0.5,1,2"], ["0.5", "1, 2"], ["[0.5, 1, 2]"], ["0.5,1,1.0,2"]])
def test_several_values_give_rows_labelled_by_what_differs(values):
    options = {"race.care": values, "pace": ["fast"]}
    expected = ["race care=0.5", "race care=1", "race care=2", "vote"]
    assert labels("race", "vote", options=options) == expected


def test_sweeps_multiply_and_reach_nested_options():
    options = {"care": ["1,2"], "pace": ["fast,thrifty"]}
    assert len(set(labels("race", options=options, aggregators=["majority", "weighted"]))) == 8
    options = {"judge.threshold": ["0.5,0.7"], "judge": ["embedding"]}
    assert labels("deepprune", options=options)[1] == "deepprune judge.threshold=0.7"


def test_aggregators_are_labelled_and_get_only_the_options_that_they_have():
    options = {"aggregator.power": ["1,2"]}
    assert labels("vote", aggregators=["borda"], options=options) == [
        "vote aggregator.power=1",
        "vote aggregator.power=2",
    ]
    cells = plan_cells(["vote"], aggregators=["majority", "borda"], options=options)
    assert [cell.is_plain_vote for cell in cells] == [True, False, False]
    assert cells[0].label.startswith("vote aggregator=majority")


def test_text_and_lists_keep_their_commas_and_are_swept_by_repeating():
    options = {"words": ["a,b"], "heats": ["0.5,1", "[2, 3]"]}
    cells = plan_cells([f"{__name__}:Own"], options=options)
    own = [(cell.plan.strategy.words, cell.plan.strategy.heats) for cell in cells]
    assert own == [("a,b", (0.5, 1)), ("a,b", (2, 3))]
    assert cells[1].label.endswith("Own heats=[2,3]")


def test_a_label_holds_no_secret():
    found = labels(f"{__name__}:Own", options={"key": ["SECRET1", "SECRET2"]})
    assert (len(set(found)), "SECRET" in str(found)) == (2, False)


def test_an_option_of_the_tools_is_swept_for_all_and_makes_no_plain_vote():
    cells = plan_cells(["vote", "single"], options={"max-calls": ["1,2"]})
    assert [cell.label for cell in cells][1:3] == [
        "vote tools.max_calls=2",
        "single tools.max_calls=1",
    ]
    assert not any(cell.is_plain_vote for cell in cells)


def test_guessers_and_their_options_are_swept():
    none, draft = plan_cells(["vote"], options={"guess": ["none,draft"]})
    assert (none.is_plain_vote, draft.label.split()[1]) == (True, "guesser=draft")
    cells = plan_cells(["vote"], options={"guess.samples": ["1,2"], "guess": ["draft"]})
    assert [cell.plan.guesser.samples for cell in cells] == [1, 2]
    with pytest.raises(UsageError, match="no recording a,b to mine"):
        plan_cells(["vote"], options={"guess": ["none,patterns:a,b"]})
