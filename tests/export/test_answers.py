"""Every kind of model gives the scorer's answers in every runtime."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gmmclf
from gmmclf.export.checking import made_up_cells, scorers_answers
from gmmclf.scoring.arrays import namespace
from gmmclf.scoring.columns import ColumnRule
from gmmclf.scoring.components import Binned, Gaussians, Slots
from gmmclf.scoring.covariances import Dense, Diagonal, LowRank
from gmmclf.scoring.derived import Cycle, Derived, Flag, WholeCodes
from gmmclf.scoring.encoders import Bounds, Narrowed, Warp, unchanged
from gmmclf.scoring.gates import Familiarity, Space, Trust
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.head import Head, Voter
from gmmclf.scoring.inputs import Inputs
from gmmclf.scoring.scorer import Scorer

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"
RUNTIMES = ["onnx", "duckdb", "sqlite", "postgres"]
KINDS = ["diagonal", "dense", "tied", "low rank", "binned", "narrowed"]
COLUMNS = (
    ColumnRule("amount", "number"),
    ColumnRule("home", "level", ("own", "rent", "it's -- 100%")),
    ColumnRule("same", "unused"),
    ColumnRule("day", "date"),
    ColumnRule("branch", "number"),
    ColumnRule("age", "number"),
)
DERIVED = (
    Flag(0, (-9.0,), ranges=((-9.5, -1.5),)),
    Flag(1),
    Cycle(3, "hour"),
    Cycle(3, "weekday"),
    WholeCodes(4, np.array([-1.0, 0, 2])),
)
UNITS, D, K = np.array([1, 1e8, 1, 1e-3]), 4, 4


def warp(r):
    return Warp(r.random(D) < 0.5, r.normal(size=D) * UNITS, UNITS, r.random(D), r.random(D) + 0.5)


def member(kind, inputs, r):
    weights, table, starts = r.dirichlet(np.ones(K)), np.eye(3)[[0, 0, 1, 2]], inputs.level_starts
    tempering = r.choice([0.05, 1, 30]), r.choice([0, 0.01])
    if kind == "binned":
        knots = (np.sort(r.normal(size=(D, 3))) * UNITS[:, None]).ravel()
        bins = Slots(knots, np.append(3 * np.arange(D), 3 * D + starts))
        mixture = Binned(weights, table, bins, r.normal(size=(bins.starts[-1], K)))
        return Voter(unchanged, mixture, Groups.by_class(mixture), *tempering)
    encoder, d = (Narrowed(np.array([0, 3]), warp(r)), 2) if kind == "narrowed" else (warp(r), D)
    roots = r.normal(size=(1 if kind == "tied" else K, d, 2 * d))
    covariance = {
        "diagonal": Diagonal(r.random((K, d)) + 0.01),
        "low rank": LowRank(r.random((1, d)) + 0.1, roots[0, :, :1], weights, roots[..., 1:2]),
    }.get(kind, Dense(roots @ roots.mT))
    shares = np.hstack([r.dirichlet(np.ones(size), K) for size in np.diff(starts)])
    if is_shared := r.random() < 0.3:
        table = r.dirichlet(np.full(3, 0.02), K)
    tails = r.choice([4, np.inf])
    mixture = Gaussians(weights, r.normal(size=(K, d)), covariance, shares, table, tails)
    groups = (Groups.by_component if is_shared else Groups.by_class)(mixture)
    return Voter(encoder, mixture, groups, *tempering)


def made_up_scorer(kinds, seed, gated, bounded, derived=DERIVED):
    r, inputs = np.random.default_rng(seed), Inputs(COLUMNS, derived, empty_rows_seen=seed % 2 == 0)
    members = [member(kind, inputs, r) for kind in kinds]
    members = [replace(m, weight=1 / len(kinds), is_cautious=m is members[0]) for m in members]
    head = Head(tuple(members), r.random(3) + 0.5, r.dirichlet(np.ones(3)), r.normal(size=3))
    if gated:
        cells, space = D + 1 + len(derived), Space(warp(r), np.array([[0], [1]]), np.ones(D + 1))
        head = replace(
            head,
            trust=Trust(-100 * r.random((len(kinds), cells)) ** 8, -r.random(cells) / 4),
            familiarity=Familiarity(space, r.normal(size=(5, D + 1)), 1.0, 3.0),
        )
    edges = np.outer([-3, 3], UNITS)
    bounds = Bounds(edges, 2 * edges, np.array([1, -1, -1, -1]), np.array([-999.0]))
    scorer = Scorer(inputs, bounds if bounded else Bounds.none(D), head, np.arange(3), None)
    scorer.check()
    return scorer


def assert_same(runtimes, runtime, scorer, cells=None):
    cells = cells or made_up_cells(scorer, 100, seed=1)
    expected = scorers_answers(scorer, cells)
    assert_allclose(runtimes.answers(runtime, scorer, cells), expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize("runtime", RUNTIMES)
@settings(max_examples=2)
@given(
    st.lists(st.sampled_from(KINDS), min_size=2, max_size=3),
    st.integers(0, 10**6),
    st.booleans(),
    st.booleans(),
)
@example(KINDS, 1, True, True)
def test_any_mix_of_members_and_gates(runtimes, runtime, kinds, seed, gated, bounded):
    assert_same(runtimes, runtime, made_up_scorer(kinds, seed, gated, bounded))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.gmm")), ids=lambda path: path.stem)
def test_every_saved_model(runtimes, path):
    is_too_large_for_sql = path.stem == "format-3-families"
    assert_same(runtimes, "onnx" if is_too_large_for_sql else "sqlite", gmmclf.load_scorer(path))


@pytest.mark.parametrize("runtime", ["onnx", "duckdb", "postgres"])
@pytest.mark.parametrize("name", ["1-flags", "2-clustering", "2-monotone", "2-recalibrated"])
def test_saved_models_in_the_other_runtimes(runtimes, runtime, name):
    assert_same(runtimes, runtime, gmmclf.load_scorer(FIXTURES / f"format-{name}.gmm"))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("bounded", [True, False])
def test_no_cell_overflows_or_underflows(runtimes, runtime, bounded):
    scorer = made_up_scorer(["diagonal", "binned"], 2, bounded, bounded)
    cells = made_up_cells(scorer, 40)
    sizes = [5e-324, 1e-170, 1e-99, 1e5, 1e100, 1e130] + [1e200, 1.7e308] * bounded
    for name in ("amount", "age"):
        cells[name] = np.resize([*sizes, *np.negative(sizes), np.nan, 0, 1][:: len(name) - 2], 40)
    cells["branch"] = np.resize([*sizes, *np.negative(sizes)], 40)
    assert_same(runtimes, runtime, scorer, cells)


@dataclass(frozen=True, eq=False)
class Sign(Derived):
    size = 2

    def levels(self, values):
        xp = namespace(values)
        return xp.where(xp.isnan(values), -1, xp.astype(values >= 0, xp.int64))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_months_and_a_formula_that_the_exports_have_never_met(runtimes, runtime):
    scorer = made_up_scorer(["diagonal"], 3, False, True, (Flag(0), Cycle(3, "month"), Sign(5)))
    cells = made_up_cells(scorer, 96)
    firsts = np.arange("1968-01", "1972-01", dtype="M8[M]").astype("M8[s]")
    cells["day"] = np.append(firsts, firsts - np.timedelta64(1, "s"))
    assert_same(runtimes, runtime, scorer, cells)
