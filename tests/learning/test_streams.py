"""`partial_fit`."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss

import gmmclf
from gmmclf.encoding.sizes import Sizes
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.streams import searches as searching

TYPES = ["full", "tied", "diag", "spherical"]


SMALL = Sizes(search_rows=1000)  # so that a quick table counts as large


class GMMClassifier(gmmclf.GMMClassifier):
    _sizes = SMALL


class GaussianMixture(gmmclf.GaussianMixture):
    _sizes = SMALL


@pytest.fixture
def searches():
    with mock.patch.object(searching, "fit_classifier", wraps=searching.fit_classifier) as watched:
        yield watched


def quick(n_components=1, covariance_type="tied", **params):
    """One candidate, for tests in which the search's breadth is not the point."""
    fixed = {"shrinkage": 1.0, "warp": False, "tail_df": None}
    return GMMClassifier(n_components, covariance_type, **fixed | params)


def streamed(model, X, y, batches, weights=None):
    for rows in np.array_split(np.arange(len(X)), batches):
        cells = X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]
        own = None if weights is None else weights[rows]
        model.partial_fit(cells, None if y is None else y[rows], sample_weight=own)
    return model


def linear(n, seed=0, more=0.0):
    """Three columns, and `more`, add up to the log-odds."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n, 3))
    return X, generator.random(n) < expit(X.sum(axis=1) + more)


def loss(model, X, y):
    return log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize("kind", TYPES)
def test_a_streamed_mixture_is_as_likely_as_a_fitted_one(clusters, kind):
    X, _ = clusters(4000)
    X[::7, 0] = np.nan
    fitted = GaussianMixture(4, covariance_type=kind, tol=1e-4).fit(X)
    model = streamed(GaussianMixture(4, covariance_type=kind), X, None, 20)
    assert model.score(X) > fitted.score(X) - 0.05


def test_a_mixture_can_start_from_single_rows(blobs):
    X = np.random.default_rng(0).permutation(blobs[0])[:60]
    model = streamed(GaussianMixture(2), X, None, 60)
    assert_allclose(
        np.sort(model.means_[:, 0]), [X[X[:, 0] < 4, 0].mean(), X[X[:, 0] > 4, 0].mean()], atol=1e-3
    )


@pytest.mark.parametrize(
    "model",
    [
        GMMClassifier(2, max_members=3),
        quick((6, 12), mixture="shared"),
        *(quick(2, kind) for kind in TYPES),
    ],
    ids=["searched", "shared", *TYPES],
)
def test_a_streamed_classifier_is_as_good_as_a_fitted_one(clusters, model):
    (X, y), (X_test, y_test) = clusters(8000), clusters(4000, seed=1)
    fitted = copy.copy(model).fit(X, y)
    proba = streamed(model, X, y, 8).predict_proba(X_test)
    assert log_loss(y_test, proba) < 1.03 * loss(fitted, X_test, y_test)
    assert_allclose(proba, model.responsibilities(X_test) @ model.class_table_, atol=1e-12)
    assert (model.typicality(X_test) < 0.05).mean() == pytest.approx(0.05, abs=0.02)


def test_a_stream_sorted_by_class(clusters):
    (X, y), (X_test, y_test) = clusters(6000), clusters(3000, seed=1)
    order = np.argsort(-y, kind="stable")
    model = streamed(quick(2), X[order], y[order], 12)
    assert_allclose(model.priors_, np.bincount(y) / 6000, atol=0.01)
    assert loss(model, X_test, y_test) < 1.04 * loss(quick(2).fit(X, y), X_test, y_test)


def changing(kind, n, seed):
    """A fourth column changes as the rows arrive. Rows of other seeds than 0 have no blanks."""
    order, noise = np.arange(n) / n, np.random.default_rng([1, seed]).normal(size=n)
    region, early = (10 * order).astype(int), (order < 0.25) & (seed == 0)
    effect, column = {
        "regions": (3 * np.cos(2 * region), np.array(list("ABCDEFGHIJ"))[region]),
        "empty at first": (2 * noise, np.where(early, np.nan, noise)),
        "constant at first": (np.where(early, 0, 2 * noise), np.where(early, 0, noise)),
        "moving range": (6 * order - 3 + noise / 3, 6 * order + noise / 3),
        "blanks begin": (
            4.0 * (noise > 1) * ~early,
            np.where((noise > 1) & ~early, np.nan, order % 0.01),
        ),
        "time stamp": (0.0, pd.Timestamp(2020, 1, 1) + pd.to_timedelta(order, "D")),
    }[kind]
    X, y = linear(n, seed, effect)
    return pd.DataFrame(X, columns=list("abc")).assign(d=column), y


@pytest.mark.parametrize(
    ("kind", "most_searches"),
    [
        ("regions", 10),
        ("empty at first", 7),
        ("constant at first", 8),
        ("moving range", 10),
        ("blanks begin", 7),
        ("time stamp", 10),
    ],
)
def test_columns_levels_bounds_and_flags_follow_the_stream(kind, most_searches, searches):
    (X, y), test = changing(kind, 20_000, 0), changing(kind, 5000, 1)
    model, fitted = streamed(quick(), X, y, 20), quick().fit(X, y)
    assert model.column_kinds_ == fitted.column_kinds_
    assert model.levels_ == fitted.levels_
    assert loss(model, *test) < loss(fitted, *test) + 0.015
    assert searches.call_count <= most_searches


def test_a_steady_stream_is_searched_only_while_the_reservoir_fills(searches):
    model = streamed(quick(), *linear(12_000), 24)
    assert searches.call_count <= 3
    size = len(pickle.dumps(model))
    assert len(pickle.dumps(streamed(model, *linear(36_000, 1), 12))) < 1.05 * size


def test_a_class_can_be_announced_and_can_arrive_after_fit(clusters):
    X, y = clusters(3000)
    announced = quick(2).partial_fit(X[y > 0], y[y > 0], classes=[0, 1, 2])
    assert announced.predict_proba(X)[:, 0].max() == 0
    for model in (announced, quick(2).fit(X[y > 0], y[y > 0])):
        model.partial_fit(X[y == 0], y[y == 0])
        assert model.score(X, y) > quick(2).fit(X, y).score(X, y) - 0.02


def test_calibration_follows_the_stream(clusters):
    """Once the labels turn noisy, the old confidence would be too high."""
    model = streamed(quick(2, "auto"), *clusters(20_000), 5)
    X, y = clusters(12_000, seed=1)
    y[::2] = np.random.default_rng(0).integers(3, size=6000)

    def overconfidence():
        proba = model.predict_proba(X[4000:])
        return proba.max(axis=1).mean() - (proba.argmax(axis=1) == y[4000:]).mean()

    assert overconfidence() > 0.2
    before = model.search_results_
    streamed(model, X[:3000], y[:3000], 3)
    assert abs(overconfidence()) < 0.08
    after, members = model.search_results_, model._model.average.members
    assert_array_equal(after.weight > 0, before.weight > 0)
    listed = after[after.weight > 0].set_index("covariance_type")
    for member in members:
        own = listed.loc[member.recipe.covariance_model.name]
        assert (own.weight, own.temperature) == (member.weight, member.temperature)


@pytest.mark.parametrize("model", [quick(), GMMClassifier.textbook(1)], ids=["guarded", "textbook"])
def test_drift_is_followed_and_one_bad_batch_is_not(model):
    (X, y), (X_test, y_test) = linear(24_000), linear(5000, 1)
    streamed(model, X[:12_000], y[:12_000], 6).partial_fit(X[12_000:13_000], ~y[12_000:13_000])
    assert loss(model, X_test, y_test) < 0.52
    streamed(model, X[13_000:], ~y[13_000:], 11)
    assert loss(model, X_test, ~y_test) < 0.55


def test_a_step_that_spoils_the_model_is_not_kept(monkeypatch):
    X, y = linear(3000)
    model = quick().partial_fit(X[:2500], y[:2500])
    before, update = model.predict_proba(X), Generative.update

    def astray(*arguments):
        fit = update(*arguments)
        return replace(fit, mixture=replace(fit.mixture, means=fit.mixture.means + 0.5))

    with monkeypatch.context() as patched:
        patched.setattr(Generative, "update", astray)
        assert_array_equal(model.partial_fit(X[2500:], y[2500:]).predict_proba(X), before)
    assert (model.partial_fit(*linear(500, 1)).predict_proba(X) != before).all()


@pytest.fixture(scope="module")
def long_stream():
    return streamed(GMMClassifier(1), *linear(4000), 2)


FINITE = st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3)


@example([9999999.0, 0.0, 0.0])
@given(FINITE)
@settings(max_examples=12)
def test_no_row_in_the_last_batch_moves_the_loss(long_stream, row):
    (X, y), test = linear(300, 1), linear(3000, 2)
    clean = copy.copy(long_stream).partial_fit(X, y)
    X[7] = row
    spoilt = copy.copy(long_stream).partial_fit(X, y)
    assert loss(spoilt, *test) == pytest.approx(loss(clean, *test), abs=0.002)
    assert set(spoilt.set_aside_.row) <= {7}
    assert len(spoilt.set_aside_) >= np.count_nonzero(np.abs(row) > 1000)


@pytest.mark.parametrize("way", ["streamed", "dask"])
@example([-999.0] * 3, 0)
@given(FINITE, st.integers(0, 3999))
@settings(max_examples=6)
def test_no_training_row_moves_the_loss(way, row, place):
    (X, y), (X_test, y_test) = linear(4000), linear(3000, 1)
    X[place] = row
    if way == "streamed":
        model = streamed(quick(1, "full"), X, y, 5)
    else:
        model = quick(1, "full").fit(pytest.importorskip("dask.array").from_array(X, (2000, 3)), y)
    assert loss(model, X_test, y_test) < log_loss(y_test, expit(X_test.sum(axis=1))) + 0.015


@pytest.mark.parametrize("trick", ["epochs", "survey weights", "a heavier batch"])
def test_no_weights_or_copies_give_noise_any_skill(trick):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(5000, 10)), generator.random(5000) < 1 / 3
    rows = np.tile(np.arange(500), 12) if trick == "epochs" else np.arange(3000)
    weights = {
        "epochs": None,
        "survey weights": 2000 * generator.lognormal(size=3000),
        "a heavier batch": np.where(rows < 2500, 1.0, 2000.0),
    }[trick]
    model = streamed(GMMClassifier(2, warp=False), X[rows], y[rows], len(rows) // 500, weights)
    base_rate = log_loss(y[3000:], np.full(2000, 1 / 3))
    assert loss(model, X[3000:], y[3000:]) < base_rate + 0.015


def test_equal_rows_of_a_coarse_table_are_cases_and_show_drift():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"a": generator.choice(list("pqr"), 20_000), "b": np.arange(20_000) % 2 == 0})
    chances = np.where((X.a == "p") == (np.arange(20_000) < 8000), 0.9, 0.2)
    model = streamed(quick(), X, generator.random(20_000) < chances, 20)
    assert_allclose(model.predict_proba(X[-50:])[:, 1], chances[-50:], atol=0.1)


def test_tables_of_counts_add_up():
    cells = pd.DataFrame({"a": list("pqr") * 4, "b": list("xxxyyy") * 2})
    generator, model = np.random.default_rng(0), GMMClassifier()
    counts = generator.poisson(generator.integers(50, 900, 12), (4, 12))
    for day in counts:
        model.partial_fit(cells, np.repeat([0, 1], 6), sample_weight=day)
    without, within = counts.sum(axis=0).reshape(2, 6)
    assert_allclose(model.predict_proba(cells[:6])[:, 1], within / (within + without), atol=0.015)


def test_frames_stream_and_a_bad_batch_changes_nothing(split):
    X, y, X_test, y_test = split("credit")
    model = GMMClassifier(1).fit(X[:1500], y[:1500])
    before = model.partial_fit(X[1500:2500], y[1500:2500]).predict_proba(X_test)
    with pytest.raises(ValueError, match="infinite"):
        model.partial_fit(X[2500:].assign(Age=np.inf), y[2500:])
    assert_array_equal(model.predict_proba(X_test), before)
    assert log_loss(y_test, model.partial_fit(X[2500:], y[2500:]).predict_proba(X_test)) < 0.45


def test_every_kind_of_column_joins_the_rows_that_stand_in_for_a_fit():
    X, y = linear(1200)
    frame = pd.DataFrame(
        {
            "wait": pd.to_timedelta(X[:, 0] + 10, "h"),
            "day": pd.Timestamp("2020-06-01", tz="Asia/Tokyo") + pd.to_timedelta(X[:, 1], "D"),
            "price": [f"${1000 * x + 9000:,.2f}" for x in X[:, 2]],
            "text date": np.resize(pd.date_range("2020", periods=97).strftime("%d/%m/%Y"), 1200),
            "flag": np.arange(1200) % 3 == 0,
            "fixed": pd.Timedelta(1, "D"),
        }
    )
    model = quick().fit(frame[:300], y[:300])
    kinds, labels = model.column_kinds_, np.where(np.arange(1200) % 50, y, 2)
    model.partial_fit(
        frame[300:].astype({"flag": int}), labels[300:]
    )  # a new class forces a search
    assert (model.column_kinds_, model.levels_) == (kinds, {"flag": ("False", "True")})
    assert model.score(frame, y) > 0.7
    assert model.predict(frame[:1]).shape == (
        1,
    )  # 01/01/2020 alone shows no order of day and month


def shops(n, seed):
    """400 levels with effects, which a reservoir of 1,000 rows is too small to learn."""
    shop = np.random.default_rng([2, seed]).integers(400, size=n)
    X, y = linear(n, seed, 2 * np.random.default_rng(9).normal(size=400)[shop])
    return pd.DataFrame(X, columns=list("abc")).assign(shop=pd.Categorical(shop)), y


def test_a_search_on_made_up_rows_does_not_replace_a_better_model(searches, sized, tmp_path):
    (X, y), test = shops(33_000, 0), shops(4000, 1)
    quick().fit(X[:30_000], y[:30_000]).save(tmp_path / "model.gmm")
    model = sized(gmmclf.load(tmp_path / "model.gmm"), search_rows=1000)
    before = loss(model, *test)
    streamed(model, X[30_000:].assign(a=np.nan), y[30_000:], 3)
    assert searches.called
    assert loss(model, *test) < before + 0.005


def test_made_up_rows_keep_codes_and_blanks_for_a_new_class():
    def table(seed):
        state = np.random.default_rng([3, seed]).choice(3, 3000, p=[0.6, 0.2, 0.2])
        X, y = linear(3000, seed, np.array([0, 3, -3])[state])
        return np.c_[X, np.choose(state, [X[::-1, 0], np.nan, -999])], y.astype(int)

    (X, y), (X_test, y_test) = table(0), table(1)
    model = quick().fit(X, y)
    before = loss(model, X_test, y_test)
    model.partial_fit(X[:50] + np.array([3, -3, 3, 0]), np.full(50, 2))
    assert model.special_codes_ == {"x3": (-999.0,)}
    assert log_loss(y_test, model.predict_proba(X_test), labels=[0, 1, 2]) < before + 0.03


def marked(kind, n, seed):
    """Three classes, in cells with a mark that a Gaussian's draws would lack."""
    r = np.random.default_rng([4, seed])
    X = r.normal(size=(n, 8))
    y = (X[:, :3] + r.gumbel(size=(n, 3))).argmax(axis=1)
    gaps = r.random(X.shape) < 0.3
    cells = {
        "blanks": np.where(gaps, np.nan, X),
        "codes": np.where(gaps, -999, X),
        "flags": (X > 1) * 1.0,
        "zeros": np.where(X > 1, X, 0),
    }
    return cells[kind], y


