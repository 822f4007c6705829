"""summary.json: findings as they are saved, and as they are read back for `ptts report`."""

import html
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError, describe
from ptts.core.result import Usage
from ptts.eval.findings import COSTS, Comparison, Findings, Point, Row, RunDescription, with_mean
from ptts.eval.inputs import model_of
from ptts.eval.metrics import Estimate
from ptts.eval.variants import flattened

SUMMARY_FORMAT = 1

Json = Mapping[str, Any]

_FIGURES = (
    *(spec.name for spec in fields(Usage)),
    *("confidence", "calibration_error", "traces_cut_off", "traces_unanswered"),
    *("tokens_per_second", "median_seconds", "p95_seconds"),
    *("gpu_seconds", "gpu_median_wait", "gpu_p95_wait", "gpu_cache_full"),
)


def summary_of(files: Sequence[Findings], settings: Json) -> dict[str, Any]:
    """What is not a row stands at the top for the only file, or for the mean of several."""
    *_, whole = parts = with_mean(files)
    return {
        "format": SUMMARY_FORMAT,
        **_about(whole),
        "modelled_gpu": whole.description.gpu,
        "repeats": whole.repeats,
        "latency": whole.latency,
        "by": whole.by,
        "rows": [row_line(row, part.description) for part in parts for row in part.rows],
        "files": [_about(each) for each in files],
        "settings": settings,
    }


def row_line(row: Row, of: RunDescription) -> dict[str, Any]:
    unknown = dict.fromkeys(["accuracy", "accuracy_low", "accuracy_high"])
    equal = row.equal_cost
    return {
        "file": of.file,
        "mean": of.is_mean,
        "strategy": row.strategy,
        "label": row.label,
        "options": row.options,
        "n": row.n,
        "token_budget": row.token_budget,
        **(row.accuracy.named("accuracy") if row.accuracy else unknown),
        "accuracy_in_common": row.common and row.common.accuracy.mean,
        **row.figures,
        "failed": row.failed,
        "undecided": row.undecided,
        "vote_at_same_n": row.same_n and _comparison_line(row.same_n),
        "vote_at_equal_cost": equal
        and _comparison_line(equal) | {"matched": equal.cost_is_matched},
        "by": {value: _point_line(point, "problems") for value, point in row.groups.items()},
    }


def read_summary(path: Path) -> tuple[list[Findings], Json]:
    """The findings of each file, and the settings."""
    try:
        summary = json.loads(path.read_bytes())
        if summary["format"] > SUMMARY_FORMAT:
            raise UsageError(f"{path} was written by a newer version of ptts")
        settings = summary["settings"]
        live = settings["engine"] != "replay"
        only = {
            "file": _only_file(path, settings.get("model")),
            "model": model_of({"settings": settings, "used": settings.get("used", {})}),
            "questions": settings.get("input", {}).get("sha256"),
        }
        files = summary.get("files") or [summary | only | ({} if live else {"model": None})]
        return [_findings(each, summary, live) for each in files], settings
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Give the folders of `ptts eval`.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UsageError(f"{path} is not a summary of `ptts eval` ({describe(error)})") from error


def _only_file(path: Path, model: str | None) -> str:
    """A summary without `files` does not name its file. The report beside it does."""
    with suppress(OSError, ValueError):
        if title := re.search(r"<h1>(.+?)</h1>", path.with_name("report.html").read_text("utf-8")):
            return html.unescape(title[1]).removeprefix(f"{model} on ")
    return path.resolve().parent.name


def _about(findings: Findings) -> dict[str, Any]:
    description = findings.description
    return {
        "file": description.file,
        "mean": description.is_mean,
        "model": description.model,
        "questions": description.questions,
        "references": description.references,
        "source": description.source,
        "problems": description.problems,
        "failed": findings.failed,
        "attempts_in_common": findings.attempts_in_common,
        "pass_at_k": {str(k): share for k, share in findings.pass_at_k.items()},
        "baseline": {
            "method": findings.baseline_method,
            "votes": [_point_line(vote) for vote in findings.votes],
        },
        "notes": list(findings.notes),
    }


