from dataclasses import dataclass

from ptts.strategies.vote import Vote


@dataclass(frozen=True)
class BestOfN(Vote):
    """Finish all n traces and take the one that the verifier scores highest."""

    default_aggregator = "best-score"
