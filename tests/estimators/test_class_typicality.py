"""`typicality` of one class, and the columns that `explain_typicality` names."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

from gmmclf import GMMClassifier, load
from gmmclf.scoring.rows import Rows

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"
SENSORS = [f"s{j}" for j in range(12)]


def readings(n, seed, **spreads):
    """Sensors of which s1 follows s0 closely. A fault makes some of them swing."""
    r = np.random.default_rng(seed)
    X = pd.DataFrame(r.normal(size=(n, len(SENSORS))), columns=SENSORS)
    X["s1"] = X["s0"] + 0.05 * X["s1"]
    return X.assign(**{name: X[name] * spread for name, spread in spreads.items()})


@cache
def plant():
    X = pd.concat([readings(400, 0), readings(300, 1, s2=12), readings(300, 2, s3=12)])
    y = ["normal"] * 400 + ["swing"] * 300 + ["surge"] * 300
    return GMMClassifier(1, binning=False).fit(X, y)


def test_a_class_flags_its_own_rows_at_the_level_and_known_faults_too():
    for hidden in (0, 0.2):
        X = readings(3000, 3)
        X = X.mask(np.random.default_rng(0).random(X.shape) < hidden)
        assert 0.025 < np.mean(plant().typicality(X, of_class="normal") < 0.05) < 0.075
    swings = readings(1000, 4, s2=12)
    assert np.mean(plant().typicality(swings, of_class="normal") < 0.01) > 0.65
    assert np.mean(plant().typicality(swings) < 0.01) < 0.03


@pytest.mark.parametrize(("column", "step"), [("s2", 5), ("s1", 0.25)])
def test_a_new_fault_is_found_as_often_as_by_hotellings_statistic(column, step):
    trained, normal, faulty = readings(400, 0), readings(2000, 3), readings(2000, 4)
    faulty[column] += step

    def t_squared(X):
        centred = (X - trained.mean()).to_numpy()
        return np.sum(centred @ np.linalg.inv(trained.cov()) * centred, axis=1)

    flagged = [np.mean(plant().typicality(X, "normal") < 0.02) for X in (normal, faulty)]
    limit = np.quantile(t_squared(normal), 1 - flagged[0])
    assert flagged[1] > np.mean(t_squared(faulty) > limit) - 0.08 > 0.6


def test_the_columns_shares_add_up_to_the_squared_distance():
    X = readings(300, 0).iloc[:, :5]
    model, new = GMMClassifier.textbook().fit(X, X["s4"] > 0), readings(20, 1).iloc[:, :5]
    own = X[X["s4"] > 0]
    centred = (new - own.mean()).to_numpy()
    distances = np.sum(centred @ np.linalg.inv(own.cov(ddof=0)) * centred, axis=1)
    shares = model.explain_typicality(new, of_class=True)
    np.testing.assert_allclose(shares.sum(axis=1), distances, rtol=1e-4)


@pytest.mark.parametrize("mixture", ["per_class", "shared"])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "low_rank", "tied_low_rank"])
def test_with_blanks_the_shares_add_up_to_scipys_deviance(clusters, kind, mixture):
    X, y = clusters(600)
    model = GMMClassifier.textbook(3, covariance_type=kind, mixture=mixture).fit(X, y)
    new = np.where(np.random.default_rng(0).random((12, 4)) < [0, 0.3, 0.3, 0.3], np.nan, X[:12])
    density = model._density
    means, covariance = density.mixture.means, density.mixture.covariance
    for label in range(3):
        weights, expected = density.mixture.weights * density.mixture.table[:, label], []
        for row in density.encoder(Rows.of(new)).numbers:
            known = np.flatnonzero(~np.isnan(row))
            blocks = np.broadcast_to(covariance.marginal(known), (len(means), *2 * known.shape))
            laws = list(map(multivariate_normal, means[:, known], blocks))
            peak, actual = weights @ [[law.pdf(law.mean), law.pdf(row[known])] for law in laws]
            expected.append(2 * np.log(peak / actual))
        shares = model.explain_typicality(new, of_class=label)
        np.testing.assert_allclose(shares.sum(axis=1), expected, rtol=1e-8)


def test_the_unusual_columns_are_named():
    X = readings(3, 5).set_axis(list("abc"))
    X.loc["a", "s7"], X.loc["b", ["s0", "s1"]], X.loc["c", ["s2", "s9"]] = 8, 8, [9, np.nan]
    shares = plant().explain_typicality(X[SENSORS[::-1]], of_class="normal")
    assert list(shares) == SENSORS
    assert shares.loc["a", "s7"] == pytest.approx(64, rel=0.25)
    assert set(shares.loc["b"].nlargest(2).index) == {"s0", "s1"}
    assert (shares.loc["c"].idxmax(), shares.loc["c", "s9"]) == ("s2", pytest.approx(0, abs=1e-9))
    # A swing is usual for the class that swings.
    assert plant().explain_typicality(X).loc["c", "s2"] < 2


def test_rare_and_new_levels_are_named_and_an_unused_column_never():
    x = norm.ppf(np.linspace(0.01, 0.99, 200))
    X = pd.DataFrame({"x": x, "site": "A", "mode": np.where(np.arange(200) % 50, "run", "idle")})
    model = GMMClassifier(1, max_members=1).fit(X, np.arange(200) % 3 > 0)
    shares = model.explain_typicality(X[100:103].assign(mode=["idle", "stop", "run"]), True)
    assert (shares["mode"] > 5).tolist() == [True, True, False]
    assert not shares["site"].any()


def test_the_class_must_be_one_that_the_model_knows():
    for ask in (plant().typicality, plant().explain_typicality):
        with pytest.raises(ValueError, match="of_class has 'calm', and the model's classes are"):
            ask(readings(2, 0), of_class="calm")
        with pytest.raises(ValueError, match="one label"):
            ask(readings(2, 0), of_class=["normal", "swing"])


def test_a_saved_model_gives_the_same_answers(tmp_path):
    plant().save(tmp_path / "model.gmm")
    X, saved = readings(50, 3, s2=3), load(tmp_path / "model.gmm")
    np.testing.assert_array_equal(saved.typicality(X, "normal"), plant().typicality(X, "normal"))


@pytest.mark.parametrize("name", ["format-1-classifier", "format-2-gaussian"])
def test_an_older_model_answers_from_the_rows_of_all_classes(name):
    model = load(FIXTURES / f"{name}.gmm")
    X, label = model.sample(20)[0], model.classes_[0]
    assert (model.typicality(X, of_class=label) <= model.typicality(X)).all()
    assert model.explain_typicality(X, of_class=label).shape == X.shape


def test_a_stream_keeps_watching_a_class():
    model = GMMClassifier(1, "full", max_members=1)
    for seed in range(8):
        X = pd.concat([readings(300, seed), readings(300, seed + 20) + 3])
        model.partial_fit(X, ["normal"] * 300 + ["high"] * 300)
    X = readings(1000, 50)
    assert 0.02 < np.mean(model.typicality(X, "normal") < 0.05) < 0.09
    assert (model.typicality(X + 3, "normal") < 0.01).all()


def test_amounts_that_are_mostly_zero_are_flagged_no_more_than_the_level():
    shares = []
    for seed in range(6):
        r = np.random.default_rng(seed)
        X = pd.DataFrame((r.lognormal(5, 1.5, (5000, 3)) * (r.random((5000, 3)) < 0.3)).round())
        X = X.add_prefix("amount").assign(shop=r.choice(list("abcdefghijkl"), 5000))
        model = GMMClassifier(2, binning=False).fit(X[:3000], r.integers(3, size=3000))
        shares.append(np.mean(model.typicality(X[3000:]) < 0.05))
    assert max(shares) < 0.07


def test_many_rare_flags_are_flagged_no_more_than_the_level():
    r = np.random.default_rng(0)
    X = r.normal(size=(4500, 40)) + r.normal(size=(4500, 1)) / 2
    y = (X[:, :8] @ r.normal(size=(8, 2)) + r.gumbel(size=(4500, 2))).argmax(axis=1)
    flags = (X > 1.5) * 1.0
    model = GMMClassifier(binning=False).fit(flags[:1500], y[:1500])
    assert np.mean(model.typicality(flags[1500:]) < 0.01) < 0.025


@pytest.mark.parametrize(("rows", "is_unpooled"), [(140, False), (160, True)])
def test_a_class_with_enough_rows_does_not_take_on_a_known_fault_s_spread(rows, is_unpooled):
    r = np.random.default_rng(0)
    X, y = r.normal(size=(rows + 400, 30)), np.arange(rows + 400) < rows
    X[~y, 0] *= 6
    model, shifted = GMMClassifier(1, binning=False).fit(X, y), r.normal(size=(1000, 30))
    shifted[:, 0] += 7
    assert (np.mean(model.typicality(shifted, of_class=True) < 0.05) > 0.8) == is_unpooled
