import json
from typing import Any

import click

from ptts.cli.terminal import plain


@click.command("list")
@click.argument("own", nargs=-1, metavar="[MODULE:NAME]...")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def list_plugins(own: tuple[str, ...], as_json: bool) -> None:
    """List the strategies, verifiers, aggregators, graders and tool options, and your own."""
    from ptts.solver.plan import catalogue

    sections = catalogue(own)
    if as_json:
        click.echo(json.dumps(sections, indent=2, default=str))
    else:
        _print(sections)


def _print(sections: dict[str, list[dict[str, Any]]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=False)
    table.add_column(max_width=34, overflow="fold")
    for heading, entries in sections.items():
        table.add_row(Text(heading.capitalize(), "bold underline"))
        for entry in entries:
            kind = f" ({entry['kind']})" if entry["kind"] in ("judge", "guesser") else ""
            table.add_row(Text(plain(entry["name"]) + kind, "bold"), Text(plain(entry["summary"])))
            for option in entry["options"]:
                default = option["default"]
                shown = ", ".join(map(str, default)) if isinstance(default, tuple) else default
                suffix = "" if shown in (None, "") else f" [default: {shown}]"
                table.add_row(
                    Text(f"  {option['name']}"), Text(plain(option["help"] + suffix), "dim")
                )
        table.add_row()
    Console().print(table)
