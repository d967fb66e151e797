"""What the commands that fit share: the table to learn from, and the classifier."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click
import pandas as pd

import gmmclf
from gmmclf.cli.class_values import parse_class_weight, parse_codes, parse_monotonic
from gmmclf.cli.console import say_notes
from gmmclf.cli.set_aside import SetAsideNote
from gmmclf.files.cells import count, quote, quote_some
from gmmclf.files.labels import UNLABELLED
from gmmclf.files.outcomes import Outcomes
from gmmclf.files.settings import Format, Roles
from gmmclf.files.training import TrainingTable, read_training_table
from gmmclf.scoring.text import as_text

if TYPE_CHECKING:
    from gmmclf import GMMClassifier

_EXAMPLES = {
    "iris": "load_iris",
    "wine": "load_wine",
    "wdbc": "load_breast_cancer",
    "digits": "load_digits",
}


def with_target(roles: Roles, path: str) -> Roles:
    """Return the roles with the target of a built-in table, unless they name another."""
    return replace(roles, target="target") if roles.target is None and _is_example(path) else roles


def read_table(path: str, roles: Roles, format: Format, **columns: Sequence[str]) -> TrainingTable:
    """Read a file or a built-in table. `columns` are the lists of `read_training_table`."""
    source = _example_csv(path) if _is_example(path) else path
    return read_training_table(source, with_target(roles, path), format, **columns)


def load_table(path: str, roles: Roles, format: Format, **columns: Sequence[str]) -> TrainingTable:
    """Read a table that a classifier can learn from, and tell the user how it was read."""
    if (target := with_target(roles, path).target) is None:
        raise click.UsageError(
            f"Missing option '--target'. Only {', '.join(_EXAMPLES)} need none.",
            click.get_current_context(),
        )
    data = read_table(path, roles, format, **columns)
    if (weights := data.outcomes.weights) is not None and not weights.all():
        rows = count(int((weights == 0).sum()), "row")
        data = data[weights > 0].noting(f"left out {rows} with a weight of 0")
    if len(classes := data.outcomes.classes) < 2:
        raise ValueError(
            f"the target {quote(target)} has only the class {quote(classes[0])}; "
            "a classifier needs two or more"
        )
    if blank := data.outcomes.n_unlabelled:
        data = data.noting(f"used {count(blank, 'row')} with an empty target as unlabelled")
    say_notes(data.notes)
    return data


def _is_example(path: str) -> bool:
    return path in _EXAMPLES and not os.path.isfile(path)


def fit_classifier(X: pd.DataFrame, outcomes: Outcomes, /, **parameters: Any) -> "GMMClassifier":
    """Fit a new classifier by the model options. It also learns from unlabelled rows."""
    if texts := parameters.pop("monotonic", None):
        parameters["monotonic_cst"] = parse_monotonic(texts, list(X), outcomes.classes)
    if texts := parameters.pop("codes", None):
        parameters["special_codes"] = parse_codes(texts, X.select_dtypes("number"))
    if texts := parameters.pop("class_weight", None):
        parameters["class_weight"] = parse_class_weight(texts, outcomes.classes)
    if parameters.pop("scorecard", None):
        if parameters.get("binning") is False:
            raise ValueError("a scorecard is binned, so leave out --no-binning")
        parameters["binning"] = "scorecard"
    unlabeled = None if outcomes.labelled.all() else UNLABELLED
    model = gmmclf.GMMClassifier(unlabeled=unlabeled, **parameters)
    return model.fit(X, outcomes.y, sample_weight=outcomes.weights, groups=outcomes.groups)


def fit_notes(model: "GMMClassifier", data: TrainingTable) -> list[str]:
    """Return what the user should know of a model that was fitted to all of `data`."""
    note = SetAsideNote("set aside {} far outside the usual values, as unknown")
    notes = note.add(model.set_aside_, data.places).notes
    unused = (name for name, kind in model.column_kinds_.items() if kind == "unused")
    if constant := [name for name in unused if data.X[name].nunique() < 2]:
        notes.append(f"left out {quote_some(constant)}: only one value")
    for name, codes in model.special_codes_.items():
        notes.append(f"in {quote(name)}, read {', '.join(map(as_text, codes))} as a special code")
    if model.search_results_["cautious"].any():
        notes.append(
            "the rows come in families of near copies, so strangers get a cautious answer; "
            "if a column names the subjects, give it as --group"
        )
    for name, sign in (model.monotonic_cst or {}).items():
        favoured = model.classes_[int(sign > 0)]
        notes.append(f"a higher {quote(name)} never makes {quote(favoured)} less likely")
    return notes


def _example_csv(name: str) -> io.BytesIO:
    """Return a built-in table as a file, so that every option works on it as on any other."""
    from sklearn import datasets

    data = getattr(datasets, _EXAMPLES[name])(as_frame=True)
    frame = data.frame.assign(target=data.target_names[data.target])
    return io.BytesIO(frame.to_csv(index=False).encode())
