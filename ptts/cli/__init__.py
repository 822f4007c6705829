"""The `ptts` command. Its modules import the rest of ptts only when a command runs."""

import os
import sys
from typing import Any

import click

from ptts import __version__
from ptts.cli.config import config_option
from ptts.cli.eval import evaluate_strategies
from ptts.cli.export import export
from ptts.cli.grade import grade
from ptts.cli.import_ import import_samples
from ptts.cli.list import list_plugins
from ptts.cli.merge import merge
from ptts.cli.record import record
from ptts.cli.report import report
from ptts.cli.serve import serve
from ptts.cli.show import show
from ptts.cli.solve import solve
from ptts.cli.terminal import plain
from ptts.cli.tune import tune
from ptts.core.errors import EngineLostError, PttsError, describe


class _Commands(click.Group):
    """Gives each command `--config`, and each way of failing its exit status and its one line."""

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        cmd.params.append(config_option(self.commands))
        super().add_command(cmd, name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (PttsError, OSError) as error:
            click.echo(f"Error: {plain(describe(error))}", err=True)
            ctx.exit(1 if isinstance(error, EngineLostError) else 2)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.stdout.flush()
            # A model may still be loading on its thread, which would crash a normal exit.
            os._exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ptts")
def main() -> None:
    """Sample many reasoning traces, stop those that no longer matter, pick the best answer."""


main.add_command(solve)
main.add_command(evaluate_strategies)
main.add_command(report)
main.add_command(grade)
main.add_command(record)
main.add_command(import_samples)
main.add_command(export)
main.add_command(merge)
main.add_command(show)
main.add_command(serve)
main.add_command(tune)
main.add_command(list_plugins)
