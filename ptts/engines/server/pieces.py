"""Stand-ins for token ids, for a served model whose tokenizer we do not have."""

import json
import re
from array import array
from collections.abc import Mapping, Sequence
from threading import Lock
from typing import Any, NoReturn

from ptts.core.errors import UsageError
from ptts.core.families import Family, thinking_of
from ptts.core.grader import Grader
from ptts.core.problem import Question
from ptts.core.sampling import Sampling
from ptts.engines.chat import (
    BOX_INSTRUCTION,
    SWITCHED_OFF,
    Lengths,
    messages_of,
)
from ptts.engines.loading import ModelSpec
from ptts.engines.server.client import Json

END = 0


class PieceFormat:
    """Each piece that the server streams gets an id, and counts as a token. A prompt is carried
    as JSON, four bytes to an id, which is about as many ids as it has tokens."""

    def __init__(self, model: str, spec: ModelSpec) -> None:
        self.model = model
        family = spec.family_of(model, None)
        thinker = family if family and _thinks(family, spec) else None
        # The template may open the thinking out of our sight.
        self.thinking = thinking_of(family, "hidden" if thinker else "unknown")
        self.length_scale = (Lengths.thinking(thinker) if thinker else SWITCHED_OFF).scale
        self._switch_off = thinker.switch_off if thinker else {}
        # None of these values is sent: the server's own apply, but for those that a user sets.
        self.sampling = Sampling(max_tokens=131_072)
        self.template_args = spec.template_args
        self._spec = spec
        self._pieces = [""]
        self._ids = {"": END}
        self._lock = Lock()

    def instruction(self, grader: Grader) -> str:
        given = self._spec.instruction
        return grader.instruction(BOX_INSTRUCTION) if given is None else given

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        chat: Json = {"messages": messages_of(question, self._spec.system_prompt)}
        if arguments := {**self.template_args, **({} if think else self._switch_off)}:
            chat["chat_template_kwargs"] = arguments
        data = json.dumps(chat, ensure_ascii=False).encode(errors="replace")
        return array("I", data + b" " * (-len(data) % 4)).tolist(), ""

    def with_switches(self, switches: Mapping[str, Any]) -> NoReturn:
        """Without the template, nobody can tell whether the server would pass over them."""
        raise UsageError(
            f"this server was given no tokenizer, so it takes no {next(iter(switches))}"
        )

    def chat(self, prompt: Sequence[int]) -> Json:
        """The fields of a request for a prompt."""
        try:
            return dict(json.loads(array("I", prompt).tobytes()))
        except ValueError:
            _refuse()

    def encode(self, text: str, parts: int = 1) -> list[int]:
        """A piece that stands for several tokens is followed by empty ones."""
        return [self.id_of(text), *[END] * (parts - 1)] if text else []

    def decode(self, ids: Sequence[int]) -> str:
        known = self._pieces
        # A watch is led in by the last ids of the prompt, which are no pieces.
        return "".join(known[id_] for id_ in ids if id_ < len(known))

    def probe_prompt(self, text: str) -> NoReturn:
        _refuse()

    def tool_format(self, name: str | None, tools: Sequence[object]) -> NoReturn:
        _refuse()

    def id_of(self, piece: str) -> int:
        with self._lock:
            if piece not in self._ids:
                self._ids[piece] = len(self._pieces)
                self._pieces.append(piece)
            return self._ids[piece]


def _thinks(family: Family, spec: ModelSpec) -> bool:
    """As far as can be told without its template."""
    switches = family.switch_off.keys() & spec.template_args.keys()
    if switches:
        return any(spec.template_args[key] != family.switch_off[key] for key in switches)
    return re.search(family.thinks_if, spec.system_prompt or "") is not None


def _refuse() -> NoReturn:
    raise UsageError("this server cannot continue a reply: set the engine argument tokenizer")
