"""`gmmclf export`: write a saved model in a form that runs without Python."""

from pathlib import Path
from typing import Any

import click

from gmmclf.cli.console import say
from gmmclf.cli.paths import check_output
from gmmclf.export.dialects import DIALECTS


@click.command(short_help="Write a saved model as ONNX, SQL or points.")
@click.argument("model_file", metavar="MODEL")
@click.option("-o", "--output", metavar="FILE", required=True, help="A .onnx, .sql or .csv file.")
@click.option("--dialect", type=click.Choice(list(DIALECTS)), help="For SQL.  [default: duckdb]")
@click.option("--table", metavar="NAME", help="The table that the SQL reads.  [default: new_rows]")
@click.option("--score", type=float, help="For a scorecard: the total at --odds.  [default: 600]")
@click.option("--odds", type=float, help="The odds on --good-class at --score.  [default: 50]")
@click.option("--doubling", type=float, help="The points that double the odds.  [default: 20]")
@click.option("--good-class", metavar="CLASS", help="It has high scores.  [default: the commoner]")
def export(model_file: str, output: str, **options: Any) -> None:
    """Write MODEL in the form that FILE's suffix names. Only a scorecard can be a .csv.

    The export is first run on made-up rows, and nothing is written unless it gives MODEL's answers.

    \b
    Examples:
      gmmclf export loans.gmm -o loans.onnx
      gmmclf export loans.gmm -o loans.sql --dialect postgres --table applicants
      gmmclf export card.gmm -o card.csv --score 500 --odds 20 --doubling 40
    """
    from gmmclf.export.forms import FORMS, export_file

    if (suffix := Path(output).suffix.lower()) in FORMS:
        check_output(output, [model_file], suffix[1:].upper())
    try:
        export_file(model_file, output, **options)
    except ImportError as error:
        raise ValueError(error) from None
    say(f"wrote {output}")
