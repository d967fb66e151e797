"""`gmmclf fit`: learn from a table, and save the model."""

from typing import Any

import click

from gmmclf.cli import options
from gmmclf.cli.console import say_notes, show_results
from gmmclf.cli.paths import check_output
from gmmclf.files.settings import Format, Roles


@click.command(short_help="Learn from a table and save the model.")
@click.argument("table")
@options.role_options("The column of classes.", "Calibrate on subjects that a fit has not seen.")
@click.option("-o", "--output", metavar="MODEL", required=True, help="The model file to write.")
@options.feature_options
@options.model_options
@click.option(
    "--resamples",
    type=click.IntRange(min=2),
    metavar="N",
    help="Also save N refits to resampled cases, such as 20, for `predict --interval`.",
)
@options.format_options()
@options.progress_option
def fit(
    table: str,
    roles: Roles,
    output: str,
    features: dict[str, Any],
    parameters: dict[str, Any],
    resamples: int | None,
    format: Format,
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
    from gmmclf.estimators.inputs import keep_readings
    from gmmclf.files.cells import count, quote_some

    data = load_table(table, roles, format, **features)
    model = fit_classifier(data.X, data.outcomes, verbose=progress, **parameters)
    keep_readings(model, data.readings)
    say_notes(fit_notes(model, data))
    if resamples:
        y, weights, groups = data.outcomes.y, data.outcomes.weights, data.outcomes.groups
        model = model.bootstrapped(data.X, y, weights, groups, n_resamples=resamples)
    model.save(output)
    lines = [f"Fitted to {count(len(data.X), 'row')}.", f"Classes: {quote_some(model.classes_)}"]
    for kind in ("number", "date", "level"):
        if names := [name for name, found in model.column_kinds_.items() if found == kind]:
            lines.append(f"{kind.capitalize()} columns: {quote_some(names)}")
    show_results("\n".join(lines), output)