def _point_line(point: Point, n: str = "n") -> dict[str, Any]:
    return {n: point.n, **point.accuracy.named("accuracy"), **point.costs}


def _comparison_line(of: Comparison) -> dict[str, Any]:
    counts = {"attempts": of.attempts, "left_out": of.left_out}
    return _point_line(of.vote) | of.difference.named("difference") | counts


def _findings(about: Json, summary: Json, live: bool) -> Findings:
    name, settings = str(about["file"]), summary["settings"]
    lines = [
        row for row in summary["rows"] if row.get("file", name) == name and not row.get("mean")
    ]
    rows = [_row(line, settings) for line in lines]
    votes = [_point(vote) for vote in about["baseline"]["votes"]]
    attempts = int(about["problems"]) * int(summary["repeats"])
    return Findings(
        description=RunDescription(
            file=name,
            model=about["model"] and str(about["model"]),
            questions=about["questions"] and str(about["questions"]),
            references=about.get("references") and str(about["references"]),
            source=str(about["source"]),
            live=live,
            problems=int(about["problems"]),
            gpu=summary.get("modelled_gpu"),
            shares_cache=bool(settings.get("base_url")),
        ),
        repeats=int(summary["repeats"]),
        latency=summary["latency"],
        by=summary.get("by"),
        rows=rows,
        votes=votes,
        common_votes=votes,
        baseline_method=str(about["baseline"]["method"]),
        attempts_in_common=int(about.get("attempts_in_common", attempts)),
        pass_at_k={int(k): float(share) for k, share in about["pass_at_k"].items()},
        notes=list(map(str, about["notes"])),
        failed=int(about.get("failed", sum(row.failed for row in rows))),
        succeeded=attempts * len(rows),
    )


def _row(line: Json, settings: Json) -> Row:
    strategy, n = str(line["strategy"]), int(line["n"])
    options = dict(line.get("options") or flattened(settings["sweep"][f"{strategy}, n = {n}"]))
    figures = {name: None if line.get(name) is None else float(line[name]) for name in _FIGURES}
    point = None
    if line["accuracy"] is not None:
        timed = {key: each for key in ("median_seconds", "gpu_seconds") if (each := figures[key])}
        point = _point(line, timed)
    budget = line.get("token_budget") and int(line["token_budget"])
    given = {key: value for key, value in options.items() if value is not None}
    return Row(
        strategy=strategy,
        label=str(line.get("label", strategy)),
        options=options,
        n=n,
        token_budget=budget,
        is_plain_vote=(strategy, given, budget) == ("vote", {"aggregator": "majority"}, None),
        accuracy=point.accuracy if point else None,
        figures=figures,
        common=point,
        same_n=_comparison(line["vote_at_same_n"]),
        equal_cost=_comparison(line["vote_at_equal_cost"]),
        failed=int(line["failed"]),
        undecided=int(line.get("undecided", 0)),
        groups={k: _point({**v, "n": v["problems"]}) for k, v in line.get("by", {}).items()},
    )


def _comparison(line: Json | None) -> Comparison | None:
    if line is None:
        return None
    counts = (int(line.get(key, 0)) for key in ("attempts", "left_out"))
    return Comparison(
        _point(line), _estimate(line, "difference"), line.get("matched", True), *counts
    )


def _point(line: Json, more_costs: Mapping[str, float] | None = None) -> Point:
    costs = {cost: float(line[cost]) for cost in COSTS}
    return Point(float(line["n"]), _estimate(line, "accuracy"), {**costs, **(more_costs or {})})


def _estimate(line: Json, name: str) -> Estimate:
    return Estimate(*(float(line[key]) for key in (name, f"{name}_low", f"{name}_high")))
