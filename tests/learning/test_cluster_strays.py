"""A cluster search among typing errors, small far groups and columns with one value."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import gmmclf
from gmmclf import GaussianMixture
from gmmclf.learning.clustering.far_groups import is_far, with_far_groups
from gmmclf.learning.clustering.sketch import Sketch
from gmmclf.scoring.rows import Rows


def three_blobs(n=600, seed=0):
    truth = np.arange(n) % 3
    return np.random.default_rng(seed).normal(size=(n, 3)) + 7 * np.eye(3, k=-1)[truth], truth


def quick(**params):
    return GaussianMixture(range(1, 7), covariance_type=["EII", "EVI", "VVI", "VVV"], **params)


def named(model):
    return [(row, int(column[1:])) for row, column, _ in model.set_aside_.to_numpy()]


def assert_finds(model, X, truth, skipped=0):
    assert model.n_components_ == len(set(truth))
    assert adjusted_rand_score(truth[skipped:], model.predict(X[skipped:])) > 0.98


def spoilt():
    """Return blobs with a column that is 0 throughout one of them, and a typing error."""
    X, truth = three_blobs()
    X[truth == 0, 2], X[1, 0] = 0, 99999
    return X, truth


@pytest.mark.parametrize("value", [40, 999, 99999, -1e300])
def test_one_typing_error_is_named_and_leaves_three_clusters(value):
    X, truth = three_blobs(1000)
    X[0, 1] = value
    model = GaussianMixture("auto", covariance_type="auto").fit(X)
    assert_finds(model, X, truth, 1)
    assert model.set_aside_.to_dict("records") == [{"row": 0, "column": "x1", "value": value}]
    assert "Set aside: 1 stray cell;" in model.summary()


@given(
    seed=st.integers(0, 1000),
    errors=st.dictionaries(
        st.integers(0, 299),
        st.tuples(st.integers(0, 2), st.sampled_from([-1, 1]), st.floats(1.5, 12)),
        max_size=4,
    ),
)
def test_a_few_far_cells_give_the_fit_that_blanks_would(seed, errors):
    X = three_blobs(300, seed)[0]
    blank = X.copy()
    for row, (column, sign, digits) in errors.items():
        X[row, column], blank[row, column] = sign * 10**digits, np.nan
    model, expected = (GaussianMixture(range(1, 5)).fit(table) for table in (X, blank))
    assert named(model) == [tuple(cell) for cell in np.argwhere(np.isnan(blank))]
    assert_allclose(model.means_, expected.means_, atol=1e-3)


@pytest.mark.parametrize("kind", ["cells", "one column", "rows", "code"])
def test_scattered_strays_make_no_cluster(kind):
    (X, truth), r, count = three_blobs(), np.random.default_rng(1), 10
    if kind == "cells":
        X[range(count), r.integers(3, size=count)] = 10 ** r.uniform(1.5, 5, count)
    elif kind == "rows":
        X[:count] = r.uniform(-200, 200, (count, 3))
    else:
        X[:count, 1] = 999 if kind == "code" else r.uniform(100, 1000, count)
    model = quick().fit(X)
    assert_finds(model, X, truth, count)
    assert set(model.set_aside_["row"]) == set(range(count))


@pytest.mark.parametrize(
    ("count", "centre"), [(5, [30] * 3), (6, [0, 0, 40]), (10, [-9] * 3), (8, [99999] * 3)]
)
def test_a_small_far_group_is_a_cluster_beside_an_error(count, centre):
    X, truth = three_blobs()
    X[-count:], truth[-count:] = np.random.default_rng(1).normal(centre, size=(count, 3)), 3
    X[0, 0] = -500
    model = quick().fit(X)
    assert_finds(model, X, truth, 1)
    assert named(model) == [(0, 0)]


@pytest.mark.parametrize(("most_clusters", "kept"), [(9, 30), (40, 34)])
def test_far_groups_stop_at_as_many_as_could_be_clusters(most_clusters, kept):
    r = np.random.default_rng(0)
    sketch = Sketch.of(Rows.of(r.normal(size=(2000, 34))), seed=0)
    far = Rows.of(r.normal(1000 * np.eye(34).repeat(6, axis=0)))
    grown = with_far_groups(sketch, far, most_clusters)
    assert np.count_nonzero(~is_far(grown, far)) == 6 * kept


def test_a_group_on_another_scale_is_kept():
    X = three_blobs()[0]
    X[:30, 2] = 2000 * np.random.default_rng(1).lognormal(0, 0.5, 30)
    model = quick().fit(X)
    assert named(model) == []
    assert not set(model.predict(X[:30])) & set(model.predict(X[30:]))


def test_a_long_table_tells_a_group_from_errors_that_its_sample_lacks(sized):
    X, truth = three_blobs(30_000)
    X[-10:], truth[-10:] = np.random.default_rng(1).normal(60, size=(10, 3)), 3
    X[:3, 1] = [999, -5000, 40]
    model = sized(quick(), search_rows=1000).fit(X)
    assert_finds(model, X, truth, 3)
    assert named(model) == [(0, 1), (1, 1), (2, 1)]
    assert model.weights_.min() * 30_000 == pytest.approx(10, abs=0.01)


@pytest.mark.parametrize("kind", ["inside", "far", "rounded", "every column", "few rows"])
def test_a_cluster_may_have_one_value_in_a_column(kind):
    X, truth = three_blobs(90 if kind == "few rows" else 600)
    X[:, 2] = {"far": X[:, 2] + 1000, "rounded": X[:, 2].round()}.get(kind, X[:, 2]) + 0.0
    X[truth == 0, 0 if kind == "every column" else 2 :] = 0
    model = GaussianMixture("auto", covariance_type="auto").fit(X)
    assert_finds(model, X, truth)
    assert named(model) == []
    assert model.means_[model.predict(X[:1])[0], 2] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("size", "value"), [(45, 0), (45, 9999), (150, 9999), (150, 1e9)])
def test_a_cluster_with_one_far_value_is_no_code(size, value):
    X, truth = three_blobs()
    X[:, 2] += 1000
    X[:size, :2] = np.random.default_rng(1).normal(-8, size=(size, 2))
    X[:size, 2], truth[:size] = value, 3
    model = quick().fit(X)
    assert_finds(model, X, truth)
    assert named(model) == []


def with_a_fourth_column(n, values):
    X, truth = three_blobs(n)
    return np.c_[X, np.random.default_rng(1).choice(values, n)].astype(float), truth


@pytest.mark.parametrize(("n", "share"), [(300, 0.2), (300, 0.6), (9000, 0.05), (9000, 0.4)])
@pytest.mark.parametrize("code", [-1, 999, 365243])
def test_a_code_is_unknown_however_many_rows_have_it(sized, code, n, share):
    blank, truth = with_a_fourth_column(n, np.random.default_rng(2).normal(20, 3, n))
    blank[: int(share * n), 3] = np.nan
    X = np.nan_to_num(blank, nan=code)
    model = sized(quick(), search_rows=3000).fit(X)
    assert named(model) == [(row, 3) for row in range(int(share * n))]
    assert_finds(model, X, truth)
    assert_allclose(model.means_[:, 3], 20, atol=2)
    assert_allclose(model.scorer().predict_proba(X), model.predict_proba(blank), atol=1e-9)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([110, 115, 120, 220, 230, 240], []),
        ([1, 2, 3, 4, 5, 99], [99]),
        ([*range(100, 110), *[500] * 5], []),
        ([*range(100, 111), *[500] * 5], [500]),
        ([*range(100, 111), 0, 0], []),
        ([*range(100, 113), 0], [0]),
    ],
)
def test_settings_and_common_zeros_are_no_codes(values, codes):
    X = with_a_fourth_column(6000, values)[0]
    assert quick().fit(X).set_aside_["value"].unique().tolist() == codes


@pytest.mark.parametrize("count", [8, 90, 180])
@pytest.mark.parametrize("unit", [1e7, 1e12])
def test_a_group_in_a_vastly_larger_unit_hides_no_other_cluster(count, unit):
    X, truth = three_blobs(300)
    X[:count, 2] = unit * np.random.default_rng(1).uniform(1, 1.1, count)
    model = GaussianMixture("auto", covariance_type=["full", "diag"]).fit(X)
    assert adjusted_rand_score(truth[count:], model.predict(X[count:])) > 0.95


@pytest.mark.parametrize("count", [3, "auto"])
def test_a_column_past_the_limits_of_size_is_refused(count):
    X, truth = three_blobs()
    for unit in (1e-99, 1e98):
        assert_finds(GaussianMixture(count).fit(X * [unit, 1, 1]), X * [unit, 1, 1], truth)
    for unit in (1e-102, 1e101, 1e300):
        with pytest.raises(ValueError, match=r"Column 'x0' reaches .* Change its unit"):
            GaussianMixture(count).fit(X * [unit, 1, 1])


def test_one_vast_cell_is_set_aside_by_a_search_and_otherwise_refused():
    X = three_blobs()[0]
    X[5, 1] = np.finfo(float).max
    assert named(quick().fit(X)) == [(5, 1)]
    with pytest.raises(ValueError, match=r"Column 'x1' reaches 1\.8e"):
        GaussianMixture(3).fit(X)


def test_one_size_and_type_is_the_plain_mathematics():
    X = spoilt()[0]
    model = GaussianMixture(1).fit(X)
    assert named(model) == []
    assert_allclose(model.means_[0], X.mean(axis=0))
    X, truth = three_blobs(1000, seed=7)
    X[truth == 0, 2] = 0
    model = GaussianMixture(3, random_state=7).fit(X)
    assert_finds(model, X, truth)
    assert model.covariances_[:, 2, 2].min() == pytest.approx(1e-6 * X[:, 2].var(), rel=0.01)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_a_stream_names_the_strays_of_each_batch(order):
    (X, truth), model = spoilt(), quick()
    for batch in np.split(X[order], 4):
        assert named(model.partial_fit(batch)) == [tuple(it) for it in np.argwhere(batch > 999)]
    assert_finds(model, X, truth, 2)


def test_a_saved_search_keeps_the_places_and_goes_on(tmp_path):
    X, truth = spoilt()
    model = quick().fit(X[:300])
    model.save(tmp_path / "model")
    opened = gmmclf.load(tmp_path / "model")
    assert named(opened) == [(1, 0)]
    assert opened.set_aside_["value"].isna().all()
    assert_array_equal(opened.predict_proba(X), model.predict_proba(X))
    assert_finds(opened.partial_fit(X[300:]).partial_fit(X[:300]), X, truth, 2)


@pytest.mark.parametrize("way", ["fit", "partial_fit"])
def test_a_stray_cell_is_unknown_in_predictions_too(way, tmp_path):
    X, truth = three_blobs()
    blank = X.copy()
    X[:6, 2], blank[:6, 2] = [999, -999, 40, -40, 1e9, 25], np.nan
    model = getattr(quick(), way)(X)
    model.save(tmp_path / "model")
    assert_finds(model, X, truth)
    for it in (model, gmmclf.load(tmp_path / "model"), gmmclf.load_scorer(tmp_path / "model")):
        assert_allclose(it.predict_proba(X), model.predict_proba(blank), atol=1e-9)
    assert model.typicality(X)[:6].max() < 1e-9


def test_a_warm_start_of_a_search_stays_guarded():
    X, truth = spoilt()
    assert_finds(quick(warm_start=True).fit(X).fit(X), X, truth, 2)


def test_dask_sets_the_same_cells_aside():
    X = spoilt()[0]
    X[450, 1] = -999
    frame = pd.DataFrame(X).add_prefix("x")
    model = quick().fit(dd.from_pandas(frame, npartitions=3))
    assert named(model) == [(1, 0), (450, 1)]
    assert_allclose(model.means_, quick().fit(frame).means_, atol=1e-6)


def test_a_row_without_weight_is_not_named_and_shifts_no_other():
    X, weights = spoilt()[0], np.ones(600)
    X[0, 1], weights[0] = 5000, 0
    assert named(quick().fit(X, sample_weight=weights)) == [(1, 0)]
    assert named(quick().partial_fit(X, sample_weight=weights)) == [(1, 0)]


def three_clusters(r):
    y = r.integers(3, size=300)
    return r.normal(size=(3, 3))[y] * 6 + r.normal(size=(300, 3)), y


def searched_agreement(X, y):
    model = GaussianMixture(range(1, 6), covariance_type="full", random_state=0)
    return adjusted_rand_score(y, model.fit_predict(X))


def test_a_count_that_is_nearly_always_zero_hides_no_cluster():
    X, y = three_clusters(r := np.random.default_rng(2))
    assert searched_agreement(np.c_[X, r.poisson(0.1, 300)], y) > 0.9


def test_values_that_differ_only_by_rounding_are_a_tie():
    X, y = three_clusters(r := np.random.default_rng(1))
    tied = np.where(y == 0, 0.3 + r.integers(3, size=300) * 1e-9, r.normal(size=300))
    assert searched_agreement(np.c_[X, tied], y) > 0.9


def test_thirty_scattered_far_rows_of_a_long_table_are_a_group():
    r = np.random.default_rng(0)
    X = np.r_[r.normal(size=(3000, 3)), r.normal(size=(30, 3)) * 12 + [150, 0, 0]]
    model = GaussianMixture(range(1, 5), covariance_type="diag", random_state=0).fit(X)
    assert model.set_aside_.empty


def test_a_typing_error_does_not_spread_to_a_searchs_imputed_cells():
    X = three_blobs()[0] @ np.triu(np.ones((3, 3)))
    typed, blank = quick().fit(X).impute([[np.nan, 99999, 7], [np.nan, np.nan, 7]])
    assert typed.tolist() == [pytest.approx(blank[0]), 99999, 7]
