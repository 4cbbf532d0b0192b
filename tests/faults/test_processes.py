"""Forks, spawned workers and the interpreter's exit, with work pending."""

import multiprocessing

import pytest

from conftest import why_no_gpu
from oracle import run_python

pytestmark = pytest.mark.usefixtures("memory_cap")

SETTINGS = {
    "host": {"DUARRAY_BACKEND": "numpy"},
    "sim": {"DUARRAY_DEVICE": "sim"},
    "auto-sim": {"DUARRAY_BACKEND": "sim"},
    "cuda": {"DUARRAY_DEVICE": "cuda"},
    "auto-cuda": {},
}

WORKERS = """
import multiprocessing, sys
import duarray as np

def work(job):
    x, n = job
    x = inherited if x is None else x
    x += n
    return np.sqrt(x * x)[::50_000] + np.ones(100_000).max(), float(x.sum())

if __name__ == "__main__":
    inherited = np.arange(200_000.0)
    np.prefetch(inherited)
    inherited *= 2
    np.synchronize()
    inherited += 1  # still pending when the workers start
    method = sys.argv[1]
    with multiprocessing.get_context(method).Pool(2, maxtasksperchild=1) as pool:
        sent = None if method == "fork" else inherited
        results = pool.map_async(work, [(sent, 1), (inherited, 2)], 1).get(200)
    for n, (part, total) in enumerate(results, 1):
        assert type(part) is np.duarray
        assert part.tolist() == [2 * i + n + 2 for i in range(0, 200_000, 50_000)], part
        assert total == 200_000**2 + n * 200_000
    assert inherited.sum() == 200_000**2
"""


@pytest.fixture(params=SETTINGS)
def variables(request):
    if "cuda" in request.param and why_no_gpu():
        pytest.skip(why_no_gpu())
    return SETTINGS[request.param]


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_workers_see_pending_and_device_values(variables, method, tmp_path):
    script = tmp_path / "workers.py"
    script.write_text(WORKERS)
    done = run_python(None, "-W", "ignore::DeprecationWarning", script, method, **variables)
    assert done.stderr == ""


def test_exit_runs_no_pending_work_but_handlers_can_compute(variables):
    done = run_python(
        """
        import atexit
        atexit.register(lambda: print((x + 1).sum()))
        import duarray as np
        x = np.ones(300_000)
        np.prefetch(x)
        x *= 2
        unread = np.log(np.zeros(300_000) - 1)  # it would warn, if it ran
        """,
        **variables,
    )
    assert (done.stdout, done.stderr) == ("900000.0\n", "")
