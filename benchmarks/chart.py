"""Draws the README's chart: accuracy against cost, over five kinds of replayed recording."""

from pathlib import Path

from kinds import KINDS, N, Shares, full_size, on_kinds, planner, repeats_for
from recorded import mean, recordings, replayed, run_parts

from ptts.eval.findings import Point
from ptts.eval.metrics import Estimate
from ptts.eval.report.charts import Series, accuracy_against_cost, as_svg

CHART = Path(__file__).parent.parent / "docs" / "images" / "accuracy-cost.svg"
LINES = {
    "plain vote": ("vote", {}, (4, 8, 16, N)),
    "race, fast": ("race", {"pace": "fast"}, (16, 32, N)),
    "race, thrifty": ("race", {"pace": "thrifty"}, (16, 32, N)),
    "adaptive-consistency": ("adaptive-consistency", {}, (16, N)),
}


def chart(draws: int = 900) -> None:
    """Each point is the full vote's mean, scaled by the shares that are printed."""

    def full_vote(path: Path) -> tuple[float, ...]:
        return replayed(planner("vote")(full_size(path)), path, repeats_for(path, draws))

    vote = mean([mean(list(map(full_vote, recordings(f"{kind}/*")))) for kind in KINDS])
    series = []
    for name, (strategy, options, sizes) in LINES.items():
        points = []
        for n in sizes:
            shares = Shares.mean(on_kinds(planner(strategy, n, **options), draws))
            print(f"{name:24}{n:3}  {shares}", flush=True)
            costs = {
                "generated_tokens": vote.generated * shares.generated / 100,
                "sequential_tokens": vote.sequential * shares.sequential / 100,
            }
            points.append(Point(n, Estimate(*[(vote.accuracy + shares.points) / 100] * 3), costs))
        series.append(Series(name, points, baseline=strategy == "vote"))
    note = "Replayed, not live: five kinds of recording, each weighing the same."
    CHART.write_text(as_svg(accuracy_against_cost(series, note)), encoding="utf-8")


if __name__ == "__main__":
    run_parts(chart)
