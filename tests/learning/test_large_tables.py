"""Tables larger than the search's sample."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss

import gmmclf
from gmmclf.encoding.all_rows import AllRows
from gmmclf.encoding.sizes import Sizes
from gmmclf.engine.covariance import DIAG
from gmmclf.learning.configuration import EMSettings
from gmmclf.learning.learners.discriminative import Discriminative
from gmmclf.learning.learners.generative import Generative
from gmmclf.learning.stacking import worth_keeping
from gmmclf.learning.training_set import SearchRows, TrainingSet
from gmmclf.learning.whole_table import reserved_share
from gmmclf.model.average import Average
from gmmclf.model.member import Member, Recipe
from gmmclf.scoring.rows import Rows

NO_LEVELS = np.empty(0, int)


SMALL = Sizes(search_rows=500, block_cells=1)  # so that a quick table counts as large


class GMMClassifier(gmmclf.GMMClassifier):
    _sizes = SMALL


class GaussianMixture(gmmclf.GaussianMixture):
    _sizes = SMALL


@pytest.fixture(params=["memory", "dask"])
def held(request):
    if request.param == "memory":
        return lambda frame: frame
    dd = pytest.importorskip("dask.dataframe")
    return lambda frame: dd.from_pandas(frame, npartitions=3)


def quick():
    return GMMClassifier(1, "diag", shrinkage=1.0, warp=False, tail_df=None)


def zipf(n, seed, count=400):
    """Level numbers, labels, and the true probabilities."""
    generator, shares = np.random.default_rng(seed), 1 / np.arange(1, count + 1)
    levels = generator.choice(count, n, p=shares / shares.sum())
    chances = expit(np.random.default_rng(0).normal(size=count) * 2)[levels]
    return levels, generator.random(n) < chances, chances


def test_a_large_table_is_finished_on_all_its_rows(clusters):
    X, y = clusters(10_000)
    y[:4], weights = 3, 1 + np.arange(10_000) % 2
    model = GMMClassifier.textbook(1).fit(X, y, weights)
    means = [np.average(X[y == c], axis=0, weights=weights[y == c]) for c in range(4)]
    assert_allclose(model.components_.filter(like="centre_"), means)
    assert_allclose(model.priors_, np.bincount(y, weights) / weights.sum())


def test_parts_hold_each_weighted_row_once_and_no_reserved_one():
    rows = Rows.of(np.arange(3000.0)[:, None], weights=np.arange(3000) % 3.0)
    table = AllRows(lambda work: work(rows[:1000]) + work(rows[1000:]), reserved_share=0.1)
    doubled = table.unreserved().through(lambda own: replace(own, numbers=2 * own.numbers))
    parts = [doubled.part(i, 3).numbers / 2 for i in range(3)]
    reserved = table.reserved().part(0, 1).numbers
    assert_allclose([*map(len, parts), len(reserved)], [600, 600, 600, 200], atol=60)
    assert_allclose(np.sort(np.vstack([*parts, reserved]), axis=0), rows[rows.weights > 0].numbers)


# The mixture has 104 parameters, and its table 80,000 cells.
@pytest.mark.parametrize(
    ("part_cells", "tol", "is_quick"),
    [(80_000, None, True), (2200, None, True), (2000, None, False), (2200, 1e-4, False)],
)
def test_em_takes_its_early_steps_on_a_part_that_is_long_enough(
    clusters, part_cells, tol, is_quick
):
    X, y = clusters(20_000)
    y[:3], passes = 3, []
    rows = Rows.of(X, labels=y)

    def total(work):
        passes.append(work)
        return work(rows[:7000]) + work(rows[7000:])

    sample = TrainingSet(SearchRows(rows[:200], np.ones(200), 4, NO_LEVELS, ()))
    learner = Generative((2, 2, 2, 1), em=EMSettings(tol=tol))
    fit = learner.fit_all_rows(sample, AllRows(total, part_cells=part_cells, table_rows=20_000))
    assert (len(passes) <= 2) == is_quick
    assert fit.converged
    # A class that no random part would hold keeps its component.
    assert_allclose(fit.groups.base_rate, np.bincount(y) / 20_000)
    best = Generative((2, 2, 2, 1)).fit(
        TrainingSet(replace(sample.whole, rows=rows, cases=rows.weights))
    )
    X, y = clusters(20_000, seed=1)
    members = (Member(None, it.mixture, it.groups) for it in (fit, best))
    losses = [-np.log(it.probabilities(Rows.of(X))[y, range(len(y))]).mean() for it in members]
    assert losses[0] < 1.02 * losses[1]


def test_a_fault_outside_the_sample_is_still_named(clusters):
    X, y = clusters(20_000)
    X[17_001, 2] = np.inf
    for cells in (X, pd.DataFrame(X)):
        with pytest.raises(ValueError, match="'x2' is infinite in row 17001"):
            GMMClassifier.textbook(1).fit(cells, y)


@pytest.mark.parametrize("spell", ["shop {}".format, int], ids=["text", "whole numbers"])
def test_levels_that_the_sample_lacks_are_learnt(held, spell, sized):

    def table(levels):
        noise = np.random.default_rng(0).normal(size=len(levels))
        return pd.DataFrame({"noise": noise, "shop": list(map(spell, levels))})

    (levels, y, _), (new, y_new, chances) = zipf(50_000, 1), zipf(20_000, 2)
    model = sized(quick(), search_rows=2000, block_cells=1).fit(held(table(levels)), y)
    if spell is not int:
        assert len(model.levels_["shop"]) == len(set(levels)) == 400
    rare = new >= 200
    loss = log_loss(y_new[rare], model.predict_proba(table(new[rare])))
    assert loss < log_loss(y_new[rare], chances[rare]) + 0.08


@pytest.mark.parametrize("groups", [None, np.arange(50_000) // 2], ids=["reserved rows", "none"])
def test_a_fit_to_all_rows_is_not_sharpened_as_its_samples_were(groups, sized):
    # A sample's level shares are so shrunk that it needs sharpening, and all the rows' do not.
    (levels, y, _), (new, y_new, chances) = zipf(50_000, 1), zipf(20_000, 2)
    X, later = (np.c_[it, np.random.default_rng(0).normal(size=len(it))] for it in (levels, new))
    model = sized(quick().set_params(categorical_features=[0]), search_rows=2000)
    loss = log_loss(y_new, model.fit(X, y, groups=groups).predict_proba(later))
    assert loss < log_loss(y_new, chances) + 0.02


def test_light_members_are_dropped_but_for_the_heaviest_of_each_kind():
    learners = ["generative", "projected", "generative", "projected", "binned", "projected"]
    weights = [0.004, 0.94, 0.015, 0.021, 0.001, 0.019]
    members = [
        Member(None, None, None, weight=weight, recipe=Recipe(learner))
        for learner, weight in zip(learners, weights, strict=True)
    ]
    assert worth_keeping(Average(tuple(members))).tolist() == [1, 2, 3, 4]


def test_a_member_that_is_dropped_leaves_no_trace(clusters, monkeypatch, tmp_path):
    monkeypatch.setattr("gmmclf.learning.classifier.worth_keeping", lambda _: np.array([0, 2]))
    GMMClassifier(binning=False).fit(*clusters(20_000)).save(tmp_path / "model.gmm")
    model, (X, _) = gmmclf.load(tmp_path / "model.gmm"), clusters(20, seed=1)
    weights = model.search_results_.query("weight > 0")["weight"]
    assert len(weights) == len(model.history_) == model.components_["member"].nunique() == 2
    assert weights.sum() == pytest.approx(1)
    assert_allclose(model.responsibilities(X) @ model.class_table_, model.predict_proba(X))


def test_a_column_that_is_flat_only_in_the_sample_is_kept(held, blobs):
    X = pd.DataFrame({"noise": np.random.default_rng(0).normal(size=40_000)})
    X = X.assign(zero=0.0, empty=np.nan, word="same", constant=1.0)
    X.loc[[11, 21], ["zero", "empty", "word"]] = [[1.0, 1.0, "other"], [2.0, 2.0, "other"]]
    y = np.arange(40_000) % 2
    model = quick().fit(held(X), y)
    assert list(model.column_kinds_.values()) == ["number", "number", "number", "level", "unused"]
    assert_allclose(model.predict_proba(X[100:200]), 0.5, atol=0.05)
    variances = GaussianMixture().fit(held(X[["noise", "zero"]])).covariances_[0].diagonal()
    assert_allclose(variances, X[["noise", "zero"]].var(ddof=0), rtol=1e-3)


def test_too_many_levels_outside_the_sample_are_refused_before_the_search(held, monkeypatch):
    monkeypatch.setattr("gmmclf.learning.classifier.searched", None)
    names = [f"shop {i}" if i % 2 else "main" for i in range(22_000)]
    with pytest.raises(ValueError, match="Too many levels in column 'shop'"):
        quick().fit(held(pd.DataFrame({"shop": names})), np.arange(22_000) % 3)


@pytest.fixture(scope="module")
def discriminative():
    """Rows whose columns repeat each other, a learner, its sample, and a test of its fits."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(30_000, 16))
    X[:, 8:] += X[:, :8]
    chances = expit(X[:, :3].sum(axis=1))
    rows = Rows.of(X, labels=(generator.random(30_000) < chances).astype(int))
    test = rows[20_000:]

    def excess_loss(fit, temperature):
        member = Member(None, fit.mixture, fit.groups, temperature)
        loss = log_loss(test.labels, member.probabilities(test).T)
        return loss - log_loss(test.labels, chances[20_000:])

    sample = TrainingSet(SearchRows(rows[:500], np.ones(500), 2, NO_LEVELS, ()))
    learner = Discriminative((1, 1), DIAG, DIAG.regularised(1.0, ridge=0.1))
    return rows[:20_000], learner, sample, excess_loss


