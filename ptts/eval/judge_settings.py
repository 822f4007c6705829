"""How a pair judge is trained. It is light to import, as the command's flags are made of it."""

from dataclasses import dataclass

from ptts.core.options import Configurable, option


@dataclass(frozen=True)
class Training(Configurable):
    base: str = option("cross-encoder/ms-marco-MiniLM-L6-v2", "the encoder to start from")
    depth: int = option(500, "prefix length, at a length scale of 32,768", at_least=1)
    max_length: int | None = option(None, "tokens read of a pair; by default all", at_least=8)
    held_out: float = option(0.2, "the share of problems kept for testing", above=0, below=1)
    max_pairs: int = option(20_000, "the most pairs to train on, and to test on", at_least=2)
    oversample: int = option(2, "how often each differing pair is shown", at_least=1)
    alpha: float = option(0.5, "the focal loss's weight on agreeing pairs", above=0, below=1)
    gamma: float = option(2.0, "the focal loss's exponent", at_least=0)
    epochs: int = option(1, "passes over the pairs", at_least=1)
    batch_size: int = option(16, "pairs in a step", at_least=1)
    learning_rate: float = option(5e-5, "at its peak", above=0)
    device: str | None = option(None, "by default the best there is")
    seed: int = option(0, "for the split, the order and the new weights")
