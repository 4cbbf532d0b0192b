"""Streams, events and non-blocking copies. `sim` runs queued work as late as it can."""

import os
import random
import textwrap
import threading
import time

import numpy
import pytest

import duarray as np
import programs
from conftest import running
from duarray._memory import pinning, streams
from duarray.cuda import Event, Stream
from oracle import run_python

SIZE = 1 << 16


@pytest.fixture
def stall(device):
    """Keeps a stream busy for a fifth of a second, on one thread of the GPU."""
    if device == "sim":
        return lambda stream=None: None
    import cupy

    source = """extern "C" __global__ void stall() {
        const long long start = clock64();
        for (int turn = 0; turn < 100000000 && clock64() - start < 400000000; ++turn) {}
    }"""
    kernel = cupy.RawKernel(source, "stall")
    kernel.compile()

    def keep_busy(stream=None):
        with cupy.cuda.Stream.from_external(stream) if stream else cupy.cuda.Stream.null:
            kernel((1,), (1,), ())

    return keep_busy


def read_after_write(stall, first, second):
    x = np.zeros(SIZE)
    with first:
        stall(first)
        x += 1
    with second:
        y = x * 2
    return y[-1] == 2


def write_after_read(stall, first, second):
    x = np.zeros(SIZE)
    with first:
        stall(first)
        y = x * 2
    with second:
        x += 1
    second.synchronize()
    return y[-1] == 0


def library_after_write(stall, first, second):
    x = np.zeros((64, 64))
    with first:
        stall(first)
        x += 1
    with second:
        y = x @ x
    return y[-1, -1] == 64


def warmed_up(race, stall):
    """Compiling and allocating may wait for the device, which would hide a race."""
    pair = Stream(), Stream()
    race(lambda stream=None: None, *pair)
    np.synchronize()
    return race(stall, *pair)


@pytest.mark.parametrize("race", [read_after_write, write_after_read, library_after_write])
def test_streams_wait_for_each_other_and_would_race_otherwise(race, stall, monkeypatch):
    assert warmed_up(race, stall)
    monkeypatch.setattr(streams.Traffic, "admit", lambda *args, **kwargs: None)
    assert not warmed_up(race, stall)


def reuse_under_a_reader(stall, first, second):
    with first:
        x = np.full(SIZE, 1.0)
    with second:
        stall(second)
        y = x * 2
    del x
    with first:
        others = [np.full(SIZE, 7.0) for _ in range(8)]
    first.synchronize()
    return y[-1] == 2 and others[0][0] == 7


def test_memory_is_not_reused_under_a_running_kernel(stall, device, monkeypatch):
    assert warmed_up(reuse_under_a_reader, stall)
    if device == "cuda":  # sim has no pool
        monkeypatch.setattr(streams, "hold", lambda *args: None)
        assert not warmed_up(reuse_under_a_reader, stall)


def test_memory_that_a_stream_still_reads_is_counted_until_it_is_done(stall):
    first, second = Stream(), Stream()
    before = np.cuda.memory_info().used
    with first:
        x = np.ones(SIZE)
    with second:
        x += 1
        assert x.sync_state is np.SyncState.DEVICE
        stall(second)
        x += 1
    del x
    assert np.device(first.device).accelerator.used == before + 8 * SIZE
    np.synchronize()
    assert np.cuda.memory_info().used == before


def test_work_runs_on_the_stream_where_it_was_written(stall):
    def program(stall, busy, free):
        x, y = np.ones(SIZE), np.ones(SIZE)
        for _ in range(3):
            x = x * 2  # so that the operator has a shortcut for it
        np.synchronize()
        with busy:
            stall(busy)
            x = x * 2
            with free:
                y = y * 2
                assert y.sum() == 2 * SIZE
        return not busy.query() and x[0] == 16

    assert warmed_up(program, stall)


def test_a_stream_belongs_to_one_thread_and_does_not_fuse_with_another(device):
    x, results = np.ones(SIZE), []
    with np.profile() as p, Stream():
        results.append(x + 1)
        thread = threading.Thread(target=lambda: results.append(results.pop() * 2))
        thread.start()
        thread.join()
    assert (p.kernels, results[0][0]) == (2, 4)


