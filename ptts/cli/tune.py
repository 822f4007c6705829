from __future__ import annotations

from math import isnan
from typing import TYPE_CHECKING, Any

import click

from ptts.cli.terminal import plain
from ptts.core.limits import MOST_REPEATS

if TYPE_CHECKING:
    from ptts.eval.tuning import Means, Tuning


@click.command()
@click.argument("recordings", nargs=-1, required=True, metavar="RECORDING...")
@click.option(
    "--max-accuracy-drop",
    "points",
    type=click.FloatRange(0, 100),
    default=1.0,
    show_default=True,
    metavar="POINTS",
    help="How far accuracy may fall below that of a full vote.",
)
@click.option(
    "--cost",
    type=click.Choice(["generated", "sequential", "gpu"]),
    help="What to save: generated tokens (the default), sequential ones for latency, or modelled "
    "seconds (the default with --gpu).",
)
@click.option("--gpu", metavar="NAME", help="The card to model, as for solve.")
@click.option("--model", metavar="ID_OR_FOLDER", help="With --gpu: the model, for its shape.")
@click.option("-n", type=click.IntRange(min=1), help="The full vote; all samples, up to 64.")
@click.option(
    "--repeats", type=click.IntRange(1, MOST_REPEATS), metavar="R", help="Draws for a problem."
)
@click.option("--length-scale", type=click.IntRange(min=1), help="By default the recording's.")
@click.option("--seed", type=int, default=0, show_default=True)
def tune(recordings: tuple[str, ...], points: float, **settings: Any) -> None:
    """Find the cheapest strategy and settings for your recordings, and print its flags."""
    from rich.progress import track

    from ptts.cli.progress import errors_console
    from ptts.eval import tuning
    from ptts.eval.hardware import describe_gpu

    if isnan(points):
        raise click.BadParameter("nan is not a number of points", param_hint="--max-accuracy-drop")
    if not settings["gpu"] and (settings["cost"] == "gpu" or settings["model"]):
        raise click.UsageError("--cost gpu and --model need --gpu NAME")
    settings["cost"] = settings["cost"] or ("gpu" if settings["gpu"] else "generated")
    console, gpu = errors_console(), describe_gpu(settings)
    found = tuning.tune(
        tuning.read_recordings(recordings),
        max_drop=points / 100,
        watched=lambda each: track(
            each, "Replaying", console=console, transient=True, disable=not console.is_terminal
        ),
        **settings,
    )
    for strategy, reason in found.skipped.items():
        console.print(plain(f"Left out {strategy}: {reason}."))
    console.print("\n".join([*_table(found, settings["cost"], gpu), "", *_verdict(found, points)]))
    click.echo(found.flags)


def _table(found: Tuning, cost: str, gpu: str | None) -> list[str]:
    lines = [
        f"{len(found.held_out.right):,} problems, replayed {found.repeats:,} times each.",
        *([f"GPU seconds are modelled for {gpu}."] if gpu else []),
        f"  Accuracy  Generated  Sequential{'  GPU seconds' if gpu else ''}  Setting",
    ]
    for setting, means in sorted(found.tried, key=lambda pair: getattr(pair[1], cost).mean()):
        mark = "*" if setting is found.chosen else " "
        tokens = f"{means.generated.mean():10,.0f} {means.sequential.mean():11,.0f}"
        seconds = f"{means.gpu.mean():13,.2f}" if gpu else ""
        lines.append(f"{mark} {means.right.mean():8.1%} {tokens}{seconds}  {setting}")
    return lines


def _verdict(found: Tuning, points: float) -> list[str]:
    (baseline, vote), held_out = found.tried[0], found.held_out
    mean, low, high = (100 * share for share in vars(found.difference).values())
    lines = [
        f"On problems held out of the choice, against a vote of {baseline.n}:",
        f"  {mean:+z.1f} points (95% interval {low:+z.1f} to {high:+z.1f}), for "
        f"{_share(held_out, vote, 'generated')} and {_share(held_out, vote, 'sequential')} tokens.",
    ]
    if vote.gpu.any():
        lines.append(
            f"  It takes {held_out.gpu.sum() / vote.gpu.sum():.0%} of the modelled seconds."
        )
    if round(-mean, 6) > points:
        lines.append(f"  That is more than the {points:g} allowed. Record more problems.")
    return lines


def _share(means: Means, whole: Means, cost: str) -> str:
    return f"{getattr(means, cost).sum() / (getattr(whole, cost).sum() or 1):.0%} of the {cost}"
