"""The families of thinking models. Prompts, probes, grading, rewards and `serve` read this table.

Markers agree with the models' chat templates and with vLLM's parsers. docs/models.md says where
the lengths and the sampling values are from.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ptts.core.errors import UsageError, unknown
from ptts.core.thinking import Markers, Thinking

THINK = Markers.on_own_lines("<think>", "</think>")
_FINAL = "<|channel|>final<|message|>"
_HARMONY = Markers("<|channel|>analysis<|message|>", _FINAL, f"<|end|><|start|>assistant{_FINAL}")


@dataclass(frozen=True, kw_only=True)
class Family:
    markers: Markers = THINK
    switch_off: Mapping[str, Any] = field(default_factory=lambda: {"enable_thinking": False})
    """Arguments of the chat template. Where they do not stop it, an empty thought does."""
    thinks_if: str = ""
    """A pattern that a prompt must hold for the model to open its thinking by itself."""
    needs_opening: bool = False
    """Whether it may think without writing the marker, so that a prompt has to."""
    usual_length: int = 16_384
    """Of a trace that thinks about a competition problem, in tokens."""
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """While it thinks. A checkpoint's own `generation_config.json` goes first."""
    in_template: tuple[str, ...] = ()
    """Patterns that its chat templates hold, all of them."""
    in_name: str = ""
    """A pattern for the model's name, where there is no template to read."""


_UNLESS_TOLD = r"(?s)\A(?!.*(/no_?think|detailed thinking off))"

# The first that fits is taken, so the one whose template others have borrowed comes last.
FAMILIES = {
    "gpt-oss": Family(
        markers=_HARMONY,
        switch_off={"reasoning_effort": "low"},
        usual_length=10_240,
        sampling={"temperature": 1.0, "top_p": 1.0},
        in_template=(r"<\|channel\|>analysis",),
        in_name="gpt-oss",
    ),
    "gemma-4": Family(
        markers=Markers("<|channel>thought", "<channel|>", "\n<channel|>"),
        thinks_if=r"<\|think\|>",
        sampling={"temperature": 1.0, "top_p": 0.95, "top_k": 64},
        in_template=(r"<\|channel>",),
        in_name="gemma-?4(?!b)",
    ),
    "mistral": Family(
        markers=Markers("[THINK]", "[/THINK]", "[/THINK]"),
        switch_off={"reasoning_effort": "none"},
        thinks_if=r'\[THINK\]|"reasoning_effort": "(?!none)',
        sampling={"temperature": 0.7, "top_p": 0.95},
        in_template=(r"\[THINK\]",),
        in_name=r"magistral|ministral.*reasoning|mistral-medium-3\.[5-9]",
    ),
    "deepseek-r1": Family(
        switch_off={"enable_thinking": False, "thinking": False},
        needs_opening=True,
        usual_length=14_336,
        sampling={"temperature": 0.6, "top_p": 0.95},
        in_template=("<\uff5cAssistant\uff5c>", "think>"),
        in_name="deepseek-(r1|reasoner)",
    ),
    "smollm3": Family(
        sampling={"temperature": 0.6, "top_p": 0.95},
        in_template=("SmolLM", "/no_think"),
        in_name="smollm3",
    ),
    "phi-4-reasoning": Family(
        switch_off={},
        usual_length=11_264,
        sampling={"temperature": 0.8, "top_p": 0.95},
        in_template=("Phi, an AI math expert|(?s:You are Phi.*<think>)",),
        in_name="phi-?4.*reasoning",
    ),
    "nemotron": Family(
        thinks_if=_UNLESS_TOLD,
        usual_length=10_240,
        sampling={"temperature": 0.6, "top_p": 0.95},
        in_template=("truncate_history_thinking|detailed thinking|<SPECIAL_1", "think"),
        in_name="nemotron(?!.*instruct)",
    ),
    "glm": Family(
        sampling={"temperature": 1.0, "top_p": 0.95},
        in_template=(r"\[gMASK\]", "think>"),
        in_name=r"glm-?(4\.[5-9]|[5-9]|z1)",
    ),
    "qwen3.5": Family(
        sampling={"temperature": 1.0, "top_p": 0.95, "top_k": 20, "presence_penalty": 1.5},
        in_template=(r"<\|vision_start\|>", "<function=", "enable_thinking"),
        in_name=r"qwen-?3\.[5-9]",
    ),
    "qwen3": Family(
        thinks_if=_UNLESS_TOLD,
        sampling={"temperature": 0.6, "top_p": 0.95, "top_k": 20},
        in_template=("<tool_response>", r"enable_thinking|<\|im_start\|>assistant\\n<think>"),
        in_name="qwen-?3(?!.*(instruct|coder))|qwq",
    ),
}

# These are read wherever a text begins with them, though their models have no row.
_OTHERS = (
    _HARMONY._replace(open="<|channel|>commentary"),
    Markers("\u25c1think\u25b7", "\u25c1/think\u25b7", "\u25c1/think\u25b7"),
    Markers.on_own_lines("<thought>", "</thought>"),
    Markers.on_own_lines("<thinking>", "</thinking>"),
    Markers("<seed:think>", "</seed:think>", "</seed:think>"),
)
_KNOWN = tuple(dict.fromkeys([THINK, *(each.markers for each in FAMILIES.values()), *_OTHERS]))

NO_FAMILY = "none"


def named_family(name: str | None, markers: Sequence[str] | None = None) -> Family | None:
    """The family that a user has named, with the markers that they gave."""
    if name is not None and name != NO_FAMILY and name not in FAMILIES:
        raise unknown("family", str(name), [*FAMILIES, NO_FAMILY])
    family = FAMILIES.get(name or "")
    if markers is None:
        return family
    pair = isinstance(markers, list | tuple) and all(isinstance(each, str) for each in markers)
    if not pair or len(markers) != 2 or not all(map(str.strip, markers)):
        raise UsageError(
            f"thinking markers are two texts, one that opens and one that closes, not {markers!r}"
        )
    return replace(family or Family(), markers=Markers.on_own_lines(*map(str.strip, markers)))


def recognised_family(model: str, template: str | None) -> Family | None:
    """By its chat template, which a fine-tuned model keeps, and without one by its name."""
    name = model.rstrip("/").rpartition("/")[2].lower()
    if template is None:
        return next((each for each in FAMILIES.values() if re.search(each.in_name, name)), None)
    for family in FAMILIES.values():
        if all(re.search(pattern, template) for pattern in family.in_template):
            return family
    # The template of an instruct model may name the markers only to strip them from past turns.
    mentioned = (each for each in _KNOWN if each.open in template or each.close in template)
    markers = None if re.search("instruct(?![a-z])", name) else next(mentioned, None)
    return Family(markers=markers) if markers else None


def thinking_of(
    family: Family | None = None, opener: Literal["written", "unknown", "hidden"] = "unknown"
) -> Thinking:
    """Any model may have been taught to think, so all known markers count beside a family's."""
    own = [family.markers] if family else []
    return Thinking(tuple(dict.fromkeys([*own, *_KNOWN])), opener)


ANY_THINKING = thinking_of()
"""For a text of unknown origin."""
