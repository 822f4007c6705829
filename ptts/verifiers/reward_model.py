"""A reward model as a helper: from a problem and a response to raw scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from ptts.core.errors import ModelError, UsageError, unknown
from ptts.engines.loading import ModelSpec, explained
from ptts.runtime.prompting import Turns
from ptts.scoring.reading import Reading, log_odds
from ptts.scoring.second_model import Loaded, Opened
from ptts.verifiers.reward_formats import FORMATS, Format, guess_format


class Attempt(NamedTuple):
    problem: str
    response: str
    last_step_only: bool = False
    earlier: Turns = ()
    truncate: bool = False
    """Whether a response that is too long loses its beginning."""


@dataclass(frozen=True)
class RewardModel:
    """Gives the log-odds of each step or, in the format "outcome", the one raw reward."""

    spec: ModelSpec
    format: str
    label: str | None = None

    def load(self) -> Loaded[Attempt]:
        opened = Opened(self.spec)
        format_ = self._format(opened)
        good = self._column(opened) if format_.head == "sequence" else format_.good
        room = opened.room(format_.head)
        encode = partial(_encode, partial(format_.write, opened.tokenizer), room)
        with explained(f"{opened.name} cannot read its input"):
            # A tokenizer that does not fit fails before any work.
            encode(Attempt("What is 1 + 1?", "2"))
        independent = opened.config.problem_type in ("regression", "multi_label_classification")
        score = (lambda row: row[good]) if independent else partial(log_odds, column=good)
        return Loaded(encode, room, opened.reader(format_.head), score)

    def _format(self, opened: Opened) -> Format:
        name = (
            guess_format(opened.name, opened.architecture) if self.format == "auto" else self.format
        )
        if name is None:
            raise UsageError(
                f"cannot tell which kind of PRM {opened.name} is (a {opened.architecture}): set "
                "verifier.format to qwen, skywork, rlhflow or math-shepherd, or use orm"
            )
        format_ = FORMATS[name]
        remote = getattr(opened.config, "auto_map", {})
        fits = opened.architecture.endswith(format_.architecture)
        # Models with code of their own name their classes freely. Their weights are checked later.
        if not (fits or name == "skywork" or f"AutoModel{format_.architecture}" in remote):
            raise ModelError(
                f"{opened.name} has the wrong head: it is a {opened.architecture}, "
                f"and the {name} format needs a ...{format_.architecture}"
            )
        return format_

    def _column(self, opened: Opened) -> int:
        labels = [name for _, name in sorted(opened.config.id2label.items())]
        if self.label is None and len(labels) > 1:
            raise ModelError(
                f"{opened.name} gives {len(labels)} numbers, not one reward: "
                f"set verifier.label to one of {', '.join(labels)}"
            )
        if self.label is not None and self.label not in labels:
            raise unknown("label", self.label, labels)
        return 0 if self.label is None else labels.index(self.label)


def _encode(write: Callable[[Turns, str], Reading], room: int, attempt: Attempt) -> Reading:
    chat, response = (*attempt.earlier, ("user", attempt.problem)), attempt.response
    reading = write(chat, response)
    while attempt.truncate and len(reading.ids) > room and len(response) > 1:
        response = response[-max(int(0.98 * len(response) * room / len(reading.ids)), 1) :]
        reading = write(chat, response)
    return replace(reading, positions=reading.positions[-1:]) if attempt.last_step_only else reading
