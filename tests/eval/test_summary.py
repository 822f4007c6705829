import pytest

from ptts.eval.summary import wilson_interval


def test_wilson_interval():
    assert wilson_interval(21, 30) == pytest.approx((0.521, 0.833), abs=0.001)
    assert wilson_interval(0, 5) == pytest.approx((0, 0.434), abs=0.001)
