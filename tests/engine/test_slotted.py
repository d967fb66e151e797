"""Members that share the work of locating cells get the scores that each gets alone."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from gmmclf.engine.slotted import BinnedMixture, ProjectedMixture
from gmmclf.learning.learners.binned.knots import fit_bins
from gmmclf.model.average import Average
from gmmclf.model.member import Member
from gmmclf.scoring.encoders import unchanged
from gmmclf.scoring.groups import Groups
from gmmclf.scoring.head import Head
from gmmclf.scoring.rows import Rows


def test_members_with_the_same_or_other_knots_keep_their_own_scores():
    r = np.random.default_rng(0)
    numbers = np.where(r.random((300, 3)) < 0.2, np.nan, r.normal(size=(300, 3)))
    rows = Rows.of(numbers, r.integers(-2, 3, (300, 1)), labels=np.arange(300) % 2)
    many, few = (fit_bins(it, 2, np.zeros(3, int), np.zeros(4)) for it in (rows, rows[:9]))
    assert len(few.knots) < len(many.knots)
    common = np.array([0.2, 0.3, 0.5]), np.eye(2)[[0, 0, 1]]

    def projected(bins):
        terms, means = r.normal(size=(len(bins.mass), 16)), r.normal(size=(3, 16))
        return ProjectedMixture(*common, bins, terms, means, r.random((3, 16)), np.zeros(3), 10.0)

    binned = [BinnedMixture(*common, many, r.normal(size=(len(many.mass), 3))) for _ in range(2)]
    mixtures = binned[0], projected(few), projected(replace(many)), binned[1]
    members = tuple(Member(unchanged, it, Groups.by_class(it), weight=0.25) for it in mixtures)

    for member in members:
        assert_array_equal(member.scores(rows), member.scores(rows[:]))
    assert len(rows.located) == 2
    for mixture in mixtures:
        sums = (mixture.bins.design(rows) @ mixture.terms).T
        assert_allclose(mixture.scores_at(sums, rows), mixture.log_scores(rows))
    assert_allclose(Head(members).probabilities(rows), Average(members).probabilities(rows))
