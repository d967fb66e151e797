"""`gmmclf evaluate`: cross-validate the classifier on a table, and write the report."""

from functools import partial
from typing import Any

import click

from gmmclf.cli import options
from gmmclf.cli.console import as_sentence, report_title, say_notes, show_assessment
from gmmclf.cli.paths import check_output


@click.command(short_help="Cross-validate on a table and write a report.")
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of classes.")
@options.report_option
@options.json_option
@options.feature_options
@options.weight_option
@click.option("--group", metavar="COLUMN", help="Keep each subject's rows in one fold.")
@click.option(
    "--folds", type=click.IntRange(min=2), default=5, metavar="N", help="Folds.  [default: 5]"
)
@options.model_options
@options.format_options()
@options.progress_option
def evaluate(
    table: str,
    target: str | None,
    output: str,
    as_json: bool,
    features: dict[str, Any],
    weight: str | None,
    group: str | None,
    folds: int,
    parameters: dict[str, Any],
    format: dict[str, Any],
    progress: bool,
) -> None:
    """Cross-validate the classifier on TABLE, print a summary and write an HTML report.

    Every score is out of fold, beside logistic regression and the base rate. The tables iris,
    wine, wdbc and digits are built in.

    \b
    Examples:
      gmmclf evaluate iris
      gmmclf evaluate loans.csv --target status --drop name,phone -o loans.html
      gmmclf evaluate visits.xlsx --target diagnosis --group patient --json
    """
    check_output(output, [table], "an HTML report")
    from gmmclf.cli.training import fit_classifier, load_table

    data = load_table(table, target, weight, group, features, format)
    from gmmclf.evaluation import cross_validate, fit_logistic_regression
    from gmmclf.files.features import needed_columns
    from gmmclf.report import write_report

    fit_mixture = partial(fit_classifier, **parameters)
    model = fit_mixture(data.X, data.outcomes, verbose=progress)
    result = cross_validate(
        {"gmmclf": fit_mixture, "logistic regression": fit_logistic_regression},
        # A column of names that the model leaves out would disguise the copies of a row.
        data.X[needed_columns(model.column_kinds_) or list(data.X)],
        data.outcomes,
        folds=folds,
        seed=parameters.get("random_state", 0),
        progress=progress,
    )
    say_notes(result.notes)
    notes = [*data.notes, *result.notes]
    scored = data.outcomes[data.outcomes.labelled]
    method = f"Every score is from {result.folds}-fold cross-validation" + (
        f", with the rows of each {group} in one fold." if group else "."
    )
    assessment = write_report(
        output,
        scored.y,
        result.proba,
        classes=result.classes,
        sample_weight=scored.weights,
        groups=result.groups,
        title=report_title(table, target),
        model=model,
        X=data.X[data.outcomes.labelled],
        notes=[method, *map(as_sentence, notes)],
    )
    show_assessment(assessment, output, as_json, folds=result.folds, notes=notes)
