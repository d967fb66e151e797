"""Reading the part of a model file that a service needs, without importing the rest of gmmclf."""

import os
from typing import Any

from gmmclf.scoring.scorer import Scorer
from gmmclf.storage.archive import blaming, read_archive
from gmmclf.storage.records import SCORER_FIELDS, read_scorer
from gmmclf.storage.values import as_dict


def load_scorer(path: str | os.PathLike[str]) -> Scorer:
    """Open a model file for scoring alone. It needs only NumPy, and runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        A file that `save` wrote, in this release or an earlier one.

    Returns
    -------
    Scorer

    Raises
    ------
    ValueError
        If the file is foreign, damaged, too large, or newer than this release.
    """
    version, section = read_archive(path, _scorer_section)
    if version == 1:  # its conversion needs the whole library
        from gmmclf.storage.model_file import plain_scorer, read_model

        return plain_scorer(read_model(path))
    with blaming(path):
        scorer = read_scorer(section)
        scorer.check()
    return scorer


def _scorer_section(version: int, contents: dict[str, Any]) -> Any:
    if version != 2:
        return contents.get("scorer")
    fields = contents | contents["model"]
    return as_dict({name: fields[name] for name in SCORER_FIELDS if name in fields})
