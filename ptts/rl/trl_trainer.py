"""What the hook needs of a `GRPOTrainer` that TRL does not hand to it. Written against TRL 1.20."""

# ruff: noqa: SLF001

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from inspect import currentframe
from math import isnan
from traceback import walk_stack
from typing import Any

from ptts.core.errors import UsageError
from ptts.solver.rollout import Rollout, differ

Example = Mapping[str, Any]
"""A row of the data set."""


def columns_of(rows: Sequence[Rollout]) -> dict[str, list[Any]]:
    """What the reward functions get from the hook, beside the data set's columns."""
    return {
        "ptts_ending": [row.ending for row in rows],
        "ptts_text": [row.text if row.last_turn is None else row.last_turn for row in rows],
        "ptts_calls": [len(row.calls) for row in rows],
    }


def leave_out_pruned_rows(trainer: Any) -> None:
    """A row leaves TRL's baseline only if every reward function gives it None, and those of the
    user know nothing of pruning."""
    calculate = trainer._calculate_rewards

    def without_pruned(inputs: Sequence[Example], *others: Any) -> Any:
        rewards = calculate(inputs, *others)
        pruned = rewards.new_tensor([each.get("ptts_ending") == "pruned" for each in inputs])
        rewards[trainer.accelerator.gather(pruned).bool()] = float("nan")
        return rewards

    trainer._calculate_rewards = without_pruned


def call_on_new_weights(trainer: Any, sync: Callable[[], None]) -> None:
    """Before the user's own callbacks, which may sample."""
    from transformers import TrainerCallback

    class PttsWeights(TrainerCallback):  # type: ignore[misc]
        def on_step_end(self, *_: Any, **__: Any) -> None:
            sync()

        # A checkpoint may have been loaded: to resume from, or as the best one.
        on_train_begin = on_train_end = on_step_end

    trainer.callback_handler.callbacks.insert(0, PttsWeights())


def batch_examples() -> Sequence[Example]:
    """Those whose prompts the hook was called with. They are read from its caller, as a search of
    the data set would fail on a streamed one, and on two rows with one prompt."""
    for frame, _ in walk_stack(currentframe()):
        if frame.f_code.co_name == "_generate_and_score_completions":
            examples: Sequence[Example] = frame.f_locals["inputs"]
            return examples
    raise UsageError("refill needs the batch's columns, so GRPOTrainer itself must call the hook")


def without_signal(
    trainer: Any, examples: Sequence[Example], rows: Sequence[Rollout], open_rows: Sequence[int]
) -> list[int]:
    """Of the open rows, those whose group gets equal rewards from the trainer's own functions.

    Rows are numbered over all ranks, as a group may span them. Each rank must make this call.
    """
    local, rank = len(rows), trainer.accelerator.process_index
    by_rank: list[list[int]] = [[] for _ in range(trainer.accelerator.num_processes)]
    for at in open_rows:
        by_rank[at // local].append(at)
    # TRL gathers the rewards, for which every rank needs equally many rows.
    width, own = max(map(len, by_rank)), [at % local for at in by_rank[rank]]
    own += [0] * (width - len(own))
    rewards = _rewards(trainer, [examples[at] for at in own], [rows[at] for at in own])
    groups: defaultdict[int, dict[int, list[float]]] = defaultdict(dict)
    for other, places in enumerate(by_rank):
        for at, values in zip(places, rewards[other * width :], strict=False):
            groups[at // trainer.num_generations][at] = values
    return [at for group in groups.values() if _is_flat(trainer, [*group.values()]) for at in group]


def _rewards(trainer: Any, examples: Sequence[Example], rows: Sequence[Rollout]) -> list[Any]:
    """For each row, what each function gives it. What they log is left to TRL's own call."""
    columns = columns_of(rows)
    inputs = [
        {**example, **{name: values[at] for name, values in columns.items()}}
        for at, example in enumerate(examples)
    ]
    prompts = [example["prompt"] for example in examples]
    completions = [_completion(trainer, *pair) for pair in zip(prompts, rows, strict=True)]
    logs = trainer._pending_extra_logs, trainer._pending_metrics
    trainer._pending_extra_logs, trainer._pending_metrics = defaultdict(list), defaultdict(list)
    try:
        ids = [row.completion_ids.tolist() for row in rows]
        return list(trainer._calculate_rewards(inputs, prompts, completions, ids).tolist())
    finally:
        trainer._pending_extra_logs, trainer._pending_metrics = logs


def _completion(trainer: Any, prompt: Any, row: Rollout) -> Any:
    """As TRL shows it to a reward function."""
    from trl.chat_template_utils import parse_response

    tokenizer, ids = trainer._tokenizer, row.completion_ids.tolist()
    if isinstance(prompt, str):
        return tokenizer.decode(ids, skip_special_tokens=True)
    if any(getattr(tokenizer, f"response_{form}", None) for form in ("template", "schema")):
        return [parse_response(tokenizer, ids, prefix=row.prompt_ids.tolist(), tools=trainer.tools)]
    return [{"role": "assistant", "content": tokenizer.decode(ids, skip_special_tokens=True)}]


def _is_flat(trainer: Any, group: Sequence[Sequence[float]]) -> bool:
    """False for a group with no reward at all, which another attempt would not mend."""
    weights = trainer.reward_weights.tolist()
    weighted = [
        [
            None if isnan(value) else weight * value
            for weight, value in zip(weights, row, strict=True)
        ]
        for row in group
        if not all(map(isnan, row))
    ]
    if trainer.multi_objective_aggregation == "sum_then_normalize":
        weighted = [[sum(filter(None, row))] for row in weighted]
    return bool(weighted) and not any(map(differ, zip(*weighted, strict=True)))
