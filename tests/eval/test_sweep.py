import pytest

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
    options = dict([("best-of-n.n", "3"), ("n", "5")][::order])
    cells = plan_cells(["vote", "single", "best-of-n"], options=options)
    assert [cell.n for cell in cells] == [5, 1, 3]


def test_a_strategy_given_by_import_path_can_be_named_too():
    path = "ptts.strategies.vote:Vote"
    cells = plan_cells([path, "vote"], options={f"{path}.n": "3"})
    assert [cell.n for cell in cells] == [3, 16]


@pytest.mark.parametrize("key", ["nn", "single.n", "dpts.n"])
def test_an_option_that_nobody_has_is_refused(key):
    with pytest.raises(UsageError, match=r"unknown .*option"):
        plan_cells(["vote", "single"], options={key: "3"})
