"""`gmmclf report`: the reliability report for any model's probabilities."""

from typing import Any

import click

from gmmclf.cli import assessing, options
from gmmclf.cli.console import as_sentence, report_title, say_notes, show_assessment
from gmmclf.cli.paths import check_output


@click.command(short_help="Write the reliability report for any model's probabilities.")
@click.argument("table")
@click.option("--target", metavar="COLUMN", required=True, help="The column of true classes.")
@click.option(
    "--probability", metavar="COLUMN", help="One column of probabilities, for two classes."
)
@click.option(
    "--positive",
    metavar="CLASS",
    help="The class to show, and the one whose probability a single column holds.",
)
@assessing.by_option
@options.columns_option("--categorical", "Give each number in these --by columns a subgroup.")
@assessing.costs_option
@options.report_option
@options.json_option
@options.columns_option("--drop", "Ignore these, although their names begin with p_.")
@options.weight_option
@click.option("--group", metavar="COLUMN", help="Make the intervals allow for rows of one subject.")
@options.format_options("dates", "percent")
def report(
    table: str,
    target: str,
    probability: str | None,
    positive: str | None,
    by: tuple[str, ...],
    categorical: tuple[str, ...],
    costs: tuple[str, ...],
    output: str,
    as_json: bool,
    drop: tuple[str, ...],
    weight: str | None,
    group: str | None,
    format: dict[str, Any],
) -> None:
    """Check the probabilities in TABLE against the true classes, and write an HTML report.

    TABLE has a column p_<class> for each class, as `gmmclf predict` writes them, or the one
    column that --probability names. Use rows that the model was not fitted to.

    \b
    Examples:
      gmmclf predict loans.gmm repaid.csv --keep status | gmmclf report - --target status
      gmmclf report forecasts.csv --target weather --probability chance --positive rain
      gmmclf report scores.csv --target status --by region --costs bad=5
    """
    check_output(output, [table], "an HTML report")
    from gmmclf.files.forecasts import read_forecasts
    from gmmclf.files.outcomes import Roles
    from gmmclf.files.table import Format

    assessing.require_not_target(target, by)
    roles = Roles(target, weight, group)
    data = read_forecasts(
        table,
        roles,
        Format(**format),
        probability=probability,
        positive=positive,
        drop=drop,
        carry=by,
    )
    say_notes(data.notes)
    from gmmclf.report import write_report

    assessment = write_report(
        output,
        data.outcomes.y,
        data.proba,
        classes=data.classes,
        sample_weight=data.outcomes.weights,
        groups=data.outcomes.groups,
        by=assessing.subgroup_columns(data.carried, by, categorical),
        **assessing.class_options(costs, positive, data.classes),
        settings=assessing.run_record(table),
        title=report_title(table, target),
        notes=list(map(as_sentence, data.notes)),
    )
    show_assessment(assessment, output, as_json, notes=data.notes)
