"""Groups of rollouts as padded tensors."""

from collections.abc import Iterable, Sequence
from math import nan
from typing import TYPE_CHECKING, Literal

from ptts.solver.rollout import Group

if TYPE_CHECKING:
    from torch import Tensor


def to_tensors(groups: Iterable[Group], *, pad_id: int = 0) -> dict[str, "Tensor"]:
    """A row for each rollout, with prompts padded on the left and completions on the right."""
    import torch

    def padded(
        rows: Sequence[Sequence[float]],
        fill: float,
        side: Literal["left", "right"] = "right",
        dtype: torch.dtype = torch.long,
    ) -> "Tensor":
        width = max(map(len, rows), default=0)
        pads = ([fill] * (width - len(row)) for row in rows)
        filled = [[*p, *r] if side == "left" else [*r, *p] for r, p in zip(rows, pads, strict=True)]
        return torch.tensor(filled, dtype=dtype).view(len(rows), width)

    numbered = [(index, each) for index, group in enumerate(groups) for each in group.rollouts]
    rollouts = [rollout for _, rollout in numbered]
    prompts = [rollout.prompt_ids for rollout in rollouts]
    completions = [rollout.completion_ids for rollout in rollouts]
    return {
        "prompt_ids": padded(prompts, pad_id, "left"),
        "prompt_mask": padded([[1] * len(ids) for ids in prompts], 0, "left"),
        "completion_ids": padded(completions, pad_id),
        "completion_mask": padded([[1] * len(ids) for ids in completions], 0),
        "loss_mask": padded([rollout.mask for rollout in rollouts], 0),
        "logprobs": padded([rollout.logprobs for rollout in rollouts], 0, dtype=torch.float32),
        "rewards": torch.tensor([nan if r.reward is None else r.reward for r in rollouts]),
        "advantages": torch.tensor([rollout.advantage for rollout in rollouts]),
        "group": torch.tensor([index for index, _ in numbered], dtype=torch.long),
    }
