"""Both estimators inside scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gmmclf import GaussianMixture, GMMClassifier


@parametrize_with_checks([GMMClassifier(), GMMClassifier(mixture="shared"), GaussianMixture(2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), PCA(5), GMMClassifier()),
        GridSearchCV(GMMClassifier(1), {"covariance_type": ["tied", "diag"]}, cv=2, n_jobs=2),
        CalibratedClassifierCV(GMMClassifier(1), cv=2),
        BaggingClassifier(GMMClassifier(1), 3, random_state=0),
        AdaBoostClassifier(GMMClassifier(1, "diag"), n_estimators=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_works_inside_other_estimators_and_pickles(model, split):
    X, y, X_test, y_test = split("wine")
    assert model.fit(X, y).score(X_test, y_test) > 0.9
    thawed = pickle.loads(pickle.dumps(model))
    assert_array_equal(thawed.predict_proba(X_test), model.predict_proba(X_test))


def test_a_failed_refit_leaves_the_model_as_it_was(blobs):
    X, y = blobs
    model = GMMClassifier.textbook(1).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="infinite"):
        model.fit(np.c_[X, np.full(400, np.inf)], y)
    assert_array_equal(model.predict_proba(X), before)
