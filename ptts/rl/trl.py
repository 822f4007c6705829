"""The `rollout_func` of TRL's `GRPOTrainer`."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count, groupby
from typing import Any
from weakref import WeakSet

from ptts.core.errors import PttsError, UsageError
from ptts.core.options import whole_number
from ptts.core.problem import Problem
from ptts.core.sampling import NEUTRAL, derive_seed
from ptts.rl import trl_trainer
from ptts.rl.reports import report
from ptts.rl.rewards import problem_of
from ptts.solver.api import Solver
from ptts.solver.rollout import Group, Rollout

_THE_TRAINERS = {
    "n": "num_generations",
    "seed": "seed",
    "reward": "reward_funcs",
    "group_reward": "reward_funcs",
    "advantage": "scale_rewards",
}
_THE_SOLVERS = ("tools", "tool_format")
# They choose among samples, which would flatter an evaluation.
_ONLY_IN_TRAINING = ("oversample", "strategy", "options", "aggregator", "verifier")


def trl_rollout_func(
    solver: Solver | None = None, *, refill: int = 0, **settings: Any
) -> Callable[[Sequence[Any], Any], dict[str, list[Any]]]:
    """A hook that samples with `solver.rollouts(**settings)`, at the trainer's sampling values.

    A group that gets equal rewards from the trainer's functions is sampled anew, up to `refill`
    times. Evaluation is plain sampling. A solver of your own is given the trainer's weights
    whenever they have changed. Without one, the trainer's colocated vLLM is used, with any
    `tools` and `tool_format` that are given here.
    """
    for name in settings.keys() & _THE_TRAINERS:
        raise UsageError(f"{name} is the trainer's to decide: set its {_THE_TRAINERS[name]}")
    if solver and not settings.keys().isdisjoint(_THE_SOLVERS):
        raise UsageError("give the tools and their format to your Solver")
    return _Hook(solver, whole_number("refill", refill, 0), settings)


class _Hook:
    def __init__(self, solver: Solver | None, refill: int, settings: dict[str, Any]) -> None:
        self._solver, self._borrows = solver, solver is None
        self._tools = {name: settings.pop(name) for name in _THE_SOLVERS if name in settings}
        self._refill, self._settings = refill, settings
        self._synced_at: int | None = None
        self._calls = count()
        self._trainers = WeakSet[Any]()

    def __call__(self, prompts: Sequence[Any], trainer: Any) -> dict[str, list[Any]]:
        solver = self._ready(trainer)
        refill = self._refill if trainer.model.training else 0
        examples = trl_trainer.batch_examples() if refill else ()
        first = trainer.accelerator.process_index * len(prompts)
        open_rows: Sequence[int] = range(trainer.accelerator.num_processes * len(prompts))
        by_place: dict[int, Rollout] = {}
        attempts: list[list[Group]] = []
        while open_rows:
            own = {at: prompts[at - first] for at in open_rows if 0 <= at - first < len(prompts)}
            attempts.append([])
            for places, group in self._sampled(solver, trainer, own):
                attempts[-1].append(group)
                filled = _rows(group, len(places), trainer.processing_class.pad_token_id)
                by_place.update(zip(places, filled, strict=True))
            rows = [by_place[at] for at in sorted(by_place)]
            if len(attempts) > refill:
                break
            open_rows = trl_trainer.without_signal(trainer, examples, rows, open_rows)
        if getattr(trainer, "tools", None) and any(row.calls for row in rows):
            raise UsageError("a trainer with tools of its own drops env_mask: give it none")
        _log(trainer, attempts)
        return {
            "prompt_ids": [row.prompt_ids.tolist() for row in rows],
            "completion_ids": [row.completion_ids.tolist() for row in rows],
            "logprobs": [row.logprobs.tolist() for row in rows],
            "env_mask": [row.mask.tolist() for row in rows],
            **trl_trainer.columns_of(rows),
        }

    def _sampled(
        self, solver: Solver, trainer: Any, prompts: dict[int, Any]
    ) -> Iterable[tuple[list[int], Group]]:
        """Each group with its rows. TRL has repeated each prompt, and a group may span ranks."""
        args, is_training = trainer.args, trainer.model.training
        size = trainer.num_generations if is_training else trainer.num_generations_eval
        asked = [list(run) for _, run in groupby(prompts, lambda at: (at // size, prompts[at]))]
        settings: dict[str, Any] = {name: getattr(args, name, None) for name in NEUTRAL}
        settings |= {"max_tokens": args.max_completion_length, **self._settings}
        if not is_training:
            settings = {k: v for k, v in settings.items() if k not in _ONLY_IN_TRAINING}
        rank, step = trainer.accelerator.process_index, trainer.state.global_step
        for n in dict.fromkeys(map(len, asked)):
            runs = [places for places in asked if len(places) == n]
            problems = [_problem(prompts[places[0]]) for places in runs]
            seed = derive_seed(args.seed, rank, step, next(self._calls))
            yield from zip(runs, solver.rollouts(problems, n=n, seed=seed, **settings), strict=True)

    def _ready(self, trainer: Any) -> Solver:
        solver = self._solver = self._solver or _on_trainers_vllm(trainer, self._tools)
        wanted = getattr(trainer.args, "chat_template_kwargs", None)
        if wanted and wanted != solver.template_args:
            raise UsageError(f"to prompt as the trainer does, give Solver template_args={wanted}")
        is_new = trainer not in self._trainers
        if is_new or self._synced_at != trainer.state.global_step:
            self._sync(solver, trainer)
        if is_new:
            self._trainers.add(trainer)
            trl_trainer.leave_out_pruned_rows(trainer)
            if not self._borrows:
                trl_trainer.call_on_new_weights(trainer, lambda: self._sync(solver, trainer))
        return solver

    def _sync(self, solver: Solver, trainer: Any) -> None:
        if self._borrows:
            solver.update_weights(None)  # TRL has loaded them itself
        elif trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled:
            raise UsageError(
                "weights may be sharded here: pass no Solver, and let TRL sync its vLLM"
            )
        else:
            solver.update_weights(trainer.accelerator.unwrap_model(trainer.model))
        self._synced_at = trainer.state.global_step


def _problem(prompt: Any) -> Problem:
    """As in TRL, no column adds to the prompt, and only messages get the chat template."""
    problem = problem_of(prompt, {})
    return replace(problem, question=replace(problem.question, verbatim=isinstance(prompt, str)))


def _rows(group: Group, n: int, pad_id: int) -> list[Rollout]:
    """Exactly n, none of them empty. What is missing is filled in as pruned. Of the leaves of a
    tree, the finished ones come first."""
    if group.error:
        raise PttsError(f"a rollout failed: {group.error}")
    if not group.rollouts:
        raise UsageError("the strategy started no trace on the policy")
    blank = Rollout(
        prompt_ids=group.rollouts[0].prompt_ids,
        completion_ids=array("i", [pad_id]),
        logprobs=array("f", [0]),
        mask=array("b", [0]),
        weights_versions=array("i", [0]),
        text="",
        ending="pruned",
    )
    rows = [rollout for rollout in group.rollouts if rollout.completion_ids]
    if len(rows) > n:
        return sorted(rows, key=lambda rollout: rollout.ending == "pruned")[:n]
    return rows + [blank] * (n - len(rows))


def _on_trainers_vllm(trainer: Any, tools: dict[str, Any]) -> Solver:
    if (llm := getattr(getattr(trainer, "vllm_generation", None), "llm", None)) is None:
        raise UsageError('pass a Solver, or set use_vllm=True and vllm_mode="colocate"')
    if trainer.args.vllm_enable_sleep_mode:
        raise UsageError("TRL wakes its vLLM only for its own sampling: turn its sleep mode off")
    return Solver(llm, instruction="", template_args=trainer.args.chat_template_kwargs, **tools)


def _log(trainer: Any, attempts: Sequence[Sequence[Group]]) -> None:
    """Beside TRL's own metrics, if it still keeps them where it did."""
    metrics = getattr(trainer, "_metrics", {}).get("train" if trainer.model.training else "eval")
    if metrics is not None:
        figures = report([group for groups in attempts for group in groups])
        metrics["ptts/refills"].append(sum(map(len, attempts[1:])))
        if calls := sum(group.usage.tool_calls for groups in attempts for group in groups):
            metrics["ptts/tool_calls"].append(calls)
        for name in ("generated_tokens", "tokens_saved", "length_bias"):
            metrics[f"ptts/{name}"].append(getattr(figures, name))
