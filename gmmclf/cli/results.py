"""The CSV that `predict` and `cluster` write."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from gmmclf import GaussianMixture, GMMClassifier, decide
from gmmclf.cli.console import say_notes
from gmmclf.cli.reasons import reason_columns
from gmmclf.cli.saved_model import class_labels, model_input
from gmmclf.cli.set_aside import SetAsideNote
from gmmclf.decisions import Costs
from gmmclf.estimators.classifier import flags_of
from gmmclf.files.atomic import atomic_write
from gmmclf.files.cells import quote
from gmmclf.files.features import FeatureReader
from gmmclf.files.forecasts import PROBABILITY_PREFIX
from gmmclf.files.output import write_columns

_PRIOR_SAMPLE_CELLS = 2_000_000


class Certainty(NamedTuple):
    """The intervals and the prediction sets that are asked for."""

    level: float | None
    coverage: float | None
    by_class: bool

    def names(self, labels: list[str]) -> list[str]:
        limits = [f"{end}_{label}" for label in labels for end in ("lower", "upper")]
        return limits * bool(self.level) + ["set"] * bool(self.coverage)

    def columns(self, model: GMMClassifier, X: pd.DataFrame) -> Iterator[np.ndarray]:
        if self.level:
            yield from np.dstack(model.predict_interval(X, self.level)).reshape(len(X), -1).T
        if self.coverage:
            sets = model.predict_set(X, self.coverage, by_class=self.by_class)
            labels = class_labels(model)
            yield np.array(["; ".join(compress(labels, row)) for row in sets], object)


def csv_header(
    model: GMMClassifier | GaussianMixture,
    kept: Iterable[str],
    reasons: int = 0,
    certainty: Certainty | None = None,
) -> list[str]:
    """Return the names of a model's results, followed by those of the `kept` columns."""
    if isinstance(model, GMMClassifier):
        choice, labels = "prediction", class_labels(model)
    else:
        choice, labels = "cluster", list(map(str, range(model.n_components_)))
    header = [choice, *(PROBABILITY_PREFIX + label for label in labels), "typicality"]
    header += certainty.names(labels) if certainty else []
    header += [f"reason_{rank + 1}" for rank in range(reasons)]
    header += ["flags"] * isinstance(model, GMMClassifier)
    for name in kept:
        if name in header:
            raise ValueError(f"--keep would write two columns called {quote(name)}; rename one")
        header.append(name)
    return header


def write_csv(
    output: str, header: list[str], blocks: Iterable[Sequence], rows: int, progress: bool
) -> None:
    """Write blocks of columns, with this many `rows` in all, to a file or to "-"."""
    with (
        nullcontext(sys.stdout.buffer) if output == "-" else atomic_write(output) as stream,
        # A bar would be torn by rows that scroll past on the same terminal.
        tqdm(total=rows, unit="row", disable=not progress or stream.isatty(), leave=False) as bar,
    ):
        # The header waits for the first rows, so that a refusal of those writes nothing.
        pending = [[name] for name in header]
        for columns in blocks:
            write_columns(stream, pending)
            write_columns(stream, columns)
            pending = []
            bar.update(len(columns[0]))
        write_columns(stream, pending)
        stream.flush()


def cluster_columns(model: GaussianMixture, X: pd.DataFrame) -> list[np.ndarray]:
    """Return each row's likeliest cluster, its probability of each, and its typicality."""
    proba = model.predict_proba(X := model_input(model, X))
    return [proba.argmax(axis=1), *proba.T, model.typicality(X)]


def class_columns(
    model: GMMClassifier,
    reader: FeatureReader,
    costs: Costs,
    review_cost: float | None,
    reasons: int,
    certainty: Certainty,
) -> Iterator[tuple[list[np.ndarray], pd.DataFrame]]:
    """Yield a classifier's results for each chunk, with the chunk's verbatim cells."""
    labels, set_aside = class_labels(model), SetAsideNote("found {} far outside the usual values")
    for X, cells in reader:
        proba = model.predict_proba(X := model_input(model, X))
        actions = decide(proba, labels, costs, review_cost)
        columns = [actions, *proba.T, model.typicality(X), *certainty.columns(model, X)]
        if reasons:
            typed = pd.DataFrame({name: cells[at] for name, at in reader.positions.items()})
            columns += reason_columns(model, labels, X, typed, actions, proba, reasons)
        set_aside.add(model.set_aside(X), X.index)
        yield [*columns, flags_of(model, X)], cells
    reader.table.notes += set_aside.notes


def with_estimated_priors(model: GMMClassifier, reader: FeatureReader) -> GMMClassifier:
    """Adjust a model to the class shares in a table, or in a random sample of a large one."""
    share = _PRIOR_SAMPLE_CELLS / (reader.rows * len(model.column_kinds_))
    random = np.random.default_rng(0)
    sample = pd.concat(X[random.random(len(X)) < share] for X, _ in reader)
    priors, bounds = model.estimate_priors(model_input(model, sample), return_interval=True)
    shares = (
        f"{label}={prior:.3g} ({low:.3g} to {high:.3g})"
        for label, prior, (low, high) in zip(class_labels(model), priors, bounds, strict=True)
    )
    say_notes([f"estimated priors, with 95% intervals: {', '.join(shares)}"])
    return model.with_priors(priors)
