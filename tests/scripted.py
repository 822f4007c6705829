"""An engine that says what a test tells it to, so that a strategy's decisions can be checked."""

import re
import threading
import time
from dataclasses import dataclass
from random import Random

import ptts
from ptts.core.engine import Capacity, Output, ProbePrompt
from ptts.core.families import ANY_THINKING
from ptts.core.sampling import Sampling
from ptts.core.tokens import Statistics
from ptts.engines import TOKEN_LEVEL
from ptts.engines.tool_formats import tool_format_of

END, REPLY = 0, 1
PROBE_PROMPT = " probe:\\boxed{"


def says(answer, length=5, word="step"):
    """A trace of exactly `length` tokens, its end token included, that gives `answer`."""
    return f" {word}" * (length - 2) + (" unsure" if answer is None else f" \\boxed{{{answer}}}")


class Words:
    """A format whose tokens are words with the space before them, and line breaks."""

    sampling = Sampling(max_tokens=1000)
    length_scale = 1000
    thinking = ANY_THINKING

    def __init__(self):
        self._pieces = ["", ""]
        self._ids = {}
        self._lock = threading.Lock()

    def instruction(self, grader):
        return ""

    def prompt(self, question, think=True):
        turns = [turn["content"] + "\n" for turn in question.earlier]
        turns += [question.briefing + "\n"] if question.briefing else []
        return [*self.encode("".join(turns) + question.text), REPLY], ""

    def encode(self, text):
        pieces = re.findall(r"\n| *[^ \n]+| +", text) if isinstance(text, str) else text
        with self._lock:
            for piece in pieces:
                if piece not in self._ids:
                    self._ids[piece] = len(self._pieces)
                    self._pieces.append(piece)
            return [self._ids[piece] for piece in pieces]

    def decode(self, ids):
        return "".join(self._pieces[id_] for id_ in ids)

    def probe_prompt(self, text):
        return ProbePrompt(PROBE_PROMPT, 4, lambda token: "}" in token.text)

    def tool_format(self, name, tools):
        return tool_format_of(self, name, tools)


@dataclass
class Ask:
    """A request, in a test's terms."""

    position: int
    place: tuple
    question: str
    so_far: str
    length: int
    is_probe: bool
    request: object

    @property
    def index(self):
        return self.place[0]


class ScriptedEngine:
    """`script` is a list of whole traces by sample index, or a function from an `Ask` to what
    follows. A trace is text, or a list of tokens. `probe` maps an `Ask` to an answer, and `top`
    maps a token's text to the log-probabilities of the likeliest texts, its own among them.

    With `jitter`, each step advances each request by 0 to 3 tokens, in a shuffled order.
    """

    name = "scripted"
    features = TOKEN_LEVEL

    def __init__(self, script, *, probe=None, top=None, jitter=None, pause=0.0, **capacity):
        self.format = Words()
        limits = {"context_length": 100_000, "kv_tokens": 10**9, "max_requests": 4096}
        self.capacity = Capacity(**limits | capacity)
        self.asks = []
        self.live = {}
        self.generated = 0
        self.batches = []
        self.changes = []
        self._script, self._probe, self._top, self._pause = script, probe, top, pause
        self._random = None if jitter is None else Random(jitter)

    @property
    def traces(self):
        return [ask for ask in self.asks if not ask.is_probe]

    def add(self, request):
        split = request.prompt.index(REPLY)
        question, so_far = map(self.format.decode, (request.prompt[:split], request.prompt[split:]))
        is_probe = so_far.endswith(PROBE_PROMPT)
        length = len(request.prompt) - split - 1 - is_probe
        position, *place = request.origin
        so_far = so_far.removesuffix(PROBE_PROMPT)
        ask = Ask(position, tuple(place), question, so_far, length, is_probe, request)
        self.asks.append(ask)
        if is_probe:
            answer = self._probe(ask)
            tokens = self.format.encode([f"{'' if answer is None else answer}}}", " more"])
        elif callable(self._script):
            tokens = self.format.encode(self._script(ask))
        else:
            tokens = self.format.encode(self._script[ask.index])[length:]
        self.live[request.id] = [ask, [*tokens, END][: request.max_tokens], 0]

    def abort(self, ids):
        for id_ in ids:
            del self.live[id_]

    def step(self):
        time.sleep(self._pause)
        self.batches.append([ask for ask, *_ in self.live.values()])
        outputs = [self._advance(id_) for id_ in list(self.live)]
        if self._random:
            self._random.shuffle(outputs)
        return [output for output in outputs if output.tokens]

    def preemptions(self):
        return 0

    def load_weights(self, weights):
        self.changes.append((weights, len(self.live)))

    def sleep(self, discard_weights):
        self.changes.append(("sleep", len(self.live)))

    def wake(self):
        self.changes.append(("wake", len(self.live)))

    def close(self):
        pass

    def _advance(self, id_):
        ask, tokens, at = state = self.live[id_]
        new = tokens[at : at + (self._random.randint(0, 3) if self._random else 1)]
        state[2] += len(new)
        self.generated += len(new)
        output = Output(id_, new, prefilled=0 if at else len(ask.request.prompt))
        if ask.request.scored and not at and new:
            given = ask.request.prompt[-ask.request.scored :]
            output.scores = self._statistics(given, 0).logprobs
        if ask.request.logprobs is not None:
            output.statistics = self._statistics(new, ask.request.logprobs)
        if state[2] == len(tokens):
            output.finish = "end" if tokens[-1] == END else "limit"
            del self.live[id_]
        return output

    def _statistics(self, tokens, k):
        statistics = Statistics()
        for token in tokens:
            text = self.format.decode([token])
            top = self._top(text) if self._top else {text: -1.0}
            best = sorted(top.items(), key=lambda item: -item[1]) + [(" filler", -20.0)] * k
            ids = self.format.encode([text for text, _ in best[:k]])
            statistics.join(Statistics.of(top[text], [logprob for _, logprob in best[:k]], ids))
        return statistics


def solve(engine, strategy, problem="Q", *, length_scale=None, roles=None, **arguments):
    """One problem's result, which must not be an error."""
    with ptts.Solver(engine=engine, length_scale=length_scale, roles=roles) as solver:
        [result] = solver.solve([problem], strategy, **arguments)
    assert result.error is None, result.error
    assert not engine.live
    return result


def as_strategy(body, needs=None):
    """A strategy from `async def body(ctx)`, which need not return a choice."""

    class Body(ptts.Strategy):
        async def solve(self, ctx):
            choice = await body(ctx)
            return choice if isinstance(choice, ptts.Choice) else ptts.Choice(None, "")

    Body.needs = needs or ptts.Needs()
    return Body()


def run(engine, body, needs=None, **arguments):
    """The result of `async def body(ctx)`; a failed assertion in it fails the test."""
    return solve(engine, as_strategy(body, needs), **arguments)
