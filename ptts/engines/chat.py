"""How a model is spoken to: its template, its sampling values, and how to ask it for an answer."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from ptts.core.boxes import find_boxes
from ptts.core.engine import ProbePrompt
from ptts.core.errors import UsageError, describe
from ptts.core.families import Family, thinking_of
from ptts.core.grader import Grader
from ptts.core.problem import Question
from ptts.core.sampling import NEUTRAL, Sampling
from ptts.core.thinking import Markers
from ptts.core.tokens import Token
from ptts.core.tool_format import ToolFormat
from ptts.core.tools import ToolSpec
from ptts.engines.chat_templates import Message, Rendered, template_of
from ptts.engines.loading import ModelSpec, read_config
from ptts.engines.tool_formats import tool_format_of

BOX_INSTRUCTION = "Work through the problem step by step, then give the final answer in \\boxed{}."

# Below this many weights in its layers, asking for a box costs a model most of its accuracy.
_TINY_MODEL = 500_000_000
UNLESS_RECOMMENDED = {"temperature": 0.7}


class Lengths(NamedTuple):
    scale: int
    """About twice a usual trace."""
    limit: int
    """Beyond any ordinary reply. It is there to end one that goes round in circles."""

    @classmethod
    def thinking(cls, family: Family) -> "Lengths":
        return cls(2 * family.usual_length, 81_920)


_TINY, _PLAIN, SWITCHED_OFF = Lengths(256, 2_048), Lengths(2_048, 8_192), Lengths(4_096, 16_384)


class ChatFormat:
    """For thinking models, instruct models and, where there is no template, base models."""

    def __init__(self, model: str, spec: ModelSpec, tokenizer: Any = None, **hub_args: Any) -> None:
        from transformers import AutoTokenizer

        self.model = model
        self.config = read_config(model, **hub_args).get_text_config()
        if tokenizer is None or isinstance(tokenizer, str):
            tokenizer = AutoTokenizer.from_pretrained(tokenizer or model, **hub_args)
        self.tokenizer = tokenizer
        self._spec = spec
        self._template = template_of(
            model, tokenizer, spec.template_args.get("chat_template"), hub_args
        )

        generation = _generation_config(model, hub_args)
        ends = generation.get("eos_token_id", getattr(self.config, "eos_token_id", None))
        ends = [*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id]
        self.end_ids = frozenset(id_ for id_ in ends if id_ is not None)

        self.template_source = self._template.source
        self._family = family = spec.family_of(model, self.template_source)
        self.thinking = thinking_of(family, "written")
        recommended: dict[str, Any] = dict(UNLESS_RECOMMENDED)
        if family and self._thinks_after(self._render(self._messages(Question("?"))).text):
            # Should it leave the opening marker out, the closing one still counts.
            self.thinking = thinking_of(family, "unknown")
            lengths = Lengths.thinking(family)
            recommended |= family.sampling
        else:
            lengths = SWITCHED_OFF if family else _TINY if self._is_tiny() else _PLAIN
        self._for_maths = "" if lengths is _TINY else BOX_INSTRUCTION
        self.length_scale = lengths.scale
        usual = Sampling(max_tokens=lengths.limit, stop=self._template.stop).updated(**recommended)
        own = usual.updated(**{key: generation[key] for key in NEUTRAL if key in generation})
        # Some checkpoints ask for greedy decoding, which would make all samples one.
        self.sampling = usual if own.is_greedy else own

    def instruction(self, grader: Grader) -> str:
        given = self._spec.instruction
        return grader.instruction(self._for_maths) if given is None else given

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        if question.verbatim:
            text, ids = question.text, self.tokenizer.encode(question.text, verbose=False)
        else:
            text, ids = self._opened(self._messages(question), think)
        return ids, self.thinking.opened_by(text)

    def encode(self, text: str) -> list[int]:
        return self._template.encode(text)

    def decode(self, ids: Sequence[int]) -> str:
        if ids and ids[-1] in self.end_ids:
            ids = ids[:-1]
        return str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))

    def probe_prompt(self, text: str) -> ProbePrompt:
        unclosed = self.thinking.split(text).unclosed
        lead = unclosed.rest_of_closing(text) if unclosed else "\n\n"
        if unclosed or self._for_maths:
            return ProbePrompt("The final answer is \\boxed{", 32, _BoxClosed(), lead)
        return ProbePrompt("So the answer is", 16, _SentenceEnded(), lead)

    def tool_format(self, name: str | None, tools: Sequence[ToolSpec]) -> ToolFormat:
        return tool_format_of(self, name, tools)

    def with_template_args(self, **arguments: Any) -> "ChatFormat":
        other = copy(self)
        arguments = {**self._spec.template_args, **arguments}
        other._spec = replace(self._spec, template_args=arguments)  # noqa: SLF001
        return other

    def with_switches(self, switches: Mapping[str, Any]) -> "ChatFormat":
        other = self.with_template_args(**switches)
        if other.thought_after(other.prompt(Question("?"))[0]) is None:
            raise UsageError(f"this model does not think, whatever {' and '.join(switches)} says")
        if "reasoning_effort" in switches and "reasoning_effort" not in (
            self.template_source or ""
        ):
            raise UsageError('this model has no reasoning_effort but "none"')
        return other

    def thought_after(self, prompt: Sequence[int]) -> Markers | None:
        """The markers that the model has yet to write around its thinking, if it will think."""
        if self._family is None or not self._thinks_after(text := self.decode(prompt)):
            return None
        markers = self._family.markers
        return markers._replace(open="") if self.thinking.opened_by(text) else markers

    def continued(
        self, turns: Sequence[Message], system: str | None = None, *, think: bool = True
    ) -> tuple[str, str]:
        """The text of a dummy question and these turns, up to where the model speaks again, and
        the thinking that it opens."""
        earlier = () if system is None else ({"role": "system", "content": system},)
        text, _ = self._opened([*self._messages(Question("?", earlier)), *turns], think)
        return text, self.thinking.opened_by(text)

    @cached_property
    def end_tokens(self) -> Sequence[str]:
        return list(filter(None, (self.tokenizer.decode([id_]) for id_ in sorted(self.end_ids))))

    @cached_property
    def control_ids(self) -> frozenset[int]:
        """Those that a tool's output must not hold: special tokens, and tags that are one token."""
        return frozenset(self._template.control_ids() | self.end_ids)

    def _messages(self, question: Question) -> list[Message]:
        return messages_of(question, self._spec.system_prompt)

    def _opened(self, messages: list[Message], think: bool) -> Rendered:
        """A chat, with the thinking of the next turn opened or shut where the family needs it."""
        prompt = self._render(messages)
        if not ((family := self._family) and self._thinks_after(prompt.text)):
            return prompt
        if not think:
            with suppress(UsageError):  # not every member of a family has its switch
                prompt = self._render(messages, **family.switch_off)
            if not self._thinks_after(prompt.text):
                return prompt
        opening = "" if self.thinking.opened_by(prompt.text) else family.markers.open
        if think:
            added = opening + "\n" if opening and family.needs_opening else ""
        else:
            added = opening + family.markers.closing
        return Rendered(prompt.text + added, prompt.ids + self.encode(added)) if added else prompt

    def _render(self, messages: list[Message], **template_args: Any) -> Rendered:
        try:
            return self._template.render(messages, {**self._spec.template_args, **template_args})
        except Exception as error:
            raise UsageError(f"the chat template refused the prompt: {describe(error)}") from error

    def _thinks_after(self, prompt: str) -> bool:
        if self._family is None or prompt.rstrip().endswith(self._family.markers.close):
            return False
        return bool(self.thinking.opened_by(prompt) or re.search(self._family.thinks_if, prompt))

    def _is_tiny(self) -> bool:
        layers = getattr(self.config, "num_hidden_layers", None)
        width = getattr(self.config, "hidden_size", None)
        return bool(layers and width and 12 * layers * width**2 < _TINY_MODEL)