def test_work_within_a_stream_fuses_and_keeps_the_error_state(device):
    x = np.ones(SIZE)
    with np.profile() as p, np.errstate(divide="ignore"), Stream():
        y = np.sqrt(x + 3) / 0
        assert np.geterr()["divide"] == "ignore"
    assert (p.kernels, y[0]) == (1, np.inf)


def test_reductions_on_many_streams_do_not_share_a_workspace(device):
    x, pool, totals = np.ones((1 << 20, 2)), [Stream() for _ in range(4)], []
    for turn in range(16):
        with pool[turn % 4]:
            totals.append((x * turn).sum(axis=0))
    assert [total.tolist() for total in totals] == [[turn << 20] * 2 for turn in range(16)]


def test_routines_give_the_same_on_a_stream(device):
    def routines(a):
        return [a @ a, np.sort(a), np.fft.fft(a), np.linalg.inv(a), a.cumsum(1), a[a > 0.5]]

    a = np.array(numpy.random.default_rng(0).random((40, 40)))
    with Stream():
        results = routines(a + 1)
    assert [r.tolist() for r in results] == [r.tolist() for r in routines(a + 1)]


def test_events_order_and_time_work(stall, device):
    first, second, start, end = Stream(), Stream(), Event(), Event()
    x = np.ones(SIZE)
    assert start.query()
    with first:
        x += 1
        start.record()
        stall(first)
        x += 1
        end.record()
    second.wait_event(end)
    began = time.perf_counter()
    assert not end.done or device == "sim"
    second.synchronize()
    assert end.done and second.query()
    assert (50 if device == "cuda" else 0) < start.elapsed_time(end)
    assert start.elapsed_time(end) < 1000 * (time.perf_counter() - began) + 500


def test_misused_events_say_what_is_wrong(device):
    recorded, untimed = Stream().record(), Stream().record(Event(enable_timing=False))
    with pytest.raises(RuntimeError, match="must be recorded"):
        recorded.elapsed_time(Event())
    with pytest.raises(RuntimeError, match="enable_timing"):
        recorded.elapsed_time(untimed)
    with pytest.raises(TypeError, match="Stream"):
        np.prefetch(np.ones(10), stream=1)


def test_streams_and_pinning_work_without_a_device():
    code = """
        import duarray as np
        start, end = np.cuda.Event(), np.cuda.Event()
        with np.cuda.Stream() as stream:
            start.record()
            x = np.ones(100_000).pin_memory() + 1
            end.record()
        print(x.sum(), stream.device, stream.query(), start.elapsed_time(end) > 0, x.is_pinned())
    """
    assert run_python(code, CUDA_VISIBLE_DEVICES="").stdout == "200000.0 cpu True True False\n"


CHANGES = [
    "x[-1] = 5",
    "x += 1",
    "x.fill(5)",
    "numpy.asarray(x)[-1] = 5",
    "x[:] = x[::-1]",
    "del x",
]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("pinned", [False, True])
def test_changing_the_source_of_an_upload_is_safe(pinned, change, stall, device):
    stream, names = Stream(), {"numpy": numpy, "x": np.arange(SIZE, device="cpu")}
    if pinned:
        names["x"] = names["x"].pin_memory()
    assert names["x"].is_pinned() == pinned
    with stream:
        stall(stream)
        y = names["x"][1:].to(device, non_blocking=True)
    exec(change, names)
    others = [np.zeros(SIZE, device="cpu").pin_memory() for _ in range(2)]
    assert y.tolist() == list(range(1, SIZE))
    assert others[0].is_pinned() and ("x" not in names or names["x"].is_pinned() == pinned)


def test_an_upload_would_be_spoiled_without_the_wait(stall, device, monkeypatch):
    def program(stall, stream, _):
        x = np.zeros(SIZE, device="cpu").pin_memory()
        with stream:
            stall(stream)
            y = x.to(device, non_blocking=True)
        x[-1] = 5
        return y[-1] == 0

    assert warmed_up(program, stall)
    monkeypatch.setattr(pinning.Pinned, "_finish_transfers", lambda self: None)
    assert not warmed_up(program, stall)


