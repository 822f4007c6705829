"""Ways of decoding that an ordinary request cannot express. Only some engines offer them.

The traces that are started with one instance, with no wait between, are decoded as a group. It
governs their first stretch: a resume or a fork decodes as usual.
"""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Together:
    """Each trace attends to what all of them have written so far. Feature: "shared-attention"."""


@dataclass(frozen=True, eq=False)
class Latent:
    """The last hidden state is fed back as input for some steps. Feature: "hidden-states"."""

    steps: int
    noise: float
    """The standard deviation of what is added to each state."""
    dropout: float
    """Applied after each feed-forward block, on the prompt and the latent steps."""
    slot: str
    """The token that stands for a latent step in the trace."""
    end: str
    """What is fed in between the last latent step and the answer."""


Decoding = Together | Latent
