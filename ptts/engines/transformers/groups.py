"""Groups of rows that decode in a way of their own, each on a cache of its own.

Each is a generator that makes one forward pass for each step that is asked of it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from ptts.core.decoding import Latent
from ptts.core.engine import Output
from ptts.core.errors import UsageError
from ptts.engines.transformers.cache import RowCache
from ptts.engines.transformers.network import PREFILL_CHUNK, Network
from ptts.engines.transformers.row import Row, draw

Steps = Iterator[list[Output]]

_FEED_FORWARD = ("mlp", "feed_forward")


def together(network: Network, rows: Sequence[Row], context_length: int) -> Steps:
    """All rows write into one sequence. Each has a block of positions of its own, and each token
    attends to every token of the same step or an earlier one."""
    start = rows[0].request.reply_from
    header = max(len(row.ids) for row in rows) - start
    block = header + max(row.request.max_tokens for row in rows)
    if min(len(row.ids) for row in rows) == start:
        raise UsageError("traces that decode together each need a prefix")
    if start + len(rows) * block > context_length:
        raise UsageError(f"{len(rows)} blocks of {block:,} tokens do not fit the model's context")
    cache, order = network.new_cache(), list(range(start))
    _prefill(network, cache, [rows[0].ids[:start]])
    for row in rows:
        row.cached, row.unbilled = start, len(row.ids) - start + start * (row is rows[0])
    # Headers end together, so that all rows take their first step at once.
    lags = {row: start + header - len(row.ids) for row in rows}
    while live := [row for row in rows if not row.done]:
        ids, positions, lasts, slot = [], [], [], len(order)
        for row in live:
            steps = [at + lags[row] for at in range(row.cached, len(row.ids))]
            ids += row.ids[row.cached :]
            positions += [step + rows.index(row) * block for step in steps]
            order += steps
            lasts.append(len(ids) - 1)
        logits = network.forward(cache, [ids], [slot], positions=positions, order=order)
        yield draw(live, logits[0, lasts])


def latent(
    network: Network,
    rows: Sequence[Row],
    spec: Latent,
    encode: Callable[[str], list[int]],
) -> Steps:
    """Latent steps, then the end marker, then the answer."""
    cache, prompt, length = network.new_cache(), rows[0].ids[:], len(rows[0].ids)
    generators = [torch.Generator().manual_seed(row.request.seed) for row in rows]
    readers = rows if spec.dropout else rows[:1]
    with _dropout(network, spec.dropout, generators):
        states = _prefill(network, cache, [prompt] * len(readers)).expand(len(rows), -1)
    for index, row in enumerate(rows):
        row.unbilled = length * (row in readers)
        if row not in readers:
            cache.write(index, cache.read(0, length))

    for _ in range(spec.steps):
        states = states + spec.noise * _random(torch.randn, states, generators)
        outputs = []
        for row, state in zip(rows, states, strict=True):
            if not row.done:
                outputs.append(row.advance(encode(spec.slot)[-1]))
                outputs[-1].states = [state.tolist()]
        yield outputs
        with _dropout(network, spec.dropout, generators):
            hidden = network.forward(cache, states[:, None], [length] * len(rows), logits=False)
        states, length = hidden[:, -1], length + 1

    for token in encode(spec.end):
        yield [row.advance(token) for row in rows if not row.done]
    while any(live := [not row.done for row in rows]):
        if not all(live):
            cache.keep(live)
            rows = [row for row in rows if not row.done]
        logits = network.forward(cache, [row.ids[length:] for row in rows], [length] * len(rows))
        length = len(rows[0].ids)
        yield draw(rows, logits[:, -1])


def _prefill(network: Network, cache: RowCache, prompts: Sequence[Sequence[int]]) -> Tensor:
    """The last hidden state of each of some equally long prompts."""
    for at in range(0, len(prompts[0]), PREFILL_CHUNK):
        chunks = [prompt[at : at + PREFILL_CHUNK] for prompt in prompts]
        hidden = network.forward(cache, chunks, [at] * len(prompts), logits=False)
    return hidden[:, -1]


@contextmanager
def _dropout(
    network: Network, rate: float, generators: Sequence[torch.Generator]
) -> Iterator[None]:
    def drop(_module: object, _inputs: object, output: Tensor) -> Tensor:
        return output * (_random(torch.rand, output, generators) >= rate) / (1 - rate)

    with ExitStack() as hooks:
        if rate:
            modules = network.model.named_modules()
            blocks = [module for name, module in modules if name.endswith(_FEED_FORWARD)]
            if not blocks:
                raise UsageError("dropout finds no feed-forward blocks in this model: use noise")
            for block in blocks:
                hooks.enter_context(block.register_forward_hook(drop))
        yield


def _random(
    kind: Callable[..., Tensor], like: Tensor, generators: Sequence[torch.Generator]
) -> Tensor:
    """A row from each generator, so that no row's randomness depends on its neighbours."""
    return torch.stack([kind(like.shape[1:], generator=each) for each in generators]).to(like)
