"""The `gmmclf` command.

Each subcommand imports its libraries only when it runs, so that `--help` and a mistake in the
options are answered at once.
"""

import click

from gmmclf.cli.cluster import cluster
from gmmclf.cli.console import PlainGroup
from gmmclf.cli.evaluate import evaluate
from gmmclf.cli.export import export
from gmmclf.cli.fit import fit
from gmmclf.cli.monitor import monitor
from gmmclf.cli.predict import predict
from gmmclf.cli.recalibrate import recalibrate
from gmmclf.cli.report import report
from gmmclf.cli.show import show


@click.group(
    "gmmclf",
    cls=PlainGroup,
    commands=[cluster, evaluate, export, fit, monitor, predict, recalibrate, report, show],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gmmclf", message="gmmclf %(version)s")
def main() -> None:
    """Class probabilities that you can act on, from a table.

    A TABLE is a CSV, TSV, xlsx or Parquet file, gzipped or not, or - for standard input.

    \b
    Examples:
      gmmclf evaluate iris
      gmmclf evaluate loans.xlsx --target status
      gmmclf fit loans.xlsx --target status -o loans.gmm
      gmmclf predict loans.gmm applicants.csv --keep id -o scores.csv
      gmmclf report scores.csv --target status
      gmmclf monitor loans.gmm this-month.csv
      gmmclf export loans.gmm -o loans.onnx
      gmmclf cluster measurements.csv -o clusters.csv
    """
