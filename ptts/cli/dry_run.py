"""`--dry-run`: how a file is read and what the model would be asked, with no model loaded."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ptts.cli.options import Flags
from ptts.cli.terminal import plain, plain_lines
from ptts.core.problem import Problem
from ptts.core.tool_format import ToolFormat
from ptts.core.tools import ToolSpec
from ptts.files.reading import Found, Reading
from ptts.files.responses import Answered
from ptts.files.row import Fields, Row, fold
from ptts.graders import AllGraders


def describe_input(
    name: str, problems: Iterable[Problem], graders: AllGraders, shape: str | None, found: Found
) -> str:
    chosen, gradable, reference = Counter[str](), 0, ""
    for problem in problems:
        chosen[graders.describe(problem.question)] += 1
        gradable += graders.can_grade(problem)
        reference = reference or _reference(problem)
    rows = {
        "File": name + (f", in the shape of {shape}" if shape else ""),
        "Problems": f"{chosen.total():,}, of which {gradable:,} can be graded",
        "Fields": "; ".join(f"{role}: {', '.join(names)}" for role, names in found.roles.items()),
        "Unused": ", ".join(found.unused) or "none",
        "Grader": "; ".join(f"{grader} for {count:,}" for grader, count in chosen.most_common()),
        "Reference": reference,
    }
    return "\n".join(f"{heading:<10}{plain(value)}" for heading, value in rows.items())


def describe_responses(
    name: str, rows: Sequence[Answered], graders: AllGraders, fields: Fields
) -> str:
    first, response = rows[0].problem, rows[0].responses[0].text
    reading = Reading(Row(first.row, first.where, fields), 0, 0)
    roles, unused = reading.found()
    if field := rows[0].field:
        roles = {**roles, "response": (field,)}
        unused = tuple(each for each in unused if fold(each) != fold(field.partition(".")[0]))
    problems = {id(row.problem): row.problem for row in rows}.values()
    found = describe_input(name, problems, graders, reading.shape, Found(roles, unused))
    texts = _text("The first question", first.question.text), _text("Its response", response)
    return "\n".join([found, *texts])


def describe_prompt(problem: Problem, graders: AllGraders, flags: Flags) -> str:
    """A local model's tokenizer and template are read. A server is not contacted."""
    from ptts.engines.chat import ChatFormat
    from ptts.engines.loading import explained, hub_arguments
    from ptts.engines.selection import default_model
    from ptts.engines.server.pieces import PieceFormat
    from ptts.solver.models import model_specs

    spec, grader = model_specs(flags)["main"], graders(problem.question)
    if not spec.entry.local:
        pieces = PieceFormat(str(spec.model or ""), spec)
        ids, _ = pieces.prompt(problem.question.instructed(pieces.instruction(grader)))
        messages = pieces.chat(ids)["messages"]
        return "\n".join(_text(f"The first prompt, {m['role']}", m["content"]) for m in messages)
    with explained("cannot load the model's tokenizer"):
        name, given = spec.model or default_model(), spec.engine_args
        chat = ChatFormat(name, spec, given.get("tokenizer"), **hub_arguments(given))
    format_: ChatFormat | ToolFormat = chat
    if specs := _tool_specs(flags):
        format_ = chat.tool_format(flags.get("tool_format"), specs)
    ids, _ = format_.prompt(problem.question.instructed(chat.instruction(grader)))
    return _text(f"The first prompt for {name}, {len(ids):,} tokens", chat.tokenizer.decode(ids))


def _tool_specs(flags: Flags) -> list[ToolSpec]:
    """The tools are opened, as only they can describe themselves. None is called."""
    from ptts.tools import open_tools

    tools = open_tools(flags.get("tools"), unsafe_code=flags["unsafe_code"])
    for tool in tools:
        tool.close()
    return [tool.spec for tool in tools]


def _reference(problem: Problem) -> str:
    tests = f"{len(problem.hidden_tests):,} hidden tests" if problem.hidden_tests else "none"
    return f"{' | '.join(problem.references) or tests} (of problem {problem.id})"


def _text(heading: str, text: str) -> str:
    return f"\n{plain(heading)}:\n{plain_lines(text)}"
