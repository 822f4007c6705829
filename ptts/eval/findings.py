"""What an evaluation found on one file, and the mean over several."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import PurePath
from statistics import fmean
from typing import Any

from ptts.eval.metrics import Estimate
from ptts.eval.sweep import title_of
from ptts.eval.timeline import Timeline

COSTS = ("generated_tokens", "sequential_tokens")


@dataclass(frozen=True)
class Point:
    """The accuracy and the costs of one strategy at one n, on some of the attempts."""

    n: float
    accuracy: Estimate
    costs: Mapping[str, float]


@dataclass(frozen=True)
class Comparison:
    """Of a row and a vote, on the attempts that both completed."""

    vote: Point
    difference: Estimate
    cost_is_matched: bool
    """False where the row costs less than one trace, or more than the widest vote."""
    attempts: int
    left_out: int


@dataclass(frozen=True, kw_only=True)
class Row:
    strategy: str
    label: str
    """The strategy, and the options that tell it from the other rows."""
    options: Mapping[str, Any]
    n: int
    token_budget: int | None
    is_plain_vote: bool
    accuracy: Estimate | None
    """Like `figures`, over the attempts that it completed."""
    figures: Mapping[str, float | None]
    """Confidence, usage, speed and shares of traces, named as in summary.json. None where none was
    measured."""
    common: Point | None
    """On the attempts that all rows completed."""
    same_n: Comparison | None
    equal_cost: Comparison | None
    failed: int
    undecided: int
    """Attempts that the grader gave up on. They count as not right."""
    groups: Mapping[str, Point] = field(default_factory=dict)
    """By each value of the field of `--by`. A point's n is its number of problems."""
    timelines: Sequence[Timeline] = ()

    @property
    def title(self) -> str:
        return title_of(self.label, self.n, self.token_budget)


@dataclass(frozen=True, kw_only=True)
class RunDescription:
    """What was evaluated, and where."""

    file: str
    model: str | None
    questions: str | None
    """A digest, which files of one benchmark share."""
    references: str | None
    """Another, which they share even if their questions are worded otherwise."""
    source: str
    live: bool
    problems: int
    is_mean: bool = False
    name: str | None = None
    """What tables call it, if not by its file."""
    gpu: str | None = None
    """The model and the card whose seconds were modelled."""
    shares_cache: bool = False
    """Whether the rows ran on a server, whose prefix cache cannot be emptied between them."""
    notes: Sequence[str] = ()

    @property
    def title(self) -> str:
        name = self.file if self.is_mean else PurePath(self.file).name
        return f"{self.model} on {name}" if self.model else name


@dataclass(frozen=True, kw_only=True)
class Findings:
    description: RunDescription
    repeats: int
    latency: str | None
    by: str | None
    rows: Sequence[Row]
    votes: Sequence[Point]
    """Plain voting at each size from 1 up."""
    common_votes: Sequence[Point]
    """The same, on the attempts that all rows completed."""
    baseline_method: str
    attempts_in_common: int
    pass_at_k: Mapping[int, float]
    notes: Sequence[str]
    failed: int
    succeeded: int


def with_mean(files: Sequence[Findings]) -> list[Findings]:
    """Several files are followed by their mean, in which each weighs the same. Its intervals are
    the means of theirs, which holds even if all the files have the same problems."""
    if len(files) == 1:
        return list(files)
    descriptions = [each.description for each in files]
    description = replace(
        descriptions[0],
        file=f"mean of {len(files)} files",
        model=None,
        questions=None,
        references=None,
        source=" and ".join(dict.fromkeys(each.source for each in descriptions)),
        problems=sum(each.problems for each in descriptions),
        is_mean=True,
    )
    mean = replace(
        files[0],
        description=description,
        rows=[_mean_row(rows) for rows in zip(*(each.rows for each in files), strict=True)],
        votes=_mean([each.votes for each in files]),
        common_votes=_mean([each.common_votes for each in files]),
        baseline_method=" ".join(dict.fromkeys(each.baseline_method for each in files)),
        pass_at_k=_mean([each.pass_at_k for each in files]),
        notes=[f"{each.description.file}: {note}" for each in files for note in each.notes],
        **_sums(files, "attempts_in_common", "failed", "succeeded"),
    )
    return [*files, mean]


def _mean_row(rows: Sequence[Row]) -> Row:
    def comparison(each: Sequence[Any]) -> Any:
        return (mean := _mean(each)) and replace(mean, **_sums(each, "attempts", "left_out"))

    groups = {
        value: replace(point, n=sum(row.groups[value].n for row in rows))
        for value, point in _mean([row.groups for row in rows]).items()
    }
    return replace(
        rows[0],
        **{
            key: _mean([getattr(r, key) for r in rows]) for key in ("accuracy", "figures", "common")
        },
        **{key: comparison([getattr(r, key) for r in rows]) for key in ("same_n", "equal_cost")},
        **_sums(rows, "failed", "undecided"),
        groups=groups,
        timelines=(),
    )


def _mean(values: Sequence[Any]) -> Any:
    """Of values of one shape, as far as all of them have a part."""
    first = values[0]
    if any(value is None for value in values):
        return None
    if is_dataclass(first) and not isinstance(first, type):
        parts = {
            each.name: _mean([getattr(v, each.name) for v in values]) for each in fields(first)
        }
        return replace(first, **parts)
    if isinstance(first, Mapping):
        return {k: _mean([v[k] for v in values]) for k in first if all(k in v for v in values)}
    if isinstance(first, list):
        return list(map(_mean, zip(*values, strict=False)))
    if isinstance(first, bool):
        return all(values)
    return first if len(set(values)) == 1 else fmean(values)


def _sums(things: Iterable[Any], *names: str) -> dict[str, Any]:
    return {name: sum(getattr(each, name) for each in things) for name in names}
