"""Results from the lines of a file."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from ptts.core.result import RESULT_FORMAT, Result, Usage
from ptts.files.problem_journal import ProblemJournal


def result_of(line: Mapping[str, Any]) -> Result:
    known = {spec.name: line[spec.name] for spec in fields(Result) if spec.name in line}
    known.update(usage=Usage(**line["usage"]), notes=tuple(line["notes"]))
    return Result(**known)


def kept_results(stored: ProblemJournal) -> Iterator[Result]:
    """What earlier runs have left in a results file."""
    for line in stored.kept():
        try:
            result = result_of(line)
        except (KeyError, TypeError) as error:
            raise stored.foreign() from error
        if result.format != RESULT_FORMAT:
            raise stored.foreign()
        yield result