def test_discriminative_members_learn_from_all_rows_in_a_few_passes(discriminative):
    rows, learner, sample, excess_loss = discriminative
    passes = []

    def total(work):
        passes.append(work)
        return work(rows[:7000]) + work(rows[7000:])

    before, after = learner.fit(sample), learner.fit_all_rows(sample, AllRows(total))
    best = [min(excess_loss(fit, t) for t in (1, 1.3, 1.7, 2.2)) for fit in (before, after)]
    assert best[1] < min(best[0] / 3, 0.01)
    assert len(passes) <= 6


@pytest.mark.parametrize("size", [100, 2500])
def test_discriminative_members_learn_from_batches(discriminative, size):
    rows, learner, sample, excess_loss = discriminative
    fit = learner.fit(sample)
    member = Member(None, fit.mixture, fit.groups, 1.5, recipe=learner.recipe)
    for seen in range(500, 8000, size):
        moved = learner.update(member, rows[seen : seen + size], seen, NO_LEVELS)
        member = replace(member, mixture=moved.mixture, groups=moved.groups)
    assert excess_loss(member, 1.5) < excess_loss(fit, 1.5) / 2
    assert member.groups.base_rate[1] == pytest.approx(rows.labels[:8000].mean(), abs=1e-3)


def test_a_long_fit_shows_progress(blobs, capsys, sized):
    model = sized(quick(), quiet_seconds=0).fit(*blobs)
    assert not capsys.readouterr().err
    model.set_params(verbose=True).fit(*blobs)
    assert "steps" in capsys.readouterr().err


@pytest.mark.parametrize(("rows", "is_reserved"), [(50_000, False), (70_000, True)])
def test_rows_are_reserved_only_from_a_table_far_longer_than_its_sample(rows, is_reserved):
    assert (reserved_share(np.full(2, rows / 2), 21_000, independent=True) > 0) == is_reserved


def test_a_large_table_with_no_usable_column_gives_the_base_rate():
    model = GMMClassifier().fit(np.ones((2000, 2)), np.arange(2000) % 4 == 0)
    assert_allclose(model.predict_proba(np.ones((1, 2))), [[0.75, 0.25]], atol=0.02)
