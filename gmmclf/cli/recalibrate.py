"""`gmmclf recalibrate`: adjust a saved model's probabilities on new labelled rows."""

import json
from dataclasses import asdict
from typing import Any

import click

from gmmclf.cli import options
from gmmclf.cli.console import say, say_notes
from gmmclf.cli.paths import check_output


@click.command(short_help="Adjust a saved model's probabilities on new labelled rows.")
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@click.option("--target", metavar="COLUMN", required=True, help="The column of true classes.")
@click.option("-o", "--output", metavar="FILE", required=True, help="The new model file.")
@options.json_option
@options.weight_option
@click.option("--group", metavar="COLUMN", help="Keep each subject's rows in one fold.")
@options.format_options()
def recalibrate(
    model_file: str,
    table: str,
    target: str,
    output: str,
    as_json: bool,
    weight: str | None,
    group: str | None,
    format: dict[str, Any],
) -> None:
    """Save a copy of MODEL whose probabilities suit TABLE, and show the held-out loss of both.

    TABLE holds rows that MODEL was not fitted to, with the classes in the shares that it will meet.
    Nothing is refitted: the evidence is sharpened or softened, and each class's level is moved.

    \b
    Example:
      gmmclf recalibrate loans.gmm last-year.csv --target status -o loans-2.gmm
    """
    check_output(output, [model_file, table], "a model file")
    from gmmclf.cli.new_rows import read_new_rows
    from gmmclf.cli.scoring import class_labels, load_classifier
    from gmmclf.files.cells import count
    from gmmclf.files.outcomes import Roles

    model = load_classifier(model_file)
    data = read_new_rows(model, table, Roles(target, weight, group), format)
    known, classes, notes = data[data.outcomes.labelled], class_labels(model), list(data.notes)
    positions = {label: at for at, label in enumerate(classes)}
    y = model.classes_[[positions[label] for label in known.outcomes.y]]
    adjusted = model.recalibrated(known.X, y, known.outcomes.weights, known.outcomes.groups)
    found = adjusted.recalibration_
    if found.loss_before - found.loss_after < 2 * found.standard_error:
        notes.append("these rows show no clear gain, so the old model will do as well")
    say_notes(notes)
    adjusted.save(output)

    shares = {
        label: {"before": float(before), "after": float(after)}
        for label, before, after in zip(classes, model.priors_, adjusted.priors_, strict=True)
    }
    if as_json:
        result = {"n_rows": len(y), **asdict(found), "priors": shares, "notes": notes}
        click.echo(json.dumps(result, indent=2, allow_nan=False))
    else:
        click.echo(f"Recalibrated on {count(len(y), 'row')}.")
        click.echo(
            f"Held-out log loss: {found.loss_before:.4f} before, {found.loss_after:.4f} after "
            f"(standard error of the change {found.standard_error:.4f})"
        )
        click.echo(f"The evidence in a row now counts {found.sharpness:.2f} times as much.")
        for label, share in shares.items():
            click.echo(
                f"Base rate of {label}: {share['before']:.1%} before, {share['after']:.1%} after"
            )
    say(f"wrote {output}")
