"""`gmmclf recalibrate`: adjust a saved model's probabilities on new labelled rows."""

from dataclasses import asdict

import click

from gmmclf.cli import options
from gmmclf.cli.console import say_notes, show_results
from gmmclf.cli.paths import check_output
from gmmclf.files.settings import Format, Roles


@click.command(short_help="Adjust a saved model's probabilities on new labelled rows.")
@click.argument("model_file", metavar="MODEL")
@click.argument("table")
@options.role_options(
    "The column of true classes.", "Keep each subject's rows in one fold.", required=True
)
@click.option("-o", "--output", metavar="FILE", required=True, help="The new model file.")
@options.json_option
@options.format_options()
def recalibrate(
    model_file: str, table: str, roles: Roles, output: str, as_json: bool, format: Format
) -> None:
    """Save a copy of MODEL whose probabilities suit TABLE, and show the held-out loss of both.

    TABLE holds rows that MODEL was not fitted to, with the classes in the shares that it will meet.
    Nothing is refitted: the evidence is sharpened or softened, and each class's level is moved.

    \b
    Example:
      gmmclf recalibrate loans.gmm last-year.csv --target status -o loans-2.gmm
    """
    check_output(output, [model_file, table], "a model file")
    from gmmclf.cli.saved_model import class_labels, load_with_rows
    from gmmclf.files.cells import count

    model, data = load_with_rows(model_file, table, roles, format)
    known, classes, notes = data[data.outcomes.labelled], class_labels(model), list(data.notes)
    y = model.classes_[list(map(classes.index, known.outcomes.y))]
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
    result = {"n_rows": len(y), **asdict(found), "priors": shares, "notes": notes}
    summary = (
        f"Recalibrated on {count(len(y), 'row')}.\n"
        f"Held-out log loss: {found.loss_before:.4f} before, {found.loss_after:.4f} after "
        f"(standard error of the change {found.standard_error:.4f})\n"
        f"The evidence in a row now counts {found.sharpness:.2f} times as much."
    )
    for label, own in shares.items():
        summary += f"\nBase rate of {label}: {own['before']:.1%} before, {own['after']:.1%} after"
    show_results(result if as_json else summary, output)
