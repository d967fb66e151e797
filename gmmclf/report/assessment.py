"""Assess one or several models' probabilities on the same rows."""

import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gmmclf.calibration.forecast import Forecast
from gmmclf.report import wording
from gmmclf.report.evidence import Evidence, gather
from gmmclf.report.scores import SCORE_NAMES, Estimate, base_rate_scores, scores
from gmmclf.report.verdict import Verdict, judge

Probabilities = ArrayLike | Mapping[str, ArrayLike]


@dataclass(frozen=True, repr=False)
class Assessment:
    """What a report says, as values. The first of ``models`` is its subject."""

    verdict: Verdict
    models: dict[str, Evidence]
    base_rate: dict[str, float]
    training: dict[str, Estimate] | None
    classes: list
    class_counts: np.ndarray
    n_groups: int | None
    is_weighted: bool

    @property
    def subject(self) -> Evidence:
        return next(iter(self.models.values()))

    @property
    def n_rows(self) -> int:
        return int(self.class_counts.sum())

    def summary(self) -> str:
        """The verdict and the scores, as a few lines of plain text."""
        answers = [
            textwrap.fill(f"{answer.topic}: {answer.detail}", 88, subsequent_indent="  ")
            for answer in self.verdict.answers
        ]
        table = {
            name: {
                SCORE_NAMES[key]: f"{wording.score(e.value, key)} ({wording.interval(e, key)})"
                for key, e in model.scores.items()
            }
            for name, model in self.models.items()
        }
        base_rate = [wording.score(self.base_rate[key], key) for key in self.subject.scores]
        frame = pd.DataFrame(table)
        frame.insert(len(table), "base rate", base_rate, allow_duplicates=True)
        caption = f"{self.n_rows:,} rows, {len(self.classes)} classes; 95% intervals in brackets"
        return "\n".join([self.verdict.headline, "", *answers, "", caption, frame.to_string()])

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values that are valid in strict JSON."""
        subject, *others = self.models
        training = {key: asdict(e) for key, e in (self.training or {}).items()}
        return {
            "verdict": asdict(self.verdict),
            "n_rows": self.n_rows,
            "n_groups": self.n_groups,
            "classes": [_json_label(label) for label in self.classes],
            "class_counts": self.class_counts.tolist(),
            "model": subject,
            **_evidence_dict(self.subject),
            "base_rate": {key: self.base_rate[key] for key in self.subject.scores},
            "training": training or None,
            "others": {
                name: {
                    **_evidence_dict(self.models[name]),
                    "extra_log_loss": asdict(self.models[name].extra_log_loss),
                }
                for name in others
            },
        }

    def __repr__(self) -> str:
        return self.summary()


def assess(
    y: ArrayLike,
    proba: Probabilities,
    *,
    classes: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    train_proba: ArrayLike | None = None,
) -> Assessment:
    """Measure held-out probabilities as ``write_report`` does, without writing a page."""
    named = proba if isinstance(proba, Mapping) else {"model": proba}
    if not named:
        raise ValueError("proba is an empty dict; give at least one model's probabilities")
    first, *_ = named
    subject = Forecast.check(y, named[first], classes, sample_weight, groups)
    counts = np.bincount(subject.truth, minlength=len(subject.classes))
    if np.count_nonzero(counts) < 2:
        only = subject.classes[counts.argmax()]
        raise ValueError(f"every row has the class {only!r}; a report needs at least two classes")
    n_groups = None if subject.groups is None else len(np.unique(subject.groups))
    if n_groups == 1:
        raise ValueError("every row is in one group; intervals need at least two groups")

    def on_the_same_rows(values: ArrayLike, name: str) -> Forecast:
        try:
            return Forecast.check(y, values, subject.classes, sample_weight, groups)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error

    models = {
        str(name): gather(subject if name == first else on_the_same_rows(values, name), subject)
        for name, values in named.items()
    }
    base_rate = base_rate_scores(subject)
    training = None if train_proba is None else on_the_same_rows(train_proba, "train_proba")
    return Assessment(
        verdict=judge(models, subject.classes, base_rate["log_loss"], len(subject.truth)),
        models=models,
        base_rate=base_rate,
        training=None if training is None else scores(training),
        classes=subject.classes,
        class_counts=counts,
        n_groups=n_groups,
        is_weighted=sample_weight is not None,
    )


def _evidence_dict(model: Evidence) -> dict[str, Any]:
    curves = [
        {
            "class": _json_label(curve.label),
            "ece": curve.ece,
            "ece_by_chance": curve.ece_by_chance,
            "pvalue": curve.pvalue,
            "worst_gap": asdict(curve.worst_gap),
        }
        for curve in model.reliability
    ]
    return {
        "scores": {key: asdict(value) for key, value in model.scores.items()},
        "skill": {key: asdict(value) for key, value in model.skill.items()},
        "calibration": {
            "pvalue": model.pvalue,
            "ece": curves[0]["ece"],
            "ece_by_chance": curves[0]["ece_by_chance"],
            "curves": curves,
        },
        "decomposition": {key: asdict(value) for key, value in model.decomposition.items()},
        "confusion": model.confusion.tolist(),
    }


def _json_label(label: Any) -> Any:
    is_finite_float = isinstance(label, float) and np.isfinite(label)
    return label if is_finite_float or isinstance(label, str | int | None) else str(label)
