import io

import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_iris

import gmmclf
from gmmclf.cli import main


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture
def flowers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (X := load_iris(as_frame=True).data).to_csv("flowers.csv", index=False)
    return X


def test_the_command_writes_the_librarys_sets_and_intervals(flowers):
    run("fit iris --components 1 --resamples 3 -o m.gmm")
    text = run("predict m.gmm flowers.csv --interval 0.8 --sets 0.98 --sets-by-class").stdout
    found, model = pd.read_csv(io.StringIO(text)), gmmclf.load("m.gmm")
    for end, limits in zip(("lower", "upper"), model.predict_interval(flowers, 0.8), strict=True):
        assert found[f"{end}_" + model.classes_].to_numpy() == pytest.approx(limits, abs=1e-4)
    sets = model.predict_set(flowers, 0.98, by_class=True)
    assert found["set"].tolist() == ["; ".join(model.classes_[row]) for row in sets]
    assert found["set"].str.contains("; ").any()


@pytest.mark.parametrize(
    ("options", "message"), [("--interval 0.9", "fit --resamples"), ("--sets-by-class", "needs")]
)
def test_a_refusal_writes_no_rows(flowers, options, message):
    run("fit iris --components 1 -o m.gmm")
    result = run(f"predict m.gmm flowers.csv {options}")
    assert (result.exit_code > 0, result.stdout) == (True, "")
    assert message in result.stderr
