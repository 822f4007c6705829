"""From the messages of a chat to a prompt, in the three ways that tokenizers offer."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ptts.core.families import FAMILIES

Message = dict[str, Any]

_LABELS = {"user": "Question: ", "assistant": "Answer: "}
_TAG = re.compile(r"<.+>|\[.+\]")
_MISTRAL = FAMILIES["mistral"].markers


class Rendered(NamedTuple):
    text: str
    ids: list[int]


class BaseTemplate:
    """For a base model, which has none of its own."""

    source = ""
    """What a family is recognised by."""
    stop: tuple[str, ...] = ("\n" + _LABELS["user"].strip(),)

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def render(self, messages: list[Message], arguments: Mapping[str, Any]) -> Rendered:
        turns = [_LABELS.get(turn["role"], "") + turn["content"] for turn in messages]
        text = "\n".join([*turns, _LABELS["assistant"].strip()])
        return Rendered(text, self._tokenizer.encode(text, verbose=False))

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def control_ids(self) -> set[int]:
        added = self._tokenizer.added_tokens_decoder.items()
        ids = {id_ for id_, token in added if token.special or _TAG.fullmatch(token.content)}
        # Any rare character becomes this one, unless it is the end token under another name.
        return ids - {self._tokenizer.unk_token_id}


class JinjaTemplate(BaseTemplate):
    stop = ()

    def __init__(self, tokenizer: Any, source: str) -> None:
        super().__init__(tokenizer)
        self.source = source

    def render(self, messages: list[Message], arguments: Mapping[str, Any]) -> Rendered:
        arguments = {"add_generation_prompt": True, **arguments, "tokenize": False}
        text = str(self._tokenizer.apply_chat_template(messages, **arguments))
        # A template writes its own special tokens, so adding them would double the first.
        return Rendered(text, self.encode(text))


class MistralTemplate(BaseTemplate):
    """`mistral_common` writes a chat as ids, and never reads a control token from text."""

    stop = ()

    def __init__(self, tokenizer: Any, system_prompt: str) -> None:
        super().__init__(tokenizer)
        special = set(tokenizer.all_special_tokens)
        self._ids = {token: tokenizer.convert_tokens_to_ids(token) for token in special}
        self._marker = re.compile(r"(\[/?[A-Z_]+\]|</?s>)")
        self._can_think = _MISTRAL.open in special
        self.source = " ".join(sorted(filter(self._marker.fullmatch, special)))
        # Magistral thinks only under the system prompt that comes with it.
        self._system_prompt = system_prompt if _MISTRAL.open in system_prompt else ""

    def render(self, messages: list[Message], arguments: Mapping[str, Any]) -> Rendered:
        if self._system_prompt and self._can_think:
            own = [turn["content"] for turn in messages[:1] if turn["role"] == "system"]
            if not any(_MISTRAL.open in text for text in own):
                system = {"role": "system", "content": "\n\n".join([self._system_prompt, *own])}
                messages = [system, *messages[len(own) :]]
        chat = [self._with_thoughts(turn) for turn in messages]
        ids = self._tokenizer.apply_chat_template(chat, **arguments, return_dict=False)
        return Rendered(self._tokenizer.decode(ids), list(ids))

    def encode(self, text: str) -> list[int]:
        ids: list[int] = []
        for part in filter(None, self._marker.split(text)):
            ids += [self._ids[part]] if part in self._ids else super().encode(part)
        return ids

    def control_ids(self) -> set[int]:
        return set(self._ids.values())

    def _with_thoughts(self, turn: Message) -> Message:
        """The example of thinking in a system message, as the chunk that gets control tokens."""
        before, opened, rest = turn["content"].partition(_MISTRAL.open)
        thought, closed, after = rest.partition(_MISTRAL.close)
        if turn["role"] != "system" or not (opened and closed and self._can_think):
            return turn
        chunks = [
            {"type": "text", "text": before},
            {"type": "thinking", "thinking": thought, "closed": True},
            {"type": "text", "text": after},
        ]
        return turn | {"content": chunks}


def template_of(
    model: str, tokenizer: Any, given: str | None, hub_args: Mapping[str, Any]
) -> BaseTemplate:
    """`given` is a user's own Jinja template."""
    if type(tokenizer).__name__ == "MistralCommonBackend":
        return MistralTemplate(tokenizer, _shipped_system_prompt(model, hub_args))
    source = given or tokenizer.chat_template
    return JinjaTemplate(tokenizer, str(source)) if source else BaseTemplate(tokenizer)


def _shipped_system_prompt(model: str, hub_args: Mapping[str, Any]) -> str:
    from transformers.utils import cached_file

    try:
        path = cached_file(model, "SYSTEM_PROMPT.txt", **hub_args)
    except OSError:
        return ""
    return Path(path).read_text(encoding="utf-8")
