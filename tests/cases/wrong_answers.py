"""Small programs that a deferred engine easily gets wrong, for run.py. Each stands for a kind of
fault, which its docstring names."""

import faulthandler
import os
import pickle
import signal
import tempfile
import threading
import tracemalloc
import types
import warnings
import weakref

import numpy

N = 200_000


def _peak_mib(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] >> 20
    finally:
        tracemalloc.stop()


def masked_store_undoes_another_threads_writes(np):
    """`x[mask] = v` must not write the half that another thread sorts through a real view."""
    x, upper = np.zeros(N), np.arange(N) >= N // 2

    def lower_half():
        for _ in range(300):
            x[: N // 2].sort()
            x[: N // 2] += 1

    def upper_half():
        for turn in range(300):
            x[upper] = turn

    threads = [threading.Thread(target=each) for each in (lower_half, upper_half)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    return float(x[: N // 2].min())


def product_with_a_zero_is_nan(np):
    """One tile's product is 0 and a later one's is inf, so the two must not be multiplied."""
    with warnings.catch_warnings(action="ignore"):
        return float(np.arange(1e6).prod())


def products_are_not_rounded_before_a_sum(np):
    """p + (-p) is 0 in any order, unless `a * b + c` is rounded once."""
    column = numpy.random.default_rng(0).random((600_000, 1))
    x, w = np.array(column.repeat(2, 1)), np.array([1 / 3, -1 / 3])
    return int(np.count_nonzero((x * w).sum(1)))


def row_sums_change_when_the_host_stops_fusing(np):
    """The same call on an unchanged array has the same bits, fused or not."""
    x = np.array(numpy.random.default_rng(0).random((30_000, 10)))
    return len({x.sum(1).tobytes() for _ in range(60)})


def float16_rows_are_summed_in_float16(np):
    """NumPy sums a contiguous row of float16 in float32, however short it is."""
    wide = np.array(numpy.tile(numpy.array([60000, 60000, -60000], "f2"), (N, 1)))
    ones = np.array(numpy.tile(numpy.array([2048] + [1] * 16, "f2"), (N, 1)))
    with warnings.catch_warnings(action="ignore"):
        return float(wide.sum(1)[0]), float(ones.sum(1)[0])


def tape_keeps_every_dead_array(np):
    """Memory that a kernel allocated counts towards the tape's 256 MiB."""

    def work():
        total = np.zeros(2_500_000)
        for turn in range(50):
            x = np.zeros(2_500_000)
            x[[turn, turn + 7]] = 1
            x.sort()
            total += x
        total[0]

    return _peak_mib(work) < 500


def views_keep_old_copies_of_their_array(np):
    """A view must not hold the host copy that an in-place stencil has replaced."""

    def work():
        u = np.ones((1500, 1500))
        for row in list(u)[:40]:
            u[1:-1] = (u[2:] + u[:-2]) / 2
            u[0, 0]
            row.sum()

    return _peak_mib(work) < 200


def joblib_memory_map_is_a_copy(np):
    """A pickle must not copy on loading, or the write is lost."""
    import joblib

    with tempfile.TemporaryDirectory() as folder:
        joblib.dump(np.zeros(N), path := f"{folder}/x")
        mapped = joblib.load(path, mmap_mode="r+")
        mapped[0] = 5
        del mapped
        return float(joblib.load(path)[0])


def pickle_of_cells_that_know_their_grid(np):
    """An object array must be memoized before its contents are pickled."""
    grid = np.empty((20, 20), object)
    for place in numpy.ndindex(20, 20):
        grid[place] = types.SimpleNamespace(grid=grid)
    loaded = pickle.loads(pickle.dumps(grid))
    return loaded[0, 0].grid is loaded


def adopted_array_written_through_a_weak_reference(np):
    """A weak reference can write to a borrowed array, so it must not be adopted."""
    real = numpy.ones(N)
    cache, x = weakref.ref(real), np.asarray(real)
    del real
    y = x * 2
    cache()[:] = 0
    return float(y[0])


def read_only_export_cannot_be_made_writeable(np):
    """NumPy allows it, since the memory's owner is writeable."""
    x = np.zeros(N)
    view = x[:]
    view.flags.writeable = False
    real = numpy.asarray(view)
    real.flags.writeable = True
    real[0] = 5
    return float(x[0])


def callback_runs_twice_after_its_own_type_error(np):
    """A bad call inside the user's function must not be taken for a bad call of ours."""
    calls = []

    def function(i, j):
        calls.append(1)
        return (lambda: 0)(i)

    try:
        np.fromfunction(function, (300, 300))
    except TypeError:
        pass
    return len(calls)


def other_exception_types(np):
    """Rare errors have NumPy's types, and appear only where NumPy has one."""

    def store_flat():
        np.zeros(N, "i4").flat[:] = numpy.float64(2**53)

    def outcome(call):
        try:
            with warnings.catch_warnings(action="ignore"):
                call()
        except Exception as error:
            return type(error).__name__

    calls = (
        lambda: np.power(1000, -np.ones(N, "i1")),
        lambda: np.arange(numpy.int16(5), N),
        store_flat,
    )
    return list(map(outcome, calls))


def flush_removes_a_signal_handler_set_from_c(np):
    """Polars sets one in this way, so that Ctrl-C stops its queries."""
    before = signal.signal(signal.SIGTERM, lambda *_: None)
    with tempfile.TemporaryFile() as log:
        faulthandler.register(signal.SIGTERM, log, chain=True)
        try:
            (np.ones(4_000_000) + 1).sum()
            signal.raise_signal(signal.SIGTERM)
            return os.fstat(log.fileno()).st_size > 0
        finally:
            faulthandler.unregister(signal.SIGTERM)
            signal.signal(signal.SIGTERM, before)
