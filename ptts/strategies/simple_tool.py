"""SimpleTool, or RealtimeTool (arXiv 2603.00030), for models that were trained on its tags."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse

from ptts.core.errors import UsageError
from ptts.core.needs import Needs
from ptts.core.options import option
from ptts.core.problem import Question
from ptts.core.tool_format import typed_value
from ptts.core.tools import ToolCall, ToolSpec
from ptts.runtime.choice import Choice
from ptts.runtime.context import Context
from ptts.runtime.plugins import Strategy
from ptts.runtime.prompting import earlier_turns, fill
from ptts.runtime.tools.prompts import schema_of

NULL = "<|null|>"
ARGUMENT_HEADS = tuple(f"arg{number}" for number in range(1, 7))
_HEADS = ("content", "function", *ARGUMENT_HEADS)
_STOPS = (NULL, *(f"</{head}>" for head in _HEADS))
TAGS = (*(f"<{head}>" for head in _HEADS), *_STOPS)

_BRIEFING = (
    "Answer with one tool call, of which you write a single part. After <function> comes the "
    "tool's name, after <arg1> the value of its first parameter, and so on, and after <content> "
    f"a few words to the user. Write the bare value and close its tag, or write {NULL} for a part "
    "that is not needed. The tools:\n{tools}"
)
_HISTORY = 6


@dataclass(frozen=True)
class SimpleTool(Strategy):
    """Decode the name and each argument of one tool call side by side, and run the call."""

    head_tokens: int = option(32, "the most in a name or a value", at_least=1)
    content: bool = option(False, "also decode a few words to the user")
    prompt: str = option("", "the whole prompt, with {tools}, {query} and perhaps {history}")

    traces_answer = False  # each writes one part of a call
    needs = Needs(("text", "prompts", "forks"), tools=True)
    calls_tools_itself = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prompt and "{query}" not in self.prompt:
            raise UsageError("the prompt has no {query}")

    def check_tools(self, tools: Iterable[ToolSpec], is_token: Callable[[str], bool]) -> None:
        if missing := next(filterfalse(is_token, TAGS), None):
            raise UsageError(
                f"simple-tool needs a model that was trained on its tags, and this one has no "
                f"token for {missing}"
            )
        for spec in tools:
            if (count := len(_parameters(spec))) > len(ARGUMENT_HEADS):
                raise UsageError(
                    f"simple-tool has heads for {len(ARGUMENT_HEADS)} arguments, "
                    f"and {spec.name} has {count} parameters"
                )

    async def solve(self, ctx: Context) -> Choice:
        self.check_tools(ctx.tools.values(), ctx.is_token)  # as part of another strategy
        widest = max(len(_parameters(spec)) for spec in ctx.tools.values())
        names = ["function", *ARGUMENT_HEADS[:widest], *(["content"] if self.content else [])]
        prompt = self._prompt(ctx)
        start = partial(ctx.start, prompt=prompt, tools="none", think=False, temperature=0)
        most = 1 + self.head_tokens  # with its tag
        heads = await ctx.wait(
            start(prefix=f"<{name}>", max_tokens=most, stop=_STOPS)[0] for name in names
        )
        said = [head.text.partition(">")[2].strip() for head in heads]
        content = said.pop() if self.content else ""
        if not (call := call_of(said, ctx.tools)):
            return Choice(None, content, stop_reason="no-call")
        used = 1 + (len(_parameters(ctx.tools[call.name])) if call.name in ctx.tools else 0)
        if any(head.truncated for head in heads[:used]):
            return Choice(None, content, stop_reason="length")
        [result], _ = await ctx.run_calls([call])
        written = json.dumps({"name": call.name, "arguments": call.arguments}, ensure_ascii=False)
        text = "\n".join(filter(None, [content, written, result.text]))
        if not result.ok:
            return Choice(None, text, stop_reason="call-failed")
        return Choice((await ctx.grader()).canonical(written), text, 1.0, "called")

    def _prompt(self, ctx: Context) -> Question:
        question = ctx.question
        tools = "\n".join(
            json.dumps({"type": "function", "function": schema_of(spec)}, ensure_ascii=False)
            for spec in ctx.tools.values()
        )
        if not self.prompt:
            briefing = "\n\n".join(filter(None, [question.briefing, fill(_BRIEFING, tools=tools)]))
            return replace(question, briefing=briefing)
        turns = [text for role, text in earlier_turns(question) if role != "system"]
        slots = {"tools": tools, "query": question.text, "history": ", ".join(turns[-_HISTORY:])}
        plain = {name: ctx.plain(text) for name, text in slots.items()}
        return Question(fill(self.prompt, **plain), verbatim=True)


def call_of(said: Sequence[str], tools: Mapping[str, ToolSpec]) -> ToolCall | None:
    """Head i is parameter i of the chosen tool. A head that said null has an empty text."""
    name, *values = said
    if not name:
        return None
    parameters = _parameters(tools[name]) if name in tools else {}
    heads = zip(parameters.items(), values, strict=False)
    return ToolCall(name, {key: typed_value(text, schema) for (key, schema), text in heads if text})


def _parameters(spec: ToolSpec) -> Mapping[str, Mapping[str, object]]:
    return dict(spec.parameters.get("properties", {}))
