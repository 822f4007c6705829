"""How a model is spoken to: its template, its sampling values, and how to ask it for an answer."""

import re
from collections.abc import Sequence
from typing import Any

from ptts.core.engine import Cue
from ptts.core.errors import UsageError, describe
from ptts.core.plugins import Grader
from ptts.core.problem import Question
from ptts.core.sampling import NEUTRAL, Sampling
from ptts.core.tokens import Token
from ptts.engines.loading import ModelSpec, read_config

BOX_INSTRUCTION = "Work through the problem step by step, then give the final answer in \\boxed{}."

# Below this many weights in its layers, asking for a box costs a model most of its accuracy.
_TINY_MODEL = 500_000_000
_MAX_TOKENS = {"thinking": 32_768, "tiny": 256, "other": 2_048}
_UNLESS_RECOMMENDED = {"temperature": 0.7}
_BASE_LABELS = {"user": "Question: ", "assistant": "Answer: "}
_OPEN_THOUGHT = re.compile(r"<think>\s*\Z")


class ChatFormat:
    """For thinking models, instruct models and, where there is no template, base models."""

    def __init__(self, model: str, spec: ModelSpec, tokenizer: Any = None, **hub_args: Any) -> None:
        from transformers import AutoTokenizer

        self.model = model
        self.config = read_config(model, **hub_args).get_text_config()
        if tokenizer is None or isinstance(tokenizer, str):
            tokenizer = AutoTokenizer.from_pretrained(tokenizer or model, **hub_args)
        self.tokenizer = tokenizer
        self._system_prompt = spec.system_prompt
        self._template_args = dict(spec.template_args)
        self._template = self._template_args.get("chat_template") or tokenizer.chat_template

        generation = _generation_config(model, hub_args)
        ends = generation.get("eos_token_id", getattr(self.config, "eos_token_id", None))
        ends = [*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id]
        self.end_ids = frozenset(id_ for id_ in ends if id_ is not None)

        switched_off = _closes_thought(self._render(Question("?")))
        self._thinks = "think>" in str(self._template) and not switched_off
        kind = "thinking" if self._thinks else "tiny" if self._is_tiny() else "other"
        self._for_maths = "" if kind == "tiny" else BOX_INSTRUCTION
        self._given_instruction = spec.instruction
        self.sampling = Sampling(max_tokens=_MAX_TOKENS[kind]).updated(
            **_UNLESS_RECOMMENDED | {k: generation[k] for k in NEUTRAL if k in generation},
            stop=None if self._template else "\n" + _BASE_LABELS["user"].strip(),
        )

    def instruction(self, grader: Grader) -> str:
        given = self._given_instruction
        return grader.instruction(self._for_maths) if given is None else given

    def prompt(self, question: Question, *, think: bool = True) -> tuple[list[int], str]:
        if question.verbatim:
            return self.tokenizer.encode(question.text, verbose=False), ""
        if think or not self._thinks:
            text = self._render(question)
        elif not _closes_thought(text := self._render(question, enable_thinking=False)):
            text = _OPEN_THOUGHT.sub("", text) + "<think>\n\n</think>\n\n"
        # A template writes its own special tokens, so adding them would double the first.
        ids = self.tokenizer.encode(text, add_special_tokens=not self._template, verbose=False)
        opened = _OPEN_THOUGHT.search(text)
        return ids, opened[0] if opened else ""

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def decode(self, ids: Sequence[int]) -> str:
        if ids and ids[-1] in self.end_ids:
            ids = ids[:-1]
        return str(self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False))

    def cue(self, text: str) -> Cue:
        thinking = text.rfind("<think>") > text.rfind("</think>")
        lead = "\n</think>\n\n" if thinking else "\n\n"
        if thinking or self._for_maths:
            return Cue(lead + "The final answer is \\boxed{", 32, _BoxClosed())
        return Cue(lead + "So the answer is", 16, _SentenceEnded())

    def _render(self, question: Question, **template_args: Any) -> str:
        messages = messages_of(question, self._system_prompt)
        if not self._template:
            turns = [_BASE_LABELS.get(m["role"], "") + m["content"] for m in messages]
            return "\n".join([*turns, _BASE_LABELS["assistant"].strip()])
        try:
            arguments = {"add_generation_prompt": True, **self._template_args, **template_args}
            return str(self.tokenizer.apply_chat_template(messages, **arguments, tokenize=False))
        except Exception as error:
            raise UsageError(f"the chat template refused the prompt: {describe(error)}") from error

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
        self._depth = 1

    def __call__(self, token: Token) -> bool:
        text = token.text
        self._depth += text.count("{") - text.count("}")
        return self._depth <= 0


class _SentenceEnded:
    """A full stop straight after a digit may be a decimal point, so it waits for one more token."""

    _END = re.compile(r"\w.*(\n|\D[.!?]|\d[.!?]\D)", re.DOTALL)

    def __init__(self) -> None:
        self._text = ""

    def __call__(self, token: Token) -> bool:
        self._text += token.text
        return self._END.search(self._text) is not None


def _closes_thought(prompt: str) -> bool:
    return prompt.rstrip().endswith("</think>")


def _generation_config(model: str, hub_args: dict[str, Any]) -> dict[str, Any]:
    """Only the values that the model's makers wrote down."""
    from transformers import GenerationConfig

    try:
        config = GenerationConfig.from_pretrained(model, **hub_args)
    except OSError:
        return {}
    return {key: value for key, value in config.to_diff_dict().items() if value is not None}
