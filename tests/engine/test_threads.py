import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gmmclf.engine.threads import in_threads, single_blas_thread
from gmmclf.learning.progress import Workers
from gmmclf.model.passes import in_blocks, in_passes
from gmmclf.scoring.rows import Rows


def test_an_interruption_stops_work_that_is_under_way():
    started, steps = threading.Event(), []

    def work(task):
        if task == "interrupted":
            started.wait()
            raise KeyboardInterrupt
        started.set()
        steps.extend(in_threads(lambda _: threading.Event().wait(0.01), range(2000), 1))

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(work, ["interrupted", "long"], 2))
    assert len(steps) < 2000


@pytest.mark.parametrize("threads", [1, 2])
def test_work_runs_meanwhile_only_where_threads_are_allowed(threads):
    workers = Workers(threads)
    assert (workers.meanwhile(threading.get_ident)() == threading.get_ident()) == (threads == 1)
    with pytest.raises(ZeroDivisionError):
        workers.meanwhile(lambda: 1 / 0)()


def counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(
    "apply",
    [
        lambda ask: in_passes(ask, Rows.of(np.ones((99, 1)))),
        lambda ask: in_blocks(ask, 9, 1000, 2),
    ],
)
def test_blas_starts_no_threads_of_its_own_while_rows_are_answered(apply):
    with threadpool_limits(2, "blas"):
        assert set(apply(lambda some: np.array(list(counts())))) == {1}
        assert 2 in counts()


def test_overlapping_fits_give_blas_its_threads_back():
    with threadpool_limits(2, "blas"):
        before = counts()
        first, second = single_blas_thread(), single_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() == {1}
        second.__exit__(None, None, None)
        assert counts() == before
