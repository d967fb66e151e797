"""`monitor`, `recalibrate` and `show`."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy.special import expit

from gmmclf import GaussianMixture, GMMClassifier, load
from gmmclf.cli import main

FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures"


def run(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def loans(n, seed, offset=0.0):
    r = np.random.default_rng(seed)
    income, home = r.normal(size=n).round(4), r.choice(["own", "rent"], n)
    bad = r.random(n) < expit(offset - 1 - 1.5 * income)
    return pd.DataFrame({"income": income, "home": home, "status": np.where(bad, "bad", "good")})


@pytest.fixture(scope="module")
def model():
    table = loans(2000, 0)
    return GMMClassifier(1, "tied", max_members=1, binning=False).fit(
        table[["income", "home"]], table["status"]
    )


@pytest.fixture(autouse=True)
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("loans.gmm")


def monitored(table, options=""):
    table.to_csv("new.csv", index=False)
    return json.loads(run(f"monitor loans.gmm new.csv --json {options}").stdout)


def test_an_unchanged_table_raises_no_alarm(model):
    table = loans(600, 1)
    found = monitored(table.iloc[:, ::-1], "--target status")
    assert not found["alarm"]
    assert found["performance"]["verdict"]["has_skill"]
    expected = model.drift(table[["income", "home"]])["raw_psi"]
    assert {it["column"]: it["raw_psi"] for it in found["columns"]} == pytest.approx(dict(expected))
    assert "No alarm" in Path("monitor.html").read_text(encoding="utf-8")


def test_shifts_are_named_with_their_cause_and_text_stays_text():
    table = loans(400, 1)
    table.loc[:99, "income"] = np.nan
    table.loc[100:299, "home"] = "<script>$x$"
    table.to_csv("new.csv", index=False)
    text = " ".join(run("monitor loans.gmm new.csv -o m.html").stdout.split())
    assert text.startswith("Alarm. The population has shifted.")
    assert "25% blank, from 0%" in text
    assert "50% new levels" in text
    assert "<script>" not in Path("m.html").read_text(encoding="utf-8")


def test_outcomes_alone_can_raise_the_alarm_and_recalibration_ends_it():
    table = loans(1000, 1, offset=1.2)
    table.loc[:9, "status"] = ""
    found = monitored(table.replace("bad", "BAD"), "--target status")
    assert found["alarm"]
    assert not any(it["alarm"] for it in [*found["columns"], found["score"], found["atypical"]])
    assert (found["n_rows"], found["performance"]["n_rows"]) == (1000, 990)

    line = "recalibrate loans.gmm new.csv --target status -o mended.gmm"
    done = json.loads(run(f"{line} --json").stdout)
    assert done["loss_before"] == pytest.approx(found["performance"]["scores"]["log_loss"]["value"])
    assert done["loss_after"] < done["loss_before"] - 0.05
    assert f"{done['loss_before']:.4f} before, {done['loss_after']:.4f} after" in run(line).stdout
    Path("mended.gmm").replace("loans.gmm")
    assert not monitored(loans(500, 2, offset=1.2), "--target status")["alarm"]


def test_a_model_of_an_array_with_numbered_classes_is_recalibrated_as_in_python(blobs):
    X, y = blobs[0] / [8, 1] + np.random.default_rng(1).normal(size=(400, 2)), blobs[1]
    model = GMMClassifier.textbook(1).fit(X[::2], y[::2])
    model.save("array.gmm")
    pd.DataFrame(X[1::2], columns=["x0", "x1"]).assign(y=y[1::2]).to_csv("new.csv", index=False)
    assert "no clear gain" in run("recalibrate array.gmm new.csv --target y -o new.gmm").stderr
    expected = model.recalibrated(X[1::2], y[1::2]).predict_proba(X)
    assert_allclose(load("new.gmm").predict_proba(X), expected, atol=1e-6)


def test_one_class_is_monitored_without_scores():
    found = monitored(loans(30, 1).assign(status="good"), "--target status")
    assert found["performance"] is None
    assert "only one class" in found["notes"][-1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("monitor loans.gmm new.csv --target grade", "but the model's classes are"),
        ("monitor loans.gmm empty.csv", "no rows"),
        ("monitor loans.gmm new.csv -o loans.gmm", "would replace its own input"),
        ("recalibrate loans.gmm new.csv --target status -o loans.gmm", "replace its own input"),
        ("show new.csv", "not a gmmclf model"),
    ],
)
def test_mistakes_take_one_line(line, message):
    table = loans(30, 1).assign(grade=["A", "B"] * 15)
    table.to_csv("new.csv", index=False)
    table[:0].to_csv("empty.csv", index=False)
    assert message in run(line, status=1).stderr


def test_a_format_1_model_is_told_to_refit():
    old = FIXTURES / "format-1-classifier.gmm"
    load(old).sample(5)[0].to_csv("new.csv", index=False)
    assert "Refit it" in run(f"monitor {shlex.quote(str(old))} new.csv", status=1).stderr
    assert not Path("monitor.html").exists()


def test_show_prints_either_estimators_summary(model, blobs):
    mixture = GaussianMixture(1).fit(blobs[0])
    mixture.save("clusters.gmm")
    assert run("show loans.gmm").stdout == f"{model.summary()}\n"
    assert run("show clusters.gmm").stdout == f"{mixture.summary()}\n"
