"""A typed Python function as a tool. Its signature is the schema, its docstring the description."""

import inspect
import json
import re
from asyncio import AbstractEventLoop
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from time import monotonic
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import to_jsonable_python

from ptts.concurrency.functions import UserFunctions
from ptts.core.errors import UsageError, describe
from ptts.core.tools import State, Tool, ToolResult, ToolSpec
from ptts.files.secrets import origins_only


class FunctionTool(Tool):
    def __init__(self, function: Callable[..., Any], timeout: float) -> None:
        named = function.func if isinstance(function, partial) else function
        name = getattr(named, "__name__", type(named).__name__)
        if not re.fullmatch(r"[\w.-]+", name):
            raise UsageError(f"a tool needs a name, which {name} lacks: define it with def")
        try:
            self._parameters = _parameters(function)
            self._arguments = _model_of(self._parameters)
            schema = self._arguments.model_json_schema(schema_generator=_Untitled)
        except Exception as error:
            reason = describe(error).partition(". ")[0]
            raise UsageError(f"the function {name} cannot be a tool: {reason}") from error
        del schema["title"], schema["additionalProperties"]
        self.spec = ToolSpec(name, inspect.getdoc(named) or "", schema)
        self._function, self._timeout = function, timeout
        self._functions = UserFunctions(timeout)

    async def run(
        self, arguments: Mapping[str, Any], state: State, seed: int
    ) -> tuple[ToolResult, State]:
        try:
            call = self._bound(self._arguments.model_validate(arguments))
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return ToolResult(f"Error: wrong arguments. {'; '.join(faults)}", ok=False), state
        start = monotonic()
        try:
            [value] = await self._functions.call_all(call, [()])
            return ToolResult(value if isinstance(value, str) else _as_json(value)), state
        except Exception as error:
            late = isinstance(error, TimeoutError) and monotonic() - start >= self._timeout
            # The text stays in the trace, and an HTTP library's error has the whole URL.
            reason = (
                f"timed out after {self._timeout:g} s" if late else origins_only(describe(error))
            )
            return ToolResult(f"Error: {reason}", ok=False), state

    def on_loop(self, loop: AbstractEventLoop) -> Tool:
        other = copy(self)
        other._functions = UserFunctions(self._timeout, loop)  # noqa: SLF001
        return other

    def _bound(self, checked: BaseModel) -> Callable[[], Any]:
        positional, named = [], {}
        for parameter, (key, value) in zip(self._parameters, checked, strict=True):
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            elif key in checked.model_fields_set or isinstance(parameter.default, FieldInfo):
                named[parameter.name] = value
        return partial(self._function, *positional, **named)


class _Untitled(GenerateJsonSchema):
    """Titles only repeat the names, and every trace's prompt would hold them."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Those that the model gives. What a `partial` has bound is neither shown nor changed."""
    bound = function.keywords if isinstance(function, partial) else {}
    return [
        each
        for each in inspect.signature(function, eval_str=True).parameters.values()
        if each.name not in bound and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]


def _model_of(parameters: list[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for at, each in enumerate(parameters):
        if each.annotation is each.empty:
            raise UsageError(f"its parameter {each.name} has no type annotation")
        # Under an alias, as pydantic keeps names such as `schema` for itself.
        hint = Annotated[each.annotation, Field(alias=each.name)]  # type: ignore[name-defined]
        fields[f"field_{at}"] = hint, ... if each.default is each.empty else each.default
    config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    return create_model("Arguments", __config__=config, **fields)


def _as_json(value: Any) -> str:
    return json.dumps(to_jsonable_python(value, fallback=_plain), ensure_ascii=False)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
