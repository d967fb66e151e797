import io

import numpy as np
import pytest

from gmmclf.files.forecasts import read_forecasts
from gmmclf.files.settings import Format, Roles
from gmmclf.files.table import TableError


def read(text, **options):
    return read_forecasts(io.BytesIO(text.encode()), Roles("y"), Format(), **options)


def test_labels_find_their_columns_however_they_are_spelled():
    data = read("P_Yes;p_no;p_never;y\n0,25;0,75;0;yes\n60%;40%;0;no\n0,5;0,5;0;\n")
    assert data.classes == ["Yes", "no", "never"]
    assert data.outcomes.y.tolist() == ["Yes", "no"]
    np.testing.assert_allclose(data.proba, [[0.25, 0.75, 0], [0.6, 0.4, 0]])
    assert data.notes == ["left out 1 row with an empty target"]


def test_classes_that_differ_in_case_stay_apart_when_each_has_a_column():
    assert read("p_a,p_A,y\n1,0,a\n0,1,A\n").outcomes.y.tolist() == ["a", "A"]


def test_column_names_may_be_typed_as_words():
    assert read("P Bad,P Good,y\n1,0,bad\n").classes == ["Bad", "Good"]
    assert read("p_a,p_b,P value,y\n1,0,0.5,a\n").classes == ["a", "b"]


def test_rounded_probabilities_are_rescaled():
    np.testing.assert_allclose(read("p_a,p_b,p_c,y\n.33,.33,.33,a\n").proba, [[1 / 3] * 3])


def test_a_column_that_is_no_class_can_be_dropped():
    assert read("p_a,p_b,p_value,y\n.5,.5,.3,a\n", drop=["p_value"]).classes == ["a", "b"]


@pytest.mark.parametrize(
    ("column", "labels", "options", "positive"),
    [
        ("p_bad", ("bad", "good"), {}, "bad"),
        ("p_0", ("0", "1"), {}, "0"),
        ("prob_0", ("0", "1"), {"probability": "prob_0"}, "0"),
        ("score", ("0", "1"), {"probability": "score"}, "1"),
        ("score", ("TRUE", "FALSE"), {"probability": "score"}, "TRUE"),
        ("score", ("bad", "good"), {"probability": "score", "positive": "BAD"}, "bad"),
    ],
)
def test_one_column_belongs_to_the_right_class(column, labels, options, positive):
    data = read(f"{column},y\n0.9,{labels[0]}\n0.2,{labels[1]}\n", **options)
    assert data.proba[:, data.classes.index(positive)].tolist() == [0.9, 0.2]
    np.testing.assert_allclose(data.proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("s,y\n.1,a\n", {}, "no p_<class> columns.*--probability"),
        ("s,y\n.1,a\n.2,b\n", {"probability": "s"}, "say which with --positive"),
        ("s,y\n.1,a\n.2,b\n", {"probability": "s", "positive": "c"}, "'c' is neither"),
        ("p_a,y\n.1,a\n.2,b\n.3,c\n", {}, "two classes"),
        ("p_a,p_b,y\n.5,.5,a\n.5,.5,c\n", {}, "line 3.*'c' has no column 'p_c'"),
        ("p_a,p_b,y\n.5,.5,a\n.5,.2,b\n", {}, "line 3.*add up to 0.7"),
        ("p_a,p_b,y\n.5,,a\n", {}, "line 2, column 'p_b': the probability is missing"),
        ("p_a,p_b,y\n40,60,a\n", {}, "40 is not a probability"),
        ("p_a,p_a,y\n.5,.5,a\n", {}, "duplicate header"),
    ],
)
def test_doubtful_probabilities_are_refused(text, options, message):
    with pytest.raises(TableError, match=message):
        read(text, **options)


def test_carried_columns_follow_the_labelled_rows():
    data = read("p_a,p_b,p_region,y\n1,0,N,a\n1,0,E,\n0,1,S,b\n", carry=["p_region"])
    assert data.carried["p_region"].tolist() == ["N", "S"]
