"""`gmmclf evaluate`: validate the classifier on held-out rows, and write the report."""

import warnings
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from gmmclf.cli import assessing, options
from gmmclf.cli.console import as_sentence, report_title, say_notes, show_assessment
from gmmclf.cli.paths import check_output

if TYPE_CHECKING:
    from gmmclf.files.outcomes import Roles
    from gmmclf.files.training import TrainingTable

_MODEL, _LOGISTIC = "gmmclf", "logistic regression"


@click.command(short_help="Validate on a table and write a report.")
@click.argument("table")
@click.option("--target", metavar="COLUMN", help="The column of classes.")
@click.option("--test", metavar="TABLE", help="Score this table, after training on all of TABLE.")
@click.option("--time", metavar="COLUMN", help="Train only on earlier rows, and score by period.")
@assessing.by_option
@assessing.costs_option
@click.option("--positive", metavar="CLASS", help="The class to show.  [default: the rarest]")
@options.report_option
@options.json_option
@options.feature_options
@options.weight_option
@click.option("--group", metavar="COLUMN", help="Keep each subject's rows in one fold.")
@click.option(
    "--folds",
    type=click.IntRange(min=2),
    default=5,
    metavar="N",
    help="Folds, or periods to score.  [default: 5]",
)
@options.model_options
@options.format_options()
@options.progress_option
def evaluate(
    table: str,
    target: str | None,
    test: str | None,
    time: str | None,
    by: tuple[str, ...],
    costs: tuple[str, ...],
    positive: str | None,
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
    """Validate the classifier on TABLE, print a summary and write an HTML report.

    Every score is on held-out rows, beside logistic regression and the base rate: random folds,
    unless --time or --test is given. The tables iris, wine, wdbc and digits are built in.

    \b
    Examples:
      gmmclf evaluate iris
      gmmclf evaluate loans.csv --target status --time issued --by region --costs bad=5
      gmmclf evaluate 2023.csv --target status --test 2024.csv --drop name,phone -o loans.html
      gmmclf evaluate visits.xlsx --target diagnosis --group patient --json
    """
    check_output(output, [table, *filter(None, [test])], "an HTML report")
    if table == test == "-":
        raise ValueError("only one of TABLE and --test can be standard input")
    from gmmclf.cli.training import fit_classifier, fit_notes, load_table

    times = [] if time is None else [time]
    carried = [*times, *by]
    assessing.require_not_target(target, carried)
    data = load_table(
        table, target, weight, group, features, format, carried if test is None else times
    )
    from gmmclf import evaluation
    from gmmclf.files.features import needed_columns
    from gmmclf.files.outcomes import Roles
    from gmmclf.report import write_report

    # A mistyped class should not wait for the fits.
    labels = sorted(set(data.outcomes.y[data.outcomes.labelled]))
    shown = assessing.class_options(costs, positive, labels)
    fit_mixture = partial(fit_classifier, **parameters)
    model = fit_mixture(data.X, data.outcomes, verbose=progress)
    # A column of names that the model leaves out would disguise the copies of a row.
    used = needed_columns(model.column_kinds_) or list(data.X)
    fitters: dict[str, Any] = {_MODEL: fit_mixture, _LOGISTIC: evaluation.fit_logistic_regression}
    grouped = f", with the rows of each {group} kept together" if group and not test else ""
    said, about_fit = len(data.notes), fit_notes(model, data)
    rows = data = evaluation.as_cases(data, used)
    notes = [*data.notes, *about_fit]
    if test is not None:
        roles = Roles(target or "target", weight, group)
        rows = evaluation.as_cases(_read_test_table(test, model, roles, format, carried), used)
        notes += [f"in the test table, {note}" for note in rows.notes]
        warnings.filterwarnings("ignore", ".* level not seen")  # those notes have said it
        logistic = evaluation.fit_logistic_regression(data.X[used], data.outcomes)
        models = {_MODEL: model, _LOGISTIC: logistic}
        result = evaluation.validate_on(models, data, rows, used, time, folds=folds)
        method = f"Every score is on {report_title(test, None)}, which the models never saw"
    elif time is not None:
        result = evaluation.validate_forward(
            fitters, data.X[used], data.outcomes, data.carried[time], folds=folds, progress=progress
        )
        method = f"Each period of {time} but the first is scored by a fit to earlier rows"
    else:
        seed = parameters.get("random_state", 0)
        result = evaluation.cross_validate(
            fitters, data.X[used], data.outcomes, folds=folds, seed=seed, progress=progress
        )
        method = f"Every score is from {result.folds}-fold cross-validation"
        if dates := [name for name in data.X if data.X[name].dtype.kind == "M"]:
            notes.append(
                f"the table has the date column {dates[0]!r}, and random folds may flatter the "
                "model; --time tests it on later rows"
            )
    notes += result.notes
    say_notes(notes[said:])

    rows = rows[result.scored]
    subgroups = assessing.subgroup_columns(rows.carried, by, features.get("categorical", ()))
    periods = {} if result.periods is None else {f"period of {time}": result.periods}
    assessment = write_report(
        output,
        rows.outcomes.y,
        result.proba,
        classes=result.classes,
        sample_weight=rows.outcomes.weights,
        groups=result.groups,
        by=periods | subgroups,
        **shown,
        title=report_title(table, target),
        model=model,
        X=rows.X,
        notes=[f"{method}{grouped}.", *map(as_sentence, notes)],
        settings=assessing.run_record(table, test),
    )
    scheme = "test" if test else "time" if time else "folds"
    show_assessment(assessment, output, as_json, validation=scheme, folds=result.folds, notes=notes)


def _read_test_table(
    path: str, model: Any, roles: "Roles", format: dict[str, Any], carry: list[str]
) -> "TrainingTable":
    """Return the table in the model's columns, with "BAD" or "1.0" as its class "bad" or "1"."""
    from gmmclf.encoding.text import Vocabulary
    from gmmclf.files.features import read_for_model
    from gmmclf.files.table import Format

    kinds, levels = model.column_kinds_, model.levels_
    try:
        test = read_for_model(path, kinds, levels, Format(**format), roles, carry)
    except ValueError as error:
        raise ValueError(f"in the test table: {error}") from error
    if test.outcomes.weights is not None:
        test = test[test.outcomes.weights > 0]
    known = Vocabulary(model.classes_.tolist())
    spelled = {label: known.find(label) or label for label in set(test.outcomes.y) if label}
    y = test.outcomes.y.copy()
    y[test.outcomes.labelled] = [spelled[label] for label in y[test.outcomes.labelled]]
    return replace(test, outcomes=replace(test.outcomes, y=y))
