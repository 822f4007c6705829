"""Programming problems, in our own form and as HumanEval, MBPP and APPS publish them.

Only the fields named here are read, so a reference solution never reaches the question.
"""

import ast
import builtins
import doctest
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ptts.core.problem import CodeTask, CodeTest
from ptts.files.row import Row, shown


class CodeProblem(NamedTuple):
    text: str
    task: CodeTask
    hidden_tests: tuple[CodeTest, ...]


def read_code(row: Row, text: str) -> CodeProblem | None:
    if row.get("public_tests") is not None or row.get("hidden_tests") is not None:
        return _own_form(row, text)
    if row.get("test_list") is not None:
        return _mbpp(row, text)
    if row.get("input_output") is not None or ("input_output" in row and "starter_code" in row):
        return _apps(row, text)
    if row.get("entry_point") is not None:
        return _humaneval(row, text)
    return None


def code_fields(task: CodeTask, hidden_tests: Sequence[CodeTest]) -> dict[str, Any]:
    """Our own form, which can hold any of the others."""
    named = {"entry_point": task.entry_point, "starter": task.starter, "setup": task.setup}
    return {name: value for name, value in named.items() if value} | {
        "public_tests": list(map(_written, task.public_tests)),
        "hidden_tests": list(map(_written, hidden_tests)),
    }


def _written(test: CodeTest) -> Any:
    return test.code if test.stdout is None else {"input": test.stdin or "", "output": test.stdout}


def _own_form(row: Row, text: str) -> CodeProblem:
    public, hidden = _tests(row, "public_tests"), _tests(row, "hidden_tests")
    name = _entry_point(row, row.get("entry_point"))
    return CodeProblem(text, CodeTask(name, row.text("starter"), row.text("setup"), public), hidden)


def _humaneval(row: Row, text: str) -> CodeProblem:
    name = _entry_point(row, row.get("entry_point"))
    test = row.text("test")
    if re.search(r"^def check\(", test, re.MULTILINE) and not re.search(r"^check\(", test, re.M):
        test += f"\n\ncheck({name})\n"
    starter = text if re.search(rf"^def {name}\(", text, re.MULTILINE) else ""
    task = CodeTask(name, starter, public_tests=tuple(_examples(starter, name)))
    return CodeProblem(text, task, (CodeTest(test),) if test.strip() else ())


def _mbpp(row: Row, text: str) -> CodeProblem:
    tests = _tests(row, "test_list")
    if not tests or not tests[0].code:
        raise row.error('"test_list" must be a list of assert statements')
    setup = "\n".join([*map(str, row.items("test_imports")), row.text("test_setup_code")])
    setup = setup.replace("\r\n", "\n").strip()
    example = "\n".join(filter(None, [setup, tests[0].code]))
    task = CodeTask(_function_tested(tests[0].code), setup=setup, public_tests=tests[:1])
    return CodeProblem(f"{text.rstrip()}\nYour code should pass this test:\n{example}", task, tests)


def _apps(row: Row, text: str) -> CodeProblem:
    given = row.structure("input_output") or {"inputs": [], "outputs": []}
    given = given if isinstance(given, Mapping) else {}
    inputs, outputs = given.get("inputs"), given.get("outputs")
    if not (isinstance(inputs, list) and isinstance(outputs, list) and len(inputs) == len(outputs)):
        raise row.error('"input_output" must hold two lists of one length, "inputs" and "outputs"')
    name, starter = _entry_point(row, given.get("fn_name")), row.text("starter_code")
    cases = zip(inputs, outputs, strict=True)
    if name is None:
        tests = [CodeTest(stdin=_stream(stdin), stdout=_stream(stdout)) for stdin, stdout in cases]
    else:
        function = f"Solution().{name}" if "class Solution" in starter else name
        tests = [_call(function, arguments, expected) for arguments, expected in cases]
    if starter.strip():
        text = f"{text.rstrip()}\n\nStart from this code:\n{starter.strip()}"
    return CodeProblem(text, CodeTask(name), tuple(tests))


def _call(function: str, arguments: Any, expected: Any) -> CodeTest:
    """APPS keeps values as JSON, which has no tuples, and wraps some results in a list."""
    wrapped = isinstance(expected, list) and len(expected) == 1
    accepted = json.dumps([expected, expected[0]] if wrapped else [expected], default=str)
    result = f"{function}(*json.loads({json.dumps(arguments, default=str)!r}))"
    check = f"assert json.loads(json.dumps({result})) in json.loads({accepted!r})"
    return CodeTest(f"import json\n{check}")


def _tests(row: Row, name: str) -> tuple[CodeTest, ...]:
    def test(given: Any) -> CodeTest:
        if isinstance(given, str) and given.strip():
            return CodeTest(given)
        if isinstance(given, Mapping) and given.get("output") is not None:
            return CodeTest(
                stdin=_stream(given.get("input") or ""), stdout=_stream(given["output"])
            )
        raise row.error(
            f'each of "{name}" must be Python code or an object with "input" and "output", '
            f"not {shown(given)}"
        )

    return tuple(map(test, row.items(name)))


def _stream(value: Any) -> str:
    return "".join(f"{line}\n" for line in value) if isinstance(value, list) else str(value)


def _entry_point(row: Row, name: Any) -> str | None:
    if name is None or (isinstance(name, str) and name.strip().isidentifier()):
        return name and name.strip()
    raise row.error(f"the entry point must be the name of a function, not {shown(name)}")


def _function_tested(test: str) -> str | None:
    """`f` in `assert set(f(x)) == y`. A solution may also take the name of a built-in."""
    called = re.findall(r"(?<![\w.])(?!assert\b|not\b)([^\W\d]\w*)\s*\(", test)
    own = [name for name in called if not hasattr(builtins, name)]
    return next(iter(own or called), None)


def _examples(starter: str, name: str | None) -> Iterator[CodeTest]:
    """The docstring's examples that call the function and expect a plain value."""
    for node in (">>>" in starter and _parsed(starter, "exec")) or ():
        if isinstance(node, ast.FunctionDef) and node.name == name:
            try:
                examples = doctest.DocTestParser().get_examples(ast.get_docstring(node) or "")
            except ValueError:
                return
            for example in examples:
                call, expected = _parsed(example.source, "eval"), _parsed(example.want, "eval")
                if _is_plain_call(call, node.name) and _is_exact(expected):
                    yield CodeTest(f"assert {ast.unparse(call)} == {ast.unparse(expected)}")


def _is_plain_call(node: Any, name: str) -> bool:
    return (
        isinstance(node, ast.Call)
        and getattr(node.func, "id", None) == name
        and all(map(_is_literal, [*node.args, *(keyword.value for keyword in node.keywords)]))
    )


def _is_exact(node: Any) -> bool:
    """A float is left out, as a right solution may differ from it in the last digit."""
    return _is_literal(node) and not any(
        isinstance(getattr(part, "value", None), float) for part in ast.walk(node)
    )


def _is_literal(node: Any) -> bool:
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError, RecursionError):
        return False
    return True


def _parsed(source: str, mode: str) -> Any:
    """The statements or the expression; None for what is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return vars(ast.parse(source.strip(), mode=mode))["body"]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
