import os
import subprocess
import sys


def test_the_thread_limit_is_that_of_the_process_and_not_one_set_for_its_children():
    script = (
        "import os; from gmmclf.estimators.inputs import thread_count;"
        "os.environ['OMP_NUM_THREADS'] = '1'; print(thread_count(None), thread_count(5))"
    )
    environment = {**os.environ, "OMP_NUM_THREADS": "3"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.split() == ["3", "5"]
