import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from gmmclf import GaussianMixture, GMMClassifier, drawing
from gmmclf.displays.mixture import MixtureDisplay
from gmmclf.displays.selection import SelectionDisplay


@pytest.fixture
def ax():
    return drawing.new_figure(6, 4).subplots()


@pytest.fixture(scope="module")
def iris(whole):
    X, y = whole("iris")
    return X, y, GaussianMixture([2, 3], covariance_type=["VEV", "EII"], selection="aic").fit(X)


def legend(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_ellipses_lie_two_deviations_from_the_marginal_means(iris, ax):
    X, _, model = iris
    display = MixtureDisplay.from_estimator(model, X, features=[X.columns[3], 0], ax=ax)
    assert (ax.get_xlabel(), len(display.ellipses_)) == (X.columns[3], 3)
    for k, ellipse in enumerate(display.ellipses_):
        offsets = ellipse.get_patch_transform().transform([[1, 0], [0, 1], [0.6, 0.8]])
        offsets -= model.means_[k, [3, 0]]
        precision = np.linalg.inv(model.covariances_[k][np.ix_([3, 0], [3, 0])])
        assert_allclose((offsets @ precision * offsets).sum(axis=1), 4)


def test_the_telling_plane_is_fishers_for_a_tied_classifier(iris, ax):
    X, y, _ = iris
    model = GMMClassifier.textbook(1, covariance_type="tied").fit(X, y)
    points = MixtureDisplay.from_estimator(model, X, y, ax=ax).plane.points
    theirs = LinearDiscriminantAnalysis().fit_transform(X, y)
    assert abs(np.corrcoef(points.T, theirs.T)[[0, 1], [2, 3]]).min() > 0.999


def test_regions_are_the_predictions_and_outlines_follow_a_bent_column(iris, ax):
    X, y = np.exp(iris[0].iloc[:, 2:]), iris[1]
    model = GMMClassifier(1, "full", shrinkage=1, warp=True, max_members=1).fit(X, y)
    display = MixtureDisplay.from_estimator(model, X, y, regions=True, ax=ax)
    assert_array_equal(model.classes_[display.regions(X.to_numpy())], model.predict(X))
    inside = display.ellipses_[2].get_path().contains_points(X[y == "virginica"])
    assert 0.75 < inside.mean() < 1


@pytest.mark.parametrize("priors", [None, [0.001, 0.998, 0.001]])
def test_regions_on_fishers_plane_are_the_predictions_under_any_priors(iris, ax, priors):
    X, y, _ = iris
    model = GMMClassifier.textbook(1, covariance_type="tied", priors=priors).fit(X, y)
    display = MixtureDisplay.from_estimator(model, X, y, regions=True, ax=ax)
    assert_array_equal(model.classes_[display.regions(display.plane.points)], model.predict(X))


def test_uncertain_rows_are_larger(iris, ax):
    X, _, model = iris
    MixtureDisplay.from_estimator(model, X, uncertainty=True, ax=ax)
    sizes = np.concatenate([points.get_sizes() for points in ax.collections])
    by_cluster = model.predict_proba(X).max(axis=1)[np.argsort(model.predict(X), kind="stable")]
    assert sizes.argmax() == by_cluster.argmin()


def test_one_column_gives_curves_that_hold_the_weights(iris, ax):
    X, _, model = iris
    MixtureDisplay.from_estimator(model, X, features=2, ax=ax)
    areas = [np.diff(line.get_xdata()) @ line.get_ydata()[1:] for line in ax.lines]
    assert_allclose(areas, model.weights_, atol=0.002)


def test_gaps_text_and_a_far_row_are_drawn(whole, ax):
    X, y = whole("penguins")
    model = GaussianMixture(3).fit(X)
    X.loc[0, "bill_length_mm"] = 1e6
    display = MixtureDisplay.from_estimator(model, X, y.radd("$_"), ax=ax)
    assert np.isfinite(display.plane.points).all()
    assert ax.get_title("right") == "1 far row not shown"
    assert legend(display) == ["$_Adelie", "$_Chinstrap", "$_Gentoo"]
    with pytest.raises(ValueError, match="features must be one or two of"):
        MixtureDisplay.from_estimator(model, X, features=["island", "body_mass_g"], ax=ax)


def test_selection_curves_are_the_search_results(iris, ax):
    X, _, model = iris
    display = SelectionDisplay.from_estimator(model, ax=ax)
    assert [name[:3] for name in legend(display)] == ["VEV", "EII", "cho"]
    assert display.chosen == [(3, pytest.approx(model.aic(X)))]
    by_bic = SelectionDisplay.from_estimator(model, criterion="bic", ax=ax)
    assert_allclose(by_bic.lines_["VEV"].get_ydata(), [561.73, 562.55], atol=0.01)
    with pytest.raises(ValueError, match="has no 'log_loss'"):
        SelectionDisplay.from_estimator(model, criterion="log_loss", ax=ax)


def test_a_classifiers_search_is_drawn(iris, ax):
    model = GMMClassifier.textbook([1, 2], selection="bic").fit(*iris[:2])
    curves = SelectionDisplay.from_estimator(model, ax=ax).curves
    expected = model.search_results_.groupby("n_components")["bic"].min()
    assert_allclose(curves["full"], expected)


@pytest.mark.parametrize(("value", "step"), [(7, 0), (1e18, 0), (1e9, 1.2e-7)])
def test_a_column_with_no_usable_spread_is_drawn_as_one_bar(value, step, ax):
    X = np.c_[np.random.default_rng(0).normal(size=100), value + step * (np.arange(100) % 2)]
    MixtureDisplay.from_estimator(GaussianMixture(1).fit(X), X, features=[1], ax=ax)
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(np.max(heights * np.diff(edges)), 1, rtol=1e-4)
