from pathlib import Path

import click

from ptts.cli.options import output_options
from ptts.cli.terminal import plain
from ptts.core.errors import UsageError


@click.command()
@click.argument(
    "shards", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@output_options("The file that the unsplit run would have written.")
def merge(shards: tuple[Path, ...], output: Path, overwrite: bool) -> None:
    """Join the results, or the recordings, of a run that --shard has split."""
    from ptts.files.shards import merge_shards

    if str(output) == "-":
        raise UsageError("merged shards must go to a file, which gets their settings beside it")
    # A pattern such as part* also finds the sidecars.
    files = [path for path in shards if not path.name.endswith(".run.json")] or shards
    lines, failed = merge_shards(files, output, overwrite=overwrite)
    click.echo(plain(f"Wrote {output}: {lines:,} problems from {len(files):,} shards."), err=True)
    if failed:
        click.echo(
            f"{failed:,} failed. The unsplit command on this file tries them again.", err=True
        )
        raise SystemExit(1)
