"""`gmmclf show`: print a saved model."""

import click

from gmmclf.cli.console import printable


@click.command(short_help="Print a summary of a saved model.")
@click.argument("model_file", metavar="MODEL")
def show(model_file: str) -> None:
    """Print what MODEL is: its classes or clusters, and their profiles in the table's units.

    A scorecard is printed as its table of points.

    \b
    Example:
      gmmclf show loans.gmm
    """
    from gmmclf import load

    click.echo(printable(load(model_file).summary()))
