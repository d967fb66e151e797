"""Open a report in headless Chromium and measure what a reader would see."""

import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from gmmclf import GMMClassifier
from gmmclf.report import write_report

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), ""
)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on PATH")

LABELS = ["<script>", "$x$", "良好的客户", "</td>&amp;", "long_" * 12, *"FGHIJKLMNOPQRSTUVWXYZ"]
COLUMNS = ["<b>income</b>", r"$\age$", "年龄"]
# A4 is this many pixels wide inside the page's margins.
WIDTHS = {"phone": 360, "desktop": 1200, "print": 688}
MEASURE = """
onload = () => {
  const views = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument;
    const spills = box => box.scrollWidth > box.clientWidth + 1;
    return [frame.name, {
      text: page.body.innerText,
      spills: spills(page.documentElement),
      scrolling: [...page.querySelectorAll(".scroll")].filter(spills).length,
      scripts: page.scripts.length,
      images: [...page.images].map(image => image.width / image.naturalWidth),
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    }];
  });
  document.body.innerHTML = "<output></output>";
  document.querySelector("output").textContent = JSON.stringify(Object.fromEntries(views));
};
"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rng = np.random.default_rng(0)
    codes = np.arange(26).repeat(30)
    X = pd.DataFrame(2 * rng.normal(size=(26, 3))[codes] + rng.normal(size=(780, 3)), None, COLUMNS)
    X["<i>kind"] = np.where(rng.random(780) < (codes % 2) * 0.8 + 0.1, "<img src=x>", "$y$")
    X["joined"] = pd.Timestamp("2020") + pd.to_timedelta(30 * (codes + rng.normal(size=780)), "D")
    y = np.array(LABELS)[codes]
    model = GMMClassifier(4, "diag", shrinkage=1, warp=False, tail_df=None).fit(X, y)
    proba = 0.98 * model.predict_proba(X) + 0.02 / 26
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(
        path,
        y,
        proba,
        model=model,
        X=X,
        by="<i>kind",
        costs={"F": 3},
        title="<h1>&",
        notes=["<!-- note"],
    )
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def views(page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    printed = page.replace("@media print", "@media all").replace("@media screen", "@media speech")
    opened = page.replace("<details>", "<details open>")
    frames = [
        f'<iframe name="{name}" style="width:{width}px" '
        f'srcdoc="{html.escape(printed if name == "print" else opened)}"></iframe>'
        for name, width in WIDTHS.items()
    ]
    harness = folder / "harness.html"
    harness.write_text(f"<meta charset=utf-8><script>{MEASURE}</script>{''.join(frames)}", "utf-8")
    command = [
        *[BROWSER, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"],
        *["--disable-background-networking", "--disable-component-update", "--disable-sync"],
        *[f"--user-data-dir={folder / 'profile'}", "--hide-scrollbars", "--dump-dom"],
    ]
    # Chromium refuses to start as root with its sandbox on.
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    run = subprocess.run(
        [*command, harness.as_uri()], capture_output=True, encoding="utf-8", timeout=120, check=True
    )
    return json.loads(html.unescape(re.search("<output>({.*})</output>", run.stdout)[1]))


def test_users_text_shows_as_typed(views, page, figure_texts):
    for text in [*LABELS, *COLUMNS, "<i>kind", "<img src=x>", "<h1>&", "<!-- note"]:
        assert text in views["desktop"]["text"]
    figures = figure_texts(page)
    assert set(LABELS[:4]) <= set(figures["The rows and components in two dimensions"])
    assert set(COLUMNS) <= set(figures["Correlation matrix"])


def test_print_unfolds_every_section(views):
    assert "Least normal column" in views["print"]["text"]


def test_nothing_runs_or_is_fetched(views):
    assert (views["desktop"]["scripts"], views["desktop"]["fetched"]) == (0, 0)


@pytest.mark.parametrize("name", WIDTHS)
def test_the_page_fits_and_every_figure_loads_at_a_readable_scale(views, name):
    assert not views[name]["spills"]
    assert len(views[name]["images"]) > 26
    # An image that fails to load has no natural width, which JSON turns into null.
    assert all(scale is not None and scale > 0.55 for scale in views[name]["images"])


def test_only_a_phone_has_tables_that_scroll(views):
    assert views["phone"]["scrolling"] > 0
    assert views["desktop"]["scrolling"] == views["print"]["scrolling"] == 0


def test_26_classes_stay_under_three_megabytes(page):
    assert len(page.encode()) < 3_000_000
