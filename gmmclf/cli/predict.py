"""`gmmclf predict`: apply a saved model to a table, and write CSV."""

import sys
import warnings
from contextlib import nullcontext
from typing import Any

import click

from gmmclf.cli import options
from gmmclf.cli.console import say, say_notes
from gmmclf.cli.paths import check_output


@click.command(short_help="Apply a saved model to a table and write CSV.")
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option(
    "-o", "--output", metavar="FILE", default="-", help="The CSV file.  [default: standard output]"
)
@options.columns_option("--keep", "Copy these to the output. Repeat it, or use commas.")
@click.option(
    "--costs",
    multiple=True,
    metavar="CLASS=COST,...",
    help="The cost of missing a class, or as TRUE:PREDICTED=COST that of one mistake. Other "
    "mistakes cost 1. The prediction becomes the choice with the least expected cost.",
)
@click.option(
    "--review-cost",
    type=float,
    metavar="COST",
    help='Predict "review" where every class is expected to cost more than this.',
)
@click.option(
    "--priors",
    multiple=True,
    metavar="CLASS=SHARE,...",
    help="The classes' shares in TABLE, if they differ from those in training. Classes left out "
    'divide the rest in their trained proportions. "estimate" finds them from TABLE.',
)
@click.option(
    "--reasons",
    type=click.IntRange(0, 100),
    default=0,
    metavar="N",
    help="Add the N columns, with the row's values, that speak most for each prediction.",
)
@options.format_options("lookalikes")
@options.progress_option
def predict(
    model_file: str,
    table: str,
    output: str,
    keep: tuple[str, ...],
    costs: tuple[str, ...],
    review_cost: float | None,
    priors: tuple[str, ...],
    reasons: int,
    format: dict[str, Any],
    progress: bool,
) -> None:
    """Write a row for each row of TABLE: prediction, p_<class> for each class, and typicality.

    Columns are matched by name. A typicality near 0 marks a row unlike any known class.
    A model from `gmmclf cluster` gives that command's columns.

    \b
    Examples:
      gmmclf predict loans.gmm applicants.csv --keep id -o scores.csv
      gmmclf predict loans.gmm applicants.csv --costs bad=5 --review-cost 0.4 --reasons 3
      gmmclf predict loans.gmm applicants.parquet --priors bad=0.1
    """
    check_output(output, [model_file, table], "CSV")
    from tqdm import tqdm

    from gmmclf.cli import scoring
    from gmmclf.files.atomic import atomic_write
    from gmmclf.files.cells import count, quote
    from gmmclf.files.features import FeatureReader, needed_columns
    from gmmclf.files.opening import open_table
    from gmmclf.files.output import write_columns
    from gmmclf.files.table import Format

    # The reader counts such rows over the whole table, and the library would for each chunk.
    warnings.filterwarnings("ignore", ".* level not seen in training")
    scorer = scoring.load_scorer(model_file, costs, review_cost, priors, reasons)
    needed = needed_columns(scorer.kinds)
    with open_table(table, needed, Format(**format)) as source:
        kept = source.find_listed(keep)
        header = [*scorer.header, *(source.names[at] for at in kept)]
        if twice := [name for name in header[len(scorer.header) :] if header.count(name) > 1]:
            raise ValueError(f"--keep would write two columns called {quote(twice[0])}; rename one")
        verbatim = kept + source.find_each(needed if reasons else [])
        reader = FeatureReader(source, scorer.kinds, scorer.levels, verbatim=verbatim)
    with (
        nullcontext(sys.stdout.buffer) if output == "-" else atomic_write(output) as stream,
        # A bar would be torn by rows that scroll past on the same terminal.
        tqdm(
            total=reader.rows, unit="row", disable=not progress or stream.isatty(), leave=False
        ) as bar,
    ):
        # The header waits for the first rows, so that a refusal of those writes nothing.
        pending = [[name] for name in header]
        for results, cells in scorer.results(reader):
            write_columns(stream, pending)
            write_columns(stream, [*results, *(cells[at] for at in kept)])
            pending = []
            bar.update(len(cells))
        write_columns(stream, pending)
        stream.flush()
    say_notes(source.notes)
    if output != "-":
        say(f"wrote {count(reader.rows, 'row')} to {output}")