@pytest.mark.parametrize("kind", ["blanks", "codes", "flags", "zeros"])
def test_a_new_class_after_fit_does_not_take_every_real_row(kind):
    (X, y), test = marked(kind, 1500, 0), marked(kind, 3000, 1)
    model = gmmclf.GMMClassifier().fit(X[y < 2], y[y < 2]).partial_fit(X[y == 2], y[y == 2])
    assert model.predict_proba(test[0])[:, 2].mean() == pytest.approx(1 / 3, abs=0.06)
    assert loss(model, *test) < loss(gmmclf.GMMClassifier().fit(X, y), *test) + 0.06


def test_a_search_after_fit_does_not_favour_the_class_of_the_latest_batch():
    (X, y), (X_test, y_test) = marked("flags", 3000, 0), marked("flags", 3000, 1)
    late = (y == 0) & (np.arange(3000) < 1000)
    model = gmmclf.GMMClassifier().fit(X[~late], y[~late])
    model.set_params(special_codes={0: [-9]}).partial_fit(X[late], y[late])
    assert model.special_codes_ == {"x0": (-9.0,)}
    assert (
        loss(model, X_test, y_test) < loss(gmmclf.GMMClassifier().fit(X, y), X_test, y_test) + 0.05
    )


@pytest.mark.parametrize("kind", ["blanks", "codes"])
def test_the_usual_blanks_after_fit_call_for_no_search(searches, kind):
    X, y = marked(kind, 3000, 0)
    streamed(quick().fit(X[:2000], y[:2000]), X[2000:], y[2000:], 2)
    assert not searches.called


