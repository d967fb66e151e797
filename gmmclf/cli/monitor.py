"""`gmmclf monitor`: compare later rows with a saved model's training population."""

import warnings

import click

from gmmclf.cli import options
from gmmclf.cli.console import as_sentences, report_title, say_notes, show_results
from gmmclf.cli.paths import check_output
from gmmclf.files.settings import Format, Roles


@click.command(short_help="Check whether later rows still suit a saved model.")
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@options.role_options(
    "True classes, to check skill and calibration.",
    "Allow for rows of one subject or period being alike.",
)
@options.output_option("monitor.html")
@options.json_option
@options.format_options()
def monitor(
    model_file: str, table: str, roles: Roles, output: str, as_json: bool, format: Format
) -> None:
    """Compare TABLE with the rows that MODEL was fitted to, and write an HTML report.

    It gives the population stability index (PSI) of each column and of the score, new levels,
    blanks, cells out of range, and the share of atypical rows. The training table is not needed.
    An alarm does not change the exit status: a scheduled job reads "alarm" in the JSON.

    \b
    Examples:
      gmmclf monitor loans.gmm this-month.csv
      gmmclf monitor loans.gmm last-year.csv --target status --json
    """
    check_output(output, [model_file, table], "an HTML report")
    from gmmclf.cli import assessing
    from gmmclf.cli.saved_model import class_labels, load_with_rows
    from gmmclf.estimators.classifier import drift_of
    from gmmclf.report import assess
    from gmmclf.report.monitoring import Monitoring

    model, data = load_with_rows(model_file, table, roles, format)
    drift = drift_of(model, data.X, data.outcomes.weights, data.outcomes.groups)
    classes = class_labels(model)
    notes, known, assessment = list(data.notes), data[data.outcomes.labelled], None
    if len(known.outcomes.classes) > 1:
        # The table's notes have already counted the new levels.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            proba = model.predict_proba(known.X)
        weights, groups = known.outcomes.weights, known.outcomes.groups
        assessment = assess(
            known.outcomes.y, proba, classes=classes, sample_weight=weights, groups=groups
        )
    elif roles.target is not None:
        notes.append("the target has only one class, so skill and calibration are not checked")
    say_notes(notes)

    found = Monitoring(drift, assessment, len(data.X), classes, int(model.priors_.argmin()))
    found.write(
        output,
        title=f"{report_title(table)}: monitoring {report_title(model_file)}",
        notes=as_sentences(notes),
        settings=assessing.run_record({"File": table, "Model": model_file}),
    )
    show_results(found.to_dict() | {"notes": notes} if as_json else found.summary(), output)
