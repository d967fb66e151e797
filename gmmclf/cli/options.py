"""Options that several commands share."""

import functools
import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from gmmclf.files.settings import FileSizes, Format, Roles

Command = Callable[..., None]

# Listed here so that a mistake is answered before the numerical libraries load.
COVARIANCE_TYPES = (
    "full tied diag spherical low_rank tied_low_rank "
    "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV"
)


def _bundle(parameter: str, *options: Callable, build: Callable = dict) -> Callable:
    """Return a decorator that passes those of `options` that were given as one value."""
    names = [option(click.Command(None)).params[0].name for option in options]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> None:
            taken = {name: values.pop(name) for name in names}
            given = {name: value for name, value in taken.items() if value not in (None, ())}
            command(**values, **{parameter: build(**given)})

        return functools.reduce(lambda f, option: option(f), reversed(options), bundled)

    return decorate


def _choice(name: str, choices: str, help: str, **settings: Any) -> Callable:
    kind = click.Choice(choices.split(), case_sensitive=False)
    return click.option(*name.split(), type=kind, help=help, **settings)


def columns_option(name: str, help: str) -> Callable:
    """Return an option that names columns, and may be repeated."""
    return click.option(name, multiple=True, metavar="COLUMNS", help=help)


def output_option(default: str, help: str = "The report.") -> Callable:
    """Return the option that names the file to write, where "-" is standard output."""
    help += f"  [default: {'standard output' if default == '-' else default}]"
    return click.option("-o", "--output", metavar="FILE", default=default, help=help)


def role_options(target: str, group: str, required: bool = False) -> Callable:
    """Return --target, --weight and --group, given the help of the first and the last."""
    target_option = click.option("--target", metavar="COLUMN", required=required, help=target)
    group_option = click.option("--group", metavar="COLUMN", help=group)
    return _bundle("roles", target_option, weight_option, group_option, build=Roles)


def component_counts(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text == "auto":
        return text
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and int(part) for part in parts):
        raise click.BadParameter(f"{text!r} is not a count such as 3, or a list such as 1,2,4.")
    counts = list(map(int, parts))
    return counts if len(counts) > 1 else counts[0]


def _known_encoding(context: click.Context, option: click.Parameter, name: str | None) -> Any:
    try:
        "".encode(name or "utf-8")
    except LookupError:
        raise click.BadParameter(f"{name!r} is not a text encoding.") from None
    return name


def _known_date_format(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is not None:
        try:
            is_dated = (
                datetime.strptime(f"{datetime(2024, 1, 31, tzinfo=UTC):{text}}", text).year == 2024
            )
        except (ValueError, re.error):
            is_dated = False
        if not is_dated or "%" not in text:
            raise click.BadParameter(f"{text!r} is not a format with a year, such as %d/%m/%Y.")
    return text


weight_option = click.option("--weight", metavar="COLUMN", help="A column of row weights.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
by_option = click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Test calibration in each subgroup of this column. Repeat it for several.",
)
costs_option = click.option(
    "--costs",
    multiple=True,
    metavar="CLASS=COST,...",
    help="Decide by costs, as `predict` does, and add the cost per row and a table of cut-offs.",
)
progress_option = click.option(
    "--progress/--no-progress",
    default=None,
    callback=lambda context, option, given: sys.stderr.isatty() if given is None else given,
    help="Show progress.  [default: at a terminal]",
)
seed_option = click.option(
    "--seed",
    "random_state",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    help="The random seed.  [default: 0]",
)
jobs_option = click.option(
    "--jobs", "n_jobs", type=int, metavar="N", help="Threads to use; -1 is one a core."
)

feature_options = _bundle(
    "features",
    columns_option("--drop", "Leave these out. Repeat it, or use commas."),
    columns_option("--categorical", "Read these as levels, not as numbers."),
    columns_option("--include", "Use these even if they seem to number the rows."),
)

model_options = _bundle(
    "parameters",
    click.option(
        "--components",
        "n_components",
        metavar="K[,K...]",
        callback=component_counts,
        help="Components for each class, or several counts to try.  [default: auto]",
    ),
    _choice(
        "--covariance covariance_type",
        f"auto {COVARIANCE_TYPES}",
        f"The components' shape: {COVARIANCE_TYPES}.  [default: auto]",
        metavar="NAME",
    ),
    click.option(
        "--binning/--no-binning",
        default=None,
        help="Use only members with free-form columns, or none.  [default: try both kinds]",
    ),
    click.option(
        "--scorecard",
        is_flag=True,
        default=None,
        help="Fit a table of points, for two classes. show prints it, and export writes it.",
    ),
    click.option(
        "--monotonic",
        multiple=True,
        metavar="COLUMN=CLASS,...",
        help="Higher values of COLUMN never make CLASS less likely. For two classes; up and "
        "down (or +1 and -1) say which way the second in sorted order moves.",
    ),
    click.option(
        "--codes",
        multiple=True,
        metavar="[COLUMN=]VALUE,...",
        help="Values that are no measurements, such as -9 for no record: in one column, or in "
        "every column that has them. Repeat it for several columns.",
    ),
    click.option(
        "--class-weight",
        multiple=True,
        metavar="CLASS=WEIGHT,...",
        help='Weigh these classes, or "balanced" to weigh all alike. The probabilities then '
        "describe the weighted mix; `predict --costs` changes only the decisions.",
    ),
    _choice(
        "--mixture",
        "per_class shared",
        "A mixture for each class, or one for all.  [default: per_class]",
    ),
    _choice("--selection", "cv bic aic", "How candidates are compared.  [default: cv]"),
    click.option(
        "--max-members",
        type=click.IntRange(min=1),
        metavar="N",
        help="The most mixtures to average.",
    ),
    click.option(
        "--calibrate/--no-calibrate",
        default=None,
        help="Calibrate on held-out rows.  [default: calibrate]",
    ),
    seed_option,
    jobs_option,
)

_FORMAT_OPTIONS = {
    "sheet": click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    "header": click.option(
        "--header/--no-header",
        default=None,
        help="Whether a row names the columns. With none, they are called 1, 2, 3 and so on.",
    ),
    "decimal": _choice("--decimal", ". ,", "The decimal mark, if the table leaves it open."),
    "dates": _choice("--dates", "day-first month-first year-first", "How to read 01/02/03."),
    "date_format": click.option(
        "--date-format",
        metavar="FORMAT",
        callback=_known_date_format,
        help="Read the columns that have this form as dates, such as %d%m%y or %b-%y.",
    ),
    "percent": _choice(
        "--percent",
        "45 0.45",
        "How to read 45%.",
        callback=lambda context, option, given: {"45": 1.0, "0.45": 0.01}.get(given),
    ),
    "lookalikes": _choice("--lookalikes", "merge distinct", "How to read texts like Yes and YES."),
    "encoding": click.option(
        "--encoding",
        metavar="NAME",
        callback=_known_encoding,
        help="For text that is not UTF-8, UTF-16 or Windows-1252.",
    ),
}


def format_options(*unused: str) -> Callable:
    """Return the options that say how a file is written, but for those a command cannot use."""

    def build(**given: Any) -> Format:
        # A caller in Python may pass other sizes, as the `obj` of the command.
        return Format(**given, sizes=click.get_current_context().ensure_object(FileSizes))

    used = (option for name, option in _FORMAT_OPTIONS.items() if name not in unused)
    return _bundle("format", *used, build=build)
