"""Which far values are errors, which are codes, and which are real."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmmclf.encoding.bulk import find_bulk
from gmmclf.scoring.rows import Rows

R = np.random.default_rng(0)
NORMAL = R.normal(size=2000)


def bulk_of(*parts, rare=None):
    """The last `rare` rows are a class of their own."""
    column = np.concatenate(parts).astype(float)
    labels = np.arange(len(column)) % 2
    if rare:
        labels[-rare:] = 2
    return find_bulk(column, Rows.of(column[:, None], labels=labels))


@given(st.floats(min_value=30, allow_infinity=False), st.sampled_from([-1, 1]))
def test_one_far_value_is_outside(size, sign):
    bulk = bulk_of(NORMAL, [sign * size])
    assert (bulk.low, bulk.high, bulk.codes) == (NORMAL.min(), NORMAL.max(), ())


@pytest.mark.parametrize(
    "column",
    [
        R.lognormal(0, 2, 2000),
        np.r_[np.zeros(1900), R.exponential(50, 100)],
        np.r_[NORMAL, NORMAL[:1500] + 500],
        np.r_[NORMAL, NORMAL[:40] + 500],
        R.choice([0, 1, 2, 5, 10, 50], 500),
    ],
    ids=["heavy tail", "spike", "two clusters", "small cluster", "few values"],
)
def test_natural_columns_are_kept(column):
    bulk = bulk_of(column)
    assert ((column < bulk.low) | (column > bulk.high)).sum() <= 1


def test_slips_of_unit_are_outside_but_a_rare_class_is_not():
    far = 1000 * (5 + NORMAL[:12])
    assert bulk_of(5 + NORMAL, far).high < 10
    assert bulk_of(5 + NORMAL, far, rare=12).high == far.max()
    assert bulk_of(5 + NORMAL, far, [1e12], rare=13).high == far.max()


@pytest.mark.parametrize("measurements", [NORMAL, R.integers(1, 6, 2000), R.integers(2, size=2000)])
def test_frequent_far_values_are_codes(measurements):
    bulk = bulk_of(measurements, [-999] * 160, [9999] * 5)
    assert (bulk.low, bulk.high) == (measurements.min(), measurements.max())
    assert bulk.codes == (-999, 9999)
