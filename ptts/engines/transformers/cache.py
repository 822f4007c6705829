"""A KV cache whose rows have lengths of their own, and the attention that reads it.

transformers' caches keep all rows at one length, so nothing could join a running batch. Here
the model runs with its own cache off, and hands each layer's keys and values to `attend`.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from ptts.core.errors import ModelError

ATTENTION = "ptts_rows"
_GROWTH = 1.25


class RowCache:
    def __init__(self, layers: int) -> None:
        self._layers = layers
        self.data: Tensor | None = None
        """[row, layer, keys or values, head, position, channel]"""

    def reserve(self, rows: int, length: int, like: Tensor | None = None) -> Tensor:
        """The buffer, grown if need be. The first call takes its shape from some keys."""
        old = self.data
        if old is None:
            assert like is not None
            old = like.new_zeros(0, self._layers, 2, like.shape[1], 0, like.shape[3])
        had_rows, layers, _, heads, had_length, channels = old.shape
        if rows > had_rows or length > had_length:
            rows = had_rows if rows <= had_rows else int(rows * _GROWTH)
            length = had_length if length <= had_length else int(length * _GROWTH) + 32
            self.data = old.new_zeros(rows, layers, 2, heads, length, channels)
            self.data[:had_rows, ..., :had_length, :] = old
        assert self.data is not None
        return self.data

    def read(self, row: int, length: int) -> Tensor:
        assert self.data is not None
        return self.data[row, ..., :length, :]

    def write(self, row: int, entries: Tensor) -> None:
        length = entries.shape[-2]
        self.reserve(row + 1, length)[row, ..., :length, :] = entries

    def keep(self, rows: list[bool]) -> None:
        assert self.data is not None
        self.data = self.data[: len(rows)][torch.tensor(rows, dtype=torch.bool)]

    def shrink(self, rows: int, length: int) -> None:
        """Give memory back once the batch is far smaller than the buffer."""
        data = self.data
        if data is not None and 4 * max(rows, 8) * (length + 64) < len(data) * data.shape[-2]:
            self.data = data[:rows, ..., :length, :].clone()


@dataclass
class Pass:
    """One forward pass over neighbouring rows, each with the same number of new tokens."""

    cache: RowCache
    first_row: int
    slots: Tensor
    length: int
    order: Tensor | None = None
    """Each slot's step. A token sees those of its own step and before; by default, its slot's."""
    layers_run: int = 0
    masks: dict[int | None, Tensor] = field(default_factory=dict)

    def mask(self, window: int | None, groups: int) -> Tensor:
        if window not in self.masks:
            order = self.order
            if order is None:
                order = torch.arange(self.length, device=self.slots.device)
            distance = order[self.slots][:, None, :, None] - order
            visible = (distance >= 0) & (distance < (window or self.length))
            self.masks[window] = visible.repeat(1, 1, groups, 1)
        return self.masks[window]


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Any, **extra: Any
) -> tuple[Tensor, None]:
    forward: Pass | None = extra.get("ptts_pass")
    if forward is None or any(extra.get(name) is not None for name in ("softcap", "s_aux")):
        raise unsupported()
    rows, heads, new, channels = query.shape
    last_row = forward.first_row + rows
    data = forward.cache.reserve(last_row, forward.length, like=key)
    layer = data[forward.first_row : last_row, forward.layers_run, ..., : forward.length, :]
    forward.layers_run += 1
    keys, values = layer[:, 0], layer[:, 1]
    slots = forward.slots[:, None, :, None].expand_as(key)
    keys.scatter_(2, slots, key.to(keys.dtype))
    values.scatter_(2, slots, value.to(values.dtype))
    # Query heads that share a KV head are stacked as extra positions, so the cache is not copied.
    groups = heads // key.shape[1]
    output = torch.nn.functional.scaled_dot_product_attention(
        query.reshape(rows, -1, groups * new, channels),
        keys,
        values,
        attn_mask=forward.mask(extra.get("sliding_window"), groups),
        scale=extra.get("scaling"),
    )
    return output.reshape(rows, heads, new, channels).transpose(1, 2).contiguous(), None


def unsupported() -> ModelError:
    return ModelError(
        "the transformers engine runs models whose layers all use plain or sliding-window "
        "attention, and this is not one. Use the engine vllm."
    )


AttentionInterface.register(ATTENTION, attend)
