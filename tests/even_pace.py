"""What a run would decode if its engines kept an even pace, and its tools took their latency.

A script answers at once, so how far a discarded branch has come when it is cancelled is a race
between threads. Here no clock passes a branch, and tokens are counted as the clocks saw them.
"""

from collections import Counter
from contextlib import contextmanager
from math import inf
from unittest.mock import patch

from ptts.runtime.session import Session


class _Pace:
    def __init__(self, branch):
        self._branch = branch

    def frontier(self):
        return self._branch.frontier() if self._branch.due() is None else inf


@contextmanager
def even_pace():
    """Gives the tokens that were decoded, by role. The main model's is None."""
    decoded, add_branch, close = Counter(), Session.add_branch, Session.close

    def add_and_follow(session, branch, parent):
        for clock in parent.lineage:
            clock.running.add(_Pace(branch))
            clock.follow([branch.clock])
        return add_branch(session, branch, parent)

    def count_and_close(session):
        for trace, state in session.states.items():
            decoded[state.role] += sum(trace.mask)
        return close(session)

    with patch.multiple(Session, add_branch=add_and_follow, close=count_and_close):
        yield decoded
