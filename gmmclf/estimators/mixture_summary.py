"""A clustering as text."""

import pandas as pd

from gmmclf.engine.covariance.eigenvalue import in_words, letters_of
from gmmclf.engine.covariance.low_rank import LowRankCovariance
from gmmclf.estimators.summary_text import SummaryText, profile_table
from gmmclf.files.cells import count
from gmmclf.model.clustering import Clustering

_RUNNERS_UP = 3
_MOST_COLUMNS = 40


def describe_model(model: Clustering) -> str:
    """Name a model, as in "VEV (varying volume, equal shape, varying orientation)"."""
    name, letters = model.covariance_model.name, letters_of(model.covariance_model)
    if isinstance(covariance := model.mixture.covariance, LowRankCovariance):
        return f"{name} (a diagonal plus {count(covariance.rank, 'factor')})"
    return f"{name} ({in_words(letters)})" if letters else name


def summarise(model: Clustering, criterion: str) -> SummaryText:
    components, name = len(model.mixture.weights), model.covariance_model.name
    results = pd.DataFrame(model.search_results)
    rows = max(model.seen, *results.get("rows", [0]))  # weights may sum to less than the rows
    lines = [
        f"Gaussian mixture of {components} component{'s' * (components != 1)}",
        f"Covariances: {describe_model(model)}",
        f"Rows: {rows:,.0f}   Parameters: {model.parameter_count:,}",
    ]
    if "found" in results:  # release 0.1 did not save these
        results = results[results["found"]].sort_values(criterion, kind="stable")
        is_chosen = (results["covariance_type"] == name) & (results["n_components"] == components)
        chosen, others = results[is_chosen].iloc[0], results[~is_chosen][:_RUNNERS_UP]
        figures = [f"Log-likelihood: {chosen['log_likelihood']:.2f}"]
        figures += [f"{key.upper()}: {chosen[key]:.2f}" for key in ("bic", "aic", "icl")]
        part = f"; they count {chosen['rows']:,.0f} rows" * bool(chosen["rows"] < rows - 0.5)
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
    table = profile_table(model.schema, model.profiles())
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
    if strays := len(model.set_aside.rows):
        lines.append(f"Set aside: {count(strays, 'stray cell')}; see set_aside_.")
    return SummaryText("\n".join(lines))
