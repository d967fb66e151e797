"""Plain answers to a reader's questions about a clustering."""

import numpy as np
import pandas as pd

from gmmclf.files.cells import count
from gmmclf.report.stability import DISSOLVED, STABLE
from gmmclf.report.verdict import Answer, Status, Verdict, worst_status
from gmmclf.report.wording import percent

SURE = 0.9  # a row's probability of its likeliest cluster
# A gap in BIC of this much is strong evidence (Kass and Raftery, 1995).
_STRONG = 6
_DISTINCT_SHARE = 0.8


def judge_clusters(
    fits: pd.DataFrame,
    criterion: str,
    sure_share: float,
    stability: np.ndarray | None,
    far: int,
    strays: int,
) -> Verdict:
    """Judge the first of `fits` against its rivals. One cluster has no `stability`."""
    chosen = int(fits["n_components"].iloc[0])
    answers = [_how_many(fits, chosen, criterion.upper())]
    if stability is None:
        headline = "The rows form one group, with no sign of separate clusters."
        if fits["n_components"].max() == 1:
            headline = "The rows are described as one group."
    else:
        separation, steadiness = _separation(sure_share), _stability(stability)
        answers += [separation, steadiness]
        link = "and" if (separation.status == "good") == (steadiness.status == "good") else "but"
        headline = (
            f"The model finds {chosen} clusters. They are {separation.short.lower()}, {link} "
            f"{steadiness.short.lower()} when the rows are resampled."
        )
    if strays:
        detail = "They did not shape the clusters. Check them for typing errors and codes."
        answers.append(
            Answer("Stray cells", "caution", f"{count(strays, 'cell')} set aside", detail)
        )
    if far:
        detail = "Check for typing errors and codes: one far value can bend a whole cluster."
        answers.append(
            Answer("Far rows", "caution", f"{count(far, 'row')} far from every cluster", detail)
        )
    return Verdict(headline, worst_status(answers), answers)


def _how_many(fits: pd.DataFrame, chosen: int, criterion: str) -> Answer:
    topic, rivals = "How many?", fits[fits["n_components"] != chosen]
    if rivals.empty:
        return Answer(topic, "good", count(chosen, "cluster"), "No other count was fitted.")
    other, gap = rivals["n_components"].iloc[0], rivals["gap"].iloc[0]
    detail = f"The next best count is {other}, with a {criterion} that is {gap:,.1f} higher."
    if gap < _STRONG:
        detail += f" A gap under {_STRONG} is weak evidence."
        return Answer(topic, "caution", f"{chosen}, or perhaps {other}", detail)
    if chosen == fits["n_components"].max():
        return Answer(
            topic, "caution", f"{chosen} or more", f"{detail} No larger count was fitted."
        )
    return Answer(topic, "good", count(chosen, "cluster"), detail)


def _separation(sure_share: float) -> Answer:
    detail = (
        f"{percent(sure_share)} of the rows are at least {percent(SURE)} sure of their cluster."
    )
    if sure_share >= _DISTINCT_SHARE:
        return Answer("Are they apart?", "good", "Well separated", detail)
    detail += " Clusters that overlap may be parts of one skewed group."
    return Answer("Are they apart?", "caution", "Overlapping", detail)


def _stability(means: np.ndarray) -> Answer:
    topic, weakest = "Would they be found again?", int(means.argmin())
    detail = (
        f"On resampled rows, the least stable is cluster {weakest}, with a similarity of "
        f"{means[weakest]:.2f} out of 1. From {STABLE} counts as stable."
    )
    if means.min() >= STABLE:
        return Answer(topic, "good", "Stable", detail)
    status: Status = "bad" if means.min() <= DISSOLVED else "caution"
    return Answer(topic, status, "Not all stable" if means.max() >= STABLE else "Unstable", detail)
