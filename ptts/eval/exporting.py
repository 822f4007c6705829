"""Training data from a recording: chats to fine-tune on, or problems of a wanted difficulty."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ptts.core.errors import UndecidedError, UsageError, describe
from ptts.core.problem import Problem
from ptts.core.recording import Sample
from ptts.core.thinking import Thinking
from ptts.files.problems import ProblemSet
from ptts.files.recordings import recording_line
from ptts.graders import AllGraders

Line = Mapping[str, Any]


@dataclass
class Export:
    graders: AllGraders
    thinking: Thinking
    as_chats: bool
    only_correct: bool = False
    keep: int | None = None
    pass_rate: tuple[float, float] | None = None
    """Both ends are included."""
    lines: int = field(default=0, init=False)
    _problems: int = field(default=0, init=False)
    _left_out: Counter[str] = field(default_factory=Counter, init=False)

    async def run(self, problems: ProblemSet, write: Callable[[Line], object]) -> None:
        for problem in problems:
            self._check(problem)
        if self._grades:
            await self.graders.check(problems)
        for problem in problems:
            lines = await self._lines(problem)
            for line in lines:
                write(line)
            self.lines += len(lines)
            self._problems += bool(lines)

    def summary(self) -> str:
        chats = f"{self.lines:,} chats of " if self.as_chats else ""
        left_out = "; ".join(f"{count:,} {what}" for what, count in self._left_out.items() if count)
        return f"Exported: {chats}{self._problems:,} problems. Left out: {left_out or 'nothing'}."

    @property
    def _grades(self) -> bool:
        return self.only_correct or self.pass_rate is not None or not self.as_chats

    def _check(self, problem: Problem) -> None:
        if not (samples := _samples(problem)):
            raise UsageError(f'{problem.where}: this is no recording, as it has no "samples"')
        if self.as_chats and any(sample.text is None for sample in samples):
            raise UsageError(f'{problem.where}: a chat needs the "text" of each sample')

    async def _lines(self, problem: Problem) -> list[Line]:
        samples, rate = _samples(problem), None
        if self._grades and self.graders.can_grade(problem):
            right = await self._verdicts(problem)
            rate = sum(right) / len(right)
        elif self.only_correct or self.pass_rate:
            self._left_out["problems without a reference"] += 1
            return []
        if self.pass_rate and not self.pass_rate[0] <= (rate or 0) <= self.pass_rate[1]:
            self._left_out["problems of another pass rate"] += 1
            return []
        if not self.as_chats:
            own = recording_line(replace(problem, recording=None, kept_fields=None))
            del own["format"]
            others = {k: v for k, v in (problem.kept_fields or {}).items() if k not in own}
            return [own | others | {"pass_rate": rate}]
        if self.only_correct:
            self._left_out["samples that are not right"] += right.count(False)
            samples = [sample for sample, is_right in zip(samples, right, strict=True) if is_right]
        # A model that learns from a reply that breaks off learns to break off.
        whole = [sample for sample in samples if self._is_whole(sample)]
        self._left_out["samples that are cut off or empty"] += len(samples) - len(whole)
        self._left_out["samples beyond --keep"] += len(whole) - len(whole[: self.keep])
        return [
            {"id": problem.id, "messages": list(self._chat(problem, sample))}
            for sample in whole[: self.keep]
        ]

    async def _verdicts(self, problem: Problem) -> list[bool]:
        grader = self.graders(problem.question).with_fields(problem.row)

        async def is_right(answer: str | None) -> bool:
            try:
                return answer is not None and await grader.correct(answer, problem)
            except UndecidedError:
                return False

        try:
            answers = [grader.answer_of(sample, self.thinking) for sample in _samples(problem)]
            distinct = list(dict.fromkeys(answers))
            right = dict(zip(distinct, await asyncio.gather(*map(is_right, distinct)), strict=True))
        except Exception as error:  # A user's grader must not pass its fault off as "wrong".
            raise UsageError(f"{problem.where}: the grader failed: {describe(error)}") from error
        return [right[answer] for answer in answers]

    def _is_whole(self, sample: Sample) -> bool:
        return not sample.truncated and bool(self.thinking.split(sample.own_text).reply.strip())

    def _chat(self, problem: Problem, sample: Sample) -> Iterator[Line]:
        yield from map(dict, problem.question.earlier)
        yield {"role": "user", "content": problem.question.text}
        text, opened, start = sample.text or "", "", 0
        # Output that stands within a turn, as that of a cell does, stays where it was.
        for exchange in (each for each in sample.exchanges if each.new_turn):
            yield self._reply(opened + text[start : exchange.characters[0]])
            for call in exchange.calls:
                yield {"role": "tool", "name": call.name, "content": call.output}
            opened, start = exchange.stands_for, exchange.characters[1]
        yield self._reply(opened + text[start:])

    def _reply(self, text: str) -> Line:
        """With its thinking in the form that the model's chat template takes."""
        thought, reply, _ = self.thinking.split(text)
        markers = next((each for each in self.thinking.markers if each.close in text), None)
        if not (thought and markers):
            return {"role": "assistant", "content": text}
        if markers.open.startswith("<|"):  # Such a template writes the channels itself.
            apart = {"thinking": thought, "reasoning_content": thought}
            return {"role": "assistant", "content": reply.strip(), **apart}
        opener = "" if text.lstrip().startswith(markers.open) else f"{markers.open}\n"
        return {"role": "assistant", "content": opener + text.lstrip()}


def _samples(problem: Problem) -> Sequence[Sample]:
    return problem.recording.samples if problem.recording else ()
