"""The output folder of an evaluation: its journal, summary.json and report.html."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ptts.core.errors import UsageError
from ptts.eval.findings import Findings
from ptts.eval.report.page import render_report
from ptts.files.drafts import write_whole
from ptts.files.journal import Journal, open_journal
from ptts.files.sidecar import Sidecar

JOURNAL, SUMMARY, REPORT = "attempts.jsonl", "summary.json", "report.html"


@contextmanager
def open_folder(folder: Path, settings: Mapping[str, Any], *, overwrite: bool) -> Iterator[Journal]:
    """A summary or a report is replaced only by the same evaluation, or if asked."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with open_journal(folder / JOURNAL, settings, overwrite=overwrite) as journal:
            taken = [path for name in (SUMMARY, REPORT) if (path := folder / name).exists()]
            if taken and not overwrite and next(journal.entries(), None) is None:
                raise UsageError(f"{taken[0]} exists. Choose another folder, or pass --overwrite.")
            journal.outdated = taken if overwrite else ()
            yield journal
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def save(findings: Findings, sidecar: Sidecar, folder: Path) -> None:
    # A finished run of format 1 does not say what it used, and it may not be what would be now.
    is_known = (sidecar.earlier or {}).get("format") != 1
    settings = sidecar.settings | ({"used": sidecar.used} if is_known else {})
    summary = findings.to_dict() | {"settings": settings}
    write_whole(folder / SUMMARY, json.dumps(summary, indent=2) + "\n")
    write_whole(folder / REPORT, render_report(findings, settings))
