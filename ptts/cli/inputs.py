"""A command's problems and graders, checked against each other before any work."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TextIO

from ptts.cli.dry_run import describe_input, describe_prompt
from ptts.cli.options import Flags
from ptts.files.problems import ProblemSet, open_problems
from ptts.files.sources import Source
from ptts.graders import AllGraders


def graders_of(flags: Flags) -> AllGraders:
    return AllGraders(
        flags["unsafe_code"],
        grader=flags["grader"],
        extract=flags["extract"],
        function_timeout=flags["function_timeout"],
    )


@contextmanager
def checked_input(
    source: Source, reading: Flags, model: Flags, stdout: TextIO
) -> Iterator[tuple[ProblemSet, Flags]]:
    """Also gives the arguments of the `Runner`: `model`, with the graders. A dry run ends here."""
    reading = dict(reading)
    is_dry = reading.pop("dry_run")
    shared = model.get("graders")  # those of the command's first file
    with (
        nullcontext(shared) if shared else closing(graders_of(model)) as graders,
        open_problems(source, **reading, seed=model["seed"]) as problems,
    ):
        asyncio.run(graders.check(problems))
        if is_dry:
            first = next(iter(problems))
            found = describe_input(problems.name, problems, graders, problems.shape, problems.found)
            print(found, file=stdout, flush=True)  # also where the tokenizer cannot be loaded
            print(describe_prompt(first, graders, model), file=stdout)
            raise SystemExit(0)
        yield problems, model | {"graders": graders}
