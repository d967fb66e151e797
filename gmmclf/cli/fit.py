"""`gmmclf fit`: learn from a table, and save the model."""

from typing import Any

import click

from gmmclf.cli import options
from gmmclf.cli.console import say, say_notes
from gmmclf.cli.paths import check_output


@click.command(short_help="Learn from a table and save the model.")
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of classes.")
@click.option("-o", "--output", metavar="MODEL", required=True, help="The model file to write.")
@options.feature_options
@options.weight_option
@click.option("--group", metavar="COLUMN", help="Calibrate on subjects that a fit has not seen.")
@options.model_options
@options.format_options()
@options.progress_option
def fit(
    table: str,
    target: str | None,
    output: str,
    features: dict[str, Any],
    weight: str | None,
    group: str | None,
    parameters: dict[str, Any],
    format: dict[str, Any],
    progress: bool,
) -> None:
    """Fit the classifier to TABLE and save it, for `gmmclf predict`.

    Rows with an empty target are used as unlabelled.

    \b
    Examples:
      gmmclf fit loans.csv --target status -o loans.gmm
      gmmclf fit loans.xlsx --target status --categorical branch --weight cases -o loans.gmm
    """
    check_output(output, [table], "a model file")
    from gmmclf.cli.training import fit_classifier, fit_notes, load_table
    from gmmclf.files.cells import count, quote_some

    data = load_table(table, target, weight, group, features, format)
    model = fit_classifier(data.X, data.outcomes, verbose=progress, **parameters)
    say_notes(fit_notes(model, data))
    model.save(output)
    click.echo(f"Fitted to {count(len(data.X), 'row')}.")
    click.echo(f"Classes: {quote_some(model.classes_)}")
    for kind in ("number", "date", "level"):
        if names := [name for name, found in model.column_kinds_.items() if found == kind]:
            click.echo(f"{kind.capitalize()} columns: {quote_some(names)}")
    say(f"wrote {output}")
