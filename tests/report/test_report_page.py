import datetime
import re
from importlib.metadata import version

import matplotlib
import numpy as np
import pytest

from gmmclf.report import write_report
from gmmclf.report.rendering import data_hash

Y = np.array(["no", "yes", "yes", "no", "yes", "no"])
P = np.array([0.2, 0.9, 0.6, 0.6, 0.7, 0.1])


def section(page, name):
    html = re.search(f'<section id="{name}".*?</section>', page, re.DOTALL)[0]
    return " ".join(re.sub("<.*?>", " ", html).split())


@pytest.mark.usefixtures("without_pictures")
def test_the_page_opens_with_the_verdict_and_shows_the_assessed_values(tmp_path):
    path = tmp_path / "report.html"
    result = write_report(path, Y, {"ours": P, "flat": P * 0 + 0.5}, train_proba=Y == "yes")
    page = path.read_text(encoding="utf-8")
    assert re.findall('<section id="(.*?)"', page) == [
        *["verdict", "scores", "reliability", "totals", "confusion"],
        *["bands", "ranking", "benefit", "decomposition", "review", "gap"],
    ]
    assert result.verdict.headline in section(page, "verdict")
    assert "Brier score lower is better 0.112 " in section(page, "scores")
    assert "no 2 1 66.7% yes 0 3 100% Precision 100% 75%" in section(page, "confusion")
    assert re.search("Accuracy 83.3% .* 100% .* -16.7%", section(page, "gap"))
    assert not re.findall(r'(?:src|href)="(?!data:|#)|url\(|@import|<script', page)


@pytest.mark.usefixtures("without_pictures")
def test_subgroups_costs_and_the_footer(tmp_path):
    def written(y, **options):
        write_report(tmp_path / "r.html", y, P, **options)
        return (tmp_path / "r.html").read_text(encoding="utf-8")

    page = written(Y, by={"<b>": list("aaabbb")}, costs={"no": 4}, settings={"Batch": "<7>"})
    assert "By &lt;b&gt;" in section(page, "subgroups")
    assert " a 3 rows 43.3% 33.3% " in section(page, "subgroups")
    assert " 20% 83.3% 100% 60% 0.333" in section(page, "costs")
    assert "no 3 0 100% yes 2 1 33.3%" in section(page, "confusion")
    assert f"Written on {datetime.date.today()} by gmmclf {version('gmmclf')}" in page
    assert "<dt>Batch</dt><dd>&lt;7&gt;</dd>" in page
    hashes = [re.search("[0-9a-f]{64}<", text)[0] for text in (page, written(list(Y)))]
    assert hashes[0] == hashes[1] != data_hash(Y[::-1], P) + "<"


def test_a_rare_class_is_drawn_on_axes_that_show_its_rows(tmp_path, figure_texts):
    rng = np.random.default_rng(0)
    p = rng.lognormal(-5, 1, 5000).clip(max=1)
    write_report(tmp_path / "r.html", np.where(rng.random(5000) < p, "fraud", "ok"), 1 - p)
    figures = figure_texts((tmp_path / "r.html").read_text(encoding="utf-8"))
    texts = figures["Reliability diagram of model"]
    assert {"Probability given to fraud", "0.1%", "1%", "10%"} <= set(texts)
    assert f"{np.sum(p <= 0.001)}" in texts


def test_the_users_matplotlib_settings_neither_change_nor_change_the_page(tmp_path):
    write_report(tmp_path / "plain.html", Y, P)
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "k", "font.size": 30}):
        before = dict(dict.items(matplotlib.rcParams))
        write_report(str(tmp_path / "styled.html"), Y, P)
        assert dict(dict.items(matplotlib.rcParams)) == before
    assert (tmp_path / "styled.html").read_bytes() == (tmp_path / "plain.html").read_bytes()


@pytest.mark.parametrize("label", [r"<b>$\x$良好", 'a&b "c" {{ 1 }}'])
def test_a_label_stays_text_in_figures(tmp_path, figure_texts, label):
    write_report(tmp_path / "r.html", np.where(Y == "yes", label, "\x07"), {label: P})
    figures = figure_texts((tmp_path / "r.html").read_text(encoding="utf-8"))
    texts = [text for figure in figures.values() for text in figure]
    assert f"Probability given to {label}" in texts
    assert label in texts


def test_a_failed_report_leaves_the_old_file(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="between 0 and 1"):
        write_report(path, Y, P * 2)
    with pytest.raises(ValueError, match="model and X go together"):
        write_report(path, Y, P, X=np.eye(6))
    with pytest.raises(TypeError, match="fitted GMMClassifier"):
        write_report(path, Y, P, model=object(), X=np.eye(6))
    assert path.read_text() == "old"


def test_a_million_rows_make_a_small_page(tmp_path):
    rng = np.random.default_rng(0)
    p = rng.random(1_000_000)
    result = write_report(tmp_path / "r.html", rng.random(len(p)) < p, p)
    assert result.subject.scores["brier"].value == pytest.approx(1 / 6, abs=1e-3)
    assert (tmp_path / "r.html").stat().st_size < 300_000


@pytest.mark.usefixtures("without_pictures")
def test_of_many_classes_the_worst_are_shown(tmp_path):
    y = np.arange(40).repeat(5)
    proba = np.eye(40)[np.where(y == 39, 38, y)]
    write_report(tmp_path / "r.html", y, proba)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "30 least calibrated of 40" in section(page, "classes")
    assert re.findall(r"(\d+) 5 rows ! off", section(page, "classes")) == ["38", "39"]
    assert " 39 5 0% " in section(page, "confusion")
