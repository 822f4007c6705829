"""What one `Context` has of its own: a clock, a place in the problem's tree, and a model."""

from collections.abc import Callable, Iterator
from itertools import count
from random import Random
from typing import NamedTuple

from ptts.core.problem import Question
from ptts.core.sampling import derive_seed
from ptts.core.tools import ToolCall
from ptts.runtime.clock import Clock
from ptts.runtime.plugins import Plugins, Scorer
from ptts.runtime.session import Session
from ptts.runtime.source import Place, TraceSource
from ptts.runtime.waits import Waits


class Scope(NamedTuple):
    """Where a context's traces go. The views that `role` gives differ in `source` and `role`."""

    place: Place
    clock: Clock
    waits: Waits
    places: Iterator[Place]
    random: Random
    scorer: Scorer
    source: TraceSource
    role: str | None = None
    question: Question | None = None
    """For a guesser: the prompt of its trace, where that is not the problem."""
    guess: Callable[[ToolCall, int], None] | None = None

    @classmethod
    def at(cls, place: Place, clock: Clock, session: Session, plugins: Plugins) -> "Scope":
        random = Random(derive_seed(session.problem.seed, place, "strategy"))
        first = session.problem.earlier_samples
        places = ((*place, index) for index in count(0 if place else first))
        scorer = Scorer(plugins.verifier, session.scores)
        waits = Waits(clock, session.states)
        return cls(place, clock, waits, places, random, scorer, session.source)

    def below(self, session: Session, plugins: Plugins) -> "Scope":
        """That of a new branch."""
        clock = Clock(self.clock.now, self.clock, self.clock.playback)
        new = Scope.at(next(self.places), clock, session, plugins)
        return new._replace(
            source=self.source, role=self.role, question=self.question, guess=self.guess
        )
