"""One Gaussian member: the choice of its covariance model, its formula and its discriminants."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal, multivariate_t
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from gmmclf import GMMClassifier, MixtureDisplay

X, y = load_iris(return_X_y=True)


def test_bic_finds_the_covariance_model_that_made_the_rows():
    generator, labels = np.random.default_rng(0), np.arange(900) % 3
    rotations = np.linalg.qr(generator.normal(size=(3, 3, 3)))[0]
    rows = np.einsum("nij,nj->ni", rotations[labels], generator.normal(size=(900, 3)) * [4, 2, 1])
    model = GMMClassifier.textbook(1, covariance_type="auto", selection="bic").fit(rows, labels)
    results = model.search_results_.set_index("covariance_type")
    assert results["weight"].idxmax() == "EEV"
    assert len(results) == 15
    alone = GMMClassifier.textbook(1, covariance_type="VII").fit(rows, labels)
    assert results["bic"]["VII"] == pytest.approx(alone.bic(rows, labels))


def test_a_criterion_chooses_among_a_list():
    model = GMMClassifier.textbook(1, covariance_type=["EII", "VEV", "tied"], selection="aic")
    weights = model.fit(X, y).search_results_.set_index("covariance_type")["weight"]
    assert weights.to_dict() == {"EII": 0, "VEV": 1, "tied": 0}
    with pytest.raises(ValueError, match="needs selection"):
        model.set_params(selection="cv").fit(X, y)


def test_discriminants_are_scikit_learns():
    own = GMMClassifier.textbook(1, covariance_type="tied").fit(X[20:], y[20:])
    expected = LinearDiscriminantAnalysis().fit(X[20:], y[20:]).transform(X[20:])
    expected /= pd.DataFrame(expected).groupby(y[20:]).transform("var", ddof=0).mean().values ** 0.5
    found = own.discriminants(X[20:])
    assert found == pytest.approx(expected * np.sign((found * expected).sum(axis=0)), abs=0.02)
    correlations = np.corrcoef(X[20:].T, found.T)[:4, 4:]
    assert own.discriminant_loadings_.to_numpy() == pytest.approx(correlations, abs=0.005)

    display = MixtureDisplay.from_estimator(own, X[20:], ax=Figure().subplots())
    assert display.plane.points == pytest.approx(found)
    assert f"x2 {correlations[2, 0]:+.2f}" in display.ax_.get_xlabel()
    assert len(display.ax_.get_xticks()) > 2


def test_one_column_has_one_discriminant_and_levels_have_none():
    assert GMMClassifier.textbook().fit(X[:, :1], y).discriminants(X[:, :1]).shape == (150, 1)
    levels = pd.DataFrame({"size": np.where(X[:, 2] > 4, "long", "short")})
    with pytest.raises(ValueError, match="column of numbers"):
        GMMClassifier.textbook().fit(levels, y).discriminants(levels)


def recomputed(summary, rows, levels):
    """Follow a summary's instructions, with nothing but its text."""
    recipe, constants, *components = summary[summary.index("To recompute") :].split("\n\n")
    rows, (names, *values) = rows.copy(), (line.split() for line in constants.splitlines())
    constant = dict(zip(names, np.array(values, float).T[1:], strict=True))
    for j, origin, unit in re.findall(r"asinh\(\(x(\d) - (\S+)\) / (\S+)\)", recipe):
        rows[:, int(j)] = np.arcsinh((rows[:, int(j)] - float(origin)) / float(unit))
    f = np.zeros((len(rows), 3))
    for text in components:
        label, weight = re.match(r"#\d+, class (\d), weight (\S+);", text).groups()
        table = np.array([line.split()[1:] for line in text.splitlines()[2:6]], float)
        density = multivariate_normal(table[:, 0], table[:, 1:])
        if tails := re.search(r"t\((\d+),", recipe):
            density = multivariate_t(table[:, 0], table[:, 1:], int(tails[1]))
        shares = levels.map(dict(re.findall(r"site = (\w) +(\S+)", text))).to_numpy(float)
        f[:, int(label)] += float(weight) * density.pdf(rows) * shares
    p = constant["prior"] * f
    if temperature := re.search(r"f \*\* \(1 / (\S+)\)", recipe):
        rate, smoothing = constant["rate"], constant["smoothing"]
        q = rate * f ** (1 / float(temperature[1]))
        r = (1 - smoothing) * q / q.sum(axis=1, keepdims=True) + smoothing * rate
        p = (r / r.sum(axis=1, keepdims=True) / rate) ** (1 / constant["temperature"])
        p *= constant["prior"] * np.exp(constant["intercept"])
    return p / p.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    "model",
    [
        GMMClassifier.textbook(1, covariance_type="VEV"),
        GMMClassifier(2, "tied", max_members=1, warp=True, tail_df=10, priors=[0.1, 0.2, 0.7]),
    ],
    ids=["plain", "calibrated"],
)
def test_the_summary_is_enough_to_recompute_the_probabilities(model):
    frame = pd.DataFrame(X).add_prefix("x").assign(site=np.where(X[:, 1] > 3, "a", "b"))
    found = recomputed(model.fit(frame[20:], y[20:]).summary(), X[20:], frame["site"][20:])
    assert found == pytest.approx(model.predict_proba(frame[20:]), abs=1e-4)
