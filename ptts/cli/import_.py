from collections.abc import Callable
from pathlib import Path

import click

from ptts.cli.input_options import (
    field_options,
    keep_fields_option,
    response_field_option,
    tokens_field_option,
)
from ptts.cli.options import open_ended_option, output_options, verbose_option
from ptts.cli.terminal import plain
from ptts.core.errors import UsageError


@click.command("import")
@click.argument("files", nargs=-1, required=True)
@click.option("--problems", metavar="FILE", help="Take the problems from here, by id.")
@click.option("--tokenizer", metavar="ID_OR_FOLDER", help="For lengths that the files do not give.")
@field_options
@response_field_option
@tokens_field_option
@keep_fields_option
@open_ended_option
@click.option("--seed", type=int, default=0, help="For shuffled options; by default 0.")
@output_options("The recording: a .jsonl or .jsonl.gz file.")
@verbose_option
def import_samples(
    files: tuple[str, ...],
    problems: str | None,
    tokenizer: str | None,
    fields: dict[str, str],
    open_ended: bool,
    seed: int,
    output: Path,
    overwrite: bool,
) -> None:
    """Make a recording of samples that were generated elsewhere.

    A row of FILES is one sample, or has a list of responses.
    """
    from ptts.files.importing import imported
    from ptts.files.journal import encoded
    from ptts.files.outputs import new_output
    from ptts.files.recordings import recording_line

    if str(output) == "-":
        raise UsageError("a recording must go to a file")
    counts = []
    with new_output(output, [*files, problems], overwrite=overwrite) as file:
        count_tokens = _counter(tokenizer) if tokenizer else None
        for problem in imported(files, problems, fields, seed, count_tokens):
            line = recording_line(problem)
            if open_ended:
                line["open_ended"] = True
            file.write(encoded(line, output))
            counts.append(len(line["samples"]))
    each = f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")
    click.echo(plain(f"Wrote {output}: {len(counts):,} problems, {each} samples each."), err=True)


def _counter(name: str) -> Callable[[str], int]:
    from ptts.engines.loading import explained

    with explained(f"cannot load the tokenizer {name}"):
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(name)

    def count(text: str) -> int:
        whole = text.encode(errors="replace").decode()  # it refuses half of a surrogate pair
        return len(tokenizer.encode(whole, add_special_tokens=False, verbose=False))

    return count
