"""The search over counts and covariance models, and the starts that it relies on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gmmclf import GaussianMixture, load
from gmmclf.learning.clustering.ties import rounded_like

FOLDER = Path(__file__).parents[2] / "data" / "clusters"
CRABS = pd.read_csv(FOLDER / "crabs.csv.gz").drop(columns="target")


def search(X, **params):
    return GaussianMixture("auto", covariance_type="auto", **params).fit(X)


def separate(n, count=3, d=3):
    truth = np.arange(n) % count
    centres = 9 * np.array([truth % 4, truth // 4, truth % 2]).T[:, :d]
    return np.random.default_rng(0).normal(size=(n, d)) + centres, truth


@pytest.fixture(scope="module")
def iris(whole):
    X = whole("iris")[0]
    return X, search(X)


def test_iris_has_mclusts_choice_and_grid(iris):
    X, model = iris
    assert (model.covariance_type_, model.n_components_) == ("VEV", 2)
    assert model.bic(X) == pytest.approx(561.73, abs=0.01)
    assert model.icl(X) == pytest.approx(561.73, abs=0.01)
    ours = model.search_results_.set_index(["covariance_type", "n_components"])["bic"]
    assert len(ours) == 14 * 9
    assert ours.min() == pytest.approx(model.bic(X))
    theirs = pd.read_csv(FOLDER / "mclust_grid.csv", index_col=[0, 1, 2])["bic"]["iris"]
    gaps, counts = ours[theirs.index] - theirs, theirs.index.get_level_values(1)
    assert_allclose(gaps[counts == 1], 0, atol=0.01)
    assert (gaps[counts <= 6] > 2).mean() < 0.05


def test_more_components_are_never_less_likely(iris):
    by_model = iris[1].search_results_.groupby("covariance_type")
    assert by_model["log_likelihood"].diff().min() >= 0


@pytest.mark.parametrize("seed", range(4))
def test_the_plain_constructor_finds_the_crabs_optimum(seed):
    assert 200 * GaussianMixture(4, random_state=seed).fit(CRABS).score(CRABS) > -1223.75


def test_each_auto_works_alone():
    assert GaussianMixture(4, covariance_type="auto").fit(CRABS).covariance_type_ == "EEV"
    assert GaussianMixture("auto").fit(separate(300)[0]).n_components_ == 3


@pytest.mark.parametrize("spread", [2, 2.5])
def test_many_clusters_are_found_although_a_flexible_model_leads_at_first(spread):
    r, truth = np.random.default_rng(0), np.arange(60 * 28) % 28
    X = spread * r.normal(size=(28, 14))[truth] + r.normal(size=(len(truth), 14))
    model = search(X)
    assert model.n_components_ == 28
    assert adjusted_rand_score(truth, model.predict(X)) > 0.98


@pytest.mark.parametrize("kind", ["tied", "diag"])
@pytest.mark.parametrize("seed", range(3))
def test_a_given_large_count_leaves_no_two_clusters_in_one_component(kind, seed):
    r, truth = np.random.default_rng(0), np.arange(60 * 30) % 30
    X = 3 * r.normal(size=(30, 10))[truth] + r.normal(size=(len(truth), 10))
    clusters = GaussianMixture(30, covariance_type=kind, random_state=seed).fit_predict(X)
    assert adjusted_rand_score(truth, clusters) > 0.99


def test_low_rank_covariances_are_searched_too():
    X, _ = separate(200, count=2)
    X = X @ np.random.default_rng(1).normal(size=(3, 12))
    X += np.random.default_rng(2).normal(size=X.shape)
    model = GaussianMixture([1, 2, 3], covariance_type=["VVI", "low_rank"]).fit(X)
    assert model.covariance_type_ == "low_rank"
    assert model.search_results_["bic"].min() == pytest.approx(model.bic(X))


def test_icl_does_not_split_an_overlap_that_bic_splits():
    X = np.random.default_rng(0).normal(size=(1500, 1)) + 2.4 * (np.arange(1500)[:, None] % 2)
    assert GaussianMixture([1, 2]).fit(X).n_components_ == 2
    assert GaussianMixture([1, 2], selection="icl").fit(X).n_components_ == 1


def test_auto_goes_past_nine_components():
    X, truth = separate(360, count=12, d=2)
    assert adjusted_rand_score(truth, GaussianMixture("auto").fit_predict(X)) > 0.99


@pytest.mark.parametrize("kind", ["rounded", "copies", "zeros"])
def test_tied_values_make_no_cluster(kind):
    X = np.random.default_rng(0).normal(size=(200, 2))
    if kind == "rounded":
        X = X.round()
    elif kind == "copies":
        X[:12] = [0.5, 0.5]
    else:
        X[:40, 0] = 0
    model = GaussianMixture(range(1, 6), covariance_type="auto").fit(X)
    assert np.linalg.eigvalsh(model.covariances_).min() > 1e-3
    assert kind != "rounded" or model.n_components_ == 1


@pytest.mark.parametrize("n_components", ["auto", range(1, 5)])
def test_flags_neither_hide_a_cluster_nor_make_one(n_components):
    X, truth = separate(240)
    X = np.c_[X, truth == 0, np.random.default_rng(1).random(240) < 0.2]
    model = GaussianMixture(n_components).fit(X)
    assert adjusted_rand_score(truth, model.predict(X)) == 1
    assert model.levels_ == {"x3": ("0", "1"), "x4": ("0", "1")}


def test_a_scaler_does_not_turn_a_flag_into_clusters():
    X, truth = separate(900)
    X = np.c_[X, np.random.default_rng(1).random(900) < 0.4]
    pipeline = make_pipeline(StandardScaler(), GaussianMixture("auto", covariance_type="auto"))
    assert adjusted_rand_score(truth, pipeline.fit(X).predict(X)) == 1


@pytest.mark.parametrize("most", [4, 8, 40])
def test_a_subjects_many_copies_make_no_clusters(most):
    X, _ = separate(150)
    copies = np.random.default_rng(1).integers(most // 2, most + 1, 150)
    assert GaussianMixture("auto").fit(X.repeat(copies, axis=0)).n_components_ == 3


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        ([0, 0, 0.17, 0.9], [0, 0.43, 2.08]),
        ([0, 0.2, 0.4, 0.6], [0, 0.4, 2]),
        ([0, 0.2, 0.4, 0.9], [0, 0.43, 2.08]),
        ([np.nan], [-3e-5, 0.43, 2.08]),
    ],
)
def test_made_up_values_take_the_real_ones_ties_and_step(real, expected):
    assert_allclose(rounded_like(np.array([-3e-5, 0.43, 2.08]), np.array(real), 1e-4), expected)


def test_a_stream_after_fit_does_not_split_on_rounded_values():
    r = np.random.default_rng(3)
    truth = r.integers(2, size=2400)
    X = (r.normal(size=(2400, 2)) + np.outer(truth, [0.2, 6])).round()
    model = GaussianMixture("auto", covariance_type="auto").fit(X[:800])
    for batch in np.split(X[800:], 2):
        model.partial_fit(batch)
    assert model.n_components_ == 2


def test_a_stream_can_search_from_its_first_row():
    X, model = separate(150)[0], GaussianMixture("auto")
    for batch in np.split(X, [1, 2, 3]):
        model.partial_fit(batch)
    assert model.n_components_ == 3


def test_a_stray_row_is_no_cluster_and_hides_none():
    X, truth = separate(150)
    X[0, 2] = 9999
    model = GaussianMixture(range(1, 6), covariance_type="auto").fit(X)
    assert model.weights_.min() * 150 > 4.5
    assert adjusted_rand_score(truth[1:], model.predict(X[1:])) == 1
    assert model.typicality(X).argmin() == 0


@pytest.mark.parametrize(("weight", "rows"), [(1.4, 210), (1.6, 150)])
def test_finely_measured_rows_that_weigh_about_two_count_once(weight, rows):
    model = GaussianMixture([2, 3]).fit(separate(150)[0], sample_weight=np.full(150, weight))
    assert model.search_results_["rows"][0] == pytest.approx(rows)


def test_a_search_reads_weights_as_it_reads_copies():
    X, counts = separate(150)[0], np.arange(150) % 3 + 1
    weighted = GaussianMixture("auto").fit(X, sample_weight=counts)
    copied = GaussianMixture("auto").fit(X.repeat(counts, axis=0))
    assert_allclose(weighted.search_results_["bic"][:3], copied.search_results_["bic"][:3])


def measured(X, times):
    X = X.repeat(times, axis=0)
    return X + np.random.default_rng(1).normal(0, 0.02, X.shape)


def test_repeated_measurements_make_no_clusters():
    X, truth = separate(60)
    model = search(measured(X, 3))
    assert adjusted_rand_score(truth, model.predict(X)) == 1
    assert np.mean(model.typicality(separate(600)[0]) < 0.01) < 0.1


@pytest.mark.parametrize(
    ("clumps", "size", "counts", "rows"),
    [
        (30, 5, [1, 2], 150),
        (31, 5, [1, 2], 31),
        (31, 5, [1, 31], 155),
        (30, 4, [6, 7], 30),
        (30, 4, [7, 8], 120),
    ],
)
def test_clumps_are_cases_only_if_they_cannot_be_the_clusters(clumps, size, counts, rows):
    X = measured(np.random.default_rng(0).normal(0, 9, (clumps, 3)), size)
    model = GaussianMixture(counts, covariance_type="EII").fit(X)
    assert model.search_results_["rows"][0] == pytest.approx(rows)


def test_survey_weights_are_no_evidence_but_counts_are():
    X, _ = separate(150)
    weights = np.random.default_rng(1).lognormal(7.6, 0.3, 150).round()
    assert GaussianMixture(range(1, 7)).fit(X, sample_weight=weights).n_components_ == 3
    values = np.arange(-30.0, 51)[:, None]
    counts = (5000 * (norm.pdf(values, 0, 8) + norm.pdf(values, 18, 8))).round().ravel()
    model = GaussianMixture(range(1, 4)).fit(values, sample_weight=counts)
    assert_allclose(model.means_.ravel(), [0, 18], atol=0.2)
    assert model.search_results_["rows"][0] == counts.sum()


def test_a_given_count_may_hold_a_far_handful():
    X = np.random.default_rng(0).normal(size=(100, 2))
    X[:3] += 30
    assert_allclose(GaussianMixture(2).fit(X).weights_, [0.97, 0.03])


def test_gaps_text_and_a_constant_column_are_searched():
    X, truth = separate(240)
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    X = pd.DataFrame(X).assign(site=np.array(["a", "b", "c"])[truth], year=2020).rename(columns=str)
    model = GaussianMixture(range(1, 5), covariance_type="auto").fit(X)
    assert (model.covariance_type_, model.column_kinds_["year"]) == ("EII", "unused")
    assert adjusted_rand_score(truth, model.predict(X)) > 0.98


def test_a_long_table_keeps_a_small_far_cluster(sized):
    X, _ = separate(16_000, count=2)
    X[:64:2] -= 40
    model = GaussianMixture(range(1, 6), covariance_type=["EII", "VVV"])
    sized(model, search_rows=8000).fit(X)
    assert_allclose(np.sort(model.weights_)[0], 32 / 16_000, rtol=1e-6)
    assert model.search_results_["rows"].max() < 9000


def test_a_table_wider_than_long_gets_a_diagonal_model():
    X = np.random.default_rng(0).normal(size=(24, 30)) + 3 * (np.arange(24)[:, None] % 2)
    model = search(X)
    assert (model.covariance_type_[1:], model.n_components_) == ("II", 2)


def test_threads_and_the_order_of_rows_change_nothing():
    X = separate(1500, d=3)[0] @ np.random.default_rng(0).normal(size=(3, 18))
    X += np.random.default_rng(1).normal(size=X.shape)
    model = GaussianMixture([2, 4], covariance_type=["VVV", "EEE", "VVI"])
    means = model.set_params(n_jobs=1).fit(X).means_
    assert_array_equal(model.set_params(n_jobs=2).fit(X).means_, means)
    assert_allclose(model.fit(X[::-1]).means_, means, atol=1e-8)


def test_overlapping_clusters_are_counted_after_their_fits_have_settled():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(20_000, 2)) + np.tile(1.6 * generator.normal(size=(4, 2)), (5000, 1))
    model = GaussianMixture(range(1, 7), covariance_type=["EII", "EEE", "VVV"])
    assert model.fit(X).n_components_ == 4


def test_a_column_that_is_nearly_always_one_value_hides_no_cluster():
    X, truth = separate(300)
    claims = np.random.default_rng(1).choice(3, 300, p=[0.94, 0.05, 0.01])
    model = GaussianMixture(range(1, 5), covariance_type="EEI")
    assert adjusted_rand_score(truth, model.fit_predict(np.c_[X, claims])) > 0.95


def test_a_stream_of_small_batches_has_its_clusters_early():
    X, truth = separate(200, count=8)
    model = GaussianMixture("auto", covariance_type="diag")
    for start in range(0, 80, 10):
        model.partial_fit(X[start : start + 10])
    assert adjusted_rand_score(truth, model.predict(X)) > 0.95


def test_a_cluster_that_the_working_rows_hardly_show_is_found():
    r = np.random.default_rng(1)
    truth = r.choice(7, 15_000, p=r.dirichlet(np.ones(7)))
    shapes, centres = r.normal(0, 0.25, (7, 5, 5)) + np.eye(5), r.normal(0, 1.2, (7, 5))
    X = centres[truth] + np.einsum("nij,nj->ni", shapes[truth], r.normal(size=(15_000, 5)))
    assert search(X).n_components_ == 7


def test_a_cluster_tighter_than_a_large_floor_has_not_collapsed():
    X, truth = separate(300)
    X[truth == 0] /= 20
    model = GaussianMixture("auto", covariance_type="full", reg_covar=0.01).fit(X)
    assert adjusted_rand_score(truth, model.predict(X)) == 1


def with_towns(n, towns, own_share=0.0):
    """Return three groups with a town, which is one of their own for that share of the rows."""
    r = np.random.default_rng(0)
    truth, town = r.integers(3, size=n), r.integers(towns, size=n)
    town = np.where(r.random(n) < own_share, town // 3 * 3 + truth, town)
    X = pd.DataFrame(4 * np.eye(3)[truth] + r.normal(size=(n, 3)), columns=["a", "b", "c"])
    return X.assign(town=[f"t{it}" for it in town]), truth


@pytest.mark.parametrize("selection", ["bic", "icl", "aic"])
@pytest.mark.parametrize(("n", "towns"), [(200, 60), (2500, 450)])
def test_a_useless_column_of_many_levels_merges_no_clusters(n, towns, selection):
    X, truth = with_towns(n, towns)
    model = GaussianMixture([1, 2, 3], covariance_type="EII", selection=selection).fit(X)
    assert adjusted_rand_score(truth, model.predict(X)) > 0.95
    assert model.n_parameters_ == 2 + 9 + 1 + X["town"].nunique() - 1
    assert model.bic(X) == pytest.approx(model.search_results_["bic"].min())


@pytest.mark.parametrize(("own_share", "sets_of_shares"), [(0.1, 1), (0.5, 3)])
def test_a_level_column_is_pooled_only_where_bic_is_lower_for_it(own_share, sets_of_shares):
    X, _ = with_towns(600, 6, own_share)
    model = GaussianMixture([2, 3], covariance_type="EII").fit(X)
    assert model.n_parameters_ == 2 + 9 + 1 + 5 * sets_of_shares
    unpooled = GaussianMixture(3, covariance_type="EII").fit(X)
    assert unpooled.n_parameters_ == 2 + 9 + 1 + 5 * 3
    assert (model.bic(X) < unpooled.bic(X) - 1) == (sets_of_shares == 1)


def test_a_pooled_column_stays_pooled_in_a_stream_and_a_file(tmp_path):
    X, _ = with_towns(1300, 20)
    model = GaussianMixture([2, 3], covariance_type="EII").fit(X[:1000])
    model.partial_fit(X[1000:]).save(tmp_path / "model.gmm")
    assert load(tmp_path / "model.gmm").n_parameters_ == 2 + 9 + 1 + 19


@pytest.mark.parametrize("seed", [7, 10, 15, 18])
def test_the_winner_still_beats_fewer_components_after_its_final_fit(seed):
    r = np.random.default_rng(seed)
    X = np.c_[r.integers(1, 4, 60), r.random(60) < 0.35]
    model = GaussianMixture([2, 3], covariance_type="diag").fit(X)
    results = model.search_results_.set_index("n_components")
    assert results["found"][model.n_components_]
    assert f"BIC: {model.bic(X):.2f}" in model.summary()
