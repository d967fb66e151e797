"""`gmmclf export`: write a saved model in a form that runs without Python."""

from pathlib import Path

import click

from gmmclf.cli.console import say
from gmmclf.cli.paths import check_output
from gmmclf.export.dialects import DIALECTS


@click.command(short_help="Write a saved model as ONNX or SQL.")
@click.argument("model_file", metavar="MODEL")
@click.option("-o", "--output", metavar="FILE", required=True, help="A .onnx or .sql file.")
@click.option("--dialect", type=click.Choice(list(DIALECTS)), help="For SQL.  [default: duckdb]")
@click.option("--table", metavar="NAME", help="The table that the SQL reads.  [default: new_rows]")
def export(model_file: str, output: str, dialect: str | None, table: str | None) -> None:
    """Write MODEL in the form that FILE's suffix names.

    The export is first run on made-up rows, and nothing is written unless it gives MODEL's answers.

    \b
    Examples:
      gmmclf export loans.gmm -o loans.onnx
      gmmclf export loans.gmm -o loans.sql --dialect postgres --table applicants
    """
    from gmmclf.export.forms import FORMS, export_file

    if (suffix := Path(output).suffix.lower()) in FORMS:
        check_output(output, [model_file], suffix[1:].upper())
    try:
        export_file(model_file, output, dialect=dialect, table=table)
    except ImportError as error:
        raise ValueError(error) from None
    say(f"wrote {output}")
