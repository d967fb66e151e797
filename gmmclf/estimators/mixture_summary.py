"""A clustering as text."""

import pandas as pd

from gmmclf.engine.covariance.eigenvalue import in_words, letters_of
from gmmclf.estimators.summary_text import SummaryText
from gmmclf.model.clustering import Clustering

_RUNNERS_UP = 3
_MOST_COLUMNS = 40


def describe_model(model: Clustering) -> str:
    """For example, "VEV (varying volume, equal shape, varying orientation)"."""
    name, letters = model.covariance_model.name, letters_of(model.covariance_model)
    return f"{name} ({in_words(letters)})" if letters else name


def profile_table(model: Clustering) -> pd.DataFrame:
    """Text cells: a row for each used column of the table, and a column for each component."""
    profiles, rows = model.profiles(), {}
    for column in model.schema.columns:
        if column.kind != "unused":
            centres, spreads = (profiles[f"{part}_{column.name}"] for part in ("centre", "spread"))
            rows[column.name] = [
                _profile_cell(column.kind, *pair) for pair in zip(centres, spreads, strict=True)
            ]
    return pd.DataFrame.from_dict(rows, orient="index")


def _profile_cell(kind: str, centre: object, spread: float | pd.Timedelta) -> str:
    if isinstance(spread, pd.Timedelta):
        return f"{centre:%Y-%m-%d} ± {spread.total_seconds() / 86_400:,.3g} days"
    if kind == "level":
        return f"{centre} ({1 - spread:.0%})"
    # Both to the spread's second digit, which is all that the mean's last digits are worth.
    decimals = max(1 - int(f"{spread:e}".partition("e")[2]), 0)
    style = f",.{decimals}f" if decimals <= 6 and spread < 1e9 else ".4g"
    return f"{centre:{style}} ± {spread:{style}}"


def summarise(model: Clustering, criterion: str) -> SummaryText:
    count, name = len(model.mixture.weights), model.covariance_model.name
    lines = [
        f"Gaussian mixture of {count} component{'s' * (count != 1)}",
        f"Covariances: {describe_model(model)}",
        f"Rows: {model.seen:,.0f}   Parameters: {model.parameter_count:,}",
    ]
    results = pd.DataFrame(model.search_results)
    if "found" in results:  # release 0.1 did not save these
        results = results[results["found"]].sort_values(criterion, kind="stable")
        is_chosen = (results["covariance_type"] == name) & (results["n_components"] == count)
        chosen, others = results[is_chosen].iloc[0], results[~is_chosen][:_RUNNERS_UP]
        figures = [f"Log-likelihood: {chosen['log_likelihood']:.2f}"]
        figures += [f"{key.upper()}: {chosen[key]:.2f}" for key in ("bic", "aic", "icl")]
        part = f", on a sample of {chosen['rows']:,.0f}" * bool(chosen["rows"] < model.seen - 0.5)
        lines.append(f"{'   '.join(figures)}   (lower criteria are better{part})")
        if len(others):
            gaps = (
                f"{row['covariance_type']} with {row['n_components']} "
                f"({row[criterion] - chosen[criterion]:+.1f})"
                for _, row in others.iterrows()
            )
            lines.append(
                f"Chosen by {criterion.upper()} from {len(results)} fits. Next: {', '.join(gaps)}"
            )
    table = profile_table(model)
    shares = pd.DataFrame([[f"{weight:.1%}" for weight in model.mixture.weights]], ["Share"])
    shown = pd.concat([shares, table[:_MOST_COLUMNS]]).rename(columns="Cluster {}".format)
    lines += ["", shown.to_string()]
    if len(table) > _MOST_COLUMNS:
        lines.append(f"... and {len(table) - _MOST_COLUMNS:,} more columns; see components_.")
    legend = "Cells are means ± standard deviations"
    lines += [
        "",
        legend + ", or the commonest level and its share" * bool(model.schema.categorical) + ".",
    ]
    if unused := [column.name for column in model.schema.columns if column.kind == "unused"]:
        lines.append(f"Not used: {', '.join(unused)}.")
    return SummaryText("\n".join(lines))
