"""`estimate_priors` answers under a shift of the classes' shares, and refuses other shifts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

from gmmclf import GMMClassifier

GAPS = np.array([0.7, 0.5, 0.4, 0.3, 0])


def loans(n, rate, seed):
    r = np.random.default_rng(seed)
    y = (r.random(n) < rate).astype(int)
    X = pd.DataFrame(r.normal(size=(n, 5)) + np.outer(y, GAPS), columns=[*"abcd", "noise"])
    return X.assign(grade=np.where(r.random(n) < 0.2 + 0.2 * y, "low", "high")), y


def fit(X, y):
    return GMMClassifier.textbook(1, covariance_type="tied", n_init=1).fit(X, y)


@cache
def fitted(n):
    return fit(*loans(n, 0.14, 0))


@pytest.mark.parametrize("trained", [200, 6000])
@pytest.mark.parametrize("n", [1, 30, 50_000])
@pytest.mark.parametrize("rate", [0, 0.14, 0.6, 1])
def test_a_true_shift_of_shares_is_never_refused(trained, n, rate):
    shares, interval = fitted(trained).estimate_priors(loans(n, rate, 1)[0], return_interval=True)
    assert interval[1, 0] <= shares[1] <= interval[1, 1]
    assert interval[1, 0] - 0.1 <= rate <= interval[1, 1] + 0.1


def test_the_interval_allows_for_the_luck_of_both_tables():
    errors, widths = [], []
    for seed in range(20):
        model, (X, _) = fit(*loans(1000, 0.14, seed)), loans(3000, 0.4, 100 + seed)
        shares, interval = model.estimate_priors(X, return_interval=True)
        errors.append(shares[1] - 0.4)
        widths.append(np.ptp(interval[1]))
    assert np.mean(widths) / 2 / 1.96 == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.3)


def test_separate_classes_give_agresti_and_coulls_interval(blobs):
    X, y = blobs
    _, interval = fit(X, y).estimate_priors(X[120:220], return_interval=True)
    centre = 21 / 102
    reach = 1.96 * np.sqrt(centre * (1 - centre) / 102)
    assert interval[1] == pytest.approx([centre - reach, centre + reach], abs=1e-3)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda X: X.assign(a=X["a"] + 0.6), "'a'"),
        (lambda X: X.assign(b=X["b"] + 1, c=X["c"] + 0.3), "'b'"),
        (lambda X: X.assign(grade="low"), "'grade'"),
        (lambda X: X.assign(**{name: X[name] * 1000 for name in "abcd"}), "and 1 more"),
    ],
)
def test_rows_that_fit_no_mix_are_refused(change, named):
    with pytest.raises(ValueError, match=f"fit no mix of the classes.*{named}"):
        fitted(6000).estimate_priors(change(loans(3000, 0.14, 1)[0]))


def test_a_shift_in_a_useless_column_does_no_harm():
    X, y = loans(6000, 0.14, 0)
    model = GMMClassifier(1, "tied", max_members=1).fit(X, y)
    X, y = loans(4000, 0.4, 1)
    shares = model.estimate_priors(X.assign(noise=X["noise"] + 1))
    assert shares[1] == pytest.approx(0.4, abs=0.07)


@pytest.mark.parametrize("seed", range(6))
def test_a_model_without_skill_keeps_the_training_shares(seed):
    X = np.random.default_rng(seed).normal(size=(3300, 2))
    model = GMMClassifier().fit(X[:300], np.arange(300) % 3 == 0)
    shares, interval = model.estimate_priors(X[300:], return_interval=True)
    assert shares[1] == pytest.approx(1 / 3, abs=0.15)
    assert interval[1, 0] < 0.1 < 0.6 < interval[1, 1]


@pytest.mark.parametrize("seed", range(4))
def test_classes_that_look_alike_keep_their_proportions(seed):
    r = np.random.default_rng(seed)
    y = np.append(r.integers(5, size=600), r.choice(5, 3000, p=[0.6, 0.1, 0.1, 0.1, 0.1]))
    X = r.normal(size=(len(y), 1)) + np.array([6, 0, 0.3, 0.6, 0.9])[y, None]
    shares = fit(X[:600], y[:600]).estimate_priors(X[600:])
    assert shares[0] == pytest.approx(0.6, abs=0.06)
    assert shares[1:].min() > 0.04