def test_a_first_batch_may_be_near_copies_of_one_class():
    X = linear(100)[0].repeat(4, axis=0) + 1e-3 * linear(400, 1)[0]
    assert (GMMClassifier().partial_fit(X, np.zeros(400, int)).predict_proba(X) == 1).all()


@pytest.mark.parametrize("name", ["classifier", "discriminative", "shared", "streamed", "flags"])
def test_a_model_of_format_1_goes_on_from_what_it_knew(name, sized):
    model = gmmclf.load(Path(__file__).parents[1] / f"storage/fixtures/format-1-{name}.gmm")
    X, y = sized(model, search_rows=1000).sample(300)
    before = model.predict_proba(X)
    after = model.partial_fit(X[:10], y[:10]).predict_proba(X)
    assert 0 < np.abs(after - before).mean() < 0.03


@pytest.mark.parametrize("class_weight", ["balanced", {True: 6}], ids=str)
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_class_weights_hold_in_every_batch(class_weight, first):
    (X, y), (X_test, _) = linear(8000, 0, -2.5), linear(500, 1)
    model = getattr(quick(class_weight=class_weight), first)(X[:600], y[:600])
    streamed(model, X[600:], y[600:], 8)
    odds = y.mean() / (1 - y.mean())
    factor = 1 / odds if class_weight == "balanced" else 6
    assert model.priors_[1] == pytest.approx(expit(np.log(factor * odds)), abs=0.02)
    chances = expit(X_test.sum(axis=1) - 2.5 + np.log(factor))
    assert np.abs(model.predict_proba(X_test)[:, 1] - chances).mean() < 0.025


