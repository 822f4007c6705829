"""Results from the lines of a file."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path

from ptts.core.errors import UsageError
from ptts.core.result import RESULT_FORMAT, Result
from ptts.files.problem_journal import ProblemJournal
from ptts.files.sources import open_table


def kept_results(stored: ProblemJournal) -> Iterator[Result]:
    """What earlier runs have left in a results file."""
    for line in stored.kept():
        try:
            result = Result.from_dict(line)
        except (KeyError, TypeError) as error:
            raise stored.foreign() from error
        if result.format != RESULT_FORMAT:
            raise stored.foreign()
        yield result


def read_results(path: Path) -> Iterator[tuple[str, Result]]:
    """Those of a file, or of an evaluation's folder. The latter are labelled with their row."""
    path = path / "attempts.jsonl" if path.is_dir() else path
    with open_table(path, {"problem": "usage,result,samples"}) as table:
        for where, line in table.read():
            entry = line.get("result", line) if isinstance(line, dict) else line
            match entry:
                case {"format": int(number)} if number > RESULT_FORMAT:
                    raise UsageError(f"{where}: this was written by a newer version of ptts")
                case {"samples": _}:
                    raise UsageError(
                        f"{where}: this is a recording. To see its traces, first run "
                        "ptts solve --engine replay --strategy vote --keep-traces on it."
                    )
            try:
                result = Result.from_dict(entry)
                _check_types(result)
                repeat = line.get("repeat") and f"repeat {line['repeat'] + 1}"  # as in the report
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise UsageError(f"{where}: this is not a result of ptts") from error
            label = (line.get("trial"), line.get("file"), repeat)
            yield ", ".join(str(part) for part in label if part), result


def _check_types(result: Result) -> None:
    """As a file may have been edited, or have been through a spreadsheet."""
    traces = result.traces or ()
    texts = [result.id, result.text, result.stop_reason, result.error or "", *result.notes]
    texts += [text for each in traces for text in (each.text, each.fate)]
    numbers = [result.confidence, result.probe_tokens or 0, *astuple(result.usage)]
    numbers += [*(result.votes or {}).values(), *(at for each in traces for at, _ in each.probes)]
    numbers += [number for each in traces for number in (each.tokens, each.score or 0)]
    if not (
        all(isinstance(text, str) for text in texts)
        and all(isinstance(number, int | float) for number in numbers)
        and {result.correct, *(each.correct for each in traces)} <= {True, False, None}
        and all(isinstance(call, dict) for each in traces for call in each.calls)
        and isinstance(result.fields or {}, dict)
    ):
        raise TypeError
