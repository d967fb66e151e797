"""Scoring copies of rows that keep only some of their columns, and sharing a score among those."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gmmclf.encoding.schema import Schema
from gmmclf.model.passes import PASS_ROWS, in_blocks
from gmmclf.model.population import used_columns
from gmmclf.model.shapley import is_exact, shapley_values
from gmmclf.scoring.rows import Rows

# The copies along one ordering have monotone blanks, which a dense covariance scores far quicker.
# With this many cells, that repays giving them a pass of their own.
_OWN_PASS_CELLS = 32_000


@dataclass(frozen=True, eq=False)
class Coalitions:
    """Its methods give (n, the schema's columns) values. An unused column gets 0."""

    schema: Schema
    rows: Rows
    score: Callable[[Rows, np.ndarray], np.ndarray]  # of copies, given their rows' positions
    threads: int

    def shapley_values(self, orderings: int | None = None) -> np.ndarray:
        """Share out each row's score, which must be 0 if nothing is known of it."""
        d = len(self._used)

        def share_out(at: np.ndarray) -> np.ndarray:
            copies = len(at) * d
            at_once = 1 if copies * d >= _OWN_PASS_CELLS else PASS_ROWS // copies
            return shapley_values(partial(self._scores, at), d, orderings, at_once, self.threads)

        return self._by_column(share_out, 2**d if is_exact(d, orderings) else d)

    def without_each(self) -> np.ndarray:
        """Score each row without each of its columns in turn."""
        all_but_one = ~np.eye(len(self._used), dtype=bool)
        return self._by_column(lambda at: self._scores(at, all_but_one).T, len(all_but_one))

    @cached_property
    def _used(self) -> list[int]:
        return used_columns(self.schema)

    def _by_column(self, ask: Callable[[np.ndarray], np.ndarray], copies: int) -> np.ndarray:
        values = np.zeros((len(self.rows), len(self.schema.columns)))
        if self._used:
            values[:, self._used] = in_blocks(ask, len(self.rows), copies, self.threads)
        return values

    def _scores(self, at: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Return the (M, rows) scores, given each of (M, d) sets of used columns."""
        hidden, scores = np.ones((len(known), len(self.schema.columns)), bool), []
        hidden[:, self._used] = ~known
        step = PASS_ROWS // len(at)
        for some in np.split(hidden, range(step, len(hidden), step)):
            each = np.tile(at, len(some))
            copies = self.schema.without_columns(self.rows[each], some.repeat(len(at), axis=0))
            scores.append(self.score(copies, each))
        return np.concatenate(scores).reshape(len(known), -1)