@pytest.mark.parametrize("change", ["x += 1", "x[:] = x[::-1]", "del x"])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_changing_the_source_of_a_download_is_safe(elsewhere, change, stall):
    stream, names = Stream(), {"x": np.arange(SIZE)}
    with stream:
        stall(stream)
        y = names["x"].to("cpu", non_blocking=True)
    with Stream() if elsewhere else stream:
        exec(change, names)
        other = np.zeros(SIZE, int)
    assert other[0] == 0
    assert (y[5], y.device, y.is_pinned()) == (5, "cpu", True)
    assert (y + 1).tolist() == list(range(1, SIZE + 1))


@pytest.mark.parametrize(
    "way", ["pinned up", "pageable up", "down", "prefetch up", "prefetch down"]
)
def test_copies_return_before_they_are_done(way, stall, device):
    def program(stall, stream, _):
        x = np.arange(SIZE, device=device if "down" in way else "cpu")
        x = x.pin_memory() if "pinned" in way else x
        target = "cpu" if "down" in way else device
        np.synchronize()
        stall(stream)
        if "prefetch" in way:
            np.prefetch(x, target, stream)
        else:
            with stream:
                x = x.to(target, non_blocking=True)
        unfinished = not stream.query()
        with np.profile() as p:
            assert x.sync_state is np.SyncState.SYNCED or "prefetch" not in way
            assert "up" in way or x[7] == 7
        assert p.bytes_to_host == p.bytes_to_device == 0
        return unfinished and x.tolist() == list(range(SIZE))

    assert warmed_up(program, stall)


def test_a_write_overtakes_a_prefetch(offloading):
    x = np.array(numpy.arange(SIZE))
    for turn in range(1, 4):
        np.prefetch(x, stream=Stream())
        x += 1
        np.prefetch(x, "cpu", Stream())
        x += 1
        assert x.tolist() == list(range(2 * turn, SIZE + 2 * turn))


def test_a_forked_child_reads_pinned_arrays(device):
    code = f"""
        import os, duarray as np
        pinned = np.arange(1000, device="{device}").pin_memory()
        arriving = np.arange(1000, device="{device}").to("cpu", non_blocking=True)
        if not os.fork():
            print(pinned.sum(), arriving.sum(), flush=True)
            os._exit(0)
        print(os.wait()[1], pinned.is_pinned())
    """
    assert run_python(code).stdout == "499500 499500\n0 True\n"


def scattered_over_streams(lines, rng):
    """The program with each statement on some stream, and copies started between them."""
    result = ["pool = [np.cuda.Stream() for _ in range(3)] if np is not numpy else None"]
    for line in lines:
        where = f"pool[{rng.randrange(3)}] if pool else np.errstate()"
        result.append(
            line if rng.random() < 0.1 else f"with {where}:\n{textwrap.indent(line, ' ')}"
        )
        if rng.random() < 0.3:
            ours = "[x for x in [*globals().values()] if pool and type(x) is np.duarray]"
            side, turn = rng.choice([None, "cpu"]), rng.randrange(3)
            result.append(f"[np.prefetch(x, {side!r}, pool[{turn}]) for x in {ours}[{turn}::3]]")
    return result


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("limit", [None, 3000])
@pytest.mark.parametrize("way", ["sim", "auto-sim", "cuda"])
def test_random_programs_on_random_streams_agree_with_numpy(way, limit):
    with running(way):
        before = np.cuda.memory_info().limit
        np.cuda.set_memory_limit(limit)
        try:
            for seed in range(int(os.environ.get("PROGRAMS", "6" if way == "cuda" else "30"))):
                rng = random.Random(seed)
                lines, names = programs.generate(rng)
                programs.check_program(scattered_over_streams(lines, rng), names)
        finally:
            np.cuda.set_memory_limit(before)