def test_after_fit_a_search_waits_until_each_class_has_real_rows(searches):
    X, y = linear(900)
    model = GMMClassifier().fit(X[:200], y[:200])
    for label, searched in enumerate([0, 1]):
        rows = 200 + np.flatnonzero(y[200:] == label)[:200]
        model.partial_fit(X[rows].clip(-1.5, 1.5), y[rows])
        assert searches.call_count == searched


def test_a_monotone_scorecard_stays_monotone_in_a_stream_sorted_by_class():
    (X, y), test = linear(9000), linear(3000, 1)
    order = np.r_[:3000, 3000 + np.argsort(y[3000:], kind="stable")]
    model = GMMClassifier(1, monotonic_cst=[1, 0, 0], max_members=1)
    streamed(model, X[order], y[order], 9)
    assert loss(model, *test) < log_loss(test[1], expit(test[0].sum(axis=1))) + 0.025
    line = np.c_[np.linspace(-6, 6, 100), np.ones(100), -np.ones(100)]
    assert (np.diff(model.predict_proba(line)[:, 1]) >= -1e-12).all()


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_a_change_of_constraints_holds_from_the_next_batch(first, searches):
    X, y = linear(3000)
    model = getattr(GMMClassifier(1, max_members=2), first)(X[:2400], y[:2400])
    line = np.c_[np.linspace(-3, 3, 50), np.zeros((50, 2))]

    def rises(constraints, start):
        rows = slice(start, start + 200)
        model.set_params(monotonic_cst=constraints).partial_fit(X[rows], y[rows])
        return np.diff(model.predict_proba(line)[:, 1]).max() > 1e-12

    searches.reset_mock()
    assert not rises([-1, 0, 0], 2400)
    assert not rises([-1, 0, 0], 2600)
    assert searches.call_count == 1
    assert rises(None, 2800)


@pytest.mark.parametrize("fault", ["heavy tails", "columns counted five times"])
def test_a_steady_stream_forgets_nothing_even_if_its_model_is_wrong(fault):
    X, y = linear(12_000)
    X, kind = (X**3, "full") if fault == "heavy tails" else (np.tile(X, 5), "diag")
    model = streamed(GMMClassifier.textbook(1, covariance_type=kind), X, y, 12)
    assert model._model.history.seen == pytest.approx(12_000)
