from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from ptts.cli.options import output_options
from ptts.cli.terminal import plain, reserved_stdout

if TYPE_CHECKING:
    from ptts.eval.report.tables import Table

# A table is never squeezed to fit, as that would cut digits off.
_ANY_WIDTH = 10_000


@click.command()
@click.argument(
    "folders", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FOLDER..."
)
@output_options("For report.html, the CSV tables and the figures.", folder=True, required=False)
def report(folders: tuple[Path, ...], output: Path | None, overwrite: bool) -> None:
    """Join the folders of `ptts eval`, and print a table of models by benchmarks."""
    from ptts.cli.progress import errors_console
    from ptts.eval.folder import REPORT
    from ptts.eval.report.joined import ROWS, TABLE, JoinedReport

    with reserved_stdout() as stdout:
        joined = JoinedReport(folders)
        said = "With -o FOLDER, this also writes a report, CSV tables and figures."
        if output:
            joined.save(output, overwrite=overwrite)
            said = f"Wrote {REPORT}, {TABLE}, {ROWS} and the figures to {output}."
        print_tables(f"{joined.headline}.", [joined.matrix.table()], stdout)
        errors_console().print(plain(said))


def print_tables(headline: str, tables: Sequence[Table], stdout: TextIO) -> None:
    from textwrap import fill

    from rich import table as grids
    from rich.console import Console

    console = Console(file=stdout, width=_ANY_WIDTH, markup=False, emoji=False, highlight=False)
    console.print(plain(headline))
    for table in tables:
        columns = (
            grids.Column(
                "\n".join(map(plain, name.splitlines())),
                justify="left" if at < table.names else "right",
            )
            for at, name in enumerate(table.header)
        )
        grid = grids.Table(*columns, box=None, pad_edge=False)
        for cells in table.rows:
            grid.add_row(*map(plain, cells))
        console.print("\n" + fill(plain(f"{table.title}. {table.caption}"), 100), style="dim")
        console.print(grid)
