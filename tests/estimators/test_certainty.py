"""Prediction sets and intervals, against known truths and textbook formulas."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import beta

from gmmclf import GMMClassifier, load, load_scorer
from gmmclf.model.sets import Standings

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"


def covered(sets, y):
    return sets[np.arange(len(y)), y]


def shifted(n, share, seed):
    """Two classes one deviation apart, the second with that share of the rows."""
    generator = np.random.default_rng(seed)
    y = (generator.random(n) < share).astype(int)
    return generator.normal(size=(n, 1)) + y[:, None], y


def width(model, X):
    lower, upper = model.predict_interval(X)
    return (upper - lower).mean()


@pytest.fixture(scope="module")
def skewed():
    return GMMClassifier(1, binning=False).fit(*shifted(3000, 0.15, 0))


@pytest.fixture(scope="module")
def resampled(linear):
    X, y = linear(300)
    return GMMClassifier().fit(X, y).bootstrapped(X, y)


@pytest.mark.parametrize(("n", "rank"), [(8, 0), (9, 1), (20, 2), (50, 5), (100, 10)])
def test_the_threshold_is_split_conformals_order_statistic(n, rank):
    truths = np.linspace(0.1, 0.4, n)
    held_out, priors = np.column_stack([truths, 1 - truths]), np.array([0.5, 0.5])
    found = Standings.of(held_out, np.zeros(n, int), np.ones(n), np.array([n, 0]), priors)
    asked = np.append(0.001, truths + 1e-9)
    sets = found.sets(np.column_stack([asked, 1 - asked]), priors, 0.9, by_class=True)
    assert sets[:, 0].tolist() == [i >= rank for i in range(n + 1)]
    assert sets[:, 1].all()


@pytest.mark.parametrize("tied", [0.15, 0.5])
@pytest.mark.parametrize(("lower_by", "is_admitted"), [(1e-14, True), (1e-6, False)])
def test_rounding_does_not_rule_out_a_class_at_the_threshold(tied, lower_by, is_admitted):
    n, priors = 100, np.array([0.5, 0.5])
    held_out = np.tile([tied, 1 - tied], (n, 1))
    found = Standings.of(held_out, np.zeros(n, int), np.ones(n), np.array([n, 0]), priors)
    asked = np.array([[tied - lower_by, 1 - tied + lower_by]])
    assert found.sets(asked, priors, 0.9, by_class=True)[0, 0] == is_admitted


@pytest.mark.parametrize("coverage", [0.9, 0.97])
def test_sets_cover_new_rows_overall_or_in_each_class(skewed, coverage):
    X, y = shifted(20_000, 0.15, 1)
    overall = covered(skewed.predict_set(X, coverage), y)
    by_class = covered(skewed.predict_set(X, coverage, by_class=True), y)
    assert overall.mean() == pytest.approx(coverage, abs=0.015)
    assert overall[y == 1].mean() < coverage - 0.1
    assert [by_class[y == c].mean() >= coverage - 0.03 for c in (0, 1)] == [True, True]


def test_a_low_coverage_gives_the_prediction_alone(skewed):
    X = shifted(500, 0.5, 1)[0]
    assert np.array_equal(skewed.predict_set(X, 0.01), np.eye(2, dtype=bool)[skewed.predict(X)])


@pytest.mark.parametrize("way", ["with_priors", "priors", "weights", "recalibrated"])
def test_sets_follow_the_model_to_other_class_shares(skewed, way):
    (X, y), (X_new, y_new) = shifted(3000, 0.15, 0), shifted(20_000, 0.6, 1)
    plain = GMMClassifier(1, binning=False)
    model = {
        "with_priors": lambda: skewed.with_priors([0.4, 0.6]),
        "priors": lambda: plain.set_params(priors=[0.4, 0.6]).fit(X, y),
        "weights": lambda: plain.fit(X, y, np.where(y, 0.6 / 0.15, 0.4 / 0.85)),
        "recalibrated": lambda: skewed.recalibrated(*shifted(1500, 0.6, 2)),
    }[way]()
    assert covered(skewed.predict_set(X_new), y_new).mean() < 0.75
    assert 0.875 < covered(model.predict_set(X_new), y_new).mean() < 0.97


def test_a_class_with_no_prior_is_in_no_set(skewed):
    sets = skewed.with_priors([1, 0]).predict_set(shifted(50, 0.5, 1)[0], 0.9999, by_class=True)
    assert (sets == [True, False]).all()


@pytest.mark.parametrize("has_groups", [True, False])
def test_sets_cover_new_subjects(has_groups):
    def subjects(count, copies, seed):
        generator = np.random.default_rng(seed)
        X = generator.normal(size=(count, 4))
        y, groups = (generator.logistic(size=count) < X[:, 0]) * 1, np.arange(count).repeat(copies)
        return X[groups] + generator.normal(0, 0.02, (len(groups), 4)), y[groups], groups

    (X_new, y_new, _), shares = subjects(3000, 1, 100), []
    for X, y, groups in (subjects(120, 8, seed) for seed in range(4)):
        model = GMMClassifier(binning=False).fit(X, y, groups=groups if has_groups else None)
        assert model.search_results_["cautious"].any() != has_groups
        shares.append(covered(model.predict_set(X_new), y_new).mean())
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)


def test_few_groups_cannot_rule_a_class_out(blobs):
    model = GMMClassifier.textbook()
    assert not model.fit(*blobs).predict_set(blobs[0], by_class=True).all()
    assert model.fit(*blobs, groups=np.arange(400) % 6).predict_set(blobs[0], by_class=True).all()


def test_intervals_hold_the_answer_and_the_truth_and_narrow_with_rows(linear, resampled):
    X = linear(2000, seed=1)[0]
    (lower, upper), own = resampled.predict_interval(X), resampled.predict_proba(X)
    assert ((lower >= 0) & (lower <= own) & (own <= upper) & (upper <= 1)).all()
    # One table's errors go together, so coverage is a mean over tables.
    tables = (linear(150, seed=seed) for seed in range(2, 8))
    limits = [GMMClassifier().fit(*it).bootstrapped(*it).predict_interval(X) for it in tables]
    (lower, upper), truth = np.array(limits)[..., 1].swapaxes(0, 1), expit(X.sum(axis=1))
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.85
    more = linear(3000, seed=2)
    larger = GMMClassifier(binning=False).fit(*more).bootstrapped(*more)
    assert width(larger, X) < width(resampled, X) * 0.6 < 0.25


def test_intervals_hold_a_truth_that_few_rows_only_partly_reveal():
    def table(n, seed):
        generator = np.random.default_rng(seed)
        X = generator.uniform(-2, 2, size=(n, 3))
        truth = expit(1.5 * np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2])
        return X, generator.random(n) < truth, truth

    (X_new, _, truth), shares = table(500, 0), []
    for X, y, _ in (table(150, seed) for seed in range(1, 9)):
        model = GMMClassifier(binning=False).fit(X, y).bootstrapped(X, y, n_resamples=8)
        lower, upper = np.array(model.predict_interval(X_new))[..., 1]
        shares.append(np.mean((lower <= truth) & (truth <= upper)))
    assert np.mean(shares) > 0.85


def test_refits_are_larger_only_where_the_search_tried_that():
    X, y = shifted(200, 0.5, 0)
    for sizes, refitted in [(1, 2), ([1, 2], 4)]:
        model = GMMClassifier.textbook(sizes, selection="bic").fit(X, y)
        (member,) = model.bootstrapped(X, y, n_resamples=2)._model.resamples.members[0]
        assert (len(model.weights_), len(member.mixture.weights)) == (2, refitted)


@pytest.mark.parametrize("as_counts", [False, True])
def test_the_interval_for_a_levels_share_is_nearly_jeffreys(as_counts):
    counts = np.array([28, 12, 500, 460])
    X, y = pd.DataFrame({"level": list("aabb")}), np.array([0, 1, 0, 1])
    index = np.arange(4).repeat(counts)
    table = (X, y, counts) if as_counts else (X.iloc[index], y[index])
    model = GMMClassifier.textbook().fit(*table).bootstrapped(*table, n_resamples=200)
    limits = [it[0, 1] for it in model.predict_interval(X)]
    assert limits == pytest.approx(beta(12.5, 28.5).interval(0.9), abs=0.02)


def test_groups_are_resampled_whole():
    X, y = shifted(60, 0.5, 0)
    groups = np.arange(60).repeat(9)
    table = X[groups] + np.random.default_rng(1).normal(0, 0.01, (540, 1)), y[groups]
    model = GMMClassifier.textbook().fit(*table)
    alone, together = (
        model.bootstrapped(*table, None, it, n_resamples=60) for it in (None, groups)
    )
    assert width(together, X) / width(alone, X) == pytest.approx(3, rel=0.25)


def test_intervals_move_with_the_priors(resampled, linear):
    X = linear(200, seed=1)[0]
    rare = resampled.with_priors([0.99, 0.01])
    assert np.median(rare.predict_interval(X)[1][:, 1]) < 0.1
    assert np.median(resampled.predict_interval(X)[1][:, 1]) > 0.5


def test_both_are_saved_and_serving_reads_neither(resampled, linear, tmp_path):
    X = linear(50, seed=1)[0]
    resampled.save(path := tmp_path / "model.gmm")
    assert np.array_equal(load(path).predict_interval(X), resampled.predict_interval(X))
    assert np.array_equal(load(path).predict_set(X), resampled.predict_set(X))
    last = resampled._model.resamples.members[-1][-1].mixture.weights.tobytes()
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / "cut.gmm", "w") as cut:
        for name in whole.namelist():
            if last not in whole.read(name):
                cut.writestr(name, whole.read(name))
    served = load_scorer(tmp_path / "cut.gmm").predict_proba(X)
    assert served == pytest.approx(resampled.predict_proba(X))
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "cut.gmm")


def test_a_resample_of_the_wrong_shape_is_refused(resampled, tmp_path):
    model, resamples = resampled.with_priors(None), resampled._model.resamples
    first, *others = resamples.members[0]
    first = replace(first, mixture=replace(first.mixture, weights=first.mixture.weights[:1]))
    resamples = replace(resamples, members=((first, *others), *resamples.members))
    model._model = replace(model._model, resamples=resamples)
    model.save(tmp_path / "model.gmm")
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "model.gmm")


@pytest.mark.parametrize(
    "options",
    [
        {"monotonic_cst": [1, 0, 0]},
        {"mixture": "shared", "assignment": "hard", "n_components": 4},
        {"covariance_type": "low_rank", "n_components": 1},
        {"selection": "bic", "n_components": 1, "class_weight": "balanced"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_loaded_model_resamples_as_the_original_does(options, linear, tmp_path):
    X, y = linear(200)
    X[::7, 1] = np.nan
    (model := GMMClassifier(max_members=2, **options).fit(X, y)).save(tmp_path / "model.gmm")
    own, loaded = (
        it.bootstrapped(X, y, n_resamples=4) for it in (model, load(tmp_path / "model.gmm"))
    )
    assert np.allclose(own.predict_interval(X), loaded.predict_interval(X))
    assert np.array_equal(own.predict_proba(X), model.predict_proba(X))


def test_a_stream_refuses_until_it_is_recalibrated(resampled, linear):
    X, y = linear(100, seed=1)
    model = resampled.with_priors(None).partial_fit(X, y)
    with pytest.raises(ValueError, match="partial_fit"):
        model.predict_set(X)
    with pytest.raises(ValueError, match="bootstrapped"):
        model.predict_interval(X)
    assert model.recalibrated(*linear(100, seed=2)).predict_set(X).any(axis=1).all()


@pytest.mark.parametrize("name", ["format-1-classifier", "format-2-binned"])
def test_an_older_file_has_no_sets_but_can_be_resampled(name):
    model = load(FIXTURES / f"{name}.gmm")
    X, y = model.sample(300)
    with pytest.raises(ValueError, match="earlier release"):
        model.predict_set(X)
    lower, upper = model.bootstrapped(X, y, n_resamples=3).predict_interval(X)
    assert (lower < upper).all()


def test_bad_requests_are_refused(resampled, linear):
    X, y = linear(50)
    with pytest.raises(ValueError, match="coverage must be"):
        resampled.predict_set(X, 90)
    with pytest.raises(ValueError, match="level must be"):
        resampled.predict_interval(X, 1)
    with pytest.raises(ValueError, match="2 or more"):
        resampled.bootstrapped(X, y, n_resamples=1)
    for labels in (y + 1, y * 0, y.astype(str)):
        with pytest.raises(ValueError, match="was fitted to"):
            resampled.bootstrapped(X, labels)


def test_a_scorecard_has_intervals_too():
    X, y = shifted(400, 0.5, 0)
    model = GMMClassifier.scorecard().fit(X, y).bootstrapped(X, y, n_resamples=4)
    (lower, upper), proba = model.predict_interval(X), model.predict_proba(X)
    assert ((lower <= proba) & (proba <= upper)).all()
    assert 0.03 < (upper - lower).mean() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_sets_cover_where_many_rows_get_one_answer(seed):
    r = np.random.default_rng(seed)
    flags = r.random((11_000, 1)) < 0.03
    y = (r.random(11_000) < np.where(flags[:, 0], 0.9, 0.13)).astype(int)
    model = GMMClassifier().fit(flags[:1000], y[:1000])
    for own in (model, model.recalibrated(flags[1000:2000], y[1000:2000])):
        assert covered(own.predict_set(flags[2000:]), y[2000:]).mean() > 0.89


@pytest.mark.parametrize("params", [{}, {"assignment": "hard"}, {"max_members": 1}])
def test_a_shared_mixture_has_intervals_and_keeps_them_in_its_file(params, tmp_path):
    X, y = shifted(200, 0.3, 0)
    model = GMMClassifier(mixture="shared", **params).fit(X, y).bootstrapped(X, y, n_resamples=3)
    model.save(tmp_path / "model.gmm")
    assert 0.02 < width(model, X) < 0.7
    assert width(load(tmp_path / "model.gmm"), X) == pytest.approx(width(model, X))
