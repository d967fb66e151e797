"""`gmmclf monitor`: compare later rows with a saved model's training population."""

import json
import warnings
from typing import Any

import click

from gmmclf.cli import assessing, options
from gmmclf.cli.console import as_sentence, report_title, say, say_notes
from gmmclf.cli.paths import check_output


@click.command(short_help="Check whether later rows still suit a saved model.")
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="True classes, to check skill and calibration.")
@click.option(
    "-o", "--output", metavar="FILE", default="monitor.html", show_default=True, help="The report."
)
@options.json_option
@options.weight_option
@click.option("--group", metavar="COLUMN", help="Make the intervals allow for rows of one subject.")
@options.format_options()
def monitor(
    model_file: str,
    table: str,
    target: str | None,
    output: str,
    as_json: bool,
    weight: str | None,
    group: str | None,
    format: dict[str, Any],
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
    from gmmclf.cli.new_rows import read_new_rows
    from gmmclf.cli.scoring import class_labels, load_classifier
    from gmmclf.estimators.classifier import drift_of
    from gmmclf.files.outcomes import Roles
    from gmmclf.report import assess
    from gmmclf.report.monitoring import Monitoring

    model = load_classifier(model_file)
    data = read_new_rows(model, table, Roles(target, weight, group), format)
    drift, classes = drift_of(model, data.X, data.outcomes.weights), class_labels(model)
    notes, known, assessment = list(data.notes), data[data.outcomes.labelled], None
    if len(set(known.outcomes.y)) > 1:
        # The table's notes have already counted the new levels.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            proba = model.predict_proba(known.X)
        weights, groups = known.outcomes.weights, known.outcomes.groups
        assessment = assess(
            known.outcomes.y, proba, classes=classes, sample_weight=weights, groups=groups
        )
    elif target is not None:
        notes.append("the target has only one class, so skill and calibration are not checked")
    say_notes(notes)

    found = Monitoring(drift, assessment, len(data.X), classes, int(model.priors_.argmin()))
    found.write(
        output,
        title=f"{report_title(table, None)}: monitoring {report_title(model_file, None)}",
        notes=list(map(as_sentence, notes)),
        settings={
            key.replace("Test file", "Model"): value
            for key, value in assessing.run_record(table, model_file).items()
        },
    )
    if as_json:
        click.echo(json.dumps(found.to_dict() | {"notes": notes}, indent=2, allow_nan=False))
    else:
        click.echo(found.summary())
    say(f"wrote {output}")
