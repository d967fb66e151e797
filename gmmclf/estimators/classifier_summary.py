"""A classifier as text."""

import textwrap
from collections import Counter

import numpy as np
import pandas as pd

from gmmclf.drawing import some_of
from gmmclf.estimators.summary_text import SummaryText, profile_table
from gmmclf.export.points import is_scorecard, printed
from gmmclf.model.ensemble import Ensemble
from gmmclf.scoring.encoders import bent_count
from gmmclf.scoring.scorer import Scorer

_MOST_CLASSES = 30
_MOST_COMPONENTS = 6
_MOST_COLUMNS = 40
_WIDTH = 100


def summarise(model: Ensemble) -> SummaryText:
    scorer = Scorer(model.schema, model.bounds, model.average, model.classes, None)
    if is_scorecard(scorer):
        return SummaryText(f"{_overview(model)}\n\n{_points(scorer)}")
    members = _members(model)
    heading = "One mixture" if len(members) == 1 else f"The average of {len(members)} mixtures"
    parts = [_overview(model), f"{heading}:\n{members.to_string(index=False)}", _components(model)]
    return SummaryText("\n\n".join(parts))


def _overview(model: Ensemble) -> str:
    average, columns = model.average, model.schema.columns

    def by_class(shares: np.ndarray) -> str:
        pairs = zip(model.classes, shares, strict=True)
        return some_of([f"{label} {share:.1%}" for label, share in pairs], most=_MOST_CLASSES)

    kinds = Counter(column.kind for column in columns if column.kind != "unused")
    lines = [
        f"Gaussian mixture classifier of {len(model.classes):,} classes, "
        f"fitted to {model.history.seen:,.0f} cases",
        f"Classes: {by_class(average.base_rate)}",
    ]
    if average.priors is not None:
        lines.append(f"Adjusted to: {by_class(average.priors)}")
    lines.append(f"Columns: {', '.join(f'{n:,} {kind}' for kind, n in kinds.items()) or 'none'}")
    if unused := [column.name for column in columns if column.kind == "unused"]:
        lines.append(f"Not used: {some_of(unused, most=_MOST_COLUMNS)}")
    return "\n".join(textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines)


def _points(scorer: Scorer) -> str:
    advice, table = printed(scorer)
    names = table["Column"].mask(table["Column"].duplicated(), "")
    rows = [table.columns, *table.assign(Column=names).to_numpy()]
    first, second, third = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    lines = (f"{name:{first}}  {cell:{second}}  {points:>{third}}" for name, cell, points in rows)
    return "\n".join([textwrap.fill(f"Scorecard. {advice}", _WIDTH), "", *lines])


def _members(model: Ensemble) -> pd.DataFrame:
    results, rows, numbers = model.search_results, [], len(model.schema.numeric)
    has_families = any(member.is_cautious for member in model.average.members)
    for member in model.average.members:
        trial = member.recipe.trial
        encoder, constraint = member.encoder, member.recipe.covariance_model
        tail_df = getattr(member.mixture, "tail_df", np.inf)
        row = {
            "Weight": f"{member.weight:.0%}",
            "Kind": member.recipe.kind,
            "Components": len(member.mixture.weights),
            "Covariance": constraint.name if constraint else "-",
            "Bent columns": bent_count(encoder) if constraint else "-",
            "Left out": numbers - encoder.check(numbers) or "-",
            "For": ("strangers" if member.is_cautious else "relatives") if has_families else "-",
            "Tails": f"t({tail_df:g})" if np.isfinite(tail_df) else "-",
            "Held-out log loss": _figure(results["log_loss"][trial], ".3f"),
            "BIC": _figure(results["bic"][trial], ".2f"),
        }
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "-").any()]


def _figure(value: float, style: str) -> str:
    return "-" if np.isnan(value) else format(value, style)


def _components(model: Ensemble) -> str:
    """List the components, taking each class's heaviest before any class's second."""
    every = model.profiles.table(model.schema, model.classes, model.average)
    heaviest = every.sort_values("weight", ascending=False, kind="stable")
    turns = heaviest.groupby("class").cumcount().sort_values(kind="stable")
    shown = every.loc[turns.index[:_MOST_COMPONENTS]].sort_index()
    shown = shown.sort_values("class", kind="stable")
    facts = {
        "Class": shown["class"].astype(str),
        "Share": shown["weight"].map("{:.1%}".format),
        "Purity": shown["purity"].map("{:.0%}".format),
    }
    cells = profile_table(model.schema, shown)
    rows = [pd.DataFrame(facts).T, cells[:_MOST_COLUMNS]]
    table = pd.concat(rows).set_axis([f"#{number}" for number in shown.index], axis=1)
    lines = [
        "Components:"
        if len(shown) == len(every)
        else f"The heaviest {len(shown)} of {len(every):,} components (all are in components_):",
        table.to_string(),
    ]
    if len(cells) > _MOST_COLUMNS:
        lines.append(f"... and {len(cells) - _MOST_COLUMNS:,} more columns")
    levels = ", or the commonest level and its share" * bool(model.schema.categorical)
    lines += ["", f"Cells are medians ± half the central 68%{levels}."]
    lines.append("Purity is the class's share of the rows that the component claims.")
    return "\n".join(lines)
