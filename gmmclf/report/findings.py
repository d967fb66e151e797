"""Everything that is measured for a report, before any verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmmclf.calibration.totals import Totals
from gmmclf.report.evidence import Evidence
from gmmclf.report.scores import Estimate
from gmmclf.report.subgroups import Subgroup


@dataclass(frozen=True, repr=False)
class Findings:
    """The first of ``models`` is the report's subject, and ``subgroups`` are about it.

    ``shown_class`` is the class that is drawn where only one can be. ``effective_rows`` is the
    number of equally weighted rows that would be as informative.
    """

    models: dict[str, Evidence]
    base_rate: dict[str, float]
    training: dict[str, Estimate] | None
    subgroups: list[Subgroup]
    classes: list
    shown_class: Any
    class_counts: np.ndarray
    n_groups: int | None
    effective_rows: float
    is_weighted: bool

    @property
    def subject(self) -> Evidence:
        return next(iter(self.models.values()))

    @property
    def n_rows(self) -> int:
        return int(self.class_counts.sum())

    @property
    def shown_totals(self) -> Totals:
        return self.subject.totals[self.classes.index(self.shown_class)]

    @property
    def subgroups_by_column(self) -> dict[str, list[Subgroup]]:
        columns: dict[str, list[Subgroup]] = {}
        for subgroup in self.subgroups:
            columns.setdefault(subgroup.column, []).append(subgroup)
        return columns
