from xml.etree import ElementTree

from ptts.eval.findings import Point
from ptts.eval.metrics import Estimate
from ptts.eval.report.charts import Series, accuracy_against_cost, as_svg


def test_a_name_stays_text_and_each_cost_gets_a_panel():
    name = r"_own:<script>$\frac{$"
    points = [
        Point(n, Estimate(n / 10, 0, 1), {"generated_tokens": 10**n, "median_seconds": n})
        for n in (1, 4)
    ]
    series = [Series("plain vote", [], True), Series(name, points)]
    svg = as_svg(accuracy_against_cost(series, "Replayed.\x1b"))
    texts = set(ElementTree.fromstring(svg).itertext())
    assert {name, "frontier", "10k", "Median latency in seconds"} <= texts
    assert "Latency in sequential tokens" not in texts
