"""The graders of ptts as reward functions, in the signature of each trainer: 1 if right, else 0.

They work from any thread. Where a grader gives up, that is reported, and never passes for wrong
unremarked.
"""

import asyncio
import atexit
import logging
import os
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from ptts.concurrency.loop import LoopThread
from ptts.core.errors import PttsError, UsageError
from ptts.core.families import ANY_THINKING, named_family, thinking_of
from ptts.core.problem import Problem
from ptts.core.thinking import Thinking
from ptts.eval.grading import Graded, grade
from ptts.files.problems import as_problems
from ptts.graders import AllGraders

log = logging.getLogger("ptts")

# What TRL and our own hook pass beside the data set's columns.
_NOT_COLUMNS = ("completion_ids", "environments", "ptts_ending", "ptts_text")


def trl_reward(
    prompts: Sequence[Any],
    completions: Sequence[Any],
    *,
    thinking_markers: Sequence[str] | None = None,
    **columns: Any,
) -> list[float | None]:
    """For `GRPOTrainer(reward_funcs=...)`. The data set's columns are read as those of a problem
    file. None, which leaves a row out of its group, is for one that was pruned or is undecided."""
    lists = {k: v for k, v in columns.items() if isinstance(v, list) and k not in _NOT_COLUMNS}
    rows = [{name: values[at] for name, values in lists.items()} for at in range(len(prompts))]
    problems = [problem_of(prompt, row) for prompt, row in zip(prompts, rows, strict=True)]
    thinking = _thinking(thinking_markers)
    said = [
        (thinking.opened_by(prompt) if isinstance(prompt, str) else "") + _text_of(each)
        for prompt, each in zip(prompts, completions, strict=True)
    ]
    endings = columns.get("ptts_ending") or ["end"] * len(said)
    cut = [ending != "end" for ending in endings]
    verdicts = graded(problems, columns.get("ptts_text") or said, thinking, cut)
    return [
        None if ending == "pruned" or verdict.undecided else float(bool(verdict.correct))
        for verdict, ending in zip(verdicts, endings, strict=True)
    ]


def verl_reward(
    data_source: Any,
    solution_str: str,
    ground_truth: Any,
    extra_info: Any = None,
    *,
    thinking_markers: Sequence[str] | None = None,
    **_: Any,
) -> dict[str, float]:
    """verl's `compute_score`."""
    [verdict] = graded([referenced(ground_truth)], [solution_str], _thinking(thinking_markers))
    score = float(bool(verdict.correct))
    return {"score": score, "acc": score, "undecided": float(verdict.undecided)}


def openrlhf_reward(
    queries: Sequence[str],
    prompts: Sequence[str],
    labels: Sequence[Any],
    *,
    thinking_markers: Sequence[str] | None = None,
    **_: Any,
) -> dict[str, Any]:
    """OpenRLHF's `reward_func`. A query is its prompt and then the response."""
    import torch

    responses, thinking = [], _thinking(thinking_markers)
    for query, prompt in zip(queries, prompts, strict=True):
        if prompt not in query:
            raise UsageError("a query does not hold its prompt, so the response cannot be found")
        opened = thinking.opened_by(prompt)
        responses.append(opened + query.partition(prompt)[2] if prompt else query)
    verdicts = graded(list(map(referenced, labels)), responses, thinking)
    rewards = torch.tensor([float(bool(verdict.correct)) for verdict in verdicts])
    undecided = torch.tensor([float(verdict.undecided) for verdict in verdicts])
    return {"rewards": rewards, "scores": rewards, "extra_logs": {"undecided": undecided}}


def problem_of(prompt: Any, row: Mapping[str, Any]) -> Problem:
    """A row of a TRL data set. Its prompt is the question, whatever other columns hold."""
    others = {k: v for k, v in row.items() if k.lower() not in ("prompt", "problem", "question")}
    return next(as_problems([others | {"prompt": prompt}]))


def referenced(reference: Any) -> Problem:
    """From a bare reference, or from a whole problem as a mapping, as code needs."""
    whole = reference if isinstance(reference, Mapping) else {"problem": "?", "answer": reference}
    return next(as_problems([whole]))


def graded(
    problems: Sequence[Problem],
    responses: Sequence[str],
    thinking: Thinking = ANY_THINKING,
    truncated: Sequence[bool] = (),
) -> list[Graded]:
    if not all(problem.has_reference for problem in problems):
        raise UsageError('a reward needs a reference, such as a column named "answer"')
    thread, graders = _thread_and_graders(os.getpid())

    async def grade_each() -> list[Graded]:
        cases = zip(problems, responses, truncated or [False] * len(problems), strict=True)
        return await asyncio.gather(
            *(grade(p, r, graders, thinking, truncated=t) for p, r, t in cases)
        )

    verdicts = thread.call(grade_each())
    for verdict in verdicts:
        if verdict.undecided:
            log.warning("A reward is undecided: %s", verdict.error)
        elif verdict.error:
            raise PttsError(f"a response could not be graded: {verdict.error}")
    return verdicts


@cache
def _thread_and_graders(_process: int) -> tuple[LoopThread, AllGraders]:
    """One for each process, as a thread does not survive a fork."""
    graders = AllGraders()
    atexit.register(graders.close)
    os.register_at_fork(after_in_child=lambda: atexit.unregister(graders.close))
    return LoopThread("ptts-rewards"), graders


def _thinking(markers: Sequence[str] | None) -> Thinking:
    return thinking_of(named_family(None, markers))


def _text_of(completion: str | Sequence[Mapping[str, Any]]) -> str:
    return completion if isinstance(completion, str) else str(completion[-1].get("content") or "")
