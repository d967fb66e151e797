"""`summary`, and the parameters of a classifier with one Gaussian member."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from gmmclf import GMMClassifier, load

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"


@pytest.mark.parametrize("kind", ["full", "diag", "tied"])
def test_parameters_are_scikit_learns_for_each_class(whole, kind):
    X, y = whole("iris")
    model = GMMClassifier.textbook(1, covariance_type=kind).fit(X, y)
    peers = [GaussianMixture(1, covariance_type=kind).fit(own) for _, own in X.groupby(y)]
    covariances = [peer.covariances_ for peer in peers]
    expected = np.mean(covariances, axis=0) if kind == "tied" else np.concatenate(covariances)
    assert model.covariances_.shape == expected.shape
    assert_allclose(model.covariances_, expected, atol=1e-5)
    assert_allclose(model.means_, np.vstack([peer.means_ for peer in peers]))
    assert_allclose(model.weights_, 1 / 3)
    assert_allclose(model.with_priors([0.5, 0.3, 0.2]).weights_, [0.5, 0.3, 0.2])


def test_spheres_are_in_standardised_units(whole):
    X, y = whole("iris")
    variances = GMMClassifier.textbook(1, covariance_type="spherical").fit(X, y).covariances_
    assert variances.shape == (3, 4)
    assert_allclose((X.groupby(y).var(ddof=0) / variances).mean(axis=1), 1, rtol=1e-4)


def test_bic_is_of_the_rows_and_their_labels(whole):
    X, y = whole("iris")
    model = GMMClassifier.textbook(1).fit(X, y)
    likelihood = 150 * np.log(1 / 3) + sum(
        multivariate_normal(own.mean(), own.cov(ddof=0)).logpdf(own).sum()
        for _, own in X.groupby(y)
    )
    assert model.bic(X, y) == pytest.approx(44 * np.log(150) - 2 * likelihood, abs=0.01)
    with pytest.raises(ValueError, match="the model's classes are"):
        model.bic(X, y.replace(y[0], "rose"))


@pytest.mark.parametrize("mixture", ["per_class", "shared"])
def test_bic_is_the_one_that_chose_the_model(whole, mixture):
    X, y = whole("penguins")
    model = GMMClassifier(2, "diag", mixture=mixture, selection="bic", warp=True).fit(X, y)
    assert model.bic(X, y) == pytest.approx(model.search_results_["bic"].min())


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_warped_members_moments_are_those_of_its_samples(kind):
    r = np.random.default_rng(0)
    z = r.multivariate_normal(np.zeros(3), 0.5 + 0.5 * np.eye(3), 600)
    X = np.column_stack([100 * np.exp(0.5 * z[:, 0]), -np.exp(0.5 * z[:, 1]), z[:, 2]])
    model = GMMClassifier.textbook(1, covariance_type=kind, warp=True).fit(X, z[:, 2] > -0.5)
    assert model.search_results_["warp"].tolist() == ["asinh"]
    rows, labels = model.sample(300_000)
    rows = rows[labels]
    scale = np.outer(rows.std(axis=0), rows.std(axis=0))
    found = model.covariances_[1] if kind == "full" else np.diag(model.covariances_[1])
    assert_allclose(found / scale, np.cov(rows.T) / scale, atol=0.02)
    assert_allclose((model.means_[1] - rows.mean(axis=0)) / rows.std(axis=0), 0, atol=0.01)


def test_an_average_says_how_to_get_one_mixture(whole):
    X, y = whole("iris")
    model = GMMClassifier(1).fit(X, y)
    for ask in (lambda: model.means_, lambda: model.bic(X, y)):
        with pytest.raises(AttributeError, match=r"averages \d mixtures. Fit .*max_members=1"):
            ask()
    assert not hasattr(model, "weights_")
    assert f"The average of {model.components_['member'].nunique()} mixtures" in model.summary()


def test_a_binned_model_says_so_and_the_advice_works(blobs):
    binned = GMMClassifier(max_members=1, binning=True).fit(*blobs)
    with pytest.raises(AttributeError, match="is binned"):
        binned.covariances_  # noqa: B018
    assert "binned" in binned.summary()
    advised = GMMClassifier(1, max_members=1, binning=False, warp=False).fit(*blobs)
    assert advised.means_.shape == (2, 2)


def test_the_summary_is_in_the_users_units(whole):
    X, y = whole("penguins")
    text = GMMClassifier.textbook(1).fit(X.assign(year=2008), y).summary()
    assert repr(text) == text
    assert "Adelie 44.2%, Chinstrap 19.8%, Gentoo 36.0%" in text
    assert "Not used: year" in text
    assert "5,076 ± 50" in text  # the Gentoo's mean body mass, in grams
    assert "Biscoe (100%)" in text


def test_a_large_models_summary_fits_a_page():
    X = np.random.default_rng(0).normal(size=(400, 60))
    text = GMMClassifier.textbook(1, covariance_type="diag").fit(X, np.arange(400) % 40).summary()
    assert len(text.splitlines()) < 70
    assert max(map(len, text.splitlines())) <= 120
    assert "6 of 40 components" in text


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.gmm")), ids=lambda path: path.stem)
def test_every_released_model_has_a_summary(path):
    model = load(path)
    assert all(str(label) in model.summary() for label in getattr(model, "classes_", ["Cluster"]))


def test_the_summary_describes_the_fit_and_not_later_settings(blobs):
    model = GMMClassifier([1, 2], selection="bic").fit(*blobs)
    before = model.summary()
    assert model.set_params(selection="aic", priors=[0.1, 0.9]).summary() == before
