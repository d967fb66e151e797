"""What only a real process shows: its imports, its pipes and its terminal."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import gmmclf
from gmmclf.cli import main

COMMAND = [sys.executable, "-m", "gmmclf"]


@pytest.fixture(scope="module")
def model_and_table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("process")
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=5000)})
    gmmclf.GMMClassifier.textbook(1).fit(X[:50], X["x"][:50] > 0).save(folder / "model")
    X.to_csv(folder / "table.csv")
    return [folder / "model", folder / "table.csv"]


@pytest.mark.parametrize("command", [[], ["evaluate"], ["fit"], ["predict"], ["report"]])
def test_help_has_examples_and_loads_no_numerical_library(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "gmmclf", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Examples:" in done.stdout
    assert "click" in imported
    assert not imported & {"sklearn", "numpy", "pandas"}


def test_version():
    out = subprocess.check_output([*COMMAND, "--version"], text=True)
    assert out == f"gmmclf {version('gmmclf')}\n"


def test_redirection_cannot_make_an_output_its_own_input(tmp_path):
    table = tmp_path / "table"
    table.write_text("x\n1\n")
    with table.open() as source, table.open("a") as sink:
        for arguments in (["-", "-o", table], [table]):
            done = subprocess.run(
                [*COMMAND, "predict", "model", *arguments],
                stdin=source,
                stdout=sink,
                stderr=subprocess.PIPE,
            )
            assert b"replace its own input" in done.stderr
    assert table.read_text() == "x\n1\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_shows_at_a_terminal_and_a_closed_pipe_ends_quietly(model_and_table):
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    arguments = [*COMMAND, "predict", *model_and_table]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        assert process.stdout.readline() == b"prediction,p_False,p_True,typicality,flags\n"
        process.stdout.close()
        shown = b""
        with suppress(OSError):  # Linux reports the end of a terminal as an error
            while part := os.read(screen, 4096):
                shown += part
    os.close(screen)
    assert process.returncode == 141
    assert b"0/5000" in shown
    assert b"\n" not in shown


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_termination_leaves_no_part_of_the_output(model_and_table, tmp_path, monkeypatch):
    def terminate(*arguments):
        assert len(list(tmp_path.iterdir())) == 1  # the draft
        assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL  # or pytest would end here
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(gmmclf.GMMClassifier, "typicality", terminate)
    arguments = ["predict", *model_and_table, "-o", tmp_path / "out.csv"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 143
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
