import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gmmclf.encoding.sorting import sorted_runs


@given(st.integers(0, 60), st.integers(1, 4), st.sampled_from([1, 3, 40, 9999]), st.integers(0, 99))
def test_rows_are_sorted_as_python_sorts_lists(n, d, values, seed):
    generator = np.random.default_rng(seed)
    keys, breaks = generator.integers(values, size=(n, d)), generator.integers(2, size=(2, n))
    keys = np.where(keys == 2, np.inf, keys)
    order, starts = sorted_runs(keys, *breaks)
    assert order.tolist() == sorted(range(n), key=lambda i: [*keys[i], *breaks[:, i]])
    rows = keys[order].tolist()
    assert starts.tolist() == [row not in rows[:i] for i, row in enumerate(rows)]
