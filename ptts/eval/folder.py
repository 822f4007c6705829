"""The output folder of an evaluation: its journal, summary.json and report.html."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.eval.attempts import MAY_GROW
from ptts.eval.evaluation import Evaluation
from ptts.eval.findings import Findings
from ptts.eval.report.page import render_report
from ptts.eval.report.traces import list_problems, written_pages
from ptts.eval.settings import stored
from ptts.eval.summary_json import summary_of
from ptts.files.drafts import write_whole
from ptts.files.journal import Journal, open_journal

JOURNAL, SUMMARY, REPORT = "attempts.jsonl", "summary.json", "report.html"


@contextmanager
def open_folder(folder: Path, settings: Mapping[str, Any], *, overwrite: bool) -> Iterator[Journal]:
    """A summary or a report is replaced only by the same evaluation, or if asked."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        path = folder / JOURNAL
        with open_journal(path, settings, overwrite=overwrite, may_differ=MAY_GROW) as journal:
            taken = [path for name in (SUMMARY, REPORT) if (path := folder / name).exists()]
            if taken and not overwrite and next(journal.entries(), None) is None:
                raise UsageError(f"{taken[0]} exists. Choose another folder, or pass --overwrite.")
            journal.outdated = [*taken, *written_pages(folder)] if overwrite else ()
            yield journal
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def save(files: Sequence[Findings], evaluation: Evaluation, folder: Path) -> None:
    sweep, sidecar = evaluation.log.sweep, evaluation.log.journal.sidecar
    inputs = [each.problems for each in evaluation.inputs]
    settings = {key: value for key, value in sidecar.settings.items() if key not in MAY_GROW}
    if len(inputs) == 1:
        settings["input"] = {"problems": len(inputs[0]), "sha256": inputs[0].digest}
    settings["sweep"] = {cell.title: stored(cell.description) for cell in sweep.cells}
    settings |= {"repeats": sweep.repeats, "timelines": list(sweep.timelines)}
    # A finished run of format 1 does not say what it used, and it may not be what would be now.
    if (sidecar.earlier or {}).get("format") != 1:
        settings["used"] = sidecar.used
    write_whole(folder / SUMMARY, json.dumps(summary_of(files, settings), indent=2) + "\n")
    write_whole(folder / REPORT, render_report(files, settings, list_problems(evaluation, folder)))
    if not files[0].description.live:
        evaluation.log.drop_superseded()
