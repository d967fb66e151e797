"""Runners that export a scorer to one runtime, and return that runtime's answers."""

import os
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import duckdb
import numpy as np
import onnxruntime
import psycopg
import pytest

from gmmclf.export import onnx, sql
from gmmclf.export.forms import described


def connect(dialect):
    if dialect != "postgres":
        return {"duckdb": duckdb, "sqlite": sqlite3}[dialect].connect(":memory:")
    if not (server := os.environ.get("GMMCLF_TEST_POSTGRES")):
        pytest.skip("GMMCLF_TEST_POSTGRES names no server")
    return psycopg.connect(server, cursor_factory=psycopg.RawCursor, options="-c jit=off")


def answers(runtime, scorer, cells):
    if runtime == "onnx":
        session = onnxruntime.InferenceSession(onnx.exported(scorer, described(scorer)))
        return session.run(["probabilities"], onnx.feed(cells))[0]
    with closing(connect(runtime)) as connection:
        database = connection if runtime == "duckdb" else connection.cursor()
        sql.load_cells(database, cells, "new_rows")
        query = sql.exported(scorer, described(scorer), runtime).decode()
        rows = sorted(database.execute(query).fetchall())
    assert len(rows[0]) == 1 + len(cells) + len(scorer.classes_)
    return np.array([row[1 + len(cells) :] for row in rows])


@pytest.fixture(scope="session")
def runtimes():
    return SimpleNamespace(connect=connect, answers=answers)
