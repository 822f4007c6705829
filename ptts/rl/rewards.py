"""The graders of ptts as reward functions, in the signature of each trainer: 1 if right, else 0.

They work from any thread. Where a grader gives up, that is reported, and never passes for wrong
unremarked.
"""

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
from ptts.engines.tool_formats.tool_output import without_output
from ptts.eval.grading import Graded, grade_all
from ptts.files.problems import as_problems
from ptts.files.responses import Response
from ptts.files.row import fold, names_for
from ptts.graders import AllGraders
from ptts.rl.unfinished import (
    has_markers,
    opening_of,
    response_in,
    seems_unfinished,
    were_cut,
    with_markers,
)
from ptts.solver.rollout import response_to

log = logging.getLogger("ptts")

# What TRL and our own hook pass beside the data set's columns.
_NOT_COLUMNS = ("completion_ids", "environments", "ptts_ending", "ptts_text", "ptts_calls")
_PARSED_THINKING = {"reasoning_content", "thinking"}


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
    has_column = not names_for("answer", {}).isdisjoint(map(fold, lists))
    if not (has_column or any(problem.has_reference for problem in problems)):
        raise UsageError('a reward needs a reference, such as a column named "answer"')
    thinking = _thinking(thinking_markers)
    if endings := columns.get("ptts_ending"):
        texts = columns.get("ptts_text") or map(_text_of, completions)
        calls = columns.get("ptts_calls") or [0] * len(prompts)
        said = [
            Response(response_to(problem.question, text, text if called else None), end != "end")
            for problem, text, called, end in zip(problems, texts, calls, endings, strict=True)
        ]
    else:
        said = _trl_responses(problems, prompts, completions, columns, thinking)
    return [
        None if ending == "pruned" or verdict.correct is None else float(verdict.correct)
        for verdict, ending in zip(graded(problems, said, thinking), endings or said, strict=True)
    ]


def verl_reward(
    data_source: Any,
    solution_str: str,
    ground_truth: Any,
    extra_info: Any = None,
    *,
    thinking_markers: Sequence[str] | None = None,
    prompt_opens_thinking: bool | None = None,
    **_: Any,
) -> dict[str, float]:
    """verl's `compute_score`. It is not shown the prompt, so a reply without markers is judged by
    how it ends, unless `prompt_opens_thinking` is given."""
    thinking = _thinking(thinking_markers)
    question = extra_info.get("question") if isinstance(extra_info, Mapping) else None
    problem = referenced(ground_truth, question if isinstance(question, str) else "")
    opened = {True: thinking.markers[0].open, False: "", None: None}[prompt_opens_thinking]
    said = _continued(opened, _own(problem, with_markers(solution_str)), thinking)
    [verdict] = graded([problem], [Response(said)], thinking)
    score = float(bool(verdict.correct))
    return {"score": score, "acc": score, "undecided": float(verdict.correct is None)}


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
    problems = list(map(referenced, labels))
    for problem, query, prompt in zip(problems, queries, prompts, strict=True):
        if (response := response_in(query, prompt)) is None:
            raise UsageError("a query holds no end of its prompt, so its response cannot be found")
        responses.append(Response(thinking.opened_by(prompt) + _own(problem, response)))
    verdicts = graded(problems, responses, thinking)
    rewards = torch.tensor([float(bool(verdict.correct)) for verdict in verdicts])
    undecided = torch.tensor([float(verdict.correct is None) for verdict in verdicts])
    return {"rewards": rewards, "scores": rewards, "extra_logs": {"undecided": undecided}}


def problem_of(prompt: Any, row: Mapping[str, Any]) -> Problem:
    """A row of a TRL data set. Its prompt is the question, whatever other columns hold."""
    others = {k: v for k, v in row.items() if k.lower() not in ("prompt", "problem", "question")}
    return next(as_problems([others | {"prompt": prompt}], fields={"problem": "prompt"}))


def referenced(reference: Any, question: str = "") -> Problem:
    """From a reference in any form that verl keeps, or from a whole problem as a mapping."""
    if isinstance(reference, Mapping) and names_for("problem", {}) & set(map(fold, reference)):
        return next(as_problems([reference]))
    row = {"problem": question.strip() or "?", "reward_model": {"ground_truth": reference}}
    return next(as_problems([row]))


def graded(
    problems: Sequence[Problem], responses: Sequence[Response], thinking: Thinking = ANY_THINKING
) -> list[Graded]:
    thread, graders = _thread_and_graders(os.getpid())

    async def grade_each() -> list[Graded]:
        pairs = zip(problems, responses, strict=True)
        return [verdict async for verdict in grade_all(pairs, graders, thinking)]

    verdicts = thread.call(grade_each())
    for verdict in verdicts:
        if verdict.undecided:
            log.warning("A reward is undecided: %s", verdict.error)
        elif verdict.error:
            raise PttsError(f"a response could not be graded: {verdict.error}")
        elif verdict.correct is None:
            log.warning("A reward is undecided: its problem has no reference.")
    return verdicts


def _trl_responses(
    problems: Sequence[Problem],
    prompts: Sequence[Any],
    completions: Sequence[Any],
    columns: Mapping[str, Any],
    thinking: Thinking,
) -> list[Response]:
    """Without our hook. TRL passes a method of its trainer, which knows the template and the
    tokens that end a reply."""
    trainer = getattr(columns.get("log_metric"), "__self__", None)
    processor = getattr(trainer, "processing_class", None)
    tokenizer = getattr(processor, "tokenizer", processor)
    all_ids = columns.get("completion_ids") or [[]] * len(prompts)
    responses = []
    for problem, prompt, completion, ids, cut in zip(
        problems, prompts, completions, all_ids, were_cut(all_ids, tokenizer), strict=True
    ):
        text, opened = with_markers(_text_of(completion)), opening_of(prompt, trainer, thinking)
        if not isinstance(completion, str) and completion[-1].keys() & _PARSED_THINKING:
            opened = ""
        elif tokenizer is not None and (isinstance(completion, str) or len(completion) == 1):
            # Some families' markers are special tokens, which TRL has skipped.
            text = tokenizer.decode(ids if cut else ids[:-1])
        elif opened is None and cut and not has_markers(text, thinking):
            opened = thinking.markers[0].open
        responses.append(Response(_continued(opened, _own(problem, text), thinking), cut))
    return responses


def _own(problem: Problem, response: str) -> str:
    return without_output(response, keep_cells=problem.question.code is not None)


def _continued(opened: str | None, text: str, thinking: Thinking) -> str:
    """The response with the start of the thinking that its prompt has `opened`, or may have."""
    if opened is None:
        opened = thinking.markers[0].open if seems_unfinished(text, thinking) else ""
    return opened + text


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
    if isinstance(completion, str):
        return completion
    # TRL's own tool loop may stop after a result.
    return "" if completion[-1].get("role") == "tool" else str(completion[-1].get("content") or "")
