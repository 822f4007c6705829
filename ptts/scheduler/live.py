"""A live engine as a source of traces."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from ptts.core.engine import Engine, Trainable
from ptts.core.errors import EngineLostError, PromptTooLongError, UsageError
from ptts.core.problem import Question
from ptts.core.recording import Recording
from ptts.core.sampling import Sampling
from ptts.core.tokens import Tokens
from ptts.runtime.playback import Playback
from ptts.runtime.problem_state import ProblemState
from ptts.runtime.source import Generation, Place, StartRequest, ToolMode
from ptts.runtime.tools.caller import Loop
from ptts.scheduler.admission import Scheduler
from ptts.scheduler.driver import MOST_FAILURES, Driver
from ptts.scheduler.generation import GREEDY, LiveGeneration, Prompt, named
from ptts.scheduler.mailbox import Mailbox
from ptts.scheduler.tool_formats import ToolFormats
from ptts.scheduler.tool_loop import ToolGeneration

# Unless the user sets `max_tokens`, so much of the context is left for the prompt, or a fifth.
_PROMPT_TOKENS = 2_048
_VERDICT_LOGPROBS = 20


def default_limit(recommended: int, context: int) -> int:
    """The most tokens in a trace, where the user has not said."""
    return min(recommended, context - min(_PROMPT_TOKENS, context // 5))


def check_speculation(min_p: float | None) -> None:
    if min_p:
        raise UsageError(f"speculation cannot honour min_p, which is {min_p}: set it to 0")


class LiveModel:
    """An engine with its thread and its scheduler."""

    working = nullcontext

    def __init__(self, load: Callable[[], Engine], loop: asyncio.AbstractEventLoop) -> None:
        mailbox = Mailbox(loop, lambda outputs: self.scheduler.receive(outputs))
        self.driver = Driver(load, mailbox.post)
        self.engine = self.driver.engine
        self.scheduler: Scheduler = Scheduler(self.driver, self.engine.capacity, loop.call_soon)
        self.schedulers = [self.scheduler]
        self.tool_formats = ToolFormats(self.engine.format)
        self.name, self.features = self.engine.name, self.engine.features
        recommended = self.engine.format.sampling
        limit = default_limit(recommended.max_tokens, self.engine.capacity.context_length)
        self.sampling = replace(recommended, max_tokens=limit)
        self.length_scale = min(
            self.engine.format.length_scale, self.engine.capacity.context_length
        )

    @property
    def lost(self) -> bool:
        return self.driver.lost

    async def open(self, problem: ProblemState, recording: Recording | None) -> "LiveSource":
        await self.scheduler.room()
        return self.join(problem)

    def join(self, problem: ProblemState) -> "LiveSource":
        """Take a problem at once, as when another model has admitted it."""
        if (wanted := problem.run.needs.logprobs or 0) > self.engine.capacity.max_logprobs:
            raise UsageError(
                f"{wanted} log-probabilities a token are needed, and the engine gives "
                f"{self.engine.capacity.max_logprobs}: raise the engine argument max_logprobs"
            )
        return LiveSource(self, problem)

    def check_alive(self) -> None:
        """A fault on a GPU lasts for the process, so every further problem would fail too."""
        driver = self.driver
        if driver.failures >= MOST_FAILURES and not driver.lost:
            driver.failures = 0  # a later call may try again
            raise EngineLostError(f"{driver.last_failure} ({MOST_FAILURES} times in a row)")

    async def change(self, action: Callable[[Trainable], None]) -> None:
        if not isinstance(engine := self.engine, Trainable):
            raise UsageError(f"the {self.name} engine has no weights that ptts could change")
        await asyncio.wrap_future(self.driver.call(lambda: action(engine)))

    def preemptions(self) -> int | None:
        return self.driver.call(self.engine.preemptions).result()

    def close(self) -> None:
        self.driver.close()


class LiveSource:
    playback: Playback | None = None

    def __init__(self, model: LiveModel, problem: ProblemState) -> None:
        self.model = model
        self.problem = problem
        self.features = model.features
        self.format, self._form = model.engine.format, problem.question.reply
        if self._form.switches:
            self.format = self.format.with_switches(dict(self._form.switches))
        if problem.tools and (self._form.switches or self._form.schema):
            raise UsageError("with tools, a reply takes no schema, and thinking only turns off")
        self.encode = self.format.encode
        self.capacity = model.engine.capacity
        self.scheduler = model.scheduler
        self._sampling = self._run_sampling()
        self.max_tokens = self._sampling.max_tokens
        self.length_scale = min(self.max_tokens, model.length_scale)
        self.probe_every = 1
        self.instruction = self.format.instruction(problem.grader)
        self.queue = self.scheduler.enter(problem.run, self.length_scale)

    @property
    def probe_tokens(self) -> int:
        return self.format.probe_prompt("").max_tokens

    def room(
        self, question: Question | None = None, *, think: bool = True, tools: ToolMode = "run"
    ) -> int:
        prompt = self._prompt(question, think, self._loop(question, think, tools))
        return self.capacity.context_length - len(prompt.ids)

    def plain(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # no tokenizer takes half a surrogate pair
        for id_ in set(self.encode(text)).intersection(getattr(self.format, "control_ids", ())):
            shown = self.format.decode([id_, *self.encode("?")])  # an end token shows unless last
            if tag := shown.removesuffix("?").strip():
                text = text.replace(tag, f"&#{ord(tag[0])};{tag[1:]}")
        return text

    def open(self, places: Sequence[Place], start: StartRequest) -> Sequence[Generation]:
        loop = self._loop(start.question, start.think, start.tools)
        prompt = self._prompt(start.question, start.think, loop)
        # Where the template has opened the thinking, a prefix from another trace repeats that.
        given = [start.prefix.removeprefix(prompt.opened), start.scored]
        sampling, needs = self.changed(self._sampling, start.sampling), self.problem.run.needs
        tokens = Tokens(self.format.decode, needs.logprobs, needs.alternatives)
        needed = 1 + sum(len(self.encode(text)) for text in given if text)
        if start.verdict:
            sampling = Sampling(temperature=0, max_tokens=needed)
            k = 0 if start.scored else min(_VERDICT_LOGPROBS, self.capacity.max_logprobs)
            tokens = Tokens(self.format.decode, k, alternatives=True)
        sampling = self._fit(prompt, needed, sampling)
        root: LiveGeneration
        if loop and not start.verdict:
            root = ToolGeneration(self, (), prompt, sampling, tokens, parent=prompt, loop=loop)
        else:
            root = LiveGeneration(self, (), prompt, sampling, tokens, parent=prompt)
        root.asked = named(self.problem.run.sampling) | named(start.sampling)
        if start.verdict:
            root.asked = GREEDY
        generations = [root.fork(place, 0, given, {}) for place in places]
        for index, generation in enumerate(generations):
            if start.seed is not None:
                generation.seed_place = (start.seed, index)
            generation.is_verdict = generation.is_aside = start.verdict
            generation.decoding, generation.probe_at = start.decoding, start.probe_at
            generation.scored = len(self.encode(start.scored)) if start.scored else 0
        return generations

    def changed(self, sampling: Sampling, values: Mapping[str, Any]) -> Sampling:
        """A base model keeps its own stop strings, or it would never end."""
        sampling = sampling.updated(**values)
        if values.get("stop") is None:
            return sampling
        return replace(sampling, stop=(*sampling.stop, *self.model.sampling.stop))

    def check(self, sampling: Sampling, *, continued: bool) -> None:
        """Refuse what the engine would get wrong. A trace is `continued` by a resume or a fork."""
        engine, kind = self.model.name, self.problem.run.logprobs_kind
        if continued and sampling.presence_penalty and not self.capacity.penalises_whole_reply:
            raise UsageError(
                f"on the {engine} engine a presence penalty would start afresh at each resume or "
                "fork: set presence_penalty to 0"
            )
        if self.capacity.speculates:
            check_speculation(sampling.min_p)
        if kind and kind not in self.capacity.logprobs and sampling.reshapes:
            given = self.capacity.logprobs[0]
            raise UsageError(
                f"this {engine} engine gives {given} log-probabilities only, "
                f"and with these sampling values they differ from the {kind} ones. Start it with "
                f'logprobs_mode={kind}_logprobs, or ask for logprobs="{given}".'
            )

    async def close(self) -> None:
        await self.scheduler.leave(self.queue)

    def _run_sampling(self) -> Sampling:
        run, sampling = self.problem.run, self.model.sampling
        restarts = run.continues and not self.capacity.penalises_whole_reply
        if restarts and sampling.presence_penalty and "presence_penalty" not in run.sampling:
            self.problem.note(
                "the model's presence penalty was left out, as resumes would reset it"
            )
            sampling = replace(sampling, presence_penalty=0.0)
        sampling = self.changed(sampling, run.sampling)
        self.check(sampling, continued=run.continues)
        return sampling

    def _loop(self, question: Question | None, think: bool, mode: ToolMode) -> Loop | None:
        if (tools := self.problem.tools) is None or mode == "none":
            return None
        format, delivery = self.model.tool_formats.of(tools.format, tools.specs, tools.options)
        return Loop(
            tools, format, delivery, question, think and self._form.think, runs=mode == "run"
        )

    def _prompt(self, question: Question | None, think: bool, loop: Loop | None) -> Prompt:
        if question is None and (ids := self.problem.question.prompt_ids):
            return Prompt(list(ids), self.format.thinking.opened_by(self.format.decode(ids)))
        if question is None:
            question = self.problem.question.instructed(self.instruction)
        if loop and loop.runs and (schedule := loop.tools.options.schedule):
            question = question.instructed(schedule.notice(1))
        format = loop.format if loop else self.format
        # What is asked without thinking is a judge's question, and no attempt at the answer.
        schema = self._form.schema if think else None
        return Prompt(*format.prompt(question, think=think and self._form.think), schema)

    def _fit(self, prompt: Prompt, needed: int, sampling: Sampling) -> Sampling:
        context = self.capacity.context_length
        room = context - len(prompt.ids)
        if room < needed:
            raise PromptTooLongError(
                f"the prompt has {len(prompt.ids) + needed - 1:,} tokens, which leaves no room "
                f"in the model's context of {context:,}"
            )
        if room < sampling.max_tokens:
            self.problem.note(f"max_tokens was lowered to fit the context of {context:,} tokens")
            return replace(sampling, max_tokens=room)
        return sampling