def messages_of(question: Question, system_prompt: str | None) -> list[dict[str, str]]:
    """A chat's own system message wins over `system_prompt`, and a briefing extends either."""
    messages = [*map(dict, question.earlier), {"role": "user", "content": question.text}]
    if messages[0]["role"] == "system":
        system_prompt = messages.pop(0)["content"]
    if question.briefing:
        system_prompt = "\n\n".join(filter(None, [system_prompt, question.briefing]))
    system = [] if system_prompt is None else [{"role": "system", "content": system_prompt}]
    return system + messages


class _BoxClosed:
    def __init__(self) -> None:
        self._text = "\\boxed{"

    def __call__(self, token: Token) -> bool:
        self._text += token.text
        return "}" in token.text and find_boxes(self._text)[0].content is not None


class _SentenceEnded:
    """A full stop straight after a digit may be a decimal point, so it waits for one more token."""

    _END = re.compile(r"\w.*(\n|\D[.!?]|\d[.!?]\D)", re.DOTALL)

    def __init__(self) -> None:
        self._text = ""

    def __call__(self, token: Token) -> bool:
        self._text += token.text
        return self._END.search(self._text) is not None


def _generation_config(model: str, hub_args: dict[str, Any]) -> dict[str, Any]:
    """Only the values that the model's makers wrote down."""
    from transformers import GenerationConfig

    try:
        config = GenerationConfig.from_pretrained(model, **hub_args)
    except OSError:
        return {}
    return {key: value for key, value in config.to_diff_dict().items() if value is not None}
