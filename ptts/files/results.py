"""Results as lines of JSON, and back."""

import json
from collections.abc import Iterator
from dataclasses import fields

from ptts.core.result import RESULT_FORMAT, Result, Usage
from ptts.files.ledger import Ledger


def result_line(result: Result) -> str:
    return json.dumps(result.to_dict())


def kept_results(ledger: Ledger) -> Iterator[Result]:
    """What earlier runs have left in a results file."""
    names = [spec.name for spec in fields(Result)]
    for line in ledger.kept():
        try:
            line.update(usage=Usage(**line["usage"]), notes=tuple(line["notes"]))
            result = Result(**{name: line[name] for name in names if name in line})
        except (KeyError, TypeError) as error:
            raise ledger.foreign() from error
        if result.format != RESULT_FORMAT:
            raise ledger.foreign()
        yield result
