"""`gmmclf report`: the reliability report for any model's probabilities."""

import click

from gmmclf.cli import options
from gmmclf.cli.console import as_sentences, report_title, say_notes, show_results
from gmmclf.cli.paths import check_output
from gmmclf.files.settings import Format, Roles


@click.command(short_help="Write the reliability report for any model's probabilities.")
@click.argument("table")
@options.role_options(
    "The column of true classes.",
    "Make the intervals allow for rows of one subject.",
    required=True,
)
@click.option(
    "--probability", metavar="COLUMN", help="One column of probabilities, for two classes."
)
@click.option(
    "--positive",
    metavar="CLASS",
    help="The class to show, and the one whose probability a single column holds.",
)
@options.by_option
@options.columns_option("--categorical", "Give each number in these --by columns a subgroup.")
@options.costs_option
@options.output_option("report.html")
@options.json_option
@options.columns_option("--drop", "Ignore these, although their names begin with p_.")
@options.format_options("dates", "percent")
def report(
    table: str,
    roles: Roles,
    probability: str | None,
    positive: str | None,
    by: tuple[str, ...],
    categorical: tuple[str, ...],
    costs: tuple[str, ...],
    output: str,
    as_json: bool,
    drop: tuple[str, ...],
    format: Format,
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
    from gmmclf.cli import assessing
    from gmmclf.files.forecasts import read_forecasts

    assessing.require_not_target(roles.target, by)
    data = read_forecasts(
        table, roles, format, probability=probability, positive=positive, drop=drop, carry=by
    )
    say_notes(data.notes)
    from gmmclf.report import write_report

    found = write_report(
        output,
        data.outcomes.y,
        data.proba,
        classes=data.classes,
        sample_weight=data.outcomes.weights,
        groups=data.outcomes.groups,
        by=assessing.subgroup_columns(data.carried, by, categorical),
        **assessing.class_options(costs, positive, data.classes),
        settings=assessing.run_record({"File": table}),
        title=report_title(table, roles.target),
        notes=as_sentences(data.notes),
    )
    show_results(found.to_dict() | {"notes": data.notes} if as_json else found.summary(), output)
